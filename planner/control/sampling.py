"""Smooth changes to sequences of commands (T, U), among which the best are kept."""

from functools import cache
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Floats


class _Constants(NamedTuple):
    shapes: int = 4096
    length: int = 64
    """The changes are drawn from so many, each of so many steps."""
    sizes: tuple[float, float] = (0.03, 1.2)
    widths: tuple[float, float] = (1.5, 16.0)
    """The least and the most, of a change's size and of the steps over which it varies."""
    elites: tuple[int, ...] = (2, 4, 8, 16)


SAMPLING = _Constants()


@cache
def _shapes(controls: int) -> Floats:
    """(length, shapes, U). Most are confined to one stretch, and many to some of the controls."""
    rng, times, count = np.random.default_rng(0), np.arange(SAMPLING.length), SAMPLING.shapes
    sizes, widths = (np.exp(rng.uniform(*np.log(each), count)) for each in (SAMPLING.sizes, SAMPLING.widths))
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
    times = np.arange(steps) * SAMPLING.length // max(steps, SAMPLING.length // 2) // 2
    changes = shapes[
        np.arange(steps) if steps <= SAMPLING.length else times, first : first + (count + 1) // 2
    ]
    changes = np.concatenate([changes, -changes], axis=1)[:, :count]
    return np.asarray((commands.reshape(steps, -1, commands.shape[-1]) + changes).clip(-1, 1))


def recombined(start: Floats, tried: Floats, scores: Floats) -> Floats:
    """(T, U), (T, B, U), (B,) -> (T, N, U) the best, and means of the best. Changes to different stretches add up."""
    order = np.argsort(scores, kind="stable")[: max(SAMPLING.elites)]
    counts = np.minimum(SAMPLING.elites, len(order))
    means = tried[:, order].cumsum(axis=1)[:, counts - 1] / counts[:, None]
    further = [(start[:, None] + share * (means - start[:, None])).clip(-1, 1) for share in (2, 4)]
    return np.concatenate([tried[:, order[:1]], means, *further], axis=1)


def fitted_to(commands: Floats, steps: int) -> Floats:
    """(T, U) -> (steps, U), cut short or with its last command held."""
    return commands[np.minimum(np.arange(steps), len(commands) - 1)]


def smoothed(commands: Floats, last: Floats) -> Floats:
    """(T, U), and the command (U,) before them."""
    padded = np.vstack([last, commands, commands[-1]])
    return np.asarray((padded[:-2] + 2 * commands + padded[2:]) / 4)
