"""What an agent has done so far: counted in memory, and written to its run folder if it has one."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict
from typing import Any

from raycmax.common.arrays import Array
from raycmax.driver.records import Repetition, StepRecord, Tally
from raycmax.driver.storage.recorder import Recorder
from raycmax.driver.storage.replay_writer import Moment
from raycmax.driver.storage.sensings import Sensing
from raycmax.planner.experience.step import Outcome


class Ledger:
    """A record is on disk before the agent learns from it, so the logs never lag behind a checkpoint."""

    def __init__(
        self,
        knowledge: Callable[[], dict[str, Any]],
        picture: Callable[[], Mapping[str, Array]] = dict,
        moment: Callable[[], Moment | None] = lambda: None,
    ) -> None:
        self.knowledge, self.picture, self.moment = knowledge, picture, moment
        self.repetitions: list[Repetition] = []
        self.tally = Tally()
        self.steps = 0
        self.recorder: Recorder | None = None
        self.sound = True
        """False after a call that was cut short. The logs and the last checkpoint are then the truth."""
        self._started: float | None = None

    def write_to(self, recorder: Recorder) -> None:
        self.recorder = recorder
        for index in range(recorder.folder.count_repetitions(), len(self.repetitions)):  # see `ending`
            recorder.repetition(index, self.repetitions[index])

    @contextmanager
    def timing(self, timer: str | None) -> Iterator[None]:
        """Add the block's time to a field of the tally."""
        tally, began = self.tally, time.perf_counter()
        self._started = self._started or began
        try:
            yield
        except BaseException as error:
            self.sound &= isinstance(error, Exception)  # Ctrl-C may come at any line
            raise
        if timer:
            setattr(tally, timer, getattr(tally, timer) + time.perf_counter() - began)

    def log(self, index: int, record: StepRecord, again: bool) -> None:
        """Write step number `index`. `again`: an earlier call may have, which only the file can tell."""
        if self.recorder and not (again and self.recorder.folder.count_steps() > index):
            with self.recorder.replay.undoing():
                if again:  # the model may be what broke the step off
                    self.recorder.replay.pass_over(index, record.repetition)
                else:
                    self.recorder.frame(index, record.repetition, self.moment)
                self.recorder.step(index, record)

    def log_sensing(self, blocked: Array, free: Array, seen: bool = True) -> None:
        if self.recorder:
            record = Sensing(self.steps, len(self.repetitions), blocked.tolist(), free.tolist(), seen)
            self.recorder.folder.sensed.append(record)

    @contextmanager
    def stepping(self, index: int, record: StepRecord) -> Iterator[None]:
        """Around the learning from a logged step. It is counted once, however often that is begun."""
        self.sound = False
        if self.steps == index:
            self.steps += 1
            self.tally.steps += 1
            self.tally.cost += record.cost
            self.tally.discrepancies += record.discrepancy
            self.tally.expansions += record.expansions
            if self.tally.collisions is not None:
                self.tally.collisions += bool(record.collision)
        yield
        self.sound = True

    @contextmanager
    def ending(self, outcome: Outcome, optimal_cost: float | None) -> Iterator[Repetition]:
        """Around the end of a repetition.

        A search that got stuck has taught the agent something that no logged step would teach again, so
        that outcome alone goes into a checkpoint before it goes into the log.
        """
        seconds, index = time.perf_counter() - (self._started or time.perf_counter()), len(self.repetitions)
        repetition = Repetition(outcome, seconds=seconds, optimal_cost=optimal_cost, **asdict(self.tally))
        if self.recorder:
            with self.recorder.replay.undoing():
                self.recorder.frame(self.steps, index, self._moment_without_plan)
                if outcome != "stuck":
                    self.recorder.repetition(index, repetition)
        self.sound = False
        self.repetitions.append(repetition)
        self.tally, self._started = Tally(), None
        yield repetition
        self.sound = True
        try:
            self.checkpoint(force=outcome == "stuck")
        finally:
            if self.recorder and outcome == "stuck":
                self.recorder.repetition(index, repetition)

    def _moment_without_plan(self) -> Moment | None:
        return now._replace(plan=None) if (now := self.moment()) else None

    def checkpoint(self, force: bool = False) -> None:
        if self.recorder and self.sound and (force or self.recorder.checkpoint_is_due):
            self.recorder.checkpoint(self.state())
            self.recorder.picture(self.picture)

    def state(self) -> dict[str, Any]:
        repetitions = [asdict(repetition) for repetition in self.repetitions]
        return {
            "repetitions": repetitions,
            "tally": asdict(self.tally),
            "steps": self.steps,
            **self.knowledge(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.repetitions = [Repetition(**fields) for fields in state["repetitions"]]
        self.tally, self.steps = Tally(**state["tally"]), state["steps"]

    def close(self) -> None:
        if self.recorder:
            with closing(self.recorder):
                self.checkpoint(force=True)
