"""Results that are slow to compute, kept in the user's cache folder. Losing them only costs time."""

import hashlib
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from platformdirs import user_cache_path

from raycmax.common.errors import StorageError
from raycmax.common.files import replacing

logger = logging.getLogger(__name__)


def cached(key: str, compute: Callable[[], Any]) -> Any:
    """The JSON value that `compute` returns, reused if one was stored under `key`."""
    path = user_cache_path("raycmax") / f"{_digest(key)}.json"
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
