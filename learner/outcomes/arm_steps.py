"""An arm's real step, next to what the model and the belief expected of it."""

from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.common.errors import InputError
from raycmax.planner.belief import Belief
from raycmax.planner.experience.step import STALLED, Step
from raycmax.planner.model.arm.arm import Arm
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.arm import ArmOutcomes, largest_control


class _Constants(NamedTuple):
    least_lack: float = 0.15
    surprise: float = 6.0
    recent: int = 5
    """Without a bumper, a step has met something if it lacks that share of the largest control, and so many
    times the usual surprise of so many latest steps."""
    discrepancy: float = 0.05
    """Smaller errors than this share are no discrepancy, unless a tolerance says so."""


STEPS = _Constants()


def surprises(arm: Arm, rows: Array) -> Floats:
    """(N, J) how far logged steps ended from where they were expected to."""
    return arm.difference(rows["next_state"], rows["state"] + rows["expected_move"])


def are_misplaced(model: CheckedModel, reached: Floats, predicted: Floats) -> Bools:
    tolerance = np.maximum(model.space.tolerance, STEPS.discrepancy * largest_control(model))
    return np.asarray((np.abs(model.space.difference(reached, predicted)) > tolerance).any(axis=-1))


def compare_arm(
    model: CheckedModel,
    belief: Belief,
    measured: Array,
    control: Floats,
    cost: float | None,
    measured_next: Array,
    goal: Floats | None,
    terminated: bool,
    trip: int = 0,
    index: int = 0,
) -> Step:
    """A step counts as `jolted` if the arm has hardly moved, whatever a bumper says."""
    outcomes, state, reached = belief.outcomes, measured.astype(np.float64), measured_next.astype(np.float64)
    assert isinstance(outcomes, ArmOutcomes)
    arm, rows, here = outcomes.arm, belief.log, outcomes.arm.positions(state)
    (predicted,), (model_cost,) = model.step(state[None], control[None])
    meant = control + outcomes.miss(here[None], control[None], outcomes.before(model, rows, state))[0]
    made, length = arm.difference(reached, state), float(np.linalg.norm(meant))
    arrived = goal is not None and model.at_goal(reached, goal)
    if cost == 0 and not arrived and goal is not None:
        raise InputError("cost is 0, but costs off the goal must be positive; pass None to take the model's")
    lack, least = length - made @ meant / (length + 1e-300), STEPS.least_lack * largest_control(model)
    stalled = lack > least and np.linalg.norm(made) < STALLED * length
    usual = np.median(np.linalg.norm(surprises(arm, rows[-STEPS.recent :]), axis=1)) if len(rows) else np.inf
    misplaced = bool(are_misplaced(model, reached, predicted))
    return Step(
        state=state,
        action=0,
        cost=cost or (model_cost if model_cost < np.inf else float(np.linalg.norm(control)) or least),
        cost_measured=bool(cost),
        next_state=reached,
        goal=goal,
        fell=terminated and not arrived and goal is not None,
        predicted=predicted,
        predicted_cost=float(model_cost),
        resembles=np.array([not misplaced]),
        misplaced=misplaced,
        blocked=bool(stalled),
        measured=np.array([state, reached]),
        drift=np.zeros(len(state)),
        reach=model.space.scales,
        terminated=terminated,
        arrived=arrived,
        contact=bool(stalled or lack > max(least, STEPS.surprise * usual)),
        trip=trip,
        index=index,
        follows=outcomes.continues(model, rows, state),
        control=control,
        jolted=bool(stalled),
        expected_move=np.diff(outcomes.states_at(np.array([here, here + meant]), len(state)), axis=0)[0],
    )
