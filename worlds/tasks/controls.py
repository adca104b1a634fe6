"""What the tasks share: an environment in which each step costs 1, and a model of one step of it."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from raycmax.common.arrays import Bools, Floats
from raycmax.common.extras import missing_extra
from raycmax.common.time_limit import wrapped_time_limit
from raycmax.worlds.primitives import MotionPrimitives
from raycmax.worlds.problem import Problem

Env = gymnasium.Env[Any, Any]


def make_from(package: str, env_id: str, **options: Any) -> Env:
    """An environment that importing `package` registers."""
    try:
        import_module(package)
    except ModuleNotFoundError as error:
        raise missing_extra(f"{env_id} needs {error.name}", "bench") from None
    return gymnasium.make(env_id, **options)


class Counted(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Every step costs 1. Where the environment has no verdict, to end the episode is to succeed."""

    def __init__(self, env: Env, collided: Callable[[Any], bool] | None = None) -> None:
        """`collided` is asked about the unwrapped environment after each step."""
        super().__init__(env)
        RecordConstructorArgs.__init__(self, collided=collided)
        self.collided = collided

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        seen, _, terminated, truncated, info = self.env.step(action)
        success = bool(info.get("is_success", info.get("success", terminated)))
        collision = self.collided(self.unwrapped) if self.collided else info.get("collision", False)
        return seen, -1.0, terminated, truncated, {**info, "is_success": success, "collision": collision}


def held_controls(env: MotionPrimitives) -> tuple[Floats, int]:
    """(A, U) each primitive's one control, and for how many steps they are held."""
    sequences = np.array(env.primitives, float)
    return sequences[:, 0].reshape(len(sequences), -1), sequences.shape[1]


def trips(env: MotionPrimitives, limit: int | None = None) -> dict[str, int]:
    """Settings for ten trips, each as long as the environment allows, or of `limit` of its steps."""
    steps = limit or wrapped_time_limit(env)
    assert steps
    return {"repetitions": 10, "max_steps": steps // held_controls(env)[1]}


class ControlModel:
    """Makes `successors` out of `advance`, for primitives that hold one control for some steps."""

    def __init__(self, env: MotionPrimitives) -> None:
        self.controls, self.hold = held_controls(env)

    def advance(self, states: Floats, controls: Floats) -> Floats:
        """(N, D), (N, U) -> (N, D) one step of the environment later."""
        raise NotImplementedError

    def allows(self, states: Floats, reached: Floats) -> Bools:
        """(N,) for a move that is wrong in itself, whether or not it ends in a valid state."""
        return np.ones(len(states), bool)

    def move(self, states: Floats, controls: Floats) -> tuple[Floats, Bools]:
        """(N, D), (N, U) -> where holding each control leads (N, D), and whether that is allowed (N,).

        It is if the model takes the state half way and the last one for valid.
        """
        path = [states]
        for _ in range(self.hold):
            path.append(self.advance(path[-1], controls))
        allowed = self.allows(states, path[-1])
        if hasattr(self, "is_valid"):
            allowed &= self.is_valid(np.stack([path[(self.hold + 1) // 2], path[-1]])).all(axis=0)
        return path[-1], allowed

    def successors(self, states: Floats) -> tuple[Floats, Floats]:
        count = len(self.controls)
        reached, allowed = self.move(states.repeat(count, axis=0), np.tile(self.controls, (len(states), 1)))
        return reached.reshape(len(states), count, -1), np.where(allowed, self.hold, np.inf).reshape(
            -1, count
        )


class Continuous:
    """The same model for any control within the bounds, and for one step of the environment."""

    def __init__(self, model: ControlModel) -> None:
        self.control_bounds = model.controls.min(axis=0), model.controls.max(axis=0)
        self._model = model
        for name in ("heuristic", "is_goal", "is_valid", "periods"):
            if hasattr(model, name):
                setattr(self, name, getattr(model, name))

    def step(self, states: Floats, controls: Floats) -> tuple[Floats, Floats]:
        """(B, D), (B, U) -> (B, D), (B,)"""
        reached = self._model.advance(states, controls)
        return reached, np.where(self._model.allows(states, reached), 1.0, np.inf)


def without_primitives(problem: Problem) -> Problem:
    """The same task and time limit, with a decision for each step of the environment."""
    assert isinstance(problem.env, MotionPrimitives)
    settings = {**problem.settings, "max_steps": problem.settings["max_steps"] * problem.model.hold}
    return replace(problem, env=problem.env.env, model=Continuous(problem.model), settings=settings)
