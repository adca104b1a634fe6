"""Timing for the benchmarks."""

import time
from collections.abc import Callable
from statistics import median

from raycmax.cluster.hardware import processor, usable_cores

_ROUNDS = 9
_LEAST_SECONDS = 0.05


def side_by_side(**work: Callable[[], object]) -> dict[str, float]:
    """The median seconds of one call of each. They take turns, so that a busy moment hits all alike."""
    timings: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(1 + _ROUNDS):
        for name, call in work.items():
            began, calls = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - began) < _LEAST_SECONDS or not calls:
                call()
                calls += 1
            timings[name].append(elapsed / calls)
    return {name: median(seconds[1:]) for name, seconds in timings.items()}  # the first round warms up


def hardware() -> str:
    return f"{processor()}, {usable_cores()} cores"
