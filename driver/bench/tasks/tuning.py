"""Chooses each rival's settings for a task, on seeds that the results do not use."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

Settings = dict[str, Any]
Values = Mapping[str, Sequence[Any]]
"""What each setting may be. The search steps from a number to the next, and tries all other kinds.

A dict gives several settings at once.
"""

SEEDS, TRIPS = (100, 101, 102), 3
_HOPELESS, _BETTER = 1.25, 0.98
"""Shares of the best cost: above one on the seeds so far, a trial ends; below the other on all, it wins."""

_MPPI: Values = {
    "horizon": (5, 10, 20, 40, 80),
    "noise": (0.125, 0.25, 0.5, 1, 2, 4),
    "temperature": (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100),
    "penalty": (10, 100, 1000),
}
_LEARNED: Values = {"learner": ("network", "near neighbours", "far neighbours"), **_MPPI}
_LOOKAHEADS = ("table", 30), ("table", 200), ("table", 1000), ("neural", 5)
CHOICES: dict[str, Values] = {
    "replan": {"expansions": (100, 300, 3000, 20_000)},
    "cmaxpp": {
        "lookahead": [{"values": kind, "expansions": count} for kind, count in _LOOKAHEADS],
        "radius": (0, 1, 3, 6),
    },
    "mppi": _MPPI,
    "mppi-learned": _LEARNED,
    "kmppi": {"spacing": (2, 4, 8), **_LEARNED},
    "specialist": {  # pure pursuit; the lander's has no settings
        "grip": (3, 4, 5, 6, 7, 8, 9, 10, 12),
        "lookahead": (0.25, 0.5, 1),
        "lookahead_seconds": (0.05, 0.1, 0.15, 0.2, 0.3),
    },
}


def tune(choices: Values, start: Settings, run: Callable[[Settings, int], float]) -> Settings:
    """Changes one setting at a time, until no change is better. `run` gives settings' cost on a seed."""
    best, costs, tried = start, [run(start, seed) for seed in SEEDS], [start]
    improved = True
    while improved:
        improved = False
        for name, values in choices.items():
            while untried := [other for other in _neighbours(best, name, values) if other not in tried]:
                tried.append(other := untried[0])
                if its := _trial(other, costs, run):
                    best, costs, improved = other, its, True
    return best


def _neighbours(settings: Settings, name: str, values: Sequence[Any]) -> list[Settings]:
    if isinstance(values[0], int | float):
        place = values.index(settings[name])
        values = values[max(place - 1, 0) : place + 2]
    return [settings | (value if isinstance(value, dict) else {name: value}) for value in values]


def _trial(
    settings: Settings, best: list[float], run: Callable[[Settings, int], float]
) -> list[float] | None:
    """Each seed's cost, if they beat the best."""
    costs: list[float] = []
    for seed in SEEDS:
        costs.append(run(settings, seed))
        if sum(costs) >= min(_HOPELESS * sum(best[: len(costs)]), _BETTER * sum(best)):
            return None
    return costs
