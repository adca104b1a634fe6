"""`pytorch-mppi` on a task's own model, with continuous controls."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike
from pytorch_mppi.mppi import KMPPI, MPPI, SMPPI, RBFKernel

from raycmax.common.arrays import Floats
from raycmax.driver.bench.drive import Trip
from raycmax.driver.bench.tasks.learned_error import LEARNERS, LearnedError
from raycmax.driver.bench.tasks.moves import HeldMoves, Moves, SingleMoves
from raycmax.driver.bench.tasks.rival import Rival, drive, measure
from raycmax.driver.robot import Robot
from raycmax.worlds.primitives import MotionPrimitives
from raycmax.worlds.problem import Problem


@dataclass(frozen=True)
class MppiSettings:
    horizon: int = 20
    """In decisions, each of which holds its control as long as the task's primitives do, if it has any."""
    noise: float = 0.7
    """The samples' standard deviation, in half ranges of a control."""
    temperature: float = 1.0
    penalty: float = 100.0
    """In decisions, for a move that the model forbids."""
    samples: int = 300
    learner: str | None = None
    """One of `LEARNERS`, to correct the model."""
    smoothing: float | None = None
    """Makes it SMPPI, whose noise is that of a control's changes. This is the price of their squares."""
    spacing: int | None = None
    """Makes it KMPPI, which samples a control for every so many decisions, and interpolates the rest."""


class Controller(Rival):
    """Until it reaches the goal, a rollout pays for each decision, and for the heuristic where that leads."""

    def __init__(self, model: Moves, axes: int, settings: MppiSettings) -> None:
        super().__init__(model)
        self.settings, self.hold, (low, high) = settings, model.hold, model.control_bounds
        self.middle, self.half = np.add(high, low) / 2, np.subtract(high, low) / 2
        self.error: LearnedError | None = None
        if settings.learner:
            self.error = LEARNERS[settings.learner](model, axes, len(self.half))
        ones = torch.ones(len(self.half), dtype=torch.float64)
        variant = partial(MPPI, u_max=ones)
        if settings.smoothing is not None:
            variant = partial(SMPPI, w_action_seq_cost=settings.smoothing, action_max=ones)
        if settings.spacing:
            supports, kernel = max(2, settings.horizon // settings.spacing), RBFKernel(settings.spacing / 2)
            variant = partial(KMPPI, u_max=ones, num_support_pts=supports, kernel=kernel)
        self.mppi = variant(
            self._dynamics,
            lambda states, _: torch.zeros(len(states)),
            axes + 1,  # the last says whether the move to the state was forbidden
            settings.noise**2 * torch.diag(ones),
            num_samples=settings.samples,
            horizon=settings.horizon,
            terminal_state_cost=self._cost,
            lambda_=settings.temperature,
        )

    def begin(self) -> None:
        self.mppi.reset()

    def decide(self, state: Floats, goal: Floats) -> Floats:
        self.goal = goal
        self.command = self.mppi.command(np.append(state, 0)).numpy().clip(-1, 1)
        return self._controls(self.command)

    def learn(self, state: Floats, reached: Floats) -> None:
        if self.error:
            predicted = self.model.move(state[None], self._controls(self.command[None]))[0][0]
            self.error.add(state, self._commands(self.command), predicted, reached)

    def _commands(self, samples: Floats) -> Floats:
        return samples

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


class Holding(Controller):
    """For a task with primitives. It has one of its own, which holds the latest control."""

    def __init__(self, robot: Robot, model: HeldMoves, settings: MppiSettings) -> None:
        assert isinstance(robot.env, MotionPrimitives)
        super().__init__(model, len(robot.state), settings)
        self.space = robot.env.env.action_space
        robot.env.primitives = [lambda: [lambda _: self._held] * self.hold]

    def action(self, control: Floats) -> int:
        self._held = int(control[0]) if isinstance(self.space, Discrete) else control.astype(self.space.dtype)
        return 0

    def _commands(self, samples: Floats) -> Floats:
        return samples.round() if isinstance(self.space, Discrete) else samples


def trips(seed: int, mppi: dict[str, Any], cells: ArrayLike | None = None, **flags: Any) -> list[Trip]:
    """A job's measurement. `mppi` holds the `MppiSettings`."""
    return measure(partial(run_mppi, settings=MppiSettings(**mppi)), seed, cells, **flags)


def run_mppi(problem: Problem, seed: int, count: int, settings: MppiSettings) -> list[Trip]:
    """`problem` has a model with continuous controls, or is one of `raycmax.worlds.tasks`."""

    def build(robot: Robot) -> Controller:
        if held:
            return Holding(robot, held, settings)
        return Controller(SingleMoves(problem.model, robot.state), len(robot.state), settings)

    held = None
    if isinstance(problem.env, MotionPrimitives):  # a wrapper whose primitives may be replaced
        held = HeldMoves(problem.model, problem.env)
        problem = replace(problem, env=MotionPrimitives(problem.env.env))
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return drive(problem, seed, count, build)
