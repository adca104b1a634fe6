"""A real step under a continuous control, next to what the model and the belief expected of it."""

from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.common.errors import InputError
from raycmax.learner.outcomes.mishaps import MISHAPS, lacks
from raycmax.planner.belief import Belief
from raycmax.planner.experience.step import STALLED, Step
from raycmax.planner.model.body import Body
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.control import ControlOutcomes
from raycmax.planner.outcomes.motion import Rollouts
from raycmax.planner.outcomes.trust import TRUST


class _Constants(NamedTuple):
    deviations: float = 2.0
    """A step has met something if it lacks so many times what the uncertainty allows."""
    least_lack: float = 0.1
    """In typical moves."""
    skid: float = 0.01
    """A robot with a heading that is turned aside, and loses less than this share of its way, has skidded."""
    effort: float = 0.8
    """Commands that have lately tried this share of what any could do, and moved nothing, have met a wall."""
    jolt: float = 3.0
    least_jolt: float = 0.7
    """A miss of so many times the uncertainty, and so many typical moves, is left out of the fits,"""
    settled: int = 30
    jolt_share: float = 0.25
    """after so many steps, and unless that share of as many latest ones were: then it is the way of this
    robot."""
    discrepancy: float = 0.05
    """Smaller errors than this many typical moves are no discrepancy, unless a tolerance says so."""


COMPARISON = _Constants()


def are_misplaced(model: CheckedModel, body: Body, reached: Floats, predicted: Floats) -> Bools:
    """(..., D) twice -> (...) whether the model's error is a discrepancy."""
    tolerance = np.maximum(model.space.tolerance, COMPARISON.discrepancy * body.units)
    return np.asarray((np.abs(body.space.difference(reached, predicted)) > tolerance).any(axis=-1))


def compare_control(
    model: CheckedModel,
    belief: Belief,
    measured: Array,
    control: Floats,
    cost: float | None,
    measured_next: Array,
    goal: Floats | None,
    terminated: bool,
    trip: int = 0,
    index: int = 0,
) -> Step:
    outcomes, state, reached = belief.outcomes, measured.astype(np.float64), measured_next.astype(np.float64)
    assert isinstance(outcomes, ControlOutcomes)
    assert model.bounds
    body, memory = outcomes.body, outcomes.memory(model, belief.log, state)
    # Until a delay can have been learned, any of the commands before it may be the one that has acted.
    settled = len(belief.log) > COMPARISON.settled
    commands = np.vstack([model.bounds.commands(control), memory[: 0 if settled else None, : len(control)]])
    expected = outcomes.motion.roll(model, state, memory, commands[None])
    allowed = bool((model_cost := float(expected.costs[0, 0])) < np.inf)
    predicted = model.step(state[None], control[None])[0][0].copy() if allowed else state
    arrived = goal is not None and model.at_goal(reached, goal)
    if cost == 0 and model_cost > 0 and not arrived and goal is not None:
        raise InputError("cost is 0, but costs off the goal must be positive; pass None to take the model's")

    held = allowed and _is_held(model, outcomes, memory, state, commands[0], reached)
    stopped = _stops(model, outcomes, expected, reached) | held
    if settled:
        rare = belief.log["jolted"][-COMPARISON.settled :].mean() < COMPARISON.jolt_share
        jolted = rare and _is_far_off(outcomes, expected, reached)
    else:  # what may be a wall must not be learned as the way of this robot
        jolted = stopped[0] and not stopped.all()
    misplaced = bool(are_misplaced(model, body, reached, predicted))
    return Step(
        state=state,
        action=0,
        cost=cost or (model_cost if allowed else model.space.unit_cost),
        cost_measured=bool(cost),
        next_state=reached,
        goal=goal,
        fell=terminated and not arrived and goal is not None,
        predicted=predicted,
        predicted_cost=model_cost,
        resembles=np.array([not misplaced]),
        misplaced=misplaced,
        blocked=bool(stopped.all()),
        measured=np.array([state, reached]),
        drift=body.drifts(model, state[None])[0],
        reach=body.units,
        terminated=terminated,
        arrived=arrived,
        contact=bool(stopped.all()),
        trip=trip,
        index=index,
        follows=outcomes.continues(belief.log, state),
        control=control,
        jolted=bool(jolted),
        expected_move=body.space.difference(predicted if held else expected.states[1, 0], state),
    )


def _is_far_off(outcomes: ControlOutcomes, expected: Rollouts, reached: Floats) -> bool:
    body, trust = outcomes.body, outcomes.trust
    misses = np.abs(body.space.difference(reached, expected.states[1, 0])) / body.units * body.own
    bounds = trust.errors[0] * trust.spreads(expected.manners, expected.states[1:]).unrest[0, 0]
    return bool((misses > np.maximum(COMPARISON.jolt * bounds, COMPARISON.least_jolt)).any())


def _stops(model: CheckedModel, outcomes: ControlOutcomes, expected: Rollouts, reached: Floats) -> Bools:
    """(B,) whether a step fell short of each `expected` one. The first is under its own command."""
    body, (starts, ends) = outcomes.body, expected.states
    still = body.at_rest(starts[0])
    found = lacks(
        model, body, np.vstack([ends[0], ends]), np.vstack([still, np.tile(reached, (len(ends), 1))])
    )
    meant, lack, speed = found[0], found[1], body.speed(expected.moves[0, 0]) + TRUST.idle
    steps = MISHAPS.coasting if len(body.inner) else 0  # without speeds in its state, it does not coast
    doubt = COMPARISON.deviations * speed * outcomes.trust.errors[steps, body.places].max(initial=0)
    length, way, lost = np.linalg.norm(lack), np.linalg.norm(meant), 0.0
    if body.turned:  # tyres that slide or grip again turn a robot, as a glancing wall would
        doubt += abs(body.space.difference(reached, ends[0])[body.heading]) * way
        lost = COMPARISON.skid * way**2
    short = found[1:] @ lack > max(doubt, COMPARISON.least_lack) * length
    # Towards what it lacks, it made little of its way. A push from the side takes nothing away.
    return np.asarray(short & (length**2 / 2 + lost < meant @ lack < length**2 / (1 - STALLED)))


def _is_held(
    model: CheckedModel,
    outcomes: ControlOutcomes,
    memory: Array,
    state: Floats,
    command: Floats,
    reached: Floats,
) -> bool:
    """Whether the robot stays where it is at full effort, though the model has it move.

    `_stops` misses that after a lean that began gently: the motion has learned it, and expects no more.
    """
    assert model.bounds
    body, usual = outcomes.body, memory[-1, : len(command)]
    if np.abs(usual).max() < COMPARISON.effort:
        return False
    commands = np.vstack([command, usual, model.bounds.basics])
    stills = np.tile(body.at_rest(state), (len(commands) + 1, 1))
    ends, costs = model.step(stills[1:], model.bounds.controls(commands))
    ends = np.vstack([reached, np.where((costs < np.inf)[:, None], ends, stills[1:])])
    found = lacks(model, body, ends, stills)
    made, meant, tried = found[0], found[1], found[1:] @ found[1]
    moving = max(float(np.linalg.norm(made)), outcomes.motion.speed(memory[-1:]))
    return bool(
        moving < STALLED * np.linalg.norm(meant) and tried[:2].min() > COMPARISON.effort * tried.max()
    )
