"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import json
import logging
import signal
import sys
import traceback
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raycmax.cluster.scaling_settings import ScalingSettings
from raycmax.driver.algorithms import ALGORITHMS
from raycmax.driver.flags import given, with_flags
from raycmax.driver.settings import DriverSettings, LoopSettings
from raycmax.learner.policies.goal_settings import GoalSettings, TdmOwnSettings, VariantSettings
from raycmax.learner.policies.reward_settings import (
    BonusSettings,
    ClippingSettings,
    EvaOwnSettings,
    GradientSettings,
    HierarchySettings,
    RecurrenceSettings,
    SkillSettings,
    TrustRegionSettings,
    WindowSettings,
)
from raycmax.learner.policies.settings import ReplaySettings, TrainingSettings
from raycmax.learner.settings import LearnerSettings
from raycmax.planner.errors import InputError, RaycmaxError
from raycmax.planner.planning_settings import PlannerSettings
from raycmax.planner.settings import Settings
from raycmax.workers.settings import WorkerSettings
from raycmax.worlds.options import GridOptions, GymOptions, LiftOptions, MapOptions, PushOptions, TrackOptions

if TYPE_CHECKING:
    from raycmax.driver.records import RunResult
    from raycmax.driver.timing import Ratio
    from raycmax.driver.training import Training

FAILED, BAD_INPUT, BROKE = 1, 2, 3
_OBJECTS_PER_COLLECTION = 50_000

