"""An agent in its world, with the one clock for real steps."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import fields
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from raycmax.common.arrays import Floats
from raycmax.common.errors import InputError
from raycmax.driver.agent import Agent
from raycmax.driver.agents import DEFAULT_AGENT, name_of_choice
from raycmax.driver.comparison import NOT_RUN
from raycmax.driver.experiment import Experiment, describe
from raycmax.driver.loop import Loop, Watcher, defaults_of
from raycmax.driver.records import Repetition, StepRecord
from raycmax.driver.robot import Robot
from raycmax.driver.runs import split_settings
from raycmax.driver.settings import RunSettings
from raycmax.planner.model.controls import bounds_of
from raycmax.worlds.problem import Problem
from raycmax.worlds.registry import WORLDS

Trip = dict[str, Any]
"""Figures by name."""
FIGURES = (*(field.name for field in fields(Repetition)), "cpu_seconds", "late", "crashed", "jerk")


def jerk(controls: ArrayLike, low: Floats, high: Floats) -> float:
    """(T, U) -> the root mean square of their second differences, each in half ranges of its bounds."""
    if len(rows := np.asarray(controls)) < 3:
        return 0.0
    half = np.subtract(high, low) / 2
    return float(np.sqrt(np.square(np.diff(rows, 2, axis=0) / np.where(half > 0, half, 1)).mean()))


class StepClock:
    """A real step takes what `sense`, `act` and `observe` take. The world's own time is left out."""

    def __init__(self) -> None:
        self.step_ms: list[float] = []
        self._step_cpu_ms: list[float] = []
        self._seconds = self._cpu_seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        began, cpu_began = time.perf_counter(), time.process_time()
        try:
            yield
        finally:
            self._seconds += time.perf_counter() - began
            self._cpu_seconds += time.process_time() - cpu_began

    def end_step(self) -> None:
        self.step_ms.append(1000 * self._seconds)
        self._step_cpu_ms.append(1000 * self._cpu_seconds)
        self._seconds = self._cpu_seconds = 0.0

    def end_trip(self) -> Trip:
        """What came after the last step counts only as CPU time."""
        seconds = sum(self._step_cpu_ms) / 1000 + self._cpu_seconds
        times = {"step_ms": self.step_ms, "step_cpu_ms": self._step_cpu_ms, "cpu_seconds": seconds}
        self.step_ms, self._step_cpu_ms, self._seconds, self._cpu_seconds = [], [], 0.0, 0.0
        return times


class _Timed:
    """An agent as the loop sees it."""

    def __init__(self, agent: Agent, clock: StepClock) -> None:
        self._agent, self._clock, self._prepared = agent, clock, False

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._agent, name)
        timed = self._prepared and name in ("sense", "act", "observe", "end_repetition")
        return self._clock.running()(member) if timed else member

    def prepare(self, state: Any, goal: Any, **_: Any) -> None:
        """Always loads all the compiled code, which would otherwise count as a step's time."""
        if not self._prepared:
            self._agent.prepare(state, goal)
        self._prepared = True


class Drive(Watcher):
    """What `raycmax.run` does, with every step timed and the agent at hand. It has to be closed."""

    def __init__(self, problem: Problem, agent: str | None, settings: Mapping[str, Any]) -> None:
        own = problem.agent_settings.get(name_of_choice(agent := agent or DEFAULT_AGENT), {})
        loop_settings, agent_settings = split_settings({**defaults_of(problem), **own, **settings})
        self.agent, self.clock = Agent(problem.model, agent, **agent_settings), StepClock()
        self.robot = Robot(problem, self.agent.model)
        self.loop = Loop(self.robot, cast(Agent, _Timed(self.agent, self.clock)), loop_settings, self)
        self.actions: list[Any] = []
        self._times: list[Trip] = []

    @classmethod
    def of(cls, experiment: Experiment) -> Self:
        return cls(experiment.problem(), experiment.agent, experiment.settings)

    def step(self, record: StepRecord) -> None:
        self.clock.end_step()
        self.actions.append(record.action)

    def repetition(self, index: int, repetition: Repetition) -> None:
        bounds, controls = bounds_of(self.agent.model), self.actions[len(self.actions) - repetition.steps :]
        # A lander may come to rest away from the model's goal, which is no crash.
        crashed = repetition.outcome == "terminated" and not self.robot.succeeded
        ride = {"crashed": int(crashed), "jerk": jerk(controls, bounds.low, bounds.high) if bounds else None}
        self._times.append(self.clock.end_trip() | ride)

    @property
    def step_ms(self) -> list[float]:
        """Of all steps so far."""
        return [ms for times in self._times for ms in times["step_ms"]] + self.clock.step_ms

    def take(self, steps: int) -> None:
        """Make that many more real steps, over as many trips as it takes."""
        agent, loop = self.agent, self.loop
        wanted, most_trips = agent.steps + steps, len(agent.repetitions) + steps
        if not agent.steps:
            loop.begin(0)
        while agent.steps < wanted:
            if len(agent.repetitions) > most_trips:
                raise InputError(f"timing takes {wanted} real steps, but only {agent.steps} were made")
            if outcome := loop.step():
                loop.finish(outcome)
                loop.begin(len(agent.repetitions))

    def trips(self) -> list[Trip]:
        """Do the repetitions that remain. Failures are charged, and so are the trips left out after one."""
        result, deadline = self.loop.run(), self.agent.settings.deadline_ms
        made = [vars(done) | times for done, times in zip(result.repetitions, self._times, strict=True)]
        for trip in made:
            trip["late"] = deadline and sum(ms > deadline for ms in trip["step_ms"])
        left_out: Trip = (
            dict.fromkeys(FIGURES, 0) | StepClock().end_trip() | {"outcome": NOT_RUN, "optimal_cost": None}
        )
        return [
            (made[index] if index < len(made) else left_out) | {"cost": cost}
            for index, cost in enumerate(result.charged_costs())
        ]

    def close(self) -> None:
        self.agent.close()


def experiment_of(seed: int, world: str, **flags: Any) -> Experiment:
    """From the flags of `raycmax run`. Those that are no setting go to a user's factory."""
    if world not in WORLDS:
        keywords = [name for name in flags if name != "agent" and name not in RunSettings.model_fields]
        flags["options"] = {name: flags.pop(name) for name in keywords}
    return describe(world, flags | {"seed": seed})


def trips(seed: int, **flags: Any) -> list[Trip]:
    """The usual measurement: one whole run."""
    with closing(Drive.of(experiment_of(seed, **flags))) as drive, closing(drive.robot.env):
        return drive.trips()
