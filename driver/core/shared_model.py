"""The model as the robot's own searches call it: a costly one through one cache, and on the workers.

The cache is the model's own if it has one. A costly model is always called on `batch` states at a time, cut
without regard to the workers. With a batch of 1, an answer thus depends on its state alone, and fetching
ahead cannot change a plan.
"""

import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from raycmax.common.arrays import Array
from raycmax.common.background import in_background, pause
from raycmax.common.errors import InputError
from raycmax.driver.core.model_timing import ModelTiming
from raycmax.driver.settings import AgentSettings
from raycmax.planner.model.adapters.step_model import tries_actions_apart
from raycmax.planner.model.adapters.successor_cache import (
    Entry,
    SuccessorCache,
    Successors,
    answers_from_cache,
    ask,
    keys_of,
    stacked,
)
from raycmax.planner.model.source import SuccessorSource, Upcoming
from raycmax.planner.snapshot import Snapshot
from raycmax.workers.interface import Offer, WorkerPool

logger = logging.getLogger(__name__)

_ROUND_TRIP, _SENDING = 1e-3, 0.5e-3
"""Roughly, the seconds until an actor's answer is back, and the driver's own for each call."""
_AHEAD, _FEW_WORKERS = 0.01, 4
"""Seconds of fetching ahead in one call, for each worker that the driver has to serve."""
_LEAST_SHARE = 0.01
"""Seconds of one state's actions. With less, the workers gain more by fetching whole states ahead."""
_PATIENCE, _LEAST_PATIENCE = 10, 2.0
"""The driver stops waiting for an actor after so many times the usual time, plus these seconds."""

States = dict[bytes, Array]


def answer(model: Any, item: tuple[Array, int]) -> Successors:
    """The job: the successors of some states, asked for in batches of one size."""
    states, batch = item
    parts = [ask(model, states[start : start + batch].copy()) for start in range(0, len(states), batch)]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _try_actions(model: Any, item: tuple[Array, range]) -> Any:
    return model.try_actions(*item)


def _first_answer(model: Any, snapshot: Snapshot, states: Array) -> None:
    answer(model, (states, 1))


def send_changed(pool: WorkerPool, model: Any) -> bool:
    """Give the workers a model that was changed in place. Returns whether that could be done."""
    try:
        pool.replace_model(model)
    except InputError:
        logger.warning(
            "The changed model cannot be pickled, so the driver goes on without the workers. They can "
            "follow a change if update_model is given a function that builds the model."
        )
        return False
    return True


@dataclass
class ModelCalls:
    """Counts of a costly model's states."""

    on_driver: int = 0
    on_workers: int = 0
    cached: int = 0
    """Answered without waiting for the model."""


@dataclass(eq=False)
class _Sent:
    states: States
    offer: Offer
    overdue: float


