"""The three kinds of file that hold a bag's messages. None of them reads a message's definition.

Recorders write definitions that are empty or of an unknown encoding, and the few types that are read here are
the same in every distribution.
"""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Protocol

from mcap.reader import SeekingReader
from mcap.records import Channel, Message, Schema
from mcap.stream_reader import StreamReader
from rosbags import rosbag1

Raw = tuple[str, int, bytes]
"""A message's topic, the nanoseconds at which it was received, and its bytes."""


class Container(Protocol):
    def types(self) -> dict[str, str]:
        """By topic, of those that have messages."""

    def messages(self, topics: Collection[str]) -> Iterator[Raw]:
        """In the order in which they were written, where the file keeps that."""


class Ros1Bag:
    def __init__(self, path: Path) -> None:
        self._path = path

    def types(self) -> dict[str, str]:
        with rosbag1.Reader(self._path) as reader:
            return {each.topic: each.msgtype for each in reader.connections if each.msgcount}

    def messages(self, topics: Collection[str]) -> Iterator[Raw]:
        with rosbag1.Reader(self._path) as reader:
            wanted = [each for each in reader.connections if each.topic in topics]
            for connection, received, raw in reader.messages(wanted) if wanted else ():
                yield connection.topic, received, raw


class SqliteFile:
    def __init__(self, path: Path) -> None:
        # An immutable file needs no lock on a read-only disk, but its write-ahead log would be overlooked.
        logged = path.with_name(f"{path.name}-wal").exists()
        self._uri = f"{path.absolute().as_uri()}?{'mode=ro' if logged else 'immutable=1'}"

    def types(self) -> dict[str, str]:
        with closing(sqlite3.connect(self._uri, uri=True)) as database:
            query = "SELECT name, type FROM topics WHERE id IN (SELECT DISTINCT topic_id FROM messages)"
            return dict(database.execute(query))

    def messages(self, topics: Collection[str]) -> Iterator[Raw]:
        with closing(sqlite3.connect(self._uri, uri=True)) as database:
            names = {
                key: name for key, name in database.execute("SELECT id, name FROM topics") if name in topics
            }
            query = "SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({}) ORDER BY id"
            for key, received, raw in database.execute(query.format(",".join("?" * len(names))), list(names)):
                yield names[key], received, raw


class McapFile:
    def __init__(self, path: Path) -> None:
        self._path = path

    def types(self) -> dict[str, str]:
        with self._path.open("rb") as file:
            summary = SeekingReader(file).get_summary()
        if summary and summary.statistics and summary.channels and summary.schemas:
            schemas, channels, counts = (
                summary.schemas,
                summary.channels,
                summary.statistics.channel_message_counts,
            )
        else:
            schemas, channels = {}, {}
            counts = Counter(message.channel_id for message in self._stream(schemas, channels))
        return {
            each.topic: schemas[each.schema_id].name if each.schema_id in schemas else "unknown"
            for each in channels.values()
            if counts.get(each.id)
        }

    def messages(self, topics: Collection[str]) -> Iterator[Raw]:
        channels: dict[int, Channel] = {}
        for message in self._stream({}, channels):
            if (topic := channels[message.channel_id].topic) in topics:
                yield topic, message.log_time, message.data

    def _stream(self, schemas: dict[int, Schema], channels: dict[int, Channel]) -> Iterator[Message]:
        """Fills in the two on its way. For this order, the indexed reader would hold every message."""
        with self._path.open("rb") as file:
            for record in StreamReader(file, validate_crcs=True).records:
                if isinstance(record, Message):
                    yield record
                elif isinstance(record, Channel):
                    channels[record.id] = record
                elif isinstance(record, Schema):
                    schemas[record.id] = record


CONTAINERS: dict[str, type[Ros1Bag | SqliteFile | McapFile]] = {
    ".bag": Ros1Bag,
    ".db3": SqliteFile,
    ".mcap": McapFile,
}
