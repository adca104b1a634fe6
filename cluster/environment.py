"""Keeping Ray's changes to the environment, and ours, from outlasting their purpose."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

SET_BY_RAY = ("PYTHONBREAKPOINT", "RAY_CLIENT_MODE")
"""Connecting to Ray sets the first, and importing it the second."""


@contextmanager
def temporary_environment(**values: str | None) -> Iterator[None]:
    """Set `values` in the block, or with None unset them. Afterwards they, and Ray's own, are as before."""
    before = {name: os.environ.get(name) for name in (*values, *SET_BY_RAY)}
    _assign(values)
    try:
        yield
    finally:
        _assign(before)


def _assign(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
