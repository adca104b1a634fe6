"""`bench` and its commands."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raycmax.common.errors import InputError
from raycmax.driver.bench.scaling_settings import ScalingSettings
from raycmax.driver.cli.flags import given, with_flags
from raycmax.driver.cli.shared import WORLD_FLAGS, Config, Json, Options
from raycmax.learner.settings import LearnerSettings
from raycmax.planner.settings import PlannerSettings
from raycmax.workers.settings import WorkerSettings

if TYPE_CHECKING:
    from raycmax.driver.bench.timing import Ratio

bench = typer.Typer(
    help="Measure against rivals, and measure speed as ratios within one run.", no_args_is_help=True
)


@bench.command("tasks")
def bench_tasks(
    tasks: Annotated[
        str | None,
        typer.Option(
            help="Some of point_maze,fetch_push,parking,mountain_car,acrobot,depot,race,drone,"
            "lunar_lander. Default: all."
        ),
    ] = None,
    contenders: Annotated[
        str | None,
        typer.Option(help="Some of memory,replan,cmaxpp,mppi,mppi-learned,kmppi,specialist,true-model."),
    ] = None,
    depot: Annotated[Path | None, typer.Option(help="Nav2's depot.yaml. Without it, no depot.")] = None,
    seeds: Annotated[str, typer.Option(metavar="FROM:TO")] = "1000:1020",
    trips: Annotated[int | None, typer.Option(min=1, help="In each run. Default: 10 or 5, by task.")] = None,
    tune: Annotated[bool, typer.Option("--tune", help="Search for the rivals' settings again.")] = False,
    jobs: Annotated[int, typer.Option(min=0, help="Ray workers. 0 stays in this process.")] = 0,
    out: Annotated[Path, typer.Option(help="Keeps finished runs, to go on from.")] = Path("runs/tasks"),
    as_json: Json = False,
) -> None:
    """The default agent against replanning, CMAX++ and MPPI, on public tasks with wrong models."""
    from raycmax.driver.bench.tasks.suite import CONTENDERS, Suite, tasks_at_hand
    from raycmax.driver.comparison import parse_list, parse_seeds

    with _report(as_json) as (show, found):
        suite = Suite(
            parse_list("--tasks", tasks) if tasks else list(tasks_at_hand(depot)),
            parse_list("--contenders", contenders) if contenders else CONTENDERS,
            parse_seeds(seeds),
            trips,
            depot,
            tune,
        )
        table, found["scores"] = suite.scores(out, jobs)
        show(table)


@bench.command("lookahead")
def bench_lookahead(as_json: Json = False) -> None:
    """The batched search against the bare network, with many incorrect pairs, and at larger sizes."""
    from raycmax.driver.bench.lookahead import measure

    _show(measure(), as_json)


@bench.command("step")
def bench_step(as_json: Json = False) -> None:
    """A whole step against its bare Adam steps, a long run against a short one, and start-up."""
    from raycmax.driver.bench.step import measure

    _show(measure(), as_json)


@bench.command("rollouts")
def bench_rollouts(as_json: Json = False) -> None:
    """Rollouts of continuous controls against the bare model, and on a compiled one against pytorch-mppi."""
    from raycmax.driver.bench.rollouts import measure

    _show(measure(), as_json)


@bench.command("maps")
def bench_maps(
    files: Annotated[
        list[Path] | None,
        typer.Option("--map", help="A map in place of the generated ones. Repeat it for more."),
    ] = None,
    primitives: Annotated[
        Path | None, typer.Option(help="An .mprim or Nav2 .json file, to plan with headings on each --map.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Searches on grids and lattices against SciPy's Dijkstra, pyastar2d, SBPL's rate and plain Python."""
    from raycmax.driver.bench import maps

    if primitives and not files:
        raise InputError("primitives needs map, the file to plan on")
    _show(maps.measure(files or (), primitives), as_json)


@bench.command("learners")
def bench_learners(
    seeds: Annotated[int, typer.Option(min=1, help="Trainings of each, whose median counts.")] = 5,
    as_json: Json = False,
) -> None:
    """PPO and hindsight replay against Stable-Baselines3's."""
    from raycmax.driver.bench.learners import measure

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
    world: Annotated[str | None, typer.Argument(help="As for run. By default, lattices.")] = None,
    workers: Annotated[
        str | None, typer.Option(metavar="N,N,...", help="The numbers of workers. Default: 0,1,2,4.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option(help="As for run. Default: memory for the run, else cmaxpp.")
    ] = None,
    robots: Annotated[
        bool, typer.Option("--robots", help="Measure a fleet in place of workers. Default world: rover.")
    ] = False,
    config: Config = None,
    option: Options = None,
    out: Annotated[Path | None, typer.Option(help="A folder for scaling.json and scaling.png.")] = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """What more workers gain, for lookahead alone and for the whole learning loop; or more robots."""
    from raycmax.driver.bench.scaling import measure
    from raycmax.driver.bench.scaling_display import tables_of
    from raycmax.driver.experiment import describe, parse_options

    flags |= {"workers": workers, "agent": agent, "options": parse_options(option or [])}
    if robots:
        from raycmax.driver.bench import fleet

        if workers or out:
            raise InputError("with robots, neither workers nor out applies")
        _show(fleet.measure(describe(world or "rover", given(flags), config)), as_json)
        return
    with redirect_stdout(sys.stderr):
        report = measure(world, given(flags), config, out)
    print(tables_of(report), file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(report))


def _show(ratios: Iterable["Ratio"], as_json: bool) -> None:
    from raycmax.workers.threads import one_thread

    with _report(as_json) as (show, found), one_thread():
        for ratio in ratios:
            show(ratio)
            found.setdefault("ratios", []).append(ratio.to_json())


@contextmanager
def _report(as_json: bool) -> Iterator[tuple[Callable[[object], None], dict[str, Any]]]:
    """A way to print results as they come, and the JSON to fill. All else that is printed goes to stderr."""
    from raycmax.driver.bench.timing import hardware

    show, found = (
        partial(print, file=sys.stderr if as_json else sys.stdout, flush=True),
        {"hardware": hardware()},
    )
    show(found["hardware"])
    with redirect_stdout(sys.stderr):
        yield show, found
    if as_json:
        print(json.dumps(found))
