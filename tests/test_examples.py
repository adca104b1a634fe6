import json
import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"


@pytest.fixture
def example(monkeypatch, capsys):
    """Run one as `python examples/NAME.py` would, and return what it prints."""

    def run(name):
        monkeypatch.setattr(sys, "path", [str(EXAMPLES), *sys.path])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(("name", "optimum"), [("own_model", 12), ("mujoco_model", 10), ("new_strategy", 12)])
def test_an_example_is_surprised_at_first_and_finds_the_real_optimum(example, name, optimum):
    if "mujoco" in name:
        pytest.importorskip("mujoco")
    costs = json.loads(re.search(r"costs: (.*)", example(name))[1])
    assert costs[0] > min(costs[-3:]) == optimum


def test_the_control_loop_blames_the_shut_door_and_nothing_else(example):
    out = example("control_loop")
    lengths = [float(length) for length in re.findall(r"([\d.]+) m,", out)]
    assert lengths[0] > min(lengths[-4:]) == 4.37
    assert set(re.findall(r"blocked from .* to (.*)", out)) == {"[2.125, 0.375]", "[2.125, 0.625]"}


def test_in_the_fleet_only_the_first_cart_meets_the_wall(example):
    assert re.findall(r"collisions (.*)", example("fleet")) == ["[1, 0]", "[0, 0]", "[0, 0]"]


def test_the_arm_touches_the_wall_on_its_first_trip_and_not_on_its_last(example):
    contacts = re.findall(r"goal: .* (\d+) contacts", example("arm"))
    assert (len(contacts), contacts[0] != "0", contacts[-1]) == (3, True, "0")


@pytest.mark.slow
def test_the_pendulum_gets_quicker_and_owes_that_to_the_learner(cli):
    def costs(seed, values):
        flags = ["--option", "timestep=0.015", "--seed", seed, "--values", values, "--repetitions", 3]
        out = cli("run", f"{EXAMPLES}/swing_up.py:problem", *flags, "--json")[1]
        return [done["cost"] for done in json.loads(out)["repetitions"]]

    runs = [costs(seed, "neural") for seed in range(3)]
    first, last = (sum(run[trip] for run in runs) / 3 for trip in (0, -1))
    assert last < min(first / 1.5, costs(0, "table")[-1])


def test_the_model_and_the_strategy_work_from_the_command_line(cli):
    world, agent = f"{EXAMPLES}/own_model.py:factory", f"{EXAMPLES}/new_strategy.py:Grudge"
    assert cli("check", world)[0] == 0
    status, out, _ = cli("run", world, "--agent", agent, "--option", "sand_width=5", "--json")
    assert (status, json.loads(out)["repetitions"][-1]["cost"]) == (0, 14)


def manual_pages():
    for page in sorted(ROOT.glob("docs/*.md")):
        if code := "".join(blocks_of(page.name)):
            marks = [pytest.mark.ray(shared=True)] if re.search(r"workers=[1-9]", code) else []
            marks += [pytest.mark.training] if "raycmax.train(" in code else []
            yield pytest.param(page.name, marks=marks)


def blocks_of(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", list(manual_pages()))
def test_the_manual_page_runs(page, tmp_path, monkeypatch, request):
    if request.node.get_closest_marker("ray"):
        request.getfixturevalue("shared_ray")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(EXAMPLES)
    blocks = blocks_of(page)
    assert blocks
    names = {"__name__": "manual"}
    for block in blocks:
        exec(block, names)
