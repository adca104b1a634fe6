"""Keeping Ray's changes to the environment, and ours, from outlasting their purpose."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

SET_BY_RAY = ("PYTHONBREAKPOINT", "RAY_CLIENT_MODE")
"""Connecting to Ray sets the first, and importing it the second."""


@contextmanager
def temporary_environment(**values: str) -> Iterator[None]:
    """Set `values` inside the block. Afterwards they, and the variables that Ray sets, are as before."""
    before = {name: os.environ.get(name) for name in (*values, *SET_BY_RAY)}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
