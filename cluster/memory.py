"""What this machine's memory can hold."""

import contextlib
import os
import sys
from pathlib import Path

from raycmax.common.errors import InputError

GIB = 2**30
ACTOR_BYTES = 100 * 2**20
"""Less than an actor takes once it has loaded the planner, so that only hopeless numbers are refused."""

CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def total_memory() -> int:
    """The machine's bytes of memory, or the container's if that is less."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def object_store_bytes() -> int:
    """For a private Ray. On macOS, Ray refuses more than 2 GiB."""
    return min((2 if sys.platform == "darwin" else 4) * GIB, total_memory() // 5)


def require_memory_for(workers: int) -> None:
    """Refuse a number of actors that this machine plainly cannot hold."""
    if workers * ACTOR_BYTES > (memory := total_memory()):
        raise InputError(
            f"setting workers = {workers}: they need over {workers * ACTOR_BYTES / GIB:.1f} GiB of memory "
            f"and this machine has {memory / GIB:.1f} GiB; use fewer, or a cluster's address"
        )