app = typer.Typer(
    help="Get a repeated task done with a model that is wrong in unknown places.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
bench = typer.Typer(help="Measure speed, as ratios within one run.", no_args_is_help=True)
app.add_typer(bench, name="bench")

World = Annotated[
    str, typer.Argument(help="lift, track, push, grid, gym, your_file.py:factory or your_module:factory.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file of settings. Flags win over it.")]
Options = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A keyword for your factory.")]
Out = Annotated[Path | None, typer.Option(help="A new folder for the records and checkpoints.")]
Resume = Annotated[bool, typer.Option("--resume", help="Continue what is in --out, if there is something.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show every step.")]
ModelChanged = Annotated[
    bool,
    typer.Option("--model-changed", help="The model was edited: keep the real experience, relearn the rest."),
]

WORLD_FLAGS: dict[str, type[Settings]] = {
    "The lift world": LiftOptions,
    "The track world": TrackOptions,
    "The push world": PushOptions,
    "The grid world": GridOptions,
    "The gym world": GymOptions,
}
RUN_FLAGS: dict[str, type[Settings]] = {
    "Run": LoopSettings,
    "Search": PlannerSettings,
    "Workers": WorkerSettings,
    "Learning": LearnerSettings,
    "Driver": DriverSettings,
    **WORLD_FLAGS,
}
TRAIN_FLAGS: dict[str, type[Settings]] = {
    "Training": TrainingSettings,
    "Workers": WorkerSettings,
    "Replay": ReplaySettings,
    "Goals": GoalSettings,
    "Variants of hindsight replay": VariantSettings,
    "Temporal difference models": TdmOwnSettings,
    "Recurrence": RecurrenceSettings,
    "On-policy learners": GradientSettings,
    "PPO": ClippingSettings,
    "TRPO and skills": TrustRegionSettings,
    "DQN": WindowSettings,
    "EVA": EvaOwnSettings,
    "Skills": SkillSettings,
    "SNN4HRL": BonusSettings,
    "HAAR": HierarchySettings,
}


@app.command()
@with_flags(RUN_FLAGS)
def run(
    world: World,
    agent: Annotated[str | None, typer.Option(help="An agent's name, or your_file.py:Strategy.")] = None,
    config: Config = None,
    option: Options = None,
    out: Out = None,
    resume: Resume = False,
    start_from: Annotated[
        Path | None, typer.Option(help="Begin with what a saved agent or run knows.")
    ] = None,
    model_changed: ModelChanged = False,
    verbose: Verbose = False,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Repeat a world's task, and learn from each attempt."""
    from raycmax.driver.experiment import describe, parse_options
    from raycmax.driver.progress import TerminalWatcher
    from raycmax.driver.runs import Storage, run_experiment

    flags |= {"agent": agent, "options": parse_options(option or [])}
    experiment = describe(world, given(flags), config)
    with redirect_stdout(sys.stderr), TerminalWatcher(verbose) as watcher:
        result = run_experiment(experiment, Storage(out, resume, start_from, model_changed), watcher)
    _conclude(result, as_json)


@app.command("resume")
@with_flags({"Run": LoopSettings, "Workers": WorkerSettings})
def resume_run(
    folder: Annotated[Path, typer.Argument(help="The --out of a run or a training.")],
    steps: Annotated[int | None, typer.Option(help="For a training: its real steps in all.")] = None,
    model_changed: ModelChanged = False,
    verbose: Verbose = False,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Continue a run or a training that was stopped, or make a finished one longer."""
    from raycmax.driver.progress import TerminalWatcher, print_progress
    from raycmax.driver.run_folder import holds_training
    from raycmax.driver.runs import resume

    if holds_training(folder):
        from raycmax.driver.training import resume_training

        with redirect_stdout(sys.stderr):
            training = resume_training(folder, given({**flags, "steps": steps}), print_progress)
        _conclude_training(training, as_json)
        return
    if steps is not None:
        raise InputError("steps is for a training; a run is made longer with --repetitions")
    with redirect_stdout(sys.stderr), TerminalWatcher(verbose) as watcher:
        result = resume(folder, given(flags), model_changed, watcher)
    _conclude(result, as_json)


def _conclude(result: "RunResult", as_json: bool) -> None:
    from raycmax.driver.progress import summary

    print(summary(result), file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(result.to_json()))
    raise typer.Exit(0 if result.succeeded else FAILED)


@app.command()
@with_flags(TRAIN_FLAGS, {name: settings.defaults for name, (_, settings) in ALGORITHMS.items()})
def train(
    algorithm: Annotated[str, typer.Argument(help=f"One of: {', '.join(ALGORITHMS)}.")],
    env: Annotated[str, typer.Argument(metavar="ENV_ID", help="A Gymnasium id, or your_file.py:function.")],
    env_option: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A keyword for the environment.")
    ] = None,
    plugin: Annotated[
        list[str] | None, typer.Option(metavar="FILE.py:CLASS", help="A Variant or a Bonus of your own.")
    ] = None,
    config: Config = None,
    out: Out = None,
    resume: Resume = False,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Learn a policy without a model."""
    from raycmax.driver.course import Course
    from raycmax.driver.experiment import parse_options
    from raycmax.driver.progress import print_progress

    flags |= {"env_option": parse_options(env_option or [], "--env-option"), "plugins": plugin}
    course = Course.describe(algorithm, env, given(flags), config)
    from raycmax.driver.training import follow  # loads PyTorch, which a wrong setting need not wait for

    with redirect_stdout(sys.stderr):
        training = follow(course, None, (), out, resume, print_progress)
    _conclude_training(training, as_json)


def _conclude_training(training: "Training", as_json: bool) -> None:
    from raycmax.driver.progress import training_summary

    print(training_summary(training), file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(training.to_json()))


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(help="The --out of a run.")],
    file: Annotated[Path, typer.Argument(help="The .npz file to write.")],
) -> None:
    """Write a run's successful repetitions as demonstrations for `train --demonstrations`."""
    from raycmax.driver.export import export_demonstrations

    print(f"{file}: {export_demonstrations(folder, file)} episodes")


@app.command()
@with_flags(RUN_FLAGS)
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
    **flags: Any,
) -> None:
    """Run agents on the same seeds, and set their success rates and costs side by side."""
    from raycmax.driver.compare import compare as compare_agents
    from raycmax.driver.comparison import Comparison, parse_list, parse_seeds, parse_sweeps
    from raycmax.driver.experiment import parse_options

    flags = given({**flags, "options": parse_options(option or [])})
    chosen = parse_list("--agents", agents), parse_seeds(seeds), parse_sweeps(sweep or [])
    succeeded = compare_agents(Comparison(world, *chosen, flags, config), jobs, out, as_json)
    raise typer.Exit(0 if succeeded else FAILED)


