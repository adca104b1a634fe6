"""A seeded closed track: road, grass, ice and checkpoints."""

from dataclasses import dataclass

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints
from raycmax.worlds.seeds import generator
from raycmax.worlds.track.car import HEADINGS, SIZE

HALF_WIDTH = 6.0
"""Of the road. A checkpoint is passed within this distance."""
GRASS_COST = 10.0
CHECKPOINTS = 4

_MEAN_RADIUS, _WOBBLE = 32.0, 0.07
_ICE_RADII = (4.0, 7.0)
_VERGE = 2.0
"""How far a sheet of ice reaches past the road on either side."""
_POINTS = 720


@dataclass(frozen=True, eq=False)
class Layout:
    """Maps are (100, 100), indexed `[y, x]`."""

    road: Bools
    ice: Bools
    checkpoints: Ints
    """(4, 2) in the order of a lap. The last is the finish."""
    start: Ints
    """(3,) on the finish, facing along the road."""
    sheets: bool = False
    """The ice spans the road, and the car crosses it at speed."""


def ground_costs(road: Bools) -> Floats:
    return np.where(road, 1.0, GRASS_COST)


def draw_layout(seed: int, patches: int, sheets: bool = False) -> Layout:
    rng, angles = generator(seed, "track"), np.linspace(0, 2 * np.pi, _POINTS, endpoint=False)
    waves = [rng.uniform(0.3, 1) * np.cos(order * angles + rng.uniform(0, 2 * np.pi)) for order in (2, 3, 4)]
    radii = _MEAN_RADIUS * (1 + _WOBBLE * np.sum(waves, axis=0))
    centre_line = (SIZE - 1) / 2 * (1 + 1j) + radii * np.exp(1j * angles)
    cells = np.arange(SIZE) + 1j * np.arange(SIZE)[:, None]
    distances = np.abs(cells[..., None] - centre_line[::3])
    off_centre, beside = distances.min(axis=2), 3 * distances.argmin(axis=2)
    road = off_centre <= HALF_WIDTH
    along = np.abs(np.diff(centre_line, prepend=centre_line[0])).cumsum()

    rng, ice = generator(seed, "ice"), np.zeros(cells.shape, bool)
    for patch in range(patches):  # one in each equal stretch, so that they do not pile up
        place = int(_POINTS * (patch + rng.uniform(0.2, 0.8)) / patches)
        centre = centre_line[place] + rng.uniform(-0.5, 0.5) * HALF_WIDTH * np.exp(1j * angles[place])
        radius = rng.uniform(*_ICE_RADII)
        if sheets:
            ice |= (np.abs(along[beside] - along[place]) <= radius) & (off_centre <= HALF_WIDTH + _VERGE)
        else:
            ice |= np.abs(cells - centre) <= radius

    passed = np.roll(centre_line[:: _POINTS // CHECKPOINTS], -1)
    checkpoints = np.column_stack([passed.real, passed.imag]).round().astype(np.int64)
    heading = round(np.angle(centre_line[1] - centre_line[0]) / (2 * np.pi) * HEADINGS) % HEADINGS
    return Layout(road, ice, checkpoints, np.append(checkpoints[-1], heading), sheets)
