"""Ratios between pieces of work that take turns. A real step is timed in drive.py."""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from statistics import median
from typing import Any

from raycmax.cluster.hardware import processor, usable_cores

_ROUNDS, _LEAST_ROUNDS, _ENOUGH_SECONDS = 15, 3, 10.0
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


def side_by_side(*calls: Callable[[], object]) -> list[float]:
    """The median seconds of one call of each. They take turns, so that a busy moment hits all alike."""
    rounds, enough = [], time.perf_counter() + _ENOUGH_SECONDS
    for done in range(1 + _ROUNDS):
        if done <= _LEAST_ROUNDS or time.perf_counter() < enough:
            rounds.append([_seconds(call) for call in calls])
    return [median(seconds) for seconds in zip(*rounds[1:], strict=True)]  # the first round warms up


def _seconds(call: Callable[[], object]) -> float:
    began, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < _LEAST_SECONDS or not calls:
        call()
        calls += 1
    return elapsed / calls


def growth(work: str, *calls: Callable[[], object], seconds: list[float] | None = None) -> Iterator[Ratio]:
    """Time and peak memory at ten times the size, then at the usual one. `seconds` if they are known."""
    yield Ratio.of_times(f"{work}: time", "the usual size", *seconds or side_by_side(*calls), most=12)
    large, usual = (peak_bytes(call) / 2**20 for call in calls)
    yield Ratio(f"{work}: peak memory", "the usual size", large, usual, "MiB", most=12)


def hardware() -> str:
    return f"{processor()}, {usable_cores()} cores"