@app.command()
@with_flags(WORLD_FLAGS)
def check(
    world: World,
    seed: Annotated[int | None, typer.Option(help="Draws the world's instance.")] = None,
    config: Config = None,
    option: Options = None,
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


@app.command()
@with_flags({"Map": MapOptions})
def plan(
    map_file: Annotated[Path, typer.Option("--map", help="A MovingAI .map or a ROS .yaml file.")],
    scen: Annotated[Path | None, typer.Option(help="A MovingAI scenario file.")] = None,
    rows: Annotated[
        str | None, typer.Option(metavar="FROM:TO", help="Its rows, from 0, end excluded.")
    ] = None,
    start: Annotated[
        str | None, typer.Option(metavar="X,Y", help="Column and row; metres on a ROS map.")
    ] = None,
    goal: Annotated[str | None, typer.Option(metavar="X,Y", help="Like the start.")] = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Give optimal costs on a map, one for each query."""
    from raycmax.planner.shortest import optimal_costs
    from raycmax.worlds.grid_model import GridModel
    from raycmax.worlds.queries import read_queries

    model = GridModel.from_file(map_file, **given(flags))
    costs = []
    for cost in optimal_costs(model, *read_queries(model, scen, rows, start, goal)):
        costs.append(cost if cost < float("inf") else None)
        if not as_json:
            print("no path" if costs[-1] is None else f"{cost:.8g}")
    if as_json:
        print(json.dumps({"costs": costs}))


@app.command()
def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="The --out of a run. Several are compared.")
    ],
    out: Annotated[Path | None, typer.Option(help="Where to write. By default the first DIR.")] = None,
) -> None:
    """Write a page with a run's costs, its routes and the places where the model was wrong."""
    from raycmax.driver.reports.page import report as write_report

    print(write_report(folders, out))


@bench.command("lookahead")
def bench_lookahead(as_json: Json = False) -> None:
    """The batched search against the bare network, with many incorrect pairs, and at larger sizes."""
    from raycmax.driver.bench_lookahead import measure

    _show(measure(), as_json)


@bench.command("step")
def bench_step(as_json: Json = False) -> None:
    """A whole step against its bare Adam steps, a long run against a short one, and start-up."""
    from raycmax.driver.bench_step import measure

    _show(measure(), as_json)


@bench.command("maps")
def bench_maps(
    files: Annotated[
        list[Path] | None,
        typer.Option("--map", help="A map in place of the generated ones. Repeat it for more."),
    ] = None,
    as_json: Json = False,
) -> None:
    """The compiled search against SciPy's Dijkstra and against plain Python."""
    from raycmax.driver.bench_maps import measure

    _show(measure(files or ()), as_json)


@bench.command("learners")
def bench_learners(
    seeds: Annotated[int, typer.Option(min=1, help="Trainings of each, whose median counts.")] = 5,
    as_json: Json = False,
) -> None:
    """Hindsight replay on FetchReach against Stable-Baselines3's."""
    from raycmax.driver.bench_learners import measure

    _show(measure(seeds), as_json)


@bench.command("scaling")
@with_flags(
    {
        "Scaling": ScalingSettings,
        "Search": PlannerSettings,
        "Workers": WorkerSettings,
        "Learning": LearnerSettings,
        **WORLD_FLAGS,
    }
)
def bench_scaling(
    world: Annotated[str | None, typer.Argument(help="As for run. By default, an empty lattice.")] = None,
    workers: Annotated[
        str | None, typer.Option(metavar="N,N,...", help="The numbers of workers. Default: 0,1,2,4.")
    ] = None,
    agent: Annotated[str | None, typer.Option(help="As for run. Default: cmaxpp.")] = None,
    config: Config = None,
    option: Options = None,
    out: Annotated[Path | None, typer.Option(help="A folder for scaling.json and scaling.png.")] = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """What more workers gain, for lookahead alone and for the whole learning loop."""
    from raycmax.cluster.scaling_display import print_tables
    from raycmax.driver.bench_scaling import measure
    from raycmax.driver.experiment import parse_options

    flags |= {"workers": workers, "agent": agent, "options": parse_options(option or [])}
    with redirect_stdout(sys.stderr):
        report = measure(world, given(flags), config, out)
    print_tables(report, sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(report))


def _show(ratios: Iterable["Ratio"], as_json: bool) -> None:
    from raycmax.driver.timing import hardware
    from raycmax.workers.threads import one_thread

    measured, screen = [], sys.stderr if as_json else sys.stdout
    print(hardware(), file=screen)
    with one_thread():
        for ratio in ratios:
            print(ratio, file=screen, flush=True)
            measured.append(ratio.to_json())
    if as_json:
        print(json.dumps({"hardware": hardware(), "ratios": measured}))


class _Interrupted(BaseException):
    """Unwinds the run, so that it saves and ends its workers."""


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise _Interrupted(number)


def main() -> None:
    logging.basicConfig(format="%(message)s")
    # The libraries make several hundred thousand lasting objects. Collecting among them while they load,
    # and again at exit, is a quarter of a short run.
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    handlers = {number: signal.signal(number, _interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        app()
    except _Interrupted as interruption:
        print("interrupted", file=sys.stderr)
        sys.exit(128 + interruption.args[0])
    except RaycmaxError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else BROKE)
    except Exception:
        traceback.print_exc()
        sys.exit(BROKE)
    finally:
        gc.set_threshold(*thresholds)
        for number, handler in handlers.items():
            signal.signal(number, handler)
