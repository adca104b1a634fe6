"""What an agent writes into its run folder as it goes."""

import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from raycmax.common.arrays import Array
from raycmax.common.errors import ModelError
from raycmax.common.extras import missing_extra
from raycmax.driver.records import Repetition, StepRecord
from raycmax.driver.settings import DriverSettings
from raycmax.driver.storage.checkpoint import write_checkpoint
from raycmax.driver.storage.floor_file import Floor, write_floor
from raycmax.driver.storage.picture_file import PICTURE, picture_from, write_picture
from raycmax.driver.storage.placing import Placing
from raycmax.driver.storage.replay_writer import Moment, ReplayWriter
from raycmax.driver.storage.run_folder import CHECKPOINT, RunFolder
from raycmax.driver.storage.scenery_file import SCENERY, write_scenery
from raycmax.planner.model.members import Members
from raycmax.planner.model.scenery import Scenery

_log = logging.getLogger(__name__)


def require_tensorboard() -> Any:
    try:
        from tensorboard.summary import Writer
    except ImportError:
        raise missing_extra("tensorboard = true needs TensorBoard", "tensorboard") from None
    return Writer


class Recorder:
    def __init__(self, folder: RunFolder, settings: DriverSettings, model: Any) -> None:
        self.folder, self.settings = folder, settings
        self.replay = ReplayWriter(folder.replay)
        self.describe_model(model)
        self._warned_of_picture = False
        self._saved_at = time.monotonic()
        self._board = (
            require_tensorboard()(str(folder.path / "tensorboard")) if settings.tensorboard else None
        )

    def describe_model(self, model: Any) -> None:
        scenery = write_map(self.folder.path, model)
        self.placing = Placing(Members.of(model).workspace, scenery.body if scenery else None)

    def frame(self, step: int, repetition: int, moment: Callable[[], Moment | None]) -> None:
        """What the agent has in mind before a step, or at the end of a repetition."""
        self.replay.note(step, repetition, moment, self.placing.workspace)

    def step(self, index: int, record: StepRecord) -> None:
        self.folder.steps.append(record)
        self._plot(index, {f"loss/{name}": loss for name, loss in record.losses.items()})

    def repetition(self, index: int, record: Repetition) -> None:
        self.folder.repetitions.append(record, undo_on=BaseException)  # or the next call would log it again
        names = ("cost", "steps", "discrepancies", "collisions", "expansions", "seconds")
        self._plot(index, {f"repetition/{name}": record[name] for name in names if record[name] is not None})

    def _plot(self, index: int, scalars: dict[str, float]) -> None:
        if self._board is not None:
            for tag, value in scalars.items():
                self._board.add_scalar(tag, value, index)

    @property
    def checkpoint_is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= self.settings.checkpoint_seconds

    def checkpoint(self, content: dict[str, Any]) -> None:
        self._saved_at = time.monotonic()
        write_checkpoint(self.folder.path / CHECKPOINT, content)

    def picture(self, learned: Callable[[], Mapping[str, Array]]) -> None:
        try:
            if arrays := learned():
                write_picture(self.folder.path, picture_from(arrays))
            else:  # it may have been forgotten
                (self.folder.path / PICTURE).unlink(missing_ok=True)
        except Exception as error:  # a picture is not worth the run
            if not self._warned_of_picture:
                _log.warning(
                    "the picture of what was learned failed, so the report's may be old or missing: %s", error
                )
            self._warned_of_picture = True

    def close(self) -> None:
        if self._board is not None:
            self._board.close()
        self.folder.close()


def write_map(folder: Path, model: Any) -> Scenery | None:
    """What reports and masks draw on."""
    write_floor(folder, Floor.of_model(model))
    if scenery := _scenery_of(model):
        write_scenery(folder, scenery, in_workspace=callable(Members.of(model).workspace))
    else:  # the model of a resumed run may have had one before it was edited
        (folder / SCENERY).unlink(missing_ok=True)
    return scenery


def _scenery_of(model: Any) -> Scenery | None:
    if not callable(Members.of(model).scenery):
        return None
    try:
        scenery = model.scenery()
        if not isinstance(scenery, Scenery):
            raise ModelError(f"it must return a raycmax.Scenery, not a {type(scenery).__name__}")
    except Exception as error:
        _log.warning("model.scenery failed, so the report will draw none: %s", error)
        return None
    return scenery
