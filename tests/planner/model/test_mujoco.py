"""What MuJoCo leaves stale, hidden or unsaid does not reach a prediction."""

import numpy as np
import pytest

from raycmax import ModelError, SimulatorModel
from raycmax.worlds.lift.arm import Simulator

mujoco = pytest.importorskip("mujoco")

RAIL = """<mujoco><option timestep="0.02"/>
<worldbody><body name="sled"><joint name="y" type="slide" axis="0 1 0"/><geom size=".1"/></body></worldbody>
<actuator><motor joint="y"/></actuator></mujoco>"""
CRATE = """<mujoco><option timestep="0.01"><flag sleep="enable"/></option>
<worldbody><geom type="plane" size="5 5 1"/>
<body pos="0 0 .05"><freejoint/><geom type="box" size=".05 .05 .05"/></body></worldbody></mujoco>"""


def put(data, state):
    data.qpos[: len(state)] = state


def test_read_sees_where_a_body_is_at_the_end_of_the_step():
    def glide(data, action):
        data.qvel[0] = 1.5
        mujoco.mj_step(data.model, data, 4)

    rail = mujoco.MjModel.from_xml_string(RAIL)
    model = SimulatorModel(rail, glide, 1, read=lambda data: data.body("sled").xpos[1:2], write=put)
    assert model.successors(np.array([[1.0], [2.0]]))[0].ravel() == pytest.approx([1.12, 2.12])


@pytest.mark.skipif(not hasattr(mujoco.mjtEnableBit, "mjENBL_SLEEP"), reason="this MuJoCo has no sleep")
def test_a_body_that_fell_asleep_in_one_prediction_is_awake_in_the_next():
    def wait(data, action):
        mujoco.mj_step(data.model, data, 7)

    crate, resting = mujoco.MjModel.from_xml_string(CRATE), np.array([[0, 0, 0.04989]])
    model = SimulatorModel(crate, wait, 1, read=lambda data: data.qpos[:3], write=put, cache_megabytes=0)
    alone = mujoco.MjData(crate)
    put(alone, resting[0])
    wait(alone, 0)
    for _ in range(6):
        assert model.successors(resting)[0].ravel().tolist() == alone.qpos[:3].tolist()


@pytest.mark.parametrize("control", [np.nan, np.inf])
def test_a_control_that_is_no_number_is_refused(control):
    def drive(data, action):
        data.ctrl[0] = control if data.qpos[0] > 1 else 1.0
        mujoco.mj_step(data.model, data, 4)

    model = SimulatorModel(mujoco.MjModel.from_xml_string(RAIL), drive, 1, read=lambda d: d.qpos, write=put)
    mujoco.set_mju_user_warning(lambda message: None)  # or it writes a log into the working folder
    try:
        with pytest.raises(ModelError, match=r"control that is NaN.*action 0 in state \[2.0\]"):
            model.successors(np.array([[2.0]]))
    finally:
        mujoco.set_mju_user_warning(None)
    assert model.successors(np.array([[0.0]]))[0].item() > 0


@pytest.fixture
def quiet_mujoco():
    mujoco.set_mju_user_warning(lambda message: None)
    yield
    mujoco.set_mju_user_warning(None)


def dropping(size, boxes=12):
    """The state is the height of a row of boxes."""
    box = '<body pos="{} 0 1"><joint type="slide"/><geom type="box" size=".1 .1 .1"/></body>'
    bodies = "".join(map(box.format, range(boxes)))
    scene = (
        f'<mujoco><size {size}/><worldbody><geom type="plane" size="99 9 1"/>{bodies}</worldbody></mujoco>'
    )

    def lift(data, state):
        data.qpos[:] = state[0] - 1

    def fall(data, action):
        mujoco.mj_step(data.model, data, 300)

    physics = mujoco.MjModel.from_xml_string(scene)
    return SimulatorModel(physics, fall, 1, read=lambda data: [data.qpos.min() + 1], write=lift)


@pytest.mark.parametrize("size", ['memory="30K"', 'memory="60K"'])
def test_boxes_do_not_fall_through_the_floor_of_a_full_arena(quiet_mujoco, size):
    assert dropping('memory="1M"').successors(np.array([[0.2]]))[0].item() == pytest.approx(0.1, abs=0.005)
    model = dropping(size)
    with pytest.raises(ModelError, match="size memory"):
        model.successors(np.array([[0.2]]))
    assert model.successors(np.array([[9.0]]))[0].item() == pytest.approx(9 - 9.81 * 0.6**2 / 2, abs=0.01)


def test_a_full_stack_is_named_too():
    with pytest.raises(ModelError, match=r"out of memory.*size memory"):
        dropping('memory="2K"').successors(np.array([[0.09]]))


def test_our_own_scenes_do_not_step_on_after_a_warning(quiet_mujoco):
    arm = Simulator(0.6, loaded=True)
    with pytest.raises(ModelError, match="control that is NaN"):
        arm.servo(np.zeros(7), np.full(7, np.nan))
