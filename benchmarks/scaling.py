"""What workers gain: on real cores, on 16 simulated ones, and from which cost per state.

Prints Markdown, and keeps each measurement's JSON and plot. Run it on a quiet machine.
"""

import argparse
import math
from itertools import pairwise
from pathlib import Path
from typing import Any

from fetch_simulator import heavy_fetch_push

import raycmax
from common import table
from raycmax.cluster.hardware import processor, usable_cores
from raycmax.driver.bench.scaling import measure, one_ray
from raycmax.driver.bench.scaling_report import PHASES, UNITS
from raycmax.workers.settings import WorkerSettings

Point = dict[str, Any]

SLEEPERS, FETCH_TIMED_TRIPS = 16, 1
SLEEPERS_CHUNK = 32
"""Twice the default, which halves the calls: the few real cores have to serve those of all the actors."""
COSTS_MS = (0.0, 0.1, 0.3, 1.0, 2.0)
NAMES = {"lookahead": "lookahead alone", "learning": "learning loop"}
PHASE_MEANINGS = {
    "broadcast": "broadcasting snapshots",
    "gather": "handing out calls and reading their results",
    "fit": "fitting the networks",
    "other": "its own work: searches for actions and rollouts, and cutting and merging batches",
}


def points(out: Path, **flags: Any) -> list[Point]:
    return list(measure(None, flags, out=out)["points"])


def show(measured: list[Point]) -> None:
    table(
        ["Workload", "Workers", "Batch", "Rate", "Speedup", "Efficiency", "Busy cores"]
        + [f"{phase.capitalize()}, ms" for phase in PHASES],
        (
            [
                NAMES[point["workload"]],
                point["workers"],
                point["batch"],
                f"{point['per_second']:,.2f} {UNITS[point['workload']]}/s",
                f"{point['speedup']:.2f}",
                f"{point['efficiency']:.0%}",
                f"{point['cores_busy']:.2f}",
                *(f"{point['split'][phase] * 1000:,.1f}" for phase in PHASES),
            ]
            for point in measured
        ),
    )


def whole_runs(out: Path) -> None:
    print("### The default agent's whole run\n")
    rows = []
    for kind, cost, workers in (("cpu", 0, "0,2"), ("cpu", 2, "0,2"), ("sleep", 5, "0,8,16")):
        flags = {"workload": "run", "cost_kind": kind, "cost_ms": cost, "workers": workers}
        measured = points(out / f"run-{kind}-{cost}", **flags)
        for point in measured:
            same = point["work"]["actions"] == measured[0]["work"]["actions"]
            seconds = [
                point["repeats"][0]["calls"] * point["split"][phase]
                for phase in ("search", "gather", "other")
            ]
            rows.append(
                [
                    f"{cost} ms of {kind}",
                    point["workers"],
                    *(f"{each:.1f}" for each in seconds),
                    f"{point['speedup']:.2f}",
                    same,
                ]
            )
    table(
        ["A state", "Workers", "Waiting, s", "Calls, s", "The driver's own, s", "Speedup", "Same actions"],
        rows,
    )


def fetch_push(out: Path) -> None:
    print("### FetchPush on its own simulator\n")
    rows = []
    for workers, trips in ((2, 10), (0, FETCH_TIMED_TRIPS)):
        done = raycmax.run(heavy_fetch_push(200), workers=workers, seed=200, repetitions=trips).repetitions
        timed = sum(trip.seconds for trip in done[:FETCH_TIMED_TRIPS])
        arrived = sum(trip.outcome == "goal" for trip in done)
        rows.append([workers, f"{arrived} of {trips}", [trip.steps for trip in done], f"{timed:.1f}"])
    table(["Workers", "Arrived", "Steps", f"Seconds for {FETCH_TIMED_TRIPS} trip"], rows)


def real_cores(out: Path) -> None:
    print("### A model that computes for 2 ms a state\n")
    show(points(out / "cpu", workers="1,2", cost_ms=2, batch=64))


