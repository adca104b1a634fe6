"""The record of a step, in the user's own number types."""

from dataclasses import replace

import numpy as np

from raycmax.common.arrays import Array, Bools
from raycmax.driver.core.controller import Controller
from raycmax.driver.records import StepRecord
from raycmax.driver.storage.ledger import Ledger
from raycmax.planner.agents.strategy import Decision
from raycmax.planner.experience.step import Step

Decided = tuple[Array, Decision, Bools | None]
"""The state that `act` was last given, its decision, and the actions that were allowed."""


def describe_step(
    controller: Controller,
    ledger: Ledger,
    step: Step,
    measured: Array,
    measured_next: Array,
    terminated: bool,
    decided: Decided | None,
) -> StepRecord:
    states = controller.space.native(np.array([step.state, step.next_state, step.predicted]))
    matched = states[:2].tolist()
    record = StepRecord(
        repetition=len(ledger.repetitions),
        state=measured.tolist(),
        action=step.action,
        cost=step.cost,
        cost_measured=step.cost_measured,
        next_state=measured_next.tolist(),
        goal=None if step.goal is None else controller.model.native_goals(step.goal).tolist(),
        terminated=terminated,
        predicted=states[2].tolist(),
        predicted_cost=_finite(step.predicted_cost),
        discrepancy=step.discrepancy,
        blocked=step.misplaced and controller.space.key(step.next_state) == controller.space.key(step.state),
        search=None,
        value=None,
        heuristic=None,
        allowed=None,
        expansions=controller.searches.expansions,
        losses=controller.learner.losses(),
        matched=None if matched == [measured.tolist(), measured_next.tolist()] else matched,
        workspace=ledger.recorder.workspace(states) if ledger.recorder else None,
    )
    if decided is None or step.goal is None or not np.array_equal(decided[0], measured):
        return record
    _, decision, mask = decided
    return replace(
        record,
        search=decision.search,
        value=_finite(decision.value),
        heuristic=_finite(controller.model.estimate(step.state[None], step.goal[None])[0][0]),
        allowed=None if mask is None else mask.tolist(),
    )


def _finite(number: float) -> float | None:
    return float(number) if np.isfinite(number) else None
