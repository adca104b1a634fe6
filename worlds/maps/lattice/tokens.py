"""SBPL's files as a stream of keys and numbers, each with its line."""

import re
from collections import deque
from collections.abc import Iterator
from reprlib import repr as brief

from raycmax.common.errors import InputError
from raycmax.common.text import StrPath, file_error

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?", re.IGNORECASE)
_WORD = re.compile(r"[^\s:]+:?|:")


class Tokens:
    """As in SBPL, any white space separates. Comments from # on, and a key's case, make no difference."""

    def __init__(self, path: StrPath, text: str) -> None:
        self.path = path
        self.line: int | None = None
        """That of the last token that was looked at."""
        lines = enumerate((line.partition("#")[0].strip() for line in text.split("\n")), start=1)
        self._lines = ((number, line) for number, line in lines if line)
        self._words: deque[str] = deque()

    def error(self, cause: str) -> InputError:
        return file_error(self.path, self.line, cause)

    def peek(self) -> str | None:
        if not self._words and (numbered := next(self._lines, None)):
            self.line, line = numbered
            self._words.extend(_WORD.findall(" ".join(line.split()).replace(" :", ":")))
        return self._words[0] if self._words else None

    def _take(self, what: str) -> str:
        if self.peek() is None:
            raise self.error(f"the file ends before {what}" if self.line else "the file is empty")
        return self._words.popleft()

    def skips(self, key: str) -> bool:
        """Take the key if it comes next."""
        found = (self.peek() or "").lower() == f"{key.lower()}:"
        if found:
            self._words.popleft()
        return found

    def key(self, key: str) -> None:
        if not self.skips(key):
            raise self.error(f"'{key}:' should come next, not {brief(self._take(repr(key + ':')))}")

    def number(self, what: str, least: float = -1e9, most: float = 1e9) -> float:
        word = self._take(what)
        if not _NUMBER.fullmatch(word):
            hint = "; use a decimal point, and spaces between numbers" if "," in word else ""
            raise self.error(f"{what} should be a number, not {brief(word)}{hint}")
        if not least <= float(word) <= most:
            raise self.error(f"{what} should be from {least:g} to {most:g}, not {brief(word)}")
        return float(word)

    def whole(self, what: str, least: float = -1e9, most: float = 1e9) -> int:
        if not (number := self.number(what, least, most)).is_integer():
            raise self.error(f"{what} should be a whole number, not {number:g}")
        return int(number)

    def number_at(self, key: str, least: float = -1e9, most: float = 1e9) -> float:
        self.key(key)
        return self.number(key, least, most)

    def whole_at(self, key: str, least: float = -1e9, most: float = 1e9) -> int:
        self.key(key)
        return self.whole(key, least, most)

    def remaining_lines(self) -> Iterator[str]:
        if self._words:
            yield " ".join(self._words)
        for number, line in self._lines:
            self.line = number
            yield line
