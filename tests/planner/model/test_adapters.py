import copy
import pickle
import tracemalloc

import gymnasium
import numpy as np
import pytest

import raycmax
from raycmax import CachedModel, InputError, ModelError, MotionPrimitives, SimulatorModel, StepModel
from raycmax.workers.pickling import pack
from tests.support import DETOUR, MOVES, Floor, RealFloor, costs


def walk(state, action):
    return state + MOVES[action]


class TestStepModel:
    @pytest.mark.parametrize(
        ("state", "result", "reached", "cost"),
        [
            ([1, 2], (3, 4), [3, 4], 1),
            ([1, 2], [3, 4], [3, 4], 1),
            ([1, 2], ((3, 4), 2.5), [3, 4], 2.5),
            ([1, 2], (np.array([3.5, 4]), 2), [3.5, 4], 2),
            ([1, 2], None, [1, 2], np.inf),
            ([1], 3, [3], 1),
            ([1], (3, 4), [3], 4),
            ([1], ([3], 4), [3], 4),
        ],
    )
    def test_every_form_of_a_result(self, state, result, reached, cost):
        next_states, step_costs = StepModel(lambda *_: result, 1).successors(np.array([state]))
        assert (next_states.tolist(), step_costs.tolist()) == ([[reached]], [[cost]])
        assert next_states.dtype == np.array(reached).dtype

    @pytest.mark.parametrize("result", [(1, 2, 3), "left", ((1, 2), None), ((1, 2), 1, False, False, {})])
    def test_any_other_is_named(self, result):
        with pytest.raises(ModelError, match=r"for action 0 in state \[5, 6\]; it must return"):
            StepModel(lambda *_: result, 1).successors(np.array([[5, 6]]))

    def test_a_step_may_work_in_place(self):
        def step(state, action):
            state += MOVES[action]
            return state

        states = np.array([[0, 0]])
        assert StepModel(step, 4).successors(states)[0][0].tolist() == MOVES.tolist()
        assert not states.any()

    @pytest.mark.parametrize("agent", ["memory", "cmaxpp"])
    def test_a_bare_step_function_is_enough(self, agent):
        model = StepModel(lambda s, a: walk(s, a) if 0 <= min(walk(s, a)) <= max(walk(s, a)) < 7 else None, 4)
        result = raycmax.run(RealFloor(DETOUR), model, agent, values="table", expansions=100, repetitions=25)
        assert min(costs(result)[-5:]) == 10

    def test_the_default_goal_test_knows_tolerances_angles_and_shorter_goals(self):
        model = StepModel(walk, 4, periods=[None, 360, None], resolution=[0.1, 10, 1])
        states = np.array([[1.04, 356, 7], [1.06, 0, 7], [1, 354, 7]])
        assert model.is_goal(states, np.array([[1.0, 0]] * 3)).tolist() == [True, False, False]
        exact = StepModel(walk, 4).is_goal(np.array([[0.1 + 0.2], [0.31]]), np.array([[0.3], [0.3]]))
        assert exact.tolist() == [True, False]

    def test_optional_members_take_one_state_and_are_absent_unless_given(self):
        model = StepModel(
            walk, 4, snap=np.round, features=lambda s, g: [*(g - s), 1], achieved_goal=sum, scales=2
        )
        assert model.snap(np.array([[0.4, 1.6]])).tolist() == [[0, 2]]
        assert model.features(np.array([[1, 1]]), np.array([[3, 4]])).tolist() == [[2, 3, 1]]
        assert model.is_goal(np.array([[1, 2], [2, 2]]), np.array([[3], [3]])).tolist() == [True, False]
        assert model.scales == 2
        assert not any(
            hasattr(StepModel(walk, 4, snap=None), name) for name in ("snap", "features", "scales")
        )

    def test_bad_arguments_are_named(self):
        with pytest.raises(InputError, match="did you mean 'resolution'"):
            StepModel(walk, 4, resolutions=1)
        with pytest.raises(InputError, match="number of actions"):
            StepModel(walk, MOVES)
        with pytest.raises(InputError, match="megabytes"):
            StepModel(walk, 4, cache_megabytes=-1)


class Counting(Floor):
    asked = 0
    scales = 1

    def successors(self, states):
        self.asked += len(states)
        return super().successors(states)


