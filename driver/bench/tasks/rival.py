"""A controller that is not ours, on the same trips as our agent and with the same figures."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from raycmax.common.arrays import Floats
from raycmax.driver.bench.drive import Drive, StepClock, Trip, experiment_of, jerk
from raycmax.driver.experiment import Experiment
from raycmax.driver.robot import Robot
from raycmax.driver.settings import LoopSettings
from raycmax.planner.model.controls import ControlledModel, takes_controls
from raycmax.workers.threads import one_thread
from raycmax.worlds.problem import Problem


class Rival:
    hold = 1
    """The environment's steps in a decision."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def begin(self) -> None:
        """Before each trip."""

    def decide(self, state: Floats, goal: Floats) -> Floats:
        """(U,) the control."""
        raise NotImplementedError

    def action(self, control: Floats) -> Any:
        """What the robot is told, for it to apply the control."""
        return control

    def learn(self, state: Floats, reached: Floats) -> None:
        """From the step that was last decided."""


def _problem(experiment: Experiment, cells: ArrayLike | None) -> Problem:
    """`cells` becomes the model's `resolution`. Our agent finds its own, and the rivals need one."""
    problem = experiment.problem()
    if cells is not None:
        problem.model.resolution = cells
    return problem


def planner_trips(seed: int, cells: ArrayLike, **flags: Any) -> list[Trip]:
    """A job's measurement, for `replan` and the papers' agents."""
    problem = _problem(experiment := experiment_of(seed, **flags), cells)
    with closing(problem.env), closing(Drive(problem, experiment.agent, experiment.settings)) as driven:
        return driven.trips()


def measure(
    run: Callable[[Problem, int, int], list[Trip]], seed: int, cells: ArrayLike | None = None, **flags: Any
) -> list[Trip]:
    """`run(problem, seed, trips)` on the world and with the limits that the flags of `raycmax run` give."""
    problem = _problem(experiment := experiment_of(seed, **flags), cells)
    settings = {**LoopSettings().model_dump(), **problem.settings, **experiment.settings}
    with closing(problem.env), one_thread():
        return run(replace(problem, settings=settings), seed, settings["repetitions"])


def drive(problem: Problem, seed: int, count: int, build: Callable[[Robot], Rival]) -> list[Trip]:
    """The rival is built once the robot is at its first start. The tasks are those of `raycmax.run`."""
    model = ControlledModel(problem.model) if takes_controls(problem.model) else problem.model
    robot, done = Robot(problem, model), []
    robot.reset(seed)
    rival = build(robot)
    for _ in range(count):
        done.append(_trip(robot, rival, problem.settings["max_steps"]))
        robot.reset(None)
    return done


def _trip(robot: Robot, rival: Rival, limit: int) -> Trip:
    rival.begin()
    cost, controls, collisions, crashed, clock = 0.0, [], 0, False, StepClock()
    # A few of FetchPush's tasks start at the goal, before the environment has given a verdict.
    over = arrived = bool(robot.problem.model.is_goal(robot.state[None], robot.goal[None])[0])
    while not over:
        state = robot.state
        with clock.running():
            controls.append(rival.decide(state, robot.goal))
        moved = robot.step(rival.action(controls[-1]))
        cost, collisions = cost - moved.reward, collisions + bool(robot.collided)
        arrived = bool(robot.succeeded)
        crashed = moved.terminated and not arrived
        over = arrived or crashed or moved.truncated or len(controls) == limit
        if not over:  # the last move may have been cut short
            with clock.running():
                rival.learn(state, robot.state)
        clock.end_step()
    return {
        "outcome": "goal" if arrived else "terminated" if crashed else "step-limit",
        "cost": cost if arrived else limit * rival.hold,
        "steps": len(controls),
        "collisions": collisions,
        "crashed": int(crashed),
        "jerk": jerk(np.repeat(controls, rival.hold, axis=0), *rival.model.control_bounds),
    } | clock.end_trip()
