"""Poses as sensors give them."""

import numpy as np
import pytest

from raycmax import Agent, GridModel, StepModel
from tests.support import DETOUR, MOVES, RealFloor
from tests.worlds.files import write_ros_map

pytestmark = pytest.mark.parametrize("name", ["memory", "cmaxpp"])


def make(model, name):
    return Agent(model, name, values="table", expansions=50, retry_budget=0)


def trip(agent, pose, goal, move, limit=200):
    """`move(action)` returns the next measurement."""
    while (action := agent.act(pose, goal)) is not None:
        assert agent.tally.steps < limit
        previous, pose = pose, move(action)
        agent.observe(previous, action, None, pose)
    return agent.end_repetition()


def floor_model(unit, origin=0.0, **options):
    def step(state, action):
        reached = state + unit * MOVES[action]
        cell = (reached - origin) / unit
        return reached if (cell > -0.5).all() and (cell < (6.5, 3.5)).all() else None

    return StepModel(step, 4, heuristic=lambda state, goal: (abs(goal - state) / unit).sum(), **options)


def floor_trips(agent, unit, origin=0.0, noise=0.0, repetitions=12, dtype=float):
    env, rng = RealFloor(DETOUR), np.random.default_rng(0)

    def measure(observation):
        return (origin + unit * (observation["observation"] + rng.uniform(-noise, noise, 2))).astype(dtype)

    goal = (origin + unit * env.goal).astype(dtype)
    return [
        trip(agent, measure(env.reset()[0]), goal, lambda action: measure(env.step(action)[0]))
        for _ in range(repetitions)
    ]


def summary(trips):
    return [(done.steps, done.discrepancies) for done in trips]


@pytest.mark.parametrize("unit", [0.1, 1e-7, np.array([0.001, 250.0])])
def test_units_and_rounding_errors_do_not_matter(name, unit):
    agent = make(floor_model(unit, is_goal=lambda x, goal: (abs(goal - x) < unit / 2).all()), name)
    assert summary(floor_trips(agent, unit))[-1] == (10, 0)
    assert np.allclose(agent.context.frame.space.scales / unit, 1)
    assert all(np.array_equal(wrong.observed, wrong.state) for wrong in agent.discrepancies())


def test_float32_observations_are_no_discrepancy(name):
    agent = make(floor_model(0.1, 37.3), name)
    trips = floor_trips(agent, 0.1, 37.3, dtype=np.float32)
    assert summary(trips)[-1] == (10, 0)
    assert all(np.allclose(wrong.observed, wrong.state) for wrong in agent.discrepancies())


@pytest.mark.parametrize("origin", [0.0, 0.05], ids=["at cell centres", "on cell boundaries"])
def test_jitter_is_no_discrepancy_and_what_was_learned_is_found_again(name, origin):
    agent = make(floor_model(0.1, origin, resolution=0.1), name)
    trips = floor_trips(agent, 0.1, origin, noise=0.2, repetitions=16)
    assert summary(trips)[-1] == (10, 0)
    blocked = [(*np.round((d.state - origin) / 0.1), d.action) for d in agent.discrepancies()]
    assert len(set(blocked)) == len(blocked)
    assert all(x + MOVES[action, 0] == 2 and y + MOVES[action, 1] < 3 for x, y, action in blocked)


@pytest.fixture
def hall(tmp_path):
    """A map of 0.5 m cells."""
    return GridModel.from_file(write_ros_map(tmp_path, np.full((3, 40), 254)))


@pytest.mark.parametrize(
    ("start", "stride", "noise"),
    [((0.5, 0.5), 1, 0.05), ((0.25, 0.75), 1, 0.2), ((0.25, 0.75), 0.9, 0.01)],
    ids=["along the boundaries", "very noisy", "always short"],
)
def test_a_pose_that_crosses_into_the_next_cell_of_a_map_blames_no_move(name, hall, start, stride, noise):
    pose, rng = np.array(start), np.random.default_rng(0)

    def move(action):
        pose[:] += stride * 0.5 * np.round([np.cos(action * np.pi / 4), np.sin(action * np.pi / 4)])
        return pose + rng.uniform(-noise, noise, 2)

    assert trip(make(hall, name), pose.copy(), [19.25, 0.75], move, limit=46).discrepancies == 0
    assert abs(pose - (19.25, 0.75)).max() < 0.4


