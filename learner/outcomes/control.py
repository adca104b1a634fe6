"""Keeps the outcome model of continuous controls up to date."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.background import pause
from raycmax.learner.outcomes import mishaps
from raycmax.learner.outcomes.anchors import Anchors, slow_turns
from raycmax.learner.outcomes.calibration import Checks, calibrated, check, covering, proven_grip, seasoned
from raycmax.learner.outcomes.fitter import BODY, TERRAIN, Evidence, Fitter, Lesson, News
from raycmax.learner.outcomes.network import new_network, regressed, trained
from raycmax.learner.outcomes.terrain import borrowed, find_terrain
from raycmax.planner.experience.step import Step, own_steps
from raycmax.planner.model.body import Body, turn_pairs
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.trials import measure_body
from raycmax.planner.outcomes.control import ControlOutcomes, recall
from raycmax.planner.outcomes.motion import Motion, Network
from raycmax.planner.outcomes.motion_inputs import MOTION
from raycmax.planner.outcomes.terrain import Terrain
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
    lesson: int = 150
    """The steps from which other robots learn what to expect of their bodies."""


CONTROL = _Constants()


class _Sample(NamedTuple):
    """The steps that are fitted."""

    numbers: Ints
    """Among the robot's own."""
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
    largest: Floats
    """(D,) the errors of the other robots' steps that the network was shown."""


