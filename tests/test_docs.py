import re
from pathlib import Path

import pytest

from raycmax.driver.cli.training import TRAIN_FLAGS
from raycmax.driver.settings import RunSettings
from raycmax.driver.training.algorithms import ALGORITHMS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_every_setting_is_in_the_manual():
    text = (ROOT / "docs/settings.md").read_text() + (ROOT / "docs/workers.md").read_text()
    assert [name for name in RunSettings.model_fields if f"| `{name}` |" not in text] == []


def test_every_learners_setting_is_in_the_manual_and_has_a_flag():
    text = (ROOT / "docs/learner-settings.md").read_text()
    names = {name for _, settings in ALGORITHMS.values() for name in settings.model_fields}
    assert set(re.findall(r"^\| `(\w+)` \|", text, re.MULTILINE)) == names
    assert names <= {name for settings in TRAIN_FLAGS.values() for name in settings.model_fields}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_readme_example_reaches_its_goal():
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1], names)
    assert [done.outcome for done in names["agent"].repetitions] == ["goal"] * 5
    assert names["agent"].discrepancies()
