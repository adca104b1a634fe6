"""Smooth changes to sequences of commands (T, U), among which the best are kept."""

from functools import cache
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.planner.control.risks import Surroundings
from raycmax.planner.outcomes.feedback import Feedback
from raycmax.planner.outcomes.motion import Rollouts


class _Constants(NamedTuple):
    shapes: int = 4096
    length: int = 64
    """The changes are drawn from so many, each of so many steps."""
    sizes: tuple[float, float] = (0.03, 1.2)
    widths: tuple[float, float] = (1.5, 16.0)
    """The least and the most, of a change's size and of the steps over which it varies."""
    hurries: tuple[float, ...] = (1.1, 1.4)
    """The paces at which a plan is tried too. Random changes seldom speed one up without spoiling it."""
    elites: tuple[int, ...] = (2, 4, 8, 16)
    """The numbers of the best whose means are tried next."""


SAMPLING = _Constants()


class Situation(NamedTuple):
    """Where rollouts start, and what may be spent on them."""

    state: Floats
    memory: Array
    horizon: int
    effort: float = 1.0
    """The share of the usual samples."""
    deadline: float = np.inf

    def roll(self, around: Surroundings, commands: Floats, feedback: Feedback | None = None) -> Rollouts:
        return around.outcomes.motion.roll(
            around.model, self.state, self.memory, commands, feedback, self.deadline
        )


@cache
def _shapes(controls: int) -> Floats:
    """(length, shapes, U). Most are confined to one stretch, and many to some of the controls."""
    rng, times, count = np.random.default_rng(0), np.arange(SAMPLING.length), SAMPLING.shapes
    sizes, widths = (
        np.exp(rng.uniform(np.log(low), np.log(high), count))
        for low, high in (SAMPLING.sizes, SAMPLING.widths)
    )
    frequencies = np.fft.rfftfreq(2 * SAMPLING.length)[:, None, None] * widths[:, None]
    spectra = np.fft.rfft(rng.normal(size=(2 * SAMPLING.length, count, controls)), axis=0)
    noise = np.fft.irfft(spectra * np.exp(-8 * frequencies**2), axis=0)
    noise = (noise / np.sqrt(np.square(noise).mean(axis=0)))[: SAMPLING.length]
    centres, reach = (
        SAMPLING.length / 2 * rng.random(count) ** 2,
        widths * rng.choice([1.0, 2.0, 100.0], count),
    )
    windows = np.exp(-np.square((times[:, None] - centres) / reach) / 2)
    chosen = (rng.random((count, controls)) < 0.5) | (
        rng.integers(controls, size=(count, 1)) == np.arange(controls)
    )
    return np.asarray(noise * (sizes * windows)[..., None] * chosen)


def varied(commands: Floats, count: int, rng: np.random.Generator) -> Floats:
    """(T, U), or (T, count, U) -> (T, count, U), in opposite pairs."""
    steps, shapes = len(commands), _shapes(commands.shape[-1])
    first = rng.integers(SAMPLING.shapes - count)
    # Over a long plan, the stretch in which most changes lie is spread over all of it.
    times = np.arange(steps) if steps <= SAMPLING.length else np.arange(steps) * SAMPLING.length // steps // 2
    changes = shapes[times, first : first + (count + 1) // 2]
    changes = np.concatenate([changes, -changes], axis=1)[:, :count]
    return np.asarray((commands.reshape(steps, -1, commands.shape[-1]) + changes).clip(-1, 1))


def switched(commands: Floats, count: int, rng: np.random.Generator) -> Floats:
    """(T, U) -> (T, count, U), each of which holds a command of its own from some step in the first half."""
    own = rng.uniform(-1.2, 1.2, (count, commands.shape[1])).clip(-1, 1)
    before = np.arange(len(commands))[:, None, None] < rng.integers(len(commands) // 2, size=(count, 1))
    return np.where(before, commands[:, None], own)


def hurried(commands: Floats, trim: Floats) -> Floats:
    """(T, U) -> (T, N, U) that go the same way sooner, if they command speeds or if they command forces."""
    times, rates = np.arange(len(commands) + 1), np.array(SAMPLING.hurries)
    sums = np.vstack([0 * trim, (commands - trim).cumsum(axis=0)])
    speeds = np.diff([np.interp(np.outer(times, rates), times, each) for each in sums.T], axis=1)
    return np.asarray(trim + np.concatenate([speeds, speeds * rates], axis=2).transpose(1, 2, 0)).clip(-1, 1)


def recombined(start: Floats, tried: Floats, scores: Floats) -> Floats:
    """(T, U), (T, B, U), (B,) -> (T, N, U) means of the best. Changes to different stretches add up."""
    order = np.argsort(scores, kind="stable")[: max(SAMPLING.elites)]
    counts = np.minimum(SAMPLING.elites, len(order))
    means = tried[:, order].cumsum(axis=1)[:, counts - 1] / counts[:, None]
    further = [(start[:, None] + share * (means - start[:, None])).clip(-1, 1) for share in (2, 4)]
    return np.concatenate([means, *further], axis=1)


def fitted_to(commands: Floats, steps: int) -> Floats:
    """(T, U) -> (steps, U), cut short or with its last command held."""
    return commands[np.minimum(np.arange(steps), len(commands) - 1)]


def smoothed(commands: Floats, last: Floats) -> Floats:
    """(T, U), and the command (U,) before them."""
    padded = np.vstack([last, commands, commands[-1]])
    return np.asarray((padded[:-2] + 2 * commands + padded[2:]) / 4)
