"""The default agent against the optimum and against the others. It was developed on seeds 100 to 144."""

import argparse
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

import raycmax
from common import failures, run_sections, runs, sections_parser, seeds, table, total
from raycmax import RunResult
from raycmax.driver.loop import Watcher
from raycmax.driver.records import StepRecord
from raycmax.worlds.lift import make_lift

Arguments = argparse.Namespace
PAPERS = ("cmaxpp", "acmaxpp", "cmax")


def optimum(results: list[RunResult], part: slice = slice(None)) -> float:
    return sum(done.optimal_cost or 0 for result in results for done in result.repetitions[part])


def ratio(results: list[RunResult], part: slice = slice(None)) -> str:
    return f"{total(results, part) / optimum(results, part):.3f}"


def ends_optimal(result: RunResult) -> bool:
    return any(
        done.outcome == "goal" and done.cost <= (done.optimal_cost or 0) + 1e-6
        for done in result.repetitions[-3:]
    )


def against_the_papers(arguments: Arguments, world: str, **options: Any) -> None:
    """The default agent on 20 seeds, and every agent on the first three: networks take long."""
    ours = runs(arguments, world, seeds(arguments, 20), **options)
    table(
        ["Failed", "Cost / optimum", "End optimal"],
        [[failures(ours), ratio(ours), sum(map(ends_optimal, ours))]],
    )
    contenders: dict[str, dict[str, Any]] = {"`memory`": {}, "`replan`": {"agent": "replan"}}
    for agent in PAPERS:
        contenders[f"`{agent}`, tables"] = {"agent": agent, "values": "table", "expansions": 100}
    for agent in () if arguments.no_networks else PAPERS:
        contenders[f"`{agent}`, networks"] = {"agent": agent}
    rows = []
    for name, flags in contenders.items():
        results = runs(arguments, world, seeds(arguments, 3), **flags, **options)
        rows.append(
            [name, failures(results), ", ".join(f"{total([one]) / optimum([one]):.2f}" for one in results)]
        )
    table(["Agent", "Failed", "Cost / optimum, by seed"], rows)


def lift(arguments: Arguments) -> None:
    against_the_papers(arguments, "lift")


def ice(arguments: Arguments) -> None:
    against_the_papers(arguments, "grid", ice=0.2)


def hard(arguments: Arguments) -> None:
    results = runs(arguments, "lift", seeds(arguments, 20), hard=True)
    table(["Failed", "Cost / optimum"], [[failures(results), ratio(results)]])


def walls(arguments: Arguments) -> None:
    name, count, repetitions = "warehouse-10-20-10-2-1", 5, 20
    options = {"map": arguments.maps / f"{name}.map", "hidden_walls": 0.02, "repetitions": repetitions}
    ours, theirs = (
        runs(arguments, "grid", seeds(arguments, count), agent=agent, **options) for agent in (None, "replan")
    )
    share = f"{total(ours) / total(theirs):.3f}"
    rows = [[name, f"{count} × {repetitions}", failures(ours + theirs), ratio(ours), ratio(theirs), share]]
    table(
        [
            "Map",
            "Seeds × repetitions",
            "Failed",
            "`memory` / optimum",
            "`replan` / optimum",
            "`memory` / `replan`",
        ],
        rows,
    )


def slip(arguments: Arguments) -> None:
    results = runs(arguments, "grid", seeds(arguments, 5), slip=0.2, repetitions=150)
    each = ", ".join(ratio([result], slice(100, 150)) for result in results)
    table(["Failed", "Repetitions 100 to 150 / value iteration, by seed"], [[failures(results), each]])