class TestCache:
    def test_each_state_is_computed_once_and_callers_cannot_spoil_it(self):
        model, states = CachedModel(Counting(DETOUR)), np.array([[0, 0], [1, 1], [0, 0]])
        for array in model.successors(states):
            array[:] = -1
        for got, wanted in zip(model.successors(states), Floor(DETOUR).successors(states), strict=True):
            assert got.dtype == wanted.dtype
            assert np.array_equal(got, wanted)
        assert (model.asked, model.cache.hits, model.cache.misses) == (2, 4, 2)
        assert model.scales == 1
        assert not hasattr(model, "snap")

    def test_a_run_is_the_same_whatever_is_cached(self):
        models = [CachedModel(Counting(DETOUR), megabytes) for megabytes in (0, 0.003, 64)]
        runs = [raycmax.run(RealFloor(DETOUR), m, "cmaxpp", values="table", repetitions=4) for m in models]
        assert len({tuple((done.cost, done.expansions) for done in run.repetitions) for run in runs}) == 1
        assert models[0].asked > models[1].asked > models[2].asked

    def test_nearly_equal_states_are_not_confused(self):
        model = StepModel(lambda state, _: state * 1e12, 1, resolution=1)
        assert model.successors(np.array([[0.0], [1e-12]]))[0].ravel().tolist() == [0, 1]

    def test_real_memory_stays_within_the_bound_and_recent_states_stay(self):
        model, favourite = StepModel(walk, 4, cache_megabytes=0.2), np.array([[-1, -1]])
        tracemalloc.start()
        for batch in np.arange(4000).reshape(-1, 50, 2):
            model.successors(batch)
            model.successors(favourite)
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert 0.1e6 < held < 0.22e6
        assert model.cache.misses == 2001

    @pytest.mark.parametrize("build", [lambda: StepModel(walk, 4), lambda: CachedModel(Floor(DETOUR))])
    def test_it_is_not_pickled(self, build):
        model, states = build(), np.argwhere(np.ones((7, 4)))
        empty = pickle.dumps(model)
        wanted = model.successors(states)
        assert len(pickle.dumps(model)) == len(empty)
        assert np.array_equal(pickle.loads(empty).successors(states)[0], wanted[0])

    def test_a_cache_around_another_takes_its_place(self):
        strides, state = [1], np.array([[0]])
        model = CachedModel(StepModel(lambda state, _: state + strides[-1], 1))
        model.successors(state)
        assert (len(model.cache), len(model.model.cache)) == (1, 0)
        strides.append(2)
        model.cache.clear()
        assert model.successors(state)[0].item() == 2

    def test_it_can_be_switched_off_afterwards(self):
        calls, state = [], np.array([[0]])
        model = StepModel(lambda state, _: calls.append(1) or state, 1)
        for plain in (model, CachedModel(model), raycmax.without_cache(lambda: model)()):
            calls.clear()
            for _ in range(3):
                raycmax.without_cache(plain).successors(state)
            assert len(calls) == 3
        assert model.cache.megabytes == 64

    def test_the_agent_puts_no_cache_in_the_place_of_a_wrappers(self):
        wrapped = CachedModel(Floor(DETOUR))
        assert raycmax.without_cache(wrapped).cache.megabytes == 0 < wrapped.cache.megabytes


class Cart:
    """Its wear grows with use and slows it down, and the planner's state leaves that out."""

    position, wear = 0.0, 0.0

    def save(self):
        return self.position, self.wear

    def restore(self, saved):
        self.position, self.wear = saved

    def push(self, force):
        self.position += float(np.sum(force)) * (1 - self.wear)
        self.wear += 0.25


CART = {"read": lambda cart: [cart.position], "write": lambda cart, s: setattr(cart, "position", s[0])}

PILE = """
<mujoco>
  <option iterations="3"/>
  <worldbody>
    <geom type="plane" size="2 2 .1"/>
    <body pos="0 0 .05"><freejoint/><geom type="box" size=".05 .05 .05"/></body>
    <body pos=".01 0 .15"><freejoint/><geom type="box" size=".05 .05 .05"/></body>
  </worldbody>
</mujoco>
"""


class TestSimulatorModel:
    def test_results_ignore_history_and_a_shared_simulator_is_put_back(self):
        cart = Cart()
        model = SimulatorModel(cart, lambda cart, action: cart.push(action + 1), 2, **CART)
        cart.push(7)
        next_states, step_costs = model.successors(np.array([[0.0], [10.0]]))
        assert (next_states[..., 0].tolist(), step_costs.tolist()) == ([[1, 2], [11, 12]], [[1, 1]] * 2)
        assert cart.save() == (7, 0.25)

    def test_it_is_put_back_after_an_error_too(self):
        cart = Cart()
        model = SimulatorModel(cart, lambda cart, action: cart.push(1) or 1 / action, 1, **CART)
        with pytest.raises(ZeroDivisionError):
            model.successors(np.array([[3.0]]))
        assert cart.save() == (0, 0)

    def test_a_simulator_without_save_is_named(self):
        with pytest.raises(InputError, match=r"needs the methods save\(\) and restore"):
            SimulatorModel(object(), Cart.push, 1, **CART)

    def test_mujoco_replays_bit_for_bit_and_leaves_the_real_data_alone(self):
        mujoco = pytest.importorskip("mujoco")

        def shove(data, action):
            data.qfrc_applied[action] = 25
            mujoco.mj_step(data.model, data, nstep=20)

        def write(data, state):
            data.qpos[:2] = state[:2]

        real = mujoco.MjData(mujoco.MjModel.from_xml_string(PILE))
        mujoco.mj_step(real.model, real, nstep=30)
        before = pickle.dumps(real)
        model = SimulatorModel(real, shove, 2, read=lambda d: d.qpos[:3], write=write, cache_megabytes=0)
        state = real.qpos[None, :3].copy()
        first = model.successors(state)[0]
        model.successors(state + 0.03)
        assert model.successors(state)[0].tobytes() == first.tobytes()
        assert pickle.dumps(real) == before

        cold = copy.copy(real)
        cold.qacc_warmstart = 0
        for data in (real, cold):
            shove(data, 1)
        assert real.qpos[:3].tolist() == first[0, 1].tolist() != cold.qpos[:3].tolist()

        real.model.opt.gravity = 0
        twin = pack(model, "the model", "")
        for each in (model, pickle.loads(twin)):
            assert each.successors(state)[0].tobytes() == first.tobytes()


