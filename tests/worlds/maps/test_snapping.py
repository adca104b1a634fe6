import pickle

import numpy as np
import pytest

import raycmax
from raycmax import GridModel, InputError, Stuck
from raycmax.planner.model.calibration import snapped
from tests.worlds.files import write_ros_map


def office(folder, **options):
    """4 m square in cells of 0.1 m: a closet 0.3 m wide at x = 2.1 to 2.4, a block, and an unseen corner."""
    shades = np.full((40, 40), 254)
    shades[:30, [20, 24]] = 0
    shades[15:30, :12] = 0
    shades[30:, 30:] = 205
    return GridModel.from_file(write_ros_map(folder, shades[::-1], resolution=0.1), **options)


@pytest.mark.parametrize("options", [{"robot_radius": 0.3}, {"cell_size": 0.5}])
def test_a_pose_is_not_taken_through_a_wall(tmp_path, options):
    model, pose, goal = office(tmp_path, **options), [2.15, 0.55], [0.55, 0.55]
    with pytest.raises(InputError, match=r"pose 2\.15,0\.55 .*open floor.*within reach"):
        model.snap(np.array([pose]))
    agent = raycmax.Agent(model, values="table")
    for ask in (agent.act, agent.route):
        with pytest.raises(Stuck, match=r"pose 2\.15,0\.55"):
            ask(pose, goal)
    assert not agent.at_goal(pose, snapped(model, np.array([pose]))[0])
    assert agent.act([1.05, 0.55], goal) == 4


def test_a_step_beyond_reach_is_learned_as_it_was(tmp_path):
    agent = raycmax.Agent(office(tmp_path, robot_radius=0.3), values="table")
    start = agent.model.snap(np.array([[2.25, 3.45]]))[0]
    agent.observe(start, 6, 0.1, [2.25, 1.05], goal=[3.55, 1.05])
    with pytest.raises(Stuck, match=r"pose 2\.25,1\.05"):
        agent.act([2.25, 1.05], [3.55, 1.05])
    np.testing.assert_allclose(agent.context.experience.outcomes(start, 6), [[2.25, 1.05]])


def test_the_margin_is_crossed_and_noise_may_enter_a_wall(tmp_path):
    model = office(tmp_path, robot_radius=0.3)
    poses = [[1.99, 0.55], [2.01, 0.55], [2.49, 0.55], [-0.15, 0.55]]
    expected = [[1.65, 0.55], [1.65, 0.55], [2.85, 0.55], [0.05, 0.55]]
    np.testing.assert_allclose(model.snap(np.array(poses)), expected)


def test_a_diagonal_wall_is_solid(tmp_path):
    shades = np.where(np.eye(30, dtype=bool) | np.eye(30, k=5, dtype=bool), 0, 254)[::-1]
    model = GridModel.from_file(write_ros_map(tmp_path, shades, resolution=1), robot_radius=2.5)
    with pytest.raises(InputError, match="within reach"):
        model.snap(np.array([[15.5, 14.5]]))


def test_a_pose_in_the_margin_has_not_arrived(tmp_path):
    model, pose = office(tmp_path, robot_radius=0.7), np.array([2.55, 1.05])
    assert not raycmax.Agent(model, values="table").at_goal(pose, model.snap(pose[None])[0])


def test_guesses_in_a_search_are_never_refused(tmp_path):
    model, guesses = office(tmp_path), np.array([[-9.0, 0.55], [0.55, 0.55]])
    around = raycmax.StepModel(lambda state, action: state, 1, snap=lambda pose: model.snap(pose[None])[0])
    for each in (model, around):
        np.testing.assert_allclose(snapped(each, guesses), [[0.05, 0.55], [0.55, 0.55]])


@pytest.mark.parametrize(
    ("goal", "cause"),
    [
        ([2.05, 0.55], r"\(a wall\)"),
        ([1.85, 0.55], "open floor, but within robot_radius 0.3"),
        ([3.55, 3.55], r"\(unknown space"),
        ([9.0, 0.55], "off the map"),
    ],
)
def test_a_goal_where_the_robot_cannot_be_is_named(tmp_path, caplog, goal, cause):
    model = office(tmp_path, robot_radius=0.3)
    agent = raycmax.Agent(model, values="table")
    for ask in (agent.act, agent.route):
        with pytest.raises(Stuck, match=f"the goal .*{cause}"):
            ask([0.55, 0.55], goal)
    raycmax.Agent(model, "rtaa", values="table").act([0.55, 0.55], goal)
    assert caplog.text.count("the goal") == 1


def line(snap):
    return raycmax.StepModel(lambda state, action: state + (0.25, -0.25)[action], 2, snap=snap)


def test_a_snap_of_ones_own_has_a_reach():
    model = line(lambda pose: np.clip(np.round(pose * 4) / 4, 0, 2))
    agent = raycmax.Agent(model, values="table")
    assert agent.act([2.6], [1.0]) == 1
    with pytest.raises(Stuck, match=r"pose \[50.0\] is 192 steps from \[2.0\]"):
        agent.act([50.0], [2.0])
    model.snap_reach = 200
    assert raycmax.Agent(model, values="table").act([50.0], [1.0]) == 1


def test_a_snap_may_wrap_an_angle():
    agent = raycmax.Agent(line(lambda pose: np.round(pose % 6 * 4) / 4), values="table")
    assert agent.act([13.0], [2.0]) == 0


@pytest.mark.parametrize("travel", [lambda model: model, lambda model: pickle.loads(pickle.dumps(model))])
def test_edits_of_a_map_are_refused(travel):
    model = travel(GridModel(np.ones((3, 3), bool)))
    for array in (model.free, model.map.free, model.map.terrain, model.moves, model.scenery().free):
        with pytest.raises(ValueError, match="read-only"):
            array[1, 1] = 0
    for name in ("free", "map", "moves"):
        with pytest.raises(AttributeError, match="build another"):
            setattr(model, name, getattr(model, name))