def simulated_cores(out: Path) -> None:
    print(f"### Simulation: {SLEEPERS} actors, and a model that sleeps for 2 ms a state\n")
    flags = {"workers": (1, SLEEPERS), "cost_ms": 2, "cost_kind": "sleep", "chunk_size": SLEEPERS_CHUNK}
    strong = points(out / "sleep-strong", workload="lookahead", batch=SLEEPERS_CHUNK * SLEEPERS, **flags)
    weak = points(out / "sleep-weak", workload="learning", mode="weak", batch=SLEEPERS_CHUNK, **flags)
    print("Lookahead shares one batch (strong scaling). The learning loop's grows with the workers (weak).")
    print(f"A job is a chunk of {SLEEPERS_CHUNK} searches.\n")
    show(strong + weak)
    print(f"The speedup over one worker at which each resource would run out, from the {SLEEPERS} actors:\n")
    largest = [strong[-1], weak[-1]]
    table(
        ["Workload", "Chunks in a batch", "Driver", "This machine's cores", "The driver's largest cost"],
        (
            [
                NAMES[point["workload"]],
                *(f"{point['ceilings'][name]:,.0f}" for name in ("chunks", "driver", "cores")),
                PHASE_MEANINGS[max(PHASE_MEANINGS, key=point["split"].get)],
            ]
            for point in largest
        ),
    )
    for point in largest:
        ceilings = point["ceilings"]
        first = "its cores" if ceilings["cores"] < ceilings["driver"] else "the driver"
        print(
            f"- {NAMES[point['workload']].capitalize()}: given enough chunks, this machine is limited by "
            f"{first}. With a core for each worker, the driver would end the gain at this batch at or below "
            f"{ceilings['driver']:,.0f} times one worker."
        )
    print()


def crossing(gains: list[float]) -> str:
    """The cost above which every gain is over 1, interpolated between the two costs around it."""
    if gains[-1] <= 1:
        return f"above {COSTS_MS[-1]:g} ms"
    for (cheap, loss), (costly, gain) in reversed(list(pairwise(zip(COSTS_MS, gains, strict=True)))):
        if loss <= 1:
            return f"about {cheap + (costly - cheap) * (1 - loss) / (gain - loss):.2g} ms"
    return "none: they gain even with no added cost"


def break_even(out: Path) -> None:
    print("### Where workers begin to pay\n")
    print("The speed of 2 workers over that of none, with the default batch of 32 in two chunks.\n")
    gains: dict[str, list[float]] = {workload: [] for workload in NAMES}
    for cost in COSTS_MS:
        steps = math.ceil(1 / (0.06 + 0.5 * cost))  # cheap steps are short, so a repeat needs more of them
        measured = points(out / f"cost-{cost:g}", workers="0,2", cost_ms=cost, batch=32, repeat_steps=steps)
        for alone, pooled in zip(measured[::2], measured[1::2], strict=True):
            gains[alone["workload"]].append(pooled["per_second"] / alone["per_second"])
    table(
        ["CPU added for each state", *(f"{cost:g} ms" for cost in COSTS_MS), "Break-even"],
        ([NAMES[name], *(f"{gain:.2f}" for gain in row), crossing(row)] for name, row in gains.items()),
    )


PARTS = {
    "run": whole_runs,
    "fetch": fetch_push,
    "cpu": real_cores,
    "break-even": break_even,
    "sleep": simulated_cores,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="keeps the JSON and plots")
    parser.add_argument("--only", choices=PARTS, help="one part")
    arguments = parser.parse_args()
    print(f"Hardware: {processor()}, {usable_cores()} cores.\n")
    with one_ray(WorkerSettings(workers=2)):
        for name, part in PARTS.items():
            if arguments.only in (None, name):
                part(arguments.out / "scaling")


if __name__ == "__main__":
    main()
