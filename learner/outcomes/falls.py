"""Which of the log's falls still stand, and what they close."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from raycmax.common.arrays import Array, Floats
from raycmax.learner.outcomes.fitter import Evidence
from raycmax.planner.experience.step import STALLED
from raycmax.planner.keyed_rows import KeyedRows
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.keys import with_every_action
from raycmax.planner.outcomes.falls import FALLS, Closure, LatticeFalls, SmoothFalls
from raycmax.planner.outcomes.places import Workspace
from raycmax.planner.outcomes.smooth import SmoothOutcomes


class _Constants(NamedTuple):
    bad_luck: int = 2
    """In a noisy world, so many falls in a row may be chance."""
    steady: int = 30
    """A world in which so many pairs did the same again does not slip."""
    astray: float = 1.5
    """In steps. A fall that is reported further from the move's end, such as at the start, tells no place."""


FALL_FIT = _Constants()


def _falls_in(rows: Array) -> Array:
    """An end that the world itself calls a success did no harm."""
    return np.asarray(rows[rows["fell"] & (rows["verdict"] != 1)])


def slips(evidence: Evidence, noisy: bool) -> Closure:
    """What a move that went astray and fell is now, given whether others have ended in several places."""
    pairs = evidence.experience.pairs
    if evidence.experience.contradictions:
        outcomes = (pairs["weights"] > 0) & ~pairs["resembles"][..., -1]
        keys = np.where(
            outcomes, pairs["next_keys"], pairs["next_keys"][range(len(pairs)), outcomes.argmax(1), None]
        )
        noisy = noisy or bool((keys != keys[:, :1]).any())
    undecided = evidence.experience.repeats < FALL_FIT.steady
    return Closure.RISKED if noisy else Closure.IN_QUESTION if undecided else Closure.SHUT


def lattice_falls(evidence: Evidence, noisy: bool) -> LatticeFalls | None:
    """A state is closed until the robot has stood there again, and a pair until it has done otherwise."""
    if not len(rows := _falls_in(evidence.log.everyone)):
        return None
    model, space, pairs = evidence.model, evidence.model.space, evidence.experience.pairs
    starts, ends = rows["matched"].swapaxes(0, 1)
    meant = starts + rows["model_move"]

    def stood(states: Floats) -> Array:
        """The last step from each, or 0."""
        tried = pairs.find(with_every_action(space.keys(states), space.actions))
        return np.asarray(np.where(tried >= 0, pairs["step"][tried], 0).max(axis=1))

    # Some worlds report a fall where the move began, or back at the start.
    told = stood(ends) < rows["number"]
    sites, slipped = np.where(told[:, None], ends, meant), told & (space.keys(ends) != space.keys(meant))
    retries, last_stood, closures = evidence.settings.fall_retries, stood(sites), dict[int, Closure]()

    standing = last_stood < rows["number"]
    counts = Counter(space.keys(sites[standing]).tolist())
    for key, sure, before in zip(
        space.keys(sites[standing]), told[standing], last_stood[standing], strict=True
    ):
        if not (noisy and before and counts[key] <= FALL_FIT.bad_luck):
            shut = sure and counts[key] > retries
            closures[key] = min(closures.get(key, Closure.OPEN), Closure.SHUT if shut else Closure.RISKED)

    after_slip = slips(evidence, noisy) if slipped.any() else Closure.SHUT
    keys = evidence.experience.keys(starts, rows["action"].copy())
    for key, row, slip in zip(keys, pairs.find(keys), slipped, strict=True):
        pair = pairs.rows[row]
        fell, run = (pair["falls"][pair["latest"]], pair["run"]) if row >= 0 else (True, 1)
        if fell and not (noisy and (slip or run <= FALL_FIT.bad_luck)):
            unlucky = after_slip if slip and run <= FALL_FIT.bad_luck else Closure.SHUT
            closures[key] = Closure.RISKED if run <= retries else unlucky
    if not closures:
        return None
    closed = KeyedRows([("closure", "i8")])
    added = closed.edit(np.array(list(closures), np.int64))
    closed["closure"][added] = list(closures.values())
    kept = standing | np.isin(keys, closed["key"])
    workspace = Workspace.measure(model, starts, meant, evidence.log.goal_axes)
    falls = LatticeFalls(rows[kept], workspace, space.scales, None, closed)
    return replace(falls, tree=cKDTree(falls.places(model, sites[kept])))


def smooth_falls(
    model: CheckedModel, fitted: SmoothOutcomes, rows: Array, retries: int
) -> SmoothFalls | None:
    """From rows of a log. A fall stands until a later step has ended in its place unharmed."""
    if not len(fell := _falls_in(rows)):
        return None
    space, steps, meant = model.space, fitted.steps, fell["state"] + fell["model_move"]

    def length(first: Floats, second: Floats) -> Floats:
        return np.asarray(np.linalg.norm(space.difference(first, second) / steps, axis=-1))

    move = length(meant, fell["state"])
    told = (length(fell["next_state"], fell["state"]) >= STALLED * move) & (
        length(fell["next_state"], meant) < FALL_FIT.astray * np.maximum(move, 1)
    )
    sites = np.where((told | (move == 0))[:, None], fell["next_state"], meant)
    probes = fitted.workspace(model, sites[-1] + np.vstack([0 * steps, np.diag(0.01 * steps)]))
    others = (probes[1:] == probes[0]).all(axis=1) & (space.periods == 0)
    falls = SmoothFalls(fell, fitted.workspace, steps, None, others, fitted.same_start, retries)

    unharmed, centres = rows[~rows["fell"]], falls.points(model, sites)
    visits = cKDTree(falls.points(model, unharmed["next_state"])) if len(unharmed) else None
    kept = np.array(
        [
            not (
                visits
                and (unharmed["number"][visits.query_ball_point(centre, FALLS.core / 4)] > number).any()
            )
            for centre, number in zip(centres, fell["number"], strict=True)
        ]
    )
    if not kept.any():
        return None
    tree = cKDTree(falls.places(model, sites[kept]))
    ends = (falls.points(model, unharmed[name]) for name in ("state", "next_state"))
    ledges = _ledges(centres[kept], *ends) if len(unharmed) else None
    return replace(falls, rows=fell[kept], tree=tree, centres=cKDTree(centres[kept]), ledges=ledges)


def _ledges(centres: Floats, starts: Floats, ends: Floats) -> cKDTree | None:
    """The moves (N, E) that pass a fall (M, E) closely. To close them would send the robot into the unknown.

    A fall right on an earlier way shows that the way has changed, and leaves none.
    """
    ways, (beside, changed) = ends - starts, np.zeros((2, len(starts)), bool)
    lengths = np.maximum((ways**2).sum(axis=1), 1e-12)
    for centre in centres:
        shares = np.clip(((centre - starts) * ways).sum(axis=1) / lengths, 0, 1)
        gaps = np.linalg.norm(starts + shares[:, None] * ways - centre, axis=1)
        (beside if gaps.min() > FALLS.core / 2 else changed)[gaps < FALLS.core] = True
    return cKDTree(np.hstack([starts, ends])[kept]) if (kept := beside & ~changed).any() else None
