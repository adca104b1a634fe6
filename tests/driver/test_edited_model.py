"""No answer from before an edit is used after it, wherever it was cached."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest

import raycmax
from raycmax import Agent, CachedModel, InputError, StepModel


class Line:
    """A stride of 2 costs 1.5, and a step of 1 costs 1."""

    def __init__(self):
        self.stride_cost = 1.5

    def __call__(self, state, action):
        return state + 1 + action, self.stride_cost if action else 1.0


def closed_over(inner):
    return SimpleNamespace(
        successors=lambda states: inner.successors(states),
        heuristic=lambda states, goals: np.zeros(len(states)),
        is_goal=lambda states, goals: (states == goals)[:, 0],
    )


WRAPPERS = [lambda inner: inner, closed_over, lambda inner: CachedModel(closed_over(CachedModel(inner)))]


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize("way", ["new", "load", "update", "clear"])
def test_an_edit_reaches_the_route(wrap, way, tmp_path):
    inner = StepModel(line := Line(), 2)
    model = wrap(inner)
    agent = Agent(model, "replan", model_batch=1)
    assert agent.route([0], [4]).cost == 3
    agent.save(tmp_path / "saved")
    line.stride_cost = 9.0
    if way == "new":
        agent = Agent(model, "replan")
    elif way == "load":
        with pytest.raises(InputError, match="another model"):
            Agent.load(tmp_path / "saved", model)
        agent = Agent.load(tmp_path / "saved", model, model_changed=True)
    elif way == "update":
        agent.update_model()
    else:
        inner.cache.clear()
    assert agent.route([0], [4]).cost == 4


def test_a_check_is_not_misled_by_old_answers():
    model = closed_over(StepModel(line := Line(), 2))
    model.successors(np.array([[0]]))
    line.stride_cost = 9.0
    raycmax.check_model(model, [0], [4], samples=5)


def test_an_edited_table_is_compiled_again():
    table = {s: {a: [(1.0, min(s + 1, 3), -1, s >= 2)] for a in range(2)} for s in range(4)}
    model = raycmax.TableModel(table, successes=[3])
    agent = Agent(model, values="table")
    assert agent.route([0], [3]).cost == 3
    model.next_states[0, 1] = 3
    agent.update_model()
    assert agent.route([0], [3]).actions.tolist() == [1]


@pytest.mark.parametrize("picklable", [True, False])
def test_the_workers_do_not_answer_with_the_old_model(picklable, shared_ray):
    def build():
        line = Line()
        line.lock = None if picklable else threading.Lock()
        return CachedModel(StepModel(line, 2))

    with Agent(build, "replan", workers=1) as agent:
        agent.act([0], [4])
        assert agent.lookahead([[0]], [4]).values.tolist() == [3]
        agent.model.model.step.stride_cost = 9.0
        agent.update_model()
        assert agent.lookahead([[0]], [4]).values.tolist() == [4]
        assert agent.pool.workers == picklable
