"""Tells whether a robot's model is its fleet's."""

from typing import Any

import numpy as np

from raycmax.common.archive import packed, unpacked
from raycmax.common.arrays import Array
from raycmax.common.errors import InputError
from raycmax.driver.core.controller import Controller
from raycmax.driver.storage.model_change import fingerprint_of
from raycmax.planner.model.calibration import nearby_states
from raycmax.planner.model.checked_model import successors_of
from raycmax.planner.model.controls import ControlledModel, bounds_of

_PROBED = 100, 4
"""States of either kind, for a cheap model and for a costly one."""


def identity_of(model: Any) -> dict[str, Any]:
    """What can be compared before any state is known, as JSON values."""
    bounds = bounds_of(model)
    return {
        "class": type(model.model if isinstance(model, ControlledModel) else model).__name__,
        "fingerprint": fingerprint_of(model),
        "control_bounds": bounds and [bounds.low.tolist(), bounds.high.tolist()],
    }


def probe_of(controller: Controller) -> bytes:
    """The model's answers around the first state, and where the robot has been."""
    been = controller.learner.log.rows["matched"][:, 0]
    most = _PROBED[controller.model.is_costly]
    near = nearby_states(controller.model, controller.origin)[:most]
    states = controller.space.native(np.vstack([near, been[:: 1 + len(been) // most]]))
    return packed({"states": states} | _answers(controller.model.raw, states))


def _answers(model: Any, states: Array) -> dict[str, Array]:
    next_states, costs, _ = successors_of(model, states.copy())
    return {"next states": np.where(np.isfinite(costs)[..., None], next_states, 0), "costs": costs}


def require_fleets_model(model: Any, identity: dict[str, Any], probe: bytes | None) -> None:
    for name, own in identity_of(model).items():
        if own != identity[name]:
            raise _refusal(f"its {name} is {identity[name]!r:.80}, and this one's {own!r:.80}")
    if not probe:
        return
    theirs = unpacked(probe)
    try:
        answers = _answers(model, theirs["states"])
    except (ValueError, IndexError) as error:
        raise _refusal(f"this one fails on its states ({error})") from None
    for name, own in answers.items():
        # The slack is for another CPU's rounding.
        if own.shape != theirs[name].shape or not np.allclose(own, theirs[name], rtol=1e-5, atol=1e-6):
            raise _refusal(f"it differs in its {name}")


def _refusal(cause: str) -> InputError:
    return InputError(f"the fleet has another model: {cause}; all its robots need the same")
