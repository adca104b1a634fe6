"""Whole runs of a fleet whose robots are copies of one world."""

import math
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from raycmax.common.errors import InputError
from raycmax.common.text import file_error
from raycmax.driver.agents import DEFAULT_AGENT, name_of_choice
from raycmax.driver.experiment import Experiment
from raycmax.driver.fleet.fleet import Fleet
from raycmax.driver.loop import Loop, Watcher, defaults_of
from raycmax.driver.records import RunResult
from raycmax.driver.robot import Robot
from raycmax.driver.runs import split_settings
from raycmax.driver.settings import RunSettings
from raycmax.driver.storage.run_folder import holds_fleet, holds_run, read_header, read_steps
from raycmax.driver.storage.trust import resumed_settings
from raycmax.planner.snapshot import Snapshot
from raycmax.workers.pool import open_pool
from raycmax.workers.settings import WorkerSettings
from raycmax.worlds.problem import Problem

_SEEDS_APART = 1000
"""A robot's seed, and the count of its repetitions beyond that, give its starts and its noise."""

Watchers = Callable[[str], Watcher]
"""One for each robot's name."""


@dataclass(frozen=True)
class Crew:
    """The fields are entries of the fleet's run.json."""

    robots: int
    own_pace: bool = False

    @property
    def names(self) -> list[str]:
        return [f"robot-{number + 1}" for number in range(self.robots)]


def in_step(loops: Sequence[Loop]) -> None:
    """The robot that has done the least goes next, so that a resumed fleet keeps its order."""
    turns = {loop: loop.turns() for loop in loops}
    while turns:
        loop = min(turns, key=lambda each: each.agent.steps + len(each.agent.repetitions))
        if next(turns[loop], loop) is loop:
            del turns[loop]
            loop.agent.close()


def run_fleet(
    experiment: Experiment, crew: Crew, out: Path | None, resume: bool, watchers: Watchers
) -> dict[str, RunResult]:
    return _run(_continued(experiment, out, resume), crew, out, watchers)


def resume_fleet(
    path: Path, changes: Mapping[str, Any], watchers: Watchers, trusted: Collection[str]
) -> dict[str, RunResult]:
    header, stored = read_header(path, fleet=True), Experiment.stored_in(path, fleet=True)
    if not isinstance(robots := header.get("robots"), int) or robots < 1:
        raise file_error(path, None, "its learner was served alone; give `raycmax fleet` this folder again")
    stored.require_trusted(path, trusted)
    changed = RunSettings.parse(resumed_settings(path, stored.settings, changes))
    experiment = replace(stored, settings=changed.model_dump(mode="json", exclude_unset=True))
    return _run(experiment, Crew(robots, header.get("own_pace") is True), path, watchers)


@contextmanager
def served(experiment: Experiment, name: str, address: str | None, out: Path) -> Iterator[Fleet]:
    """The learner alone. The world gives only its model."""
    experiment = _continued(experiment, out, resume=True)
    with fleet_for(
        experiment, experiment.problem(), out, name, **({"address": address} if address else {})
    ) as fleet:
        yield fleet


def _continued(experiment: Experiment, out: Path | None, resume: bool) -> Experiment:
    if resume and out is None:
        raise InputError("resume needs out, the folder of the fleet")
    if not (out and holds_run(out)):
        return experiment
    if not (resume and holds_fleet(out)):
        raise file_error(out, None, "it holds a run already; choose another folder, or resume that run")
    later = Experiment.stored_in(out, fleet=True).continued_as(experiment, out, model_changed=False)
    later.require_trusted(out, experiment.references())
    return later


def _settings(experiment: Experiment, problem: Problem) -> dict[str, Any]:
    of_agent = problem.agent_settings.get(name_of_choice(experiment.agent or DEFAULT_AGENT), {})
    return {**defaults_of(problem), **of_agent, **experiment.settings}


@contextmanager
def fleet_for(
    experiment: Experiment, problem: Problem, out: Path | None, name: str | None, **changes: Any
) -> Iterator[Fleet]:
    settings = split_settings(_settings(experiment, problem))[1] | changes
    with Fleet(problem.model, name=name, out=out, agent=experiment.agent, **settings) as fleet:
        if fleet.folder:
            fleet.folder.describe(experiment=asdict(experiment))
        yield fleet


def _run(experiment: Experiment, crew: Crew, out: Path | None, watchers: Watchers) -> dict[str, RunResult]:
    with ExitStack() as stack:
        if crew.own_pace and out is None:  # a robot whose process is lost goes on from its folder
            out = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="raycmax-")))
        name, problem = uuid4().hex if crew.own_pace else None, experiment.problem()
        changes, where = {}, WorkerSettings.parse_own(experiment.settings)
        if crew.own_pace:
            drivers = stack.enter_context(open_pool(None, where.model_copy(update={"workers": crew.robots})))
            changes = {"address": None}  # it is connected now
        fleet = stack.enter_context(fleet_for(experiment, problem, out, name, **changes))
        if fleet.folder:
            fleet.folder.describe(**asdict(crew))
        if name is None:
            problems = [problem, *(experiment.problem() for _ in crew.names[1:])]
            loops = [
                loop_for(fleet, experiment, problems[number], robot, number, watchers(robot))
                for number, robot in enumerate(crew.names)
            ]
            in_step(loops)
            return {robot: loop.result() for robot, loop in zip(crew.names, loops, strict=True)}
        assert out
        job = partial(_drive, experiment, experiment.factory(), name, out.resolve(), watchers)
        tickets = {
            drivers.submit(job, robot, Snapshot(), timeout=math.inf): robot[1]
            for robot in enumerate(crew.names)
        }
        results: dict[int, RunResult] = {}
        while drivers.in_flight:
            results |= drivers.collect()
        return {robot: results[ticket] for ticket, robot in tickets.items()}


def _drive(
    experiment: Experiment,
    factory: Any,
    name: str,
    out: Path,
    watchers: Watchers,
    model: None,
    snapshot: Snapshot,
    robot: tuple[int, str],
) -> RunResult:
    """The job of one robot's process."""
    problem, network = experiment.problem(factory), experiment.settings.get("network")
    with Fleet.join(name, problem.model, out=out, agent=experiment.agent, network=network) as fleet:
        return loop_for(fleet, experiment, problem, robot[1], robot[0], watchers(robot[1])).run()


def loop_for(
    fleet: Fleet, experiment: Experiment, problem: Problem, name: str, number: int, watcher: Watcher
) -> Loop:
    settings = split_settings(_settings(experiment, problem))[0]
    header = {
        "experiment": asdict(experiment),
        "loop": settings.model_dump(),
        "optimal_cost": problem.optimal_cost,
    }
    seed = experiment.settings.get("seed", 0) + _SEEDS_APART * number
    agent = fleet.admit(name, None, {"seed": seed}, **header)
    loop = Loop(Robot(problem, agent.model), agent, settings, watcher)
    if recorder := agent.ledger.recorder:
        recorder.folder.describe(first_action=loop.robot.first_action)
        loop.catch_up(partial(read_steps, recorder.folder.path), experiment.built_in)
    return loop
