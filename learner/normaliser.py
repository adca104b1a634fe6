"""Running mean and spread of a network's input."""

import numpy as np

from raycmax.common.arrays import Array
from raycmax.common.saving import Saved


class Normaliser(Saved):
    """Standardises (B, F) inputs, and clips them to ± `limit`."""

    saved = ("count", "mean", "squares")

    def __init__(self, size: int, least_spread: float = 0.01, limit: float = 5.0) -> None:
        self.least_spread, self.limit = least_spread, limit
        self.count = 0
        self.mean = np.zeros(size)
        self.squares = np.zeros(size)
        """Summed squared deviations from the mean."""

    def update(self, batch: Array) -> None:
        """Merge the moments of a batch (B, F)."""
        if not len(batch):
            return
        mean = batch.mean(axis=0, dtype=np.float64)
        deviations, shift, count = batch - mean, mean - self.mean, self.count + len(batch)
        between = shift**2 * (self.count * len(batch) / count)
        self.squares = self.squares + np.einsum("bf,bf->f", deviations, deviations) + between
        self.mean = self.mean + shift * (len(batch) / count)
        self.count = count

    @property
    def spread(self) -> Array:
        if not self.count:
            return np.ones_like(self.mean)
        return np.asarray(np.maximum(np.sqrt(self.squares / self.count), self.least_spread))

    def __call__(self, batch: Array) -> Array:
        standard = (batch - self.mean.astype(np.float32)) / self.spread.astype(np.float32)
        return np.asarray(np.clip(standard, -self.limit, self.limit), np.float32)
