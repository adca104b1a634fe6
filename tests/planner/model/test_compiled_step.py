"""A model whose `step` is compiled with Numba."""

import numba
import numpy as np
import pytest

from raycmax import Agent, ModelError
from raycmax.planner.model.controls import ControlledModel


def step(states, controls):
    if (states[:, 0] > 1e4).any():
        raise ValueError("off the table")
    speeds = states[:, 2:] + 0.1 * controls
    costs = np.where(states[:, 1] > 1e4, -1.0, 1.0)
    return np.hstack((states[:, :2] + 0.1 * speeds, speeds)), costs


class Puck:
    control_bounds = (-2, -2), (2, 2)
    step = staticmethod(step)

    def heuristic(self, states, goals):
        return np.linalg.norm(states[:, :2] - goals, axis=1) / 0.3

    def is_goal(self, states, goals):
        return self.heuristic(states, goals) < 1


class CompiledPuck(Puck):
    step = staticmethod(numba.njit(step))


def taught(model):
    agent, state, controls = Agent(model), np.zeros(4), []
    for _ in range(15):
        controls.append(agent.act(state, [9, 0]))
        agent.observe(state, controls[-1], None, state := step(state[None], 0.7 * controls[-1][None])[0][0])
    return agent, controls


def rolled(agent, state, deadline=np.inf):
    model, motion = agent.context.model, agent.context.belief.outcomes.motion
    assert motion.network
    return motion.roll(model, np.array(state), np.zeros((4, 10)), np.full((9, 5, 2), 0.9), None, deadline)


@pytest.fixture(scope="module")
def compiled():
    return taught(CompiledPuck())


def test_it_drives_as_the_same_model_in_numpy_does(compiled):
    np.testing.assert_allclose(compiled[1], taught(Puck())[1], atol=1e-6)


@pytest.mark.parametrize("deadline", [np.inf, 1e18])
def test_its_rollouts_make_no_call_from_python(compiled, deadline, monkeypatch):
    wanted = rolled(taught(Puck())[0], [0.0, 0, 1, 0])
    monkeypatch.setattr(ControlledModel, "checked_step", lambda *_: pytest.fail("Python was in the loop"))
    np.testing.assert_allclose(rolled(compiled[0], [0.0, 0, 1, 0], deadline).states, wanted.states, atol=1e-6)


def test_its_errors_and_faults_are_raised(compiled):
    with pytest.raises(ValueError, match="off the table"):
        rolled(compiled[0], [1e4 - 0.25, 0, 1, 0])
    with pytest.raises(ModelError, match="cost of -1"):
        rolled(compiled[0], [0, 1e4 - 0.25, 0, 1])
