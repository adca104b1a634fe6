"""An agent's knowledge under the names of the checkpoint format. docs/runs.md describes them."""

from dataclasses import asdict
from typing import Any

from raycmax import __version__
from raycmax.driver.core.controller import Controller
from raycmax.driver.core.shared_model import SharedModel
from raycmax.driver.settings import AgentSettings
from raycmax.learner.senses import Senses
from raycmax.planner.agents.strategy import Strategy
from raycmax.planner.model.space import Space
from raycmax.workers.pool import WorkerPool

State = dict[str, Any]


def capture(controller: Controller) -> State:
    controller.fit()
    learner, context, localiser, fitter = (
        controller.learner,
        controller.context,
        controller.localiser,
        controller.learner.fitter,
    )
    pairs = learner.experience
    core = {
        "log": learner.log.state_dict(),
        "outcomes": {
            "states_repeat": learner.states_repeat,
            "noise_shares": learner.evidence.noise_shares,
            "lessons": learner.evidence.lessons,
        },
        "pairs": {"rows": pairs.pairs.rows, "repeats": pairs.repeats, "contradictions": pairs.contradictions},
        "belief": {"version": learner.version, "reliefs": learner.reliefs, "sensings": learner.sensings},
        "values": learner.values.state_dict(),
        "strategy": controller.strategy.state_dict(),
        "generator": context.rng.bit_generator.state,
        "counts": {
            "trips": controller.trip,
            "repetitions": context.repetition,
            "successes": context.successes,
        },
        "task": controller.scaling.state_dict(),
        "pose": {"matched": localiser.expected, "measured": localiser.measured},
        "timing": {
            "model_batch": controller.shared.model_batch,
            "first_expansions": controller.settings.first_expansions,
            "allowance": context.allowance,
        },
        "derived": {
            "version": __version__,
            "outcomes": fitter and {"due": fitter.due, "fitted": fitter.derived()},
            "strategy": controller.strategy.derived_state(),
        },
    }
    return {"core": core, "space": asdict(controller.space), "origin": controller.origin}


def blank_controller(
    saved: State, model: Any, strategy: Strategy, settings: AgentSettings, pool: WorkerPool, senses: Senses
) -> Controller:
    """One that has measured and timed the model as the saved one had."""
    shared, timing = SharedModel(model, pool, settings), saved["core"].get("timing") or {}
    if settings.model_batch is None:
        shared.model_batch = timing.get("model_batch", 0)
    controller = Controller(
        shared, Space(**saved["space"]), saved["origin"], strategy, settings, pool, senses
    )
    if settings.first_expansions and timing.get("first_expansions") == settings.first_expansions:
        controller.context.allowance = timing["allowance"]
    return controller


def restore(controller: Controller, core: State) -> None:
    """What `capture` took. What another version has derived is derived again."""
    learner, context, counts = controller.learner, controller.context, core["counts"]
    controller.scaling.load_state_dict(core["task"])
    learner.log.load_state_dict(core["log"])
    learner.experience.restore(learner.log.count, **core["pairs"])
    learner.follow(controller.model, controller.scaling.frame)
    learner.evidence.noise_shares = core["outcomes"]["noise_shares"]
    learner.evidence.lessons = core["outcomes"].get("lessons", {})
    learner.start_fitting(core["outcomes"]["states_repeat"])
    learner.values.load_state_dict(core["values"])
    controller.trip, context.repetition, context.successes = (
        counts[name] for name in ("trips", "repetitions", "successes")
    )
    controller.localiser.expect(core["pose"]["matched"], core["pose"]["measured"])
    learner.version, learner.reliefs, learner.sensings = (
        core["belief"][name] for name in ("version", "reliefs", "sensings")
    )
    controller.strategy.follow_log(context)
    controller.strategy.load_state_dict(core["strategy"])
    context.rng.bit_generator.state = core["generator"]
    if (derived := core.get("derived")) and derived["version"] == __version__:
        controller.strategy.load_derived_state(derived["strategy"])
        learner.evidence.noise_shares = core["outcomes"]["noise_shares"]  # the new fitter has refined them
        if learner.fitter:
            learner.fitter.restore(derived["outcomes"]["fitted"])
            learner.fitter.changes = int(derived["outcomes"]["due"])
