import importlib
import pickle
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

import raycmax
from raycmax.moved import MOVED

RELEASED = Path(__file__).with_name("released_modules.txt").read_text().split()


def test_every_released_module_can_be_imported():
    for name in RELEASED:
        importlib.import_module(f"raycmax.{name}")


def test_an_old_place_gives_the_very_objects_of_the_new_one():
    for old, new in MOVED.items():
        if ":" in old:
            assert resolve_name(f"raycmax.{old}") is resolve_name(f"raycmax.{new}")
            continue
        before, now = (importlib.import_module(f"raycmax.{name}") for name in (old, new))
        for name, thing in vars(now).items():
            if getattr(thing, "__module__", None) == now.__name__:
                assert getattr(before, name) is thing


@pytest.mark.process
def test_old_imports_work_in_a_new_process_and_load_no_more_than_they_did():
    script = """if True:
        import sys
        from raycmax.driver.cli import main
        from raycmax.driver.commands.reading import plan
        from raycmax.planner.memory.agent import Memory
        from raycmax.planner.settings import Settings
        from raycmax.planner.strategy import Mind
        from raycmax.worlds import lift_model
        import raycmax.worlds.point_maze
        assert raycmax.worlds.point_maze.PointMaze.__module__ == "raycmax.worlds.toy.point_maze"
        assert plan.__module__ == "raycmax.driver.cli.planning"
        assert not {"ray", "torch", "mujoco"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_class_that_was_pickled_under_its_old_path_loads():
    assert pickle.loads(b"craycmax.worlds.grid_model\nGridModel\n.") is raycmax.GridModel


def test_a_name_that_never_was_is_still_an_error():
    with pytest.raises(ImportError, match="Nothing"):
        from raycmax.planner.experience import Nothing  # noqa: F401


def test_the_old_public_names_are_aliases():
    assert (raycmax.Mind, raycmax.Found) == (raycmax.AgentContext, raycmax.SearchResult)


def test_a_value_learner_may_use_the_old_name_of_its_training_step():
    from raycmax.learner.tables import TableLearner

    class Counting(TableLearner):
        calls = 0

        def lesson(self, mind, step):
            Counting.calls += 1
            yield from super().lesson(mind, step)

    class Own(raycmax.Strategy):
        def make_learner(self, mind):
            return Counting(mind.settings, self.rules())

    agent = raycmax.Agent(raycmax.StepModel(lambda s, a: s + 1, 1), Own, values="table")
    agent.observe([0], 0, 1.0, [1], goal=[3])
    assert Counting.calls == 1
