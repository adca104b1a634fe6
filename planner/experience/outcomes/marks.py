"""The outcome model as marks for a replay."""

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.planner.experience.marks import MOST_MARKS, Held, Kind, Marks
from raycmax.planner.experience.outcomes.beliefs import Beliefs
from raycmax.planner.experience.outcomes.continuous import ContinuousOutcomes
from raycmax.planner.experience.outcomes.learning import OutcomeLearner
from raycmax.planner.experience.outcomes.obstacles import Obstacles
from raycmax.planner.experience.pairs import Experience
from raycmax.planner.model.checked_model import CheckedModel

_LATEST_STEPS, _MOST_ARROWS = 1000, 48
_NUDGE = 1e-3


def held_outcomes(learner: OutcomeLearner) -> Held:
    if not (fitted := learner.outcomes.continuous):
        return held_beliefs(learner.experience, learner.beliefs, learner.changes)
    return Held((fitted,), lambda: _fitted_marks(learner, fitted))


def held_beliefs(experience: Experience, beliefs: Beliefs, changes: int) -> Held:
    """The pairs whose believed outcome is not the model's. `changes` counts the news that they have had."""

    def marks() -> dict[Kind, Marks]:
        wrong = np.flatnonzero(beliefs["wrong"])[-MOST_MARKS:]
        rows = experience.pairs.find(beliefs["key"][wrong])
        wrong, rows = wrong[rows >= 0], rows[rows >= 0]
        states, predicted = experience.pairs["state"][rows], experience.pairs["predicted"][rows]
        reached = beliefs["next_state"][wrong]
        stays = (reached == states).all(axis=1) & (reached != predicted).any(axis=1)
        blocked = stays | (beliefs["cost"][wrong] == np.inf)
        return {
            "blocked": Marks.between(states[blocked], predicted[blocked]),
            "correction": Marks.between(predicted[~blocked], reached[~blocked]),
        }

    return Held((beliefs, changes, experience.incorrect), marks)


def _fitted_marks(learner: OutcomeLearner, fitted: ContinuousOutcomes) -> dict[Kind, Marks]:
    """Rounded, so that a new fit leaves most of them as they were."""
    rows, found = learner.steps.rows, dict[Kind, Marks]()
    if fitted.obstacles and len(rows):
        found["obstacle"] = _obstacles(learner.model, fitted, fitted.obstacles, rows)
    if (stalls := fitted.stalls) is not None:
        found["blocked"] = Marks.between(stalls["state"], stalls["state"] + stalls["model_move"])
    if fitted.residual or fitted.local:
        rows = rows[: np.searchsorted(rows["step"], learner.fitted_steps, "right")][-_LATEST_STEPS:]
        stride = 1 << (len(rows) // _MOST_ARROWS).bit_length()
        if len(rows := rows[(rows["step"] % stride == 0) & (rows["model_cost"] < np.inf)]):
            found["residual"] = _residual(learner.model, fitted, rows)
    return found


def _obstacles(model: CheckedModel, fitted: ContinuousOutcomes, known: Obstacles, rows: Array) -> Marks:
    """From each contact into the obstacle, as far as that is expected to reach to either side."""
    places = np.searchsorted(rows["step"], known.contacts["step"]).clip(max=len(rows) - 1)
    states, nudges = rows["next_state"][places], _NUDGE * model.space.scales
    # A normal is in the workspace, so find the change of state that goes that way.
    nudged = fitted.workspace(model, states[:, None] + np.vstack([0 * nudges, np.diag(nudges)]))
    slopes = (nudged[:, 1:] - nudged[:, :1]) / _NUDGE
    squares = slopes.swapaxes(1, 2) @ slopes + 1e-9 * np.eye(slopes.shape[2])
    ways = known.normals * known.contacts["radius"][:, None]
    inwards = _rounded((slopes @ np.linalg.solve(squares, ways[..., None]))[..., 0]) * model.space.scales
    kept = rows["step"][places] == known.contacts["step"]
    return Marks.between(states[kept], (states + inwards)[kept], known.contacts["weight"][kept].round(1))


def _residual(model: CheckedModel, fitted: ContinuousOutcomes, rows: Array) -> Marks:
    ends = rows["state"] + rows["model_move"]
    errors = model.space.difference(rows["next_state"], ends)
    corrections = (errors - fitted.misses(model, rows)[:, :-1] * fitted.steps) / model.space.scales
    return Marks.between(ends, ends + _rounded(corrections) * model.space.scales)


def _rounded(vectors: Floats) -> Floats:
    """(M, D) each to within 3% of its longest part."""
    grains = 2.0 ** (np.frexp(np.abs(vectors).max(axis=1, keepdims=True))[1] - 5)
    return np.asarray(np.round(vectors / grains) * grains)
