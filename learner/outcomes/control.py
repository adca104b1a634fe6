"""Keeps the outcome model of continuous controls up to date."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled
from raycmax.common.background import pause
from raycmax.learner.outcomes import mishaps
from raycmax.learner.outcomes.fitter import Evidence, Fitter, News
from raycmax.learner.outcomes.network import new_network, regressed, trained
from raycmax.planner.experience.step import Step, links
from raycmax.planner.model.body import Body, measure_body
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.control import ControlOutcomes, recall
from raycmax.planner.outcomes.motion import MOTION, Motion, Network
from raycmax.planner.outcomes.trust import TRUST, Trust, manner
from raycmax.planner.settings import PlannerSettings


class _Constants(NamedTuple):
    growth: float = 0.05
    longest_wait: int = 16
    """A new fit waits for that share of further steps, or for this many."""
    kept: int = 2000
    """Steps that are fitted: the latest half of them, and older ones at random."""
    updates: int = 32
    first_updates: int = 1000
    """Of Adam in a fit, and where there are no weights to go on from."""
    exact: float = 1e-4
    """Errors below this many typical moves are left alone."""
    extrapolation: float = 1.5
    """No error is expected beyond so many times the largest."""
    checked: int = 400
    coverage: float = 0.95
    """The uncertainty holds this share of that many latest predictions, each made before its steps were fitted."""
    first_error: float = 0.25
    """The share of its way by which the robot is taken to stray, until it is known better."""
    first_weight: int = 3
    """That counts as so many checks."""
    manners: int = 128
    same_manner: float = 0.06


CONTROL = _Constants()


class _Fit(NamedTuple):
    """The outcome model, and what the next fit goes on from."""

    outcomes: ControlOutcomes
    steps: int
    misses: Floats
    """(N, K, D) of the latest predictions, in the form of `Trust.errors`."""
    sample: tuple[Ints, Array, Array, Array]
    """The numbers, inputs, errors and manners of the steps that were fitted."""


class ControlFitter(Fitter):
    states_repeat = can_wait = False

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._blank = blank_fit(measure_body(evidence.model, evidence.origin))
        self._fit = self._blank
        if len(evidence.log.rows):
            self.adopt(self.job()())
        self.changes = 0

    @property
    def outcomes(self) -> ControlOutcomes:
        return self._fit.outcomes

    def observe(self, step: Step) -> News:
        waited = self.evidence.log.count - self._fit.steps
        due = waited >= min(CONTROL.longest_wait, CONTROL.growth * len(self.evidence.log.rows))
        self.changes += due or step.contact or step.fell
        return News.NONE

    def end_trip(self) -> News:
        return News.NONE

    def job(self) -> Callable[[], _Fit]:
        evidence = self.evidence
        return partial(refit, self._fit, evidence.model, evidence.settings, evidence.log.rows)

    def adopt(self, fitted: _Fit) -> News:
        before, self._fit = self.outcomes.patches, fitted
        after = fitted.outcomes.patches
        same = before is after or (before and after and all(map(np.array_equal, before, after)))
        return News.NONE if same else News.CHEAPER

    def derived(self) -> dict[str, Any]:
        fit, network = self._fit, self.outcomes.motion.network
        kept = {"steps": fit.steps, "misses": fit.misses, "sample": list(fit.sample)}
        return kept | {"network": network and list(network), "tried": self.outcomes.trust.tried}

    def restore(self, derived: dict[str, Any]) -> None:
        rows, body = self.evidence.log.rows, self.outcomes.body
        rows, (numbers, inputs, errors, manners) = (
            rows[: bisect_right(rows["number"], derived["steps"])],
            derived["sample"],
        )
        network = derived["network"] and Network(*derived["network"])
        outcomes = ControlOutcomes(
            _motion(body, network, errors), _trust(body, derived["misses"], derived["tried"])
        )
        outcomes = _with_mishaps(outcomes, self.evidence.model, self.evidence.settings, rows, manners)
        self._fit = _Fit(outcomes, derived["steps"], derived["misses"], (numbers, inputs, errors, manners))


def blank_fit(body: Body) -> _Fit:
    axes, motion = body.space.axes, Motion(body)
    misses, manners = np.zeros((0, TRUST.reaction, axes)), manner(body, body.trim, 0 * body.rest)[None][:0]
    sample = (
        np.zeros(0, np.int64),
        np.zeros((0, motion.width), np.float32),
        np.zeros((0, axes), np.float32),
        manners,
    )
    return _Fit(ControlOutcomes(motion, _trust(body, misses, manners)), 0, misses, sample)


def refit(last: _Fit, model: CheckedModel, settings: PlannerSettings, logged: Array) -> _Fit:
    """Take in the rows of a log that are new since the `last` fit."""
    if not (count := len(logged) - bisect_right(logged["number"], last.steps)):
        return last
    assert model.bounds
    motion, body, off = last.outcomes.motion, last.outcomes.body, settings.switch_off
    rows, rng = logged[-count - MOTION.recalled :], np.random.default_rng([settings.seed, last.steps])
    memories, commands = recall(model, motion, rows), model.bounds.commands(rows["control"])
    moves = body.in_own_frame(rows["state"], body.space.difference(rows["next_state"], rows["state"]))
    errors = (moves - body.in_own_frame(rows["state"], rows["model_move"])).astype(np.float32)
    # A world may put its robot anywhere when a repetition ends.
    usable = ~(rows["contact"] | rows["terminated"]) & (rows["model_cost"] < np.inf)
    new = usable & (np.arange(len(rows)) >= len(rows) - count)
    inputs = motion.inputs(rows["state"], commands, rows["model_move"], memories[:-1])
    manners = manner(body, commands, moves)
    sample = [
        np.concatenate([old, each[new]])
        for old, each in zip(last.sample, (rows["number"], inputs, errors, manners), strict=True)
    ]
    if (excess := len(sample[0]) - CONTROL.kept) > 0:
        # The older that a step is, the more fits it has had to survive, so the young go first.
        older = sample[0][: -CONTROL.kept // 2]
        spacing = np.gradient(older) * rng.uniform(0.5, 1, len(older))
        sample = [np.delete(each, np.argsort(spacing)[:excess], axis=0) for each in sample]
    pause()

    network, afresh = motion.network, count > CONTROL.longest_wait and not last.steps
    if "dynamics" not in off and np.abs(sample[2]).max(initial=0) > CONTROL.exact:
        network = network or new_network(motion.width, body.space.axes, rng)
        network = trained(network, *sample[1:3], CONTROL.first_updates if afresh else CONTROL.updates, rng)
        network = regressed(network, *sample[1:3])
    pause()
    fitted = _motion(body, network, sample[2])
    checked = _misses(model, fitted if afresh else motion, rows, memories, usable, count)
    misses = np.concatenate([last.misses, checked])[-CONTROL.checked :]
    pause()
    tried = _cover(
        np.concatenate([last.outcomes.trust.tried, manners[new]]), CONTROL.manners, CONTROL.same_manner
    )
    outcomes = _with_mishaps(
        ControlOutcomes(fitted, _trust(body, misses, tried)), model, settings, logged, sample[3]
    )
    return _Fit(outcomes, int(logged["number"][-1]), misses, (sample[0], sample[1], sample[2], sample[3]))


def _motion(body: Body, network: Network | None, errors: Array) -> Motion:
    return Motion(
        body, network, CONTROL.extrapolation * np.abs(errors).max(axis=0, initial=0).astype(np.float64)
    )


def _misses(
    model: CheckedModel, motion: Motion, rows: Array, memories: Array, usable: Bools, new: int
) -> Floats:
    """(N, K, D) by which `motion` misses the runs of K steps that end among the `new` last ones."""
    assert model.bounds
    body, previous = motion.body, np.append(links(rows), -1)
    runs = [np.arange(len(rows))[-min(new, CONTROL.checked) :]]
    for _ in range(1, TRUST.reaction):
        runs.insert(0, previous[runs[0]])
    steps = np.array(runs)
    if not (steps := steps[:, np.append(usable, False)[steps].all(axis=0)]).size:
        return np.zeros((0, TRUST.reaction, body.space.axes))
    commands = np.ascontiguousarray(model.bounds.commands(rows["control"][steps]))
    expected = motion.roll(model, rows["state"][steps[0]], memories[steps[0]], commands)
    misses = np.abs(body.space.difference(rows["next_state"][steps], expected.states[1:])) / body.units
    misses[..., body.places] = body.speed(misses)[..., None]
    speeds = (body.speed(expected.moves) + TRUST.idle).cumsum(axis=0) / np.arange(1, len(steps) + 1)[:, None]
    return np.asarray((misses / speeds[..., None]).swapaxes(0, 1))


def _trust(body: Body, misses: Floats, tried: Array) -> Trust:
    first = CONTROL.first_error * np.arange(1, TRUST.reaction + 1)[:, None] * np.ones(body.space.axes)
    share = CONTROL.first_weight / (CONTROL.first_weight + len(misses))
    seen = np.quantile(misses, CONTROL.coverage, axis=0) if len(misses) else first
    return Trust(body, np.maximum.accumulate(share * first + (1 - share) * seen), tried)


@compiled
def _cover(points: Array, most: int, near: float) -> Array:
    """(N, Z) -> at most so many of them, each the furthest from those before, until all are `near` one."""
    gaps, chosen, count = np.full(len(points), np.inf), np.empty(most, np.int64), 0
    while count < most and len(points) and gaps.max() > near**2:
        chosen[count] = gaps.argmax()
        for row in range(len(points)):
            squared = 0.0
            for axis in range(points.shape[1]):
                squared += (points[row, axis] - points[chosen[count], axis]) ** 2
            gaps[row] = min(gaps[row], squared)
        count += 1
    return points[chosen[:count]]


def _with_mishaps(
    outcomes: ControlOutcomes, model: CheckedModel, settings: PlannerSettings, rows: Array, manners: Array
) -> ControlOutcomes:
    assert model.bounds
    bad, body = rows["contact"] | rows["fell"], outcomes.body
    if "obstacles" in settings.switch_off or not bad.any():
        return outcomes
    met, clear = rows[bad], rows[-5 * CONTROL.kept :][~bad[-5 * CONTROL.kept :]]
    met = met[mishaps.unforeseen(model, body, met)]
    falls = met[met["fell"]]
    fatal = manner(
        body,
        model.bounds.commands(falls["control"]),
        body.in_own_frame(falls["state"], falls["expected_move"]),
    )
    excesses, blamed = mishaps.excesses(outcomes.trust, manners, fatal)
    # Where both would explain it, the place is cleared only by having been passed.
    excused = falls["number"][blamed & mishaps.passed(body, falls, clear)]
    patches = mishaps.patches_of(model, body, met[~np.isin(met["number"], excused)], clear)
    return replace(outcomes, patches=patches, excesses=excesses, failed_steps=met["number"])
