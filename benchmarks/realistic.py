"""The default agent on robots whose states do not repeat, and what each of its parts is worth.

It was developed on seeds 100 to 103.
"""

import argparse
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

import raycmax
from common import failures, run_sections, runs, sections_parser, seeds, table, total
from raycmax import RunResult
from raycmax.worlds.rover import make_rover

Arguments = argparse.Namespace
ROBOTS = Path(__file__).with_name("robots.py")
LATE = slice(5, None)
SEEDS = 5


def robot(arguments: Arguments, name: str, count: int = SEEDS, **flags: Any) -> list[RunResult]:
    return runs(arguments, f"{ROBOTS}:{name}", seeds(arguments, count), **{"repetitions": 10, **flags})


def collisions(result: RunResult, part: slice = slice(None)) -> int:
    return sum(done.collisions or 0 for done in result.repetitions[part])


def shares(ours: list[RunResult], theirs: list[RunResult], part: slice = slice(None)) -> str:
    each = [total([one], part) / total([other], part) for one, other in zip(ours, theirs, strict=True)]
    return f"{total(ours, part) / total(theirs, part):.3f} ({min(each):.2f} to {max(each):.2f})"


def rover(arguments: Arguments) -> None:
    worlds: dict[str, dict[str, Any]] = {"generated hall": {}, "hall with mud": {"mud": 2}}
    worlds |= {path.stem: {"map": path} for path in arguments.map}
    rows = []
    for name, options in worlds.items():
        ours, true = (
            runs(arguments, "rover", seeds(arguments, SEEDS), true_model=known, **options)
            for known in (False, True)
        )
        late = np.mean([collisions(result, LATE) for result in ours])
        rows.append([name, failures(ours), shares(ours, true), max(map(collisions, ours)), f"{late:.1f}"])
    table(["Map", "Failed", "Cost / reference", "Most collisions in a run", "Mean in trips 6 to 10"], rows)


def swings(arguments: Arguments) -> None:
    rows = []
    for name in ("mountain_car", "acrobot"):
        ours, true = (robot(arguments, name, options={"true_model": known}) for known in (False, True))
        rows.append([name, failures(ours), shares(ours, true, slice(1)), shares(ours, true, LATE)])
    table(["World", "Failed", "Trip 1 / reference", "Trips 6 to 10 / reference"], rows)


def contacts(arguments: Arguments) -> None:
    rows = []
    for name in ("point_maze", "fetch_push"):
        ours, theirs = robot(arguments, name), robot(arguments, name, agent="replan", expansions=50_000)
        rows.append(
            [name, failures(ours), failures(theirs), f"{total(ours) / 10 / SEEDS:.1f}", shares(ours, theirs)]
        )
    table(["World", "Failed", "`replan` failed", "Steps a trip", "Cost / `replan`"], rows)


def noise(arguments: Arguments) -> None:
    right = {"slip": 0, "bias": 0, "obstacles": 0}
    exact, *noisy = (
        runs(arguments, "rover", seeds(arguments, SEEDS), pose_noise=spread, **right)
        for spread in (0, 0.01, 0.02)
    )
    rows = [
        [
            spread,
            failures(ours),
            shares(ours, exact, slice(5)),
            shares(ours, exact, LATE),
            sum(map(collisions, ours)),
        ]
        for spread, ours in zip(("1 cm", "2 cm"), noisy, strict=True)
    ]
    table(["Noise", "Failed", "Trips 1 to 5 / noiseless", "Trips 6 to 10", "Collisions"], rows)


def clutter(arguments: Arguments) -> None:
    rows = []
    for moved in (1.0, 0.2):
        ours, forgetful = (
            robot(
                arguments, "clutter", repetitions=100, values="table", agent=agent, options={"moved": moved}
            )
            for agent in (None, f"{ROBOTS}:Forgetful")
        )
        counts = (sum(map(collisions, results)) for results in (ours, forgetful))
        rows.append([f"{moved:.0%}", failures(ours), shares(ours, forgetful), *counts])
    table(["Cells drawn anew", "Failed", "Cost / forgetting", "Collisions", "With forgetting"], rows)


