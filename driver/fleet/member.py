"""An agent that is one of a fleet. Before each call it takes in what has come, and after each it tells."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from raycmax.common.archive import packed
from raycmax.common.arrays import Array, Floats
from raycmax.common.errors import InputError, Stuck
from raycmax.driver.agent import Agent
from raycmax.driver.core.controller import Controller
from raycmax.driver.fleet.hearing import SharedValues, points_in, take_steps
from raycmax.driver.fleet.identity import probe_of
from raycmax.driver.fleet.line import Line
from raycmax.driver.fleet.mailbox import MAILBOX
from raycmax.driver.storage.recovery import Stored
from raycmax.learner.fleet.messages import PROBE, Ground, Item, Points, Status, Ticket
from raycmax.learner.fleet.telling import ground_of, places_of, told_steps
from raycmax.learner.outcomes.fitter import BODY, TERRAIN
from raycmax.learner.values.neural import NeuralLearner
from raycmax.planner.experience.pairs import Discrepancy
from raycmax.planner.model.calibration import snapped
from raycmax.planner.model.checked_model import as_points
from raycmax.workers.pool import WorkerPool
from raycmax.workers.threads import one_thread

logger = logging.getLogger(__name__)

_FIRST_LESSON, _TERRAIN_PERIOD = 10, 50
"""In steps. Its body is told again whenever it has made twice as many."""
_SETTLING = 1.0
"""Seconds that the very first state waits to hear whether another robot's came before it."""
_HURRIED_PAGE = 32
"""Under a deadline, the pieces of news that are taken in at once."""

Verify = Callable[[bytes | None], None]


