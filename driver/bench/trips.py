"""The default agent against `replan`, on five trips across a map with hidden walls."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from raycmax.common.errors import RaycmaxError
from raycmax.driver.bench.timing import Ratio, peak_bytes
from raycmax.driver.runs import run
from raycmax.worlds.grid.world import make_grid

_TRIPS, _HIDDEN_WALLS, _SEED = 5, 0.02, 200
_SIDES = 512, 162
"""Of two maps, one with ten times the area."""


@dataclass(frozen=True)
class Trips:
    seconds: float
    """Of the CPU, and from one run: it is too long to repeat."""
    costs: list[float]
    optimum: float

    @classmethod
    def of(cls, agent: str, seed: int = _SEED, hidden_walls: float = _HIDDEN_WALLS, **world: Any) -> Self:
        problem = make_grid(seed, hidden_walls=hidden_walls, **world)
        began = time.process_time()
        result = run(problem, agent=agent, repetitions=_TRIPS, seed=seed)
        seconds = time.process_time() - began
        if not (result.succeeded and result.optimal_cost):
            raise RaycmaxError(f"a trip of {agent} did not reach its goal")
        return cls(seconds, [trip.cost for trip in result.repetitions], result.optimal_cost)


def compile_kernels() -> None:
    for agent in ("memory", "replan"):
        Trips.of(agent, hidden_walls=0.1, size=64)


def against_replan(name: str, **world: Any) -> Iterator[Ratio]:
    """`world` holds options of `grid`."""
    compile_kernels()
    ours, theirs, work = Trips.of("memory", **world), Trips.of("replan", **world), f"five trips on {name}"
    yield Ratio(f"{work}: time", "`replan`", ours.seconds, theirs.seconds, "s", most=1.5)
    yield Ratio(f"{work}: cost", "`replan`", sum(ours.costs), sum(theirs.costs), "cells", most=1)
    yield Ratio(f"{work}: the last", "the optimum", ours.costs[-1], ours.optimum, "cells", most=1.1)


def growth_with_area() -> Iterator[Ratio]:
    compile_kernels()
    work, runs = (
        "five trips on 10 times the area",
        [partial(Trips.of, "memory", size=side) for side in _SIDES],
    )
    large, usual = (each().seconds for each in runs)
    yield Ratio(f"{work}: time", "the usual size", large, usual, "s", most=12)
    large, usual = (peak_bytes(each) / 2**20 for each in runs)
    yield Ratio(f"{work}: peak memory", "the usual size", large, usual, "MiB", most=12)