class ControlFitter(Fitter):
    states_repeat = can_wait = False
    novice = CONTROL.kept

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        body = measure_body(evidence.model, evidence.origin)
        self._learned, self._anchors = _nothing_learned(body), slow_turns(evidence.model, Motion(body))
        self._outcomes = _concluded(
            self._learned, body, evidence.model, evidence.settings, evidence.log.rows[:0], []
        )
        self.changes = int(bool(len(evidence.log.everyone)))

    @property
    def outcomes(self) -> ControlOutcomes:
        return self._outcomes

    def observe(self, step: Step) -> News:
        numbers = self.evidence.log.rows["number"]
        waited = len(numbers) - bisect_right(numbers, self._learned.steps)
        due = waited >= min(CONTROL.longest_wait, CONTROL.growth * len(numbers))
        self.changes += due or step.contact or step.fell
        return News.NONE

    def hear(self, rows: Array) -> News:
        """Steps that met nothing can wait for the next fit, unless the robot has stood still for long."""
        waited = self._outcomes.patches and self.evidence.log.count - self._learned.steps > CONTROL.lesson
        self.changes += bool(waited or (rows["contact"] | rows["fell"]).any())
        return News.NONE

    def without_body(self, rows: Array) -> tuple[Array, Bools]:
        """A step that is heard alone is taken to follow on its drift. So a fall's is the move that led to it,
        which shows its manner."""
        motion, told = self._outcomes.motion, rows.copy()
        for row in np.flatnonzero(rows["fell"]):
            move = motion.earlier_move(recall(self.evidence.model, motion, rows[: row + 1])[-2])
            heading = rows["state"][row, motion.body.heading]
            told["drift"][row] = turn_pairs(move[None] * motion.body.units, motion.body.turned, heading)[0]
        return told, np.ones(len(rows), bool)

    def lesson(self, kind: str) -> Lesson | None:
        sample, terrain = self._learned.sample, self._outcomes.motion.terrain
        if kind == TERRAIN:
            return terrain.own if terrain else None
        usual = ~sample.jolted & (terrain.regions_at(sample.places) < 0 if terrain else True)
        rows = np.flatnonzero(usual)[:: 1 + len(usual) // CONTROL.lesson]
        return {name: getattr(sample, name)[rows] for name in Anchors._fields} if len(rows) else None

    def end_trip(self) -> News:
        return News.NONE

    def job(self) -> Callable[[], tuple[_Learned, ControlOutcomes]]:
        evidence, sample = self.evidence, self._learned.sample
        others = [Anchors(**each) for each in evidence.taught(BODY)]
        return partial(
            _refit,
            self._learned,
            self._outcomes.motion,
            self._anchors.joined(each for each in others if each.agrees(sample.manners, sample.errors)),
            evidence.model,
            evidence.settings,
            evidence.log.everyone,
            self._others_terrain,
        )

    @property
    def _others_terrain(self) -> list[Terrain]:
        return [Terrain(**each) for each in self.evidence.taught(TERRAIN)]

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
        parts = (
            _Sample(*derived["sample"]),
            Checks(*derived["checks"]),
            derived["tried"],
            network,
            derived["largest"],
        )
        self._learned = learned = _Learned(derived["steps"], *parts)
        rows = evidence.log.everyone[: bisect_right(evidence.log.everyone["number"], learned.steps)]
        self._outcomes = _concluded(
            learned, self._outcomes.body, evidence.model, evidence.settings, rows, self._others_terrain
        )


def _nothing_learned(body: Body) -> _Learned:
    moves = np.zeros((0, body.space.axes), np.float32)
    manners = manner(body, np.zeros((0, len(body.trim))), moves, moves)
    inputs, places = np.zeros((0, Motion(body).width), np.float32), np.zeros((0, len(body.places)))
    sample = _Sample(np.zeros(0, np.int64), inputs, moves, manners, places, np.zeros(0, bool))
    misses = np.zeros((0, TRUST.reaction, body.space.axes), np.float32)
    checks = Checks(misses, strains(body, manners), places)
    return _Learned(0, sample, checks, manners, None, np.zeros(body.space.axes))


def _refit(
    last: _Learned,
    motion: Motion,
    anchors: Anchors,
    model: CheckedModel,
    settings: PlannerSettings,
    everyone: Array,
    terrains: list[Terrain],
) -> tuple[_Learned, ControlOutcomes]:
    """Take in the rows of a log that are new since the `last` fit."""
    logged = own_steps(everyone)
    if count := len(logged) - bisect_right(logged["number"], last.steps):
        last = _with_steps(last, motion, anchors, model, settings, logged[-count - MOTION.recalled :], count)
    elif not len(last.sample.numbers):
        last = _with_network(last, motion, anchors, settings, 0, np.random.default_rng(settings.seed))
    last = last._replace(steps=int(everyone["number"][-1:].max(initial=last.steps)))
    return last, _concluded(last, motion.body, model, settings, everyone, terrains)


def _with_steps(
    last: _Learned,
    motion: Motion,
    anchors: Anchors,
    model: CheckedModel,
    settings: PlannerSettings,
    rows: Array,
    count: int,
) -> _Learned:
    """The last `count` of the `rows` are new."""
    assert model.bounds
    body, rng = motion.body, np.random.default_rng([settings.seed, last.steps])
    memories, commands = recall(model, motion, rows)[:-1], model.bounds.commands(rows["control"])
    moves = body.in_own_frame(rows["state"], body.space.difference(rows["next_state"], rows["state"]))
    errors = (moves - body.in_own_frame(rows["state"], rows["model_move"])).astype(np.float32)
    errors[:, body.looked_up] = 0
    # A world may put its robot anywhere when a repetition ends.
    usable = ~(rows["contact"] | rows["terminated"]) & (rows["model_cost"] < np.inf)
    inputs = motion.inputs(rows["state"], commands, rows["model_move"], memories)
    manners, places = motion.manners(commands, moves, memories), rows["state"][:, body.places] / body.unit
    new = usable & (np.arange(len(rows)) >= len(rows) - count)
    added = _Sample(rows["index"], inputs, errors, manners, places, rows["jolted"]).only(new)
    sample = _thinned(_Sample(*map(np.concatenate, zip(last.sample, added, strict=True))), rng)
    pause()

    tried = covering(last.tried, with_mirror_images(body, added.manners[~added.jolted]))
    afresh = count > CONTROL.longest_wait and not len(last.sample.numbers)
    updates = (
        min(CONTROL.first_updates, 4 * count) if afresh else min(CONTROL.updates, len(sample.numbers) // 2)
    )
    learned = _with_network(
        last._replace(sample=sample, tried=tried), motion, anchors, settings, updates, rng
    )
    pause()
    checks = check(
        model, _motion(body, learned, settings) if afresh else motion, rows, memories, usable, count
    )
    pause()
    return learned._replace(checks=last.checks.joined(checks) if checks else last.checks)


def _with_network(
    learned: _Learned,
    motion: Motion,
    anchors: Anchors,
    settings: PlannerSettings,
    updates: int,
    rng: np.random.Generator,
) -> _Learned:
    steady, anchors = learned.sample.only(~learned.sample.jolted), anchors.untried(learned.tried)
    largest = np.abs(anchors.errors).max(axis=0, initial=0).astype(float)
    if "dynamics" in settings.switch_off or np.abs(steady.errors).max(initial=largest.max()) <= CONTROL.exact:
        return learned
    if learned.network is None and largest.any():
        updates = max(updates, min(CONTROL.first_updates, len(anchors.errors)))
    network = learned.network or new_network(motion.width, motion.body.space.axes, rng)
    return learned._replace(network=_taught(network, motion, steady, anchors, updates, rng), largest=largest)


def _taught(
    network: Network,
    motion: Motion,
    sample: _Sample,
    anchors: Anchors,
    updates: int,
    rng: np.random.Generator,
) -> Network:
    sample = _tamed(network, sample) if len(sample.numbers) else sample
    inputs, errors = motion.mirrored(sample.inputs, sample.errors)
    runs = (
        np.sqrt(sample.numbers.clip(max=CONTROL.run**2 / 4))
        + (sample.numbers - CONTROL.run**2 / 4).clip(0) / CONTROL.run
    ).astype(int)
    held = np.pad(np.resize(runs % CONTROL.held_out == 1, len(inputs)), (0, len(anchors.inputs)))
    inputs, errors = np.vstack([inputs, anchors.inputs]), np.vstack([errors, anchors.errors])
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


def _motion(
    body: Body, learned: _Learned, settings: PlannerSettings, others: Sequence[Terrain] = ()
) -> Motion:
    sample = learned.sample
    motion, terrain, steady = Motion(body, learned.network), None, ~sample.jolted
    if "terrain" not in settings.switch_off:
        terrain = find_terrain(motion, sample.numbers, sample.places, sample.inputs, sample.errors)
        for other in others:
            terrain = borrowed(terrain, other, motion, sample.places, sample.inputs, sample.errors)
    if terrain:
        steady |= terrain.regions_at(sample.places) >= 0
    largest = np.vstack([np.abs(sample.errors[steady]), learned.largest, *(each.largest for each in others)])
    return replace(motion, largest=CONTROL.extrapolation * largest.max(axis=0), terrain=terrain)


def _concluded(
    learned: _Learned,
    body: Body,
    model: CheckedModel,
    settings: PlannerSettings,
    rows: Array,
    terrains: Sequence[Terrain],
) -> ControlOutcomes:
    pause()
    manners = learned.sample.manners[~learned.sample.jolted]
    trust = calibrated(body, learned.checks, mishaps.approaches(model, body, rows))
    if "novelty" not in settings.switch_off:
        tried = seasoned(learned.tried, with_mirror_images(body, manners))
        trust = replace(trust, tried=tried, grip=proven_grip(body, manners))
    outcomes = ControlOutcomes(_motion(body, learned, settings, terrains), trust)
    if "obstacles" in settings.switch_off or not (rows["contact"] | rows["fell"]).any():
        return outcomes
    patches, excesses, failed = mishaps.blame(model, outcomes.motion, rows, manners)
    return replace(outcomes, patches=patches, excesses=excesses, failed_steps=failed)
