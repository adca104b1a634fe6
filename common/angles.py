"""Angles in radians."""

import math

import numpy as np
from numpy.typing import ArrayLike

from raycmax.common.arrays import Floats


def short_way(angles: ArrayLike) -> Floats:
    """The same directions, from −π to below π."""
    return np.asarray(np.add(angles, math.pi) % math.tau - math.pi)
