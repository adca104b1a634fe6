"""Robots whose moves or poses trail behind their commands."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import raycmax
from raycmax.planner.outcomes.lag import Lag
from tests.parts import Bench
from tests.planner.agents.floors import STRIDES, Hall, box, nowhere

START, GOAL = np.array([1.0, 2.0]), np.array([13.0, 7.0])
STRAIGHT = 13
"""The steps that a prompt robot takes."""


@dataclass
class Base:
    """It starts at rest, and only its strides move it."""

    delay: int = 0
    kept: float = 0.0
    every: int = 1
    dropped: float = 0.0
    noise: float = 0.01
    wall: object = nowhere

    def __post_init__(self):
        self.rng, self.place, self.seen = np.random.default_rng(0), START, START
        self.commands, self.velocity = [np.zeros(2)] * self.delay, np.zeros(2)

    def step(self, action):
        self.commands.append(STRIDES[action] if action < len(STRIDES) else np.zeros(2))
        self.velocity = self.kept * self.velocity + (1 - self.kept) * self.commands[-1 - self.delay]
        for _ in range(10):
            if self.wall(self.place + self.velocity / 10):
                self.velocity = np.zeros(2)
            self.place = self.place + self.velocity / 10
        if len(self.commands) % self.every == 0 and self.rng.random() >= self.dropped:
            self.seen = self.place + self.rng.normal(0, self.noise, 2)
        return self.seen


def trip(agent, step, start=START, goal=GOAL, most=60):
    state = start
    while agent.tally.steps < most and (action := agent.act(state, goal)) is not None:
        agent.observe(state, action, None, state := step(action))
    return agent.end_repetition().steps


def learned(robot):
    bench, state = Bench(Hall(size=None), START, GOAL), START
    for action in np.random.default_rng(1).integers(8, size=15).repeat(3):
        bench.observe(state, action, state := robot.step(action))
    return bench.belief.outcomes


@pytest.mark.parametrize(
    ("robot", "lag"),
    [
        ({"noise": 0.1}, Lag()),
        ({"delay": 3}, Lag(delay=3)),
        ({"delay": 2, "noise": 0}, Lag(delay=2)),
        ({"kept": 0.7}, Lag(kept=0.7)),
        ({"every": 3}, Lag(stale=4, period=3)),
        ({"delay": 1, "kept": 0.5, "every": 2}, Lag(1, 0.5, 2, 2)),
    ],
)
def test_lag_is_told_apart_and_leaves_no_obstacle(robot, lag):
    outcomes = learned(Base(**robot))
    assert outcomes.lag == lag
    assert not len(outcomes.failures.steps)


def test_a_pose_that_repeats_because_of_a_wall_is_not_stale():
    outcomes = learned(Base(noise=0, wall=lambda place: np.abs(place - START).max() > 2.5))
    assert outcomes.obstacles
    assert not outcomes.lag


@pytest.mark.parametrize(
    "robot",
    [{"delay": 2}, {"kept": 0.8}, {"every": 2}, {"dropped": 0.3}, {"delay": 1, "kept": 0.5, "every": 2}],
)
def test_a_lagging_robot_crosses_an_empty_floor(robot):
    agent = raycmax.Agent(Hall(size=(20, 12)), values="table")
    assert trip(agent, Base(**robot).step) <= 2 * STRAIGHT
    assert trip(agent, Base(**robot).step) <= STRAIGHT + 5


@pytest.mark.parametrize("robot", [{"delay": 2}, {"kept": 0.6}, {"every": 2}])
def test_it_still_learns_a_real_wall(robot):
    agent = raycmax.Agent(Hall(), values="table")
    steps = [trip(agent, Base(wall=box(6.5, 2.5, 7.5, 6.5), **robot).step) for _ in range(3)]
    assert max(steps) < 60
    assert steps[-1] <= STRAIGHT + 7


def test_a_robot_that_has_yet_to_see_its_arrival_may_have_free_moves():
    class Resting(Hall):
        def successors(self, states):
            reached, costs = super().successors(states)
            return reached, np.where(self.is_goal(states, GOAL)[:, None], 0, costs)

    assert trip(raycmax.Agent(Resting(size=None), values="table"), Base(delay=2).step) <= 2 * STRAIGHT


def test_small_moves_that_do_nothing_are_given_up():
    model = Hall(np.concatenate([STRIDES, STRIDES / 4]))
    model.reach = 0.25
    agent = raycmax.Agent(model, values="table")
    assert max(trip(agent, Base().step) for _ in range(2)) <= STRAIGHT + 6


def test_a_saved_agent_goes_on_with_the_commands_that_are_under_way(tmp_path):
    agent, robot, state = raycmax.Agent(Hall(), values="table"), Base(delay=2), START
    for _ in range(8):
        agent.observe(state, action := agent.act(state, GOAL), None, state := robot.step(action))
    agent.save(tmp_path / "agent")
    routes = [
        each.route(state, GOAL).states for each in (agent, raycmax.Agent.load(tmp_path / "agent", Hall()))
    ]
    assert np.array_equal(*routes)


def test_a_quaternion_that_changes_its_sign_is_the_same_pose():
    turns = Rotation.from_rotvec(0.3 * np.vstack([np.eye(3), -np.eye(3)]))

    class Gimbal:
        def successors(self, states):
            reached = [(Rotation.from_quat(states) * turn).as_quat() for turn in turns]
            return np.stack(reached, axis=1), np.ones((len(states), len(turns)))

        def heuristic(self, states, goals):
            angles = (Rotation.from_quat(states).inv() * Rotation.from_quat(goals)).magnitude()
            return np.maximum(angles - 0.25, 0) / 0.3

        def is_goal(self, states, goals):
            return self.heuristic(states, goals) == 0

    def steps(canonical):
        agent, rng = raycmax.Agent(Gimbal(), values="table"), np.random.default_rng(0)
        start, goal = Rotation.from_rotvec([[0, 2.2, 0], [0.4, 4.3, 0]]).as_quat()

        def turn(action):
            poses.append(poses[-1] * turns[action] * Rotation.from_rotvec(rng.normal(0, 0.004, 3)))
            return poses[-1].as_quat(canonical=canonical)

        for _ in range(4):
            poses = [Rotation.from_quat(start)]
            yield trip(agent, turn, start, goal)

    assert list(steps(True)) == list(steps(False))
