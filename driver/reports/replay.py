"""All that the page's replay needs of a run, as JSON values. N steps and R repetitions make N + R frames."""

import math
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.driver.reports import backdrop, columns
from raycmax.driver.reports.drawing import legend_of
from raycmax.driver.reports.history import History
from raycmax.driver.reports.learned import magnification
from raycmax.driver.reports.logged_run import OBSERVED, PREDICTED, START, LoggedRun
from raycmax.driver.reports.mistakes import KINDS
from raycmax.driver.reports.pens import PENS
from raycmax.driver.reports.tables import ending
from raycmax.driver.reports.view import TIME, View, views_of

_MOST_MAP_PIXELS = 2400
_GRAINS_ACROSS, _GRAINS_IN_A_STEP, _MOST_GRAINS = 2048, 32, 2**24
"""Positions are kept to the finer of these shares of the view and of a move, but no finer than the third."""
_FURTHEST = 2**29


def replay_of(run: LoggedRun) -> dict[str, Any]:
    """The run has at least one step."""
    frames = run.steps + int(run.repetition_of[-1]) + 1
    history = History.read(run.path, frames, run.positions.shape[2], run.in_workspace)
    views = views_of(run)
    windows = [_window(view, history.plans.points) for view in views]
    ranges = {
        axis: window[:, side]
        for view, window in zip(views, windows, strict=True)
        for side, axis in enumerate(view.plane)
        if axis != TIME
    }
    layers = {kind: layer for kind, layer in history.layers.items() if max(ranges) < layer.ends.shape[2]}
    if "sensed" in history.layers and len(views) > 1 and history.layers["sensed"].ends.shape[2] == 2:
        layers["sensed"] = history.layers["sensed"]  # for the view from above
    history = History(history.plans, layers)
    axes = {axis: _axis(views[0], axis, bounds) for axis, bounds in ranges.items()}
    table = _step_columns(run, history)
    for axis, about in axes.items():
        placed = _position_columns(run, history, axis, about["origin"], about["grain"])
        table |= {f"{name} {axis}": column for name, column in placed.items()}
    return {
        "trips": _trips(run),
        "axes": {str(axis): about for axis, about in axes.items()},
        "views": [_view(view, window, history) for view, window in zip(views, windows, strict=True)],
        "layers": list(layers),
        "actions": [run.action_name(index) for index in range(_named_actions(run))],
        "bodyPoints": run.bodies.shape[2],
        "searches": run.searches,
        "mistakes": KINDS,
        "columns": columns.pack(table),
    }


def _named_actions(run: LoggedRun) -> int:
    return min(
        len(run.scenery.actions), run.actions.shape[1] if run.actions.ndim > 1 else run.actions.max() + 1
    )


def _trips(run: LoggedRun) -> list[list[Any]]:
    """For each repetition with a step: its index, its first step, how many it has, and how it ended."""
    found = np.transpose(np.unique(run.repetition_of, return_index=True, return_counts=True)).tolist()
    return [[index, first, steps, ending(run, index)] for index, first, steps in found]


def _window(view: View, planned: Floats) -> Floats:
    """Plans widen it, but by no more than the robot's own range."""
    planned = planned[:, view.plane] * (view.across != TIME, 1)
    low, high = backdrop.bounds(view.points())
    reach = (high - low).max() if view.to_scale else high - low
    return backdrop.window_of(view, np.vstack([low, high, planned.clip(low - reach / 2, high + reach / 2)]))


def _axis(view: View, axis: int, bounds: Floats) -> dict[str, Any]:
    along, size = view.run.positions[:, :, axis], float(bounds[1] - bounds[0])
    moves = np.abs(along[:, OBSERVED] - along[:, START])
    step = float(np.quantile(moves[moves > 0], 0.75)) if moves.any() else size / 10
    grain = max(min(size / _GRAINS_ACROSS, step / _GRAINS_IN_A_STEP), size / _MOST_GRAINS)
    grain = 2.0 ** math.floor(math.log2(grain))  # so that whole numbers stay whole
    return {
        "name": view.name(axis),
        "origin": math.floor(bounds[0] / grain) * grain,
        "grain": grain,
        "step": step,
        "whole": not (along % 1).any(),
        # A longer line is taken for an axis that wraps round.
        "longest": None if view.to_scale else max(0.6 * float(np.ptp(along)), 5 * float(np.median(moves))),
    }


def _step_columns(run: LoggedRun, history: History) -> dict[str, Array]:
    plans = history.plans
    table: dict[str, Array] = {
        "cost": run.details["cost"],
        "value": columns.rounded(run.details["value"], 12),
        "search": run.details["search"],
        "mistake": run.details["mistake"],
        "collided": run.collided,
        "stalled": run.stalled,
        "planFirst": plans.first,
        "planOnward": plans.onward,
    }
    if run.actions.ndim == 1:
        table["action"] = run.actions
    else:
        table |= {f"control {axis}": columns.rounded(along, 14) for axis, along in enumerate(run.actions.T)}
    for kind, layer in history.layers.items():
        table |= {f"{kind} from": layer.spans[:, 0], f"{kind} until": layer.spans[:, 1]}
        table[f"{kind} weight"] = layer.weights
    return table


def _position_columns(
    run: LoggedRun, history: History, axis: int, origin: float, grain: float
) -> dict[str, Array]:
    def grains(values: Floats) -> Array:
        counts = np.nan_to_num(np.round((values - origin) / grain))
        return np.asarray(counts.clip(-_FURTHEST, _FURTHEST), np.int64)

    ends = grains(run.positions[:, :, axis])
    table = {
        "start": ends[:, START],
        "gap": ends[:, OBSERVED] - np.append(ends[1:, START], 0),
        "error": ends[:, PREDICTED] - ends[:, OBSERVED],
        "goal": grains(run.goal_places[:, axis]),
        "hasGoal": np.isfinite(run.goal_places[:, axis]),
        "plan": grains(history.plans.points[:, axis]),
    }
    if axis < run.bodies.shape[3]:  # point by point, since each changes little from one step to the next
        table["body"] = grains(run.bodies[..., axis]).reshape(run.steps * 2, -1).T.ravel()
    for kind, layer in history.layers.items():
        if axis < layer.ends.shape[2]:
            tails, heads = layer.ends[:, :, axis].T
            table |= {f"{kind} tail": grains(tails), f"{kind} way": columns.rounded(heads - tails, 6)}
    return table


def _view(view: View, window: Floats, history: History) -> dict[str, Any]:
    residual, panel = history.layers.get("residual"), backdrop.backdrop(view, window, pixels=_MOST_MAP_PIXELS)
    ways = None if residual is None else np.diff(residual.ends[:, :, view.plane], axis=1)[:, 0]
    legend = legend_of([panel])
    return {
        "across": view.across,
        "up": view.up,
        "panel": panel.to_json(),
        "behind": [name for name, pen in PENS.items() if pen in legend],
        "magnification": 1 if ways is None or view.across == TIME else magnification(ways, window),
    }
