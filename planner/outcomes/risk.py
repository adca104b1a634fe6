"""The chance that an untried pair of a lattice goes wrong, as a sum of bumps around the tried ones."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Bools, Floats, compiled
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.boxes import RUN, near_box, within


class _Constants(NamedTuple):
    reach: float = 4.5
    """In lengths. Pairs further apart say nothing about each other."""
    negligible: float = 0.05
    """A smaller chance counts as none, so that most pairs stay the model's."""
    certain: float = 0.98
    """No chance is larger, so that an untried pair stays possible."""
    shallow_chance: float = 0.75
    """The same for a search that would walk through everything cheaper before it paid a large surcharge."""
    likely: float = 0.7
    """At full caution, a pair is taken to go wrong if its chance is within this of certainty."""
    state_weight: float = 0.65
    """What a step of the state still counts beside a workspace, which may leave out axes that matter."""


RISK = _Constants()


@dataclass(frozen=True)
class RiskMap:
    by_end: bool
    """Whether a pair lies where it ends, and not where it starts."""
    lengths: Floats
    """(E,) in steps, how far an error reaches along each axis."""
    workspace_step: float
    centres: Floats
    """(M, E) in lengths."""
    weights: Floats
    """(M, A)"""
    stride: float = math.inf
    """In lengths, how far a pair may lie from the state that it starts in."""

    def near(self, model: CheckedModel, states: Floats) -> Bools:
        """(B, D) -> (B,), false where no pair has any chance."""
        starts = in_steps(model, states, self.workspace_step) / self.lengths
        return within(starts, self.centres, RISK.reach + self.stride)

    def chances(self, model: CheckedModel, states: Floats, next_states: Floats, allowed: Bools) -> Floats:
        """(B, D) and the model's (B, A, D) -> (B, A) the chance of a discrepancy: 0 far from any, never 1."""
        starts = in_steps(model, states, self.workspace_step) / self.lengths
        ends = starts[:, None]
        if self.by_end:
            reached = np.where(allowed[..., None], next_states, states[:, None])
            ends = in_steps(model, reached, self.workspace_step) / self.lengths
        return _chances(starts, ends, self.centres, self.weights)


def in_steps(model: CheckedModel, states: Floats, workspace_step: float) -> Floats:
    """(..., D) -> (..., E), with the `workspace` unless the length of a move in it is 0.

    Errors come from physical places: a wrist that turns leaves the load where it was.
    """
    places = model.space.embed(states, model.space.scales)
    if workspace_step:
        places = np.concatenate(
            [RISK.state_weight * places, model.positions(states) / workspace_step], axis=-1
        )
    return np.ascontiguousarray(places)


@compiled
def _chances(starts: Floats, places: Floats, centres: Floats, weights: Floats) -> Floats:
    """`places` is (B, A, E), or (B, 1, E) where all actions lie at the start."""
    chances = np.zeros((len(starts), weights.shape[1]))
    axes, stride = range(starts.shape[1]), 0.0
    for row in range(len(starts)):
        for place in range(places.shape[1]):
            squared = 0.0
            for axis in axes:
                squared += (places[row, place, axis] - starts[row, axis]) ** 2
            stride = max(stride, squared)
    reach = (RISK.reach + math.sqrt(stride)) ** 2
    nearby = candidates = near_box(starts, centres, np.arange(len(centres)), reach)
    for row in range(len(starts)):
        if row % RUN == 0:
            nearby = near_box(starts[row : row + RUN], centres, candidates, reach)
        for centre in nearby:
            squared = 0.0
            for axis in axes:
                squared += (centres[centre, axis] - starts[row, axis]) ** 2
            if squared > reach:
                continue
            if places.shape[1] == 1:
                nearness = math.exp(-squared / 2)
                for action in range(weights.shape[1]):
                    chances[row, action] += nearness * weights[centre, action]
                continue
            for action in range(weights.shape[1]):
                squared = 0.0
                for axis in axes:
                    squared += (centres[centre, axis] - places[row, action, axis]) ** 2
                if squared <= RISK.reach**2:
                    chances[row, action] += math.exp(-squared / 2) * weights[centre, action]
        for action in range(weights.shape[1]):
            chances[row, action] = min(
                max((chances[row, action] - RISK.negligible) / (1 - RISK.negligible), 0), RISK.certain
            )
    return chances
