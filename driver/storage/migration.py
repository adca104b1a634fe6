"""Brings an agent's checkpoint of format 1 or 2 up to date. What those had derived is derived again."""

from dataclasses import replace
from typing import Any

import numpy as np

from raycmax.driver.core.controller import Controller
from raycmax.driver.storage.old_steps import log_of
from raycmax.planner.agents.memory.agent import Memory
from raycmax.planner.agents.memory.exploration import Mode
from raycmax.planner.agents.replan import Replan
from raycmax.planner.agents.strategy import Strategy
from raycmax.planner.model.space import Space
from raycmax.planner.solvers.practice import Practice

State = dict[str, Any]
_UNGUIDED = {"shape": [], "unit": 1.0, "ceiling": 0.0, "credit": 0.0, "depth": 256, "expansions": 0}
"""The value learner of `memory` as format 1 left it."""


def migrated(saved: State, strategy: Strategy) -> State:
    """Its `format` stays, for `complete_format_1`."""
    if saved["format"] > 2:
        return saved
    uncounted = {"collisions": None if saved["tally"]["steps"] else 0}
    core = saved["core"] and _core(saved["core"], Space(**saved["space"]), strategy, saved["format"])
    return saved | {"tally": uncounted | saved["tally"], "core": core}


def _core(old: State, space: Space, strategy: Strategy, version: int) -> State:
    experience, own, outcomes = old["experience"], old["strategy"], dict[str, Any]()
    values = {name: part for name, part in old["learner"].items() if name not in ("real", "_gap")}
    if isinstance(strategy, Memory):
        own = _memory_in_format_2(own) if version == 1 else own
        outcomes, values = own["outcomes"], _UNGUIDED | values
        own = _memory(own, experience["steps"])
    elif isinstance(strategy, Replan):
        own = own | {
            "goal": np.empty(0) if own["goal"] is None else own["goal"],
            "plan": _plan(own["plan"], 0),
        }
    smooth = outcomes.get("continuous", False)
    log = log_of(old, space, outcomes["steps"]["rows"] if smooth else None, outcomes.get("trip_starts", []))
    return {
        "log": log,
        "outcomes": {
            "states_repeat": not smooth,
            "noise_shares": outcomes["confusion"]["shares"] if outcomes else None,
        },
        "pairs": experience["pairs"] | {name: experience[name] for name in ("repeats", "contradictions")},
        "belief": {"version": outcomes.get("changes", 0), "reliefs": 0, "sensings": 0},
        "values": values,
        "strategy": own,
        "generator": old["rng"],
        "counts": {
            "trips": int(log["steps"]["trip"].max(initial=0)) + (old["localiser"]["expected"] is None),
            "repetitions": old["repetition"],
            "successes": old["successes"],
        },
        "task": {name: old[name] for name in ("goal", "integer_goals", "horizon", "cost_scale")},
        "pose": {"matched": old["localiser"]["expected"], "measured": old["localiser"]["measured"]},
        "timing": old.get("timed"),
    }


def _plan(old: State, version: int, boldness: Any = (1.0, (0, 0, 0))) -> State:
    return old | {"version": version, "boldness": boldness}


def _memory(old: State, steps: int) -> State:
    """From format 2."""
    planner, exploration, trip = old["planner"], old["exploration"], old["exploration"]["trip"]
    version, boldness = old["outcomes"]["changes"], (exploration["caution"], exploration["doubt"])
    accounts = {}
    for key, account in exploration["accounts"].items():
        best = account.get("best_steps", [])
        accounts[key] = {"start": []} | account | {"best_steps": best and [*best, best[1] - best[0] + 1]}
    retries = {
        "credit": exploration["retry_credit"],
        "trips_since": exploration["since_retry"] + (not trip["task"]),
        "last_resorts": exploration["last_resorts"],
        "most_caution": 1.0 - exploration["trusting"],
    }
    made = steps - trip["first_step"] + 1
    task = {
        "key": trip["task"],
        "origin": trip["origin"],
        "steps": [trip["first_step"], steps, made] * (made > 0),
    }
    task |= {name: planner[name] for name in ("goal", "novel", "far")}
    state = {
        "task": task if trip["task"] else None,
        "trip": {
            "account": accounts.get(trip["task"], {"start": [], "best_steps": []}),
            "retries": retries,
            "version": version if trip["task"] else -1,
            "mode": exploration["mode"],
            "boldness": boldness,
            **{name: trip[name] for name in ("known_cost", "plain_cost", "spent", "wasted")},
        },
        "plan": _plan(planner["plan"], -1 if planner["broken"] else version, boldness)
        | {"slack": max(0, planner["patience"])},
        "accounts": accounts,
        "practice": Practice().state_dict() | {"shortfalls": int(old["practising"])},
    }
    if practice := old.get("practice"):
        # Only whether there was a second goal is known, and no goal is empty.
        goals = [practice["first_goal"].tolist()] * bool(practice["new_tasks"]) + [[]] * practice[
            "many_goals"
        ]
        state["practice"] |= practice | {"goals": goals}
    return old | state  # with what a subclass has saved


def _memory_in_format_2(old: State) -> State:
    """As much of it as `_memory` reads."""
    retries, trip = old["retries"], old["trip"]
    mode = Mode.EXPLORE if trip["exploring"] else Mode.EXPLOIT
    mode = Mode.LAST_RESORT if retries["last_resorts"] else Mode.RETRY if any(retries["doubted"]) else mode
    under_way = {"plain_cost": retries["plain_cost"], "wasted": retries["failures"]}
    under_way["first_step"] = retries["starts"][-1] + 1 if trip["task"] else 0
    return old | {
        "outcomes": old["knowledge"] | {"trip_starts": retries["starts"]},
        "planner": trip | {"plan": old["plan"], "broken": bool(old["unspoilt"]["complete"]), "novel": False},
        "exploration": {
            "accounts": old["accounts"],
            "trip": trip | under_way,
            "mode": mode,
            "caution": trip["caution"],
            "doubt": retries["doubted"],
            "retry_credit": retries["credit"],
            "since_retry": retries["trips_since"],
            "last_resorts": retries["last_resorts"],
            "trusting": old["trusting"],
        },
    }


def complete_format_1(controller: Controller) -> None:
    """It took every robot for one on a lattice. Others need more of the model, and their best trips."""
    learner, memory, model = controller.learner, controller.strategy, controller.model
    if learner.states_repeat or not isinstance(memory, Memory) or controller.goal is None:
        return
    learner.log.consult(model)
    rows, accounts = learner.log.rows.copy(), memory.accounts
    rows["arrived"] = model.estimate(rows["next_state"], rows["goal"])[1]
    learner.log.replace(rows)
    learner.start_fitting(may_repeat=False)
    solver = memory.solver(controller.context)
    memory.plan = replace(memory.plan, version=-1)  # it was made between the model's states
    for trip in np.split(rows, np.flatnonzero(np.diff(rows["trip"])) + 1):
        if len(trip) and trip["arrived"][-1]:
            key, account = accounts.find(model.space, trip["state"][0], trip["goal"][0], solver.start_cell)
            best = solver.best_trip(account.best_steps)
            if not best or trip["cost"].sum() <= best.cost:
                steps = int(trip["number"][0]), int(trip["number"][-1]), len(trip)
                accounts.keep(key, replace(account, best_steps=steps, trips=max(1, account.trips)))
