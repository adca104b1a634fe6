"""Carries the real steps over to a model that has changed, or back onto its lattice."""

from dataclasses import replace
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.learner.outcomes import arm_steps
from raycmax.learner.outcomes.comparison import are_misplaced
from raycmax.learner.outcomes.fitter import Evidence
from raycmax.learner.outcomes.lattice import Lattice
from raycmax.planner.experience.localise import Localiser
from raycmax.planner.experience.step import Step
from raycmax.planner.model.trials import measure_body


def judge_again(evidence: Evidence, goal: Floats | None) -> None:
    """Compare each real outcome with the model."""
    model, log, experience = evidence.model, evidence.log, evidence.experience
    log.consult(model)
    if log.controls and len(log.rows):
        _judge_controls(evidence)
    if not len(pairs := experience.pairs):
        return
    next_states, costs = model.successors(pairs["state"].copy())
    tried = np.arange(len(pairs)), pairs["action"]
    moved = (next_states[tried] != pairs["predicted"]).any(axis=1) & (costs[tried] < np.inf)
    # A fall is no discrepancy if the model sees no way on from there either.
    if not (moved.any() or (costs[tried] != pairs["predicted_cost"]).any() or pairs["falls"].any()):
        return
    _judge_pairs(evidence, goal)
    rows = log.rows.copy()
    held = experience.pairs.find(experience.keys(rows["matched"][:, 0], rows["action"].copy()))
    rows["misplaced"] = np.append(experience.pairs["misplaced"], False)[held]
    log.replace(rows)


def match_again(evidence: Evidence, lattice: Lattice) -> None:
    """Take each stray pose for the nearest state, and its steps for that state's."""
    model, log, experience = evidence.model, evidence.log, evidence.experience
    rows, counters = log.rows.copy(), (experience.steps, experience.repeats)
    strays = lattice.strays(model, rows["matched"])
    moved = np.flatnonzero(strays.any(axis=1))
    experience.keep(
        ~np.isin(experience.pairs["key"], experience.keys(rows["matched"][moved, 0], rows["action"][moved]))
    )
    rows["matched"][strays] -= lattice.offsets(model, rows["matched"][strays])
    keys = experience.keys(rows["matched"][:, 0], rows["action"].copy())
    again = np.isin(keys, keys[moved])
    experience.keep(~np.isin(experience.pairs["key"], keys[moved]))
    localiser = Localiser(experience, evidence.settings.cost_tolerance)
    for row in (rows[index] for index in np.flatnonzero(again)):
        (state, end), cost = row["matched"], float(row["cost"]) if row["cost_measured"] else None
        goal = row["goal"] if row["fell"] or row["arrived"] else None
        step = localiser.step(model, state, int(row["action"]), cost, end, goal, bool(row["terminated"]))
        experience.record(replace(step, bumped=bool(row["bumped"])), int(row["number"]))
        row["misplaced"] = step.misplaced
    experience.steps, experience.repeats = counters
    # A stray outcome was no change in the world.
    experience.contradictions = float(experience.pairs["flips"].sum())
    log.replace(rows)
    log.consult(model)


def _judge_controls(evidence: Evidence) -> None:
    """The rest of what `compare_control` took from the model. A contact stays one."""
    model, rows = evidence.model, evidence.log.rows.copy()
    if model.arm:
        rows["misplaced"] = arm_steps.are_misplaced(
            model, rows["next_state"], rows["state"] + rows["model_move"]
        )
        evidence.log.replace(rows)
        return
    body, states = measure_body(model, evidence.origin), rows["state"]
    rows["drift"], rows["reach"] = body.drifts(model, states), body.units
    rows["misplaced"] = are_misplaced(model, body, rows["next_state"], states + rows["model_move"])
    evidence.log.replace(rows)


def _judge_pairs(evidence: Evidence, goal: Floats | None) -> None:
    """They may hold outcomes whose steps the log has dropped."""
    model, experience, native = evidence.model, evidence.experience, evidence.model.space.native
    old, localiser = experience.pairs.rows.copy(), Localiser(experience, evidence.settings.cost_tolerance)
    counters = experience.steps, experience.repeats, experience.contradictions

    def judge(pair: Any, slot: int) -> Step:
        cost, fell = float(pair["costs"][slot]) if pair["cost_measured"] else None, bool(pair["falls"][slot])
        state, end = native(pair["state"]), native(pair["next_states"][slot])
        step = localiser.step(model, state, int(pair["action"]), cost, end, goal if fell else None, fell)
        return replace(step, bumped=bool(pair["bumps"][slot]), robot=int(pair["robot"]))

    judged = [
        (pair, slot, judge(pair, int(slot)))
        for pair in old
        for slot in sorted(np.flatnonzero(pair["weights"]), key=lambda slot: slot == pair["latest"])
    ]
    experience.keep(np.zeros(len(old), bool))
    for pair, slot, step in judged:
        if model.space.key(step.state) != model.space.key(pair["state"]):
            continue  # the new model has no such state
        experience.record(step, int(pair["step"]))
        new = experience.pairs.rows[experience.row(step.state, step.action)]
        tries = max(1, round(pair["tries"] * pair["weights"][slot] / pair["weights"].sum()))
        new["weights"][new["latest"]] = pair["weights"][slot]
        new["tries"] += tries - 1
        new["discrepancies"] += step.discrepancy * (tries - 1)
        new["flips"], new["run"] = pair["flips"], pair["run"]
    experience.steps, experience.repeats, experience.contradictions = counters
