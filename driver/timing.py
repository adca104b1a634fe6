"""Timing for the benchmarks."""

import os
import platform
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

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
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.processor() or platform.machine())}, {os.cpu_count()} cores"