class SharedModel(SuccessorSource):
    def __init__(self, model: Any, pool: WorkerPool, settings: AgentSettings) -> None:
        self.pool, self._megabytes = pool, settings.successor_megabytes
        self.model_batch = settings.model_batch or 0
        self.model_calls = ModelCalls()
        self._chosen, self._has_deadline = settings.model_batch is not None, bool(settings.deadline_ms)
        self._timing = ModelTiming()
        self._sent: list[_Sent] = []
        self._round: tuple[bytes, Successors] | None = None
        """What `fetch` got last, which a small cache may have dropped."""
        self._upcoming: Upcoming | None = None
        self._latest: Array | None = None
        """A state of the last call that was timed."""
        self.replace_model(model, workers_have_it=True)

    @property
    def is_costly(self) -> bool:
        return bool(self.model_batch)

    def judge_cost(self) -> None:
        """Tell from the calls so far whether the model is cheap, unless the settings have."""
        if self._latest is None:  # the model's own cache had every answer
            return
        began = time.perf_counter()
        self.model.successors(self._latest.copy())  # the first call may have imported or compiled
        cost = self._timing.cost(time.perf_counter() - began)
        if not self._chosen:
            self.model_batch = cost.batch

    def successors(self, states: Array) -> Any:
        if self.model_batch and len(states):
            fetched, self._round = self._round, None
            if fetched and fetched[0] == states.tobytes():
                return fetched[1]
            keys = keys_of(states)
            return stacked(self._gather(keys, states), keys)
        if not self._chosen and self._timing.looks_costly:
            self.judge_cost()
        return self._timed(states, self.model.successors) if len(states) else self.model.successors(states)

    def fetch(self, states: Array, upcoming: Upcoming | None, deadline: float | None) -> bool:
        keys, self._upcoming = keys_of(states), upcoming
        found = self._gather(keys, states, deadline)
        if complete := all(map(found.__contains__, keys)):
            self._round = states.tobytes(), stacked(found, keys)
        return complete

    def fetch_ahead(self, seconds: float) -> None:
        """Give the idle workers about this much of what the last search would have asked for next."""
        if (
            self.model_batch == 1
            and self._latest is not None
            and (each := int(seconds / self._timing.state_seconds))
        ):
            self._absorb({}, 0)
            self._send_ahead(self._unasked(), self._idle, each)

    def wake_workers(self, state: Array) -> None:
        """A model's first call in a process may import or compile."""
        if self.model_batch and self.pool.workers:
            self.pool.map(_first_answer, [state[None]] * self.pool.workers, Snapshot())

    def replace_model(self, model: Any, workers_have_it: bool) -> None:
        self.model, self._workers_are_outdated = model, not workers_have_it
        self._sent, self._round, self._upcoming = [], None, None
        # Clearing a model's own cache, or switching it off, reaches the searches even through a wrapper.
        own = getattr(model, "cache", None)
        self._own_cache = own = own if isinstance(own, SuccessorCache) else SuccessorCache(1)
        self._clearings, megabytes = own.clearings, self._megabytes * bool(own.megabytes)
        self._cache = own if megabytes and answers_from_cache(model) else SuccessorCache(megabytes)

    def _follow_own_cache(self) -> None:
        if self._own_cache.clearings != self._clearings:
            self.replace_model(self.model, send_changed(self.pool, self.model))

    @property
    def _idle(self) -> int:
        return 0 if self._workers_are_outdated else self.pool.idle

    def _timed(self, states: Array, call: Callable[[Array], Any]) -> Any:
        self._latest, began = states[:1].copy(), time.perf_counter()
        result = call(states)
        self._timing.note(len(states), time.perf_counter() - began)
        return result

    def _gather(self, keys: list[bytes], states: Array, deadline: float | None = None) -> dict[bytes, Entry]:
        """The states' successors, or as many as there was time for."""
        self._follow_own_cache()
        batch, found = self.model_batch or 1, self._cache.recall(keys)
        self.model_calls.cached += len(found)
        if not (missing := {key: states[row] for row, key in enumerate(keys) if key not in found}):
            return found
        if self._cache is self._own_cache:  # here, since a cheap model gets no memory from the agent
            self._cache.borrow(self, self._megabytes)
        self._absorb(found, 0)
        state_seconds, workers = self._timing.state_seconds, self._idle + len(self._sent)
        if len(missing) == 1 and deadline is None and not in_background() and missing.keys() - found:
            # A cycle cannot wait for a worker, which may have this state behind many others.
            found |= (
                self._compute(missing) if self._has_deadline else self._share_actions(missing, self._idle)
            )
        # Sending takes the driver's time, so beyond some number more parts take longer.
        parts = min(workers + (workers < 2), math.ceil(math.sqrt(len(missing) * state_seconds / _SENDING)))
        share = batch * math.ceil(len(missing) / parts / batch)
        worth_sending = (len(missing) - share) * state_seconds > _ROUND_TRIP
        ahead = min(max(2, share), int(_AHEAD * max(4, workers) / state_seconds) or 1)
        if ahead == 1 and len(missing) < 2 * workers <= 2 * _FEW_WORKERS:
            ahead = 0  # the search is diving, and a guess would keep an actor from its next state
        unasked, failed = self._unasked(missing), set[bytes]()
        longest_wait = background.piece_seconds if (background := in_background()) else _LEAST_PATIENCE
        while missing := {key: state for key, state in missing.items() if key not in found}:
            if (left := math.inf if deadline is None else deadline - time.perf_counter()) <= 0:
                break
            away = {key for sent in self._sent for key in sent.states}
            unsent = {key: state for key, state in missing.items() if key not in away}
            while worth_sending and unsent and self._idle and failed.isdisjoint(unsent):
                self._send({key: unsent.pop(key) for key in list(islice(unsent, share))})
            # The driver works too, beside a lone actor, or if the actors are lost or have other jobs.
            here = unsent and not (workers > 1 and worth_sending and self._sent and failed.isdisjoint(unsent))
            if batch == 1:
                self._send_ahead(unasked, self._idle - bool(here), ahead)
            if here:
                pause()
                found |= self._compute(dict(islice(unsent.items(), batch)))
            if self._sent:
                failed |= self._absorb(found, 0 if here else min(left, longest_wait))
            if background:  # the robot's own calls may take in answers meanwhile
                pause()
                found |= self._cache.recall(missing)
        return found

    def _share_actions(self, wanted: States, actors: int) -> dict[bytes, Entry]:
        """One state, if the model takes its actions one by one. Along a route there is no more to share."""
        seconds = self._timing.state_seconds
        if not tries_actions_apart(self.model) or any(wanted.keys() & sent.states for sent in self._sent):
            return {}
        count, states = self.model.actions, np.array([*wanted.values()])
        if (parts := min(max(actors, 2 * bool(actors)), count, int(seconds / _LEAST_SHARE))) < 2:
            return {}
        shares = [range(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
        own, others = shares[: -min(parts, actors)], shares[-min(parts, actors) :]
        offers = [self.pool.offer(_try_actions, (states, actions)) for actions in others]
        results = [self.model.try_actions(states, actions) for actions in own]
        overdue = time.perf_counter() + _LEAST_PATIENCE + _PATIENCE * seconds
        for offer, actions in zip(offers, others, strict=True):
            while offer.outcome is None and (left := overdue - time.perf_counter()) > 0:
                self.pool.wait(left)
            done = offer.outcome and offer.outcome.result
            results.append(done or self.model.try_actions(states, actions))
        self.model_calls.on_workers += 1
        next_states, costs = (np.concatenate(column, axis=1) for column in zip(*results, strict=True))
        next_states = next_states.astype(np.int64 if next_states.dtype.kind in "biu" else np.float64)
        return self._cache.store([*wanted], (next_states, costs))

    def _compute(self, states: States) -> dict[bytes, Entry]:
        result = self._timed(np.array([*states.values()]), partial(ask, self.model))
        self.model_calls.on_driver += len(states)
        return self._cache.store([*states], result)

    def _send(self, states: States) -> None:
        offer = self.pool.offer(answer, (np.array([*states.values()]), self.model_batch or 1))
        patience = _LEAST_PATIENCE + _PATIENCE * len(states) * self._timing.state_seconds
        self._sent.append(_Sent(states, offer, time.perf_counter() + patience))

    def _unasked(self, wanted: States | None = None) -> Iterator[tuple[bytes, Array]]:
        if self._upcoming and self._cache.megabytes:
            states = self._upcoming()
            known = {key for sent in self._sent for key in sent.states}.union(wanted or ())
            for key, state in zip(keys_of(states), states, strict=True):
                if key not in self._cache and key not in known:
                    yield key, state

    def _send_ahead(self, unasked: Iterator[tuple[bytes, Array]], actors: int, each: int) -> None:
        for _ in range(actors):
            if states := dict(islice(unasked, each)):
                self._send(states)

    def _absorb(self, found: dict[bytes, Entry], timeout: float) -> set[bytes]:
        """Add the actors' answers to `found`. Returns the states whose calls have failed.

        Their errors are not raised. If a search needs such a state, the driver asks, and meets the same one.
        """
        self.pool.wait(timeout)
        self._follow_own_cache()  # or answers from before a clearing would come back into it
        failed, now = set[bytes](), time.perf_counter()
        for sent in [sent for sent in self._sent if sent.offer.outcome or now > sent.overdue]:
            self._sent.remove(sent)
            if (outcome := sent.offer.outcome) is None or outcome.error:
                failed.update(sent.states)
                continue
            found |= self._cache.store([*sent.states], outcome.result)
            self._timing.note(len(sent.states), outcome.seconds)
            self.model_calls.on_workers += len(sent.states)
        return failed
