"""Opens a ROS 1 or ROS 2 bag, finds its topics and reads their messages."""

import shutil
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

import yaml

from raycmax.common.errors import InputError
from raycmax.common.extras import missing_extra
from raycmax.common.text import StrPath, file_error, read_text

if TYPE_CHECKING:
    from raycmax.driver.ros.containers import Container

_METADATA = "metadata.yaml"
_ZSTD_FRAME = b"\x28\xb5\x2f\xfd"
"""No message in CDR begins so. Only the folder's metadata says whether they are compressed."""
RESTART = 1e10
"""Seconds that are added to a topic's times of receipt each time that they go back, as simulated ones may."""


def require_ros_libraries(purpose: str) -> None:
    try:
        import_module("mcap.reader"), import_module("rosbags.typesys")
    except ImportError:
        raise missing_extra(f"{purpose} needs the rosbags and mcap libraries", "ros") from None


class Bag:
    """A ROS 1 .bag, a ROS 2 bag's folder, or one of its .db3 or .mcap files."""

    def __init__(self, path: StrPath) -> None:
        require_ros_libraries("reading a bag")
        self.path, self._closing = _located(Path(path)), ExitStack()
        self._listed: Counter[str] = Counter()
        with self._reading(f" in {_METADATA}"):
            files = self._files_listed() if self.path.is_dir() else [self.path]
        with self._reading():
            self._containers = [self._container(file) for file in files]
            self.types = {topic: kind for each in self._containers for topic, kind in each.types().items()}
            """By topic, of those that have messages."""
        self._decode = _decoder(ros1=files[0].suffix == ".bag" if files else False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._closing.close()

    def _files_listed(self) -> list[Path]:
        """Their endings say how they are stored: a reindex leaves that entry empty."""
        notes = yaml.safe_load(read_text(self.path / _METADATA))["rosbag2_bagfile_information"]
        for entry in notes.get("topics_with_message_count") or ():
            self._listed[entry["topic_metadata"]["name"]] += int(entry["message_count"])
        return [self.path / PureWindowsPath(name).name for name in notes["relative_file_paths"]]

    def _container(self, file: Path) -> "Container":
        import zstandard

        from raycmax.driver.ros.containers import CONTAINERS

        if not file.is_file():
            raise self.error(f"its {_METADATA} lists {file.name}, which is missing")
        if file.suffix == ".zstd":
            packed, file = file, Path(self._closing.enter_context(TemporaryDirectory()), file.stem)
            with zstandard.open(packed) as source, file.open("wb") as target:
                shutil.copyfileobj(source, target)
        if file.suffix not in CONTAINERS:
            raise self.error(f"a bag is a ROS 2 bag's folder, or ends in {' or '.join(CONTAINERS)}")
        return CONTAINERS[file.suffix](file)

    def error(self, cause: str) -> InputError:
        return file_error(self.path, None, cause)

    def topics_of(self, kinds: Collection[str]) -> list[str]:
        """`kinds` are types without their package, such as LaserScan."""
        return sorted(topic for topic in self.types if self.kind(topic) in kinds)

    def kind(self, topic: str) -> str:
        return self.types[topic].rpartition("/")[2]

    def named(self, name: str, kinds: Collection[str], setting: str) -> str:
        topic = next((each for each in self.types if each.lstrip("/") == name.lstrip("/")), None)
        if topic is None:
            raise self.error(f"it has no messages on {name}; {self.contents()}")
        if self.kind(topic) not in kinds:
            raise self.error(f"{topic} holds {self.kind(topic)}, but {setting} needs {' or '.join(kinds)}")
        return topic

    def only(self, topics: list[str], setting: str) -> str | None:
        if len(topics) > 1:
            raise self.error(
                f"it has several topics of {setting}: {', '.join(topics)}; name one with --{setting}"
            )
        return topics[0] if topics else None

    def contents(self) -> str:
        """For messages."""
        listed = ", ".join(f"{topic} ({self.kind(topic)})" for topic in sorted(self.types))
        return f"its topics are {listed}" if listed else "it is empty"

    def messages(self, *topics: str) -> Iterator[tuple[str, float, Any]]:
        """Each with its topic, and the time in seconds at which it was received."""
        counts, latest, restarts = Counter[str](), dict[str, int](), Counter[str]()
        with self._reading(f" on {' or '.join(topics)}"):
            for container in self._containers if topics else ():
                for topic, received, raw in container.messages(topics):
                    counts[topic] += 1
                    restarts[topic] += received < latest.get(topic, received) - 1e9
                    latest[topic] = received
                    yield (
                        topic,
                        received / 1e9 + RESTART * restarts[topic],
                        self._decode(raw, self.types[topic]),
                    )
        for topic in topics:
            if counts[topic] < (listed := self._listed[topic]):
                raise self.error(
                    f"it is damaged: {topic} has {counts[topic]} of the {listed} messages that it lists"
                )

    @contextmanager
    def _reading(self, where: str = "") -> Iterator[None]:
        try:
            yield
        except Exception as error:  # damage surfaces as the error of whichever decoder meets it
            self._closing.close()
            if isinstance(error, InputError):
                raise
            if isinstance(error, PermissionError):
                raise self.error(f"it cannot be read: {error.strerror}") from None
            cause = " ".join(str(error).split()) or type(error).__name__
            advice = (
                "if the recording was cut short, try `rosbag reindex`, `ros2 bag reindex` or `mcap recover`"
            )
            raise self.error(f"it is damaged{where}, or no bag ({cause:.200}); {advice}") from None


@cache
def _decoder(ros1: bool) -> Any:
    """A function from a message's bytes and its type to the message."""
    import zstandard
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    if ros1:
        for name in ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"):
            store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
        return store.deserialize_ros1
    return lambda raw, kind: store.deserialize_cdr(
        zstandard.ZstdDecompressor().decompressobj().decompress(raw) if raw.startswith(_ZSTD_FRAME) else raw,
        kind,
    )


def stamp_of(header: Any) -> float:
    """When a message was measured, in seconds. Some drivers leave it at 0."""
    return float(header.stamp.sec + header.stamp.nanosec / 1e9)


def frame_name(name: str) -> str:
    """ROS 1 allowed a slash in front."""
    return name.lstrip("/")


def _located(path: Path) -> Path:
    if not path.exists():
        raise file_error(path, None, "there is no such file or folder")
    if path.name == _METADATA:
        return path.parent
    if path.is_dir() and not (path / _METADATA).exists():
        raise file_error(path, None, f"it has no {_METADATA}; name a .db3, .mcap or .bag file instead")
    return path
