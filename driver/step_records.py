"""The record of a step, in the user's own number types."""

from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Bools
from raycmax.driver.core.controller import Controller
from raycmax.driver.records import StepRecord
from raycmax.driver.storage.ledger import Ledger
from raycmax.planner.agents.strategy import Decision
from raycmax.planner.experience.step import Step

Decided = tuple[Array, Decision, Bools | None]
"""The state that `act` was last given, its decision, and the actions that were allowed."""
UNDECIDED: dict[str, Any] = dict.fromkeys(("search", "value", "heuristic", "allowed"))


def describe_step(
    controller: Controller,
    ledger: Ledger,
    step: Step,
    measured: Array,
    measured_next: Array,
    decided: Decided | None,
) -> StepRecord:
    states = controller.space.native(np.array([step.state, step.next_state, step.predicted]))
    matched = states[:2].tolist()
    # A model of whole numbers is never given fractions.
    drawn = states if controller.space.integer else np.array([measured, measured_next, step.predicted], float)
    decision = UNDECIDED
    if decided and step.goal is not None and np.array_equal(decided[0], measured):
        decision = {
            "search": decided[1].search,
            "value": _finite(decided[1].value),
            "heuristic": _finite(controller.model.estimate(step.state[None], step.goal[None])[0][0]),
            "allowed": None if decided[2] is None else decided[2].tolist(),
            "caution": None if decided[1].caution is None else _finite(decided[1].caution),
        }
    return StepRecord(
        repetition=len(ledger.repetitions),
        state=measured.tolist(),
        action=step.action if step.control is None else step.control.tolist(),
        cost=step.cost,
        cost_measured=step.cost_measured,
        next_state=measured_next.tolist(),
        goal=None if step.goal is None else controller.model.native_goals(step.goal).tolist(),
        terminated=step.terminated,
        fell=None if step.goal is None else step.fell,
        predicted=states[2].tolist(),
        predicted_cost=_finite(step.predicted_cost),
        discrepancy=step.discrepancy,
        blocked=step.blocked,
        collision=step.contact,
        collision_inferred=step.contact and not step.bumped,
        succeeded=step.succeeded,
        expansions=controller.context.since_step.spent,
        losses=controller.learner.values.losses(),
        matched=None if matched == [measured.tolist(), measured_next.tolist()] else matched,
        **(ledger.recorder.placing.entries(controller.model, drawn, step.goal) if ledger.recorder else {}),
        **decision,
    )


def _finite(number: float) -> float | None:
    return float(number) if np.isfinite(number) else None
