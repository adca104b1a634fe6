"""The model's own kinematics and distances, against MuJoCo's."""

import pickle

import mujoco
import numpy as np
import pytest

import raycmax
from raycmax import Agent, ArmModel, Held, InputError
from raycmax.planner.model.arm.clearance import pair_gaps
from raycmax.worlds.arms.cell import read_cell
from raycmax.worlds.arms.joints import resting
from tests.arms import ARM, CELL, GOAL, START, WALL, RealArm, cell_with, model_with

SHAPES = {
    "sphere": 'size="0.1"',
    "capsule": 'size="0.05 0.15"',
    "cylinder": 'size="0.1 0.07"',
    "box": 'size="0.05 0.1 0.2"',
    "ellipsoid": 'size="0.05 0.1 0.2"',
    "mesh": 'mesh="lump"',
}
GANTRY = """<mujoco><compiler angle="radian"/><worldbody>
  <geom name="post" type="box" pos="0.6 0.3 0" size="0.05 0.05 0.5"/>
  <body name="table"><joint name="spin" axis="0 0 1"/><geom size="0.05"/>
    <body name="boom" pos="0.2 0 0">
      <joint name="slide" type="slide" axis="1 0 0" range="0 0.4"/><geom size="0.04"/>
      <body name="left" pos="0.1 0 0.1">
        <joint name="left" axis="0 1 1" pos="0 0.02 0" range="-1 1" ref="0.2"/>
        <geom type="capsule" fromto="0 0 0 0.15 0 0" size="0.02"/>
        <body name="nail" pos="0.15 0 0"><joint name="curl" axis="0 0 1"/><geom size="0.02" pos="0.06 0 0"/>
          <site name="tip" pos="0.08 0 0" euler="0.3 0 0"/></body></body></body></body></worldbody>
  <equality><joint joint1="curl" joint2="left" polycoef="0.1 -2 0 0 0"/></equality></mujoco>"""


def written(tmp_path, text):
    (tmp_path / "robot.xml").write_text(text)
    return tmp_path / "robot.xml"


@pytest.mark.parametrize("fixed", SHAPES)
@pytest.mark.parametrize("moving", SHAPES)
def test_gaps_between_all_shapes_are_mujocos(tmp_path, moving, fixed):
    rng = np.random.default_rng(0)
    lump = " ".join(map(str, rng.normal(0, 0.07, 90)))
    joints = "".join(f'<joint axis="{axis}"/>' for axis in ("0 0 1", "0 1 0", "1 0 0"))
    text = f"""<mujoco><asset><mesh name="lump" vertex="{lump}"/></asset><worldbody>
      <geom type="{fixed}" {SHAPES[fixed]} pos="0.3 0 0.1" euler="20 30 40"/>
      <body name="arm">{joints}<geom type="{moving}" {SHAPES[moving]} pos="0.25 0 0"/></body>
    </worldbody></mujoco>"""
    cell = read_cell(written(tmp_path, text))
    arm, real, states = ArmModel(cell).arm, RealArm(cell), rng.uniform(-2, 2, (60, 3))
    expected = []
    for state in states:
        real.is_free(state)
        expected.append(mujoco.mj_geomDistance(real.physics, real.data, 0, 1, 1.0, None))
    found = pair_gaps(arm.solid, arm.scratch(), states, arm.pairs, 1.0)[:, 0]
    answered = np.array(expected) != 0  # at times MuJoCo gives up, on shapes that are far apart
    found, expected = found[answered], np.array(expected)[answered]
    assert min(expected) < 0 < max(expected)
    assert found.clip(0) == pytest.approx(
        np.clip(expected, 0, None), abs=0.005 if "ellipsoid" in (moving, fixed) else 2e-4
    )


def test_states_are_valid_where_mujoco_has_no_contact():
    model, real = ArmModel.from_file(ARM, scene=CELL), RealArm(read_cell(ARM, scene=CELL))
    states = np.random.default_rng(0).uniform(*model.limits, (500, 6))
    expected = [real.is_free(state) for state in states]
    assert 100 < sum(expected) < 400
    assert pickle.loads(pickle.dumps(model)).is_valid(states).tolist() == expected
    assert not model.is_valid([[0, 0, 0, 0, 2.2, 0]])[0]


