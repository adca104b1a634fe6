"""Chooses each rival's settings for a task, on seeds that the results do not use."""

from collections.abc import Callable, Sequence
from typing import Any

SEEDS, TRIPS = (100, 101), 3

Choice = Sequence[dict[str, Any]]
"""Alternatives, of which the first is where the search starts."""


def _one_of(name: str, *values: Any) -> Choice:
    return [{name: value} for value in values]


_MPPI = _one_of("horizon", 20, 10, 40), _one_of("noise", 1, 2, 0.5), _one_of("temperature", 0.3, 0.03, 3)
_LOOKAHEADS = (("table", 30), ("table", 200), ("neural", 5))
CHOICES: dict[str, Sequence[Choice]] = {
    "replan": [_one_of("expansions", 3000, 300, 20_000)],
    "cmaxpp": [
        [{"values": values, "expansions": expansions} for values, expansions in _LOOKAHEADS],
        _one_of("radius", 1, 0, 3),
    ],
    "mppi": _MPPI,
    "mppi-learned": [_one_of("learner", "network", "near neighbours", "far neighbours"), *_MPPI],
}


def tune(
    choices: Sequence[Choice], start: dict[str, Any], run: Callable[[dict[str, Any], int], float]
) -> dict[str, Any]:
    """Makes one choice at a time and keeps what costs least. `run` gives the cost of settings on a seed."""

    def cost(settings: dict[str, Any], to_beat: float) -> float:
        total = 0.0
        for seed in SEEDS:
            if total < to_beat:
                total += run(settings, seed)
        return total

    best = {name: value for choice in choices for name, value in choice[0].items()} | start
    least = cost(best, float("inf"))
    for choice in choices:
        for other in [best | change for change in choice if best | change != best]:
            if (total := cost(other, least)) < least:
                best, least = other, total
    return best
