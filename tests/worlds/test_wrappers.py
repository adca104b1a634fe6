"""Our wrappers keep Gymnasium's contract, and lose nothing that the robot sensed."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from raycmax import MotionPrimitives
from raycmax.worlds.environments import make_environment
from raycmax.worlds.gym import make_gym
from raycmax.worlds.tasks.controls import Counted
from raycmax.worlds.tasks.depot import Steered

WRAPPED = {
    "default": lambda: MotionPrimitives(gymnasium.make("Pendulum-v1"), levels=5, hold=2),
    "generated": lambda: MotionPrimitives(gymnasium.make("Pendulum-v1"), ([x, -x, x] for x in (0.1, 2))),
    "discrete": lambda: MotionPrimitives(Counted(gymnasium.make("MountainCar-v0")), hold=3),
    "steered": lambda: MotionPrimitives(Steered(gymnasium.make("raycmax/Rover-v0", lidar=1)), hold=2),
    "optima": lambda: make_gym(0, env="FrozenLake-v1").env,
    "rendering": lambda: make_environment("FrozenLake-v1", {"render_mode": "ansi"}),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", WRAPPED)
def test_a_wrapper_passes_the_checker_and_is_made_again_from_its_spec(name):
    env = WRAPPED[name]()
    check_env(env, skip_render_check=True)
    twin = gymnasium.make(env.spec)
    assert (type(twin), twin.action_space) == (type(env), env.action_space)
    np.testing.assert_equal(twin.reset(seed=1), env.reset(seed=1))
    np.testing.assert_equal(twin.step(1), env.step(1))


class Scanner(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, *readings):
        self.readings, self.buffer = iter(readings), np.zeros((1, 2))

    def step(self, action):
        info = next(self.readings)
        if "blocked" in info:
            self.buffer[:], info["blocked"] = info["blocked"], self.buffer
        return 0, -1, False, False, info


def test_a_held_control_reports_what_every_step_sensed():
    readings = (
        {"blocked": (1, 0), "free": np.array([[3, 0]]), "collision": np.array([False, True])},
        {"blocked": (2, 0)},
        {"blocked": (3, 0), "free": np.array([[2, 0]])},
        {"collision": False, "lap": 4},
    )
    info = MotionPrimitives(Scanner(*readings), hold=4).step(0)[4]
    assert info["blocked"].tolist() == [[1, 0], [3, 0]]  # the last sight of a point counts
    assert info["free"].tolist() == [[3, 0], [2, 0]]
    assert (info["collision"], info["lap"]) == (True, 4)


def test_a_held_control_gathers_points_that_come_as_lists():
    info = MotionPrimitives(Scanner({"free": [[1, 0]]}, {"free": [(2, 0)]}), hold=2).step(0)[4]
    assert np.asarray(info["free"]).tolist() == [[1, 0], [2, 0]]
