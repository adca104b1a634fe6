"""Opens a ROS 1 or ROS 2 bag, finds its topics and reads their messages."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from raycmax.common.errors import InputError
from raycmax.common.extras import missing_extra
from raycmax.common.text import StrPath, file_error

_SUFFIXES = (".bag", ".db3", ".mcap")


class Bag:
    """A ROS 1 .bag, a ROS 2 bag's folder, or one of its .db3 or .mcap files."""

    def __init__(self, path: StrPath) -> None:
        try:
            from rosbags.highlevel import AnyReader
            from rosbags.typesys import Stores, get_typestore
        except ImportError:
            raise missing_extra("reading a bag needs the rosbags library", "ros") from None
        self.path = _located(Path(path))
        with self._reading():
            # Before Iron, a bag did not hold its message definitions.
            self._reader = AnyReader([self.path], default_typestore=get_typestore(Stores.ROS2_HUMBLE))
            self._reader.open()
        self.types = {each.topic: each.msgtype for each in self._reader.connections if each.msgcount}
        """By topic, of those that have messages."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._reader.close()

    def error(self, cause: str) -> InputError:
        return file_error(self.path, None, cause)

    def topics_of(self, kinds: Collection[str]) -> list[str]:
        """`kinds` are types without their package, such as LaserScan."""
        return sorted(topic for topic in self.types if self.kind(topic) in kinds)

    def kind(self, topic: str) -> str:
        return str(self.types[topic]).rpartition("/")[2]

    def choose(self, kinds: Collection[str], named: str | None, setting: str) -> str | None:
        """The topic that is named, or else the only one of these kinds; None if there is none."""
        if named is None:
            if len(found := self.topics_of(kinds)) > 1:
                choices = ", ".join(found)
                raise self.error(f"it has several topics of {setting}: {choices}; name one with --{setting}")
            return found[0] if found else None
        topic = next((each for each in self.types if each.lstrip("/") == named.lstrip("/")), None)
        if topic is None:
            raise self.error(f"it has no messages on {named}; {self.contents()}")
        if self.kind(topic) not in kinds:
            raise self.error(f"{topic} holds {self.kind(topic)}, but {setting} needs {' or '.join(kinds)}")
        return topic

    def contents(self) -> str:
        """For messages."""
        listed = ", ".join(f"{topic} ({self.kind(topic)})" for topic in sorted(self.types))
        return f"its topics are {listed}" if listed else "it is empty"

    def messages(self, topic: str) -> Iterator[tuple[float, Any]]:
        """Each with the time in seconds at which it was recorded."""
        connections = [each for each in self._reader.connections if each.topic == topic]
        count = 0
        with self._reading(f" on {topic}"):
            for connection, nanoseconds, raw in self._reader.messages(connections):
                count += 1
                yield nanoseconds / 1e9, self._reader.deserialize(raw, connection.msgtype)
        if count < (listed := sum(each.msgcount for each in connections)):
            raise self.error(f"it is damaged: {topic} has {count} of the {listed} messages that it lists")

    @contextmanager
    def _reading(self, where: str = "") -> Iterator[None]:
        try:
            yield
        except Exception as error:  # damage surfaces as the error of whichever decoder meets it
            cause = str(error).strip() or type(error).__name__
            advice = "if the recording was cut short, try `rosbag reindex` or `ros2 bag reindex`"
            raise self.error(f"it is damaged{where}, or no bag ({cause:.200}); {advice}") from None


def stamp_of(header: Any, recorded: float) -> float:
    """When a message was measured, in seconds. Some drivers leave the stamp at 0."""
    return (
        float(header.stamp.sec + header.stamp.nanosec / 1e9)
        if header.stamp.sec or header.stamp.nanosec
        else recorded
    )


def frame_name(name: str) -> str:
    """ROS 1 allowed a slash in front."""
    return name.lstrip("/")


def _located(path: Path) -> Path:
    if not path.exists():
        raise file_error(path, None, "there is no such file or folder")
    if path.name == "metadata.yaml":
        return path.parent
    if path.is_dir() and not (path / "metadata.yaml").exists():
        raise file_error(path, None, "it has no metadata.yaml; name a .db3, .mcap or .bag file instead")
    if path.is_file() and path.suffix not in _SUFFIXES:
        raise file_error(path, None, f"a bag is a ROS 2 bag's folder, or ends in {' or '.join(_SUFFIXES)}")
    return path
