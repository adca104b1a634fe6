"""A plan as a path follower gets it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.common.errors import InputError, Stuck
from raycmax.driver.joint_trajectory import JointTrajectory, timed
from raycmax.planner.agents.strategy import AgentContext
from raycmax.planner.outcomes.control import ControlOutcomes
from raycmax.planner.search.plan import Plan


@dataclass(frozen=True)
class Route:
    """A plan of N actions."""

    states: Array
    """(N + 1, D), from the given state on."""
    actions: Array
    """(N,) indices, or (N, U) continuous controls."""
    cost: float
    """The expected cost to the goal, with any surcharges."""
    complete: bool
    """False if it stops short of the goal: after a move whose outcome the search does not predict, or
    where the search ran out of expansions."""
    pose_axes: tuple[int, ...] = field(default=(), repr=False)
    """Those that hold x, y and any yaw, where the states have more."""
    speeds: Mapping[str, float] = field(default_factory=dict, repr=False)
    """For an arm, its joints with their velocity limits."""

    def joint_trajectory(self, max_speed: float = 1.0, max_acceleration: float = 2.0) -> JointTrajectory:
        """An arm's states with times, within these limits for each joint and those of the robot's file."""
        if not self.speeds:
            raise InputError("only the route of an ArmModel is a joint trajectory")
        for name, limit in (("max_speed", max_speed), ("max_acceleration", max_acceleration)):
            if not (isinstance(limit, Real) and 0 < limit < np.inf):
                raise InputError(f"{name} must be a positive number, not {limit!r:.80}")
        speeds = np.minimum(list(self.speeds.values()), max_speed)
        return timed(
            tuple(self.speeds), self.states[:, : len(speeds)].astype(float), speeds, max_acceleration
        )

    def poses(self) -> Floats:
        """(N + 1, 3) x, y and a yaw from −π to π, for states (x, y, yaw) or (x, y).

        States without a yaw face the next place, and the last one keeps the direction in which it arrived.
        """
        if self.speeds:
            raise InputError("an arm's route has no poses in a plane; see joint_trajectory()")
        states = self.states[:, self.pose_axes or slice(None)].astype(float)
        if states.shape[1] not in (2, 3):
            raise InputError(f"poses need states (x, y) or (x, y, yaw), not of {states.shape[1]} axes")
        if states.shape[1] == 3:
            return np.column_stack([states[:, :2], np.arctan2(np.sin(states[:, 2]), np.cos(states[:, 2]))])
        east, north = np.diff(states, axis=0).T
        yaws = np.arctan2(north, east)
        return np.column_stack([states, np.append(yaws, yaws[-1] if len(yaws) else 0.0)])


def route_of(plan: Plan, context: AgentContext) -> Route:
    """A last move that the search left open ends where it last did, or else where the model says."""
    if plan.cost == np.inf:
        raise Stuck("every way on ends in a dead end")
    if arm := context.model.arm:
        moves = np.diff(arm.positions(plan.states), axis=0)
        return Route(plan.states, moves, plan.cost, plan.complete, speeds=context.model.raw.speeds)
    if isinstance(outcomes := context.belief.outcomes, ControlOutcomes):
        body, bounds = outcomes.body, context.model.bounds
        assert bounds
        controls = bounds.controls(
            plan.actions[: len(plan.states) - 1].reshape(-1, len(bounds)).astype(float)
        )
        axes = (*body.turned[0], body.heading) if body.turned else tuple(body.places[:2].tolist())
        return Route(plan.states, controls, plan.cost, plan.complete, axes)
    states, last_action = plan.states, int(plan.actions[-1])
    if last_action >= 0:
        pairs, row = context.experience.pairs, context.experience.row(states[-1], last_action)
        if row < 0:
            end = context.model.successors(states[-1:])[0][0, last_action]
        else:
            end = pairs["next_states"][row, pairs["latest"][row]]
        states = np.concatenate([states, end[None]])
    return Route(
        context.frame.space.native(states), plan.actions[: len(states) - 1].copy(), plan.cost, plan.complete
    )
