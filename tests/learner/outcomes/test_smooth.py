"""The smooth fit, from steps of two robots that take turns."""

import numpy as np
import pytest

from raycmax.learner.outcomes.contacts import cut_short
from tests.parts import Bench
from tests.planner.agents.test_continuous import GOAL, STRIDES, Plane


def in_turn(noise, steps):
    bench, rng = Bench(Plane(), [0.0, 0.0], GOAL), np.random.default_rng(0)
    poses = np.array([[2.0, 0.0], [6.0, 0.0]])
    seen = poses + rng.normal(0, noise, (2, 2))
    for step in range(steps):
        for robot, action in enumerate([step % 8, -step % 8]):
            poses[robot] += STRIDES[action]
            reached = poses[robot] + rng.normal(0, noise, 2)
            bench.observe(seen[robot].copy(), action, reached, robot=robot)
            seen[robot] = reached
    return bench


def test_sensor_noise_is_told_from_each_robots_own_consecutive_steps():
    assert in_turn(0.02, 600).belief.outcomes.noise == pytest.approx([0.02, 0.02], rel=0.25)


def test_a_stall_under_the_noise_shows_only_in_the_sum_of_one_robots_moves():
    expected, real = np.tile([1.0, 0], (6, 1)), np.tile([[0.0, 0], [1, 0]], (3, 1))
    in_turns, unlinked = np.arange(6) - 2, np.full(6, -1)
    assert cut_short(expected, real, in_turns.clip(min=-1), 1.5)[1].tolist() == [0, 0, 1, 0, 1, 0]
    assert not cut_short(expected, real, unlinked, 1.5)[0].any()
