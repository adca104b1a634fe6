"""What noise does to an action, pooled over all states.

Much real noise makes an action do what the model says another one does: a move veers, or nothing moves.
Learning those shares once tells what to expect of pairs that were never tried, and keeps one unlucky
sample from condemning a pair. A pair that the shares do not explain is valued by its own outcomes.
"""

import math
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, compiled
from raycmax.planner.experience.pairs import Experience
from raycmax.planner.outcomes.table import Noise


class _Constants(NamedTuple):
    typical_odds: float = 9.0
    """That a pair behaves like the others, before it is tried."""
    concentration: float = 0.3
    """Of the outcomes of a pair that does not: few and repeated."""
    pooled_tries: float = 30.0
    """How many of a pair's own tries the pooled shares are worth at most."""
    prior_tries: float = 4.0
    """An action that was seldom tried leans this much on how often the others went right."""
    fruitless_tries: int = 15
    """A pair that fails this often is blocked. Bumps would otherwise come to explain themselves, as noise."""


NOISE = _Constants()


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


def fit_noise(
    experience: Experience, shares: Floats | None, others: Floats | None = None
) -> tuple[Noise, Bools]:
    """One step of expectation-maximisation. Also returns which pairs (P,) the pooled shares explain.

    The shares lean on those of the `others` (N, A, A + 2).
    """
    pairs, actions = experience.pairs, experience.space.actions
    shares = 0.7 * np.eye(actions, actions + 2) + 0.3 / (actions + 2) if shares is None else shares
    # Another robot tells only of what it does not put down to its own noise.
    heard = pairs["robot"] != 0
    counts, typical = _assign(shares, pairs["action"], pairs["weights"] * ~heard[:, None], pairs["resembles"])
    typical[heard] = pairs["resembles"][heard, pairs["latest"][heard], pairs["action"][heard]]
    if others is not None:
        counts += NOISE.pooled_tries * others.mean(axis=0)
    own = (np.trace(counts) + 1) / (counts.sum() + 2)
    counts += NOISE.prior_tries * (own * np.eye(*counts.shape) + (1 - own) / counts.shape[1])
    tries = counts.sum(axis=1)
    pooled = typical * NOISE.pooled_tries / (NOISE.pooled_tries + pairs["weights"].sum(axis=1))
    return noise_of(experience, counts / tries[:, None], tries, pooled), typical > 0.5


def noise_of(experience: Experience, shares: Floats, tries: Floats, pooled: Floats) -> Noise:
    outcomes = (
        experience.pairs[name].copy() for name in ("weights", "next_states", "costs", "falls", "bumps")
    )
    return Noise(shares, tries, pooled, *outcomes)


@compiled
def _assign(shares: Floats, actions: Array, weights: Array, resembles: Array) -> tuple[Floats, Floats]:
    counts, typical = np.zeros(shares.shape), np.empty(len(actions))
    other = shares.shape[1] - 1
    explained = np.empty(weights.shape[1])
    for pair, action in enumerate(actions):
        # The odds of the pooled shares against a Chinese-restaurant process of the pair's own.
        log_odds, total = math.log(NOISE.typical_odds), 0.0
        for slot in range(weights.shape[1]):
            weight, explained[slot] = weights[pair, slot], 0.0
            if weight > 0:
                for like in range(other):
                    explained[slot] += shares[action, like] * resembles[pair, slot, like]
                chance = explained[slot] or shares[action, other] / other
                log_odds += (
                    weight * math.log(chance)
                    - math.log(NOISE.concentration / other)
                    - math.lgamma(max(weight, 1))
                )
                total += weight
        log_odds += math.lgamma(NOISE.concentration + total) - math.lgamma(NOISE.concentration)
        typical[pair] = 1 / (1 + math.exp(-max(log_odds, -50)))
        worked = False
        for slot in range(weights.shape[1]):
            worked |= weights[pair, slot] > 0 and resembles[pair, slot, action]
        if total > NOISE.fruitless_tries and not worked:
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
