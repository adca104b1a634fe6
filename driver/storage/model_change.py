"""Tells whether a saved agent's model is the one at hand."""

from pathlib import Path
from typing import Any

import numpy as np

from raycmax.common.errors import InputError, ModelError
from raycmax.common.text import file_error
from raycmax.driver.core.controller import Controller
from raycmax.planner.model.controls import bounds_of
from raycmax.planner.model.members import Members

_PROBED_PAIRS = 2000


def other_model(path: Path, cause: str) -> InputError:
    advice = "if the model was edited, pass model_changed=True (--model-changed) to keep the real experience"
    return file_error(path, None, f"it was saved with another model: {cause}; {advice}")


def fingerprint_of(model: Any) -> str | None:
    fingerprint = Members.of(model).fingerprint
    return None if fingerprint is None else str(fingerprint)


def kind_of(controls: int) -> str:
    if not controls:
        return "a finite list of actions"
    return f"{controls} continuous control{'s' * (controls > 1)}"


def controls_of(model: Any) -> int:
    """0 for a finite list of actions."""
    return len(bounds_of(model) or ())


def require_same_states(controller: Controller, path: Path) -> None:
    try:
        controller.model.successors(controller.origin[None])
    except (ValueError, IndexError) as error:
        raise file_error(
            path, None, f"it was saved with another model, of other states or actions: {error}"
        ) from None


def require_same_answers(controller: Controller, saved: dict[str, Any], path: Path) -> None:
    for name, answer in probe(controller).items():
        before = saved[name]
        # The slack is for another CPU's rounding.
        if answer.shape != before.shape or not np.allclose(answer, before, rtol=1e-5, atol=1e-6):
            raise other_model(path, f"it differs in its {name}")


def probe(controller: Controller) -> dict[str, Any]:
    """What the model says about where the agent began and what it has tried."""
    learner = controller.learner
    tried = (learner.log.rows if learner.log.controls else learner.experience.pairs)["state"]
    states = np.concatenate([controller.origin[None], tried[:: 1 + len(tried) // _PROBED_PAIRS]])
    next_states, costs = controller.model.successors(states)
    answers = {"next states": next_states * np.isfinite(costs)[..., None], "costs": costs}
    if bounds := controller.model.bounds:
        answers = {"control_bounds": np.array([bounds.low, bounds.high])} | answers
    if controller.goal is not None:
        goals = np.tile(controller.goal, (len(states), 1))
        answers["heuristic"] = controller.model.estimate(states, goals)[0]
        if controller.settings.values == "neural":
            answers["features"] = controller.model.features(states[:1], goals[:1])
    return answers


def require_same_space(controller: Controller, model: Any) -> None:
    if (now := controls_of(model)) != (before := controller.learner.log.controls):
        raise InputError(f"the new model has {kind_of(now)}, but the old one had {kind_of(before)}")
    try:
        controller.scaling.frame.checked(model).successors(controller.origin[None])
    except (ValueError, IndexError, ModelError) as error:
        raise InputError(f"the new model must have the old one's states and actions: {error}") from None
