"""Bring an agent back from a checkpoint, and from the steps that were logged after it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from raycmax.driver.agents import AGENTS, AgentChoice, make_strategy, name_of
from raycmax.driver.lazy_core import LazyCore
from raycmax.driver.records import Repetition, StepRecord
from raycmax.driver.storage.checkpoint import read_checkpoint
from raycmax.driver.storage.journal import read_journal
from raycmax.driver.storage.model_change import fingerprint_of, other_model, restore
from raycmax.driver.storage.run_folder import (
    CHECKPOINT,
    REPETITIONS,
    STEPS,
    holds_run,
    read_header,
    read_steps,
)
from raycmax.planner.errors import InputError, Stuck
from raycmax.planner.space import Space
from raycmax.workers.settings import WorkerSettings
from raycmax.workers.threads import one_thread
from raycmax.worlds.text import file_error

if TYPE_CHECKING:
    from raycmax.driver.agent import Agent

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
        return WorkerSettings.changed(saved, changes)

    def recover(self, agent: "Agent", lazy: LazyCore, model_changed: bool) -> None:
        """Give a new agent, whose core `lazy` is, all that is stored."""
        if not model_changed and self.description["fingerprint"] != fingerprint_of(agent.model):
            raise other_model(self.path, "its fingerprint differs")
        if saved := self.checkpoint:
            agent.ledger.restore(saved)
            if saved["core"]:
                lazy.core = lazy.make(Space(**saved["space"]), saved["origin"])
                with one_thread():
                    restore(lazy.core, saved, self.path, model_changed)
        if self.has_logs:
            lazy.replaying = True
            self._replay(agent, check_model=not model_changed)
            lazy.replaying = False

    def _replay(self, agent: "Agent", check_model: bool) -> None:
        """Do again what was logged after the checkpoint."""
        steps, repetitions = self.steps(), self.repetitions()
        logged = sum(1 for _ in islice(steps, agent.steps))
        if logged < agent.steps or len(repetitions) < len(agent.repetitions) - 1:
            raise file_error(self.path, None, "its logs are shorter than its checkpoint, so they are damaged")
        for record in steps:
            self._end_repetitions(agent, repetitions[: record.repetition])
            if record.repetition != len(agent.repetitions):
                raise file_error(self.path / STEPS, agent.steps + 1, f"it does not fit {REPETITIONS}")
            if record.search is not None and record.goal is not None:
                with suppress(Stuck):  # a deadline or a changed model may lead elsewhere
                    agent.act(record.state, record.goal, record.allowed)
            cost = record.cost if record.cost_measured else None
            again = agent.observe(
                record.state,
                record.action,
                cost,
                record.next_state,
                record.terminated,
                goal=record.goal,
            )
            if check_model and not _same_prediction(again, record):
                raise other_model(self.path, f"its prediction for step {agent.steps} differs")
        self._end_repetitions(agent, repetitions)

    def _end_repetitions(self, agent: "Agent", repetitions: list[Repetition]) -> None:
        for index in range(len(agent.repetitions), len(repetitions)):
            if agent.tally.steps != repetitions[index].steps:
                raise file_error(self.path / REPETITIONS, index + 1, f"it does not fit {STEPS}")
            agent.end_repetition(repetitions[index].outcome)
            agent.repetitions[index] = repetitions[index]


def _read_agent(path: Path) -> dict[str, Any]:
    checkpoint = read_checkpoint(path)
    if not checkpoint.keys() >= {"agent", "settings", "fingerprint", "core"}:
        raise file_error(path, None, "it is a file of raycmax, but holds no planner's agent")
    return checkpoint


def _same_prediction(first: StepRecord, second: StepRecord) -> bool:
    numbers = [[*record.predicted, record.predicted_cost or 0] for record in (first, second)]
    return bool(np.allclose(numbers[0], numbers[1], rtol=1e-5, atol=1e-8))
