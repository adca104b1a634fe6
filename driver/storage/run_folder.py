"""A run's folder. docs/runs.md describes its files."""

import json
import math
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote

from raycmax.common.errors import InputError
from raycmax.common.files import cannot_write, write_json
from raycmax.common.text import StrPath, file_error, read_text
from raycmax.driver.records import Repetition, StepRecord
from raycmax.driver.storage.checkpoint import FORMAT, check_format
from raycmax.driver.storage.floor_file import FLOOR
from raycmax.driver.storage.former_names import update_names
from raycmax.driver.storage.journal import Journal, read_journal
from raycmax.driver.storage.lock import LOCK, lock_folder
from raycmax.driver.storage.picture_file import PICTURE
from raycmax.driver.storage.replay_file import REPLAY
from raycmax.driver.storage.scenery_file import SCENERY
from raycmax.driver.storage.sensings import SENSED
from raycmax.learner.fleet.store import STORE

HEADER, STEPS, REPETITIONS, CHECKPOINT = "run.json", "steps.jsonl", "repetitions.jsonl", "checkpoint.npz"
PROGRESS, RESULT = "progress.jsonl", "result.json"
"""Of a policy learner's training."""
ROBOTS = "robots"
"""Of a fleet's folder."""
_OWN_FILES = (
    STORE,
    HEADER,
    STEPS,
    REPETITIONS,
    CHECKPOINT,
    PROGRESS,
    RESULT,
    SENSED,
    REPLAY,
    SCENERY,
    FLOOR,
    PICTURE,
    LOCK,
)
_LIBRARIES = ("raycmax", "numpy", "numba", "scipy", "torch", "ray", "gymnasium", "mujoco")


def holds_run(path: Path) -> bool:
    return (path / HEADER).is_file()


def require_no_run_file(path: Path) -> None:
    """Refuse to write where a run keeps its records."""
    if path.name.lower() in _OWN_FILES and holds_run(path.parent):
        raise file_error(path, None, "this file belongs to the run in that folder; choose another name")


def holds_training(path: Path) -> bool:
    return "training" in read_header(path, training=None)


def holds_fleet(path: Path) -> bool:
    return holds_run(path) and "fleet" in read_header(path, training=None, fleet=True)


def folder_of(fleet: Path, robot: str) -> Path:
    """No name leads out of the fleet's folder."""
    return fleet / ROBOTS / quote(robot, safe="").replace(".", "%2E")


def read_header(folder: Path, training: bool | None = False, fleet: bool = False) -> dict[str, Any]:
    """`training` says whether a policy learner's folder is wanted or a planner's. None takes either.

    With `fleet`, a whole fleet's will do too.
    """
    if not holds_run(folder):
        cause = f"it has no {HEADER}" if folder.is_dir() else "there is no such folder"
        raise file_error(folder, None, f"not a run folder: {cause}")
    path = folder / HEADER
    try:
        header: dict[str, Any] = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise file_error(path, error.lineno, f"it is damaged ({error.msg})") from None
    check_format(path, header)
    update_names(header)
    if "fleet" in header and not fleet:
        raise file_error(folder, None, f"it holds a fleet, whose robots' own runs are in {ROBOTS}/")
    if training is not None and training != ("training" in header):
        kinds = "a planner's run", "a learner's training"
        raise file_error(folder, None, f"it holds {kinds[not training]}, not {kinds[training]}")
    needed: dict[str, type] = (
        {"agent": str, "settings": dict} if "fingerprint" in header else {"experiment": dict}
    )
    needed |= {"fingerprint": dict} if "training" in header else {}
    needed |= {
        name: kind
        for name, kind in (("loop", dict), ("first_action", int), ("fleet", dict), ("life", str))
        if name in header
    }
    for name, kind in needed.items():
        if not isinstance(header.get(name), kind):
            fault = "cannot be read" if name in header else "is missing"
            raise file_error(path, None, f"it is damaged: the entry {name!r} {fault}")
    return header


