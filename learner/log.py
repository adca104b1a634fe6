"""The one store of real steps."""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import require_fields

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.planner.experience.pairs import Discrepancy
from raycmax.planner.experience.step import EVENTS, Step, logged_step, own_steps
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.space import Space

_TRIPS_KEPT = 100
"""Nothing waits for more trips than this."""
_MOST_HEARD = 10_000
"""Of other robots' steps that met nothing."""


class _Rows:
    """An array that grows at its end."""

    def __init__(self, rows: Array) -> None:
        self._storage = np.zeros(max(64, 2 * len(rows)), rows.dtype)
        self._storage[: len(rows)] = rows
        self.held = self._storage[: len(rows)]

    def extend(self, rows: Array) -> None:
        if (size := len(self.held) + len(rows)) > len(self._storage):
            vars(self).update(vars(_Rows(np.concatenate([self.held, rows]))))
        else:
            self._storage[len(self.held) : size] = rows
            self.held = self._storage[:size]


class Log:
    """Rows are in the order of arrival, and are never written again, so a slice of them is frozen.

    A fleet's steps come in between, and steps are dropped, so only `previous` tells which step another one
    continues. Beyond `capacity`, the oldest steps go, but never a contact or a fall.
    """

    def __init__(self, space: Space, capacity: int, controls: int = 0) -> None:
        self.space, self.capacity, self.controls = space, capacity, controls
        self.count = 0
        """The number of the latest step, whoever made it. They count from 1."""
        self.latest: dict[int, tuple[int, int]] = {}
        """Each robot's latest step, by its own index and by its number here."""
        self.trip_starts: tuple[int, ...] = (0,)
        """The count at the start of the latest trips."""
        self.edition = 0
        """Rises whenever the rows change by more than new steps."""
        self._hold(np.zeros(0, self._row(0)))

    def _row(self, goal_axes: int) -> np.dtype[np.void]:
        return logged_step(self.space.axes, goal_axes, self.controls)

    def _hold(self, everyone: Array) -> None:
        self._everyone = _Rows(everyone)
        self._own = _Rows(own_steps(everyone)) if everyone["robot"].any() else self._everyone
        self.edition += 1

    @property
    def rows(self) -> Array:
        """This robot's own."""
        return self._own.held

    @property
    def everyone(self) -> Array:
        """With those that it has heard of, whose `model_move` is what their own robots expected."""
        return self._everyone.held

    def replace(self, rows: Array) -> None:
        """The robot's own."""
        both = np.concatenate([rows, self.everyone[self.everyone["robot"] != 0]])
        self._hold(both[np.argsort(both["number"], kind="stable")])

    @property
    def goal_axes(self) -> int:
        """0 until there is a goal."""
        return int(self.rows.dtype["goal"].shape[0])

    @property
    def made(self) -> int:
        """How many steps the robot has made itself."""
        return self.latest.get(0, (0, 0))[0]

    def aim(self, goal: Floats) -> None:
        """The first goal also stands for that of the steps which came without one."""
        if not self.goal_axes:
            self._hold(self._with_goal(self.everyone, goal))

    def _with_goal(self, steps: Array, goal: Floats) -> Array:
        rows = np.zeros(len(steps), self._row(len(goal)))
        for name in rows.dtype.names or ():
            rows[name] = goal if name == "goal" else steps[name]
        return rows

    def add(self, step: Step, contacts: Ints | tuple[()] = ()) -> None:
        """A step that is here already is ignored. `contacts` numbers the steps in which a fit found one."""
        index, number = self.latest.get(0, (0, 0))
        if step.index <= index:
            return
        if step.goal is not None:
            self.aim(step.goal)
        if step.index % (1 + self.capacity // 4) == 0:
            self._make_room(self.everyone["robot"] == 0, self.capacity, contacts)
        row = (rows := np.zeros(1, self.rows.dtype))[0]
        for name in ("trip", "index", "action", "drift", "reach", "cost", "cost_measured", *EVENTS):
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
        for store in {self._own, self._everyone}:
            store.extend(rows)
        self.count += 1
        self.latest[0] = step.index, self.count

    def hear(self, told: Array, goal: Floats | None) -> Array:
        """Add other robots' steps, as if they had served this one's `goal`. Returns their rows."""
        if len(self.everyone) - len(self.rows) > 1.25 * _MOST_HEARD:
            self._make_room(self.everyone["robot"] != 0, _MOST_HEARD)
        rows = self._with_goal(told, np.zeros(self.goal_axes) if goal is None else goal)
        rows["number"] = self.count + 1 + np.arange(len(rows))
        for place, (robot, index, number) in enumerate(rows[["robot", "index", "number"]].tolist()):
            before, previous = self.latest.get(robot, (0, 0))
            rows["previous"][place] = previous * (rows["previous"][place] > 0 and index == before + 1)
            self.latest[robot] = index, number
        if self._own is self._everyone:
            self._own = _Rows(self.rows)
        self._everyone.extend(rows)
        self.count += len(rows)
        return rows

    def _make_room(self, among: Bools, most: int, contacts: Ints | tuple[()] = ()) -> None:
        rows = self.everyone
        if (old := among & (among.cumsum() <= among.sum() - most)).any():
            touched = rows["contact"] | np.isin(rows["number"], contacts)
            self.keep(~old | touched | (rows["terminated"] & ~rows["arrived"]))

    def end_trip(self) -> bool:
        """Returns whether there was one: a goal that was set and dropped is no trip."""
        if made := self.latest.get(0, (0, 0))[1] > self.trip_starts[-1]:
            self.trip_starts = (*self.trip_starts[-_TRIPS_KEPT:], self.count)
        return made

    def keep(self, wanted: Bools) -> None:
        """Of `everyone`."""
        self._hold(self.everyone[wanted])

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
        return {
            "steps": self.everyone,
            "count": self.count,
            "robots": robots,
            "trip_starts": self.trip_starts,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        rows = require_fields(state["steps"], self._row(state["steps"]["goal"].shape[1]))
        rows["index"] = np.where(rows["index"], rows["index"], rows["number"])  # older formats had one robot
        self._hold(rows)
        self.count, self.trip_starts = state["count"], tuple(state["trip_starts"])
        self.latest = {robot: (index, number) for robot, index, number in state["robots"]}
