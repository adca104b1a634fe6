"""A point pushes blocks on a round table. Every mirror through the table's centre is a symmetry."""

import cmath
from typing import Any, Literal, Self

import gymnasium
import numpy as np
from gymnasium import spaces
from pydantic import Field, model_validator

from raycmax.common.arrays import Array
from raycmax.common.settings import Settings

STEP, CONTACT, TOLERANCE = 0.15, 0.2, 0.1
"""In radii of the table: the longest move, the reach of a push, and what counts as there."""
_ROBOT_ENTRIES, _BLOCK_ENTRIES = 2, 5
_DRIFT = 0.1


class PointPushOptions(Settings):
    task: Literal["push", "reach", "beside", "modules"] = "push"
    """The goal is a place for the marked block; for the point; for the point as seen from that block; or for
    the point, the block and specks that drift by themselves."""
    specks: int = Field(default=1, ge=0)
    blocks: int = Field(default=1, ge=1)
    """The most blocks in an episode."""
    fewest_blocks: int | None = Field(default=None, ge=1)
    slots: int | None = Field(default=None, ge=1)
    """The blocks that an observation has room for."""
    side: Literal["both", "left", "right"] = "both"
    """The half of the table, y above or below 0, to which everything is confined."""
    spread: float = Field(default=0.6, gt=0, le=1)
    """The radius within which everything is placed."""
    dense: bool = False
    """Pay minus the distance, not 0 or −1."""

    @model_validator(mode="after")
    def _counts_fit(self) -> Self:
        if not (self.fewest_blocks or 1) <= self.blocks <= (self.slots or self.blocks):
            raise ValueError("blocks must lie between fewest_blocks and slots")
        return self


class PointPush(gymnasium.Env[Any, Any]):
    """An observation is the count of blocks, the point's place, and for each slot a block's place, its
    offset from the point and whether it is marked. Places are complex numbers inside."""

    def __init__(self, **options: Any) -> None:
        self.options = chosen = PointPushOptions.parse(options)
        self._slots, places = (
            chosen.slots or chosen.blocks,
            2 + chosen.specks if chosen.task == "modules" else 1,
        )
        size = 1 + _ROBOT_ENTRIES + _BLOCK_ENTRIES * self._slots
        goals = spaces.Box(-2, 2, (2 * places,))
        self.action_space = spaces.Box(-1, 1, (2,))
        seen = spaces.Box(-2, max(2, self._slots), (size,))
        self.observation_space = spaces.Dict(observation=seen, achieved_goal=goals, desired_goal=goals)
        starts = range(1 + _ROBOT_ENTRIES, size, _BLOCK_ENTRIES)
        self.learner_defaults = {
            "mirror_points": (1, *starts),
            "mirror_vectors": tuple(start + 2 for start in starts),
            "mirror_goal_points": tuple(range(0, 2 * places, 2)),
            "goal_radius": TOLERANCE,
            "energy_seconds": STEP,  # a push at full speed then just reaches the usual limit
            "robot_entries": _ROBOT_ENTRIES,
        }

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        chosen, rng = self.options, self.np_random
        self._blocks = [
            self._place()
            for _ in range(rng.integers(chosen.fewest_blocks or chosen.blocks, chosen.blocks + 1))
        ]
        self._marked, self._point = int(rng.integers(len(self._blocks))), self._place()
        self._specks = [self._place() for _ in range(chosen.specks * (chosen.task == "modules"))]
        self._goal = []
        for achieved in self._achieved():  # never met from the start
            reach = CONTACT + TOLERANCE if chosen.task == "beside" else None
            while abs((goal := self._place(reach)) - achieved) <= min(TOLERANCE, chosen.spread / 2):
                pass
            self._goal.append(goal)
        return self._observation(), {}

    def _place(self, exactly: float | None = None) -> complex:
        radius, turn = self.np_random.random(2)
        place = cmath.rect(exactly or self.options.spread * radius**0.5, cmath.tau * turn)
        sign = {"both": 0, "left": 1, "right": -1}[self.options.side]
        return place.conjugate() if sign * place.imag < 0 else place

    def _confined(self, place: complex) -> complex:
        clamp = {"both": None, "left": max, "right": min}[self.options.side]
        place = complex(place.real, clamp(place.imag, 0)) if clamp else place
        return place / max(1, abs(place))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        push = complex(*action)
        move = self._confined(self._point + STEP * push / max(1, abs(push))) - self._point
        for index, block in enumerate(self._blocks):
            offset = block - self._point
            if (
                self.options.task != "beside"
                and abs(offset) < CONTACT
                and (offset * move.conjugate()).real > 0
            ):
                self._blocks[index] = self._confined(block + move)
        self._point += move
        self._specks = [
            self._confined(speck + complex(*self.np_random.normal(0, _DRIFT, 2))) for speck in self._specks
        ]
        seen = self._observation()
        pair = seen["achieved_goal"], seen["desired_goal"]
        return (
            seen,
            float(self.compute_reward(*pair, {})),
            False,
            False,
            {"is_success": bool(_miss(*pair) <= TOLERANCE)},
        )

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Any:
        miss = _miss(achieved_goal, desired_goal)
        return -miss if self.options.dense else (miss <= TOLERANCE) - 1.0

    def _achieved(self) -> list[complex]:
        point, block = self._point, self._blocks[self._marked]
        return {
            "push": [block],
            "reach": [point],
            "beside": [point - block],
            "modules": [point, block, *self._specks],
        }[self.options.task]

    def _observation(self) -> dict[str, Array]:
        numbers = [len(self._blocks), self._point.real, self._point.imag]
        for index, block in enumerate(self._blocks):
            offset = block - self._point
            numbers += [block.real, block.imag, offset.real, offset.imag, index == self._marked]
        padding = [0.0] * (_BLOCK_ENTRIES * (self._slots - len(self._blocks)))
        return {
            "observation": np.array(numbers + padding, np.float32),
            "achieved_goal": np.array(self._achieved(), np.complex64).view(np.float32),
            "desired_goal": np.array(self._goal, np.complex64).view(np.float32),
        }


def _miss(achieved: Array, desired: Array) -> Any:
    return np.sqrt(np.square(achieved - desired).sum(axis=-1))
