"""The cost to go beyond a plan's end: the heuristic, and what searches and real trips add to it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.control.detours import DETOURS, Detours, survey
from raycmax.planner.control.landmarks import Landmarks
from raycmax.planner.control.risks import Surroundings
from raycmax.planner.model.body import Body
from raycmax.planner.model.checked_model import CheckedModel


class _Constants(NamedTuple):
    growths: int = 2
    """How often the grid may grow while the way on it meets a wall."""
    near: float = 16.0
    """In typical moves. The heuristic of a nearer goal says little of what a long way costs."""
    at_goal: float = 0.2
    """A place is the goal's if its heuristic is below this share of the robot's."""
    straight_share: float = 0.25
    """Of the straight way at the trials' top speed, which draws the robot on where the heuristic is 0."""


FORESIGHT = _Constants()


@dataclass(frozen=True, eq=False)
class Foresight:
    """For one goal. One that is a place has `detours`, and another may come to have `landmarks`."""

    detours: Detours | None = None
    slope: float = 0.0
    least_slope: float = 0.0
    """What a typical move of a detour costs, and one of the straight way at the least."""
    growth: int = 0
    landmarks: Landmarks | None = None

    def values(self, body: Body, states: Floats, heuristic: Floats) -> Floats:
        """(..., D), (...) -> (...)"""
        if not self.detours:
            return np.maximum(heuristic, self.landmarks(body, states)) if self.landmarks else heuristic
        places = states[..., body.places].reshape(heuristic.size, -1) / body.unit
        straight, more = self.detours(places).reshape(2, *heuristic.shape)
        return np.asarray(np.hypot(heuristic, self.least_slope * straight) + self.slope * more)


def foresee(
    around: Surroundings,
    start: Floats,
    goal: Floats,
    collision: float,
    earlier: Foresight | None,
    growth: int = 0,
) -> Foresight:
    """From a trip's `start`. An `earlier` one for the two saves asking the model for its walls again."""
    model, body = around.model, around.outcomes.body
    if (target := _place_of(model, body, start, goal)) is None:
        return Foresight()
    place, fastest = start[body.places] / body.unit, model.space.unit_cost / max(body.speeds[-1], 0.5)
    found = earlier or Foresight(
        slope=max(fastest / 2, _steepness(model, body, start, goal, target)),
        least_slope=FORESIGHT.straight_share * fastest,
        growth=growth,
    )
    crossing = collision / found.slope
    while True:
        detours = found.detours or survey(body, around.is_valid, place, target, found.growth)
        detours = detours.heeding(model, body, around.outcomes.patches, around.sensed, crossing)
        clear = detours(place[None])[1, 0] < min(crossing, DETOURS.wall * detours.grid.cell) / 2
        if clear or detours.enclosed or found.growth == FORESIGHT.growths:
            return replace(found, detours=detours)
        found = replace(found, detours=None, growth=found.growth + 1)


def _steepness(model: CheckedModel, body: Body, start: Floats, goal: Floats, target: Floats) -> float:
    """By how much the heuristic of a robot at rest falls with each typical move of the straight way.

    With a wide goal, all of that fall lies in the way's first part. If a detour's moves cost less than those,
    a step away from the goal and round a wall would gain nothing.
    """
    stills, place = body.at_rest(np.array([start, start])), start[body.places] / body.unit
    stills[1, body.places] = (place + target) / 2 * body.unit
    here, halfway = np.nan_to_num(model.estimate(stills, np.array([goal, goal]))[0], posinf=0)
    return float(max(here, 2 * (here - halfway)) / max(float(np.linalg.norm(place - target)), FORESIGHT.near))


def _place_of(model: CheckedModel, body: Body, state: Floats, goal: Floats) -> Floats | None:
    """(W,) the goal's, if it has one that a grid can hold. A goal gives a state's first axes, or a
    place's."""
    if len(body.places) not in DETOURS.cells or len(goal) < len(body.places):
        return None
    there = np.tile(body.rest, (2, 1))
    there[0, : len(goal)], there[1, body.places] = goal[: len(state)], goal[: len(body.places)]
    heuristic, arrived = model.estimate(np.vstack([there, state]), np.tile(goal, (3, 1)))
    fits = arrived[:2] | (heuristic[:2] < FORESIGHT.at_goal * heuristic[2])
    return there[fits.argmax(), body.places] / body.unit if fits.any() else None
