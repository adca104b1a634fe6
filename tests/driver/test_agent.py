import subprocess
import sys

import numpy as np
import pytest
import torch

import raycmax
from raycmax import Agent, InputError, ModelError
from raycmax.driver.loop import Watcher
from raycmax.worlds.lift.world import make_lift
from tests.support import DETOUR, RIGHT, Floor, RealFloor


class Trace(Watcher):
    def __init__(self):
        self.steps = []

    def step(self, record):
        self.steps.append((record.action, record.cost, record.value, record.losses))


@pytest.mark.usefixtures("shared_ray")
class TestWorkers:
    @pytest.mark.parametrize("settings", [{"agent": "acmaxpp"}, {"agent": "cmaxpp", "q_target": "lookahead"}])
    def test_one_seed_gives_one_run_with_any_number_of_workers(self, settings):
        traces = [Trace() for _ in range(3)]
        for workers, trace in enumerate(traces):
            raycmax.run(make_lift(0), workers=workers, repetitions=2, max_steps=15, watcher=trace, **settings)
        assert traces[0].steps == traces[1].steps == traces[2].steps
        assert all(traces[0].steps[-1][3].values())

    @pytest.mark.parametrize(
        ("settings", "needs_torch"),
        [
            ({"agent": "model-knn"}, False),
            ({"agent": "model-nn"}, False),
            ({"agent": "cmaxpp", "network": torch.nn.Linear}, True),
        ],
    )
    def test_corrections_and_own_networks_run_in_the_workers_search(self, settings, needs_torch):
        values, query = [], ([[0, 1], [1, 1]], [[6, 1]] * 2)
        for workers in (0, 1):
            with Agent(Floor(DETOUR), workers=workers, learning_rate=0.02, **settings) as agent:
                for _ in range(6):
                    agent.observe([1, 1], RIGHT, 1.0, [1, 1], goal=[6, 1])
                values.append(agent.lookahead(*query).values.tolist())
                loaded = agent.pool.map(lambda *_: "torch" in sys.modules, [0], agent.context.snapshot())
        assert values[0] == values[1] != [6, 5]
        assert loaded == [needs_torch]

    def test_workers_look_ahead_on_the_current_tables(self):
        env, states = RealFloor(DETOUR), np.argwhere(np.ones((7, 4)))
        with (
            Agent(Floor(DETOUR), "cmaxpp", values="table") as local,
            Agent(lambda: Floor(DETOUR), "cmaxpp", values="table", workers=2) as remote,
        ):
            state = env.start
            while (action := local.act(state, env.goal)) is not None:
                reached, cost = env.move(state, action)
                for agent in (local, remote):
                    agent.observe(state, action, cost, reached, goal=env.goal)
                here, there = (agent.lookahead(states, [env.goal] * 28) for agent in (local, remote))
                assert here.values.tolist() == there.values.tolist()
                assert here.actions.tolist() == there.actions.tolist()
                state = reached


