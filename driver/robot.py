"""A Gymnasium environment in the agent's terms: states, goals and costs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Wrapper, spaces
from numpy.typing import ArrayLike

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError
from raycmax.driver.arguments import checked_flag
from raycmax.planner.model.controls import Bounds, bounds_of
from raycmax.planner.model.rewards import cost_of_reward
from raycmax.worlds.problem import Problem, checked_optimum, reported_points


@dataclass(frozen=True)
class Transition:
    reward: float
    terminated: bool
    truncated: bool


class Robot:
    """`state` and `goal` are those of the latest observation."""

    state: Array
    goal: Array
    succeeded: bool | None = None
    """The environment's own verdict on the latest observation, if it gives one."""
    collided: bool | None = None
    """Likewise, whether the latest step met something."""
    scan: tuple[Any, Any] = None, None
    """The points that it gives as blocked and as free."""

    def __init__(self, problem: Problem, model: Any) -> None:
        self.problem, self.env = problem, problem.env
        self._fixed_goal = getattr(model, "goal", None)
        actions = getattr(self.env, "action_space", None)
        self._box = actions if (bounds := bounds_of(model)) and actions is not None else None
        if bounds:
            _require_box(actions, bounds)
            actions = None
        if actions is not None and not isinstance(actions, spaces.Discrete):
            raise InputError(
                f"the environment's actions are {actions}, but this model needs Discrete ones; "
                "wrap it in raycmax.MotionPrimitives(env), which offers a default set, "
                "or give the model control_bounds and step in place of successors"
            )
        self.actions = None if actions is None else int(actions.n)
        self.first_action = 0 if actions is None else int(actions.start)

    def reset(self, seed: int | None) -> None:
        result = self.env.reset() if seed is None else self.env.reset(seed=seed)
        if not isinstance(result, tuple) or len(result) != 2:
            raise InputError("env.reset must return (observation, info), as in Gymnasium")
        self._see(*result)

    def step(self, action: int | ArrayLike) -> Transition:
        taken: Any = action + self.first_action if isinstance(action, int | np.integer) else np.array(action)
        if box := self._box:  # rounding must not take it out of the box
            taken = taken.astype(box.dtype).reshape(box.shape).clip(box.low, box.high)
        result: Any = self.env.step(taken)
        if not isinstance(result, tuple) or len(result) != 5:
            raise InputError(
                "env.step must return (observation, reward, terminated, truncated, info), as in Gymnasium"
            )
        self._see(result[0], result[4])
        self.collided = _verdict(result[4], "collision", of_parts=np.any)  # one of several bumpers is enough
        terminated = checked_flag(result[2], "env.step's terminated")
        return Transition(_as_reward(result[1]), terminated, checked_flag(result[3], "env.step's truncated"))

    def cost(self, reward: float, at_goal: bool) -> float | None:
        """The step's cost, or None for the model's."""
        if self.problem.cost is not None:
            return self.problem.cost(reward)
        return cost_of_reward(reward, at_goal, "pass cost=lambda reward: ... to say what a step costs")

    def optimal_cost(self) -> float | None:
        """The real optimum of the repetition that has just begun."""
        # A wrapper that knows it speaks of this start, and the problem of the mean over all starts.
        wrapper = self.env if isinstance(self.env, Wrapper) else None
        env = getattr(self.env, "unwrapped", self.env) if self.problem.optimal_cost is None else None
        for owner in (wrapper, env):
            if callable(varying := getattr(owner, "optimal_cost", None)):
                return checked_optimum(varying(), "the environment's optimal_cost()")
        return self.problem.optimal_cost

    def _see(self, observation: Any, info: Any) -> None:
        self.succeeded = _verdict(info, "is_success", "success")
        self.scan = reported_points(info, "blocked"), reported_points(info, "free")
        problem, entries = self.problem, observation if isinstance(observation, Mapping) else {}
        if problem.state is None and entries and "observation" not in entries:
            raise InputError(
                f"the observation has the entries {', '.join(map(str, entries))} but no 'observation'; "
                "pass state=lambda observation: ..."
            )
        state = problem.state(observation) if problem.state else entries.get("observation", observation)
        goal = problem.goal(observation) if callable(problem.goal) else problem.goal
        goal = entries.get("desired_goal", self._fixed_goal) if problem.goal is None else goal
        if goal is None:
            raise InputError(
                "the observation has no 'desired_goal'; pass goal=[...] or goal=lambda observation: ..."
            )
        # Many environments change one array in place.
        self.state, self.goal = _flat(state), _flat(goal)


def _require_box(actions: Any, bounds: Bounds) -> None:
    if actions is None:
        return
    if not (
        isinstance(actions, spaces.Box) and actions.low.size == len(bounds) and actions.dtype.kind == "f"
    ):
        raise InputError(
            f"the model has {len(bounds)} continuous controls, but the environment's actions are {actions}"
        )
    slack = 1e-6 * np.maximum(np.abs(bounds.low), np.abs(bounds.high))
    if (bounds.low < actions.low.ravel() - slack).any() or (bounds.high > actions.high.ravel() + slack).any():
        raise InputError(
            f"the model's control_bounds, {bounds.low.tolist()} to {bounds.high.tolist()}, "
            f"reach beyond the environment's actions, {actions}"
        )


def _verdict(info: Any, *names: str, of_parts: Callable[[Any], Any] = np.all) -> bool | None:
    """The first of these entries that the environment gives."""
    given = [info[name] for name in names if isinstance(info, Mapping) and info.get(name) is not None]
    return bool(of_parts(given[0])) if given else None


def _flat(value: Any) -> Array:
    """(N,) a copy of the numbers in an array, or in a Tuple space's parts one after the other."""
    if isinstance(value, tuple | list) and len(value):
        return np.concatenate([_flat(part) for part in value])
    return np.array(value).ravel()


def _as_reward(reward: Any) -> float:
    number = np.asarray(reward)
    if number.size != 1 or number.dtype.kind not in "biuf" or not np.isfinite(number).all():
        raise InputError(f"env.step must give one finite number as the reward, not {reward!r:.80}")
    return float(number.item())
