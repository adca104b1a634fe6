"""Models of continuous controls: their faults, and the ready-made ones."""

import pickle

import gymnasium
import numpy as np
import pytest

import raycmax
from raycmax import Agent, InputError, ModelError, SimulatorModel, StepModel, check_model
from raycmax.driver.check import check_problem
from tests.controls import BOUNDS, GOAL, START, Mass, RealMass


class Faulty(Mass):
    """`fault(states, controls, reached, costs)` gives what `step` returns."""

    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def step(self, states, controls):
        return self.fault(states, controls, *super().step(states, controls))


def zeroing(array, result):
    array[:] = 0
    return result


FAULTS = {
    r"step must return a pair": lambda s, u, reached, costs: reached,
    r"step gave next states of shape": lambda s, u, reached, costs: (reached[:, :2], costs),
    r"step gave.* costs of shape": lambda s, u, reached, costs: (reached, costs[:, None]),
    r"step gave a next state with NaN.* for control \[": lambda s, u, reached, costs: (
        reached * np.nan,
        costs,
    ),
    r"step gave a (negative cost|cost of -1.0) for control \[": lambda s, u, reached, costs: (
        reached,
        -costs,
    ),
}
SUBTLE = {
    r"step gave a cost of 0 for control \[0.0, 0.0\]": lambda s, u, reached, costs: (
        reached,
        (u**2).sum(axis=1),
    ),
    r"step gave a NaN cost": lambda s, u, r, costs: (r, np.where(u[:, 0] % 1, np.nan, costs)),
    r"step is not deterministic": lambda s, u, r, costs: (r + np.random.default_rng().random(), costs),
    r"rows of model.step depend": lambda s, u, reached, costs: (reached, costs + np.abs(u).max()),
    r"step changes its input states": lambda s, u, *result: zeroing(s, result),
    r"step changes its input controls": lambda s, u, *result: zeroing(u, result),
    r"step raised IndexError": lambda s, u, reached, costs: u[:, 2],
    r"same next state under every control": lambda s, u, reached, costs: (s + 1, costs),
}


def message_of(call, match):
    with pytest.raises(ModelError, match=match) as raised:
        call()
    return str(raised.value)


@pytest.mark.parametrize(("match", "fault"), (FAULTS | SUBTLE).items())
def test_the_check_names_a_fault_in_the_users_words(match, fault):
    message = message_of(lambda: check_model(Faulty(fault), START, GOAL, samples=20), match)
    assert "successors" not in message
    assert "action" not in message


@pytest.mark.parametrize(("match", "fault"), FAULTS.items())
def test_so_does_the_agent_when_it_measures_the_model(match, fault):
    message = message_of(lambda: Agent(Faulty(fault)).act(START, GOAL), match)
    assert "successors" not in message
    assert "action" not in message


@pytest.mark.parametrize(
    ("member", "value", "match"),
    [
        ("control_bounds", (1, -1), "low <= high"),
        ("control_bounds", ([0, 0], [1, np.inf]), "must be finite"),
        ("control_bounds", ([0, 0], [1]), "shapes"),
        ("control_bounds", 3, "must be a pair"),
        ("control_bounds", None, "control_bounds and step"),
        ("step", None, "no method step"),
        ("heuristic", None, r"\(Mass\) has no method heuristic"),
        ("heuristic", lambda states, goals: states[:, 0] - 1, "heuristic is negative"),
        ("is_valid", lambda states: True, "is_valid has shape"),
        ("periods", [1, 2], "periods must be one number or 4"),
    ],
)
def test_the_check_looks_at_the_other_members(member, value, match):
    setattr(model := Mass(), member, value)
    with pytest.raises(ModelError, match=match):
        check_model(model, START, GOAL, samples=20)


def test_the_check_compares_copies():
    with pytest.raises(ModelError, match="second build of the model gives another result from step"):
        check_model(lambda: Mass(1 + np.random.default_rng().random()), START, GOAL, samples=20)


def test_a_heuristic_need_not_be_consistent_nor_0_at_the_goal():
    model = Mass()
    model.heuristic = lambda states, goals: 100 * Mass().heuristic(states, goals)
    assert check_problem(raycmax.Problem(RealMass(), model, goal=GOAL)) > 100


@pytest.mark.parametrize(
    ("space", "match"),
    [
        (gymnasium.spaces.Box(-0.5, 0.5, (2,)), "reach beyond"),
        (gymnasium.spaces.Box(-1, 1, (3,)), "2 continuous controls"),
        (gymnasium.spaces.Discrete(2), "2 continuous controls"),
    ],
)
def test_the_bounds_must_fit_the_environment(space, match):
    (env := RealMass()).action_space = space
    with pytest.raises(InputError, match=match):
        check_problem(raycmax.Problem(env, Mass(), goal=GOAL))


def creep(state, control):
    return None if control[1] > 0.9 else (state + 0.2 * control, 2.0)


def distance(state, goal):
    return 10 * float(np.hypot(*(goal - state)))


