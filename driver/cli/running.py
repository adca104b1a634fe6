"""`run`, `resume`, `fleet`, `compare` and `check`."""

import json
import sys
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from raycmax.common.errors import InputError
from raycmax.driver.cli.brief_help import Brief, HelpAll, with_brief_help
from raycmax.driver.cli.flags import given, with_flags
from raycmax.driver.cli.shared import (
    FAILED,
    RUN_FLAGS,
    WORLD_FLAGS,
    WORLD_OPTIONS,
    Config,
    Json,
    ModelChanged,
    Options,
    Out,
    Resume,
    Verbose,
    World,
    conclude_training,
)
from raycmax.driver.settings import LoopSettings
from raycmax.planner.settings import AGENT_DEFAULTS
from raycmax.workers.settings import WorkerSettings

if TYPE_CHECKING:
    from raycmax.driver.records import RunResult

_COMMON = ("repetitions", "max_steps", "values", "expansions", "deadline_ms", "workers", "address")
_HINT = "Put a built-in world before --help to see its options."


@with_brief_help(Brief((*_COMMON, "seed"), WORLD_OPTIONS, _HINT))
@with_flags(RUN_FLAGS, AGENT_DEFAULTS)
def run(
    world: World,
    agent: Annotated[
        str | None, typer.Option(help="An agent's name, or your_file.py:Strategy. Default: memory.")
    ] = None,
    config: Config = None,
    option: Options = None,
    out: Out = None,
    resume: Resume = False,
    start_from: Annotated[
        Path | None, typer.Option(help="Begin with what a saved agent or run knows.")
    ] = None,
    model_changed: ModelChanged = False,
    robots: Annotated[int | None, typer.Option(metavar="N", help="Copies that learn as a fleet.")] = None,
    own_pace: Annotated[bool, typer.Option("--own-pace", help="Each in a process of its own.")] = False,
    verbose: Verbose = False,
    as_json: Json = False,
    help_all: HelpAll = False,
    **flags: Any,
) -> None:
    """Repeat a world's task, and learn from each attempt."""
    from raycmax.driver.cli.progress import RobotWatcher, TerminalWatcher
    from raycmax.driver.experiment import describe, parse_options
    from raycmax.driver.runs import Storage, run_experiment

    flags |= {"agent": agent, "options": parse_options(option or [])}
    experiment = describe(world, given(flags), config)
    if robots is not None:
        from raycmax.driver.fleet.runs import Crew, run_fleet

        if not 1 <= robots <= 1000:
            raise InputError(f"robots = {robots}: it should be from 1 to 1000")
        if start_from or model_changed:
            raise InputError("a fleet takes neither start_from nor model_changed; resume goes on with one")
        with redirect_stdout(sys.stderr):
            results = run_fleet(
                experiment, Crew(robots, own_pace), out, resume, partial(RobotWatcher, verbose)
            )
        _conclude_fleet(results, as_json)
    if own_pace:
        raise InputError("own_pace needs robots, the size of the fleet")
    with redirect_stdout(sys.stderr), TerminalWatcher(verbose) as watcher:
        result = run_experiment(experiment, Storage(out, resume, start_from, model_changed), watcher)
    _conclude(result, as_json)


