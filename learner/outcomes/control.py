"""Keeps the outcome model of continuous controls up to date."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.background import pause
from raycmax.learner.outcomes import mishaps
from raycmax.learner.outcomes.anchors import Anchors, slow_turns
from raycmax.learner.outcomes.calibration import Checks, calibrated, check, covering, proven_grip, seasoned
from raycmax.learner.outcomes.fitter import Evidence, Fitter, News
from raycmax.learner.outcomes.network import new_network, regressed, trained
from raycmax.learner.outcomes.terrain import find_terrain
from raycmax.planner.experience.step import Step
from raycmax.planner.model.body import Body
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.trials import measure_body
from raycmax.planner.outcomes.control import ControlOutcomes, recall
from raycmax.planner.outcomes.motion import MOTION, Motion, Network
from raycmax.planner.outcomes.trust import TRUST, manner, strains, with_mirror_images
from raycmax.planner.settings import PlannerSettings


class _Constants(NamedTuple):
    growth: float = 0.03
    longest_wait: int = 12
    """A new fit waits for that share of further steps, or for this many."""
    kept: int = 2000
    """Steps that are fitted: the latest half of them, and older ones spread evenly."""
    updates: int = 48
    first_updates: int = 2000
    """Of Adam in a fit, and for a whole log where there are no weights to go on from."""
    run: int = 24
    held_out: int = 5
    """Adam does not see one in so many runs, which grow to that many steps. Short ones would be
    predicted from their neighbours, and a passing gust be taken for a law."""
    wild: float = 4.0
    least_wild: float = 0.5
    """A step is that if it is missed by so many times the upper quartile, and by so many typical moves."""
    exact: float = 1e-4
    """Errors below this many typical moves are left alone."""
    extrapolation: float = 1.5
    """No error is expected beyond so many times the largest."""


CONTROL = _Constants()


class _Sample(NamedTuple):
    """The steps that are fitted."""

    numbers: Ints
    inputs: Array
    errors: Array
    manners: Array
    places: Floats
    """(N, W) where they began, in typical moves."""
    jolted: Bools
    """The network is not fitted to these. They may be how a patch of mud begins."""

    def only(self, rows: Bools) -> "_Sample":
        return _Sample._make(np.asarray(each)[rows] for each in self)


class _Learned(NamedTuple):
    """What the next fit goes on from."""

    steps: int
    sample: _Sample
    checks: Checks
    tried: Array
    network: Network | None


class ControlFitter(Fitter):
    states_repeat = can_wait = False

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        body = measure_body(evidence.model, evidence.origin)
        self._learned, self._anchors = _nothing_learned(body), slow_turns(evidence.model, Motion(body))
        self._outcomes = _concluded(
            self._learned, body, evidence.model, evidence.settings, evidence.log.rows[:0]
        )
        self.changes = int(bool(len(evidence.log.rows)))

    @property
    def outcomes(self) -> ControlOutcomes:
        return self._outcomes

    def observe(self, step: Step) -> News:
        waited = self.evidence.log.count - self._learned.steps
        due = waited >= min(CONTROL.longest_wait, CONTROL.growth * len(self.evidence.log.rows))
        self.changes += due or step.contact or step.fell
        return News.NONE

    def end_trip(self) -> News:
        return News.NONE

    def job(self) -> Callable[[], tuple[_Learned, ControlOutcomes]]:
        evidence = self.evidence
        return partial(
            _refit,
            self._learned,
            self._outcomes.motion,
            self._anchors,
            evidence.model,
            evidence.settings,
            evidence.log.rows,
        )

    def adopt(self, fitted: tuple[_Learned, ControlOutcomes]) -> News:
        before, after = self._outcomes.patches, fitted[1].patches
        self._learned, self._outcomes = fitted
        same = before is after or (before and after and all(map(np.array_equal, before, after)))
        return News.NONE if same else News.CHEAPER

    def derived(self) -> dict[str, Any]:
        return {
            name: list(part) if isinstance(part, tuple) else part
            for name, part in self._learned._asdict().items()
        }

    def restore(self, derived: dict[str, Any]) -> None:
        evidence, network = self.evidence, derived["network"] and Network(*derived["network"])
        parts = _Sample(*derived["sample"]), Checks(*derived["checks"]), derived["tried"], network
        self._learned = learned = _Learned(derived["steps"], *parts)
        rows = evidence.log.rows[: bisect_right(evidence.log.rows["number"], learned.steps)]
        self._outcomes = _concluded(learned, self._outcomes.body, evidence.model, evidence.settings, rows)


def _nothing_learned(body: Body) -> _Learned:
    moves = np.zeros((0, body.space.axes), np.float32)
    manners = manner(body, np.zeros((0, len(body.trim))), moves, moves)
    inputs, places = np.zeros((0, Motion(body).width), np.float32), np.zeros((0, len(body.places)))
    sample = _Sample(np.zeros(0, np.int64), inputs, moves, manners, places, np.zeros(0, bool))
    misses = np.zeros((0, TRUST.reaction, body.space.axes), np.float32)
    checks = Checks(misses, strains(body, manners), places)
    return _Learned(0, sample, checks, manners, None)


def _refit(
    last: _Learned,
    motion: Motion,
    anchors: Anchors,
    model: CheckedModel,
    settings: PlannerSettings,
    logged: Array,
) -> tuple[_Learned, ControlOutcomes]:
    """Take in the rows of a log that are new since the `last` fit."""
    assert model.bounds
    body, rng = motion.body, np.random.default_rng([settings.seed, last.steps])
    if not (count := len(logged) - bisect_right(logged["number"], last.steps)):
        return last, _concluded(last, body, model, settings, logged)
    rows = logged[-count - MOTION.recalled :]
    memories, commands = recall(model, motion, rows)[:-1], model.bounds.commands(rows["control"])
    moves = body.in_own_frame(rows["state"], body.space.difference(rows["next_state"], rows["state"]))
    errors = (moves - body.in_own_frame(rows["state"], rows["model_move"])).astype(np.float32)
    errors[:, body.looked_up] = 0
    # A world may put its robot anywhere when a repetition ends.
    usable = ~(rows["contact"] | rows["terminated"]) & (rows["model_cost"] < np.inf)
    inputs = motion.inputs(rows["state"], commands, rows["model_move"], memories)
    manners, places = motion.manners(commands, moves, memories), rows["state"][:, body.places] / body.unit
    new = usable & (np.arange(len(rows)) >= len(rows) - count)
    added = _Sample(rows["number"], inputs, errors, manners, places, rows["jolted"]).only(new)
    sample = _thinned(_Sample(*map(np.concatenate, zip(last.sample, added, strict=True))), rng)
    pause()

    tried = covering(last.tried, with_mirror_images(body, added.manners[~added.jolted]))
    network, afresh = last.network, count > CONTROL.longest_wait and not last.steps
    steady = sample.only(~sample.jolted)
    if "dynamics" not in settings.switch_off and np.abs(steady.errors).max(initial=0) > CONTROL.exact:
        network = network or new_network(motion.width, body.space.axes, rng)
        updates = (
            min(CONTROL.first_updates, 4 * count)
            if afresh
            else min(CONTROL.updates, len(sample.numbers) // 2)
        )
        network = _taught(network, motion, steady, anchors.untried(tried), updates, rng)
    pause()
    checks = check(
        model, _motion(body, network, sample, settings) if afresh else motion, rows, memories, usable, count
    )
    pause()
    checks = last.checks.joined(checks) if checks else last.checks
    learned = _Learned(int(logged["number"][-1]), sample, checks, tried, network)
    return learned, _concluded(learned, body, model, settings, logged)


def _taught(
    network: Network,
    motion: Motion,
    sample: _Sample,
    faultless: Array,
    updates: int,
    rng: np.random.Generator,
) -> Network:
    """`faultless` (M, F) are further inputs, for which the model is taken to be right."""
    sample = _tamed(network, sample)
    inputs, errors = motion.mirrored(sample.inputs, sample.errors)
    runs = (
        np.sqrt(sample.numbers.clip(max=CONTROL.run**2 / 4))
        + (sample.numbers - CONTROL.run**2 / 4).clip(0) / CONTROL.run
    ).astype(int)
    held = np.pad(np.resize(runs % CONTROL.held_out == 1, len(inputs)), (0, len(faultless)))
    inputs, errors = np.vstack([inputs, faultless]), np.pad(errors, ((0, len(faultless)), (0, 0)))
    counts, pushed, pushes = np.ones(errors.shape, bool), motion.body.pushed, motion.pushes(inputs)
    counts[:, pushed] = pushes[:, None]
    if not held.all():
        network = trained(network, inputs[~held], errors[~held], counts[~held], updates, rng)
    network = regressed(network, inputs, errors, held, motion.own_inputs)
    if len(pushed):
        apart = regressed(
            network, inputs[pushes], errors[pushes][:, pushed], held[pushes], motion.own_inputs[pushed]
        )
        network.last[:, pushed], network.linear[:, pushed] = apart.last, apart.linear
    return network


def _tamed(network: Network, sample: _Sample) -> _Sample:
    """Without the wild steps and those that remember them. A few bounces would outweigh all the rest."""
    misses = np.abs(sample.errors - network(sample.inputs))
    wild = (misses > np.maximum(CONTROL.wild * np.quantile(misses, 0.75, axis=0), CONTROL.least_wild)).any(
        axis=1
    )
    kept = ~np.isin(sample.numbers, sample.numbers[wild, None] + np.arange(2 * MOTION.lags))
    return sample.only(kept) if kept.mean() > 0.5 else sample


def _thinned(sample: _Sample, rng: np.random.Generator) -> _Sample:
    if (excess := len(sample.numbers) - CONTROL.kept) <= 0:
        return sample
    older = sample.numbers[: -CONTROL.kept // 2]
    crowded = np.argsort(np.gradient(older) * rng.uniform(0.5, 1, len(older)))[:excess]
    return sample.only(~np.isin(np.arange(len(sample.numbers)), crowded))


def _motion(body: Body, network: Network | None, sample: _Sample, settings: PlannerSettings) -> Motion:
    motion, terrain, steady = Motion(body, network), None, ~sample.jolted
    if "terrain" not in settings.switch_off:
        terrain = find_terrain(motion, sample.numbers, sample.places, sample.inputs, sample.errors)
    if terrain:
        steady |= terrain.regions_at(sample.places) >= 0
    largest = np.abs(sample.errors[steady]).max(axis=0, initial=0).astype(float)
    return replace(motion, largest=CONTROL.extrapolation * largest, terrain=terrain)


def _concluded(
    learned: _Learned, body: Body, model: CheckedModel, settings: PlannerSettings, rows: Array
) -> ControlOutcomes:
    pause()
    manners = learned.sample.manners[~learned.sample.jolted]
    trust = calibrated(body, learned.checks, mishaps.approaches(model, body, rows))
    if "novelty" not in settings.switch_off:
        tried = seasoned(learned.tried, with_mirror_images(body, manners))
        trust = replace(trust, tried=tried, grip=proven_grip(body, manners))
    outcomes = ControlOutcomes(_motion(body, learned.network, learned.sample, settings), trust)
    if "obstacles" in settings.switch_off or not (rows["contact"] | rows["fell"]).any():
        return outcomes
    patches, excesses, failed = mishaps.blame(model, outcomes.motion, rows, manners)
    return replace(outcomes, patches=patches, excesses=excesses, failed_steps=failed)
