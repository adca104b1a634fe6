"""Either kind of model as MPPI and its learned errors ask it."""

from typing import Any

import numpy as np

from raycmax.common.angles import short_way
from raycmax.common.arrays import Bools, Floats
from raycmax.worlds.primitives import MotionPrimitives
from raycmax.worlds.tasks.controls import held_controls

_PROBES, _PROBE_STEPS = 64, 50


class Moves:
    """`control_bounds`, `hold` and `move`, and whatever else the model has."""

    def __init__(self, model: Any) -> None:
        self.model, self.hold = model, 1

    def __getattr__(self, name: str) -> Any:
        return getattr(self.model, name)


class HeldMoves(Moves):
    """Of a task's model, which holds each control as long as the planner's primitives do."""

    def __init__(self, model: Any, env: MotionPrimitives) -> None:
        super().__init__(model)
        controls, self.hold = held_controls(env)
        self.control_bounds = controls.min(axis=0), controls.max(axis=0)


class SingleMoves(Moves):
    """Of a model with continuous controls. It declares no units, so they come from random steady controls."""

    def __init__(self, model: Any, start: Floats) -> None:
        super().__init__(model)
        low, high = model.control_bounds
        controls = np.random.default_rng(0).uniform(low, high, (_PROBES, len(low)))
        path = [start[None].repeat(_PROBES, axis=0)]
        for _ in range(_PROBE_STEPS):
            path.append(model.step(path[-1], controls)[0])
        moves = np.diff(path, axis=0)
        moves = np.where(np.asarray(getattr(model, "periods", 0)) > 0, short_way(moves), moves)
        self.resolution, self.region = _spread(moves) / 2, _spread(moves.cumsum(axis=0))

    def move(self, states: Floats, controls: Floats) -> tuple[Floats, Bools]:
        """(N, D), (N, U) -> where each control leads (N, D), and whether that is allowed (N,)."""
        reached, costs = self.model.step(states, controls)
        valid = self.model.is_valid(reached) if hasattr(self.model, "is_valid") else True
        return reached, np.isfinite(costs) & valid


def _spread(moves: Floats) -> Floats:
    """(T, N, D) -> (D,) the root mean square, or the largest one for an axis that never moved."""
    spread = np.sqrt(np.square(moves).mean(axis=(0, 1)))
    return np.asarray(np.where(spread > 0, spread, spread.max()))
