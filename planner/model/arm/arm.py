"""All that the planner knows of an arm. B is the batch and J the joints."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from raycmax.common.angles import short_way
from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.planner.model.arm.balls import NO_BALLS
from raycmax.planner.model.arm.chain import jacobians, link_frames
from raycmax.planner.model.arm.clearance import (
    TOUCHING,
    Scratch,
    Solid,
    least_gaps,
    pair_gaps,
    point_gaps,
    scratch_for,
)
from raycmax.planner.model.arm.cover import cover
from raycmax.planner.model.members import member

_OVERSHOOT = 0.01
"""A joint that is measured so far beyond its limit is at it."""


@dataclass(frozen=True, eq=False)
class Arm:
    """A state may go on after the joints, with the tip's measured position."""

    joints: tuple[str, ...]
    limits: Floats
    """(2, J), infinite for a continuous joint."""
    solid: Solid
    part_names: tuple[str, ...]
    weights: Floats
    """(L, 4) each link's centre of mass, and its mass."""
    hand: int
    tip: Floats
    """The link that carries the tip, and (3, 4) the tip's pose in it."""
    aims_tip: bool
    """Goals are the tip's, and not the joints'."""
    covers: list[Array] = field(default_factory=list, repr=False)
    """Holds the `balls` once they are needed, also for copies whose links have been moved."""

    def __len__(self) -> int:
        return len(self.joints)

    @cached_property
    def continuous(self) -> Bools:
        return np.asarray(np.isinf(self.limits[0]))

    @property
    def balls(self) -> Array:
        if not self.covers:
            parts, shapes = self.solid.parts[: self.solid.moving_parts], self.solid.shapes
            moving = [shapes[part["first"] : part["end"]] for part in parts]
            self.covers.append(cover(np.concatenate([shapes[:0], *moving]), self.solid.vertices))
        return self.covers[0]

    @property
    def watches(self) -> Array:
        """For each of the `pairs`."""
        return self.solid.watches.repeat(self.solid.watches["end"] - self.solid.watches["first"])

    @property
    def pairs(self) -> Ints:
        """(P, 2) the parts that must not touch."""
        return np.column_stack([self.watches["part"], self.solid.others])

    def scratch(self) -> Scratch:
        return scratch_for(self.solid, len(self))

    def positions(self, states: Array) -> Floats:
        """(..., D) -> (..., J) the joints'."""
        return np.array(states[..., : len(self)], np.float64, order="C")

    def difference(self, first: Floats, second: Floats) -> Floats:
        """Of the joints, the short way round."""
        apart = first[..., : len(self)] - second[..., : len(self)]
        return np.where(self.continuous, short_way(apart), apart) if self.continuous.any() else apart

    def frames(self, states: Floats) -> Floats:
        """(B, D) -> (B, L, 3, 4) the links' poses."""
        return link_frames(self.solid.links, self.positions(states))

    def tips(self, frames: Floats) -> Floats:
        """(B, L, 3, 4) -> (B, 3, 4)"""
        return np.asarray(frames[:, self.hand] @ np.vstack([self.tip, [0, 0, 0, 1]]))

    def jacobians(self, frames: Floats, points: Floats, link: int | None = None) -> Floats:
        """(B, 6, J) for points (B, 3) on the link, by default the hand."""
        last = self.hand if link is None else link
        return jacobians(self.solid.links, frames, last, np.array(points, order="C"), len(self))

    def placed_balls(self, states: Floats) -> Floats:
        """(B, D) -> (B, M, 4) centres and radii."""
        balls = self.balls
        frames = self.frames(states)[:, balls["link"]]
        centres = np.einsum("bmij,mj->bmi", frames[..., :3], balls["centre"]) + frames[..., 3]
        return np.dstack([centres, np.broadcast_to(balls["radius"], centres.shape[:2])])

    def within_limits(self, states: Floats) -> Bools:
        positions = self.positions(states)
        return np.asarray((np.abs(positions.clip(*self.limits) - positions) <= _OVERSHOOT).all(axis=-1))

    def gaps(self, starts: Floats, ends: Floats, cloud: Floats = NO_BALLS, margin: float = 0.0) -> Floats:
        """(B, D) twice -> (B,) the least clearance found on each straight move, or 0 if it is blocked."""
        moves = self.positions(starts), self.positions(ends)
        return least_gaps(self.solid, cloud, self.scratch(), *moves, margin) * self.within_limits(ends)

    def touches(self, state: Floats, points: Floats, within: float) -> Bools:
        """(N, 3) -> (N,)"""
        found = point_gaps(
            self.solid, self.scratch(), self.positions(state), np.array(points, order="C"), within
        )
        return found < within

    def fault(self, state: Floats) -> str | None:
        """Why the arm cannot be in this state."""
        positions = self.positions(state)
        if not self.within_limits(positions):
            joint = int(np.abs(positions.clip(*self.limits) - positions).argmax())
            low, high = self.limits[:, joint]
            return f"{self.joints[joint]} is at {positions[joint]:g}, outside its limits {low:g} to {high:g}"
        gaps = pair_gaps(self.solid, self.scratch(), positions[None], self.pairs, 2 * TOUCHING)[0]
        for one, other in self.pairs[gaps * self.watches["gain"] <= TOUCHING]:
            return f"{self.part_names[one]} touches {self.part_names[other]}"
        return None


def arm_of(model: Any) -> Arm | None:
    arm = member(model, "arm")
    return arm if isinstance(arm, Arm) else None
