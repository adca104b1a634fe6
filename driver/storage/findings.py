"""What a fleet's folder says that its robots have found, for reports and masks."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats, Ints
from raycmax.common.errors import InputError
from raycmax.common.text import file_error
from raycmax.learner.fleet.central import totals
from raycmax.learner.fleet.messages import Kind, told_step
from raycmax.learner.fleet.store import STORE, Store


class Findings(NamedTuple):
    """Each `robot` in them is a place in `robots`."""

    robots: dict[str, dict[str, int]]
    steps: Array
    """Rows of `told_step` that the fleet has passed on, in that order."""
    marks: Array
    standings: Ints
    """The steps on which a robot found the model wrong, the latest in each place, and their `Standing`."""
    points: Floats
    seers: Ints
    """(N, W) those that are blocked for all, and (N,) who saw each."""


def read_findings(folder: Path) -> Findings:
    with closing(Store(folder / STORE, writing=False)) as store:
        try:
            store("BEGIN")  # the fleet may be running
            return _read(store)
        except InputError:
            raise
        except (ValueError, TypeError, KeyError) as error:
            raise file_error(store.path, None, f"it is damaged ({error})") from None


def _read(store: Store) -> Findings:
    robots, row = totals(store), store.ground.row if store.ground else told_step(1, 0)
    places = {robot: list(robots).index(name) for robot, name in store("SELECT robot, name FROM robots")}

    def rows_of(found: list[tuple[int, bytes]]) -> Array:
        rows = np.frombuffer(b"".join(each[1] for each in found), row).copy()
        rows["robot"] = [places[each[0]] for each in found]
        return rows

    news = "SELECT robot, data, kind FROM news WHERE kind IN (?, ?) ORDER BY version"
    seen: dict[bytes, int] = {}
    for robot, data, kind in store(news, int(Kind.BLOCKED), int(Kind.FREED)):
        if kind == Kind.BLOCKED:
            seen[data] = places[robot]
        else:
            seen.pop(data, None)
    marks = store("SELECT robot, data, standing FROM marks WHERE NOT sensed ORDER BY robot, step")
    return Findings(
        robots,
        rows_of(store(news, *[int(Kind.STEP)] * 2)),
        rows_of(marks),
        np.array([mark[2] for mark in marks], np.int64),
        np.array([np.frombuffer(data) for data in seen]) if seen else np.empty((0, 2)),
        np.array(list(seen.values()), np.int64),
    )
