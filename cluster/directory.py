"""Where this user's other processes find a private Ray that serves a fleet, and its token."""

import hashlib
import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from raycmax.common.errors import InputError
from raycmax.common.files import replacing


def _entry(name: str) -> tuple[Path, FileLock]:
    """A file, and the lock that its holder has for as long as it lives."""
    folder = user_cache_path("raycmax") / "fleets"
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    # Several machines may have one home.
    path = folder / hashlib.sha256(json.dumps([socket.gethostname(), name]).encode()).hexdigest()[:32]
    return path, FileLock(path.with_suffix(".lock"), timeout=0.2, thread_local=False)


@contextmanager
def listed(name: str, address: str, token: str) -> Iterator[None]:
    path, lock = _entry(name)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"a fleet named {name!r} runs on this machine already") from None
    try:
        with replacing(path) as file:
            file.write(json.dumps([address, token]).encode())
        yield
    finally:
        path.unlink(missing_ok=True)
        lock.release()


def locate(name: str, address: str) -> tuple[str, str | None]:
    """For "auto", the address and the token that are `listed` under this name, if any are."""
    if address != "auto":
        return address, None
    path, lock = _entry(name)
    try:
        with lock:  # nobody holds it
            return address, None
    except Timeout:
        address, token = json.loads(path.read_bytes())
        return address, token
