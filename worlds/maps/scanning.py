"""Scans text with many millions of numbers or lines, at a few bytes for each."""

import re
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Ints, compiled
from raycmax.common.text import with_plain_spaces

_WORD = re.compile(rb"[^\s#]{1,80}")
_TAB, _LF, _CR, _SPACE, _HASH, _PLUS, _POINT, _ZERO = b"\t\n\r #+.0"


class Numbers(NamedTuple):
    values: Array
    """(N,) uint16."""
    begin_line: Bools
    """(N,)"""
    fault: str | None
    """The word at which reading stopped, if it did."""
    end: int
    """Where that begins."""


def filled_lines(text: str) -> Ints:
    """The indices of the lines that are not blank, without an object for each."""
    ends = np.frombuffer(b"\n" + with_plain_spaces(text).encode().translate(None, b" \t"), np.uint8) == _LF
    return np.flatnonzero(~ends[1:][ends[:-1]])


def whole_numbers(text: bytes, most: int) -> Numbers:
    """Those from 0 to `most`, such as 7, +07 or 7.0, between white space and comments from # on."""
    values, begin_line = np.empty(len(text) // 2 + 1, np.uint16), np.empty(len(text) // 2 + 1, bool)
    count, end = _scan(np.frombuffer(text + b"\n", np.uint8), most, values, begin_line)
    word = _WORD.match(text, end)
    return Numbers(
        values[:count], begin_line[:count], word[0].decode(errors="replace") if word else None, end
    )


@compiled
def _scan(text: Array, most: int, values: Array, begin_line: Bools) -> tuple[int, int]:
    count, at, fresh, comment = 0, 0, True, False
    while at < len(text):
        if text[at] == _LF or text[at] == _CR:
            fresh, comment = True, False
        comment = comment or text[at] == _HASH
        if comment or text[at] == _SPACE or _TAB <= text[at] <= _CR:
            at += 1
            continue
        start, value = at, 0
        at = digits = at + int(text[at] == _PLUS)
        while _ZERO <= text[at] <= _ZERO + 9 and value <= most:
            value, at = 10 * value + int(text[at]) - _ZERO, at + 1
        if at > digits and text[at] == _POINT:
            at += 1
            while text[at] == _ZERO:
                at += 1
        ended = text[at] == _SPACE or text[at] == _HASH or _TAB <= text[at] <= _CR
        if at == digits or value > most or not ended:
            return count, start
        values[count], begin_line[count] = value, fresh
        count, fresh = count + 1, False
    return count, at