def test_no_allowed_move_passes_through_a_thin_sheet():
    cell = cell_with(((0.8, 0, 0.5), (0.15, 0.001, 0.5)))
    model, real, rng = ArmModel(cell, max_step=1.0), RealArm(cell), np.random.default_rng(0)
    starts, controls = (
        START * [0.5, 1, 1, 1, 1, 1] + rng.uniform(-0.3, 0.3, (200, 6)),
        rng.uniform(-1, 1, (200, 6)),
    )
    reached, costs = model.step(starts, controls)
    free = np.array([real.passes(np.linspace(*move, 6)) for move in zip(starts, reached, strict=True)])
    assert (model.is_valid(starts) & model.is_valid(reached) & ~free).sum() > 5
    assert ((costs < np.inf) == (free & model.is_valid(starts) & model.is_valid(reached))).all()
    assert costs[costs < np.inf] == pytest.approx(np.linalg.norm(controls, axis=1)[costs < np.inf])


def test_slides_mimics_and_sites_move_as_in_mujoco(tmp_path):
    cell = read_cell(written(tmp_path, GANTRY))
    model, physics = ArmModel(cell, "tip", ["left", "spin", "slide"]), cell.spec.compile()
    assert ArmModel(cell).joints == ["spin", "slide", "left"]
    states = np.random.default_rng(0).uniform([-1, -7, 0], [1, 7, 0.4], (20, 3))
    for state, pose in zip(states, model.tip_poses(states), strict=True):
        data, turn = resting(physics, dict(zip(model.joints, state, strict=True))), np.zeros(4)
        assert data.joint("curl").qpos[0] == pytest.approx(0.1 - 2 * (state[0] - 0.2))
        mujoco.mju_mat2Quat(turn, data.site("tip").xmat)
        assert pose[:3] == pytest.approx(data.site("tip").xpos)
        assert abs(pose[[6, 3, 4, 5]] @ turn) == pytest.approx(1)


def test_a_continuous_joint_goes_the_short_way_unless_that_is_blocked(tmp_path):
    model = ArmModel.from_file(written(tmp_path, GANTRY), joints=["spin"])
    assert Agent(model).route([3.0], [-3.0]).states[[0, -1], 0] == pytest.approx([3, 2 * np.pi - 3])
    long_boom = GANTRY.replace('pos="0.2 0 0"', 'pos="0.67 0 0"')
    model = ArmModel.from_file(written(tmp_path, long_boom), joints=["spin"])
    assert Agent(model).route([0.0], [1.0]).states[-1, 0] == pytest.approx(1 - 2 * np.pi)


def test_a_held_box_is_part_of_the_arm():
    held = Held("hand", (0.05, 0.05, 0.6), (0, 0, 0.4))
    down = [[0, 0.8, 1.2, 0, 1.1, 0]]
    assert [ArmModel.from_file(ARM, scene=CELL, held=each).is_valid(down)[0] for each in (None, held)] == [
        True,
        False,
    ]


def test_check_model_finds_no_fault():
    assert raycmax.check_model(model_with(WALL), START, GOAL) is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tip": "hands"}, "unknown link 'hands'; did you mean 'hand'"),
        ({"tip": "base"}, "none of the joints moves the tip"),
        ({"joints": ["yaw", "elbo"]}, "did you mean 'elbow'"),
        ({"joints": ["yaw", "yaw"]}, "different names"),
        ({"joints": "yaw"}, "a list of different names"),
        ({"max_step": 0}, "max_step must be a positive number"),
        ({"goal_tolerance": np.nan}, "goal_tolerance must be"),
    ],
)
def test_bad_arguments_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        ArmModel.from_file(ARM, **options)


@pytest.mark.parametrize(
    ("tip", "state", "goal", "cause"),
    [
        (None, START[:5], GOAL, "positions of yaw, shoulder, .* not 5 numbers"),
        (None, START, GOAL[:3], "name it with tip"),
        ("tip", START, GOAL, "leave tip out"),
        ("tip", START, np.ones(7), "unit quaternion"),
    ],
)
def test_a_state_or_a_goal_of_another_kind_is_refused(tip, state, goal, cause):
    with pytest.raises(InputError, match=cause):
        Agent(model_with(tip=tip)).act(state, goal)
