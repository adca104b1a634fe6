"""What a robot has yet to tell its fleet, and what it has yet to take in. Both are bounded."""

import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from raycmax.common.arrays import Array
from raycmax.learner.fleet.messages import Bulletin, Ground, Points, Report, Status, Ticket
from raycmax.learner.values.sharing import Batch, Weights


class _Constants(NamedTuple):
    steps: int = 10_000
    """That wait here. Later ones wait in the robot's log."""
    sent: int = 500
    """Steps in a report, and points of either kind."""
    batches: int = 64
    news: int = 50_000
    page: int = 2000
    """The pieces of news that wait here, and those in a bulletin."""


MAILBOX = _Constants()


class Mailbox:
    """The robot's thread uses its attributes while it is `open`. Another may carry the mail."""

    def __init__(self, ticket: Ticket) -> None:
        self.ticket = ticket
        self.ground: Ground | None = None
        self.probe: bytes | None = None
        self.status, self.page = Status(), MAILBOX.page
        self.steps: list[Array] = []
        self.blocked: Points = {}
        self.freed: Points = {}
        self.lessons: dict[str, bytes] = {}
        self.batches: deque[Batch] = deque(maxlen=MAILBOX.batches)
        self.own_ground: Ground | None = None
        self.own_weights: Weights | None = None
        self.version = self.generation = 0
        self.updates: int | None = None
        self.bulletins: deque[Bulletin] = deque()
        """Those with news. They have no weights."""
        self.latest: Bulletin | None = None
        self.weights: tuple[Weights, int] | None = None
        """With the count of the robot's batches that they were fitted to."""
        self._lock = threading.Lock()

    @contextmanager
    def open(self) -> Iterator[Self]:
        with self._lock:
            yield self

    @property
    def waiting_steps(self) -> int:
        return sum(map(len, self.steps))

    @property
    def has_mail(self) -> bool:
        return bool(self.steps or self.blocked or self.freed or self.lessons)

    def report(self) -> Report:
        """All stays here until it is acknowledged, but for the batches, whose loss costs only their time."""
        with self._lock:
            self.steps = [np.concatenate(self.steps)] if len(self.steps) > 1 else self.steps
            blocked, freed = (dict(list(each.items())[: MAILBOX.sent]) for each in (self.blocked, self.freed))
            batches, held = tuple(self.batches), sum(len(each.news) for each in self.bulletins)
            self.batches.clear()
            return Report(
                self.ticket,
                self.status,
                self.version,
                room=self.page * (held < MAILBOX.news),
                generation=self.generation,
                grounded=self.ground is not None,
                ground=None if self.ground else self.own_ground,
                steps=self.steps[0][: MAILBOX.sent] if self.steps else None,
                blocked=blocked,
                freed=freed,
                lessons=dict(self.lessons),
                batches=batches,
                weights=self.own_weights,
                updates=None if self.weights else self.updates,
            )

    def take(self, report: Report, bulletin: Bulletin) -> None:
        """The answer to that report."""
        with self._lock:
            left = (rows[rows["index"] > bulletin.received] for rows in self.steps)
            self.steps = [rows for rows in left if len(rows)]
            _settle(self.blocked, report.blocked)
            _settle(self.freed, report.freed)
            _settle(self.lessons, report.lessons)
            self.own_weights = None if report.weights else self.own_weights
            self.probe = self.probe or bulletin.probe
            self.ground, self.version = self.ground or bulletin.ground, bulletin.version
            self.latest = replace(bulletin, weights=None)
            if bulletin.news:
                self.bulletins.append(self.latest)
            if bulletin.weights:
                self.weights = bulletin.weights, bulletin.fitted
            elif bulletin.generation != report.generation:
                self.weights = None


def _settle(waiting: dict[Any, bytes], sent: Mapping[Any, bytes]) -> None:
    """What has changed since it was sent has to go again."""
    for key, data in sent.items():
        if waiting.get(key) is data:
            del waiting[key]
