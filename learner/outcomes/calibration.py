"""Fits the `Trust` in a motion to predictions that were made before their steps were learned from."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from raycmax.common.arrays import Array, Bools, Floats, compiled
from raycmax.planner.experience.step import links
from raycmax.planner.model.body import Body
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.motion import Motion
from raycmax.planner.outcomes.trust import TRUST, Trust, strains, swerves


class _Constants(NamedTuple):
    kept: int = 3000
    """Checks from which it is learned what errors grow with."""
    recent: int = 500
    coverage: float = 0.95
    """The uncertainty holds this share of that many latest ones."""
    trimmed: float = 0.97
    """Misses beyond this quantile count as no larger. One skid would otherwise slow the robot for laps."""
    plain_share: float = 0.3
    """Of the unrest, which follows the speed whatever the checks say."""
    first_error: float = 0.15
    """The share of its way by which the robot is taken to stray, until it is known better."""
    first_weight: int = 5
    """That counts as so many checks."""
    manners: int = 160
    """That stand for all which were tried."""
    alike: float = 0.25
    first_novelty: float = 0.4
    seasoning: float = 10.0
    """One step teaches little, so a manner's novelty halves only with so many steps that are that near it."""
    first_grip: float = 0.6
    more_grip: float = 1.35
    proofs: int = 3
    """Plans count on the first, or on the second times the swerve that so many real steps have made."""
    surprise: float = 1.5
    least_surprise: float = 0.1
    """A place is distrusted after a miss of that many times the uncertainty plus this many typical moves."""
    surprises: int = 100
    fall: float = 4.0
    """What each crash near a place adds to the factor on its uncertainty. That is never forgotten."""


CALIBRATION = _Constants()


class Checks(NamedTuple):
    """Of N runs of K real steps."""

    misses: Array
    """(N, K, D) in typical moves."""
    strains: Array
    """(N, Q) the mean of those that were expected."""
    places: Floats
    """(N, W) half way, in typical moves."""

    def joined(self, later: "Checks") -> "Checks":
        return Checks(*(np.concatenate(both)[-CALIBRATION.kept :] for both in zip(self, later, strict=True)))


def check(
    model: CheckedModel, motion: Motion, rows: Array, memories: Array, usable: Bools, new: int
) -> Checks | None:
    """How `motion` predicts the runs that end among the `new` last of these logged steps."""
    assert model.bounds
    body, previous = motion.body, np.append(links(rows), -1)
    runs = [np.arange(len(rows))[-min(new, CALIBRATION.kept) :]]
    for _ in range(1, TRUST.reaction):
        runs.insert(0, previous[runs[0]])
    steps = np.array(runs)
    if not (steps := steps[:, np.append(usable, False)[steps].all(axis=0)]).size:
        return None
    commands = np.ascontiguousarray(model.bounds.commands(rows["control"][steps]))
    expected = motion.roll(model, rows["state"][steps[0]], memories[steps[0]], commands)
    misses = np.abs(body.space.difference(rows["next_state"][steps], expected.states[1:])) / body.units
    misses[..., body.places] = body.speed(misses)[..., None]
    return Checks(
        misses.swapaxes(0, 1).astype(np.float32),
        strains(body, expected.manners).mean(axis=0),
        rows["state"][steps[len(steps) // 2]][:, body.places] / body.unit,
    )


def calibrated(body: Body, checks: Checks, falls: Floats) -> Trust:
    """`falls` (M, W) are the places from which the robot was about to crash into what the model knows."""
    count, weights = len(checks.misses), np.zeros(checks.strains.shape[1])
    errors = CALIBRATION.first_error * np.arange(1, TRUST.reaction + 1)[:, None] * np.ones(body.space.axes)
    weights[1] = 1.0
    if count:
        felt, misses = checks.strains.astype(np.float64), checks.misses[:, -1, body.places[:1]].sum(axis=1)
        if misses.any():
            misses = misses.clip(max=np.quantile(misses, CALIBRATION.trimmed))
            # Its own square root stands for the checks, so that the time does not grow with their number.
            root = np.linalg.cholesky(felt.T @ felt + 1e-2 * np.eye(len(weights)))
            fitted = nnls(root.T, np.linalg.solve(root, felt.T @ misses), maxiter=100 * len(weights))[0]
            share = (1 - CALIBRATION.plain_share) * count / (count + len(weights))
            weights = (1 - share) * weights + share * fitted * felt[:, 1].mean() / max(
                (felt @ fitted).mean(), 1e-12
            )
        recent = slice(-CALIBRATION.recent, None)
        ratios = checks.misses[recent] / (felt[recent] @ weights)[:, None, None]
        share = CALIBRATION.first_weight / (CALIBRATION.first_weight + count)
        errors = share * errors + (1 - share) * np.quantile(ratios, CALIBRATION.coverage, axis=0)
    errors = np.maximum.accumulate(errors)
    bounds = (checks.strains @ weights) * errors[-1, body.places[:1]].sum() + CALIBRATION.least_surprise
    times = checks.misses[:, -1, body.places[:1]].sum(axis=1) / bounds
    worst = np.argsort(-times)[: min(np.count_nonzero(times > CALIBRATION.surprise), CALIBRATION.surprises)]
    repeats = (np.linalg.norm(falls[:, None] - falls, axis=2) < TRUST.surprise_radius).sum(axis=1)
    fatal = np.column_stack([falls, CALIBRATION.fall * repeats])
    return Trust(body, weights, errors, np.vstack([np.column_stack([checks.places, times])[worst], fatal]))


def seasoned(tried: Array, manners: Array) -> Array:
    """(M, Z), and (N, Z) of the fitted steps -> (M, Z + 1) with the novelty that each still has for lack of
    steps."""
    squares = np.square(tried).sum(axis=1)[:, None] + np.square(manners).sum(axis=1) - 2 * tried @ manners.T
    steps = np.count_nonzero(squares < CALIBRATION.alike**2, axis=1)
    return np.column_stack([tried, CALIBRATION.first_novelty / (1 + steps / CALIBRATION.seasoning)]).astype(
        np.float32
    )


def proven_grip(body: Body, manners: Array) -> float:
    """From (N, Z) of the fitted steps. Tyres saturate, and no later decision can make up for that."""
    made = np.sort(swerves(body, manners))[: 1 - CALIBRATION.proofs].max(initial=0)
    return max(CALIBRATION.first_grip, CALIBRATION.more_grip * float(made))


def covering(tried: Array, manners: Array) -> Array:
    """(M, Z), (N, Z) -> a few of them, near one of which each lies."""
    points = np.concatenate([tried, manners])
    return np.asarray(points[_furthest_first(points, CALIBRATION.manners, TRUST.familiar / 2)])


@compiled
def _furthest_first(points: Array, most: int, near: float) -> Array:
    gaps, chosen, count = np.full(len(points), np.inf), np.empty(most, np.int64), 0
    while count < most and len(points) and gaps.max() > near**2:
        chosen[count] = gaps.argmax()
        for row in range(len(points)):
            squared = 0.0
            for axis in range(points.shape[1]):
                squared += (points[row, axis] - points[chosen[count], axis]) ** 2
            gaps[row] = min(gaps[row], squared)
        count += 1
    return chosen[:count]
