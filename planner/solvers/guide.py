"""The value residual of the default agent, as searches read it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.search.values import Residual

_WAVELENGTHS = 12.0, 120.0
"""In steps."""


def describe(model: CheckedModel, states: Floats, goals: Floats, heuristic: Floats) -> Array:
    """(B, D), (B, G), (B,) -> (B, F) float32: the model's features, h, and the way to the goal.

    The state and the goal come last, in steps, for `Waves`.
    """
    space, shared = model.space, min(states.shape[1], goals.shape[1])
    aims = np.zeros_like(states)
    aims[:, :shared] = goals[:, :shared]
    way = (space.difference(aims, states) / space.scales)[:, :shared]
    way /= 1 + np.sqrt(np.einsum("bg,bg->b", way, way))[:, None]
    known = np.where(heuristic < np.inf, heuristic, 0)[:, None]
    places = (space.embed(points, space.scales) for points in (states, aims))
    return np.concatenate([model.features(states, goals), known, way, *places], axis=1, dtype=np.float32)


@dataclass(frozen=True)
class Waves:
    """Random Fourier features of the state and the goal. Without them a small network blurs every wall."""

    frequencies: Array
    """(E, W) in radians a step."""
    phases: Array
    """(W,)"""

    @classmethod
    def drawn(cls, axes: int, count: int, rng: np.random.Generator) -> Self:
        directions = rng.normal(size=(axes, count))
        lengths = np.geomspace(*_WAVELENGTHS, count) * np.linalg.norm(directions, axis=0)
        phases = rng.uniform(0, 2 * np.pi, count)
        return cls((2 * np.pi * directions / lengths).astype(np.float32), phases.astype(np.float32))

    def __call__(self, described: Array) -> Array:
        """(B, F) from `describe` -> (B, F + 2 W), the network's inputs."""
        if not len(self.phases):
            return described
        axes = len(self.frequencies)
        angles = described[:, -2 * axes :].reshape(-1, axes) @ self.frequencies + self.phases
        return np.concatenate([described, np.sin(angles).reshape(len(described), -1)], axis=1)


@dataclass(frozen=True)
class Guide(Residual):
    waves: Waves
    ceiling: float
    """The largest target that it was fitted to."""


def learned_residuals(
    part: Residual, model: CheckedModel, states: Floats, goals: Floats, heuristic: Floats, clip: float
) -> Floats:
    """(B,) bounded, and 0 for a NaN, so that no network can make a way look impossible."""
    if isinstance(part, Guide):
        outputs = part.cost_scale * part.network(part.waves(describe(model, states, goals, heuristic)))
        clip = part.ceiling
    else:
        outputs = part.residuals(model, states, goals)
    return np.asarray(np.fmin(np.fmax(outputs[:, 0], 0), clip), np.float64)
