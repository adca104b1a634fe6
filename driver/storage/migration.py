"""Brings a checkpoint of format 1 up to date. Only the `memory` agent's part and the tally differ."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.driver.core.controller import Controller
from raycmax.planner.agents.memory.agent import Memory
from raycmax.planner.agents.memory.exploration import Mode
from raycmax.planner.agents.memory.goal_values import goal_key
from raycmax.planner.agents.memory.sweeps import Sweeps
from raycmax.planner.search.plan import Plan

State = dict[str, Any]
_MOST_STARTS = 50
"""The latest, from which the best route to the last goal is recorded."""


def load_format_1(controller: Controller, core: State) -> None:
    """Give a new controller the state of one that was saved in format 1."""
    memory = controller.strategy
    if not isinstance(memory, Memory):
        controller.load_state_dict(core)
        return
    old, goal = core["strategy"], core["goal"]
    # What format 1 lacks is derived in the new agent, whose state then fills the gaps.
    controller.experience.load_state_dict(core["experience"])
    _measure_steps(memory, goal)
    memory.planner.aim(old["trip"]["goal"], old["accounts"].get(old["trip"]["task"], {}).get("trips", 0))
    state = memory.state_dict()
    for path, value in counterparts(old, memory.outcomes.continuous).items():
        _put(state, path, value)
    state |= {
        name: old[name] for name in state.keys() & old.keys() if name not in Memory.saved
    }  # a subclass's
    learner = controller.learner.state_dict() | core["learner"]
    controller.load_state_dict(core | {"strategy": state, "learner": learner})
    if memory.outcomes.continuous:
        _keep_routes(memory, controller.localiser.expected, goal)


def counterparts(old: State, continuous: bool) -> State:
    """The state of `memory` in format 1, by its dotted names in the present one."""
    knowledge, retries, trip = old["knowledge"], old["retries"], old["trip"]
    broken = bool(old["unspoilt"]["complete"])
    # Where states do not repeat, values now belong to other cells.
    goals = {} if continuous else old["goals"]
    return {
        **{f"outcomes.{name}": knowledge[name] for name in ("beliefs", "pooled", "stale", "changes")},
        **{
            f"outcomes.{part}.{name}": knowledge[part][name]
            for part in ("risk", "confusion")
            for name in knowledge[part]
        },
        "outcomes.noisy": knowledge["noisy"] and not continuous,
        # Stalls that were taken for noise stay so, although nobody counted those within one trip.
        "outcomes.flickers": 2 * knowledge["noisy"],
        "outcomes.trip_starts": retries["starts"],
        "planner.goals": {
            key: {
                "exact": kept["exact"],
                "region": kept["region"],
                "bias": np.array([kept["caution"], 0.0]),
                "sweeps": Sweeps().state_dict(),
            }
            for key, kept in goals.items()
        },
        "planner.plan": old["unspoilt" if broken else "plan"],
        "planner.broken": broken,
        **{f"planner.{name}": trip[name] for name in ("goal", "patience", "far")},
        "exploration.accounts": old["accounts"],
        **{
            f"exploration.trip.{name}": trip[name]
            for name in ("origin", "task", "known_cost", "spent", "news")
        },
        "exploration.trip.first_step": retries["starts"][-1] + 1 if trip["task"] else 0,
        "exploration.trip.plain_cost": retries["plain_cost"],
        "exploration.trip.wasted": retries["failures"],
        "exploration.trip.on_known": trip["search"] == "best known route",
        "exploration.mode": _mode(retries, trip),
        "exploration.caution": trip["caution"],
        "exploration.doubt": retries["doubted"],
        "exploration.retry_credit": retries["credit"],
        "exploration.since_retry": retries["trips_since"],
        "exploration.last_resorts": retries["last_resorts"],
        "exploration.trusting": old["trusting"],
        **{f"expectation.{name}": value for name, value in old["expectation"].items()},
        "practising": old["practising"],
    }


def _mode(retries: State, trip: State) -> Mode:
    if retries["last_resorts"]:
        return Mode.LAST_RESORT
    if any(retries["doubted"]):
        return Mode.RETRY
    return Mode.EXPLORE if trip["exploring"] else Mode.EXPLOIT


def _put(state: State, path: str, value: Any) -> None:
    *parents, name = path.split(".")
    for parent in parents:
        state = state.get(parent, {})
    if name not in state:
        raise KeyError(f"memory no longer saves {path}; give its new name in {__name__}.counterparts")
    state[name] = value


def _measure_steps(memory: Memory, goal: Floats | None) -> None:
    """Format 1 kept pairs alone. They stand in for the steps, and show whether states repeat."""
    outcomes = memory.outcomes
    model, experience, lattice = outcomes.model, outcomes.experience, outcomes.lattice
    outcomes.goal_axes = outcomes.goal_axes if goal is None else len(goal)
    if not len(pairs := experience.pairs) or (lattice and lattice.spacing is None):
        return
    outcomes.steps.add_pairs(model, experience)
    states = np.concatenate([pairs["state"], pairs["next_states"][pairs["weights"] > 0]])
    outcomes.continuous = not (lattice and lattice.holds(model, states))
    outcomes.fitted_steps = experience.steps


def _keep_routes(memory: Memory, standing: Floats | None, goal: Floats | None) -> None:
    """Where states do not repeat, a plan begins at the robot, and a task has a start and a best trip."""
    outcomes, planner, accounts = memory.outcomes, memory.planner, memory.exploration.accounts
    space, rows = planner.context.frame.space, outcomes.steps.rows
    place = None if standing is None else planner.plan.place(space, standing)
    planner.plan, planner.broken = Plan.none() if place is None else planner.plan.rest(place), False
    starts = dict(zip(map(str, space.keys(rows["state"])), rows["state"], strict=True))
    for task in accounts.state_dict():
        if (start := starts.get(task.split()[0])) is not None:
            accounts[task].start = start.tolist()
    if goal is not None:
        _record_best_routes(memory, goal)


def _record_best_routes(memory: Memory, goal: Floats) -> None:
    """The best route was a way through tried pairs, and is now a range of steps. Such steps are made up.

    They are numbered below 0, and have no pair and no finite cost in the model, so nothing is fitted to them.
    """
    outcomes, accounts, model = memory.outcomes, memory.exploration.accounts, memory.planner.context.model
    fitted = outcomes.outcomes.continuous
    assert fitted
    best: dict[str, Plan] = {}
    for route in _travelled(memory, goal):
        task = accounts.task(model.space, route.states[0], goal, fitted.steps)
        best[task] = min(route, best.get(task, route), key=lambda plan: plan.cost)
    first = 0
    for task, route in best.items():
        rows = np.zeros(len(route.states) - 1, outcomes.steps.rows.dtype)
        rows["state"], rows["next_state"] = route.states[:-1], route.states[1:]
        rows["action"], rows["cost"], rows["model_cost"] = route.actions[:-1], -np.diff(route.values), np.inf
        first -= len(rows)
        rows["step"] = first + np.arange(len(rows))
        outcomes.steps.rows = np.concatenate([rows, outcomes.steps.rows])
        accounts[task].best_steps = [first, first + len(rows) - 1]


def _travelled(memory: Memory, goal: Floats) -> Iterator[Plan]:
    """The ways through tried pairs, which one noisy outcome can cut, and the trips that are still whole."""
    outcomes, model, rows = memory.outcomes, memory.planner.context.model, memory.outcomes.steps.rows
    starts = [
        np.array(account["start"])
        for task, account in memory.exploration.accounts.state_dict().items()
        if account["start"] and task.split()[1] == goal_key(goal)
    ]
    for start in starts[-_MOST_STARTS:]:
        if found := outcomes.beliefs.known_route(outcomes.experience, model, start, goal):
            yield Plan(*found, complete=True)
    for before, last in pairwise([*outcomes.trip_starts, outcomes.experience.steps]):
        trip = rows[(rows["step"] > before) & (rows["step"] <= last)]
        if 0 < len(trip) == last - before and model.at_goal(trip["next_state"][-1], goal):
            yield Plan.along(
                np.concatenate([trip["state"], trip["next_state"][-1:]]), trip["action"], trip["cost"]
            )
