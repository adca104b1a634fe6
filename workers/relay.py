"""A fleet's learner and workers, called through a process of their own.

Ray ends a driver whose node has died, or that has lost its cluster for long, and cannot connect it again.
That must not happen to a robot's program, so the driver is a child, and another takes its place.
"""

import io
import os
import pickle
import subprocess
import sys
import threading
import weakref
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from multiprocessing import Pipe
from queue import SimpleQueue
from typing import Any

from raycmax.common.errors import RaycmaxError, WorkerError

_STARTING = 60.0
"""Seconds, beyond a call's own, for a child to import Ray and connect."""
_GRACE = 2.0
_keys = count()


@dataclass(eq=False)
class _Stored:
    """Stands for a ref. A child puts the data when a call first names it, and holds it while this lives."""

    data: object
    key: int = field(default_factory=_keys.__next__)


class _CallPickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.named: set[_Stored] = set()

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, _Stored):
            return None
        self.named.add(value)
        return value.key


class _Child:
    """One run of `relay_child`. No call of it blocks, and all that are open fail when it ends."""

    def __init__(self, name: str, address: str, wait: float) -> None:
        self.ended, self.has_answered = False, False
        self._failure: RaycmaxError = WorkerError(f"the fleet {name!r} did not answer")
        self._open: dict[int, Future[Any]] = {}
        self._outbox: SimpleQueue[tuple[int, tuple[Any, ...]] | None] = SimpleQueue()
        self._held: weakref.WeakSet[_Stored] = weakref.WeakSet()
        self._dropped: deque[int] = deque()
        self._lock = threading.Lock()
        self._line, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__name__}_child", str(theirs.fileno()), str(os.getpid())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the robot, which has its last steps to send
            )
            self._line.send((name, address, wait))
        for work in (self._write, self._read):
            threading.Thread(target=work, daemon=True).start()

    def ask(self, *request: Any) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            if self.ended:
                future.set_exception(self._failure)
            else:
                self._open[number := next(_keys)] = future
                self._outbox.put((number, request))
        return future

    def answer(self, timeout: float, *request: Any) -> Any:
        try:
            return self.ask(*request).result(timeout + (_GRACE if self.has_answered else _STARTING))
        except TimeoutError:  # Ray may hang for good
            self.end()
            raise self._failure from None

    def _write(self) -> None:
        while self._write_next():
            pass
        self._line.close()

    def _write_next(self) -> bool:
        if (message := self._outbox.get()) is None:
            return False
        (pickler := _CallPickler(file := io.BytesIO())).dump(message)
        new = [stored for stored in pickler.named if stored not in self._held]
        for stored in new:
            self._held.add(stored)
            weakref.finalize(stored, self._dropped.append, stored.key)
        dropped = [self._dropped.popleft() for _ in range(len(self._dropped))]
        with suppress(OSError):
            self._line.send(({stored.key: stored.data for stored in new}, dropped, file.getvalue()))
        return True

    def _read(self) -> None:
        with suppress(OSError, EOFError):
            while (message := self._line.recv())[0] is not None:
                self.has_answered = True
                future, reply = self._open.pop(message[0]), message[1]
                (future.set_exception if isinstance(reply, RaycmaxError) else future.set_result)(reply)
            self._failure = message[1]
        self.end()
        self._outbox.put(None)
        while self._open:
            self._open.popitem()[1].set_exception(self._failure)

    def end(self) -> None:
        with self._lock:
            self.ended = True
        self._process.kill()
        self._process.wait()


class Relay:
    """As `Service` and as `Lender`, and for several threads."""

    def __init__(self, name: str, address: str, wait: float) -> None:
        self._where, self._lock = (name, address, wait), threading.Lock()
        self._child: _Child | None = None
        self.connected = True

    def _live_child(self) -> _Child:
        with self._lock:
            if not self.connected:
                raise WorkerError("the fleet has been closed")
            if self._child is None or self._child.ended:
                self._child = _Child(*self._where)
            return self._child

    def call(self, method: str, *arguments: Any, timeout: float) -> Any:
        child, request = self._live_child(), pickle.dumps((method, arguments), protocol=4)
        try:
            reply = child.answer(timeout, "learner", request, timeout)
        except RaycmaxError:  # the next may find the fleet on another Ray
            child.end()
            raise
        if isinstance(answer := pickle.loads(reply), RaycmaxError):
            raise answer
        return answer

    def put(self, data: object) -> Any:
        return _Stored(data)

    def worker(self, name: str) -> partial[Future[Any]]:
        (child := self._live_child()).answer(_STARTING, "find", name)
        return partial(child.ask, "worker", name)

    def close(self) -> None:
        with self._lock:
            self.connected = False
        if self._child:
            self._child.end()  # and with it the calls that are under way
