"""Finds the regions of a `Terrain`.

The network follows one only from inside, by its memory of the latest errors. So they are sought against a
regression that has no such memory: a region begins with a step that surprises the network, and goes on for as
long as that regression is far off.
"""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fclusterdata
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.background import pause
from raycmax.planner.outcomes.motion import Motion
from raycmax.planner.outcomes.terrain import REACH, Terrain


class _Constants(NamedTuple):
    odd: float = 6.0
    least_odd: float = 0.2
    """A step is that if it is missed by so many times the lower quartile, and by so many typical moves."""
    run: int = 4
    """Fewer odd steps in a row are a blow, and no region."""
    ridge: float = 0.05
    trimmings: int = 3
    """Of the regressions, and how often that of ordinary ground is fitted."""
    passing: int = 30
    beside: float = 3.0
    """Steps that many apart belong to different passes, which are compared within so many typical moves."""
    recurring: float = 2 / 3
    """The share of those steps that must bear a region out."""
    regions: int = 6
    steps: int = 150
    """The most of them, and of the steps that outline them."""
    better: float = 0.5
    """The most that a region's law may leave of the network's squared misses there."""


TERRAIN = _Constants()
_SILENT = -2
"""In place of a region, for a step that could be in it or not."""


def find_terrain(
    motion: Motion, numbers: Ints, places: Floats, inputs: Array, errors: Array
) -> Terrain | None:
    """From N steps: where they began (N, W), and what the `motion` is fitted to, (N, F) and (N, D)."""
    body = motion.body
    if not (motion.network and len(numbers) and len(body.places)) or len(body.pushed):
        return None
    missed = np.square(errors - motion.network(inputs)) @ (counted := body.own.astype(np.float64))
    if not (surprising := _are_odd(missed)).any():
        return None
    # Least trimmed squares, from the steps on which the model erred least: it is meant for ordinary ground.
    inputs, off = inputs.astype(np.float64), np.square(errors) @ counted
    for _ in range(TERRAIN.trimmings):
        ordinary = ~_are_odd(off)
        usual = _ridge(inputs[ordinary], errors[ordinary], ~motion.remembered_errors)
        off = np.square(rest := errors - inputs @ usual) @ counted
    ordinary = ~_are_odd(off)
    pause()
    laws: list[Floats] = []
    regions = np.full(len(numbers), -1)
    for members in _regions(numbers, places, ~ordinary, surprising):
        law = _ridge(inputs[members], rest[members], motion.present_inputs)
        left = np.square(rest - (change := inputs @ law)) @ counted
        better = left[members].sum() < TERRAIN.better * missed[members].sum()
        if better and _recurs(numbers, places, members, left < off):
            # Under some commands the two laws agree, and such a step shows nothing of its place.
            agree = np.square(change) @ counted < TERRAIN.least_odd**2
            regions[_near(places, members) & ordinary & agree], regions[members] = _SILENT, len(laws)
            laws.append(usual + law)
    if not laws:
        return None
    kept = _outline(places, regions, _near(places, np.flatnonzero(regions >= 0)) & (regions != _SILENT))
    largest = np.abs(errors[regions >= 0]).max(axis=0).astype(float)
    return Terrain(places[kept], regions[kept], np.array(laws, np.float32), largest)