def read_steps(folder: Path) -> Iterator[StepRecord]:
    """Each could have followed those before it: its points have their sizes, and no repetition comes back."""
    sizes: dict[str, int] = {}
    repetition = 0
    for number, record in enumerate(read_journal(folder / STEPS, StepRecord), start=1):
        points = {
            "state": [record.state, record.next_state, record.predicted, *(record.matched or ())],
            "goal": [] if record.goal is None else [record.goal],
            "position": record.workspace or [],
        }
        alike = all(
            0 < len(one) == sizes.setdefault(kind, len(one)) for kind in points for one in points[kind]
        )
        controls = len(record.action) if isinstance(record.action, list) else -1
        alike &= 0 != controls == sizes.setdefault("control", controls)
        whole = len(record.matched or ()) in (0, 2) and len(points["position"]) in (0, 3)
        whole &= not record.body or _are_two_lines(record.body)
        if not (alike and whole and record.repetition >= repetition):
            raise file_error(folder / STEPS, number, "the record is damaged (it does not fit the others)")
        repetition = record.repetition
        yield record


def _are_two_lines(lines: list[list[list[float]]]) -> bool:
    sizes = {(len(line), len(point)) for line in lines for point in line}
    finite = all(math.isfinite(number) for line in lines for point in line for number in point)
    return len(lines) == 2 and all(lines) and len(sizes) == 1 and finite


class RunFolder:
    """Held by one process at a time."""

    def __init__(self, path: Path, new: bool, training: bool = False, fleet: bool = False) -> None:
        self.path = path.resolve()
        self.steps, self.repetitions = Journal(self.path / STEPS), Journal(self.path / REPETITIONS)
        self.progress = Journal(self.path / PROGRESS)
        self.sensed, self.replay = Journal(self.path / SENSED), Journal(self.path / REPLAY)
        """Made by their first records."""
        self._journals = (self.progress,) if training else () if fleet else (self.steps, self.repetitions)
        self.header: dict[str, Any] = {} if new else read_header(path, training, fleet)
        if fleet and not (new or "fleet" in self.header):
            raise file_error(path, None, "it holds one robot's run, not a fleet; choose another folder")
        if path.exists() and not path.is_dir():
            raise file_error(path, None, "this is a file, so it cannot be a run's folder")
        self._lock = lock_folder(path)
        if new and _is_taken(path):
            self._lock.release()
            raise file_error(path, None, "it holds a run already; choose another folder, or resume that run")
        for partial in path.glob(".*.partial"):
            partial.unlink()

    @property
    def started(self) -> bool:
        """Whether an agent has written here. Before that, the header only says what is to be run."""
        return "fingerprint" in self.header

    def describe(self, **entries: Any) -> None:
        """Add to the header. The first call makes the folder a run's.

        It comes before any other writing, so an earlier version refuses the whole folder from then on.
        """
        if not self.header:
            try:
                for journal in self._journals:
                    journal.path.touch()
            except OSError as error:
                raise cannot_write(self.path, error) from None
        created = datetime.now(UTC).isoformat(timespec="seconds")
        header = (
            self.header or {"format": FORMAT, "created": created, "versions": library_versions()}
        ) | entries
        header["format"] = FORMAT
        if header != self.header:
            write_json(self.path / HEADER, header)
            self.header = header

    def count_steps(self) -> int:
        return sum(1 for _ in read_journal(self.steps.path, StepRecord))

    def count_repetitions(self) -> int:
        return sum(1 for _ in read_journal(self.repetitions.path, Repetition))

    def close(self) -> None:
        for journal in (*self._journals, self.sensed, self.replay):
            journal.close()
        self._lock.release()


def open_folder(
    out: StrPath | None, resume: bool, training: bool = False
) -> AbstractContextManager[RunFolder | None]:
    """A new folder, or with `resume` the one that is there if there is one; None without `out`."""
    if out is None:
        if resume:
            raise InputError(f"resume needs out, the folder of the {'training' if training else 'run'}")
        return nullcontext()
    return closing(RunFolder(Path(out), not (resume and holds_run(Path(out))), training))


def _is_taken(path: Path) -> bool:
    if any(
        (path / name).exists() and (path / name).stat().st_size
        for name in (STEPS, REPETITIONS, SENSED, CHECKPOINT)
    ):
        return True
    try:
        return holds_run(path) and "fingerprint" in read_header(path)
    except InputError:
        return True


@cache
def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        for found in metadata.distributions(name=name):
            versions.setdefault(name, found.version)
    return versions
