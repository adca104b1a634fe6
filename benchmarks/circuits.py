"""The race on F1TENTH's maps, and figures that compare a run's laps."""

from pathlib import Path
from typing import Any

import raycmax
from raycmax.driver.bench.drive import Trip
from raycmax.worlds.race import make_race


def race(seed: int, maps: str, circuit: str, **options: Any) -> raycmax.Problem:
    """`maps` is the folder that holds the circuit's .yaml file, its image and its centre line."""
    return make_race(seed, map=Path(maps, f"{circuit}.yaml"), **options)


def first_over_best(runs: list[list[Trip]]) -> float:
    """On the seed where that is largest."""
    return max(run[0]["cost"] / min(lap["cost"] for lap in run) for run in runs)
