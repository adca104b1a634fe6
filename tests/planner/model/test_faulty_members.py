import numpy as np
import pytest

from raycmax import Agent, ModelError, check_model
from raycmax.planner.model.raster import Raster

MOVES = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])


class Plain:
    def successors(self, states):
        return states[:, None] + MOVES, np.ones((len(states), 4))

    def heuristic(self, states, goals):
        return np.maximum(np.abs(states - goals).sum(axis=1) - 1, 0)

    def is_goal(self, states, goals):
        return np.abs(states - goals).sum(axis=1) < 1


def having(**members):
    vars(model := Plain()).update(members)
    return model


FAULTS = [
    ("workspace", lambda states: 1 / 0, "raised ZeroDivisionError"),
    ("workspace", lambda states: states.T, "has shape"),
    ("workspace", lambda states: states[:, :0], "has shape"),
    ("workspace", lambda states: states * np.nan, "gave NaN"),
    ("is_valid", lambda states: states.walls, "raised AttributeError"),
    ("is_valid", lambda states: states > 0, "has shape"),
    ("is_valid", lambda states: states[:, 0] * np.nan, "gave NaN"),
]


@pytest.mark.parametrize(("name", "method", "cause"), FAULTS)
def test_a_faulty_member_is_named_before_the_robot_moves(name, method, cause):
    with Agent(having(**{name: method})) as agent:
        for _ in range(2):
            with pytest.raises(ModelError, match=f"model.{name} {cause}"):
                agent.act([0, 0], [5, 0])


@pytest.mark.parametrize(("name", "method", "cause"), FAULTS)
def test_the_checker_names_it_too(name, method, cause):
    with pytest.raises(ModelError, match=f"model.{name} {cause}"):
        check_model(having(**{name: method}), [0, 0], [5, 0])


@pytest.mark.parametrize(("name", "method", "cause"), FAULTS[::4])
def test_a_first_step_is_logged_all_the_same(name, method, cause, tmp_path):
    with Agent(having(**{name: method}), out=tmp_path) as agent, pytest.raises(ModelError, match=cause):
        agent.observe([0, 0], 0, None, [0, 0], goal=[5, 0])
    with Agent.load(tmp_path, Plain(), out=None, model_changed=True) as mended:
        assert (mended.steps, mended.discrepancies()[0].observed.tolist()) == (1, [0, 0])


@pytest.mark.parametrize("name", ["workspace", "is_valid", "achieved_goal"])
def test_a_member_that_fails_only_later_loses_no_step(name, tmp_path):
    def method(states):
        if (states[:, 0] > 2).any():
            raise KeyError("off the chart")
        return np.ones(len(states), bool) if name == "is_valid" else states

    rng, state, made = np.random.default_rng(0), np.array([0.1, 0.1]), []

    def drive(agent, state):
        while (action := agent.act(state, [30.0, 0])) is not None:
            made.append(state + 0.8 * MOVES[action] + rng.normal(0, 0.02, 2))
            agent.observe(state, action, None, state := made[-1])

    with pytest.raises(ModelError, match=name), Agent(having(**{name: method}), out=tmp_path) as agent:
        drive(agent, state)
    assert len((tmp_path / "steps.jsonl").read_text().splitlines()) == len(made) > 0


@pytest.mark.parametrize("name", ["workspace", "is_valid", "periods", "snap"])
def test_a_property_that_fails_is_not_taken_for_a_missing_member(name):
    model = type("Typo", (Plain,), {name: property(lambda self: self.misspelt)})()
    with pytest.raises(ModelError, match=f"model.{name} raised .*misspelt"):
        Agent(model).act([0.5, 0], [5, 0])


def test_numbers_that_are_none_mean_no_wrapping_and_nan_is_refused():
    assert Agent(having(periods=[None, np.inf], snap=None)).act([0.5, 0], [5, 0]) == 0
    with pytest.raises(ModelError, match=r"model\.periods"):
        Agent(having(periods=[0, np.nan])).act([0.5, 0], [5, 0])
    with pytest.raises(ModelError, match=r"model\.raster"):
        Raster((3, 3), (0, 0), np.nan)
