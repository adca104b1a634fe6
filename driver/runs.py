"""Whole runs, from Python."""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium

from raycmax.common.errors import InputError
from raycmax.common.text import StrPath
from raycmax.driver.agent import Agent
from raycmax.driver.agents import DEFAULT_AGENT, AgentChoice, name_of_choice
from raycmax.driver.experiment import Experiment
from raycmax.driver.loop import Loop, Watcher, defaults_of
from raycmax.driver.records import RunResult
from raycmax.driver.robot import Robot
from raycmax.driver.settings import LoopSettings, RunSettings
from raycmax.driver.storage.run_folder import RunFolder, open_folder, read_header, read_steps
from raycmax.driver.storage.trust import resumed_settings
from raycmax.worlds.problem import Problem


@dataclass(frozen=True)
class Storage:
    """Where a run is kept, and what it starts from."""

    out: StrPath | None = None
    resume: bool = False
    start_from: StrPath | None = None
    model_changed: bool = False

    def folder(self) -> AbstractContextManager[RunFolder | None]:
        if self.model_changed and not (self.resume or self.start_from):
            raise InputError("model_changed needs a saved agent: give start_from, or resume a run")
        return open_folder(self.out, self.resume)


def run(
    env: gymnasium.Env[Any, Any] | Problem,
    model: Any = None,
    agent: AgentChoice | None = None,
    *,
    state: Callable[[Any], Any] | None = None,
    goal: Any = None,
    cost: Callable[[float], float] | None = None,
    optimal_cost: float | None = None,
    out: StrPath | None = None,
    resume: bool = False,
    start_from: StrPath | None = None,
    model_changed: bool = False,
    watcher: Watcher | None = None,
    **settings: Any,
) -> RunResult:
    """Repeat a task in a Gymnasium environment. A failed repetition is recorded, and the run goes on.

    Args:
        env: The real world, or a `Problem`, which brings its model and converters.
        state, goal, cost, optimal_cost: As in `Problem`.
        out: A folder for the records and checkpoints.
        resume: Continue the run in `out`, if there is one. A repetition that was cut short is aborted.
        start_from: A saved agent or a run folder, whose knowledge the run begins with.
        model_changed: The model was edited since that was saved; see `Agent.load`.
        **settings: `repetitions`, `max_steps`, `stop_on_failure`, and those of `Agent`.
    """
    if watcher is not None:
        _require_watcher(watcher)
    if isinstance(env, Problem):
        if any(given is not None for given in (model, state, goal, cost, optimal_cost)):
            raise InputError("a Problem brings its own model and converters; name the agent with agent=...")
        problem = env
    elif model is None:
        raise InputError("run needs a model to plan with: run(env, model)")
    else:
        problem = Problem(env, model, state, goal, cost, optimal_cost)
    storage = Storage(out, resume, start_from, model_changed)
    with storage.folder() as folder:
        return _run(problem, agent, settings, storage, folder, watcher or Watcher(), replayable=False)


def _require_watcher(watcher: Any) -> None:
    if isinstance(watcher, type) or not all(
        hasattr(watcher, name) for name in ("start", "step", "repetition")
    ):
        raise InputError(
            f"watcher must be an instance of raycmax.Watcher, not {watcher!r:.80}; "
            "override its step(record) or repetition(index, repetition)"
        )


def run_experiment(experiment: Experiment, storage: Storage, watcher: Watcher) -> RunResult:
    """The same for a world by name, which `resume` can build again."""
    with storage.folder() as folder:
        if folder and folder.started:
            stored, named = Experiment.stored_in(folder.path), experiment.references()
            experiment = stored.continued_as(experiment, folder.path, storage.model_changed)
            experiment.require_trusted(folder.path, named)
        return _carry_out(experiment, storage, folder, watcher)


def resume(
    path: Path,
    changes: Mapping[str, Any],
    model_changed: bool,
    watcher: Watcher,
    trusted: Collection[str] = (),
) -> RunResult:
    """Continue the run that `raycmax run --out` began in a folder, whose code runs only if `trusted`."""
    stored, header = Experiment.stored_in(path), read_header(path)
    stored.require_trusted(path, trusted)
    changed = RunSettings.parse(resumed_settings(path, stored.settings, changes))
    settings = changed.model_dump(mode="json", exclude_unset=True)
    model_changed |= "fingerprint" not in header and header.get("model_changed", False)
    storage = Storage(path, True, header.get("start_from"), model_changed)
    with storage.folder() as folder:
        return _carry_out(replace(stored, settings=settings), storage, folder, watcher)


def _carry_out(
    experiment: Experiment, storage: Storage, folder: RunFolder | None, watcher: Watcher
) -> RunResult:
    entries = {"experiment": asdict(experiment)}
    if folder and not folder.started:
        start_from = storage.start_from and str(Path(storage.start_from).resolve())
        folder.describe(**entries, start_from=start_from, model_changed=storage.model_changed)
    problem, agent, settings = experiment.problem(), experiment.agent, experiment.settings
    return _run(problem, agent, settings, storage, folder, watcher, experiment.built_in, **entries)


def _run(
    problem: Problem,
    choice: AgentChoice | None,
    settings: Mapping[str, Any],
    storage: Storage,
    folder: RunFolder | None,
    watcher: Watcher,
    replayable: bool,
    **header: Any,
) -> RunResult:
    continued = folder if folder and folder.started else None
    defaults = defaults_of(problem)
    if continued:  # whatever else stood there would pass for the caller's own settings
        defaults = LoopSettings.parse_own(continued.header.get("loop", {})).model_dump()
    if not (continued or storage.start_from):
        defaults = {**defaults, **problem.agent_settings.get(name_of_choice(choice or DEFAULT_AGENT), {})}
    loop_settings, agent_settings = split_settings({**defaults, **settings})
    source = continued.path if continued else storage.start_from
    if source is None:
        agent = Agent(problem.model, DEFAULT_AGENT if choice is None else choice, **agent_settings)
    else:
        agent = Agent.load(
            source, problem.model, choice, model_changed=storage.model_changed, out=None, **agent_settings
        )
    with agent:
        loop = Loop(Robot(problem, agent.model), agent, loop_settings, watcher)
        if not continued:
            agent.begin_new_run()
        if folder:
            header |= {"loop": loop_settings.model_dump(), "optimal_cost": problem.optimal_cost}
            header |= {"first_action": loop.robot.first_action}
            agent.record_in(folder, source, storage.model_changed, **header)
        if continued:
            loop.catch_up(lambda: read_steps(continued.path), replayable)
        return loop.run()


def split_settings(settings: Mapping[str, Any]) -> tuple[LoopSettings, dict[str, Any]]:
    """The loop's settings, and the keywords that are left for the agent."""
    RunSettings.parse(settings)
    of_agent = {name: value for name, value in settings.items() if name not in LoopSettings.model_fields}
    return LoopSettings.parse_own(settings), of_agent