def test_jitter_does_not_hide_a_blocked_move(name, hall):
    agent = make(hall, name)
    assert agent.observe([0.99, 0.75], 0, None, [1.01, 0.75]).blocked
    assert agent.observe([1.02, 0.74], 0, None, [0.98, 0.75]).blocked
    assert [(wrong.state.tolist(), wrong.count) for wrong in agent.discrepancies()] == [([0.75, 0.75], 2)]


@pytest.mark.parametrize("tolerance", [0.03, 0.01])
def test_the_tolerance_decides_what_is_a_discrepancy(name, tolerance):
    for model_says, user_says in ((tolerance, None), (0.015, tolerance)):
        model = floor_model(0.1, resolution=0.01, tolerance=model_says)
        agent = Agent(model, name, values="table", tolerance=user_says)
        assert agent.observe([0.0, 0.1], 0, None, [0.12, 0.1]).discrepancy == (tolerance < 0.02)


def test_an_error_within_the_predicted_cell_is_no_discrepancy(name):
    agent = Agent(floor_model(0.1, resolution=0.1, tolerance=0.01), name, values="table")
    assert not agent.observe([0.0, 0.1], 0, None, [0.13, 0.1]).discrepancy


def test_slow_drift_is_followed_and_blames_no_move(name):
    model = StepModel(
        lambda x, a: x + 0.1 * MOVES[a],
        4,
        heuristic=lambda x, goal: abs(goal - x).sum() / 0.1,
        is_goal=lambda x, goal: abs(goal - x).max() < 0.06,
        resolution=0.02,
    )
    agent = make(model, name)
    for _ in range(3):
        pose = np.zeros(2)

        def move(action, pose=pose):
            pose += 0.1 * MOVES[action] + (0, 0.007)
            return pose.copy()

        assert trip(agent, pose.copy(), [4.0, 0.0], move).discrepancies == 0
        assert abs(pose - (4, 0)).max() < 0.07


def test_an_angle_wraps_wherever_the_sensor_cuts_it(name):
    turn = 2 * np.pi / 12
    model = StepModel(lambda x, a: x + (turn, -turn)[a], 2, periods=2 * np.pi, resolution=turn / 4)
    agent, start, goal = make(model, name), 5 * turn, -4 * turn

    def trips(count, blocked):
        for _ in range(count):
            angle = [start]

            def move(action, angle=angle):
                reached = angle[0] + (turn, -turn)[action]
                angle[0] = angle[0] if blocked and np.isclose(np.cos(reached - blocked), 1) else reached
                return np.angle(np.exp(1j * angle[0]))

            done = trip(agent, start, goal, move)
        return done.steps, done.discrepancies

    assert trips(1, None) == (3, 0)
    assert trips(8, 7 * turn) == (9, 0)
    assert len(agent.discrepancies()) <= 2
    assert agent.forget([-np.pi], radius=0) > 0
    assert all(wrong.action == 1 for wrong in agent.discrepancies())


def test_ending_just_inside_the_goal_is_no_fall_though_the_predicted_state_lies_outside(name):
    model = StepModel(
        lambda state, action: state + 1.0, 1, is_goal=lambda state, goal: state[0] >= goal[0], resolution=0.5
    )
    agent = make(model, name)
    agent.observe([0.0], 0, 1.0, [1.1], goal=[1.05], terminated=True)
    assert agent.at_goal([1.1], [1.05])
    assert agent.end_repetition().outcome == "goal"
    assert not agent.discrepancies()
