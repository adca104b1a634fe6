"""The outcome model as marks for a replay."""

from bisect import bisect_right

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.planner.experience.marks import MOST_MARKS, Held, Kind, Marks
from raycmax.planner.experience.step import own_steps
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.arm import ArmOutcomes
from raycmax.planner.outcomes.control import ControlOutcomes
from raycmax.planner.outcomes.obstacles import Obstacles
from raycmax.planner.outcomes.picture import LATEST_STEPS, MOST_ARROWS, corrections_at, patch_states
from raycmax.planner.outcomes.protocol import OutcomeModel
from raycmax.planner.outcomes.smooth import SmoothOutcomes
from raycmax.planner.outcomes.table import TableOutcomes


def marks_of(model: CheckedModel, outcomes: OutcomeModel | None, version: int, log: Array) -> Held:
    if isinstance(outcomes, TableOutcomes):
        return Held((version,), lambda: _wrong_pairs(outcomes))
    if isinstance(outcomes, ControlOutcomes):
        return Held((outcomes,), lambda: _control_marks(outcomes, log))
    if isinstance(outcomes, ArmOutcomes):
        return Held((version, len(log) // MOST_ARROWS), lambda: _arm_marks(outcomes, log))
    assert isinstance(outcomes, SmoothOutcomes)
    return Held((outcomes,), lambda: _fitted_marks(model, outcomes, log))


def _wrong_pairs(outcomes: TableOutcomes) -> dict[Kind, Marks]:
    wrong = outcomes.pairs.rows[outcomes.pairs["wrong"]][-MOST_MARKS:]
    states, predicted, reached = wrong["state"], wrong["predicted"], wrong["next_state"]
    stays = (reached == states).all(axis=1) & (reached != predicted).any(axis=1)
    blocked = stays | (wrong["cost"] == np.inf)
    return {
        "blocked": Marks.between(states[blocked], predicted[blocked]),
        "correction": Marks.between(predicted[~blocked], reached[~blocked]),
    }


def _fitted_marks(model: CheckedModel, fitted: SmoothOutcomes, rows: Array) -> dict[Kind, Marks]:
    """Rounded, so that a new fit leaves most of them as they were."""
    found, scales = dict[Kind, Marks](), model.space.scales
    if fitted.obstacles and len(rows):
        found["obstacle"] = _obstacles(model, fitted, fitted.obstacles, rows)
    if (stalls := fitted.stalls) is not None:
        found["blocked"] = Marks.between(stalls["state"], stalls["state"] + stalls["model_move"])
    rows = _spread(rows[: bisect_right(rows["number"], fitted.newest)])
    if (fitted.residual or fitted.local) and len(rows):
        ends, corrections, _ = corrections_at(model, fitted, rows)
        found["residual"] = Marks.between(ends, ends + _rounded(corrections / scales) * scales)
    return found


def _control_marks(outcomes: ControlOutcomes, rows: Array) -> dict[Kind, Marks]:
    found, body = dict[Kind, Marks](), outcomes.body
    if patches := outcomes.patches:
        states = patch_states(outcomes, rows)
        inwards = np.zeros(states.shape)
        inwards[:, body.places] = _rounded(patches.normals * patches.radii[:, None]) * body.unit
        found["obstacle"] = Marks.between(states, states + inwards)
    return found | (_expected_ends(rows) if outcomes.motion.network else {})


def _expected_ends(rows: Array) -> dict[Kind, Marks]:
    rows = _spread(rows)
    ends = (rows["state"] + rows[f"{of}_move"] for of in ("model", "expected"))
    return (
        {"residual": Marks.between(*(end[~rows["terminated"]] for end in ends))}
        if not rows["terminated"].all()
        else {}
    )


def _arm_marks(outcomes: ArmOutcomes, rows: Array) -> dict[Kind, Marks]:
    stopped = rows[np.isin(rows["number"], outcomes.failed_steps)]
    found: dict[Kind, Marks] = {
        "blocked": Marks.between(stopped["state"], stopped["state"] + stopped["expected_move"])
    }
    return found | ({} if outcomes.misses is None else _expected_ends(rows))


def _spread(rows: Array) -> Array:
    """Few of the latest steps, and mostly the same ones after a few more."""
    rows = own_steps(rows)[-LATEST_STEPS:]
    stride = 1 << (len(rows) // MOST_ARROWS).bit_length()
    return np.asarray(rows[(rows["index"] % stride == 0) & (rows["model_cost"] < np.inf)])


def _obstacles(model: CheckedModel, fitted: SmoothOutcomes, known: Obstacles, rows: Array) -> Marks:
    """From each contact into the obstacle, as far as that is expected to reach to either side."""
    places = np.searchsorted(rows["number"], known.contacts["step"]).clip(max=len(rows) - 1)
    states, nudges = rows["next_state"][places], 1e-3 * model.space.scales
    # A normal is in the workspace, so find the change of state that goes that way.
    nudged = fitted.workspace(model, states[:, None] + np.vstack([0 * nudges, np.diag(nudges)]))
    slopes = (nudged[:, 1:] - nudged[:, :1]) / 1e-3
    squares = slopes.swapaxes(1, 2) @ slopes + 1e-9 * np.eye(slopes.shape[2])
    ways = known.normals * known.contacts["radius"][:, None]
    inwards = _rounded((slopes @ np.linalg.solve(squares, ways[..., None]))[..., 0]) * model.space.scales
    kept = rows["number"][places] == known.contacts["step"]
    return Marks.between(states[kept], (states + inwards)[kept], known.contacts["weight"][kept].round(1))


def _rounded(vectors: Floats) -> Floats:
    """(M, D) each to within 3% of its longest part."""
    grains = 2.0 ** (np.frexp(np.abs(vectors).max(axis=1, keepdims=True))[1] - 5)
    return np.asarray(np.round(vectors / grains) * grains)
