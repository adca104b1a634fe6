import pickle
import sys
from collections import deque

import numpy as np
import pytest

from raycmax.common.errors import InputError
from raycmax.worlds.lift import instance as lift_instance
from raycmax.worlds.lift.arm import Arm
from raycmax.worlds.lift.lattice import ACTIONS, CELLS, JOINTS
from raycmax.worlds.lift.model import FEATURES, LiftModel, angles_of
from raycmax.worlds.lift.routes import find_route
from raycmax.worlds.lift.world import make_lift

mujoco = pytest.importorskip("mujoco")

SEED = 4


def random_cells(count):
    return np.random.default_rng(0).integers(CELLS, size=(count, JOINTS))


def ends(problem):
    observation, _ = problem.env.reset(seed=0)
    return observation["observation"], observation["desired_goal"]


def test_kinematics_and_collisions_agree_with_mujoco():
    model = LiftModel(0.8)
    arm, cells = Arm(model), random_cells(1500)
    physics, data = arm.physics, arm.data
    obstacles = [physics.geom(name).id for name in ("floor", "pedestal", "wall")]
    moving = np.flatnonzero(physics.geom_bodyid > 1)  # all but the world and the link on the pedestal
    loads, clearances = [], []
    for cell in cells:
        data.qpos[:] = angles_of(cell)
        mujoco.mj_kinematics(physics, data)
        loads.append(data.geom("load").xpos.copy())
        clearances.append(
            min(mujoco.mj_geomDistance(physics, data, a, b, 1.0, None) for a in obstacles for b in moving)
        )
    np.testing.assert_allclose(model.workspace(cells), loads, atol=1e-12)
    clearances = np.array(clearances)
    decided = np.abs(clearances) > 1e-3
    assert (clearances < 0).sum() > 100
    np.testing.assert_array_equal(model.is_free(cells)[decided], clearances[decided] > 0)


def test_moves_turn_one_joint_and_never_end_in_a_collision():
    model, cells = LiftModel(0.8), random_cells(500)
    cells.setflags(write=False)
    reached, costs = pickle.loads(pickle.dumps(model)).successors(cells)
    turns = np.kron(np.eye(JOINTS, dtype=int), [[1], [-1]])
    targets, allowed = cells[:, None] + turns, np.isfinite(costs)
    assert set(costs.flat) == {1, np.inf}
    np.testing.assert_array_equal(reached[allowed], targets[allowed])
    assert model.is_free(reached[allowed]).all()
    assert not allowed[((targets < 0) | (targets >= CELLS)).any(axis=2)].any()


def test_the_load_cannot_cut_through_the_walls_edge_between_two_free_cells():
    model = LiftModel(0.9)
    cells = np.array([[4, 4, 4, 4, 7, 6, 9], [5, 4, 4, 4, 7, 6, 9]])
    assert model.is_free(cells).all()
    assert model.workspace(cells).mean(axis=0) == pytest.approx([0.8, 0, 0.96], abs=0.01)  # radius 0.07
    assert model.successors(cells)[1][[0, 1], [0, 1]].tolist() == [np.inf, np.inf]


def test_heuristic_goal_test_and_features():
    model = LiftModel(0.7)
    states, goals = np.array([[1, 7, 4, 2, 4, 4, 4], [5] * 7]), np.array([[7, 4, 4, 4, 4, 4, 5], [5] * 7])
    assert model.heuristic(states, goals).tolist() == [12, 0]
    assert model.is_goal(states, goals).tolist() == [False, True]
    features = model.features(states, goals)
    assert (features.shape, features.dtype) == ((2, FEATURES), np.float32)
    loads, angles = model.workspace(states), angles_of(states)
    corners = [np.array([x, y, 0.7]) - loads for x in (0.35, 1.2) for y in (-0.05, 0.05)]
    parts = [angles_of(goals) - angles, np.sin(angles), np.cos(angles), loads, model.workspace(goals) - loads]
    np.testing.assert_allclose(features, np.hstack(parts + corners), atol=1e-6)
    with pytest.raises(InputError, match=r"shape \(B, 7\)"):
        model.successors(states[:, :3])