class Member(Agent):
    """Made by `Fleet.agent`."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        self._line: Line | None = None
        self._stay: dict[str, Any] = {"fleet": None, "robot": 0, "version": 0, "generation": 0}
        """How far it has taken in the news of which fleet."""
        self._unsent: tuple[Points, Points] = {}, {}
        """What it has seen blocked and free. Once it has joined, these are the mailbox's."""
        self._in_sight: set[int] = set()
        self._put_off: dict[int, Floats] = {}
        """The cells that it has seen blocked for its next decision, and the news that they are free."""
        self._pose: Array | None = None
        self._values: SharedValues | None = None
        self._told = self._lesson_at = self._terrain_at = self._probed_at = 0
        self._has_told_terrain = False
        self._same_units: bool | None = None
        """Whether it has measured the model around the fleet's first state. None until that is known."""
        super().__init__(*arguments, **settings)

    def _recover(self, stored: Stored, model_changed: bool) -> None:
        if saved := (stored.checkpoint or {}).get("fleet"):
            self._stay = saved["stay"]
            for unsent, points in zip(self._unsent, saved["unsent"], strict=True):
                unsent.update({key: np.array(point, float).tobytes() for key, point in points})
        super()._recover(stored, model_changed)
        if stored.checkpoint and not saved:  # it has driven alone
            self._note(self._senses.points, self._senses.points[:0])

    def _knowledge(self) -> dict[str, Any]:
        unsent = [
            [[key, np.frombuffer(data).tolist()] for key, data in list(each.items())] for each in self._unsent
        ]
        return super()._knowledge() | {"fleet": {"stay": self._stay, "unsent": unsent}}

    def join(self, line: Line, received: int, pool: WorkerPool | None, verify: Verify) -> None:
        """Catch up with a fleet that has its steps up to that index. `verify` checks a probe."""
        self._verify, self._told, ticket = cache(verify), received, line.mailbox.ticket
        if pool:
            self._use_pool(pool)
        if (self._stay["fleet"], self._stay["robot"]) != ticket[:2]:
            self._start_anew(ticket)
        with line.mailbox.open() as mailbox:
            mailbox.version, mailbox.generation = self._stay["version"], self._stay["generation"]
            mailbox.blocked, mailbox.freed = self._unsent
            mailbox.status = Status(steps=self.steps_made)
            mailbox.page = _HURRIED_PAGE if self._settings.deadline_ms else mailbox.page
        self._line = line
        line.start()
        self.sync()

    @property
    def is_open(self) -> bool:
        return not self._closed

    @property
    def steps_made(self) -> int:
        """Those that it has learned from, in all its runs."""
        return self._controller.learner.log.made if self._controller else 0

    def sync(self) -> bool:
        """See `Fleet.sync`."""
        with self._working(counted=False):
            through = self._flush()
            self._listen(math.inf)
            return through and self._flush()

    def _start_anew(self, ticket: Ticket) -> None:
        """What another fleet has told it goes, since nobody would ever withdraw that."""
        if self._stay["fleet"]:
            self._note(self._senses.points, self._senses.points[:0])
        if controller := self._controller:
            robots = controller.learner.log.everyone["robot"]
            controller.learner.evidence.lessons.clear()
            controller.withdraw(robots != 0, np.unique(robots[robots != 0]).tolist())
        self._stay = {"fleet": ticket.fleet, "robot": ticket.robot, "version": 0, "generation": -1}

    def prepare(self, state: ArrayLike, goal: ArrayLike, *, compile_all: bool = True) -> None:
        self._pose = self._as_state(state).copy()
        super().prepare(state, goal, compile_all=compile_all)

    def act(self, state: ArrayLike, goal: ArrayLike, allowed: ArrayLike | None = None) -> Any:
        self._pose = self._as_state(state).copy()
        try:
            return super().act(state, goal, allowed)
        finally:
            self._in_sight = set()

    def sensed(self) -> Array:
        with nullcontext() if self._closed else self._working(counted=False):
            return super().sensed()

    def discrepancies(self) -> list[Discrepancy]:
        with nullcontext() if self._closed else self._working(counted=False):
            return super().discrepancies()

    def sense(self, blocked: ArrayLike | None = None, free: ArrayLike | None = None) -> None:
        self._in_sight = set()
        super().sense(blocked, free)
        if (sensed := self._senses.sensed) and blocked is not None and np.size(blocked):
            self._in_sight = set(sensed.geometry.keys(np.array(blocked, np.float64)).tolist())

    def update_model(self, model: Any = None) -> None:
        raise InputError("all robots of a fleet have one model, so it cannot be changed; start a new fleet")

    def close(self) -> None:
        """Also sends what is left, if the fleet answers within `cluster_wait`, and leaves it."""
        try:
            if self._line and not self._closed and not self._flush() and self._line.mailbox.has_mail:
                kept = "stay in its folder until it joins again" if self.ledger.recorder else "are lost"
                logger.warning("The fleet does not answer, so the robot's last steps %s.", kept)
        finally:
            line, self._line = self._line, None
            with closing(line) if line else nullcontext():
                super().close()

    def _flush(self) -> bool:
        """Returns whether the fleet has all that it can tell."""
        assert self._line
        while True:
            told = self._told
            with self._paused(), one_thread():
                if self._controller:
                    self._controller.fit()
                self._tell()
            if not (through := self._line.flush(self._settings.cluster_wait)) or self._told == told:
                return through

    @contextmanager
    def _working(
        self, timer: str | None = None, finish_pending: bool = True, counted: bool = True
    ) -> Iterator[None]:
        with super()._working(timer, finish_pending, counted):
            if self._line and finish_pending:  # not in `observe`, whose step was made on the old belief
                cycle = self._controller and self._controller.cycle
                self._line.ring()
                self._listen(cycle.fitting_ends if cycle and counted else math.inf)
            try:
                yield
            except Stuck:
                self._tell()
                raise
            self._tell()

    def _controller_around(self, state: Array) -> Controller:
        """Around the fleet's first state, which this may turn out to be."""
        if not self._line:
            return super()._controller_around(state)
        if not (mailbox := self._line.mailbox).ground:
            self._offer_ground(controller := super()._controller_around(state), state)
            self._line.flush(_SETTLING)
            if not mailbox.ground or np.array_equal(mailbox.ground.first, state):
                return controller
        self._verify(mailbox.probe)
        as_points(state, "state", 1, len(mailbox.ground.first))
        return super()._controller_around(mailbox.ground.first)

    def _offer_ground(self, controller: Controller, first: Array) -> None:
        assert self._line
        offer = ground_of(controller.learner, first), probe_of(controller)
        with self._line.mailbox.open() as mailbox:
            mailbox.own_ground, mailbox.lessons[PROBE] = offer

    def _grounded(self) -> tuple[Controller, Ground] | None:
        """Once both the fleet and this robot have measured the model, and found it the same."""
        assert self._line
        mailbox, controller = self._line.mailbox, self._controller
        if not (ground := mailbox.ground):
            if controller and not mailbox.own_ground:
                self._offer_ground(controller, controller.space.native(controller.origin))
            return None
        if self._same_units is None:
            self._verify(mailbox.probe)
            controller = self._controller_for(ground.first)[0]
            self._same_units = np.allclose(snapped(self.model, ground.first[None]), controller.origin)
            if self._same_units and isinstance(values := controller.learner.values, NeuralLearner):
                self._values = SharedValues(values, mailbox, self._settings.max_staleness)
        assert self._controller
        return self._controller, ground

    def _listen(self, until: float) -> None:
        """Take in bulletins until this `time.perf_counter` reading, and at least one."""
        assert self._line
        grounded, mailbox = self._grounded(), self._line.mailbox
        while mailbox.bulletins and (grounded or not mailbox.ground):
            bulletin = mailbox.bulletins[0]
            if grounded:
                take_steps(*grounded, bulletin.news, bool(self._same_units))
            self._take_points(bulletin.news)
            self._stay["version"] = mailbox.bulletins.popleft().version
            if time.perf_counter() > until:
                break
        if self._put_off:
            self._take_points([])
        if grounded and mailbox.latest:
            grounded[0].learner.may_explore = mailbox.latest.may_explore or not self._line.in_reach
        if grounded and self._values:
            self._values.update(grounded[0], between_trips=not self.tally.steps)
            self._stay["generation"] = mailbox.generation

    def _take_points(self, news: list[Item]) -> None:
        """What the robot sees blocked at this moment is not freed on another's word."""
        blocked, freed = points_in(news, self._senses, self._put_off)
        if sensed := self._senses.sensed:
            keys = [key for key in freed if key not in self._in_sight]
            gone = sensed.beside(np.reshape([freed.pop(key) for key in keys], (-1, sensed.geometry.axes)))
            self._heed(gone[:0], gone, seen=False)
        self._put_off = freed if sensed else {}
        self._heed(*self._senses.changes(blocked, None), seen=False)

    def _heed(self, blocked: Array, freed: Array, seen: bool = True) -> None:
        super()._heed(blocked, freed, seen)
        if seen:
            self._note(blocked, freed)

    def _note(self, blocked: Array, freed: Array) -> None:
        if (sensed := self._senses.sensed) is None:
            return
        with self._line.mailbox.open() if self._line else nullcontext():
            for points, (unsent, outdated) in ((freed, self._unsent[::-1]), (blocked, self._unsent)):
                for key, point in zip(sensed.geometry.keys(points).tolist(), points, strict=True):
                    unsent[key] = point.tobytes()
                    outdated.pop(key, None)

    def _tell(self) -> None:
        if not (line := self._line):
            return
        mailbox, urgent = line.mailbox, any(self._unsent)
        if self._controller and (grounded := self._grounded()):
            (controller, ground), before = grounded, mailbox.status
            learner = controller.learner
            room = min(
                MAILBOX.steps - mailbox.waiting_steps, MAILBOX.sent if controller.cycle else MAILBOX.steps
            )
            steps, lessons = told_steps(learner, ground, self._told, room), self._lessons(controller)
            status = self._status(controller, ground, before)
            with mailbox.open():
                mailbox.steps += [steps] * bool(len(steps))
                mailbox.status, mailbox.lessons = status, mailbox.lessons | lessons
            self._told = int(steps["index"].max(initial=self._told))
            urgent |= (steps["contact"] | steps["fell"]).any() or status.explores != before.explores
        line.ring(urgent)

    def _status(self, controller: Controller, ground: Ground, before: Status) -> Status:
        learner, log = controller.learner, controller.learner.log
        if log.made != before.steps and len(log.rows):
            self._pose = log.rows["next_state"][-1]
        return Status(
            place=None if self._pose is None else places_of(learner, self._pose[None].astype(np.float64))[0],
            radius=before.radius or self._senses.radius(ground.step),
            steps=log.made,
            trips=controller.trip,
            explores=self.strategy.explores,
            novice=bool(learner.fitter and log.made < learner.fitter.novice),
        )

    def _lessons(self, controller: Controller) -> dict[str, bytes]:
        learner, lessons = controller.learner, {}
        made, fitter = learner.log.made, learner.fitter if self._same_units else None
        if fitter and made >= fitter.novice and learner.evidence.lessons.pop(BODY, None):
            learner.reconsider()
        if made > 2 * self._probed_at and not self.tally.steps:  # between trips, since it calls the model
            self._probed_at, lessons[PROBE] = made, probe_of(controller)
        if made >= max(_FIRST_LESSON, 2 * self._lesson_at):
            self._lesson_at = made
            if fitter and (lesson := fitter.lesson(BODY)):
                lessons[BODY] = packed(lesson)
        if fitter and (
            made >= self._terrain_at + _TERRAIN_PERIOD or (made > self._terrain_at and not self.tally.steps)
        ):
            self._terrain_at, lesson = made, fitter.lesson(TERRAIN)
            if lesson or self._has_told_terrain:
                lessons[TERRAIN], self._has_told_terrain = packed(lesson or {}), bool(lesson)
        return lessons
