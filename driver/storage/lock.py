"""The lock that keeps a second writer out of a run folder."""

import logging
from pathlib import Path

from filelock import FileLock, Timeout

from raycmax.common.errors import InputError
from raycmax.common.files import cannot_write
from raycmax.common.text import file_error

LOCK = ".lock"
_log = logging.getLogger(__name__)


def lock_folder(folder: Path) -> FileLock:
    """The lock goes with the process that took it, however that ends, and is not passed on by a fork."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / LOCK).touch()
    except OSError as error:
        raise InputError(str(cannot_write(folder, error))) from None
    # A soft lock would outlive a holder that was killed, and any thread may close a folder.
    lock = FileLock(folder / LOCK, blocking=False, thread_local=False, fallback_to_soft=False)
    try:
        lock.acquire()
    except Timeout:
        raise file_error(folder, None, "another process or agent is using this run folder") from None
    except OSError as error:
        _log.warning(
            "%s cannot be locked (%s), so see to it that no other process writes there",
            folder,
            error.strerror,
        )
    return lock
