"""A robot's own steps, as its fleet is told them."""

from bisect import bisect_right

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.learner.fleet.messages import Ground
from raycmax.learner.learner import Learner
from raycmax.learner.outcomes.lag import LAG
from raycmax.planner.model.keys import combine, goal_keys
from raycmax.planner.outcomes.control import ControlOutcomes

_CELL = 0.5
"""In typical moves. Where states do not repeat, steps that end in one cell tell the same,"""
_ERROR = 0.5
"""unless the model's errors differ by that many, or the logarithms of their costs."""


def places_of(learner: Learner, states: Floats) -> Floats:
    """(..., D) -> (..., 3) where the robot is, on the axes on which sensed points lie."""
    model, outcomes = learner.evidence.model, learner.fitter and learner.fitter.outcomes
    if isinstance(outcomes, ControlOutcomes) and len(outcomes.body.places) and not model.members.workspace:
        places = states[..., outcomes.body.places]
    elif (places := model.positions(states)) is states and (straight := model.space.periods == 0).any():
        places = states[..., straight]
    return np.concatenate([places, np.zeros((*states.shape[:-1], 3))], axis=-1)[..., :3]


def ground_of(learner: Learner, first: Array) -> Ground:
    axes = max(1, int((learner.evidence.model.space.periods == 0).sum()))
    width = learner.evidence.model.positions(learner.evidence.origin[None]).shape[1]
    return Ground(first.copy(), learner.log.controls, learner.senses.move_length(min(axes, width, 3)))


def told_steps(learner: Learner, ground: Ground, after: int, most: int) -> Array:
    """Those that follow the one of this index, as far as the outcome model has judged them."""
    own, fitter, space = learner.log.rows, learner.fitter, learner.log.space
    first = bisect_right(own["index"], after)
    last = min(bisect_right(own["number"], fitter.judged) if fitter else len(own), first + most)
    told = np.zeros(max(0, last - first), ground.row)
    if not len(told):
        return told
    rows = own[max(0, first - LAG.history) : last]
    rows, telling = fitter.without_body(rows) if fitter else (rows, np.ones(len(rows), bool))
    rows, told["telling"], told["exact"] = rows[-len(told) :], telling[-len(told) :], learner.states_repeat
    for name in set(rows.dtype.names or ()) - {"goal"}:
        told[name] = rows[name]
    meant = rows["state"] + rows["expected_move" if ground.controls else "model_move"]
    told["places"] = places_of(learner, np.stack([rows["state"], rows["next_state"], meant], axis=1))
    allowed = rows["model_cost"] < np.inf
    dearer = np.log(
        np.where(allowed & rows["cost_measured"], rows["cost"] / (rows["model_cost"] + 1e-300), 1)
    )
    if learner.states_repeat:
        costly = np.abs(dearer) > learner.evidence.settings.cost_tolerance
        told["key"] = learner.experience.keys(rows["matched"][:, 0], rows["action"].copy())
        told["wrong"] = rows["misplaced"] | rows["bumped"] | rows["fell"] | costly
        told["outcome"] = told["wrong"] * (combine(space.keys(rows["matched"][:, 1]), 1 * rows["fell"]) | 1)
    else:
        told["key"] = goal_keys(np.floor(told["places"][:, 1] / (_CELL * ground.step)))
        errors = np.column_stack([space.difference(rows["next_state"], meant) / space.scales, dearer])
        told["outcome"] = 0 if ground.controls else goal_keys(np.round(errors / _ERROR))
    return told
