"""Tell whether a saved agent's model is the one at hand, and carry its experience over if not."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from raycmax.common.errors import InputError, ModelError
from raycmax.common.text import file_error
from raycmax.driver.core.controller import Controller
from raycmax.driver.storage.migration import load_format_1

_PROBED_PAIRS = 2000


def other_model(path: Path, cause: str) -> InputError:
    advice = "if the model was edited, pass model_changed=True (--model-changed) to keep the real experience"
    return file_error(path, None, f"it was saved with another model: {cause}; {advice}")


def fingerprint_of(model: Any) -> str | None:
    fingerprint = getattr(model, "fingerprint", None)
    return None if fingerprint is None else str(fingerprint)


def capture(controller: Controller) -> dict[str, Any]:
    return {
        "core": controller.state_dict(),
        "space": asdict(controller.space),
        "origin": controller.origin,
        "probe": _probe(controller),
    }


def restore(controller: Controller, saved: dict[str, Any], path: Path, model_changed: bool) -> None:
    """Give a new controller the state that `capture` took."""
    try:
        controller.model.successors(controller.origin[None])
    except (ValueError, IndexError) as error:
        raise file_error(
            path, None, f"it was saved with another model, of other states or actions: {error}"
        ) from None
    if saved["format"] == 1:
        load_format_1(controller, saved["core"])
    else:
        controller.load_state_dict(saved["core"])
    if model_changed:
        _judge_again(controller)
        _start_afresh(controller, model_updated=False)
        return
    for name, answer in _probe(controller).items():
        before = saved["probe"][name]
        # The slack is for another CPU's rounding.
        if answer.shape != before.shape or not np.allclose(answer, before, rtol=1e-5, atol=1e-6):
            raise other_model(path, f"it differs in its {name}")


def _probe(controller: Controller) -> dict[str, Any]:
    """What the model says about where the agent began and what it has tried."""
    tried = controller.experience.pairs["state"]
    states = np.concatenate([controller.origin[None], tried[:: 1 + len(tried) // _PROBED_PAIRS]])
    next_states, costs = controller.model.successors(states)
    answers = {"next states": next_states * np.isfinite(costs)[..., None], "costs": costs}
    if controller.goal is not None:
        goals = np.tile(controller.goal, (len(states), 1))
        answers["heuristic"] = controller.model.estimate(states, goals)[0]
        if controller.settings.values == "neural":
            answers["features"] = controller.model.features(states[:1], goals[:1])
    return answers


def require_same_space(controller: Controller, model: Any) -> None:
    try:
        controller.scaling.frame.checked(model).successors(controller.origin[None])
    except (ValueError, IndexError, ModelError) as error:
        raise InputError(f"the new model must have the old one's states and actions: {error}") from None


def follow_update(controller: Controller) -> None:
    """After the running agent's model was changed."""
    controller.context.planning.cancel()
    controller.context.fitting.finish()
    controller.scaling.follow_model(controller.origin)
    controller.senses.settle(controller.model, controller.origin)
    if len(pairs := controller.experience.pairs):
        next_states, costs = controller.model.successors(pairs["state"].copy())
        tried = np.arange(len(pairs)), pairs["action"]
        moved = (next_states[tried] != pairs["predicted"]).any(axis=1) & (costs[tried] < np.inf)
        if moved.any() or (costs[tried] != pairs["predicted_cost"]).any():
            _judge_again(controller)
    _start_afresh(controller, model_updated=True)


def _judge_again(controller: Controller) -> None:
    """Compare each real outcome with the new model."""
    experience, old = controller.experience, controller.experience.pairs.rows.copy()
    counters = experience.steps, experience.repeats, experience.contradictions
    controller.localiser.expect(None)
    judged = [
        (pair, slot, _judge(controller, pair, int(slot)))
        for pair in old
        for slot in sorted(np.flatnonzero(pair["weights"]), key=lambda slot: slot == pair["latest"])
    ]
    experience.keep(np.zeros(len(old), bool))
    for pair, slot, step in judged:
        if controller.space.key(step.state) != controller.space.key(pair["state"]):
            continue  # the new model has no such state
        experience.record(step, int(pair["repetition"]))
        new = experience.pairs.rows[experience.row(step.state, step.action)]
        tries = max(1, round(pair["tries"] * pair["weights"][slot] / pair["weights"].sum()))
        new["weights"][new["latest"]] = pair["weights"][slot]
        new["tries"] += tries - 1
        new["discrepancies"] += step.discrepancy * (tries - 1)
        new["step"], new["flips"], new["run"] = pair["step"], pair["flips"], pair["run"]
    experience.steps, experience.repeats, experience.contradictions = counters

    real = controller.learner.real
    if len(real) and len(experience.pairs):
        rows = experience.pairs.find(experience.keys(real.columns["state"], real.columns["action"]))
        real.columns["misplaced"] = (rows >= 0) & experience.pairs["misplaced"][rows]


def _start_afresh(controller: Controller, model_updated: bool) -> None:
    controller.start_values_afresh(model_updated)
    if controller.goal is not None:
        controller.prepare_learner(controller.model, controller.origin, controller.goal)


def _judge(controller: Controller, pair: Any, slot: int) -> Any:
    native = controller.space.native
    return controller.localiser.step(
        controller.model,
        native(pair["state"]),
        int(pair["action"]),
        float(pair["costs"][slot]) if pair["cost_measured"] else None,
        native(pair["next_states"][slot]),
        controller.goal if pair["falls"][slot] else None,
        bool(pair["falls"][slot]),
    )
