"""Random streams for drawing a world's instance."""

from numbers import Integral

import numpy as np

from raycmax.common.errors import InputError


def generator(seed: int, purpose: str) -> np.random.Generator:
    """A stream of its own for each purpose, so that adding ice, say, does not move the start."""
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"setting seed = {seed!r}: it should be a whole number, 0 or more")
    return np.random.default_rng([int(seed), *purpose.encode()])
