"""`pytorch-mppi` on a task's own model, with continuous controls."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Discrete
from pytorch_mppi import MPPI

from raycmax.common.arrays import Floats
from raycmax.driver.bench.drive import StepClock, Trip, experiment_of
from raycmax.driver.bench.tasks.learned_error import LEARNERS, LearnedError
from raycmax.driver.robot import Robot
from raycmax.workers.threads import one_thread
from raycmax.worlds.primitives import MotionPrimitives
from raycmax.worlds.problem import Problem
from raycmax.worlds.tasks.controls import held_controls


@dataclass(frozen=True)
class MppiSettings:
    horizon: int = 20
    """In decisions, each of which holds its control as long as the planner's primitives do."""
    noise: float = 0.7
    """The samples' standard deviation, in half ranges of a control."""
    temperature: float = 1.0
    penalty: float = 100.0
    """In decisions, for a move that the model forbids."""
    samples: int = 300
    learner: str | None = None
    """One of `LEARNERS`, to correct the model."""


class Controller:
    """Until it reaches the goal, a rollout pays for each decision, and for the heuristic where that leads."""

    def __init__(self, model: Any, env: MotionPrimitives, axes: int, settings: MppiSettings) -> None:
        self.model, self.settings, self.space = model, settings, env.env.action_space
        controls, self.hold = held_controls(env)
        self.middle, self.half = (controls.max(0) + controls.min(0)) / 2, np.ptp(controls, axis=0) / 2
        self.error: LearnedError | None = None
        if settings.learner:
            self.error = LEARNERS[settings.learner](model, axes, len(self.half))
        self.mppi = MPPI(
            self._dynamics,
            lambda states, _: torch.zeros(len(states)),
            axes + 1,  # the last says whether the move to the state was forbidden
            settings.noise**2 * torch.eye(len(self.half), dtype=torch.float64),
            num_samples=settings.samples,
            horizon=settings.horizon,
            terminal_state_cost=self._cost,
            lambda_=settings.temperature,
            u_max=torch.ones(len(self.half), dtype=torch.float64),
        )

    def decide(self, state: Floats, goal: Floats) -> None:
        self.goal = goal
        self.command = self.mppi.command(np.append(state, 0)).numpy().clip(-1, 1)

    def control(self, _: Any) -> Any:
        """The decision, as the environment takes it."""
        control = self._controls(self.command)
        return int(control[0]) if isinstance(self.space, Discrete) else control.astype(self.space.dtype)

    def learn(self, state: Floats, reached: Floats) -> None:
        if self.error:
            predicted = self.model.move(state[None], self._controls(self.command[None]))[0][0]
            self.error.add(state, self._commands(self.command), predicted, reached)

    def _commands(self, samples: Floats) -> Floats:
        return samples.round() if isinstance(self.space, Discrete) else samples

    def _controls(self, samples: Floats) -> Floats:
        return np.asarray(self.middle + self.half * self._commands(samples))

    def _dynamics(self, flagged: torch.Tensor, samples: torch.Tensor) -> torch.Tensor:
        states, commands = flagged.numpy()[:, :-1], self._commands(samples.numpy())
        reached, allowed = self.model.move(states, self._controls(commands))
        if self.error:
            reached = reached + self.error(states, commands, reached)
            if hasattr(self.model, "is_valid"):
                allowed = allowed & self.model.is_valid(reached)
        return torch.from_numpy(np.column_stack([np.where(allowed[:, None], reached, states), ~allowed]))

    def _cost(self, rollouts: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
        """(1, K, T, D + 1) -> (K,)"""
        flagged, shape = rollouts.numpy().reshape(-1, rollouts.shape[-1]), rollouts.shape[1:3]
        states, goals = flagged[:, :-1], np.broadcast_to(self.goal, (len(flagged), len(self.goal)))
        costs = 1 + self.model.heuristic(states, goals) / self.hold + self.settings.penalty * flagged[:, -1]
        arrived = np.logical_or.accumulate(self.model.is_goal(states, goals).reshape(shape), axis=1)
        return torch.from_numpy((costs.reshape(shape) * ~arrived).sum(axis=1))


def trips(seed: int, mppi: dict[str, Any], **flags: Any) -> list[Trip]:
    """A job's measurement. `mppi` holds the `MppiSettings`."""
    problem = (experiment := experiment_of(seed, **flags)).problem()
    with closing(problem.env), one_thread():
        return run_mppi(problem, seed, experiment.settings["repetitions"], MppiSettings(**mppi))


def run_mppi(problem: Problem, seed: int, count: int, settings: MppiSettings) -> list[Trip]:
    """`problem` is one of `raycmax.worlds.tasks`. It sees the same starts and goals as in `raycmax.run`."""
    assert isinstance(problem.env, MotionPrimitives)
    held = MotionPrimitives(problem.env.env, [lambda: [controller.control] * controller.hold])
    robot, done = Robot(replace(problem, env=held), problem.model), []
    robot.reset(seed)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        controller: Controller = Controller(problem.model, problem.env, len(robot.state), settings)
        for _ in range(count):
            done.append(_trip(robot, controller, problem.settings["max_steps"]))
            robot.reset(None)
    return done


def _trip(robot: Robot, controller: Controller, limit: int) -> Trip:
    controller.mppi.reset()
    cost, decisions, collisions, clock = 0.0, 0, 0, StepClock()
    # A few of FetchPush's tasks start at the goal, before the environment has given a verdict.
    over = arrived = bool(controller.model.is_goal(robot.state[None], robot.goal[None])[0])
    while not over:
        state = robot.state
        with clock.running():
            controller.decide(state, robot.goal)
        moved = robot.step(0)
        cost, decisions, collisions = cost - moved.reward, decisions + 1, collisions + bool(robot.collided)
        arrived = bool(robot.succeeded)
        over = arrived or moved.terminated or moved.truncated or decisions == limit
        if not over:  # the last move may have been cut short
            with clock.running():
                controller.learn(state, robot.state)
        clock.end_step()
    ending = (
        {"outcome": "goal", "cost": cost}
        if arrived
        else {"outcome": "step-limit", "cost": limit * controller.hold}
    )
    return ending | {"steps": decisions, "collisions": collisions} | clock.end_trip()
