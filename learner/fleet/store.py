"""The central learner's one file, an SQLite database. docs/fleets.md describes its tables."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from raycmax.common.errors import StorageError
from raycmax.common.text import file_error
from raycmax.learner.fleet.messages import Ground, Kind

STORE = "fleet.sqlite"
_TABLES = """
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value);
CREATE TABLE IF NOT EXISTS robots (robot INTEGER PRIMARY KEY, name TEXT, life TEXT, received DEFAULT 0,
    forgotten DEFAULT 0, steps DEFAULT 0, arrivals DEFAULT 0, collisions DEFAULT 0, falls DEFAULT 0);
CREATE TABLE IF NOT EXISTS steps (robot, step, data, PRIMARY KEY (robot, step));
CREATE TABLE IF NOT EXISTS news (version INTEGER PRIMARY KEY AUTOINCREMENT, kind, key, robot, outcome, data,
    UNIQUE (kind, key));
CREATE TABLE IF NOT EXISTS tracks (east, north, cell, name, other, x0, y0, z0, x1, y1, z1,
    PRIMARY KEY (east, north, cell)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS marks (sensed, east, north, cell, name, robot, step, place, fell, standing, data,
    PRIMARY KEY (sensed, east, north, cell, name)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS marks_by_cell ON marks (cell);
CREATE TABLE IF NOT EXISTS meetings (other, kind, robot, key, x, y, z, data,
    PRIMARY KEY (other, kind, robot, key)) WITHOUT ROWID;
"""


class Store:
    """Whatever a `transaction` has written is on disk when that ends. One thread at a time may use it."""

    def __init__(self, path: Path | None, writing: bool = True) -> None:
        """Without a path it lies in a temporary file, and ends with this object."""
        self.path, self._writing = path or Path(STORE), writing
        try:
            name = f"{path.resolve().as_uri()}?mode={'rwc' if writing else 'ro'}" if path else ""
            self._base = sqlite3.connect(name, uri=True, check_same_thread=False)
            if writing:
                self._base.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; {_TABLES}")
            self.ground = self._read_ground()
        except (sqlite3.Error, StorageError, json.JSONDecodeError, TypeError) as error:
            raise file_error(self.path, None, f"it is damaged, or cannot be opened ({error})") from None

    def __call__(self, statement: str, *values: Any) -> list[Any]:
        try:
            return self._base.execute(statement, values).fetchall()
        except sqlite3.OperationalError as error:
            raise StorageError(f"{self.path}: {error}") from None
        except sqlite3.DatabaseError as error:
            raise file_error(self.path, None, f"it is damaged ({error})") from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        ground = self.ground
        try:
            with self._base:
                yield
        except BaseException as error:
            self.ground = ground
            if isinstance(error, sqlite3.Error):
                raise StorageError(f"{self.path}: {error}") from None
            raise

    def fact(self, name: str) -> Any:
        return next((value for (value,) in self("SELECT value FROM facts WHERE name = ?", name)), None)

    def note(self, name: str, value: Any) -> None:
        self("REPLACE INTO facts VALUES (?, ?)", name, value)

    def settle(self, ground: Ground) -> None:
        first = ground.first
        self.note("ground", json.dumps([first.tolist(), first.dtype.name, *ground[1:]]))
        self.ground = ground

    def _read_ground(self) -> Ground | None:
        if not (stored := self.fact("ground")):
            return None
        first, kind, *rest = json.loads(stored)
        return Ground(np.array(first, kind), *rest)

    def publish(self, kind: Kind, key: int, robot: int, data: bytes = b"", outcome: int = 0) -> None:
        """In place of any earlier news of this kind and key."""
        statement = "REPLACE INTO news (kind, key, robot, outcome, data) VALUES (?, ?, ?, ?, ?)"
        self(statement, int(kind), key, robot, outcome, data)

    def retract(self, kind: Kind, key: int) -> None:
        self("DELETE FROM news WHERE kind = ? AND key = ?", int(kind), key)

    def close(self) -> None:
        with closing(self._base):
            if self._writing:  # so that the file stands alone, and can be read where nothing may be written
                with suppress(sqlite3.Error):  # someone is reading it
                    self._base.execute("PRAGMA journal_mode = DELETE")