ABLATED: dict[str, tuple[str, dict[str, Any]]] = {
    "rover": ("rover", {"repetitions": 6}),
    "mud": ("rover", {"repetitions": 6, "mud": 2, "obstacles": 0}),
    "MountainCar": (f"{ROBOTS}:mountain_car", {"repetitions": 6}),
    "Acrobot": (f"{ROBOTS}:acrobot", {"repetitions": 3}),
    "FetchPush": (f"{ROBOTS}:fetch_push", {"repetitions": 6}),
    "PointMaze": (f"{ROBOTS}:point_maze", {"repetitions": 6}),
    "lift": ("lift", {}),
    "ice": ("grid", {"ice": 0.2}),
    "slip": ("grid", {"slip": 0.2}),
    "clutter": (f"{ROBOTS}:clutter", {"repetitions": 50}),
}
PARTS = ("dynamics", "local", "obstacles", "margin", "risk", "noise", "change", "corridor", "exploration")
UNUSED = {"continuous": {"risk", "noise"}, "lattice": {"local", "obstacles", "margin", "weight"}}
"""The parts that a kind of world never runs."""


def ablation(arguments: Arguments) -> None:
    """A cell has the cost over the whole agent's, and the collisions and expansions if they differ much."""
    variants: dict[str, dict[str, Any]] = {part: {"switch_off": part} for part in PARTS}
    variants["weight"] = {"search_weight": 1}
    rows = [[f"`{name}`"] for name in variants]
    for place, (world, options) in enumerate(ABLATED.values()):
        whole = runs(arguments, world, seeds(arguments, 3), values="table", **options)
        for row, (name, flags) in zip(rows, variants.items(), strict=True):
            if name in UNUSED["continuous" if place < list(ABLATED).index("lift") else "lattice"]:
                row.append("–")
                continue
            ablated = runs(arguments, world, seeds(arguments, 3), values="table", **options, **flags)
            row.append(_against(ablated, whole))
    table(["Without", *ABLATED], rows)


def _against(ablated: list[RunResult], whole: list[RunResult]) -> str:
    notes = [f"{total(ablated) / total(whole):.2f}"] + [f"{failures(ablated)} fail"] * bool(failures(ablated))
    hits, usual = (sum(map(collisions, results)) for results in (ablated, whole))
    if abs(hits - usual) > max(3, usual / 4):
        notes.append(f"{hits - usual:+} hits")
    work, usual = (
        sum(done.expansions for run in results for done in run.repetitions) for results in (ablated, whole)
    )
    if not 2 / 3 < work / usual < 1.5:
        notes.append(f"{work / usual:.1f} × work")
    return ", ".join(notes)


def speed(arguments: Arguments) -> None:
    """`act` plus `observe` on the rover, against one search by the reference. Needs a quiet machine."""
    rows = []
    for seed in seeds(arguments, 1):
        true = make_rover(seed, true_model=True)
        seen, searches = true.env.reset(seed=seed)[0], []
        for _ in range(6):
            with raycmax.Agent(true.model, values="table") as agent:
                agent.at_goal(seen["observation"], seen["desired_goal"])
                began = perf_counter()
                agent.act(seen["observation"], seen["desired_goal"])
                searches.append(perf_counter() - began)
        problem, trips = make_rover(seed), []
        with raycmax.Agent(problem.model) as agent:
            for trip in range(55):
                trips.append(_timed_trip(agent, problem.env, None if trip else seed))
        search, early, late = (
            median(searches[1:]),
            *(np.concatenate(part) for part in (trips[:5], trips[-5:])),
        )
        times = (search, np.median(early), np.mean(early), np.median(late), np.mean(late))
        rows.append(
            [seed, *(f"{1000 * seconds:.0f}" for seconds in times), f"{np.median(early) / search:.2f}"]
        )
    table(
        [
            "Seed",
            "One search (ms)",
            "Median step, trips 1 to 5",
            "Mean",
            "Median, trips 51 to 55",
            "Mean",
            "Median / search",
        ],
        rows,
    )


def _timed_trip(agent: raycmax.Agent, env: Any, seed: int | None) -> list[float]:
    seen, times = env.reset(seed=seed)[0], []
    while True:
        began = perf_counter()
        if (action := agent.act(seen["observation"], seen["desired_goal"])) is None:
            agent.end_repetition()
            return times
        acting = perf_counter() - began
        before, seen = seen, env.step(action)[0]
        began = perf_counter()
        agent.observe(before["observation"], action, 1.0, seen["observation"])
        times.append(acting + perf_counter() - began)


SECTIONS = [rover, swings, contacts, noise, clutter, ablation, speed]


def main() -> None:
    options = sections_parser(__doc__, SECTIONS)
    options.add_argument("--map", type=Path, action="append", default=[], help="a ROS map for the rover")
    run_sections(options.parse_args(), SECTIONS)


if __name__ == "__main__":
    main()
