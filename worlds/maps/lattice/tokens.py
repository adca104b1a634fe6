"""SBPL's files as a stream of keys and numbers, each with its line."""

import re
from contextlib import suppress
from reprlib import repr as brief

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.errors import InputError
from raycmax.common.text import StrPath, file_error, with_plain_spaces

# No quantifier gives anything back, or a long word would take the square of its length.
_NUMBER = re.compile(r"[+-]?([0-9]++\.?[0-9]*+|\.[0-9]++)(e[+-]?[0-9]++)?", re.IGNORECASE)
_WORD = re.compile(r"\s*+([^\s:]++(?:[ \t]*+:)?|:)")
_NUMBERS = re.compile(r"[-+.0-9eE \t\n]*[ \t\n]")
_LARGEST = 1e9


class Tokens:
    """As in SBPL, any white space separates. Comments from # on, and a key's case, make no difference."""

    def __init__(self, path: StrPath, text: str) -> None:
        self.path = path
        self.line: int | None = None
        """That of the last token that was looked at."""
        self._text, self._end = re.sub("#.*", "", with_plain_spaces(text)) + "\n", 0
        self._word: str | None = None

    def error(self, cause: str) -> InputError:
        return file_error(self.path, self.line, cause)

    def peek(self) -> str | None:
        if self._word is None and (match := _WORD.match(self._text, self._end)):
            self._word = match[1].replace(" ", "").replace("\t", "")
            self._advance(match.end())
        return self._word

    def _advance(self, end: int) -> None:
        self.line, self._end = (self.line or 1) + self._text.count("\n", self._end, end), end

    def _take(self, what: str) -> str:
        if (word := self.peek()) is None:
            raise self.error(f"the file ends before {what}" if self.line else "the file is empty")
        self._word = None
        return word

    def skips(self, key: str) -> bool:
        """Take the key if it comes next."""
        found = (self.peek() or "").lower() == f"{key.lower()}:"
        if found:
            self._word = None
        return found

    def key(self, key: str) -> None:
        if not self.skips(key):
            raise self.error(f"'{key}:' should come next, not {brief(self._take(repr(key + ':')))}")

    def number(self, what: str, least: float = -_LARGEST, most: float = _LARGEST) -> float:
        word = self._take(what)
        if not _NUMBER.fullmatch(word):
            hint = "; use a decimal point, and spaces between numbers" if "," in word else ""
            raise self.error(f"{what} should be a number, not {brief(word)}{hint}")
        if not least <= float(word) <= most:
            raise self.error(f"{what} should be from {least:g} to {most:g}, not {brief(word)}")
        return float(word)

    def whole(self, what: str, least: float = -_LARGEST, most: float = _LARGEST) -> int:
        if not (number := self.number(what, least, most)).is_integer():
            raise self.error(f"{what} should be a whole number, not {number:g}")
        return int(number)

    def number_at(self, key: str, least: float = -_LARGEST, most: float = _LARGEST) -> float:
        self.key(key)
        return self.number(key, least, most)

    def whole_at(self, key: str, least: float = -_LARGEST, most: float = _LARGEST) -> int:
        self.key(key)
        return self.whole(key, least, most)

    def poses(self, count: int) -> Floats:
        """(count, 3), after a token that was taken. Word by word only to name a fault."""
        run = _NUMBERS.match(self._text, self._end)
        if run and len(words := run[0].split(maxsplit=3 * count)) == 3 * count:
            with suppress(ValueError):
                if (np.abs(poses := np.array(words, float)) <= _LARGEST).all():
                    self._advance(self._end + len(run[0].rstrip()))
                    return poses.reshape(count, 3)
        axes = "x", "y", "angle"
        return np.array(
            [
                [self.number(f"the {axis} of pose {row + 1} of {count}") for axis in axes]
                for row in range(count)
            ]
        )

    def rest(self) -> str:
        """What follows a token that was taken, from within `line` on."""
        return self._text[self._end :]
