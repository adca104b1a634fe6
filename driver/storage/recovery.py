"""What an agent is brought back from: a checkpoint, and the records that were logged after it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from raycmax.common.errors import InputError
from raycmax.common.text import file_error
from raycmax.driver.agents import AGENTS, AgentChoice, make_strategy, name_of
from raycmax.driver.records import Repetition, StepRecord
from raycmax.driver.storage.checkpoint import read_checkpoint
from raycmax.driver.storage.journal import read_journal
from raycmax.driver.storage.model_change import controls_of, fingerprint_of, kind_of, other_model
from raycmax.driver.storage.run_folder import (
    CHECKPOINT,
    REPETITIONS,
    STEPS,
    holds_run,
    read_header,
    read_steps,
)
from raycmax.driver.storage.sensings import Sensing, read_sensings
from raycmax.workers.settings import WorkerSettings

STRUCTURAL = (
    "values",
    "hidden_layers",
    "dynamics_layers",
    "max_transitions",
    "rollouts_kept",
    "rollout_steps",
    "tolerance",
)
"""Settings that the saved state was built by."""


@dataclass(frozen=True)
class Stored:
    """A checkpoint file, or a run folder."""

    path: Path
    description: dict[str, Any]
    """The agent's name, its settings and its model's fingerprint."""
    checkpoint: dict[str, Any] | None
    has_logs: bool

    @classmethod
    def read(cls, path: Path) -> "Stored":
        if not holds_run(path):
            checkpoint = _read_agent(path / CHECKPOINT if path.is_dir() else path)
            return cls(path, checkpoint, checkpoint, False)
        header = read_header(path)
        if "fingerprint" not in header:
            raise file_error(path, None, "its run was stopped before it began, so it holds no agent")
        if not (path / CHECKPOINT).exists() and not header.get("inherited"):
            return cls(path, header, None, True)
        try:
            checkpoint = _read_agent(path / CHECKPOINT)
        except InputError as error:
            advice = "" if header.get("inherited") else "; move it away, and the run is rebuilt from its logs"
            raise InputError(f"{error}{advice}") from None
        return cls(path, {**header, "fingerprint": checkpoint["fingerprint"]}, checkpoint, True)

    def steps(self) -> Iterator[StepRecord]:
        return read_steps(self.path)

    def repetitions(self) -> list[Repetition]:
        return list(read_journal(self.path / REPETITIONS, Repetition))

    def strategy(self, given: AgentChoice | None) -> AgentChoice:
        saved = self.description["agent"]
        if given is None and saved not in AGENTS:
            raise file_error(self.path, None, f"it was saved by the strategy {saved}; pass that as the agent")
        if given is not None and saved.rpartition(":")[2] != (
            name := name_of(make_strategy(given)).rpartition(":")[2]
        ):
            raise file_error(self.path, None, f"it was saved by the agent {saved}, not by {name}")
        return saved if given is None else given

    def settings_with(self, changes: dict[str, Any]) -> dict[str, Any]:
        saved = self.description["settings"]
        for name in STRUCTURAL:
            if (
                name in changes
                and name in saved
                and np.ravel(changes[name]).tolist() != np.ravel(saved[name]).tolist()
            ):
                raise file_error(
                    self.path, None, f"it was saved with {name} = {saved[name]!r}, which cannot change"
                )
        if bool(saved.get("network")) != bool(changes.get("network")):  # no code is loaded on a file's say
            cause = (
                f"the network {saved['network']}; pass that"
                if saved.get("network")
                else "no network of yours"
            )
            raise file_error(self.path, None, f"it was saved with {cause}")
        for name in saved.keys() & {"model", "agent", "out"}:  # `Agent` would take it for its argument
            raise file_error(self.path, None, f"it is damaged: {name} is among its settings")
        # Only the caller starts processes or joins a cluster. One who names a cluster needs workers there.
        dropped = WorkerSettings.model_fields.keys() - ({"workers"} if changes.get("address") else set())
        return WorkerSettings.changed({name: saved[name] for name in saved.keys() - dropped}, changes)

    def require_kind(self, model: Any) -> None:
        """No edit of a model carries experience over from actions to controls, or to other controls."""
        if self.checkpoint and (core := self.checkpoint["core"]):
            columns = core["log"]["steps"].dtype.fields if self.checkpoint["format"] >= 3 else {}
            before = columns["control"][0].shape[0] if "control" in columns else 0
        elif first := next(self.steps(), None) if self.has_logs else None:
            before = len(first.action) if isinstance(first.action, list) else 0
        else:
            return
        if (now := controls_of(model)) != before:
            raise file_error(
                self.path,
                None,
                f"it was saved with a model that has {kind_of(before)}, but this one has {kind_of(now)}",
            )

    def require_model(self, model: Any) -> None:
        if self.description["fingerprint"] != fingerprint_of(model):
            raise other_model(self.path, "its fingerprint differs")

    def logged_after(self, steps: int, repetitions: int, pending: int) -> Iterator[StepRecord | Repetition]:
        """What happened after that many steps and repetitions, in order, checking that the logs agree.

        `pending` of the steps belong to a repetition that had not ended.
        """
        if not self.has_logs:
            return
        records, ended = self.steps(), self.repetitions()
        if sum(1 for _ in islice(records, steps)) < steps or len(ended) < repetitions - 1:
            raise file_error(self.path, None, "its logs are shorter than its checkpoint, so they are damaged")
        for line, record in enumerate(chain(records, [None]), start=steps + 1):
            for repetition in ended[repetitions : record.repetition if record else None]:
                if repetition.steps != pending:
                    raise file_error(self.path / REPETITIONS, repetitions + 1, f"it does not fit {STEPS}")
                yield repetition
                repetitions, pending = repetitions + 1, 0
            if record:
                if record.repetition != repetitions:
                    raise file_error(self.path / STEPS, line, f"it does not fit {REPETITIONS}")
                yield record
                pending += 1

    def events_after(
        self, steps: int, repetitions: int, pending: int
    ) -> Iterator[StepRecord | Repetition | Sensing]:
        """`logged_after`, with what was sensed in between.

        What was sensed at the checkpoint's very moment may be in it already, and does no harm a second time.
        """
        sensings = deque(read_sensings(self.path) if self.has_logs else ())
        first = now = (steps, repetitions)
        for record in chain(self.logged_after(steps, repetitions, pending), [None]):
            while sensings and (moment := (sensings[0].step, sensings[0].repetition)) <= now:
                sensing = sensings.popleft()
                yield from [sensing] * (moment >= first)
            if record:
                yield record
                now = (now[0], now[1] + 1) if isinstance(record, Repetition) else (now[0] + 1, now[1])

    def require_same_prediction(self, logged: StepRecord, again: StepRecord, step: int) -> None:
        if not logged.judged:
            return
        starts = [(record.matched or [record.state])[0] for record in (logged, again)]
        if not np.allclose(
            starts[0], starts[1]
        ):  # an earlier version may have matched the pose to another state
            return
        numbers = [[*record.predicted, record.predicted_cost or 0] for record in (logged, again)]
        if not np.allclose(numbers[1], numbers[0], rtol=1e-5, atol=1e-8):
            raise other_model(self.path, f"its prediction for step {step} differs")


def _read_agent(path: Path) -> dict[str, Any]:
    checkpoint = read_checkpoint(path)
    if not checkpoint.keys() >= {"agent", "settings", "fingerprint", "core"}:
        raise file_error(path, None, "it is a file of raycmax, but holds no planner's agent")
    return checkpoint
