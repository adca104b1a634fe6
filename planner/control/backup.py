"""The shield for continuous controls: a command is sent together with a way to stop after it."""

import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.control.pricing import Pricing, roughness
from raycmax.planner.control.risks import RISKS
from raycmax.planner.control.sampling import Situation, fitted_to, varied
from raycmax.planner.model.body import Body
from raycmax.planner.outcomes.feedback import Feedback
from raycmax.planner.outcomes.motion import OutOfTime, Rollouts
from raycmax.planner.search.plan import Plan


class _Constants(NamedTuple):
    samples: int = 64
    shares: tuple[float, ...] = (1.0, 1.0, 0.7, 0.35, 0.0)
    """Of the way from the last backup's next command to the one that is wanted. A blend does not chatter."""
    patience: float = 1.4
    """A backup may take so many times the plan's horizon."""
    easing: tuple[float, float] = (0.5, 0.85)
    """The shares of that over which a gentle one lets go of the controls."""
    handing: tuple[float, ...] = (0.15, 0.3, 0.5)
    """And over which another hands over from the plan to the brake."""
    braking: tuple[float, float] = (0.7, 2.0)
    """The shares of the body's feedback with which a firm one brakes."""
    resting: float = 0.2
    """In typical moves. So slow a robot counts as stopped."""
    crash: float = 1000.0
    unstopped: float = 100.0
    """For each typical move of speed that is left at the end."""
    collision: float = 40.0
    after_goal: float = 0.05
    """What dangers count for beyond a goal that is surely reached, since a robot may roll on. Beyond one that
    may be missed they count in full. Urgency takes both away, for a goal that cannot be reached otherwise."""
    cornered: float = 0.8
    """For an end that has no room ahead."""
    yielding: float = 15.0
    """For giving up the wanted command altogether. These prices compare with a nearness of 1. With less, the
    shield chatters, and a sudden lift in a bend spins a car."""
    promptness: float = 0.01
    """For each typical move of the way to a stop, which keeps a backup short when nothing else presses."""
    rough: float = 2.0
    """For its roughness. A backup that begins with a jolt would upset the robot that it is to save."""


BACKUP = _Constants()


def guard(pricing: Pricing, now: Situation, plan: Plan, held: Plan, rng: np.random.Generator) -> Plan:
    """As much of the `plan`'s first command as leaves a way to stop, and that way. `held` is the last one's
    rest.

    Its `source` is "backup" if the command had to be changed.
    """
    found, danger = _best_stop(pricing, now, plan.actions[0], plan, held, rng)
    if found.source and len(held.states) > 1 and time.perf_counter() < now.deadline:
        # Before the command is changed, it gets a second chance along the path that is known to be safe.
        with suppress(OutOfTime):
            other, less = _best_stop(pricing, now, plan.actions[0], held, held, rng)
            return other if less < danger else found
    return found


def _best_stop(
    pricing: Pricing, now: Situation, command: Floats, plan: Plan, held: Plan, rng: np.random.Generator
) -> tuple[Plan, float]:
    """Among those that begin with more or less of the `command`, and mostly steer along the `plan`."""
    around, steps = pricing.around, int(BACKUP.patience * now.horizon)
    wanted, backup = fitted_to(plan.actions, steps), fitted_to(held.actions, steps)
    wanted[0] = command
    seeds, braking, following = _ways_to_stop(around.outcomes.body, wanted, backup)
    count, plain = max(int(now.effort * BACKUP.samples), 3 * len(following)), 2 * len(following)
    kinds, shares = np.arange(count) % len(following), np.resize(BACKUP.shares, count)
    commands = varied(seeds[:, kinds], count, rng)
    commands[:, :plain], shares[:plain] = seeds[:, kinds[:plain]], np.repeat([0.0, 1.0], len(following))
    commands[0] = backup[0] + shares[:, None] * (wanted[0] - backup[0])
    # A robot without a heading has no path to steer along, and is regulated back to the last backup.
    path = plan if around.outcomes.body.turned else held
    feedback = Feedback(
        path.states,
        path.actions[: len(path.states) - 1],
        following[kinds],
        braking[:, kinds],
    )
    rollouts = now.roll(around, commands, feedback)
    speeds = around.outcomes.body.speed(rollouts.moves)
    dangers = _dangers(pricing, rollouts, speeds) + BACKUP.yielding * (1 - shares)
    # Only danger changes the command. Comfort chooses among the ways to stop after it.
    jolts = roughness(rollouts.commands, np.array([command] * 2))
    discomfort = (BACKUP.promptness * speeds + BACKUP.rough * jolts).sum(axis=0)
    best = int(np.where(shares == shares[dangers.argmin()], dangers + discomfort, np.inf).argmin())
    states, commands = rollouts.states[:, best].copy(), rollouts.commands[:, best].copy()
    source = "" if shares[best] == 1 else "backup"
    return Plan(states, commands, np.zeros(len(states)), False, source), float(dangers[best])


def _ways_to_stop(body: Body, wanted: Floats, backup: Floats) -> tuple[Floats, Floats, Floats]:
    """(T, U) twice -> N ways (T, N, U), the brake's shares (T, N) in them, and which follow the plan."""
    times, steers = np.arange(len(wanted)), np.outer(body.steering[0], body.steering[0])
    kept = [backup, backup[np.maximum(times - 1, 0)]]
    eased = np.minimum(times / np.multiply(BACKUP.easing, len(times))[:, None], 1)[..., None]
    late = np.minimum(times / np.multiply(BACKUP.handing, len(times))[:, None], 1) ** 2
    along = [
        *kept,
        *(wanted[0] + (body.trim - wanted[0]) * eased),
        *(wanted + (body.trim - wanted) * late[..., None]),
        *[body.trim + 0 * wanted] * 2,
    ]
    seeds = np.stack([*kept, *(way + (wanted - way) @ steers for way in along)], axis=1)
    braking = np.vstack([late, np.outer(BACKUP.braking, times > 0)]).T
    following = np.where(np.arange(seeds.shape[1]) >= len(kept), 1.0, 0.0)
    return seeds, np.pad(braking, ((0, 0), (len(following) - braking.shape[1], 0))), following


def _dangers(pricing: Pricing, rollouts: Rollouts, speeds: Floats) -> Floats:
    """(B,), given the steps' `speeds` (T, B)."""
    body = pricing.around.outcomes.body
    risks = pricing.around.risks(rollouts, RISKS.backup)
    arrived = pricing.estimate(rollouts.states)[1]
    sure = pricing.surely_arrived(rollouts.states, arrived, risks)
    arrived, sure = np.logical_or.accumulate([arrived, sure], axis=1)
    counts = np.where(arrived, np.where(sure, BACKUP.after_goal, 1.0) / pricing.urgency**2, 1.0)
    crashed = np.maximum.accumulate(risks.crashes * counts[:-1], axis=0)
    dangers = ((risks.nearness + BACKUP.collision * risks.collisions) * counts[:-1]).sum(axis=0)
    # The later and the slower a crash that cannot be helped, the better.
    impacts = speeds[crashed.argmax(axis=0), np.arange(len(dangers))]
    dangers += BACKUP.crash * (crashed[-1] * (1 + impacts) + crashed.mean(axis=0))
    dangers += (
        BACKUP.unstopped * (speeds[-3:].mean(axis=0) - BACKUP.resting - body.slowest).clip(0) * counts[-1]
    )
    return np.asarray(dangers + BACKUP.cornered * pricing.cornered(rollouts.states[-1]) * counts[-1])
