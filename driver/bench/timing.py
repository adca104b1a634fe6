"""Timing for the benchmarks."""

import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from statistics import median
from typing import Any

from raycmax.cluster.hardware import processor, usable_cores

_ROUNDS = 15
_LEAST_SECONDS = 0.05


@dataclass(frozen=True)
class Ratio:
    """Our figure over another from the same run, with the bound that it should keep."""

    work: str
    against: str
    ours: float
    theirs: float
    unit: str
    least: float | None = None
    most: float | None = None

    @classmethod
    def of_times(cls, work: str, against: str, *seconds: float, **bound: float) -> "Ratio":
        return cls(work, against, 1000 * seconds[0], 1000 * seconds[1], "ms", **bound)

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    @property
    def met(self) -> bool:
        return bool((self.least or 0) <= self.ratio <= (self.most or self.ratio))

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"ratio": self.ratio, "met": self.met}

    def __str__(self) -> str:
        ours, theirs = (
            f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}" for figure in (self.ours, self.theirs)
        )
        bound = f"at least {self.least:g}" if self.least else f"at most {self.most:g}" if self.most else ""
        verdict = f" ({bound}: {'met' if self.met else 'missed'})" if bound else ""
        figures = f"{ours} {self.unit} against {theirs} for {self.against}"
        return f"{self.work}: {figures}, {self.ratio:.2f} times{verdict}"


def peak_bytes(call: Callable[[], object]) -> int:
    """The most that Python and NumPy hold for one call. A new thread has no buffers from earlier ones."""
    tracemalloc.start()
    try:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(call).result()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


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
