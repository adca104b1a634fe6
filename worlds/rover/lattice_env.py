"""The real side of the `rover` world, where its actions are motion primitives."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from raycmax.common.arrays import Floats
from raycmax.planner.model.calibration import snapped
from raycmax.worlds.maps.lattice.model import LatticeModel
from raycmax.worlds.rover.env import RoverEnv


class LatticeRoverEnv(RoverEnv):
    """A step costs what its primitive does, and `truth` only says where the robot fits.

    The rover drives the primitive of the state that its measured pose stands for, from where it really is.
    On the way it steers out the difference between the heading that it measured and the primitive's.

    Args:
        slip, bias, traction: As in `RoverModel`.
    """

    def __init__(
        self,
        model: LatticeModel,
        slip: float,
        bias: float,
        traction: Floats | None,
        *arguments: Any,
    ) -> None:
        """The other arguments are those of `RoverEnv`."""
        super().__init__(*arguments)
        self.model, self.slip, self.bias, self.traction = model, slip, bias, traction
        self.action_space = spaces.Discrete(model.nominal_costs(self.pose[None]).shape[1])

    def _move(self, action: int) -> tuple[Floats, float]:
        state = snapped(self.model, self.measured[None])
        costs, nominal = self.model.successors(state)[1][0], self.model.nominal_costs(state)[0]
        if nominal[action] == np.inf:  # this heading has fewer primitives
            return self.pose[None], float(nominal.min())
        meant = self.model.paths(state)[0, action]
        moves = np.diff(meant[:, 0] + 1j * meant[:, 1])
        forwards = np.cumsum((moves * np.exp(-1j * meant[1:, 2])).real)
        veers = self.pose[2] - self.measured[2] + self.bias * forwards
        effort = np.cumsum(np.abs(moves) + self.model.cell_size * np.abs(np.diff(meant[:, 2])))
        askew = math.remainder(self.measured[2] - meant[0, 2], math.tau)
        yaws = meant[1:, 2] + veers + askew * (1 - effort / max(effort[-1], 1e-12))
        places = np.cumsum(moves * np.exp(1j * veers)) * (1 - self.slip) * self._grip()
        path = np.column_stack([self.pose[0] + places.real, self.pose[1] + places.imag, yaws % math.tau])
        return path, float(costs[action] if costs[action] < np.inf else nominal[action])

    def _grip(self) -> float:
        if self.traction is None:
            return 1.0
        x, y, _ = self.model.cells_of(self.pose[None])[0]
        return float(self.traction[min(y, len(self.traction) - 1), min(x, self.traction.shape[1] - 1)])

    def _arrived(self) -> bool:
        return bool(self.model.is_goal(snapped(self.model, self.measured[None]), self.goal[None])[0])
