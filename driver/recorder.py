"""What an agent writes into its run folder as it goes."""

import time
from typing import Any

from raycmax.driver.checkpoint import write_checkpoint
from raycmax.driver.records import Repetition, StepRecord
from raycmax.driver.run_folder import CHECKPOINT, RunFolder
from raycmax.driver.settings import DriverSettings
from raycmax.planner.errors import InputError


def require_tensorboard() -> Any:
    try:
        from tensorboard.summary import Writer
    except ImportError:
        raise InputError('tensorboard = true needs an extra: pip install ".[tensorboard]"') from None
    return Writer


class Recorder:
    def __init__(self, folder: RunFolder, settings: DriverSettings) -> None:
        self.folder, self.settings = folder, settings
        self._saved_at = time.monotonic()
        self._board = (
            require_tensorboard()(str(folder.path / "tensorboard")) if settings.tensorboard else None
        )

    def step(self, index: int, record: StepRecord) -> None:
        self.folder.steps.append(record)
        self._plot(index, {f"loss/{name}": loss for name, loss in record.losses.items()})

    def repetition(self, index: int, record: Repetition) -> None:
        self.folder.repetitions.append(record)
        names = ("cost", "steps", "discrepancies", "expansions", "seconds")
        self._plot(index, {f"repetition/{name}": record[name] for name in names})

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

    def close(self) -> None:
        if self._board is not None:
            self._board.close()
        self.folder.close()
