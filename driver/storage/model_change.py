"""Tell whether a saved agent's model is the one at hand, and carry its experience over if not."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from raycmax.driver.core import Core
from raycmax.planner.errors import InputError
from raycmax.worlds.text import file_error

_PROBED_PAIRS = 2000


def other_model(path: Path, cause: str) -> InputError:
    advice = "if the model was edited, pass model_changed=True (--model-changed) to keep the real experience"
    return file_error(path, None, f"it was saved with another model: {cause}; {advice}")


def fingerprint_of(model: Any) -> str | None:
    fingerprint = getattr(model, "fingerprint", None)
    return None if fingerprint is None else str(fingerprint)


def capture(core: Core) -> dict[str, Any]:
    return {
        "core": core.state_dict(),
        "space": asdict(core.space),
        "origin": core.origin,
        "probe": _probe(core),
    }


def restore(core: Core, saved: dict[str, Any], path: Path, model_changed: bool) -> None:
    """Give a new core the state that `capture` took."""
    try:
        core.model.successors(core.origin[None])
    except (ValueError, IndexError) as error:
        raise file_error(
            path, None, f"it was saved with another model, of other states or actions: {error}"
        ) from None
    core.load_state_dict(saved["core"])
    if model_changed:
        _carry_over(core)
        return
    for name, answer in _probe(core).items():
        before = saved["probe"][name]
        # The slack is for another CPU's rounding.
        if answer.shape != before.shape or not np.allclose(answer, before, rtol=1e-5, atol=1e-6):
            raise other_model(path, f"it differs in its {name}")


def _probe(core: Core) -> dict[str, Any]:
    """What the model says about where the agent began and what it has tried."""
    tried = core.experience.pairs["state"]
    states = np.concatenate([core.origin[None], tried[:: 1 + len(tried) // _PROBED_PAIRS]])
    next_states, costs = core.model.successors(states)
    answers = {"next states": next_states * np.isfinite(costs)[..., None], "costs": costs}
    if core.goal is not None:
        goals = np.tile(core.goal, (len(states), 1))
        answers["heuristic"] = core.model.estimate(states, goals)[0]
        if core.settings.values == "neural":
            answers["features"] = core.model.features(states[:1], goals[:1])
    return answers


def _carry_over(core: Core) -> None:
    """Judge each real outcome again by the new model. Values start afresh."""
    experience, old = core.experience, core.experience.pairs.rows.copy()
    counters = experience.steps, experience.repeats, experience.contradictions
    core.localiser.expect(None)
    judged = [
        (pair, slot, _judge(core, pair, int(slot)))
        for pair in old
        for slot in sorted(np.flatnonzero(pair["weights"]), key=lambda slot: slot == pair["latest"])
    ]
    experience.keep(np.zeros(len(old), bool))
    for pair, slot, step in judged:
        if core.space.key(step.state) != core.space.key(pair["state"]):
            continue  # the new model has no such state
        experience.record(step, int(pair["repetition"]))
        new = experience.pairs.rows[experience.row(step.state, step.action)]
        tries = max(1, round(pair["tries"] * pair["weights"][slot] / pair["weights"].sum()))
        new["weights"][new["latest"]] = pair["weights"][slot]
        new["tries"] += tries - 1
        new["discrepancies"] += step.discrepancy * (tries - 1)
        new["step"], new["flips"], new["run"] = pair["step"], pair["flips"], pair["run"]
    experience.steps, experience.repeats, experience.contradictions = counters

    real = core.learner.real
    if len(real) and len(experience.pairs):
        rows = experience.pairs.find(experience.keys(real.columns["state"], real.columns["action"]))
        real.columns["misplaced"] = (rows >= 0) & experience.pairs["misplaced"][rows]
    core.start_values_afresh()
    if core.goal is not None:
        core.prepare_learner(core.model, core.origin, core.goal)


def _judge(core: Core, pair: Any, slot: int) -> Any:
    native = core.space.native
    return core.localiser.step(
        core.model,
        native(pair["state"]),
        int(pair["action"]),
        float(pair["costs"][slot]) if pair["cost_measured"] else None,
        native(pair["next_states"][slot]),
        core.goal if pair["falls"][slot] else None,
        bool(pair["falls"][slot]),
    )
