"""What noise does to an action, pooled over all states.

Much real noise makes an action do what the model says another one does: a move veers, or nothing moves.
Learning those shares once tells what to expect of pairs that were never tried, and keeps one unlucky
sample from condemning a pair. A pair that the shares do not explain is valued by its own outcomes.
"""

import math

import numpy as np

from raycmax.common.arrays import Array, Floats, compiled
from raycmax.common.saving import Saved
from raycmax.planner.experience.pairs import Experience

_TYPICAL_ODDS = 9.0
"""That a pair behaves like the others, before it is tried."""
_CONCENTRATION = 0.3
"""Of the outcomes of a pair that does not: few and repeated."""
_POOLED_TRIES = 30.0
"""How many of a pair's own tries the pooled shares are worth at most."""
_PRIOR_TRIES = 4.0
_FRUITLESS_TRIES = 15
"""A pair that fails this often is blocked. Bumps would otherwise come to explain themselves, as noise."""


def is_noisy(experience: Experience, flickers: int) -> bool:
    """One or two pairs that did something new are a change. More, or one that keeps flipping, are noise.

    Stalls that come and go may be obstacles that move between trips, unless some did so within one.
    """
    if experience.contradictions < 3:
        return False
    outcomes = experience.pairs["weights"] > 0
    if flickers < 2:
        outcomes &= ~experience.pairs["resembles"][..., -1] | experience.pairs["falls"]
    mixed = outcomes.sum(axis=1) > 1
    return bool(mixed.sum() >= 3 or (experience.pairs["flips"][mixed] >= 3).any())


class Confusion(Saved):
    saved = ("shares", "tries")

    def __init__(self, actions: int) -> None:
        self.shares = 0.7 * np.eye(actions, actions + 2) + 0.3 / (actions + 2)
        """(A, A + 2): how often an action acts as each action, as standing still, or as none of them."""
        self.tries = np.full(actions, _PRIOR_TRIES)
        """(A,) how many tries each row of those rests on."""

    def fit(self, experience: Experience) -> tuple[Floats, Floats]:
        """One step of expectation-maximisation. Returns for each pair (N,) the chance that it is typical,
        and the weight of the pooled shares beside its own outcomes."""
        pairs = experience.pairs
        counts, typical = _assign(self.shares, pairs["action"], pairs["weights"], pairs["resembles"])
        # Actions that were seldom tried lean on how often the others went right.
        own = (np.trace(counts) + 1) / (counts.sum() + 2)
        counts += _PRIOR_TRIES * (own * np.eye(*counts.shape) + (1 - own) / counts.shape[1])
        self.tries = counts.sum(axis=1)
        self.shares = counts / self.tries[:, None]
        return typical, typical * _POOLED_TRIES / (_POOLED_TRIES + pairs["weights"].sum(axis=1))


@compiled
def _assign(shares: Floats, actions: Array, weights: Array, resembles: Array) -> tuple[Floats, Floats]:
    counts, typical = np.zeros(shares.shape), np.empty(len(actions))
    other = shares.shape[1] - 1
    explained = np.empty(weights.shape[1])
    for pair, action in enumerate(actions):
        # The odds of the pooled shares against a Chinese-restaurant process of the pair's own.
        log_odds, total = math.log(_TYPICAL_ODDS), 0.0
        for slot in range(weights.shape[1]):
            weight, explained[slot] = weights[pair, slot], 0.0
            if weight > 0:
                for like in range(other):
                    explained[slot] += shares[action, like] * resembles[pair, slot, like]
                chance = explained[slot] or shares[action, other] / other
                log_odds += (
                    weight * math.log(chance) - math.log(_CONCENTRATION / other) - math.lgamma(max(weight, 1))
                )
                total += weight
        log_odds += math.lgamma(_CONCENTRATION + total) - math.lgamma(_CONCENTRATION)
        typical[pair] = 1 / (1 + math.exp(-max(log_odds, -50)))
        worked = False
        for slot in range(weights.shape[1]):
            worked |= weights[pair, slot] > 0 and resembles[pair, slot, action]
        if total > _FRUITLESS_TRIES and not worked:
            typical[pair] = 0
        for slot in range(weights.shape[1]):
            weight = typical[pair] * weights[pair, slot]
            if explained[slot] == 0:
                counts[action, other] += weight
            else:
                for like in range(other):
                    counts[action, like] += (
                        weight * shares[action, like] * resembles[pair, slot, like] / explained[slot]
                    )
    return counts, typical
