"""The things whose scaling is measured. Each first runs off the clock, which loads the kernels."""

import time

import numpy as np

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError
from raycmax.driver.agent import Agent
from raycmax.driver.bench.drive import Drive
from raycmax.driver.bench.scaling_settings import ScalingSettings
from raycmax.driver.bench.stopwatch import Stopwatch
from raycmax.planner.model.calibration import snapped

_SPREAD_MOVES = 10
_LEAST_WARM_UP_STEPS = 2


def spread_states(agent: Agent, start: Array, goal: Array, count: int) -> Array:
    """(count, D) states off the goal, a few random moves from `start`."""
    if agent.at_goal(start, goal):
        raise InputError("the world starts at its goal, so there is nothing to search for")
    model, rng = agent.context.model, np.random.default_rng(agent.settings.seed)
    space = agent.context.frame.space
    states = snapped(agent.model, start[None]).astype(np.float64)
    for _ in range(_SPREAD_MOVES):
        next_states, costs = model.successors(rng.permutation(states)[: 1 + count // space.actions])
        states = np.unique(np.concatenate([states, next_states[np.isfinite(costs)]]), axis=0)
    states = states[~model.estimate(states, np.tile(goal.astype(np.float64), (len(states), 1)))[1]]
    return space.native(rng.choice(states, count, replace=len(states) < count))


def time_lookahead(drive: Drive, settings: ScalingSettings) -> Stopwatch:
    """`Agent.lookahead` on one batch, again and again."""
    agent, robot = drive.agent, drive.robot
    robot.reset(agent.settings.seed)
    states = spread_states(agent, robot.state, robot.goal, agent.settings.value_batch)
    goals = np.tile(robot.goal, (len(states), 1))
    agent.lookahead(states, goals)
    stopwatch = Stopwatch(agent)
    for _ in range(settings.repeats):
        calls, enough = 0, time.perf_counter() + settings.repeat_seconds
        while not calls or time.perf_counter() < enough:
            agent.lookahead(states, goals)
            calls += 1
        stopwatch.lap(calls)
    return stopwatch


def time_learning(drive: Drive, settings: ScalingSettings) -> Stopwatch:
    """The first real steps of a run."""
    drive.take(max(_LEAST_WARM_UP_STEPS, settings.repeat_steps))
    stopwatch = Stopwatch(drive.agent)
    for _ in range(settings.repeats):
        drive.take(settings.repeat_steps)
        stopwatch.lap(settings.repeat_steps)
    return stopwatch


def time_run(drive: Drive) -> Stopwatch:
    """All the repetitions."""
    agent, robot = drive.agent, drive.robot
    robot.reset(agent.settings.seed)
    drive.loop.agent.prepare(robot.state, robot.goal)
    stopwatch = Stopwatch(agent)
    drive.trips()
    if not agent.steps:
        raise InputError("the run made no real step, so there is nothing to time")
    stopwatch.lap(agent.steps)
    return stopwatch
