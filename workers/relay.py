"""Calls of a `Service` through a process of their own.

Ray ends a driver that has lost its cluster for long, and cannot connect it again. That must not happen to a
robot's program, so the driver is this child, and another takes its place.
"""

import os
import pickle
import subprocess
import sys
import threading
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from raycmax.common.errors import RaycmaxError, WorkerError

_STARTING = 60.0
"""Seconds, beyond a call's own, for a child to import Ray and connect."""
_GRACE = 2.0


class Relay:
    """As `Service`, and for several threads."""

    def __init__(self, name: str, address: str, wait: float) -> None:
        self._where, self._lock = (name, address, wait), threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._closed = False

    def call(self, method: str, *arguments: Any, timeout: float) -> Any:
        with self._lock:
            try:
                patience = timeout + (_GRACE if self._child else self._start())
                self._line.send((pickle.dumps((method, arguments), protocol=4), timeout))
                if not self._line.poll(patience):
                    raise TimeoutError
                reply = self._line.recv()
            except (OSError, EOFError):
                reply = WorkerError(f"the fleet {self._where[0]!r} did not answer")
            except BaseException:  # or the next call would get this one's answer
                self._stop()
                raise
            if isinstance(reply, RaycmaxError):
                self._stop()
                raise reply
        if isinstance(answer := pickle.loads(reply), RaycmaxError):
            raise answer
        return answer

    def _start(self) -> float:
        if self._closed:
            raise WorkerError("the fleet has been closed")
        self._line, theirs = Pipe()
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the robot, which has its last steps to send
            )
        self._line.send(self._where)
        return _STARTING

    def _stop(self) -> None:
        if child := self._child:
            self._child = None
            child.kill()
            child.wait()
            self._line.close()

    def close(self) -> None:
        self._closed = True
        if child := self._child:
            child.kill()  # which ends a call that is under way
        with self._lock:
            self._stop()


def _relay(line: Connection) -> None:
    from raycmax.cluster.directory import locate
    from raycmax.cluster.session import acquire_ray
    from raycmax.workers.service import Service

    name, address, wait = line.recv()
    try:
        address, token = locate(name, address)
        service = Service(acquire_ray(0, address, wait, token), name)
        while True:
            line.send(service.send(*line.recv()))
    except RaycmaxError as error:
        line.send(error)


def _end_with_parent(parent: int) -> None:
    """Ray may hang for good."""
    while os.getppid() == parent:
        threading.Event().wait(1.0)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    _relay(Connection(int(sys.argv[1])))
