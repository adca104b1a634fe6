"""JSON Lines files in which a record is on disk when `append` returns."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from raycmax.common.files import cannot_write, plain
from raycmax.common.text import file_error, unreadable

Record = TypeVar("Record")


def read_journal(path: Path, kind: type[Record]) -> Iterator[Record]:
    """The records. A last line that stops short of its JSON's end was torn by a crash, and is left out."""
    return (record for _, record in read_numbered_journal(path, kind))


def read_numbered_journal(path: Path, kind: type[Record]) -> Iterator[tuple[int, Record]]:
    """The same, with their line numbers."""
    adapter = TypeAdapter(kind)
    try:
        with path.open("rb") as file:
            lines = (line for piece in file for line in piece.splitlines(keepends=True))
            for number, line in enumerate(lines, start=1):
                if line.strip() and not _is_torn(line):
                    yield number, _parse(adapter, line, path, number)
    except OSError as error:
        raise unreadable(path, error) from None


def _is_torn(line: bytes) -> bool:
    """An editor may drop the last line end of a file that is whole."""
    if line.endswith((b"\n", b"\r")):
        return False
    try:
        json.loads(line)
    except ValueError:
        return True
    return False


def _parse(adapter: TypeAdapter[Record], line: bytes, path: Path, number: int) -> Record:
    try:
        return adapter.validate_json(line.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        fault = error.errors()[0]
        cause = " ".join([*map(str, fault["loc"][:1]), fault["msg"]])
        raise file_error(path, number, f"the record is damaged ({cause})") from None


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None

    def append(self, record: Any, undo_on: type[BaseException] = OSError) -> None:
        """The file is left as it was if `undo_on` is raised meanwhile."""
        entries = {field.name: getattr(record, field.name) for field in fields(record)}
        self.append_line(json.dumps(entries, default=plain).encode(), undo_on)

    def append_line(self, line: bytes, undo_on: type[BaseException] = OSError, sync: bool = True) -> int:
        """Without `sync`, the line outlasts a crash of the process, but perhaps not one of the machine.

        Returns the size that the file had.
        """
        line += b"\n"
        try:
            descriptor = self._descriptor = self._descriptor or self._open()
            size = os.fstat(descriptor).st_size
            try:
                while line:
                    line = line[os.write(descriptor, line) :]
                if sync:
                    os.fsync(descriptor)
            except undo_on:
                os.ftruncate(descriptor, size)
                raise
        except OSError as error:
            self.close()
            raise cannot_write(self.path, error) from None
        return size

    def _open(self) -> int:
        """For appending, with a torn last line cut off."""
        with self.path.open("a+b") as file:
            start, last = file.seek(0, os.SEEK_END), b""
            while start and len(last.splitlines()) < 2:
                file.seek(start := max(0, start - 4096))
                last = file.read()
            last = b"".join(last.splitlines(keepends=True)[-1:])
            if _is_torn(last):
                file.truncate(file.tell() - len(last))
            elif not last.endswith(b"\n"):
                file.write(b"\n")
        return os.open(self.path, os.O_WRONLY | os.O_APPEND)

    def close(self) -> None:
        if self._descriptor is not None:
            with suppress(OSError):
                os.close(self._descriptor)
            self._descriptor = None
