"""The one store of real steps."""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import require_fields

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.planner.experience.pairs import Discrepancy
from raycmax.planner.experience.step import EVENTS, Step, logged_step
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.space import Space

_TRIPS_KEPT = 100
"""Nothing waits for more trips than this."""


class Log:
    """Rows are in the order of arrival, and are never written again, so a slice of them is frozen.

    Robots take turns, and steps are dropped, so only `previous` tells which step another one continues.
    Beyond `capacity`, the oldest steps go, but never a contact or a fall.
    """

    def __init__(self, space: Space, capacity: int, controls: int = 0) -> None:
        self.space, self.capacity, self.controls = space, capacity, controls
        self.count = 0
        """The number of the latest step. They count from 1."""
        self.latest: dict[int, tuple[int, int]] = {}
        """Each robot's latest step, by its own index and by its number here."""
        self.trip_starts: tuple[int, ...] = (0,)
        """The count at the start of the latest trips."""
        self.edition = 0
        """Rises whenever `rows` changes by more than a new step."""
        self._hold(np.zeros(0, self._row(0)))

    def _row(self, goal_axes: int) -> np.dtype[np.void]:
        return logged_step(self.space.axes, goal_axes, self.controls)

    def _hold(self, rows: Array) -> None:
        self._storage = np.zeros(max(64, 2 * len(rows)), rows.dtype)
        self._storage[: len(rows)] = rows
        self.rows = self._storage[: len(rows)]

    def replace(self, rows: Array) -> None:
        self._hold(rows)
        self.edition += 1

    @property
    def goal_axes(self) -> int:
        """0 until there is a goal."""
        return int(self.rows.dtype["goal"].shape[0])

    def next_index(self, robot: int) -> int:
        return self.latest.get(robot, (0, 0))[0] + 1

    def aim(self, goal: Floats) -> None:
        """The first goal also stands for that of the steps which came without one."""
        if not self.goal_axes:
            rows = np.zeros(len(self.rows), self._row(len(goal)))
            for name in rows.dtype.names or ():
                rows[name] = goal if name == "goal" else self.rows[name]
            self.replace(rows)

    def add(self, step: Step, contacts: Ints | tuple[()] = ()) -> None:
        """A step that is here already is ignored. `contacts` numbers the steps in which a fit found one."""
        index, number = self.latest.get(step.robot, (0, 0))
        if step.index <= index:
            return
        if step.goal is not None:
            self.aim(step.goal)
        if (self.count + 1) % (1 + self.capacity // 4) == 0 and len(self.rows) > self.capacity:
            old = np.arange(len(self.rows)) < len(self.rows) - self.capacity
            touched = self.rows["contact"] | np.isin(self.rows["number"], contacts)
            self.keep(~old | touched | (self.rows["terminated"] & ~self.rows["arrived"]))
        if (size := len(self.rows)) == len(self._storage):
            self._hold(self.rows)
        row = self._storage[size]
        for name in ("robot", "trip", "action", "drift", "reach", "cost", "cost_measured", *EVENTS):
            row[name] = getattr(step, name)
        row["number"], row["previous"] = self.count + 1, number * (step.follows and step.index == index + 1)
        (row["state"], row["next_state"]), row["matched"] = step.measured, (step.state, step.next_state)
        row["model_move"] = self.space.difference(step.predicted, step.state)
        row["model_cost"], row["goal"] = step.predicted_cost, 0 if step.goal is None else step.goal
        if self.controls:
            row["control"], row["expected_move"], row["jolted"] = (
                step.control,
                step.expected_move,
                step.jolted,
            )
        row["verdict"] = -1 if step.succeeded is None else step.succeeded
        self.rows, self.count = self._storage[: size + 1], self.count + 1
        self.latest[step.robot] = step.index, self.count

    def end_trip(self) -> bool:
        """Returns whether there was one: a goal that was set and dropped is no trip."""
        if made := self.count > self.trip_starts[-1]:
            self.trip_starts = (*self.trip_starts[-_TRIPS_KEPT:], self.count)
        return made

    def keep(self, wanted: Bools) -> None:
        self.replace(self.rows[wanted])

    def discrepancies(self) -> list[Discrepancy]:
        """Under continuous controls, where each step is a pair of its own."""
        return [
            Discrepancy(
                state=row["state"],
                action=row["control"],
                predicted=row["state"] + row["model_move"],
                observed=row["next_state"],
                predicted_cost=float(row["model_cost"]),
                observed_cost=float(row["cost"]),
                count=1,
                tries=1,
            )
            for row in self.rows[self.rows["misplaced"]]
        ]

    def unmatch(self, model: CheckedModel) -> None:
        """States do not repeat after all, so the model is asked about each pose as it was measured."""
        rows = self.rows.copy()
        rows["matched"] = np.stack([rows["state"], rows["next_state"]], axis=1)
        self.replace(rows)
        self.consult(model)

    def consult(self, model: CheckedModel) -> None:
        """Ask the model, which may have changed, about every step again."""
        if not len(rows := self.rows.copy()):
            return
        if self.controls:
            reached, rows["model_cost"] = model.step(rows["state"], rows["control"])
            moves = self.space.difference(reached, rows["state"])
            rows["model_move"] = np.where((rows["model_cost"] < np.inf)[:, None], moves, 0)
        else:
            states, each = np.unique(rows["matched"][:, 0], axis=0, return_inverse=True)
            next_states, costs = model.successors(states)
            moves, drifts = self.space.moves(states, next_states, costs)
            rows["model_move"], rows["model_cost"] = moves[each, rows["action"]], costs[each, rows["action"]]
            rows["drift"], rows["reach"] = drifts[each], np.abs(moves).max(axis=1)[each]
        guessed = ~rows["cost_measured"] & (rows["model_cost"] < np.inf)
        rows["cost"][guessed] = rows["model_cost"][guessed]
        self.replace(rows)

    def state_dict(self) -> dict[str, Any]:
        robots = [[robot, *latest] for robot, latest in self.latest.items()]
        return {"steps": self.rows, "count": self.count, "robots": robots, "trip_starts": self.trip_starts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.replace(require_fields(state["steps"], self._row(state["steps"]["goal"].shape[1])))
        self.count, self.trip_starts = state["count"], tuple(state["trip_starts"])
        self.latest = {robot: (index, number) for robot, index, number in state["robots"]}