def borrowed(
    terrain: Terrain | None, other: Terrain, motion: Motion, places: Floats, inputs: Array, errors: Array
) -> Terrain | None:
    """With those of another robot's regions that are new, unless its own steps there say otherwise."""
    inside, usual = other.regions_at(places), motion.network(inputs) if motion.network else 0 * errors
    for region, law in enumerate(other.laws):
        own, theirs = inside == region, other.places[other.regions == region]
        misses = [np.square(errors[own] - each).sum() for each in (inputs[own] @ law, usual[own])]
        known = terrain and (len(terrain.laws) >= TERRAIN.regions or (terrain.regions_at(theirs) >= 0).any())
        if known or misses[0] > misses[1] or not len(theirs):
            continue
        terrain = terrain or Terrain(other.places[:0], other.regions[:0], other.laws[:0], other.largest)
        kept = _near(other.places, np.flatnonzero(other.regions == region)) & np.isin(
            other.regions, (-1, region)
        )
        terrain = terrain._replace(
            places=np.vstack([terrain.places, other.places[kept]]),
            regions=np.append(terrain.regions, np.where(other.regions[kept] < 0, -1, len(terrain.laws))),
            laws=np.vstack([terrain.laws, law[None]]),
            borrowed=terrain.borrowed + np.array([kept.sum(), 1]),
        )
    return terrain


def _are_odd(squares: Floats) -> Bools:
    return np.asarray(squares > max(TERRAIN.odd**2 * np.quantile(squares, 0.25), TERRAIN.least_odd**2))


def _ridge(inputs: Floats, errors: Array, columns: Bools) -> Floats:
    """(F, D), which is 0 but for these columns of the inputs."""
    chosen, weights = inputs[:, columns], np.zeros((inputs.shape[1], errors.shape[1]))
    gram = chosen.T @ chosen + TERRAIN.ridge * np.eye(chosen.shape[1])
    weights[columns] = np.linalg.solve(gram, chosen.T @ errors)
    return weights


def _regions(numbers: Ints, places: Floats, odd: Bools, surprising: Bools) -> list[Ints]:
    """The steps of each: runs of `odd` ones that lie together, and of which some were `surprising`."""
    steps = np.flatnonzero(odd)
    runs = np.cumsum(np.diff(numbers[steps], prepend=0) > 2)
    if len(steps := steps[np.bincount(runs)[runs] >= TERRAIN.run]) < TERRAIN.run:
        return []
    cells, of_step = np.unique(np.round(places[steps] / (REACH / 8)), axis=0, return_inverse=True)
    groups = fclusterdata(cells, 3, "distance")[of_step] if len(cells) > 1 else of_step
    found = [steps[groups == group] for group in np.unique(groups[surprising[steps]])]
    return sorted(found, key=len, reverse=True)[: TERRAIN.regions]


def _recurs(numbers: Ints, places: Floats, members: Ints, explained: Bools) -> bool:
    """Whether other passes by these steps, if there were any, were mostly `explained` by their law too.

    A skid is as odd as mud, but it is not repeated in that place.
    """
    members = members[:: 1 + len(members) // TERRAIN.steps]
    gaps = cdist(places[members], places)
    gaps[np.abs(numbers[members, None] - numbers) < TERRAIN.passing] = np.inf
    others = gaps.argmin(axis=1)[gaps.min(axis=1) < TERRAIN.beside]
    return bool(explained[others].sum() >= TERRAIN.recurring * len(others))


def _near(places: Floats, members: Ints) -> Bools:
    low, high = places[members].min(axis=0) - 2 * REACH, places[members].max(axis=0) + 2 * REACH
    return np.asarray(((places > low) & (places < high)).all(axis=1))


def _outline(places: Floats, regions: Ints, wanted: Bools) -> Ints:
    """The latest of the `wanted` steps in each cell of a grid. Cells are finest at a region's edge."""
    steps = np.flatnonzero(wanted)[::-1]
    inside, gaps = regions[steps] >= 0, np.ones(len(steps))
    for side in (inside, ~inside):
        gaps[side] = np.clip(cKDTree(places[steps[~side]]).query(places[steps[side]])[0], 1, 2 * REACH)
    cells = 2 ** np.floor(np.log2(gaps))[:, None] / 2
    while True:
        kept = np.unique(np.hstack([cells, np.floor(places[steps] / cells)]), axis=0, return_index=True)[1]
        if len(kept) <= TERRAIN.steps:
            return np.asarray(steps[kept])
        cells = cells * 1.5
