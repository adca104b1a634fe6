"""How a column of a study's table follows from a row's runs. docs/comparing.md lists the choices."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from raycmax.common.errors import InputError
from raycmax.common.settings import Settings, unknown_name
from raycmax.driver.bench.drive import Trip
from raycmax.driver.comparison import Estimate
from raycmax.driver.references import resolve_function

Runs = Sequence[Sequence[Trip]]
"""The trips of each seed."""
_COUNTS: dict[str, Callable[[Trip], bool]] = {
    "trips": lambda trip: True,
    "arrived": lambda trip: trip["outcome"] == "goal",
    "failed": lambda trip: trip["outcome"] != "goal",
}
_STEP_TIMES: dict[str, Callable[[list[float]], Any]] = {
    "median_ms": np.median,
    "mean_ms": np.mean,
    "p99_ms": partial(np.quantile, q=0.99),
    "worst_ms": max,
}
DERIVED = (*_COUNTS, *_STEP_TIMES)
REFERENCE = "reference."


@dataclass(frozen=True)
class Measured:
    """A row's runs, and those of its reference on the same seeds."""

    labels: Sequence[str]
    runs: Runs
    references: Runs

    def figure(self, name: str, part: slice, seeds: slice = slice(None)) -> Any:
        """Over the trips in `part` of all those seeds together. NaN if it is not known."""
        runs = [run[part] for run in (self.references if name.startswith(REFERENCE) else self.runs)[seeds]]
        name, trips = name.removeprefix(REFERENCE), [trip for run in runs for trip in run]
        if not trips:
            return math.nan
        if ":" in name:
            return resolve_function(name)(runs)
        if name in _STEP_TIMES:
            times = [ms for trip in trips for ms in trip["step_ms"]]
            return _STEP_TIMES[name](times) if times else math.nan
        if name not in (*trips[0], *_COUNTS):
            raise unknown_name("figure", name, [*trips[0], *DERIVED])
        return np.array(
            [_COUNTS[name](trip) if name in _COUNTS else trip[name] for trip in trips], float
        ).sum()


def parse_part(text: Any) -> slice:
    try:
        first, end = (int(bound) if bound else None for bound in str(text).split(":"))
    except ValueError:
        raise InputError(f"trips = {text!r}: it should be FROM:TO as in Python, such as 5: or -3:") from None
    return slice(first, end)


class Column(Settings):
    of: str
    """A figure, or two with " / " between them."""
    show: Literal["total", "range", "each", "max", "mean", "interval", "median", "percent", "wins"] = "total"
    trips: str = ":"
    times: float = 1
    digits: int | None = None

    @property
    def names(self) -> list[str]:
        return self.of.split(" / ", 1)

    def value(self, row: Measured, seeds: slice = slice(None)) -> Any:
        figures = [row.figure(name, parse_part(self.trips), seeds) for name in self.names]
        if isinstance(figures[0], str):
            return figures[0]
        return self.times * figures[0] / (math.prod(figures[1:]) or math.nan)

    def each(self, row: Measured) -> Any:
        """(seeds,)"""
        return np.array([self.value(row, slice(index, index + 1)) for index in range(len(row.runs))])

    def estimate(self, row: Measured) -> Estimate:
        """The figure that is shown, and the two in brackets behind it, or NaN."""
        if self.show == "percent":
            count, among = (int(row.figure(name, parse_part(self.trips))) for name in (self.of, "trips"))
            return Estimate.of_successes(np.arange(among) < count)
        each = self.each(row)
        if self.show == "interval":
            return Estimate.of_costs(each)
        middle = getattr(np, self.show)(each) if self.show in ("max", "mean", "median") else self.value(row)
        ends = (each.min(), each.max()) if self.show in ("range", "median") else (np.nan, np.nan)
        return Estimate(*map(np.asarray, (middle, *ends)))

    def cell(self, row: Measured) -> str:
        if isinstance(text := self.value(row), str):
            return text
        if self.show == "each":
            return ", ".join(self._spell(self.each(row)))
        if self.show == "wins":
            return _verdict(self.each(row), self.each(Measured(row.labels, row.references, ())))
        figure, low, high = self._spell(list(vars(self.estimate(row)).values()))
        return figure if low == high else f"{figure} ({low} to {high})"

    def _spell(self, figures: Any) -> list[str]:
        """All with the same number of digits: none for counts, and fewer for large figures."""
        if self.show == "percent":
            return [f"{100 * each:.0f}" for each in figures]
        whole = len(self.names) == 1 and not (np.array(figures) % 1 > 0).any()
        digits = 0 if whole or abs(figures[0]) >= 1000 else 1 if abs(figures[0]) >= 10 else 3
        digits = digits if self.digits is None else self.digits
        return ["–" if np.isnan(each) else f"{each:,.{digits}f}".replace("-", "−") for each in figures]


def _verdict(ours: Any, theirs: Any) -> str:
    """Whether more is gained than by the reference, and on how many seeds."""
    wins = int((ours > theirs).sum())
    better = "yes" if wins >= 0.8 * len(ours) else "**unclear**"
    return f"{better if np.median(ours) > np.median(theirs) else '**no**'} ({wins})"
