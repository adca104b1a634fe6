"""Parses TOML within limits, beyond which tomllib exhausts the stack or the memory."""

import re
import tomllib
from typing import Any

from raycmax.common.errors import InputError

MAX_KIBIBYTES = 1024
MAX_DEPTH = 32
_TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
# tomllib's memory grows with the square of a dotted key's length.
_LONG_KEY = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_DEPTH + 1}}}"""
)
_ENDLESS = 10**4300
"""Python neither reads nor prints a whole number from here on."""
_TOO_LONG = "a whole number has more digits than the limit of 4,300"


def parse_toml(text: str) -> dict[str, Any]:
    """Raises `TOMLDecodeError` for what is not TOML, and `InputError` beyond the limits."""
    if _LONG_KEY.search(text):
        raise InputError(_TOO_DEEP)
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except tomllib.TOMLDecodeError:
        raise
    except ValueError:
        raise InputError(_TOO_LONG) from None
    require_within_limits(values)
    return values


def require_within_limits(value: Any, depth: int = 0) -> None:
    """Refuse a value that could not be printed or stored."""
    if isinstance(value, int) and abs(value) >= _ENDLESS:
        raise InputError(_TOO_LONG)
    if isinstance(value, dict | list | tuple):
        if depth > MAX_DEPTH:
            raise InputError(_TOO_DEEP)
        for entry in value.values() if isinstance(value, dict) else value:
            require_within_limits(entry, depth + 1)
