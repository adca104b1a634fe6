import json
import re
import runpy
from pathlib import Path

import pytest

from raycmax.driver.cli.training import TRAIN_FLAGS
from raycmax.driver.settings import RunSettings
from raycmax.driver.training.algorithms import ALGORITHMS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_page_of_settings_is_what_the_code_gives():
    page = runpy.run_path(str(ROOT / "docs/write_settings.py"))["page"]()
    assert page == (ROOT / "docs/settings.md").read_text(), "run make docs"
    assert [name for name in RunSettings.model_fields if f"| `{name}` |" not in page] == []


def test_every_learners_setting_has_a_flag_and_a_description():
    fields = {name: field for _, each in ALGORITHMS.values() for name, field in each.model_fields.items()}
    flags = {name: field for each in TRAIN_FLAGS.values() for name, field in each.model_fields.items()}
    assert [name for name in fields if name not in flags or not flags[name].description] == []


def prose_of(page):
    """Without its code blocks, whose comments would pass for headings."""
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links_of(page):
    """The file and the anchor of each relative link or image."""
    found = re.findall(r'(?:\]\(|(?:src|href)=")(?!https?:)([^)#"]*)#?([^)"]*)', prose_of(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = [
        (target.name, anchor)
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


@pytest.mark.slow
def test_the_tutorial_does_what_it_says(cli, tmp_path, monkeypatch):
    text = (ROOT / "docs/tutorial.md").read_text()
    code, commands = (
        "".join(re.findall(rf"```{kind}\n(.*?)```", text, re.DOTALL)) for kind in ("python", "sh")
    )
    monkeypatch.chdir(tmp_path)
    Path("my_robot.py").write_text(code)
    statuses = [cli(*line.split()[1:])[0] for line in commands.splitlines()]
    assert statuses == [0, 0, 0, 1, 0]

    first, second = (
        [json.loads(line) for line in Path("runs", name, "repetitions.jsonl").read_text().splitlines()]
        for name in ("first", "second")
    )
    assert first[0]["collisions"] > 0 == first[-1]["collisions"]
    assert first[0]["cost"] > first[-1]["cost"]
    assert [trip["outcome"] for trip in second] == ["step-limit"] * 2
    correction = re.search(
        r"Mean correction.*?\((\S+), (\S+)\)", Path("runs/first/report.html").read_text(), re.DOTALL
    )
    assert [float(part) for part in correction.groups()] == pytest.approx([-0.06, 0.04], abs=0.005)
    assert Path("runs/both/report.html").exists()

    Path("mistaken.py").write_text(code.replace("/ 0.4", "/ 0.2"))
    status, _, err = cli("check", "mistaken.py:factory")
    assert status == 2
    assert "inconsistent" in err


def test_the_readme_example_reaches_its_goal():
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1], names)
    assert [done.outcome for done in names["agent"].repetitions] == ["goal"] * 5
    assert names["agent"].discrepancies()
