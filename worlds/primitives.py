"""A continuous action space as a short list of motions, for the real robot and for its model alike."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from numbers import Integral
from typing import Any, Unpack

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import ArrayLike

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError
from raycmax.planner.model.adapters.simulator_model import Advance, Read, SimulatorModel, Write
from raycmax.planner.model.adapters.step_model import ModelOptions, StepFunction, StepModel, take_step
from raycmax.worlds.problem import reported_points

Controller = Callable[[Any], Any]
"""An observation -> one control."""
Motion = Array | Callable[[], Iterable[Controller]]
"""(T, ...) controls, or a function that gives a controller for each step."""
_MOST_COMBINATIONS = 100
"""Beyond this many, the default primitives move one axis at a time."""


class MotionPrimitives(gymnasium.Wrapper[Any, int, Any, Any], RecordConstructorArgs):
    """Action i plays `primitives[i]`: one control of the environment, or a sequence of them.

    The rewards of a sequence add up, and it is cut short when the episode ends. Without `primitives`,
    there is one for each combination of `levels` values, from low to high, along each axis of a `Box`, or one
    for each `Discrete` action. Every primitive of controls is played `hold` times.

    The `info` is the last step's, with the collisions and the sensed points of all of them.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        primitives: Iterable[ArrayLike | Motion] | None = None,
        *,
        levels: int = 3,
        hold: int = 1,
    ) -> None:
        super().__init__(env)
        for name, number, least in (("levels", levels, 2), ("hold", hold, 1)):
            if not isinstance(number, Integral) or isinstance(number, bool) or number < least:
                raise InputError(f"{name} must be a whole number, {least} or more, not {number!r}")
        given = _default_controls(env.action_space, levels) if primitives is None else primitives
        motions = [_controls(env.action_space, *numbered) for numbered in enumerate(given)]
        listed = [motion if callable(motion) else motion.tolist() for motion in motions]
        RecordConstructorArgs.__init__(self, primitives=listed, hold=int(hold), _disable_deepcopy=True)
        self.primitives = [
            motion if callable(motion) else np.concatenate([motion] * hold) for motion in motions
        ]
        if not self.primitives:
            raise InputError("MotionPrimitives needs at least one primitive")
        self.action_space = spaces.Discrete(len(self.primitives))  # type: ignore[assignment]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._seen, info = super().reset(seed=seed, options=options)
        return self._seen, info

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < len(self.primitives):
            raise InputError(f"the primitives are numbered 0 to {len(self.primitives) - 1}, not {action!r}")
        total, gathered = 0.0, dict[str, Any]()
        for control in _played(self.primitives[action], lambda: self._seen):
            self._seen, reward, terminated, truncated, info = self.env.step(control)
            total += float(reward)
            _gather(gathered, info)
            if terminated or truncated:
                break
        return self._seen, total, terminated, truncated, {**info, **gathered}

    def step_model(self, step: StepFunction, **options: Unpack[ModelOptions]) -> StepModel:
        """The model of these primitives, from a `step(state, control)` for one control. Costs add up."""
        return StepModel(partial(_play, step, self.primitives), len(self.primitives), **options)

    def simulator_model(
        self, simulator: Any, step: Advance, *, read: Read, write: Write, **options: Unpack[ModelOptions]
    ) -> SimulatorModel:
        """The same from a `step(simulator, control)`. The simulator runs on from one control to the next."""
        play = partial(_simulate, step, read, self.primitives)
        return SimulatorModel(simulator, play, len(self.primitives), read=read, write=write, **options)


def _gather(gathered: dict[str, Any], info: dict[str, Any]) -> None:
    """Add one step's collision and points (N, W) to those of the steps before it."""
    if np.any(info.get("collision")):
        gathered["collision"] = True
    for name in ("free", "blocked"):
        if (points := reported_points(info, name)) is None:
            continue
        if name == "free" and len(gathered.get("blocked", ())):  # in one reading, blocked would win
            freed = set(map(tuple, points.tolist()))
            gathered["blocked"] = gathered["blocked"][
                [tuple(point) not in freed for point in gathered["blocked"].tolist()]
            ]
        gathered[name] = np.concatenate([gathered.get(name, points[:0]), points])


def _default_controls(space: spaces.Space[Any], levels: int) -> Iterable[ArrayLike]:
    if isinstance(space, spaces.Discrete):
        return range(int(space.start), int(space.start + space.n))
    if not (isinstance(space, spaces.Box) and space.is_bounded()):
        raise InputError(
            f"there are default primitives for a bounded Box, but not for {space}; list your own"
        )
    axes = [
        np.unique(np.linspace(*bounds, levels).astype(space.dtype))
        for bounds in zip(space.low.flat, space.high.flat, strict=True)
    ]
    if math.prod(map(len, axes)) <= _MOST_COMBINATIONS:
        return [np.reshape(control, space.shape) for control in product(*axes)]
    middle = ((space.low + space.high) / 2).astype(space.dtype).ravel()
    controls = [middle] + [
        np.where(np.arange(len(axes)) == axis, value, middle)
        for axis, values in enumerate(axes)
        for value in values[values != middle[axis]]
    ]
    return [control.reshape(space.shape) for control in controls]


def _controls(space: spaces.Space[Any], number: int, primitive: ArrayLike | Motion) -> Motion:
    if callable(primitive):
        return primitive
    if space.shape is None:
        raise InputError(f"MotionPrimitives needs actions that are arrays, not {space}")
    try:
        controls = np.array(primitive, space.dtype)
    except (TypeError, ValueError):
        controls = np.empty(0)
    if controls.shape == space.shape or (space.shape == (1,) and controls.ndim < 2):
        controls = controls.reshape(-1, *space.shape)
    if controls.shape[1:] != space.shape or not controls.size or not all(map(space.contains, controls)):
        raise InputError(
            f"primitive {number} is {primitive!r:.80}; it must be an action of {space}, or a sequence of them"
        )
    return controls


def _played(motion: Motion, look: Callable[[], Any]) -> Iterable[Any]:
    """Its controls, each worked out only when it is due."""
    return (controller(look()) for controller in motion()) if callable(motion) else motion.copy()


def _play(step: StepFunction, primitives: Sequence[Motion], state: Array, action: int) -> tuple[Array, float]:
    total, states = 0.0, [state]
    for control in _played(primitives[action], lambda: states[-1]):
        reached, cost = take_step(step, states[-1], control)
        states.append(reached)
        total += cost
        if total == np.inf:
            break
    return states[-1], total


def _simulate(step: Advance, read: Read, primitives: Sequence[Motion], simulator: Any, action: int) -> float:
    costs = (step(simulator, control) for control in _played(primitives[action], lambda: read(simulator)))
    return sum(1.0 if cost is None else cost for cost in costs)
