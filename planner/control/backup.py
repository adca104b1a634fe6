"""The shield for continuous controls: a command is sent only with a way to stop after it."""

from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.planner.control.pricing import Pricing, roughness
from raycmax.planner.control.sampling import fitted_to, varied


class _Constants(NamedTuple):
    samples: int = 64
    shares: tuple[float, ...] = (1.0, 1.0, 0.7, 0.35, 0.0)
    """Of the way from the last backup's next command to the one that is wanted. A blend does not chatter."""
    resting: float = 0.2
    """In typical moves. So slow a robot counts as stopped."""
    crash: float = 1000.0
    unstopped: float = 10.0
    """For each typical move of speed that is left at the end."""
    collision: float = 10.0
    yielding: float = 1.0
    """For giving up the wanted command altogether. These prices compare with that of a tube which is not clear."""
    promptness: float = 0.01
    """For each typical move of the way to a stop, which keeps a backup short when nothing else presses."""


BACKUP = _Constants()


class Guarded(NamedTuple):
    commands: Floats
    """(T, U) the one to send, and the backup after it."""
    share: float
    """1 if that is the one that was wanted."""


def guard(
    pricing: Pricing,
    state: Floats,
    memory: Array,
    plan: Floats,
    backup: Floats,
    steps: int,
    rng: np.random.Generator,
) -> Guarded:
    """As much of the `plan`'s (T, U) first command as leaves a way to stop. `backup` is the last such way's rest."""
    outcomes, count = pricing.outcomes, BACKUP.samples
    body, plan, backup = outcomes.body, fitted_to(plan, steps), fitted_to(backup, steps)
    assert body.brake is not None
    # The controls that do not brake, such as steering, go on as planned.
    braked = np.linalg.pinv(body.brake) @ body.brake
    steered, later = (
        plan - (plan - body.trim) @ braked,
        fitted_to(backup[np.maximum(np.arange(steps) - 1, 0)], steps),
    )
    slower = steered[(np.arange(steps) * (1 - np.arange(steps) / steps / 2)).astype(int)]
    mixed = steered + (later - body.trim) @ braked
    seeds, feedback = (
        np.stack([backup, later, mixed, steered, slower, slower, steered, later], axis=1),
        np.array([0, 0, 0, 1, 1, 3, 3, 0.5]),
    )
    kinds, shares = np.arange(count) % len(feedback), np.resize(BACKUP.shares, count)
    commands, plain = varied(seeds[:, kinds], count, rng), 2 * len(feedback)
    commands[:, :plain], shares[:plain] = seeds[:, kinds[:plain]], np.repeat([0.0, 1.0], len(feedback))
    commands[0] = backup[0] + shares[:, None] * (plan[0] - backup[0])
    braking = feedback[kinds] * (np.arange(steps)[:, None] >= (shares > 0))
    rollouts = outcomes.motion.roll(pricing.model, state, memory, commands, braking)

    risks, speeds = pricing.risks(rollouts, planned=False), body.speed(rollouts.moves)
    # A plan that reaches the goal ends there, and so does its backup.
    counts = ~np.logical_or.accumulate(pricing.values(rollouts.states)[1], axis=0)
    crashed = np.logical_or.accumulate(risks.crashes & counts[:-1], axis=0)
    prices = (risks.nearness + BACKUP.collision * risks.collisions) * counts[:-1]
    prices = prices.sum(axis=0) + BACKUP.crash * (crashed[-1] + crashed.mean(axis=0))
    # The slower a crash that cannot be helped, the better.
    prices += BACKUP.crash * crashed[-1] * speeds[crashed.argmax(axis=0), range(count)]
    prices += BACKUP.unstopped * (speeds[-3:].mean(axis=0) - BACKUP.resting).clip(0) * counts[-1]
    prices += BACKUP.yielding * (1 - shares)
    prices += BACKUP.promptness * (speeds + roughness(commands, commands[:2, 0] * 0 + plan[0])).sum(axis=0)
    best = int(prices.argmin())
    return Guarded(commands[:, best].copy(), float(shares[best]))
