"""Checking a cluster's address quickly. Ray itself would retry for minutes."""

import socket
import time
from urllib.parse import urlsplit

from raycmax.common.errors import InputError

RETRY_SECONDS = 0.25


def split_address(address: str) -> tuple[str, int]:
    """The host and the port of HOST:PORT."""
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and not parts.path:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InputError(
        f"setting address = {address!r}: it should be 'auto' or the head's HOST:PORT, such as 10.0.0.2:6379"
    )


def await_listener(address: str, wait: float) -> None:
    """Return as soon as something accepts connections at `address`; give up after `wait` seconds."""
    target = split_address(address)
    deadline = time.monotonic() + wait
    while True:
        try:
            socket.create_connection(target, timeout=max(deadline - time.monotonic(), RETRY_SECONDS)).close()
            return
        except OSError as error:
            if time.monotonic() >= deadline:
                raise InputError(
                    f"setting address = {address!r}: nothing answered there in {wait:g} s "
                    f"({error.strerror or error}); if the cluster is still starting, raise cluster_wait"
                ) from None
        time.sleep(RETRY_SECONDS)
