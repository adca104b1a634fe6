"""Fits the network of a `Motion`. Adam shapes the hidden layers, and ridge regression sets the rest."""

from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools
from raycmax.common.background import pause
from raycmax.planner.outcomes.motion import Network


class _Constants(NamedTuple):
    units: int = 32
    batch: int = 96
    rate: float = 4e-3
    decay: float = 2e-4
    """Of the weights, at each update."""
    ridges: tuple[float, ...] = (0.005, 0.1, 2.0, 40.0)
    hidden_weight: float = 0.5
    """The hidden units' scale beside the inputs, in the regression."""
    evidence: float = 0.15
    """What a step that is held out counts for. Neighbouring ones are much alike."""
    most_evidence: float = 20.0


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
    network: Network, inputs: Array, errors: Array, counts: Bools, updates: int, rng: np.random.Generator
) -> Network:
    """(N, F), and (N, D) with those that count. Each output counts by its own size, and a wild error counts
    little."""
    sizes = np.sqrt(np.square(errors).mean(axis=0) + 1e-4).astype(np.float32)
    scaled = network._replace(last=network.last / sizes, linear=network.linear / sizes)
    weights = np.concatenate([each.ravel() for each in scaled])
    gradient, means, squares = np.zeros((3, len(weights)), np.float32)
    own, slopes = _parts(weights, network), _parts(gradient, network)
    for update, rows in enumerate(rng.integers(len(inputs), size=(updates, NETWORK.batch)), 1):
        if update % 8 == 0:
            pause()
        first, second = own.hidden(batch := inputs[rows])
        misses = (second @ own.last + batch @ own.linear - errors[rows] / sizes).clip(-0.5, 0.5) * counts[
            rows
        ]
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


def regressed(network: Network, inputs: Array, errors: Array, held: Bools, own: Bools) -> Network:
    """With a last layer and a linear map for its hidden layers, which have not seen the steps that are `held`
    out.

    Those steps weigh several regressions: on an output's `own` (D, F) few inputs, on all, and on the hidden
    units too. So a network is believed only as far as it predicts, and not where it has learned noise by
    heart.
    """
    features = np.hstack([NETWORK.hidden_weight * network.hidden(inputs)[1], inputs])
    parts = [np.hstack([features[rows], errors[rows]], dtype=np.float64) for rows in (~held, held)]
    seen, unseen = (part.T @ part for part in parts)
    size, outputs, ridges = features.shape[1], errors.shape[1], np.array(NETWORK.ridges)
    own, every = np.pad(own, ((0, 0), (NETWORK.units, 0))), np.arange(size)
    # For each set of features and each ridge, the weights without the held steps and with them.
    weights = np.zeros((3, 2, len(ridges), size, outputs))
    sets = [(0, every[mask], [output]) for output, mask in enumerate(own)]
    for kind, columns, fitted in [
        *sets,
        (1, every[NETWORK.units :], range(outputs)),
        (2, every, range(outputs)),
    ]:
        pause()
        grams = np.stack([seen, seen + unseen])[:, None, columns]
        solved = np.linalg.solve(
            grams[..., columns] + ridges[:, None, None] * np.eye(len(columns)),
            grams[..., size + np.array(fitted)],
        )
        weights[kind][..., columns[:, None], fitted] = solved
    trial = weights[:, 0].reshape(-1, size, outputs)
    misses = (trial * (unseen[:size, :size] @ trial - 2 * unseen[:size, size:])).sum(axis=1) + np.diag(
        unseen
    )[size:]
    misses = misses.clip(0) + 1e-9
    shares = (misses.min(axis=0) / misses) ** min(NETWORK.evidence * held.sum() + 1, NETWORK.most_evidence)
    mean = (weights[:, 1].reshape(trial.shape) * shares[:, None]).sum(axis=0) / shares.sum(axis=0)
    last, linear = np.split(mean.astype(np.float32), [NETWORK.units])
    return network._replace(last=NETWORK.hidden_weight * last, linear=linear)
