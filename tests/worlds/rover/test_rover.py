import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import raycmax
from raycmax import InputError, MotionPrimitives
from raycmax.worlds.rover import make_rover
from tests.worlds.files import write_map, write_ros_map

FORWARD = 0


@pytest.fixture
def yard(tmp_path):
    """12 × 8 m of free cells."""
    return write_ros_map(tmp_path, np.full((80, 120), 254), resolution=0.1)


@pytest.mark.filterwarnings("ignore:.*infinity")  # noise has no bound
def test_it_passes_both_checks():
    check_env(gymnasium.make("raycmax/Rover-v0").unwrapped, skip_render_check=True)
    problem = make_rover(0)
    seen = problem.env.reset(seed=0)[0]
    raycmax.check_model(problem.model, seen["observation"], seen["desired_goal"])


def test_the_real_move_has_the_slip_and_the_bias_that_the_model_lacks(yard):
    problem = make_rover(0, map=yard, start="1,4,0", goal="11,4", slip=0.2, bias=0.1, pose_noise=0)
    start = problem.env.reset(seed=0)[0]["observation"]
    move = problem.env.step(FORWARD)[0]["observation"] - start
    assert (np.hypot(*move[:2]), move[2] % (2 * np.pi)) == pytest.approx((0.4, 0.05), abs=1e-3)
    assert np.hypot(*(problem.model.successors(start[None])[0][0, FORWARD] - start)[:2]) == pytest.approx(0.5)


def test_the_pallets_stop_it_on_the_straight_way_and_are_learned(yard):
    lengths = []
    for seed in (1, 2, 3):
        problem = make_rover(seed, map=yard, start="1,4,0", goal="11,4")
        result = raycmax.run(problem, values="table", repetitions=3)
        assert result.succeeded
        assert result.repetitions[0].collisions > 0
        assert result.repetitions[-1].collisions == 0
        lengths.append(result.repetitions[-1].steps)
    assert np.median(lengths) < 32  # now and then a third trip is still long


def test_the_true_model_predicts_the_world(yard):
    problem = make_rover(0, map=yard, start="1,4,0", goal="11,4", pose_noise=0, mud=1, true_model=True)
    [done] = raycmax.run(problem, values="table", repetitions=1).repetitions
    assert (done.outcome, done.discrepancies, done.collisions) == ("goal", 0, 0)


def test_bad_options_are_named(yard, tmp_path):
    for options, cause in (
        ({"start": "1,4,0"}, "start and goal go together"),
        ({"start": "1,4,0,0", "goal": "2,2"}, "X,Y,YAW"),
        ({"map": yard, "start": "-3,4", "goal": "2,2"}, "off"),
        ({"map": write_map(tmp_path / "a.map", "....", "....")}, "needs a map in metres"),
    ):
        with pytest.raises(InputError, match=cause):
            make_rover(0, **options)


def test_a_box_of_actions_has_default_primitives():
    env = gymnasium.make("Pendulum-v1")
    held = MotionPrimitives(env, levels=5, hold=2).primitives
    assert [motion.ravel().tolist() for motion in held] == [[torque] * 2 for torque in (-2, -1, 0, 1, 2)]
    env.action_space = gymnasium.spaces.Box(-1, 1, (2,))
    assert MotionPrimitives(env).action_space.n == 9
    env.action_space = gymnasium.spaces.Box(-1, 1, (7,))
    assert MotionPrimitives(env).action_space.n == 1 + 2 * 7
    env.action_space = gymnasium.spaces.Box(-np.inf, 1, (1,))
    with pytest.raises(InputError, match="bounded"):
        MotionPrimitives(env)
