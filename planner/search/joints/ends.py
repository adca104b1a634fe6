"""Where a way through joint space may begin and end."""

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.background import pause
from raycmax.common.errors import Stuck
from raycmax.planner.model.arm.arm import Arm
from raycmax.planner.model.arm.reaching import reach
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.search.joints.attempts import Surroundings

_SEEDS, _BATCHES, _MOST_ENDS = 32, 16, 8
_NUDGES = 64
_CROWDED = 3.0
"""An end that touches something counts as so many radians further."""


def _fault(around: Surroundings, state: Floats) -> str:
    return around.outcomes.arm.fault(state) or "the arm touches a sensed point"


def way_out(around: Surroundings, state: Floats, step: float, rng: np.random.Generator) -> Floats:
    """(1 or 2, J) the state, and if it is not free, about the nearest that is. An arm may rest on a table."""
    if around.gaps(state[None])[0]:
        return state[None]
    for size in step * 2.0 ** np.arange(-4, 1):
        nearby = (state + rng.uniform(-size, size, (_NUDGES, len(state)))).clip(*around.outcomes.arm.limits)
        if (
            gaps := around.gaps(nearby) * (np.abs(nearby - state) <= step).all(axis=1)
        ).max() > around.margin / 10:
            return np.array([state, nearby[gaps.argmax()]])
    raise Stuck(f"at the start, {_fault(around, state)}")


def ends_for(
    around: Surroundings,
    model: CheckedModel,
    start: Floats,
    goal: Floats,
    held: Floats | None,
    rng: np.random.Generator,
) -> Floats:
    """(E, J) free states that are at the goal, the likeliest first."""
    arm = around.outcomes.arm
    if arm.aims_tip:
        return _for_tip(around, model, start, goal, held, rng)
    end = (start + arm.difference(goal, start)) if arm.continuous.any() else goal
    end = end.clip(*arm.limits)
    if not (around.gaps(end[None])[0] and model.at_goal(end, goal)):
        sizes = model.space.scales * 2.0 ** rng.uniform(-6, 0, (4 * _NUDGES, 1))
        nearby = (end + sizes * rng.uniform(-1, 1, sizes.shape)).clip(*arm.limits)
        # With room to spare, since no arm stops exactly.
        gaps = (
            around.gaps(nearby)
            * model.estimate(end + 1.25 * (nearby - end), np.tile(goal, (len(nearby), 1)))[1]
        )
        if not gaps.any():
            raise Stuck(f"at the goal, {_fault(around, goal)}")
        end = nearby[gaps.argmax()]
    turns = np.diag(np.copysign(2 * np.pi, start - end))[arm.continuous]  # the other way round may be free
    return _nearest_first(np.vstack([end, end + turns]), start)


def _nearest_first(ends: Floats, start: Floats, surcharges: Floats | float = 0.0) -> Floats:
    return ends[np.argsort(np.linalg.norm(ends - start, axis=1) + surcharges, kind="stable")]


def _for_tip(
    around: Surroundings,
    model: CheckedModel,
    start: Floats,
    goal: Floats,
    held: Floats | None,
    rng: np.random.Generator,
) -> Floats:
    outcomes, arm = around.outcomes, around.outcomes.arm
    low, high = np.where(arm.continuous, [start - np.pi, start + np.pi], arm.limits)
    found, reached = np.zeros((0, len(arm))), np.zeros((0, len(arm)))
    for batch in range(_BATCHES):
        pause()
        seeds = rng.uniform(low, high, (_SEEDS, len(arm)))
        if not batch:
            seeds = np.vstack([start, start + (seeds - start) * np.linspace(0.1, 1, _SEEDS)[:, None]])
        ends = _turned_towards(arm, reach(arm, seeds, goal, outcomes.offset), start)
        if not batch and held is not None:
            ends = np.vstack([reach(arm, held[-1:], goal, outcomes.offset), ends])
        there = model.estimate(outcomes.states_at(ends, model.space.axes), np.tile(goal, (len(ends), 1)))[1]
        reached = np.vstack([reached, ends[there]])
        if len(found := np.vstack([found, ends[there][around.gaps(ends[there]) > 0]])) >= _MOST_ENDS:
            break
    if not len(reached):
        raise Stuck(f"the tip cannot reach {goal.tolist()} within the joints' limits")
    if not len(found):
        raise Stuck(
            f"every state that was found with the tip at {goal.tolist()} is blocked: "
            f"in the first, {_fault(around, reached[0])}"
        )
    risks = (outcomes.gaps(found) < 0).mean(axis=2).sum(axis=1)
    crowding = (1 - around.gaps(found) / around.margin).clip(0)
    best = _nearest_first(found, start, around.contact * risks + _CROWDED * crowding)[:_MOST_ENDS]
    return best if held is None or (best == found[0]).all(axis=1).any() else np.vstack([best, found[:1]])


def _turned_towards(arm: Arm, ends: Floats, start: Floats) -> Floats:
    """Without whole turns that the limits do not call for."""
    links = arm.solid.links[1:]
    turning = np.ones(len(arm), bool)
    turning[links["joint"][links["slides"] | (links["gear"] % 1 != 0)]] = False
    nearer = ends - 2 * np.pi * np.round((ends - start) / (2 * np.pi)) * turning
    return np.where(nearer == nearer.clip(*arm.limits), nearer, ends)
