"""The control that keeps an arm on its plan, and the shield's check of it."""

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.model.arm.arm import Arm
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.arm import ArmOutcomes, largest_control
from raycmax.planner.search.joints.attempts import Surroundings
from raycmax.planner.search.plan import Plan

_PASSED = 0.75
"""A move counts as made from this share of it on."""
_ROUNDS = 4


def on_from(arm: Arm, plan: Plan, here: Floats, step: float) -> Plan | None:
    """The rest, whose second state is the next to aim for. None if the arm is more than a `step` beside
    it."""
    while True:
        move, made = plan.states[1] - plan.states[0], arm.difference(here, plan.states[0])
        share = made @ move / (move @ move + 1e-300)
        if len(plan.states) == 2 or share < _PASSED:
            return plan if np.abs(made - np.clip(share, 0, 1) * move).max() <= step else None
        plan = plan.rest(1)


def control_for(
    outcomes: ArmOutcomes, model: CheckedModel, here: Floats, wanted: Floats, before: Floats
) -> tuple[Floats, Floats]:
    """The control (J,) for as much of the `wanted` move as the bounds allow, and the move expected of it."""
    most, miss = largest_control(model), np.zeros(len(here))
    for _ in range(1 if outcomes.misses is None else _ROUNDS):
        room = (most + miss * np.sign(wanted)).clip(most / 10)
        control = (wanted / max(1, (np.abs(wanted) / room).max()) - miss).clip(-most, most)
        miss = outcomes.miss(here[None], control[None], before)[0]
    return control, control + miss


def is_safe(around: Surroundings, model: CheckedModel, here: Floats, move: Floats) -> bool:
    """Whether the move touches nothing that is known or sensed, and repeats none that was stopped.

    An arm that touches something already may go to where it is free.
    """
    arm, end = around.outcomes.arm, (here + move)[None]
    start = here[None] if around.gaps(here[None])[0] else end
    return bool(arm.gaps(start, end, around.cloud)[0]) and not around.outcomes.repeats(model, here, move)
