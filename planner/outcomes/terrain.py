"""Places in which the robot moves by other laws, such as mud or a draught. They are in typical moves."""

from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats, Ints, lean

REACH = 16.0
"""So far around a step, the ground is taken to be like its own, unless another step is nearer."""


class Terrain(NamedTuple):
    places: Floats
    """(M, W) of real steps in and around its K regions."""
    regions: Ints
    """(M,) the region of each, or -1 for ordinary ground."""
    laws: Array
    """(K, F, D) from a `Motion`'s inputs to the model's errors."""
    largest: Floats
    """(D,) the errors that were seen there."""
    borrowed: Array = np.zeros(2, np.int64)
    """How many of the last places, and of the last laws, are other robots' findings."""

    @property
    def own(self) -> dict[str, Array] | None:
        """The fields without those."""
        places, laws = len(self.places) - self.borrowed[0], len(self.laws) - self.borrowed[1]
        fields = self.places[:places], self.regions[:places], self.laws[:laws], self.largest
        return dict(zip(self._fields, fields, strict=False)) if laws else None

    def regions_at(self, places: Floats) -> Ints:
        """(B, W) -> (B,)"""
        found, squares = np.empty((2, len(places))), np.empty(len(places))
        find_regions(np.array(places.T, np.float64, order="C"), self.places, self.regions, found, squares)
        return np.array(found[0], np.int64)


def warm_up() -> None:
    """Compile what only a robot that meets such a place would reach."""
    Terrain(np.zeros((2, 2)), np.zeros(2, np.int64), np.zeros(0), np.zeros(0)).regions_at(np.zeros((2, 2)))


@lean
def find_regions(points: Floats, places: Floats, regions: Ints, found: Floats, squares: Floats) -> None:
    """Of points (W, B), along which the loops run, into the first row of `found` (2, B)."""
    for row in range(len(squares)):
        found[0, row], found[1, row] = -1, REACH**2
    for index in range(len(places)):
        for row in range(len(squares)):
            squares[row] = 0
        for axis in range(len(points)):
            place = places[index, axis]
            for row in range(len(squares)):
                squares[row] += (points[axis, row] - place) ** 2
        region = float(regions[index])
        for row in range(len(squares)):
            found[0, row] = region if squares[row] < found[1, row] else found[0, row]
            found[1, row] = min(found[1, row], squares[row])
