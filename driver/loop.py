"""The one online loop: act, step, observe, and again."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError, Stuck
from raycmax.common.time_limit import wrapped_time_limit
from raycmax.driver.agent import Agent
from raycmax.driver.records import Repetition, RunResult, StepRecord
from raycmax.driver.robot import Robot
from raycmax.driver.settings import LoopSettings
from raycmax.planner.experience.step import Outcome
from raycmax.worlds.problem import Problem

logger = logging.getLogger(__name__)


def defaults_of(problem: Problem) -> dict[str, Any]:
    """Its own, and a step limit that does not end a repetition before its environment would."""
    limit = wrapped_time_limit(problem.env) or 0
    return {**({"max_steps": limit} if limit > LoopSettings().max_steps else {}), **problem.settings}


class Watcher:
    """Hears of a run's progress. This one does nothing with it."""

    def start(self, done: int, repetitions: int) -> None:
        pass

    def step(self, record: StepRecord) -> None:
        pass

    def repetition(self, index: int, repetition: Repetition) -> None:
        pass


class Loop:
    def __init__(self, robot: Robot, agent: Agent, settings: LoopSettings, watcher: Watcher) -> None:
        self.robot, self.agent, self.settings, self.watcher = robot, agent, settings, watcher
        self._seeded = self._prepared = self._under_way = False
        self._optimal_cost: float | None = None

    def run(self) -> RunResult:
        """Do the repetitions that remain."""
        deque(self.turns(), maxlen=0)
        return self.result()

    def turns(self) -> Iterator[None]:
        """The same, with a pause after each step."""
        agent, settings = self.agent, self.settings
        self.watcher.start(len(agent.repetitions), settings.repetitions)
        while self._under_way or (len(agent.repetitions) < settings.repetitions and not self._stopped()):
            if not self._under_way:
                self.begin(len(agent.repetitions))
            while not (outcome := self.step()):
                yield
            self.finish(outcome)
            yield

    def result(self) -> RunResult:
        agent, settings = self.agent, self.settings
        in_effect = {"agent": agent.name} | settings.model_dump() | agent.settings.model_dump(mode="json")
        step_cost = agent.context.frame.space.unit_cost
        return RunResult(
            list(agent.repetitions), self.robot.problem.optimal_cost, step_cost, in_effect, agent.work
        )

    def catch_up(self, logged: Callable[[], Iterator[StepRecord]], replayable: bool) -> None:
        """Deal with the repetition that a recovered agent was in the middle of.

        A seeded simulation is brought to where it was by taking the logged actions again. Any other world
        may be a real robot, so it is left alone, and the repetition is given up.
        """
        agent = self.agent
        if replayable and self._replay(logged()):
            return
        self._seeded = False
        if agent.tally.steps:
            last = deque(logged(), maxlen=1)[0]
            denied = last.succeeded is False
            arrived = not denied and last.goal is not None and agent.at_goal(last.next_state, last.goal)
            self._optimal_cost = self.robot.problem.optimal_cost
            self.finish("goal" if arrived else "terminated" if last.terminated else "aborted")

    def _replay(self, steps: Iterator[StepRecord]) -> bool:
        """False if the world no longer does what it did."""
        unfinished = len(self.agent.repetitions)
        outcome, lengths = None, [repetition.steps for repetition in self.agent.repetitions]
        for index, length in enumerate(lengths + [self.agent.tally.steps] * bool(self.agent.tally.steps)):
            self.begin(index)
            for record in islice(steps, length):
                goal, moved = self.robot.goal, self.robot.step(record.action)
                if self.robot.state.tolist() != record.next_state:
                    return False
                if index == unfinished:
                    outcome = self.ending(moved.terminated, moved.truncated, goal)
        if outcome:
            self.finish(outcome)
        self._under_way = bool(self.agent.tally.steps)
        return True

    def _stopped(self) -> bool:
        done = self.agent.repetitions
        return self.settings.stop_on_failure and bool(done) and done[-1].outcome not in ("goal", "aborted")

    def begin(self, index: int) -> None:
        if not self._seeded:
            self.robot.reset(self.agent.settings.seed + index)
            self._seeded = True
        elif self.robot.problem.reset:
            self.robot.reset(None)
        self._optimal_cost = self.robot.optimal_cost()

    def finish(self, outcome: Outcome) -> None:
        """Record the repetition."""
        self._under_way = False
        repetition = self.agent.end_repetition(outcome, optimal_cost=self._optimal_cost)
        self.watcher.repetition(len(self.agent.repetitions) - 1, repetition)

    def step(self) -> Outcome | None:
        """Act, move and observe, unless the repetition is over. Returns how it has ended, if it has."""
        agent, robot = self.agent, self.robot
        state, goal = robot.state, robot.goal
        if agent.tally.steps >= self.settings.max_steps:
            return self._arrival("step-limit") if agent.at_goal(state, goal) else "step-limit"
        if any(points is not None for points in robot.scan):
            agent.sense(*robot.scan)
        if not self._prepared:
            agent.prepare(state, goal, compile_all=agent.settings.deadline_ms is not None)
            self._prepared = True
        try:
            action = agent.act(state, goal)
        except Stuck:
            return "stuck"
        if action is None:
            return self._arrival("stuck")
        if robot.actions not in (None, agent.actions):
            raise InputError(
                f"the model has {agent.actions} actions, but the environment has {robot.actions}"
            )
        moved = robot.step(action)
        cost = robot.cost(moved.reward, at_goal=moved.reward > 0 and agent.at_goal(robot.state, goal))
        record = agent.observe(
            state,
            action,
            cost,
            robot.state,
            moved.terminated,
            succeeded=robot.succeeded,
            collided=robot.collided,
        )
        self.watcher.step(record)
        return self.ending(moved.terminated, moved.truncated, goal)

    def ending(self, terminated: bool, truncated: bool, goal: Array) -> Outcome | None:
        """How the environment has ended the repetition with its last step, if it has."""
        if not (terminated or truncated):
            return None
        failure: Outcome = "terminated" if terminated else "step-limit"
        arrived = self.agent.at_goal(self.robot.state, goal if terminated else self.robot.goal)
        return self._arrival(failure) if arrived else failure

    def _arrival(self, otherwise: Outcome) -> Outcome:
        """The model's goal test has accepted the robot's state, but the environment has the last word."""
        if self.robot.succeeded is not False:
            return "goal"
        logger.warning(
            "the model's is_goal accepts %s, but the environment reports no success; make is_goal as strict",
            self.robot.state.tolist(),
        )
        return otherwise