def doors(arguments: Arguments) -> None:
    """A wall with a near and a far door. The near one closes at repetition 5, and reopens later."""
    maps = {}
    for name, door in (("open", "."), ("closed", "@")):
        wall = ["@", *[door] * 3, *"@" * 13, ".", ".", "@"]
        maps[name] = arguments.out.resolve() / f"door-{name}.map"
        maps[name].parent.mkdir(parents=True, exist_ok=True)
        maps[name].write_text(
            "type octile\nheight 20\nwidth 31\nmap\n"
            + "".join(f"{'.' * 15}{cell}{'.' * 15}\n" for cell in wall)
        )
    rows = []
    for reopens in (10, 20, 35):
        swaps = {
            "swap_map": [maps["closed"], maps["open"]],
            "swap_at": [5, reopens],
            "repetitions": reopens + 25,
        }
        [result] = runs(
            arguments, "grid", seeds(arguments, 1), map=maps["open"], start="0,2", goal="30,2", **swaps
        )
        later = result.repetitions[reopens:]
        wait = next(
            (index for index, done in enumerate(later) if done.cost < 1.1 * (done.optimal_cost or 0)), "never"
        )
        rows.append([reopens, failures([result]), wait, ratio([result], slice(5, reopens))])
    table(["Reopens at", "Failed", "Repetitions until used again", "Cost / optimum while closed"], rows)


def stations(arguments: Arguments) -> None:
    results = runs(arguments, "grid", seeds(arguments, 5), stations=20, hidden_walls=0.05, repetitions=60)
    rows = []
    for first in (0, 20, 40):
        part = slice(first, first + 20)
        bumps = sum(done.discrepancies for result in results for done in result.repetitions[part])
        rows.append(
            [f"{first + 1} to {first + 20}", f"{bumps / 20 / len(results):.2f}", ratio(results, part)]
        )
    table(["Repetitions", "Bumps in each", "Cost / optimum"], rows)
    print(f"Failed: {failures(results)}\n")


def gym(arguments: Arguments) -> None:
    """Gymnasium's own noisy worlds, each with its noiseless twin as the model."""
    cliff = {"env": "CliffWalkingSlippery-v1", "model_env": "CliffWalking-v1", "max_steps": 2000}
    taxi = {"env": "Taxi-v4", "env_option": {"is_rainy": True}, "model_env": "Taxi-v4"}
    rows = []
    for options, repetitions, last in ((cliff, 300, 100), (taxi, 100, 100)):
        results, part = (
            runs(arguments, "gym", seeds(arguments, 5), repetitions=repetitions, **options),
            slice(-last, None),
        )
        each = ", ".join(f"{total([result], part) / last:.1f}" for result in results)
        rows.append(
            [options["env"], repetitions, failures(results), each, f"{optimum(results, part) / last / 5:.1f}"]
        )
    table(["World", "Repetitions", "Failed", "Mean cost of the last 100, by seed", "Optimum"], rows)


class Stopwatch(Watcher):
    def __init__(self) -> None:
        self.times: list[float] = []

    def step(self, record: StepRecord) -> None:
        self.times.append(perf_counter())


def speed(arguments: Arguments) -> None:
    """The time from one real step to the next, the simulated arm included. Needs a quiet machine."""
    gaps: dict[str, list[float]] = {"memory": [], "cmaxpp": []}
    for seed in seeds(arguments, 3):
        for agent, seconds in gaps.items():
            raycmax.run(make_lift(seed), agent=agent, seed=seed, watcher=(watch := Stopwatch()))
            seconds += list(1000 * np.diff(watch.times))
    rows = [
        [f"`{agent}`", f"{median(ms):.1f}", f"{np.mean(ms):.1f}", f"{np.quantile(ms, 0.99):.0f}"]
        for agent, ms in gaps.items()
    ]
    table(["Agent", "Median step (ms)", "Mean", "99th percentile"], rows)


SECTIONS: list[Callable[[Arguments], None]] = [
    lift,
    ice,
    hard,
    walls,
    slip,
    doors,
    stations,
    gym,
    speed,
]


def main() -> None:
    options = sections_parser(__doc__, SECTIONS)
    options.add_argument("--maps", type=Path, default=Path("maps"), help="the folder of the Moving AI maps")
    options.add_argument("--no-networks", action="store_true", help="leave those out of lift and ice")
    run_sections(options.parse_args(), SECTIONS)


if __name__ == "__main__":
    main()
