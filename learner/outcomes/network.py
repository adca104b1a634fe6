"""Fits the network of a `Motion`. Adam shapes the hidden layers, and ridge regression sets the rest at once."""

from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.common.background import pause
from raycmax.planner.outcomes.motion import Network


class _Constants(NamedTuple):
    units: int = 32
    batch: int = 96
    rate: float = 4e-3
    decay: float = 2e-4
    """Of the weights, at each update."""
    ridges: tuple[float, ...] = (1e-3, 1e-2, 0.1, 1.0, 10.0, 1000.0)
    """Each output takes the one with which it would best predict steps that were left out."""
    least_ridge: float = 1.0
    """Divided by the number of steps. A few that are much alike would be fitted by chance."""
    hidden_weight: float = 0.5


NETWORK = _Constants()


def new_network(inputs: int, outputs: int, rng: np.random.Generator) -> Network:
    size = NETWORK.units
    first, second = rng.normal(0, 1.2 / inputs**0.5, (inputs, size)), rng.normal(0, size**-0.5, (size, size))
    return Network(
        *(
            each.astype(np.float32)
            for each in (first, second, *np.zeros((1, size, outputs)), np.zeros((inputs, outputs)))
        )
    )


def trained(
    network: Network, inputs: Array, errors: Array, updates: int, rng: np.random.Generator
) -> Network:
    """(N, F), (N, D). Each output counts by its own size, and a wild error counts little."""
    sizes = np.sqrt(np.square(errors).mean(axis=0) + 1e-4).astype(np.float32)
    scaled = network._replace(last=network.last / sizes, linear=network.linear / sizes)
    weights = np.concatenate([each.ravel() for each in scaled])
    gradient, means, squares = np.zeros((3, len(weights)), np.float32)
    own, slopes = _parts(weights, network), _parts(gradient, network)
    for update, rows in enumerate(rng.integers(len(inputs), size=(updates, NETWORK.batch)), 1):
        if update % 8 == 0:
            pause()
        first, second = own.hidden(batch := inputs[rows])
        misses = (second @ own.last + batch @ own.linear - errors[rows] / sizes).clip(-0.5, 0.5)
        late = (misses @ own.last.T) * _slope(second)
        early = (late @ own.second.T) * _slope(first)
        for slope, left, right in zip(
            slopes, (batch, first, second, batch), (early, late, misses, misses), strict=True
        ):
            np.matmul(left.T, right, out=slope)
        means += 0.2 * (gradient - means)
        squares += (gradient * gradient - squares) / update
        # The rate rises and falls again, so that the weights are left settled.
        rate = NETWORK.rate * 2 * min(update, updates + 1 - update) / updates
        weights -= rate * means / (np.sqrt(squares) + 1e-6) + NETWORK.decay * weights
    return own._replace(last=own.last * sizes, linear=own.linear * sizes)


def _slope(squashed: Array) -> Array:
    rest = np.abs(1 - squashed * squashed)
    return np.asarray(rest * np.sqrt(rest))


def _parts(vector: Array, like: Network) -> Network:
    parts = np.split(vector, np.cumsum([each.size for each in like])[:-1])
    return Network(*(part.reshape(each.shape) for part, each in zip(parts, like, strict=True)))


def regressed(network: Network, inputs: Array, errors: Floats) -> Network:
    """With the best last layer and linear map for its hidden layers."""
    features = np.hstack([NETWORK.hidden_weight * network.hidden(inputs)[1], inputs], dtype=np.float64)
    pause()
    values, vectors = np.linalg.eigh(features.T @ features)
    moments, count = vectors.T @ (features.T @ errors), len(errors)
    gains = 1 / (values.clip(0) + np.array(NETWORK.ridges)[:, None] + NETWORK.least_ridge / count)
    left = np.square(errors).sum(axis=0) - (2 * gains - values * gains**2) @ np.square(moments)
    # Generalised cross-validation. Neighbouring steps are alike, so each weight is counted more than once.
    spare = np.maximum(1 - 1.4 * (gains @ values) / count, 1e-3)
    chosen = ((left.clip(0) + 1e-9) / spare[:, None] ** 2).argmin(axis=0)
    last, linear = np.split((vectors @ (gains[chosen].T * moments)).astype(np.float32), [NETWORK.units])
    return network._replace(last=NETWORK.hidden_weight * last, linear=linear)
