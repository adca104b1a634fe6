"""The things whose scaling is measured. Each first runs off the clock, which loads the kernels."""

import time
import zlib
from contextlib import suppress

import numpy as np

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError
from raycmax.driver.agent import Agent
from raycmax.driver.bench.scaling_settings import ScalingSettings
from raycmax.driver.bench.stopwatch import Stopwatch
from raycmax.driver.loop import Loop, Watcher
from raycmax.driver.records import StepRecord
from raycmax.driver.robot import Robot
from raycmax.driver.settings import LoopSettings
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


def time_lookahead(agent: Agent, robot: Robot, settings: ScalingSettings) -> Stopwatch:
    """`Agent.lookahead` on one batch, again and again."""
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


class _Enough(Exception):
    """Leaves the loop in the middle of a repetition."""


class _StepTimer(Watcher):
    def __init__(self, agent: Agent, settings: ScalingSettings) -> None:
        self.agent, self.settings = agent, settings
        self.warm_up = max(_LEAST_WARM_UP_STEPS, settings.repeat_steps)
        self.stopwatch: Stopwatch | None = None

    def step(self, record: StepRecord) -> None:
        if self.agent.steps == self.warm_up:
            self.stopwatch = Stopwatch(self.agent)
        elif self.stopwatch and (self.agent.steps - self.warm_up) % self.settings.repeat_steps == 0:
            self.stopwatch.lap(self.settings.repeat_steps)
            if len(self.stopwatch.repeats) == self.settings.repeats:
                raise _Enough


def time_learning(agent: Agent, robot: Robot, settings: ScalingSettings, max_steps: int) -> Stopwatch:
    """The first real steps of a run."""
    timer = _StepTimer(agent, settings)
    steps = timer.warm_up + settings.repeats * settings.repeat_steps
    with suppress(_Enough):
        Loop(robot, agent, LoopSettings(repetitions=steps, max_steps=max_steps), timer).run()
    if timer.stopwatch is None or agent.steps < steps:
        raise InputError(
            f"timing the learning loop takes {steps} real steps, but only {agent.steps} were made"
        )
    return timer.stopwatch


class _Actions(Watcher):
    def __init__(self) -> None:
        self.checksum = 0

    def step(self, record: StepRecord) -> None:
        self.checksum = zlib.crc32(b"%d," % record.action, self.checksum)


def time_run(agent: Agent, robot: Robot, settings: LoopSettings) -> tuple[Stopwatch, int]:
    """All the repetitions, and a checksum of their actions."""
    robot.reset(agent.settings.seed)
    agent.prepare(robot.state, robot.goal)
    stopwatch, actions = Stopwatch(agent), _Actions()
    Loop(robot, agent, settings, actions).run()
    if not agent.steps:
        raise InputError("the run made no real step, so there is nothing to time")
    stopwatch.lap(agent.steps)
    return stopwatch, actions.checksum
