"""The record of a step, in the user's own number types."""

from dataclasses import replace

import numpy as np

from raycmax.common.arrays import Array, Bools
from raycmax.driver.core.controller import Controller
from raycmax.driver.records import StepRecord
from raycmax.driver.storage.ledger import Ledger
from raycmax.planner.agents.strategy import Decision
from raycmax.planner.experience.step import Step
from raycmax.planner.model.space import Space

Decided = tuple[Array, Decision, Bools | None]
"""The state that `act` was last given, its decision, and the actions that were allowed."""
_STALLED = 0.25
"""The share of the predicted move under which a measured one counts as a collision."""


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
    blocked = step.misplaced and controller.space.key(step.next_state) == controller.space.key(step.state)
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
        blocked=blocked,
        collision=blocked
        if controller.space.integer
        else _stalled(controller.space, step, measured, measured_next),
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


def _stalled(space: Space, step: Step, measured: Array, measured_next: Array) -> bool:
    """Noisy poses never stay quite where they were, and a short move may end in the cell where it began."""
    moves = space.difference(np.array([step.predicted, measured_next]), np.array([step.state, measured]))
    meant, made = np.linalg.norm(moves / space.scales, axis=1)
    return bool(step.misplaced and made < _STALLED * meant)


def _finite(number: float) -> float | None:
    return float(number) if np.isfinite(number) else None
