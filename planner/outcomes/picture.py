"""What the outcome model has learned, as plain arrays that a report can draw without the model."""

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.obstacles import Obstacles
from raycmax.planner.outcomes.protocol import OutcomeModel
from raycmax.planner.outcomes.smooth import SmoothOutcomes

LATEST_STEPS, MOST_ARROWS, _MOST_PIXELS = 1000, 48, 20_000


def picture_of(model: CheckedModel, fitted: OutcomeModel | None, rows: Array) -> dict[str, Array]:
    """From the log. docs/reports.md describes the entries. A table needs none."""
    if not isinstance(fitted, SmoothOutcomes):
        return {}
    picture: dict[str, Array] = {}
    rows = rows[rows["model_cost"] < np.inf]
    if known := fitted.obstacles:
        touched = np.isin(rows["number"], known.contacts["step"])
        picture["contacts"] = _positions(model, fitted, rows["next_state"][touched])
        places = fitted.workspace(model, rows["state"]) * fitted.workspace.step
        # A workspace that is no pair of the drawn axes, such as some goal's, cannot be laid over the map.
        same: Array = np.all(
            np.isclose(places[:, :, None], _positions(model, fitted, rows["state"])[:, None]), axis=0
        )
        if len(same) == 2 and same.any(axis=1).all():
            chances, window = _raster(known)
            picture |= {
                "chances": chances,
                "window": window * fitted.workspace.step,
                "plane": same.argmax(axis=1),
            }
        rows = rows[~touched]
    if len(rows := rows[~rows["fell"]][-LATEST_STEPS:]) and (fitted.residual or fitted.local):
        picture |= _residual(model, fitted, rows)
    return picture


def _positions(model: CheckedModel, fitted: SmoothOutcomes, states: Floats) -> Floats:
    """As in a run's log: in the model's workspace if it has one."""
    if len(states) and model.members.workspace and fitted.workspace.exists:
        return fitted.workspace(model, states) * fitted.workspace.step
    return states


def _raster(known: Obstacles) -> tuple[Array, Floats]:
    """(H, W) the chance of a collision, and (2, 2) the corners of what that covers, in steps."""
    reach = 3 * known.contacts["radius"].max()
    window = np.array([known.tree.data.min(axis=0) - reach, known.tree.data.max(axis=0) + reach])
    size = np.ptp(window, axis=0)
    counts = np.ceil(size / max(known.core / 2, np.sqrt(size.prod() / _MOST_PIXELS))).astype(int)
    shares = np.meshgrid(*((np.arange(count) + 0.5) / count for count in counts))
    points = window[0] + size * np.stack(shares, axis=-1).reshape(-1, 2)
    # Chances belong to moves: these are the shortest that count in full.
    move = np.array([known.core, 0.0])
    chances = known.meet(
        points - 0.75 * move, (points + 0.25 * move)[:, None], np.ones(len(known.contacts), bool)
    )[0]
    return chances.reshape(counts[::-1]).astype(np.float32), window


def corrections_at(model: CheckedModel, fitted: SmoothOutcomes, rows: Array) -> tuple[Floats, Floats, Floats]:
    """For N logged steps: the model's ends, their corrections, and (N, 2) the errors before and after."""
    ends = rows["state"] + rows["model_move"]
    before = model.space.difference(rows["next_state"], ends) / fitted.steps
    after = fitted.misses(model, rows)[:, :-1]
    return ends, (before - after) * fitted.steps, np.linalg.norm([before, after], axis=2).T


def _residual(model: CheckedModel, fitted: SmoothOutcomes, rows: Array) -> dict[str, Array]:
    ends, corrections, errors = corrections_at(model, fitted, rows)
    actions, counts = np.unique(rows["action"], return_counts=True)
    shown = slice(None, None, -(-len(rows) // MOST_ARROWS))
    return {
        "arrows": np.stack([_positions(model, fitted, end[shown]) for end in (ends, ends + corrections)], 1),
        "actions": actions,
        "counts": counts,
        "corrections": np.array([corrections[rows["action"] == action].mean(axis=0) for action in actions]),
        "errors": np.array([np.median(errors[rows["action"] == action], axis=0) for action in actions]),
    }
