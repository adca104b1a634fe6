"""A real environment together with the model that the agent plans in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium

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
    goal: Callable[[Any], Any] | None = None
    """Observation -> goal. By default its `desired_goal` entry."""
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
