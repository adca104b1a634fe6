"""The names of checkpoint format 3. To change one is to begin format 4, with a migration."""

import numpy as np
import pytest

from raycmax import Agent
from raycmax.driver.storage.checkpoint import read_checkpoint, write_checkpoint
from tests import controls
from tests.driver.storage.cart import GOAL, Cart, RealCart
from tests.driver.storage.test_recovery import drive
from tests.support import DETOUR, Floor, RealFloor

NAMES = {
    "": "format agent settings fingerprint repetitions tally steps sensed space origin probe core",
    "core": "log pairs outcomes belief values strategy generator counts task pose timing derived",
    "core.log": "steps count robots trip_starts",
    "core.log.steps": "number robot trip index previous action state next_state model_move drift reach "
    "matched goal cost model_cost cost_measured terminated arrived fell contact bumped misplaced verdict",
    "core.pairs": "rows repeats contradictions",
    "core.pairs.rows": "key state action predicted predicted_cost observed observed_cost tries discrepancies "
    "misplaced cost_measured step robot latest run flips weights next_states next_keys costs falls "
    "bumps resembles",
    "core.outcomes": "states_repeat noise_shares lessons",
    "core.belief": "version reliefs sensings",
    "core.values": "rollouts routes trainers rng sizes cost_scale shape unit ceiling credit depth expansions",
    "core.counts": "trips repetitions successes",
    "core.task": "goal integer_goals horizon cost_scale",
    "core.pose": "matched measured",
    "core.timing": "model_batch first_expansions allowance",
    "core.strategy": "task trip plan accounts practice",
    "core.strategy.task": "key origin goal novel far steps retried_action",
    "core.strategy.trip": "account retries version mode boldness known_cost plain_cost spent wasted yields",
    "core.strategy.trip.account": "start trips caution credit fruitless proven_at best_steps "
    "effort tightenings",
    "core.strategy.trip.retries": "credit trips_since last_resorts most_caution",
    "core.strategy.plan": "states actions values complete source version sensings boldness slack",
    "core.strategy.practice": "new_tasks work steps moves underrated earned errors goals shortfalls explored",
}


def test_the_names_are_the_formats(tmp_path):
    drive(agent := Agent(Floor(DETOUR)), 3)
    agent.save(tmp_path / "agent")
    tree = read_checkpoint(tmp_path / "agent")
    for path, names in NAMES.items():
        part = tree
        for name in filter(None, path.split(".")):
            part = part[name]
        assert set(part if isinstance(part, dict) else part.dtype.names) == set(names.split()), path


def test_continuous_controls_add_columns_to_the_log(tmp_path):
    controls.drive(agent := Agent(controls.Mass()), 2)
    agent.save(tmp_path / "agent")
    steps = read_checkpoint(tmp_path / "agent")["core"]["log"]["steps"]
    assert set(steps.dtype.names) == {*NAMES["core.log.steps"].split(), "control", "expected_move", "jolted"}
    assert (steps["control"].shape, steps["expected_move"].shape) == ((2, 2), (2, 4))
    pilot = read_checkpoint(tmp_path / "agent")["core"]["strategy"]["pilot"]
    assert set(pilot) == {"plan", "backup", "made_at", "task", "growth", "marked", "progress"}
    assert set(pilot["progress"]) == {"value", "least", "pace", "waited", "searches", "late"}


@pytest.mark.parametrize("world", ["lattice", "noisy", "smooth"])
def test_another_version_ignores_what_was_derived_and_loses_nothing(world, tmp_path):
    env = RealCart() if world == "smooth" else RealFloor(DETOUR, slip=0.3 * (world == "noisy"))
    model, goal = (Cart(), GOAL) if world == "smooth" else (Floor(DETOUR), env.goal)

    def seen(observation):
        return observation["observation"] if isinstance(observation, dict) else observation

    agent, state = Agent(model, values="table"), seen(env.reset(seed=0)[0])
    while agent.steps < 60 or not agent.tally.steps or agent.at_goal(state, goal):
        if (action := agent.act(state, goal)) is None:
            agent.end_repetition()
            state = seen(env.reset()[0])
        else:
            agent.observe(state, action, 1.0, state := seen(env.step(action)[0]))
    agent.save(path := tmp_path / "agent")
    before = read_checkpoint(path)
    before["core"]["derived"] = {"version": "another", "outcomes": "in", "strategy": "other words"}
    write_checkpoint(path, before)

    (loaded := Agent.load(path, model)).save(path)
    after = read_checkpoint(path)
    for core in (before["core"], after["core"]):
        del (
            core["derived"],
            core["outcomes"]["noise_shares"],
        )  # those take one more step towards the same data
    np.testing.assert_equal(after, before)
    assert loaded.route(state, goal).cost == pytest.approx(agent.route(state, goal).cost, rel=0.1)
    assert set(loaded.context.belief.outcomes.failures.steps) == set(
        agent.context.belief.outcomes.failures.steps
    )