@pytest.mark.parametrize("name", ["cmaxpp", "acmaxpp"])
def test_lookaheads_and_repeated_acts_change_nothing(name):
    def trace(meddle):
        env, agent, steps = RealFloor(DETOUR), Agent(Floor(DETOUR), name), []
        state = env.start
        for _ in range(8):
            if meddle:
                agent.lookahead([[5, 3], [0, 0]], [[0, 0], [6, 3]])
                agent.act(state, env.goal)
            action = agent.act(state, env.goal)
            reached, cost = env.move(state, action)
            steps.append((action, agent.observe(state, action, cost, reached).value))
            state = reached
        return steps

    assert trace(True) == trace(False)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda agent: agent.act([0, 1, 2], [6, 1]), r"state must have shape \(2,\), not \(3,\)"),
        (lambda agent: agent.act([0, np.nan], [6, 1]), "state holds NaN"),
        (lambda agent: agent.act("here", [6, 1]), "state must be an array of numbers"),
        (lambda agent: agent.act([0.5, 1], [6, 1]), "has fractions"),
        (lambda agent: agent.act([0, 1], [6]), r"goal must have shape \(2,\)"),
        (lambda agent: agent.act([0, 1], [6, 1], allowed=[0, 2, 1, 3]), "True or False"),
        (lambda agent: agent.observe([0, 1], 4, 1, [1, 1]), "action must be an index from 0 to 3"),
        (lambda agent: agent.observe([0, 1], None, 1, [1, 1]), "action must be an index"),
        (lambda agent: agent.observe([0, 1], 0, -1, [1, 1]), "negative"),
        (lambda agent: agent.observe([0, 1], 0, 0, [1, 1]), "must be positive"),
        (lambda agent: agent.observe([0, 1], 0, np.nan, [1, 1]), "finite"),
        (lambda agent: agent.observe([0, 1], 0, 1, [np.inf, 1]), "next_state holds NaN or infinity"),
        (lambda agent: agent.lookahead([[0, 1]] * 2, [[6, 1]] * 3), "one goal, or one for each state"),
        (lambda agent: agent.forget(radius=1), "a radius needs a state"),
        (lambda agent: agent.lookahead([0, 1], [6, 1]), r"shape \(B, 2\)"),
        (lambda agent: agent.end_repetition("abort"), "did you mean 'aborted'"),
    ],
)
def test_a_bad_argument_is_named_and_spoils_nothing(call, message):
    agent = Agent(Floor(DETOUR), values="table")
    agent.act([0, 1], [6, 1])
    with pytest.raises(InputError, match=message):
        call(agent)
    assert agent.act([0, 1], [6, 1]) == RIGHT
    assert agent.tally.steps == 0


@pytest.mark.parametrize(
    ("method", "spoil", "message"),
    [
        ("successors", lambda out: (out[0][:, :, 0], out[1]), r"has shape \(1, 4\)"),
        ("successors", lambda out: (out[0], out[1][:, :2]), r"costs has shape \(1, 2\)"),
        ("successors", lambda out: out[0], "must return a pair"),
        ("successors", lambda out: (out[0], -out[1]), "negative cost"),
        ("successors", lambda out: (out[0], out[1] * np.nan), "NaN cost"),
        ("successors", lambda out: (out[0], np.where(out[1] == 1, 0, np.inf)), "cost of 0"),
        ("successors", lambda out: (out[0] * np.nan, out[1]), "next state with NaN"),
        ("heuristic", lambda out: out[:, None], r"heuristic has shape \(1, 1\)"),
        ("heuristic", lambda out: out * np.nan, "heuristic gave nan"),
        ("heuristic", lambda out: -out, "heuristic gave -6"),
        ("is_goal", lambda out: False, r"is_goal has shape \(\)"),
    ],
)
def test_a_model_that_breaks_its_contract_is_named(method, spoil, message):
    model = Floor(DETOUR)
    sound = getattr(model, method)
    setattr(model, method, lambda *arguments: spoil(sound(*arguments)))
    with pytest.raises(ModelError, match=message):
        Agent(model, values="table").act([0, 1], [6, 1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"expansion": 5}, "did you mean 'expansions'"),
        ({"expansions": 0}, "expansions = 0"),
        ({"radius": np.nan}, "radius = nan"),
        ({"values": "tabel"}, "'neural' or 'table'"),
        ({"agent": "cmaxp"}, "did you mean 'cmaxpp'"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        Agent(Floor(DETOUR), **settings)


@pytest.mark.process
def test_the_package_its_help_and_a_table_run_load_neither_ray_nor_pytorch():
    program = """
import sys, raycmax
assert "numpy" not in sys.modules
from raycmax.driver.cli.app import make_app
make_app()(["run", "--help"], standalone_mode=False)
assert "numba" not in sys.modules
make_app()(["run", "grid", "--values", "table", "--repetitions", "1"], standalone_mode=False)
assert not {"ray", "torch"} & set(sys.modules)
[getattr(raycmax, name) for name in raycmax.__all__]
"""
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
