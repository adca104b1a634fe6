import pickle

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.spatial.transform import Rotation

import raycmax
from raycmax.common.errors import InputError
from raycmax.worlds.lift import GripperModel, make_gripper_lift
from raycmax.worlds.lift.gripper_arm import GripperArm
from raycmax.worlds.lift.gripper_kinematics import CELL_SIZES, FIRST_CENTRES, joint_angles, reach
from raycmax.worlds.lift.routes import find_route

mujoco = pytest.importorskip("mujoco")

MODEL = GripperModel(0.5)
UP = np.array([0, 0, 1, 0, 0, 0, 0])


def reachable_cells(count):
    cells = np.random.default_rng(0).integers(10, size=(count, 7))
    return np.array([cell for cell in cells if reach(2 * cell)[0]])


def outcomes(arm, count):
    """The cells, targets and real ends of every allowed move from some free cells."""
    cells = reachable_cells(count)
    cells = cells[MODEL.is_free(cells)]
    targets, costs = MODEL.successors(cells)
    rows, actions = np.nonzero(np.isfinite(costs))
    cells, targets = cells[rows], targets[rows, actions]
    return cells, targets, np.array([arm.move(*move) for move in zip(cells, targets, strict=True)])


def test_the_inverse_kinematics_put_mujocos_hand_at_the_cells_pose():
    arm, cells = GripperArm(MODEL), reachable_cells(300)
    assert len(cells) > 150
    for cell, load in zip(cells, MODEL.workspace(cells), strict=True):
        pose = FIRST_CENTRES + CELL_SIZES * cell
        arm.data.qpos[:] = joint_angles(cell)
        assert arm.sensed_cell().tolist() == cell.tolist()
        hand = (Rotation.from_euler("xyz", pose[3:6]) * Rotation.from_euler("y", np.pi)).as_matrix()
        np.testing.assert_allclose(arm.data.geom("load").xmat.reshape(3, 3), hand, atol=1e-9)
        np.testing.assert_allclose([arm.data.geom("load").xpos, load], [pose[:3] + 0.03 * hand[:, 0]] * 2)
        assert arm.data.qpos[2] == pytest.approx(pose[6])


def test_collisions_agree_with_mujoco():
    arm, cells = GripperArm(MODEL), reachable_cells(1000)
    physics, data = arm.physics, arm.data
    obstacles = [physics.geom(name).id for name in ("floor", "pedestal", "wall")]
    moving = np.flatnonzero(physics.geom_bodyid > 1)
    clearances = np.empty(len(cells))
    for row, cell in enumerate(cells):
        data.qpos[:] = joint_angles(cell)
        mujoco.mj_kinematics(physics, data)
        clearances[row] = min(
            mujoco.mj_geomDistance(physics, data, a, b, 1.0, None) for a in obstacles for b in moving
        )
    decided = np.abs(clearances) > 1e-3
    assert (clearances < 0).sum() > 30
    np.testing.assert_array_equal(MODEL.is_valid(cells)[decided], clearances[decided] > 0)


def test_the_goal_ignores_the_redundant_joint_which_leaves_the_load_in_place():
    state = np.array([[3, 2, 4, 5, 5, 5, 5]])
    (targets,), (costs,) = MODEL.successors(state)
    assert costs.tolist() == [1] * 14
    assert MODEL.is_goal(targets, state[:, :6].repeat(14, axis=0)).tolist() == [False] * 12 + [True] * 2
    np.testing.assert_allclose(MODEL.workspace(targets[12:]), MODEL.workspace(state).repeat(2, axis=0))
    with pytest.raises(InputError, match=r"goals of shape \(B, 6\)"):
        MODEL.heuristic(state, state)


def test_features():
    states, goals = reachable_cells(20), np.array([[6, 7, 2, 4, 5, 4]])
    poses = FIRST_CENTRES + CELL_SIZES * states
    corners = [np.array([x, y, 0.5]) - poses[:, :3] for x in (0.35, 1.2) for y in (-0.05, 0.05)]
    offsets = CELL_SIZES[:6] * (goals - states[:, :6])
    expected = np.hstack([offsets, poses[:, :3], np.sin(poses[:, 3:]), np.cos(poses[:, 3:]), *corners])
    np.testing.assert_allclose(MODEL.features(states, goals.repeat(len(states), axis=0)), expected, atol=1e-6)


def test_without_the_load_the_model_is_right():
    _, targets, reached = outcomes(GripperArm(MODEL, loaded=False), 50)
    assert len(targets) > 200
    np.testing.assert_array_equal(reached, targets)


def test_the_load_sags_below_where_it_started_and_only_at_long_reach():
    cells, targets, reached = outcomes(GripperArm(MODEL), 100)
    wrong = (reached != targets).any(axis=1)
    assert (reached[wrong, 2] < cells[wrong, 2]).sum() > 20
    assert (reached[wrong, 2] <= np.maximum(cells, targets)[wrong, 2]).all()
    assert np.linalg.norm(MODEL.workspace(cells[wrong])[:, :2], axis=1).min() > 0.5
    assert MODEL.is_free(reached).all()


def test_the_same_lift_works_close_in_and_fails_far_out():
    arm, near, far = GripperArm(MODEL), np.array([4, 2, 1, 5, 5, 5, 5]), np.array([6, 2, 1, 5, 5, 5, 5])
    assert [arm.move(cell, cell + UP)[2] for cell in (near, far)] == [2, 0]


@pytest.mark.parametrize("seed", range(3))
def test_the_real_arm_can_do_the_task_but_not_by_the_models_route(seed):
    problem = make_gripper_lift(seed)
    env, instance = problem.env, problem.env.instance
    planned = find_route(problem.model, np.array(instance.start), np.array(instance.goal), greed=2)
    for route, arrives in ((instance.route, True), (planned, False)):
        env.reset()
        assert [env.step(action)[2] for action in route] == [False] * (len(route) - 1) + [arrives]


def test_it_is_a_sound_model_and_an_environment_that_can_be_pickled():
    problem = make_gripper_lift(0)
    env = problem.env
    raycmax.check_model(problem.model, env.instance.start, env.instance.goal)
    check_env(env, skip_render_check=True)
    copy = pickle.loads(pickle.dumps(env))
    for action in env.instance.route:
        np.testing.assert_equal(copy.step(action), env.step(action))