def test_the_model_is_optimistic_since_the_arm_arrives_or_stalls():
    model, cells = LiftModel(0.75), random_cells(150)
    arm, cells = Arm(model), cells[model.is_free(cells)]
    targets, costs = model.successors(cells)
    stalls = 0
    for row, action in np.argwhere(np.isfinite(costs)):
        reached = arm.move(cells[row], targets[row, action]).tolist()
        assert reached in (targets[row, action].tolist(), cells[row].tolist())
        stalls += reached == cells[row].tolist()
    assert stalls > 10


def test_a_move_does_not_depend_on_those_before_it():
    model = LiftModel(0.75)
    used, cell, target = Arm(model), np.array([1, 8, 4, 2, 4, 4, 4]), np.array([1, 7, 4, 2, 4, 4, 4])
    for other in random_cells(5):
        used.move(other, np.clip(other + 1, 0, CELLS - 1))
    fresh = Arm(model)
    np.testing.assert_array_equal(used.move(cell, target), fresh.move(cell, target))
    assert used.data.qpos.tobytes() == fresh.data.qpos.tobytes()


@pytest.mark.parametrize(("seed", "hard"), [(SEED, False), (6, False), (9, False), (2, True), (3, True)])
def test_the_gap_is_as_asked_and_comes_from_the_load(seed, hard):
    problem = make_lift(seed, hard)
    planned = len(find_route(problem.model, *ends(problem)))
    assert problem.optimal_cost - planned in (range(4, 13) if hard else [2])
    assert len(find_route(problem.model, *ends(problem), Arm(problem.model, loaded=False).move)) == planned


def test_the_optimum_is_that_of_a_plain_search_and_can_be_driven():
    problem = make_lift(SEED)
    (start, goal), arm = ends(problem), Arm(problem.model)
    routes, queue = {tuple(start): []}, deque([start])
    while tuple(goal) not in routes:
        cell = queue.popleft()
        (targets,), (costs,) = problem.model.successors(cell[None])
        for action in np.flatnonzero(np.isfinite(costs)):
            route = [*routes[tuple(cell)], action]
            in_time = len(route) + np.abs(goal - targets[action]).sum() <= problem.optimal_cost
            if in_time and tuple(targets[action]) not in routes:
                reached = arm.move(cell, targets[action])
                if routes.setdefault(tuple(reached), route) is route:
                    queue.append(reached)
    steps = [problem.env.step(action) for action in routes[tuple(goal)]]
    assert -sum(step[1] for step in steps) == problem.optimal_cost
    assert [step[2] for step in steps] == [False] * (len(steps) - 1) + [True]


def test_the_search_keeps_to_its_budget():
    problem = make_lift(SEED)
    moves = []
    assert find_route(problem.model, *ends(problem), lambda _, to: moves.append(to) or to, budget=5) is None
    assert len(moves) <= 5


def test_a_pickled_env_goes_on_from_the_same_state():
    env = make_lift(SEED).env
    env.reset(seed=0)
    env.step(6)
    copy = pickle.loads(pickle.dumps(env))
    for action in np.random.default_rng(0).integers(ACTIONS, size=30):
        np.testing.assert_equal(copy.step(action), env.step(action))


def test_instances_are_repeatable_and_cached(tmp_path, monkeypatch):
    first = make_lift(SEED).env.instance
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert make_lift(SEED).env.instance == first != make_lift(6).env.instance
    monkeypatch.delattr(lift_instance, "find_route")
    assert make_lift(SEED).env.instance == first


def test_mistakes_are_named(monkeypatch):
    with pytest.raises(InputError, match="seed = -1"):
        make_lift(-1)
    with pytest.raises(InputError, match="actions 0 to 13"):
        make_lift(SEED).env.step(14)
    monkeypatch.setitem(sys.modules, "mujoco", None)
    with pytest.raises(InputError, match=r'pip install "raycmax\[mujoco\]"'):
        make_lift(SEED)
