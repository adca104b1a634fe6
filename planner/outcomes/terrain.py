"""Places in which the robot moves by other laws, such as mud or a draught. They are in typical moves."""

from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats, Ints, compiled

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
        return _nearest(np.ascontiguousarray(places.T), self.places, self.regions)

    def correct(self, places: Floats, inputs: Array, errors: Array) -> None:
        """(B, W), (B, F), and (B, D) the errors of ordinary ground, which are changed."""
        regions = self.regions_at(places)
        for region in range(regions.max() + 1):
            np.copyto(errors, inputs @ self.laws[region], where=(regions == region)[:, None])


def warm_up() -> None:
    """Compile what only a robot that meets such a place would reach."""
    _nearest(np.zeros((2, 2)), np.zeros((2, 2)), np.zeros(2, np.int64))


@compiled
def _nearest(points: Floats, places: Floats, regions: Ints) -> Ints:
    """(W, B), whose inner loops run along B for vector instructions."""
    count = points.shape[1]
    least, found, squares = np.full(count, REACH**2), np.full(count, -1), np.empty(count)
    for index in range(len(places)):
        squares[:] = 0
        for axis in range(len(points)):
            for row in range(count):
                squares[row] += (points[axis, row] - places[index, axis]) ** 2
        for row in range(count):
            found[row] = regions[index] if squares[row] < least[row] else found[row]
            least[row] = min(least[row], squares[row])
    return found
