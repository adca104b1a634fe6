"""Results that are slow to compute, kept in the user's cache folder. Losing them only costs time."""

import hashlib
import json
import logging
import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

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
    # Renaming a finished file keeps runs that start together from reading half of one.
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        draft.write_text(json.dumps([_digest([key, value]), value]), encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        logger.debug("not cached: %s", error)
        with suppress(OSError):
            draft.unlink()
    return value


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]
