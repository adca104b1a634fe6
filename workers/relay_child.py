"""The process behind a `Relay`: a Ray driver that passes calls on, and loads none of the user's code."""

import io
import os
import pickle
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from raycmax.cluster.directory import locate
from raycmax.cluster.session import Session, acquire_ray
from raycmax.common.errors import RaycmaxError, WorkerError
from raycmax.workers.borrowed import Caller, RayLender
from raycmax.workers.service import Service

_MOST_WAITING = 256
"""Calls that block, of which each robot has two at most."""


class _Switchboard:
    def __init__(self, line: Connection, session: Session, name: str) -> None:
        self._line, self._lock = line, threading.Lock()
        self._service, self._lender = Service(session, name), RayLender(session)
        self._refs: dict[int, Any] = {}
        self._workers: dict[str, Caller] = {}
        self._threads = ThreadPoolExecutor(_MOST_WAITING)

    def pass_next_on(self) -> None:
        new, dropped, message = self._line.recv()
        self._refs |= {key: self._lender.put(data) for key, data in new.items()}
        for key in dropped:
            del self._refs[key]
        unpickler = pickle.Unpickler(io.BytesIO(message))
        unpickler.persistent_load = self._refs.__getitem__  # type: ignore[method-assign]
        number, (kind, *arguments) = unpickler.load()
        if kind == "worker":
            future = self._workers[arguments[0]](*arguments[1:])
        else:
            future = self._threads.submit(self._find if kind == "find" else self._service.send, *arguments)
        future.add_done_callback(partial(self._reply, number))

    def _find(self, name: str) -> None:
        self._workers[name] = self._lender.worker(name)

    def _reply(self, number: int, future: Future[Any]) -> None:
        if (error := future.exception()) and not isinstance(error, RaycmaxError):
            error = WorkerError(f"{type(error).__name__}: {error}")
        with self._lock:
            self._line.send((number, error or future.result()))


def _relay(line: Connection) -> None:
    name, address, wait = line.recv()
    try:
        address, token = locate(name, address)
        switchboard = _Switchboard(line, acquire_ray(0, address, wait, token), name)
    except RaycmaxError as error:
        line.send((None, error))
        threading.Event().wait()  # leaving first, with a call unread, would reset the line and lose the cause
    while True:
        switchboard.pass_next_on()


def _end_with_parent(parent: int) -> None:
    """Ray may hang for good."""
    while os.getppid() == parent:
        threading.Event().wait(1.0)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, args=(int(sys.argv[2]),), daemon=True).start()
    _relay(Connection(int(sys.argv[1])))
