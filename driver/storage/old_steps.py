"""The log, from the places in which formats 1 and 2 kept real steps."""

from typing import Any

import numpy as np

from raycmax.common.arrays import Array
from raycmax.planner.experience.step import STALLED, logged_step
from raycmax.planner.model.keys import combine
from raycmax.planner.model.space import Space


def log_of(
    core: dict[str, Any], space: Space, measured: Array | None, trip_starts: list[int]
) -> dict[str, Any]:
    """From the value learner's replay, and from the steps that `memory` had `measured`, if it used them."""
    count, goal = core["experience"]["steps"], core["goal"]
    rows = _replayed(core["learner"]["real"], core["experience"]["pairs"]["rows"], space, goal)
    rows["number"] = count - len(rows) + 1 + np.arange(len(rows))
    if measured is not None and len(measured):
        rows = _with_measured(rows, measured, goal)
    follows = rows["previous"] > 0
    rows["previous"] = np.roll(rows["number"], 1) * follows
    rows["trip"], rows["verdict"], rows["terminated"] = np.cumsum(~follows), -1, rows["fell"]
    made = np.linalg.norm(space.difference(rows["next_state"], rows["state"]) / space.scales, axis=1)
    rows["contact"] = made < STALLED * np.linalg.norm(rows["model_move"] / space.scales, axis=1)
    for state, action, _, end in core.get("endings", ()):  # no goal has told yet whether they were falls
        rows["terminated"] |= (rows["action"] == action) & (rows["matched"] == [state, end]).all(axis=(1, 2))
    over = [count] * (core["localiser"]["expected"] is None)
    starts = sorted({*(trip_starts or [0]), *over})
    return {"steps": rows, "count": count, "robots": [[0, count, count]], "trip_starts": starts}


def _replayed(replay: dict[str, Any], pairs: Array, space: Space, goal: Array | None) -> Array:
    """Its states are the matched ones. Here `previous` is only a flag."""
    columns, total = replay["columns"], replay["total"]
    held = min(total, len(columns["state"])) if columns else 0
    rows = np.zeros(held, logged_step(space.axes, 0 if goal is None else len(goal)))
    if not held:
        return rows
    ring = np.arange(total - held, total) % len(columns["state"])
    for name in ("state", "action", "cost", "next_state", "fell", "misplaced"):
        rows[name] = columns[name][ring]
    rows["goal"] = columns["goal"][ring] if "goal" in columns else 0 if goal is None else goal
    rows["matched"] = np.stack([rows["state"], rows["next_state"]], axis=1)
    rows["previous"][1:] = np.diff(columns["episode"][ring]) == 0
    # Where the pair has been dropped, the model was right.
    rows["model_move"], rows["model_cost"] = space.difference(rows["next_state"], rows["state"]), rows["cost"]
    keys, order = combine(space.keys(rows["state"]), rows["action"].copy()), np.argsort(pairs["key"])
    if len(pairs):
        pairs = pairs[order[np.searchsorted(pairs["key"], keys, sorter=order).clip(max=len(order) - 1)]]
        found = pairs["key"] == keys
        rows["model_move"][found] = space.difference(pairs["predicted"], pairs["state"])[found]
        rows["model_cost"][found], rows["cost_measured"] = (
            pairs["predicted_cost"][found],
            pairs["cost_measured"] & found,
        )
    rows["reach"] = np.abs(rows["model_move"])
    return rows


def _with_measured(replayed: Array, measured: Array, goal: Array | None) -> Array:
    """They stand for the latest of the replayed steps, which lend them their goals."""
    rows = np.zeros(len(measured), replayed.dtype)
    for name in set(rows.dtype.names or ()) & set(measured.dtype.names or ()):
        rows[name] = measured[name]
    rows["number"], rows["previous"] = measured["step"], measured["follows"]
    rows["matched"], rows["goal"] = (
        np.stack([rows["state"], rows["next_state"]], axis=1),
        0 if goal is None else goal,
    )
    allowed = np.flatnonzero(rows["model_cost"] < np.inf)
    older = replayed[: max(0, len(replayed) - len(allowed))]
    if shared := len(replayed) - len(older):
        for name in ("goal", "misplaced"):
            rows[name][allowed[-shared:]] = replayed[name][-shared:]
    first = rows["number"][rows["number"] > 0].min(initial=2**62)
    older["number"] = first - len(older) + np.arange(len(older))
    rows = np.concatenate([older[older["number"] > 0], rows])
    return rows[np.argsort(rows["number"], kind="stable")]