@with_flags({"Run": LoopSettings, "Workers": WorkerSettings})
def resume_run(
    folder: Annotated[Path, typer.Argument(help="The --out of a run or a training.")],
    steps: Annotated[int | None, typer.Option(help="For a training: its real steps in all.")] = None,
    trust: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE.py", help="A file or module of the folder's that may be imported."),
    ] = None,
    model_changed: ModelChanged = False,
    verbose: Verbose = False,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Continue a run or a training that was stopped, or make a finished one longer."""
    from raycmax.driver.cli.progress import RobotWatcher, TerminalWatcher, print_progress
    from raycmax.driver.runs import resume
    from raycmax.driver.storage.run_folder import holds_fleet, holds_training

    if holds_fleet(folder):
        from raycmax.driver.fleet.runs import resume_fleet

        if steps is not None or model_changed:
            raise InputError("a fleet takes neither steps nor model_changed")
        with redirect_stdout(sys.stderr):
            results = resume_fleet(folder, given(flags), partial(RobotWatcher, verbose), trust or ())
        _conclude_fleet(results, as_json)
    if holds_training(folder):
        from raycmax.driver.training.runs import resume_training

        with redirect_stdout(sys.stderr):
            training = resume_training(folder, given({**flags, "steps": steps}), print_progress, trust or ())
        conclude_training(training, as_json)
        return
    if steps is not None:
        raise InputError("steps is for a training; a run is made longer with --repetitions")
    with redirect_stdout(sys.stderr), TerminalWatcher(verbose) as watcher:
        result = resume(folder, given(flags), model_changed, watcher, trust or ())
    _conclude(result, as_json)


def _conclude(result: "RunResult", as_json: bool) -> None:
    from raycmax.driver.cli.progress import summary

    print(summary(result), file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(result.to_json()))
    raise typer.Exit(0 if result.succeeded else FAILED)


def _conclude_fleet(results: "dict[str, RunResult]", as_json: bool) -> NoReturn:
    from raycmax.driver.cli.progress import fleet_summary

    print(fleet_summary(results), file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps({"robots": {name: result.to_json() for name, result in results.items()}}))
    raise typer.Exit(0 if all(result.succeeded for result in results.values()) else FAILED)


@with_brief_help(Brief(("values", "expansions", "workers", "address", "seed"), WORLD_OPTIONS, _HINT))
@with_flags({title: flags for title, flags in RUN_FLAGS.items() if flags is not LoopSettings}, AGENT_DEFAULTS)
def fleet(
    world: World,
    name: Annotated[str, typer.Option(help="By which robots join it.")],
    out: Annotated[Path, typer.Option(help="The learner's folder. A fleet that is there goes on.")],
    agent: Annotated[str | None, typer.Option(help="As for run.")] = None,
    config: Config = None,
    option: Options = None,
    help_all: HelpAll = False,
    **flags: Any,
) -> None:
    """Serve a fleet's learner and its workers until Ctrl-C. Robots come by raycmax.Fleet.join."""
    from raycmax.driver.experiment import describe, parse_options
    from raycmax.driver.fleet.runs import served

    address = flags.pop("address", None)  # it needs no workers here
    flags |= {"agent": agent, "options": parse_options(option or [])}
    with served(describe(world, given(flags), config), name, address, out):
        print(f"The fleet {name!r} is ready, in {out}.", flush=True)
        while True:
            time.sleep(3600)


@with_brief_help(Brief(_COMMON, WORLD_OPTIONS, _HINT))
@with_flags(RUN_FLAGS, AGENT_DEFAULTS)
def compare(
    world: World,
    agents: Annotated[str, typer.Option(metavar="A,B,...", help="Agents' names, or your_file.py:Strategy.")],
    seeds: Annotated[str, typer.Option(metavar="FROM:TO", help="From 0, end excluded.")],
    sweep: Annotated[
        list[str] | None, typer.Option(metavar="SETTING=A,B", help="Try each value. Repeat it for a grid.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(help="Runs at once, on Ray. Default: one a core. 0 stays in this process.")
    ] = None,
    config: Config = None,
    option: Options = None,
    out: Annotated[
        Path | None,
        typer.Option(help="For finished runs, the CSV and the plot. Default: runs/compare-WORLD."),
    ] = None,
    as_json: Json = False,
    help_all: HelpAll = False,
    **flags: Any,
) -> None:
    """Run agents on the same seeds, and set their success rates and costs side by side."""
    from raycmax.driver.cli.compare import compare as compare_agents
    from raycmax.driver.comparison import Comparison, parse_list, parse_seeds, parse_sweeps
    from raycmax.driver.experiment import parse_options

    flags = given({**flags, "options": parse_options(option or [])})
    chosen = parse_list("--agents", agents), parse_seeds(seeds), parse_sweeps(sweep or [])
    succeeded = compare_agents(Comparison(world, *chosen, flags, config), jobs, out, as_json)
    raise typer.Exit(0 if succeeded else FAILED)


@with_brief_help(Brief((), WORLD_OPTIONS, _HINT))
@with_flags(WORLD_FLAGS)
def check(
    world: World,
    seed: Annotated[int | None, typer.Option(help="Draws the world's instance.")] = None,
    config: Config = None,
    option: Options = None,
    help_all: HelpAll = False,
    **flags: Any,
) -> None:
    """Look for faults in a world's model. The environment is reset once, and never stepped."""
    from raycmax.driver.check import check_problem
    from raycmax.driver.experiment import describe, parse_options

    experiment = describe(
        world, given({**flags, "seed": seed, "options": parse_options(option or [])}), config
    )
    with redirect_stdout(sys.stderr):
        problem = experiment.problem()
        settings = {**problem.settings, **experiment.settings}
        tried = check_problem(problem, settings.get("seed", 0), settings.get("ship", ()))
    print(f"the model is sound in the {tried} states that were tried")
