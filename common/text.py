"""Turns a user's file into text, and names the place of a fault in it."""

import os
from pathlib import Path

from raycmax.common.errors import InputError

StrPath = str | os.PathLike[str]

_MAX_KIBIBYTES = 80 << 10  # the largest map that is allowed takes 64 MiB
_LONGEST_QUOTE = 2000
_ODD_SPACES = [letter for letter in map(chr, range(0x3001)) if letter.isspace() and letter not in " \t\n"]


def file_error(path: StrPath, line: int | None, cause: str) -> InputError:
    """The error for a fault in a file. Lines count from 1."""
    place = shortened(str(path)) + ("" if line is None else f", line {line}")
    return InputError(f"{place}: {shortened(cause)}")


def shortened(text: str, most: int = _LONGEST_QUOTE) -> str:
    """Without its middle, if it is too long for a message."""
    return text if len(text) <= most else f"{text[: most // 2]}...{text[-most // 2 :]}"


def unreadable(path: StrPath, error: OSError) -> InputError:
    """The error for a file that the system would not open."""
    if isinstance(error, FileNotFoundError):
        return file_error(path, None, "there is no such file")
    if isinstance(error, IsADirectoryError):
        return file_error(path, None, "this is a folder, not a file")
    return file_error(path, None, f"cannot be read: {error.strerror or error}")


def read_text(path: StrPath, kibibytes: int = _MAX_KIBIBYTES) -> str:
    """A UTF-8 file's text without a byte-order mark, and with "\\n" for every kind of line end."""
    limit, size = kibibytes << 10, f"{kibibytes} KiB" if kibibytes % 1024 else f"{kibibytes >> 10} MiB"
    too_large = file_error(path, None, f"the file is larger than the limit of {size}")
    if "\0" in str(path):
        raise InputError(f"{str(path)!r} is not a file name")
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            # A pipe has no size to check beforehand.
            if os.fstat(file.fileno()).st_size > limit or len(text := file.read(limit + 1)) > limit:
                raise too_large
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeDecodeError as error:
        raise _not_text(path, error.object.count(b"\n", 0, error.start) + 1) from None
    if "\0" in text:
        raise _not_text(path, line_at(text, text.index("\0")))
    return text


def with_plain_spaces(text: str) -> str:
    """All white space but tabs and line ends as " "."""
    for space in _ODD_SPACES:
        text = text.replace(space, " ")
    return text


def line_at(text: str, place: int) -> int:
    return text.count("\n", 0, place) + 1


def odd_space_hint(text: str) -> str:
    """The end of a syntax error's message, for text pasted from a web page, where the cause is invisible."""
    if (place := text.find("\N{NO-BREAK SPACE}")) < 0:
        return ""
    return f"; line {line_at(text, place)} has a no-break space, which does not count as a space"


def _not_text(path: StrPath, line: int) -> InputError:
    return file_error(path, line, "this is not UTF-8 text; if it is a text file, save it as UTF-8")
