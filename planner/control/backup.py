"""The shield for continuous controls: a command is sent only with a way to stop after it."""

from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.planner.control.pricing import Pricing, roughness
from raycmax.planner.control.sampling import fitted_to, varied
from raycmax.planner.outcomes.feedback import Feedback
from raycmax.planner.search.plan import Plan


class _Constants(NamedTuple):
    samples: int = 64
    shares: tuple[float, ...] = (1.0, 1.0, 0.7, 0.35, 0.0)
    """Of the way from the last backup's next command to the one that is wanted. A blend does not chatter."""
    patience: float = 1.4
    """A backup may take so many times the plan's horizon."""
    resting: float = 0.2
    """In typical moves. So slow a robot counts as stopped."""
    crash: float = 1000.0
    unstopped: float = 100.0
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
    plan: Plan,
    backup: Floats,
    steps: int,
    rng: np.random.Generator,
) -> Guarded:
    """As much of the `plan`'s (T, U) first command as leaves a way to stop. `backup` is the last such way's rest."""
    outcomes, count = pricing.outcomes, BACKUP.samples
    body, steps = outcomes.body, int(BACKUP.patience * steps)
    wanted, backup, times = fitted_to(plan.actions, steps), fitted_to(backup, steps), np.arange(steps)
    assert body.steering is not None
    later, steers = backup[np.maximum(times - 1, 0)], np.outer(body.steering[0], body.steering[0])
    eased = [
        wanted[0] + (body.trim - wanted[0]) * np.minimum(times / (share * steps), 1)[:, None]
        for share in (0.5, 0.85)
    ]
    trim = np.broadcast_to(body.trim, wanted.shape)
    # Each is a way to slow down, its share of the brake's feedback, and whether it steers along the plan.
    ways = [
        (backup, 0, 0),
        (later, 0, 0),
        (backup, 0, 1),
        (later, 0, 1),
        (eased[0], 0, 1),
        (eased[1], 0, 1),
        (trim, 0.7, 1),
        (trim, 2, 1),
    ]
    seeds = np.stack([way + follows * (wanted - way) @ steers for way, _, follows in ways], axis=1)
    kinds, shares = np.arange(count) % len(ways), np.resize(BACKUP.shares, count)
    commands, plain = varied(seeds[:, kinds], count, rng), 2 * len(ways)
    commands[:, :plain], shares[:plain] = seeds[:, kinds[:plain]], np.repeat([0.0, 1.0], len(ways))
    commands[0] = backup[0] + shares[:, None] * (wanted[0] - backup[0])
    braking, following = np.array([way[1:] for way in ways], float)[kinds].T
    feedback = Feedback(
        plan.states, plan.actions, following * bool(body.turned), braking * (times[:, None] > 0)
    )
    rollouts = outcomes.motion.roll(pricing.model, state, memory, commands, feedback)
    commands = rollouts.commands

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
    prices += BACKUP.promptness * (speeds + roughness(commands, wanted[[0, 0]])).sum(axis=0)
    best = int(prices.argmin())
    return Guarded(commands[:, best].copy(), float(shares[best]))
