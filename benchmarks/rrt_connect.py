"""OMPL's RRT-Connect with its simplifier, as a rival for arms."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from ompl import base, geometric, util

from raycmax import ArmModel
from raycmax.common.arrays import Floats
from raycmax.planner.model.arm.clearance import Scratch, Solid, part_gap, place_shapes

util.setLogLevel(util.LOG_ERROR)


@numba.njit(_nrt=False)
def _is_free(solid: Solid, scratch: Scratch, touched: Floats) -> bool:
    for centre in touched:
        apart = 0.0
        for joint, position in enumerate(centre[:-1]):
            apart += (position - scratch.state[joint]) ** 2
        if apart < centre[-1] ** 2:
            return False
    place_shapes(solid, scratch, scratch.state)
    for watch in solid.watches:
        for other in solid.others[watch.first : watch.end]:
            if part_gap(solid, scratch.poses, watch.part, other, 1e-9) <= 0:
                return False
    return True


class RrtConnect:
    """By default its states are checked by the model's own compiled code, called as directly as Python can.

    `resolution` is OMPL's: the share of the space's extent between two checks.
    """

    def __init__(
        self,
        model: ArmModel,
        is_free: Callable[[Any], bool] | None = None,
        radius: float = 0.0,
        resolution: float = 0.01,
        seconds: float = 10.0,
    ) -> None:
        self.joints, self.radius, self.seconds = len(model.joints), radius, seconds
        self.touched, solid, scratch = np.zeros((0, self.joints + 1)), model.arm.solid, model.arm.scratch()
        check = _is_free.compile(tuple(map(numba.typeof, (solid, scratch, self.touched))))
        positions, joints = scratch.state, self.joints

        def own(state: Any) -> bool:
            positions[:] = state[0:joints]
            return check(solid, scratch, self.touched)

        self.space, bounds = base.RealVectorStateSpace(joints), base.RealVectorBounds(joints)
        bounds.low, bounds.high = model.limits.tolist()
        self.space.setBounds(bounds)
        self.check, self.resolution = (lambda state: is_free(state[0:joints])) if is_free else own, resolution

    def back_off(self, trail: list[Floats]) -> list[Floats]:
        """The arm has touched at the trail's end. Returns the states by which it leaves a ball round that."""
        self.touched = np.vstack([self.touched, [*trail[-1], self.radius]])
        retraced = [trail[-1]]
        while len(trail) > 1 and np.linalg.norm(trail[-1] - retraced[0]) <= 1.1 * self.radius:
            trail.pop()
            retraced.append(trail[-1])
        return retraced

    def plan(self, start: Floats, goal: Floats) -> Floats | None:
        # A ball may not swallow the start or the goal.
        every, self.touched = self.touched, self.touched.copy()
        apart = np.linalg.norm(every[:, None, :-1] - [start, goal], axis=2).min(axis=1)
        self.touched[:, -1] = np.minimum(every[:, -1], 0.9 * apart)
        setup, ends = geometric.SimpleSetup(self.space), [self.space.allocState() for _ in range(2)]
        for end, positions in zip(ends, (start, goal), strict=True):
            end[0 : self.joints] = positions.tolist()
        setup.setStateValidityChecker(self.check)
        setup.getSpaceInformation().setStateValidityCheckingResolution(self.resolution)
        setup.setStartAndGoalStates(*ends)
        setup.setPlanner(geometric.RRTConnect(setup.getSpaceInformation()))
        setup.solve(self.seconds)
        if solved := setup.haveExactSolutionPath():
            setup.simplifySolution()
        self.touched = every
        return (
            np.array([state[0 : self.joints] for state in setup.getSolutionPath().getStates()])
            if solved
            else None
        )
