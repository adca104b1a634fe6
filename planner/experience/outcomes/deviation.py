"""How far a move is likely to end from its prediction, after all corrections. Lengths are in typical steps.

Some errors cannot be learned, such as those of a shoved block, and others have not been yet. A plan does
better to avoid such moves where it can.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import nnls

from raycmax.common.arrays import Floats
from raycmax.planner.experience.outcomes.dynamics import Moves

_NEGLIGIBLE = 0.02
_PRIOR_STEPS = 1.0
"""As if each feature had been seen this often without an error."""
_FEW_STEPS = 10
"""A spread that rests on no more than these is doubled, as they may have missed the larger errors."""


def _sizes(pairs: Moves) -> Floats:
    return np.hstack([abs(pairs.moves), abs(pairs.moves - pairs.drifts), abs(pairs.drifts)])


@dataclass(frozen=True)
class Deviation:
    """It grows with how far each axis moves. What all moves share, such as a sensor's noise, is left out."""

    weights: Floats
    usual: float
    """That of the median real step. Charging for it would only make the heuristic too low everywhere."""
    spread: Floats
    """(D,) a standard deviation over all moves. Unlike a median, it is not 0 where most moves are exact."""

    def __call__(self, pairs: Moves) -> Floats:
        """(N,) what exceeds the usual."""
        return np.asarray(np.maximum(_sizes(pairs) @ self.weights - self.usual, 0))

    @classmethod
    def fit(cls, pairs: Moves, misses: Floats) -> Self | None:
        """`misses` (N, D) are those on steps that were left out of the corrections' fits."""
        sizes = _sizes(pairs)
        prior = np.sqrt(_PRIOR_STEPS) * np.eye(sizes.shape[1], sizes.shape[1] + 1)
        features = np.vstack([np.column_stack([sizes, np.ones(len(sizes))]), prior])
        weights = nnls(features, np.append(np.linalg.norm(misses, axis=1), np.zeros(len(prior))))[0][:-1]
        spread = np.sqrt(np.pi / 2) * np.abs(misses).mean(axis=0) * (1 + _FEW_STEPS / len(misses))
        fitted = sizes @ weights
        return cls(weights, float(np.median(fitted)), spread) if fitted.max() > _NEGLIGIBLE else None
