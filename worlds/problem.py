"""A real environment together with the model that the agent plans in."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError

PAPER_AGENTS = ("rtaa", "cmax", "cmaxpp", "acmaxpp", "model-nn", "model-knn", "qlearning")


@dataclass(frozen=True)
class Problem:
    """What a world's `factory(seed, **options)` returns.

    The loop calls `env.reset(seed=seed)` before the first repetition and `env.reset()` before the others.
    """

    env: gymnasium.Env[Any, Any]
    model: Any
    """A `Model`, or a function that builds one, called once in each process."""
    state: Callable[[Any], Any] | None = None
    """Observation -> state. By default the observation, or its `observation` entry."""
    goal: Callable[[Any], Any] | ArrayLike | None = None
    """Observation -> goal, or the goal itself. By default its `desired_goal` entry."""
    cost: Callable[[float], float] | None = None
    """Reward -> cost. By default minus the reward."""
    optimal_cost: float | None = None
    """The real world's least expected cost of one repetition, where it is known."""
    reset: bool = True
    """False for a world that goes on from one repetition to the next."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Defaults that suit this world, such as `max_steps`. The user's own settings win."""
    agent_settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Further defaults for single agents, by the agent's name."""

    def __post_init__(self) -> None:
        require_environment(self.env)
        object.__setattr__(self, "optimal_cost", checked_optimum(self.optimal_cost))
        for name in ("state", "cost"):
            if (given := getattr(self, name)) is not None and not callable(given):
                raise InputError(f"{name} must be a function, not {given!r:.80}")


def checked_optimum(cost: Any, name: str = "optimal_cost") -> float | None:
    """As a number that JSON can hold. NaN and inf say that there is none."""
    if cost is None:
        return None
    number = cost.item() if isinstance(cost, np.ndarray) and cost.size == 1 else cost
    if isinstance(number, bool) or not isinstance(number, Real):
        raise InputError(f"{name} must be a number, or None where it is not known, not {cost!r:.80}")
    return float(number) if math.isfinite(number) else None


def require_environment(env: Any) -> None:
    if isinstance(env, type) or not (hasattr(env, "reset") and hasattr(env, "step")):
        advice = f"; pass gymnasium.make({env!r})" if isinstance(env, str) else ""
        raise InputError(f"env must be an environment, with reset() and step(), not {env!r:.80}{advice}")


def reported_points(info: Any, name: str) -> Array | None:
    """(N, W) from its `info`. An environment may well use the name for a flag or a mask of its own."""
    given = info.get(name) if isinstance(info, Mapping) else None
    if (
        isinstance(given, list | tuple)
        and given
        and all(np.shape(row) == np.shape(given[0]) for row in given)
    ):
        given = np.array(given)
    return given if isinstance(given, np.ndarray) and given.ndim == 2 and given.dtype.kind in "iuf" else None
