"""The public tasks without primitives, and the U-shaped wall."""

import numpy as np
import pytest

from raycmax.worlds import tasks

FACTORIES = tasks.make_point_maze, tasks.make_parking, tasks.make_fetch_push


def state_of(problem, seen):
    return problem.state(seen) if problem.state else seen["observation"]


@pytest.mark.parametrize("factory", FACTORIES)
def test_a_continuous_task_has_the_same_dynamics_and_time_limit(factory):
    held, free = factory(0), factory(0, continuous=True)
    assert not hasattr(free.model, "successors")
    assert hasattr(free.model, "is_valid") == hasattr(held.model, "is_valid")
    assert free.settings["max_steps"] == held.settings["max_steps"] * held.model.hold
    space = free.env.action_space
    np.testing.assert_array_equal(free.model.control_bounds, (space.low, space.high))
    start = state_of(free, free.env.reset(seed=0)[0])[None]
    states = start.repeat(len(held.model.controls), axis=0)
    for _ in range(held.model.hold):
        states, costs = free.model.step(states, held.model.controls)
    np.testing.assert_allclose(states, held.model.successors(start)[0][0])
    assert (costs == 1).all()


@pytest.mark.parametrize("factory", [*FACTORIES, tasks.make_u_wall])
def test_the_true_model_predicts_one_step_of_any_control(factory):
    problem = factory(0, true_model=True, **({"continuous": True} if factory in FACTORIES else {}))
    state = state_of(problem, problem.env.reset(seed=0)[0])
    for control in np.random.default_rng(0).uniform(-1, 1, (4, 2)):
        predicted = problem.model.step(state[None], control[None])[0][0]
        seen, reward, *_, info = problem.env.step(control)
        state = state_of(problem, seen)
        np.testing.assert_allclose(state[:4], predicted[:4], atol=1e-3)
        assert (reward, info["is_success"], info["collision"]) == (-1, False, False)


def test_wild_states_are_outside_the_maze():
    states = np.array([1e30, -np.inf, np.nan])[:, None].repeat(4, axis=1)
    assert not tasks.make_point_maze(0, continuous=True).model.is_valid(states).any()


@pytest.mark.parametrize("seed", range(3))
def test_the_straight_way_ends_in_the_u_where_the_puck_slides(seed):
    known, unknown = tasks.make_u_wall(seed, known=True), tasks.make_u_wall(seed, bumper=False)
    for _ in range(60):
        seen, _, over, _, info = known.env.step([2, 0])
        assert not over
    state = seen["observation"]
    assert info["collision"]
    assert state[2] == 0
    within = state[None] + (0.1, 0, 0, 0)
    assert known.model.is_valid(np.vstack([state, within])).tolist() == [True, False]
    assert unknown.model.is_valid(within)[0]
    assert known.env.step([2, 2])[0]["observation"][1] > state[1]
    assert "collision" not in unknown.env.step([2, 0])[4]


@pytest.mark.parametrize("seed", range(3))
def test_a_way_round_the_u_arrives(seed):
    env = tasks.make_u_wall(seed).env
    seen = env.reset(seed=0)[0]
    for target in ((-3.5, 3.4), (3.5, 3.4), seen["desired_goal"]):
        while np.linalg.norm(gap := target - seen["observation"][:2]) > 0.3:
            seen, _, over, _, info = env.step(2 * gap - 3 * seen["observation"][2:])
            assert not info["collision"]
    assert over
    assert info["is_success"]
