"""The model of an arm, from its own files. See docs/arms.md."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.common.errors import InputError
from raycmax.common.text import StrPath
from raycmax.planner.model.arm.reaching import misses
from raycmax.planner.model.checked_model import as_points
from raycmax.planner.model.scenery import Scenery
from raycmax.worlds.arms.cell import Cell, Held, read_cell
from raycmax.worlds.arms.geometry import build_arm
from raycmax.worlds.arms.joints import resting

_IDLING = 0.01
"""No step costs less than this share of `max_step`."""


class ArmModel:
    """A state is the joints' positions (J,), a control their displacement, and its cost that move's length.

    With a `tip`, a state may also be (J + 3,), and end with the tip's measured position.
    """

    def __init__(
        self,
        cell: Cell,
        tip: str | None = None,
        joints: Sequence[str] | None = None,
        max_step: float = 0.1,
        goal_tolerance: float = 0.02,
    ) -> None:
        for name, value in (("max_step", max_step), ("goal_tolerance", goal_tolerance)):
            if not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise InputError(f"{name} must be a positive number, not {value!r:.80}")
        physics = cell.spec.compile()
        self.arm = arm = build_arm(physics, resting(physics, cell.positions), cell.links, joints, tip)
        self.joints, self.limits, self.tip = list(arm.joints), arm.limits, tip
        self.speeds = {name: cell.speeds.get(name) or math.inf for name in arm.joints}
        self.max_step, self.goal_tolerance = float(max_step), float(goal_tolerance)

    @classmethod
    def from_file(
        cls,
        urdf_or_mjcf: StrPath,
        srdf: StrPath | None = None,
        scene: StrPath | None = None,
        tip: str | None = None,
        joints: Sequence[str] | None = None,
        max_step: float = 0.1,
        goal_tolerance: float = 0.02,
        held: Held | None = None,
    ) -> Self:
        """
        Args:
            srdf: It lists the links that need no check against each other.
            scene: A MoveIt planning scene in YAML, or MJCF.
            tip: A link or a site. Goals are then its position (3,) or pose (7,): x, y, z, qx, qy, qz, qw.
            joints: Those of the state, in its order. By default all that move and mimic no other.
            max_step: The most that one control moves a joint.
            goal_tolerance: For each joint; or for the tip, in metres and in radians.
        """
        return cls(read_cell(urdf_or_mjcf, srdf, scene, held), tip, joints, max_step, goal_tolerance)

    @property
    def control_bounds(self) -> tuple[Floats, Floats]:
        return np.full(len(self.arm), -self.max_step), np.full(len(self.arm), self.max_step)

    def _checked(self, states: ArrayLike) -> Floats:
        batch, count = as_points(states, "states", 2).astype(float), len(self.arm)
        if batch.shape[1] not in (count, count + 3 * self.arm.aims_tip):
            measured = ", with or without the tip's measured position" * self.arm.aims_tip
            raise InputError(
                f"a state of this arm is the positions of {', '.join(self.joints)}{measured}, "
                f"not {batch.shape[1]} numbers; choose its joints with joints=[...]"
            )
        return batch

    def step(self, states: Array, controls: Array) -> tuple[Floats, Floats]:
        """A move is allowed if all of it is free."""
        arm, states = self.arm, self._checked(states)
        reached = arm.positions(states) + controls
        costs = np.maximum(np.linalg.norm(controls, axis=1), _IDLING * self.max_step)
        if states.shape[1] > len(arm):
            moved = self.workspace(reached) - self.workspace(arm.positions(states))
            reached = np.hstack([reached, states[:, len(arm) :] + moved])
        return reached, np.where(arm.gaps(states, reached) > 0, costs, np.inf)

    def is_valid(self, states: ArrayLike) -> Bools:
        batch = self._checked(states)
        return self.arm.gaps(batch, batch) > 0

    def _tips(self, states: ArrayLike) -> Floats:
        """(B, 3, 4)"""
        tips = self.arm.tips(self.arm.frames(batch := self._checked(states)))
        if batch.shape[1] > len(self.arm):
            tips[..., 3] = batch[:, -3:]
        return tips

    def workspace(self, states: ArrayLike) -> Floats:
        """(B, 3) the tip's position."""
        return self._tips(states)[..., 3]

    def tip_poses(self, states: ArrayLike) -> Floats:
        """(B, 7) as goals."""
        from scipy.spatial.transform import Rotation

        tips = self._tips(states)
        return np.hstack([tips[..., 3], Rotation.from_matrix(tips[..., :3]).as_quat()])

    def _misses(self, states: Array, goals: Array) -> Floats:
        """(B, J) of each joint; or (B, 1 or 2) the tip's distance, and its angle."""
        if not self.tip:
            if goals.shape[1] != len(self.arm):
                raise InputError(
                    f"a goal of this arm is the positions of {', '.join(self.joints)}, not {goals.shape[1]} "
                    "numbers; for a link's position or pose, name it with tip=..."
                )
            return np.abs(self.arm.difference(goals, self._checked(states)))
        lengths = np.linalg.norm(goals[:, 3:], axis=1)
        if goals.shape[1] != 3 and (goals.shape[1] != 7 or (np.abs(lengths - 1) > 0.02).any()):
            raise InputError(
                f"a goal of the tip {self.tip!r} is x, y, z, with or without a unit quaternion "
                f"qx, qy, qz, qw, not {goals[0].tolist()}; for the joints' positions, leave tip out"
            )
        apart = misses(self._tips(states), goals.astype(float))
        return np.asarray(np.linalg.norm(apart.reshape(len(apart), apart.shape[1] // 3, 3), axis=2))

    def is_goal(self, states: Array, goals: Array) -> Bools:
        return np.asarray((self._misses(states, goals) <= self.goal_tolerance).all(axis=1))

    def heuristic(self, states: Array, goals: Array) -> Floats:
        left = (self._misses(states, goals) - self.goal_tolerance).clip(0)
        if not self.tip:
            return np.asarray(np.linalg.norm(left, axis=1))
        return np.asarray(left.max(axis=1) / (self.arm.solid.reach * math.sqrt(len(self.arm))))

    def goal_fault(self, goal: Array) -> str | None:
        fault = None if self.tip else self.arm.fault(goal.astype(float))
        return fault and f"at the goal, {fault}"

    def scenery(self) -> Scenery:
        shapes = self.arm.solid.shapes[self.arm.solid.moving_shapes :]
        shapes = shapes[shapes["bound"] < 4 * self.arm.solid.reach]  # a floor would fill the picture
        halves = shapes["half"] + shapes["disc"][:, None] * [1, 1, 0] + shapes["radius"][:, None]
        centres, extents = (
            shapes["pose"][..., 3],
            np.einsum("nij,nj->ni", np.abs(shapes["pose"][..., :3]), halves),
        )
        boxes = np.stack([centres - extents, centres + extents], axis=1)
        return Scenery(
            axes=("x (m)", "y (m)", "z (m)"),
            states=(*self.joints, "tip x (m)", "tip y (m)", "tip z (m)"),
            actions=tuple(self.joints),
            body=self._links,
            boxes=boxes if len(boxes) else (),
        )

    def _links(self, states: Array) -> Floats:
        """(B, P, 3) from the first joint to the tip."""
        frames, chain = self.arm.frames(self._checked(states)), [self.arm.hand]
        while (parent := self.arm.solid.links["parent"][chain[0]]) > 0:
            chain.insert(0, parent)
        return np.concatenate([frames[..., 3][:, chain], self.workspace(states)[:, None]], axis=1)
