"""The lock that keeps a second writer out of a run folder."""

import fcntl
import logging
import os
from contextlib import suppress
from pathlib import Path
from weakref import WeakSet

from raycmax.common.errors import InputError
from raycmax.common.files import cannot_write
from raycmax.common.text import file_error

LOCK = ".lock"
_log = logging.getLogger(__name__)


class FolderLock:
    """It goes with the process that took it, however that ends, and is not passed on by a fork."""

    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self.file = (folder / LOCK).open("ab", buffering=0)
        except OSError as error:
            raise InputError(str(cannot_write(folder, error))) from None
        _held.add(self)
        try:
            fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.file.close()
            raise file_error(folder, None, "another process or agent is using this run folder") from None
        except OSError as error:
            _log.warning(
                "%s cannot be locked (%s), so see to it that no other process writes there",
                folder,
                error.strerror,
            )

    def close(self) -> None:
        if not self.file.closed:
            with suppress(OSError):  # a child that was just forked may still share the descriptor
                fcntl.flock(self.file, fcntl.LOCK_UN)
            self.file.close()


_held: WeakSet[FolderLock] = WeakSet()


def _leave_to_parent() -> None:
    for lock in _held:
        lock.file.close()


os.register_at_fork(after_in_child=_leave_to_parent)
