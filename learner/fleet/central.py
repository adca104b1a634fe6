"""A fleet's one learner: reports in, bulletins out. It is the same class in process and in a Ray actor."""

import math
import threading
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from raycmax.common.archive import packed, unpacked
from raycmax.common.arrays import Array, Floats
from raycmax.common.errors import InputError
from raycmax.common.settings import unknown_name
from raycmax.learner.fleet.commons import Commons, Neighbour
from raycmax.learner.fleet.messages import PROBE, Bulletin, Item, Kind, Report, Ticket
from raycmax.learner.fleet.store import Store
from raycmax.learner.fleet.turns import Turns
from raycmax.learner.fleet.values import CentralValues
from raycmax.learner.settings import LearnerSettings
from raycmax.learner.values.sharing import Weights

LEASE = 10.0
"""Seconds of silence after which a robot in another process counts as gone."""
_FITTING = 0.02
"""Seconds of training in one call from there, so that no discovery waits for long."""
_SAVING = 30.0


@dataclass
class _Stay:
    name: str
    session: str
    heard_at: float
    places: Floats | None = None
    radius: float = 0.0


class CentralLearner:
    """`description` is what a robot that joins is told. A `remote` one's robots may vanish unannounced."""

    def __init__(
        self, path: Path | None, settings: LearnerSettings, description: dict[str, Any], remote: bool
    ) -> None:
        self._store, self._description, self._remote = Store(path), description, remote
        self._commons, self._turns, self._values = Commons(self._store), Turns(), CentralValues(settings)
        self._stays: dict[int, _Stay] = {}
        self._lock, self._saved_at = threading.Lock(), time.monotonic()
        with self._store.transaction():
            self._id = self._store.fact("id") or uuid.uuid4().hex
            self._store.note("id", self._id)
        if saved := self._store.fact("weights"):
            self._values.begin(Weights(**unpacked(saved)))

    def describe(self) -> dict[str, Any]:
        with self._lock:
            return self._description | {PROBE: self._store.fact(PROBE)}

    def robots(self) -> dict[str, dict[str, int]]:
        with self._lock:
            return totals(self._store)

    def admit(self, name: str, life: str, steps: int) -> tuple[Ticket, int]:
        """With the index of its last step that is here. `life` names its records, which hold `steps`."""
        with self._lock, self._store.transaction():
            query = "SELECT robot, received FROM robots WHERE name = ? AND life = ? AND received <= ?"
            known = self._store(f"{query} ORDER BY robot DESC", name, life, steps)
            robot, received = known[0] if known else (None, 0)
            # Whoever has the robot's folder is the robot.
            if any(stay.name == name and other != robot for other, stay in self._present().items()):
                wait = f"; if that has crashed, the name is free within {LEASE:g} s" * self._remote
                raise InputError(f"the fleet has a robot named {name!r} already{wait}")
            if robot is None:
                ((robot,),) = self._store(
                    "INSERT INTO robots (name, life) VALUES (?, ?) RETURNING robot", name, life
                )
            self._stays[robot] = stay = _Stay(name, uuid.uuid4().hex, time.monotonic())
            self._values.fitted[robot] = 0
            return Ticket(self._id, robot, stay.session), received

    def leave(self, ticket: Ticket) -> None:
        with self._lock:
            if (stay := self._stays.get(ticket.robot)) and stay.session == ticket.session:
                del self._stays[ticket.robot]

    def _present(self) -> dict[int, _Stay]:
        since = time.monotonic() - LEASE if self._remote else -math.inf
        return {robot: stay for robot, stay in self._stays.items() if stay.heard_at > since}

    def exchange(self, report: Report) -> Bulletin:
        with self._lock:
            with self._store.transaction():
                received = self._take(report, self._stay_of(report.ticket))
                self._train(report)
            return self._bulletin(report, received)

    def _stay_of(self, ticket: Ticket) -> _Stay:
        if ticket.fleet != self._id:
            raise InputError("another fleet has taken this one's name; close the robot, and join that")
        if ticket.robot not in self._stays:  # the learner has restarted
            ((name,),) = self._store("SELECT name FROM robots WHERE robot = ?", ticket.robot)
            self._stays[ticket.robot] = _Stay(name, ticket.session, 0.0)
        if (stay := self._stays[ticket.robot]).session != ticket.session:
            raise InputError(f"the robot {stay.name!r} has joined again, from a copy of its folder")
        stay.heard_at = time.monotonic()
        return stay

    def _take(self, report: Report, stay: _Stay) -> int:
        store, robot, status = self._store, report.ticket.robot, report.status
        # Only a model that has been compared with the fleet's may stand for it.
        trusted = report.grounded or not store.ground
        if report.ground and not store.ground:
            store.settle(report.ground)
        if store.ground and status.place is not None:
            place, stay.radius = status.place / store.ground.step, status.radius / store.ground.step
            if stay.places is None or (place != stay.places[0]).any():
                stay.places = np.array([place, place if stay.places is None else stay.places[0]])
                self._commons.moved(robot, place)
        ((received,),) = store("SELECT received FROM robots WHERE robot = ?", robot)
        steps = None if report.steps is None else report.steps[report.steps["index"] > received]
        own, others = Neighbour(robot, stay.name, np.empty((0, 3)), stay.radius), {}
        if report.blocked or (steps is not None and steps["contact"].any()):
            others = {
                other: Neighbour(other, each.name, each.places, each.radius)
                for other, each in self._present().items()
                if other != robot and each.places is not None
            }
        if steps is not None and len(steps):
            received = self._log(robot, steps)
            self._commons.take_steps(own, others, steps, status.steps)
        self._commons.take_points(own, others, report.blocked, report.freed)
        for kind, data in report.lessons.items():
            if kind != PROBE:
                store.publish(Kind[kind.upper()], robot, robot, data)
            elif trusted:
                store.note(PROBE, data)
        return int(received)

    def _log(self, robot: int, steps: Array) -> int:
        for row in steps:
            self._store("INSERT INTO steps VALUES (?, ?, ?)", robot, int(row["index"]), row.tobytes())
        arrived = steps["arrived"] & (steps["verdict"] != 0)
        counts = steps["index"][-1], len(steps), arrived.sum(), steps["contact"].sum(), steps["fell"].sum()
        self._store(
            """UPDATE robots SET received = ?, steps = steps + ?, arrivals = arrivals + ?,
            collisions = collisions + ?, falls = falls + ? WHERE robot = ?""",
            *map(int, (*counts, robot)),
        )
        return int(counts[0])

    def _train(self, report: Report) -> None:
        values = self._values
        if report.generation == self._generation:
            if report.weights and not values.trained:
                values.begin(report.weights)
            values.offer(report.ticket.robot, report.batches)
        values.fit(_FITTING if self._remote else math.inf)
        if report.batches and time.monotonic() > self._saved_at + _SAVING:
            self._save_weights()

    @property
    def _generation(self) -> int:
        return int(self._store.fact("generation") or 0)

    def _save_weights(self) -> None:
        self._saved_at, weights = time.monotonic(), self._values.weights()
        self._store.note("weights", weights and packed(weights._asdict()))

    def _bulletin(self, report: Report, received: int) -> Bulletin:
        robot, status, values = report.ticket.robot, report.status, self._values
        query = """SELECT version, kind, robot,
            iif((robot = ?) = (kind >= ?) AND (? OR kind != ?), data, NULL)
            FROM news WHERE version > ? ORDER BY version LIMIT ?"""
        found = self._store(
            query, robot, int(Kind.EXCUSED), status.novice, int(Kind.BODY), report.version, report.room
        )
        return Bulletin(
            version=found[-1][0] if found else report.version,
            news=[Item(*each[1:]) for each in found if each[3] is not None],
            more=len(found) == report.room > 0,
            received=received,
            ground=None if report.grounded else self._store.ground,
            probe=None if report.grounded else self._store.fact(PROBE),
            may_explore=self._turns.may_explore(robot, status.trips, status.explores, self._present()),
            generation=self._generation,
            trained=values.trained,
            weights=values.weights() if report.updates not in (None, values.updates) else None,
            fitted=values.fitted[robot],
        )

    def forget(self, name: str) -> None:
        with self._lock, self._store.transaction():
            if not (robots := self._store("SELECT robot FROM robots WHERE name = ?", name)):
                raise unknown_name("robot", name, totals(self._store))
            self._commons.withdraw(name, [robot for (robot,) in robots])
            self._store("UPDATE robots SET forgotten = received WHERE name = ?", name)
            self._store.note("generation", self._generation + 1)
            self._values.reset()
            self._save_weights()

    def close(self) -> None:
        with self._lock:
            try:
                with self._store.transaction():
                    self._save_weights()
            finally:
                self._store.close()


def totals(store: Store) -> dict[str, dict[str, int]]:
    """For each robot's name, in the order of joining, what the learner has received."""
    columns = "steps", "arrivals", "collisions", "falls", "forgotten"
    sums = ", ".join(f"sum({column})" for column in columns)
    found = store(f"SELECT name, {sums} FROM robots GROUP BY name ORDER BY min(robot)")
    return {name: dict(zip(columns, counts, strict=True)) for name, *counts in found}