class Slider(gymnasium.Env):
    """A point on a line, pushed by at most 1. It ends at 6, and a step costs 1."""

    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.position = np.zeros(1)
        return self.position, {}

    def step(self, control):
        assert self.action_space.contains(control)
        self.position += control
        return self.position, -1, bool(self.position[0] == 6), False, {}


class TestMotionPrimitives:
    def test_a_sequence_adds_its_rewards_and_stops_with_the_episode(self):
        env = MotionPrimitives(Slider(), [-0.5, [1, 1, 1, 1], [[0.5], [0.5]]])
        env.reset()
        assert env.action_space == gymnasium.spaces.Discrete(3)
        outcomes = [(*(r := env.step(action))[0], *r[1:3]) for action in (0, 2, 0, 1, 1)]
        assert outcomes == [
            (-0.5, -1, False),
            (0.5, -2, False),
            (0, -1, False),
            (4, -4, False),
            (6, -2, True),
        ]

    def test_the_matching_model_is_never_surprised(self):
        env = MotionPrimitives(Slider(), [-1, [1, 1], [0.5, 0.5, 0.5]])
        model = env.step_model(lambda x, control: None if abs(x + control) > 8 else x + control)
        assert model.successors(np.array([[7.0]]))[1].tolist() == [[1, np.inf, np.inf]]
        done = raycmax.run(env, model, goal=[6], values="table", repetitions=1).repetitions[0]
        assert (done.outcome, done.steps, done.cost, done.discrepancies) == ("goal", 3, 6, 0)

    def test_a_simulator_runs_on_through_a_sequence(self):
        model = MotionPrimitives(Slider(), [[1, 1], 1]).simulator_model(Cart(), Cart.push, **CART)
        next_states, step_costs = model.successors(np.array([[0.0]]))
        assert (next_states.ravel().tolist(), step_costs.tolist()) == ([1.75, 1], [[2, 1]])

    @pytest.mark.parametrize("primitive", [2, [[1, 1]], [], "left", [[1], [1, 1]]])
    def test_a_primitive_that_is_no_action_is_named(self, primitive):
        with pytest.raises(InputError, match=r"primitive 1 is .* action of Box"):
            MotionPrimitives(Slider(), [0, primitive])

    def test_continuous_actions_without_primitives_are_refused(self):
        with pytest.raises(InputError, match="MotionPrimitives"):
            raycmax.run(Slider(), StepModel(walk, 4), goal=[6], values="table")


def test_a_mujoco_step_that_blows_up_is_no_prediction():
    mujoco = pytest.importorskip("mujoco")
    stiff = """<mujoco><option timestep="0.05"/>
    <worldbody><body><joint name="x" type="slide" axis="1 0 0"/><geom size=".1" mass="1"/></body></worldbody>
    <actuator><position joint="x" kp="1e6"/></actuator></mujoco>"""

    def step(data, action):
        data.ctrl[0] = data.qpos[0] + 0.1 * (data.qpos[0] > 1)
        mujoco.mj_step(data.model, data, 10)

    def write(data, state):
        data.qpos[:] = state

    physics = mujoco.MjModel.from_xml_string(stiff)
    model = raycmax.SimulatorModel(physics, step, 1, read=lambda data: data.qpos, write=write)
    mujoco.set_mju_user_warning(lambda message: None)  # or it writes a log into the working folder
    try:
        with pytest.raises(raycmax.ModelError, match=r"unstable for action 0 in state \[5.0\]"):
            model.successors(np.array([[5.0]]))
    finally:
        mujoco.set_mju_user_warning(None)
    assert model.successors(np.array([[0.5]]))[0].item() == 0.5
