"""Where a step's states, its robot and its goal are drawn. A picture is never worth the loss of a real
step."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.common.errors import ModelError
from raycmax.planner.model.checked_model import CheckedModel, returned

_log = logging.getLogger(__name__)
_DIGITS = 3
"""Kept of a body's size."""


class Placing:
    def __init__(self, workspace: Any, body: Callable[[Array], Any] | None) -> None:
        self._workspace, self._body = workspace if callable(workspace) else None, body
        self._goal: tuple[bytes, list[float | None] | None] = b"", None

    @property
    def workspace(self) -> Callable[[Array], Array] | None:
        """(B, D) -> (B, K), while the model's method works."""
        return self._positions if self._workspace else None

    def entries(self, model: CheckedModel, states: Array, goal: Floats | None) -> dict[str, Any]:
        """For a `StepRecord`, from its (3, D) state, next state and predicted one."""
        entries: dict[str, Any] = {}
        try:
            entries["workspace"] = self._positions(states).tolist() if self._workspace else None
        except Exception as error:
            _log.warning("model.workspace failed, so the report will draw states instead: %s", error)
            self._workspace = self._body = None
            self._goal = b"", None
        try:
            entries["body"] = self._lines(states[:2]) if self._body else None
        except Exception as error:
            _log.warning("the scenery's body failed, so the report will draw a dot instead: %s", error)
            self._body = None
        if goal is not None:
            if self._goal[0] != goal.tobytes():
                self._goal = goal.tobytes(), None
                with suppress(Exception):  # the model is asked about states that may make no sense
                    self._goal = goal.tobytes(), self._goal_place(model, states[0], goal)
            entries["goal_place"] = self._goal[1]
        return entries

    def _positions(self, states: Array) -> Array:
        assert self._workspace
        return _finite(returned(self._workspace(states), "workspace", (len(states), "K")))

    def _lines(self, states: Array) -> Any:
        assert self._body
        lines = _finite(returned(self._body(states), "scenery().body", (len(states), "P", "K")))
        size = np.ptp(lines, axis=1).max() or 1.0
        return lines.round(_DIGITS - int(np.floor(np.log10(size)))).tolist()

    def _goal_place(self, model: CheckedModel, state: Array, goal: Floats) -> list[float | None] | None:
        """A goal's numbers are some axes of a state in a row, or a position. The goal test tells which."""
        for first in range(len(state) - len(goal) + 1):
            there, known = state.astype(float), np.full(len(state), None)
            there[first : first + len(goal)] = known[first : first + len(goal)] = goal.tolist()
            if not model.at_goal(there, goal):
                continue
            if not self._workspace:
                return list(known.tolist())
            here, place = self._positions(model.space.native(np.array([state, there], float))).tolist()
            return None if here == place else list(place)  # such as a speed, which is no place
        if not (self._workspace and len(here := self._positions(state[None])[0]) == len(goal)):
            return None
        return list(goal.tolist()) if model.at_goal(state.astype(float), here.astype(float)) else None


def _finite(points: Array) -> Array:
    if not (points.size and np.isfinite(points).all()):
        raise ModelError(f"it gave {points.tolist()!r:.200}")
    return points