def test_a_step_function_is_batched_and_arrives():
    model = StepModel(creep, control_bounds=BOUNDS, heuristic=distance, tolerance=0.1)
    reached, costs = pickle.loads(pickle.dumps(model)).step(
        np.ones((2, 2), int), np.array([[1, 0.5], [0, 1]])
    )
    assert (reached.tolist(), costs.tolist()) == ([[1.2, 1.1], [1, 1]], [2, np.inf])
    check_model(model, [0, 0], [1, 0], samples=10)
    agent, state = Agent(model), np.zeros(2)
    while (control := agent.act(state, [0.7, 0])) is not None and agent.steps < 30:
        agent.observe(state, control, None, state := creep(state, control)[0])
    assert agent.end_repetition().outcome == "goal"
    assert not len(model.cache)


def test_a_step_model_is_told_what_it_lacks():
    for arguments in ({}, {"actions": 2, "control_bounds": BOUNDS}):
        with pytest.raises(InputError, match=r"either actions.* or control_bounds"):
            StepModel(creep, **arguments)
    with pytest.raises(ModelError, match="low <= high"):
        StepModel(creep, control_bounds=(1, 0))
    with pytest.raises(ModelError, match="how near is near enough"):
        Agent(StepModel(creep, control_bounds=BOUNDS)).act([0, 0], [1, 0])
    with pytest.raises(ModelError, match=r"step gave 'no' for control \[0.0, 0.0\]"):
        Agent(StepModel(lambda *_: "no", control_bounds=BOUNDS)).act([0, 0], [1, 0])


class Cart:
    position, worn = 0.0, 0

    def save(self):
        return self.position, self.worn

    def restore(self, saved):
        self.position, self.worn = saved


def test_a_simulator_takes_each_control_afresh_and_is_put_back():
    def push(cart, control):
        cart.position, cart.worn = cart.position + control[0] / (1 + cart.worn), cart.worn + 1

    def place(cart, state):
        cart.position = state[0]

    cart = Cart()
    model = SimulatorModel(cart, push, control_bounds=(-1, 1), read=lambda cart: [cart.position], write=place)
    cart.restore((7.0, 3))
    assert model.step(np.array([[0.0], [1.0]]), np.array([[0.5], [-1.0]]))[0].tolist() == [[0.5], [0.0]]
    assert cart.save() == (7.0, 3)
    with pytest.raises(InputError, match="needs the function write"):
        SimulatorModel(cart, push, control_bounds=(-1, 1), read=lambda cart: [cart.position])


SLED = """<mujoco><option timestep="0.02"/><worldbody><geom type="plane" size="9 9 1"/>
<body pos="0 0 0.099"><joint name="x" type="slide" axis="1 0 0" damping="2"/>
<joint type="slide" axis="0 0 1"/><geom size=".1" mass="1" friction="0.01"/></body></worldbody>
<actuator><general name="push" joint="x" dyntype="filter" dynprm="0.05" {}/></actuator></mujoco>"""


@pytest.fixture
def sled():
    mujoco = pytest.importorskip("mujoco")
    mujoco.set_mju_user_warning(lambda message: None)  # or it writes a log into the working folder
    yield lambda limits='ctrlrange="-20 30"': mujoco.MjModel.from_xml_string(SLED.format(limits))
    mujoco.set_mju_user_warning(None)


def test_a_scene_alone_is_a_model_that_moves_as_mujoco_does(sled):
    import mujoco

    model = SimulatorModel(sled(), timesteps=5, tolerance=0.1)
    assert np.array(model.control_bounds).tolist() == [[-20], [30]]
    rng = np.random.default_rng(0)
    states, controls = 0.01 * rng.normal(size=(6, 5)), rng.uniform(-20, 30, (6, 1))
    reached, costs = model.step(states, controls)
    for state, control, end in zip(states, controls, reached, strict=True):
        data = mujoco.MjData(sled())
        data.qpos, data.qvel, data.act, data.ctrl = *np.split(state, [2, 4]), control
        mujoco.mj_step(data.model, data, 5)
        assert end.tolist() == [*data.qpos, *data.qvel, *data.act]
    assert costs.tolist() == [1] * 6
    own = SimulatorModel(
        sled(), lambda data, control: data.ctrl.put(0, control) or mujoco.mj_step(data.model, data, 5)
    )
    assert own.step(states, controls)[0] == pytest.approx(reached)
    check_model(model, np.zeros(5), [1.0], samples=10)


def test_a_scene_is_told_what_it_lacks(sled):
    with pytest.raises(InputError, match="push has no ctrlrange"):
        SimulatorModel(sled(""))
    with pytest.raises(InputError, match="2 controls, but the scene 1"):
        SimulatorModel(sled(), control_bounds=BOUNDS)
    with pytest.raises(InputError, match="timesteps must be"):
        SimulatorModel(sled(), timesteps=0)
    model = SimulatorModel(sled(""), control_bounds=(-1, 1))
    with pytest.raises(ModelError, match="2 positions, 2 velocities and 1 activations, not 2"):
        model.step(np.zeros((1, 2)), np.zeros((1, 1)))
    with pytest.raises(ModelError, match=r"unstable for control \[0.5\]"):
        model.step(
            np.array([[0, 0, 0, 0, 0], [0, 0, 0, 0, 1e15], [0, 0, 0, 0, 0]]), np.array([[0], [0.5], [1]])
        )
    assert model.step(np.zeros((1, 5)), np.ones((1, 1)))[0][0, 4] > 0
