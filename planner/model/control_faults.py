"""The checks of `faults`, for a model of continuous controls. Its A actions are some of the controls."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.planner.model.controls import Bounds, ControlledModel
from raycmax.planner.model.faults import ALONE, ROUNDING, ModelChecker, Sample, differ
from raycmax.planner.model.space import Space

_DRAWN = 4
"""Controls from within the bounds, beside those in the middle and at the ends."""


class ControlChecker(ModelChecker):
    mover = "step"

    def __init__(self, model: Any, states: Array, goals: Array, size: int, bounds: Bounds) -> None:
        drawn = np.random.default_rng(0).uniform(-1, 1, (_DRAWN, len(bounds)))
        self.controls = bounds.controls(np.vstack([bounds.basics, drawn]))
        super().__init__(model, states.astype(np.float64), goals, size)

    def _move(self, action: int) -> str:
        return f"control {self.controls[action].tolist()}"

    def _step(self, model: Any, states: Array, controls: Floats) -> tuple[Floats, Floats]:
        def read(*batch: Floats) -> tuple[Floats, Floats]:
            # It must get these very arrays. The copies that `checked_step` makes would hide a change to them.
            direct = SimpleNamespace(control_bounds=model.control_bounds, step=lambda *_: model.step(*batch))
            reached, costs = ControlledModel(direct).checked_step(states, controls)
            return reached.copy(), costs.copy()

        answer: tuple[Floats, Floats] = self._call("step", [states.astype(np.float64), controls], read)
        return answer

    def _successors(self, states: Array, model: Any = None) -> tuple[Floats, Floats, bool]:
        self.actions = count = len(self.controls)
        reached, costs = self._step(
            self.model if model is None else model,
            states.repeat(count, axis=0),
            np.tile(self.controls, (len(states), 1)),
        )
        return reached.reshape(len(states), count, -1), costs.reshape(len(states), count), False

    def _unlike_alone(self, method: str, sample: Sample, answers: Floats) -> Array:
        """Each state's batch has had all the controls, so their mean or their largest was always the same."""
        unlike = super()._unlike_alone(method, sample, answers)
        if method == self.mover:
            for turn, row in enumerate(np.linspace(0, len(sample) - 1, ALONE).astype(int)):
                action = -1 - turn % len(self.controls)
                reached, costs = self._step(self.model, sample.states[[row]], self.controls[[action]])
                alone = np.append(reached if costs[0] != np.inf else np.zeros(reached.shape), costs)
                unlike[row] |= differ(alone[None], answers[[row], action], ROUNDING)[0]
        return unlike

    def _check_edges(self) -> None:
        super()._check_edges()
        edges = self._answers[self.mover]
        if np.isfinite(edges).all() and (edges[..., :-1] == edges[:, :1, :-1]).all():
            self.faults["no effect"] = (
                f"model.step gives the same next state under every control, such as {self._move(0)} and "
                f"{self._move(-1)} in state {self.sample.states[0].tolist()}; use the controls, and give "
                "control_bounds some width"
            )

    def _check_consistency(self) -> None:
        """Sampling only compares the heuristic's values, and takes it for 0 at a goal."""

    def _excess_at_goal(self, heuristic: Floats) -> Array:
        return np.zeros(len(heuristic), bool)

    def _check_cells(self, space: Space) -> None:
        """A move may be as short as it likes: nothing here is searched cell by cell."""
