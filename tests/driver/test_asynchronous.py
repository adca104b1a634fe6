import threading
import time

import numpy as np
import pytest
import torch

import raycmax
from raycmax import Agent, InputError, ModelError
from tests.driver.test_shared_model import Yard, drive
from tests.support import DETOUR, RIGHT, Floor, RealFloor


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_the_learner_trains_beside_the_robot_within_its_bounds(shared_ray, tmp_path):
    settings = {"workers": 2, "max_calls": 2, "max_staleness": 1, "radius": 0, "out": tmp_path}
    with Agent(Floor(DETOUR), "cmaxpp", asynchronous=True, **settings) as agent:
        env, in_flight = RealFloor(DETOUR), []
        state = env.start
        # How soon it arrives depends on the threads' timing, so that is left to the benchmark.
        while agent.steps < 20 and (action := agent.act(state, env.goal)) is not None:
            learner = agent.context.learner.values
            reached, cost = env.move(state, action)
            agent.observe(state, action, cost, reached)
            state, wanted = reached, learner.updates + 6
            wait_until(lambda: in_flight.append(agent.pool.in_flight) or learner.updates >= wanted)  # noqa: B023
            assert agent.lookahead([state], [env.goal]).values[0] < np.inf
        assert max(in_flight) == 2
        assert agent.context.trainer.dropped > 0
    assert "raycmax learner" not in [thread.name for thread in threading.enumerate()]
    assert Agent.load(tmp_path, Floor(DETOUR), workers=0, out=None).steps == agent.steps


def test_the_default_agent_reaches_its_goal_while_it_trains_in_the_background():
    """It arrives whatever its network says, so the threads' timing can change only the route."""
    with Agent(Yard(), asynchronous=True, expansions=20) as agent:
        drive(agent)
        wait_until(lambda: agent.context.learner.values.updates > 0)
        assert "raycmax learner" in [thread.name for thread in threading.enumerate()]
        assert [done.outcome for done in agent.repetitions] == ["goal"] * 2


def test_an_error_in_the_background_reaches_the_caller():
    class Fragile(Floor):
        def achieved_goal(self, states):
            raise KeyError("no such joint")

    with Agent(Fragile(DETOUR), "cmaxpp", asynchronous=True) as agent:
        agent.observe([0, 1], RIGHT, 1, [1, 1], goal=[6, 1])
        with pytest.raises(ModelError, match="no such joint"):
            wait_until(lambda: agent.act([1, 1], [6, 1]) is None)


@pytest.mark.parametrize("name", ["memory", "cmaxpp"])
def test_a_deadline_cuts_each_search_short_and_the_task_is_still_done(name):
    result = raycmax.run(
        RealFloor(DETOUR), Floor(DETOUR), name, values="table", deadline_ms=1e-6, repetitions=2
    )
    assert result.succeeded
    assert result.repetitions[0].expansions <= 2 * result.repetitions[0].steps


def test_a_device_that_is_not_there_is_refused_at_once():
    with pytest.raises(InputError, match="CUDA devices"):
        Agent(Floor(DETOUR), device=f"cuda:{torch.cuda.device_count()}")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_training_on_cuda(tmp_path):
    result = raycmax.run(
        RealFloor(DETOUR), Floor(DETOUR), "cmaxpp", device="cuda", radius=0, repetitions=2, out=tmp_path
    )
    assert result.succeeded
    assert Agent.load(tmp_path, Floor(DETOUR), device="cpu", out=None).steps > 0
