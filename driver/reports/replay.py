"""All that the page's replay needs of a run, as JSON values. N steps and R repetitions make N + R frames."""

import base64
import io
import math
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb

from raycmax.common.arrays import Array, Floats
from raycmax.driver.reports import backdrop, columns, style
from raycmax.driver.reports.history import History
from raycmax.driver.reports.learned import magnification
from raycmax.driver.reports.logged_run import OBSERVED, PREDICTED, START, LoggedRun
from raycmax.driver.reports.mistakes import KINDS
from raycmax.driver.reports.tables import number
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
    goals = _goals(run, views[0])
    windows = [_window(view, goals, history.plans.points) for view in views]
    ranges = {
        axis: window[:, side]
        for view, window in zip(views, windows, strict=True)
        for side, axis in enumerate((view.across, view.up))
        if axis != TIME
    }
    layers = {kind: layer for kind, layer in history.layers.items() if max(ranges) < layer.ends.shape[2]}
    if "sensed" in history.layers and len(views) > 1 and history.layers["sensed"].ends.shape[2] == 2:
        layers["sensed"] = history.layers["sensed"]  # for the view from above
    history = History(history.plans, layers)
    axes = {axis: _axis(views[0], axis, bounds) for axis, bounds in ranges.items()}
    table = _step_columns(run, history) | {"hasGoal": np.isfinite(goals[:, 0])}
    for axis, about in axes.items():
        placed = _position_columns(run, history, goals, axis, about["origin"], about["grain"])
        table |= {f"{name} {axis}": column for name, column in placed.items()}
    return {
        "trips": _trips(run),
        "axes": {str(axis): about for axis, about in axes.items()},
        "views": [_view(view, window, history) for view, window in zip(views, windows, strict=True)],
        "layers": list(layers),
        "searches": run.searches,
        "mistakes": KINDS,
        "columns": columns.pack(table),
    }


def _trips(run: LoggedRun) -> list[list[Any]]:
    """For each repetition with a step: its index, its first step, how many it has, and how it ended."""

    def ending(index: int) -> str:
        if index >= len(run.repetitions):
            return "unfinished"
        done = run.repetitions[index]
        return f"{done.outcome}, cost {number(done.cost)}"

    found = np.transpose(np.unique(run.repetition_of, return_index=True, return_counts=True)).tolist()
    return [[index, first, steps, ending(index)] for index, first, steps in found]


def _goals(run: LoggedRun, view: View) -> Floats:
    """(N, K) each step's goal where that is a position, or else where its repetition arrived, or NaN."""
    lasts = np.searchsorted(run.repetition_of, run.repetition_of, "right") - 1
    reached = np.append(run.reached, False)[run.repetition_of.clip(max=len(run.reached))]
    goals = np.where(reached[:, None], run.positions[lasts, OBSERVED], np.nan)
    size, axes = run.step_goals.shape[1], goals.shape[1]
    if (size == axes and not run.in_workspace) or (size == 2 and view.shows_map):
        given = np.isfinite(run.step_goals).all(axis=1)
        goals[given] = 0
        goals[given, :size] = run.step_goals[given]
    return goals


def _window(view: View, goals: Floats, planned: Floats) -> Floats:
    """Plans widen it, but by no more than the robot's own range."""
    points, plane = view.positions().reshape(-1, 2), [view.across, view.up]
    others = [part[:, plane] for part in (goals[np.isfinite(goals).all(axis=1)], planned)]
    if view.across == TIME:
        for part in others:
            part[:, 0] = 0
    points = np.vstack([points, others[0]])
    low, high = points.min(axis=0), points.max(axis=0)
    reach = (high - low).max() if view.to_scale else high - low
    return backdrop.window_of(view, np.vstack([low, high, others[1].clip(low - reach / 2, high + reach / 2)]))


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
    run: LoggedRun, history: History, goals: Floats, axis: int, origin: float, grain: float
) -> dict[str, Array]:
    def grains(values: Floats) -> Array:
        counts = np.nan_to_num(np.round((values - origin) / grain))
        return np.asarray(counts.clip(-_FURTHEST, _FURTHEST), np.int64)

    ends = grains(run.positions[:, :, axis])
    table = {
        "start": ends[:, START],
        "gap": ends[:, OBSERVED] - np.append(ends[1:, START], 0),
        "error": ends[:, PREDICTED] - ends[:, OBSERVED],
        "goal": grains(goals[:, axis]),
        "plan": grains(history.plans.points[:, axis]),
    }
    for kind, layer in history.layers.items():
        if axis < layer.ends.shape[2]:
            tails, heads = layer.ends[:, :, axis].T
            table |= {f"{kind} tail": grains(tails), f"{kind} way": columns.rounded(heads - tails, 6)}
    return table


def _view(view: View, window: Floats, history: History) -> dict[str, Any]:
    plane, residual = [view.across, view.up], history.layers.get("residual")
    ways = None if residual is None else np.diff(residual.ends[:, :, plane], axis=1)[:, 0]
    return {
        "across": view.across,
        "up": view.up,
        "title": view.title,
        "window": window.tolist(),
        "toScale": bool(view.to_scale),
        "yDown": bool(view.run.scenery.y_down and view.up == 1),
        "boxes": view.boxes[:, :, plane].tolist() if len(view.boxes) else [],
        "map": _map(view, window) if view.shows_map else None,
        "magnification": 1 if ways is None or view.across == TIME else magnification(ways, window),
    }


def _map(view: View, window: Floats) -> dict[str, Any] | None:
    scenery = view.run.scenery
    if not (part := backdrop.map_part(scenery, window, _MOST_MAP_PIXELS)):
        return None
    (shades, cells), buffer = part, io.BytesIO()
    palette = np.linspace(to_rgb(style.WALL), (1, 1, 1), 256)
    shades.putpalette(np.round(255 * palette).astype(np.uint8).tobytes())
    shades.save(buffer, "png")
    return {
        "png": base64.b64encode(buffer.getvalue()).decode(),
        "cells": cells,
        "corner": np.asarray(scenery.corner, float).tolist(),
        "cellSize": float(scenery.cell_size),
        "yaw": float(scenery.yaw),
    }
