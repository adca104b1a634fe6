"""Results that are slow to compute, kept in the user's cache folder. Losing them only costs time."""

import hashlib
import json
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from raycmax.common.errors import StorageError
from raycmax.common.files import replacing

logger = logging.getLogger(__name__)


def cached(key: str, compute: Callable[[], Any]) -> Any:
    """The JSON value that `compute` returns, reused if one was stored under `key`."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "raycmax")
    path = folder / f"{_digest(key)}.json"
    with suppress(OSError, ValueError, TypeError):
        checksum, value = json.loads(path.read_bytes())
        if checksum == _digest([key, value]):
            return value
    value = compute()
    try:
        with replacing(path) as file:
            file.write(json.dumps([_digest([key, value]), value]).encode())
    except StorageError as error:
        logger.debug("not cached: %s", error)
    return value


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]
