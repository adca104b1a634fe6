"""An environment's observations and actions, as flat arrays."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium import spaces

from raycmax.common.arrays import Array, Bools
from raycmax.common.errors import InputError
from raycmax.learner.policies.rows import Rows

GOAL_KEYS = {"observation": "observation", "achieved": "achieved_goal", "goal": "desired_goal"}
_NUMBERS = (spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)
_NO_BOUND = np.float64(1e18)
"""Environments often write the largest number of their type for "no bound"."""


def flattened(space: Any, value: Any) -> Array:
    """(N,) float32. Arrays keep their numbers, and a `Discrete` becomes one-hot."""
    if isinstance(space, _NUMBERS):
        return np.array(value, np.float32).ravel()
    if isinstance(space, spaces.Dict):
        return np.concatenate([flattened(part, value[key]) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return np.concatenate([flattened(*pair) for pair in zip(space, value, strict=True)])
    return np.asarray(spaces.flatten(space, value), np.float32)


def _size(space: Any) -> int:
    if isinstance(space, _NUMBERS):
        return int(np.prod(space.shape))
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return sum(map(_size, space.values() if isinstance(space, spaces.Dict) else space))
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    raise InputError(f"the learners cannot turn an observation of the space {space} into numbers")


def _finite_bounds(box: spaces.Box) -> Array:
    return np.asarray((box.low > -_NO_BOUND) & (box.high < _NO_BOUND))


def _scaled_axes(box: spaces.Box) -> Bools:
    return np.asarray((_finite_bounds(box) & (box.low < box.high)).ravel())


def require_entries(setting: str, starts: Sequence[int], size: int, what: str, width: int = 1) -> None:
    if starts and (last := max(starts) + width - 1) >= size:
        raise InputError(
            f"setting {setting} reaches entry {last}, but the {what} has only {size}, counted from 0"
        )


@dataclass(frozen=True)
class Spaces:
    """Inside a learner, a discrete action counts from 0, and a bounded continuous one spans −1 to 1."""

    observation_space: Any
    action_space: Any
    observations: int
    goals: int
    """0 unless the observations are goal dictionaries."""
    actions: int
    centre: Array
    half_range: Array

    @classmethod
    def of(cls, env: gymnasium.Env[Any, Any]) -> Self:
        seen, moves = (getattr(env, name, None) for name in ("observation_space", "action_space"))
        if not isinstance(moves, spaces.Discrete | spaces.Box):
            raise InputError(f"the learners need a Discrete or a Box action space, not {moves}")
        if isinstance(seen, spaces.Dict) and set(GOAL_KEYS.values()) <= set(seen.keys()):
            observations, achieved, goals = (_size(seen[key]) for key in GOAL_KEYS.values())
            if achieved != goals:
                raise InputError(f"achieved_goal has {achieved} numbers, but desired_goal {goals}")
        else:
            observations, goals = _size(seen), 0
        if isinstance(moves, spaces.Discrete):
            return cls(seen, moves, observations, goals, int(moves.n), np.zeros(1), np.ones(1))
        bounded = _scaled_axes(moves)
        low, high = np.where(bounded, moves.low.ravel(), -1.0), np.where(bounded, moves.high.ravel(), 1.0)
        return cls(seen, moves, observations, goals, len(low), (high + low) / 2, (high - low) / 2)

    @property
    def discrete(self) -> bool:
        return isinstance(self.action_space, spaces.Discrete)

    @property
    def bounded(self) -> Bools:
        """(A,) the axes of a continuous action that are clipped to −1 to 1."""
        return _scaled_axes(self.action_space)

    @property
    def sizes(self) -> dict[str, Any]:
        """What a saved policy depends on."""
        return {name: getattr(self, name) for name in ("observations", "goals", "actions", "discrete")}

    def require_goals(self, algorithm: str) -> None:
        if not self.goals:
            raise InputError(
                f"{algorithm} needs a goal-conditioned environment, whose observations are dictionaries with "
                f"observation, achieved_goal and desired_goal; this one's are {self.observation_space}"
            )

    def require_actions(self, algorithm: str, discrete: bool, otherwise: str) -> None:
        if self.discrete != discrete:
            kind = "discrete" if discrete else "continuous"
            raise InputError(f"{algorithm} needs {kind} actions, not {self.action_space}; use {otherwise}")
        self.require_bounds(algorithm)

    def require_bounds(self, algorithm: str) -> None:
        if not (self.discrete or _finite_bounds(self.action_space).all()):
            raise InputError(f"{algorithm} needs bounded actions, not {self.action_space}")

    def percept(self, observation: Any) -> Rows:
        """One row of `observation`, and for a goal environment of `achieved` and `goal`."""
        space = self.observation_space
        if not self.goals:
            return {"observation": flattened(space, observation)[None]}
        return {name: flattened(space[key], observation[key])[None] for name, key in GOAL_KEYS.items()}

    def checked_percept(self, observation: Any) -> Rows:
        """`percept` of what a user hands over."""
        sizes = {"observation": self.observations, "achieved": self.goals, "goal": self.goals}
        with suppress(LookupError, TypeError, ValueError):
            seen = self.percept(observation)
            if all(part.size == sizes[name] and np.isfinite(part).all() for name, part in seen.items()):
                return seen
        raise InputError(
            f"the observation must be finite and fit {self.observation_space}, unlike {observation!r:.200}"
        )

    def to_env(self, action: Any) -> Any:
        space = self.action_space
        if self.discrete:
            return int(action) + int(space.start)
        control = (self.centre + self.half_range * action).reshape(space.shape)
        control = control if space.dtype.kind == "f" else np.rint(control)
        return np.minimum(np.maximum(control, space.low), space.high).astype(space.dtype)

    def from_env(self, actions: Array) -> Array:
        """(N, ...) -> (N,) or (N, A)."""
        if self.discrete:
            return np.asarray(actions.reshape(-1) - self.action_space.start, np.int64)
        return np.asarray((actions.reshape(len(actions), -1) - self.centre) / self.half_range, np.float32)

    def random_action(self, rng: np.random.Generator) -> Any:
        if self.discrete:
            return rng.integers(self.actions)
        return rng.uniform(-1, 1, self.actions).astype(np.float32)
