"""The default agent on robots whose states do not repeat, and what each of its parts is worth.

It was developed on seeds 100 to 106.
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
CLUTTER = Path(__file__).with_name("clutter.py")
LATE = slice(5, None)
SEEDS = 5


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
            runs(
                arguments,
                f"{CLUTTER}:clutter",
                seeds(arguments, SEEDS),
                values="table",
                agent=agent,
                options={"moved": moved},
            )
            for agent in (None, f"{CLUTTER}:Forgetful")
        )
        counts = (sum(map(collisions, results)) for results in (ours, forgetful))
        rows.append([f"{moved:.0%}", failures(ours), shares(ours, forgetful), *counts])
    table(["Cells drawn anew", "Failed", "Cost / forgetting", "Collisions", "With forgetting"], rows)


ABLATED: dict[str, tuple[str, dict[str, Any]]] = {
    "rover": ("rover", {"repetitions": 4}),
    "mud": ("rover", {"repetitions": 4, "mud": 2, "obstacles": 0}),
    "parking": ("raycmax.worlds.tasks:make_parking", {"repetitions": 4}),
    "lift": ("lift", {}),
    "ice": ("grid", {"ice": 0.2}),
    "slip": ("grid", {"slip": 0.2}),
    "clutter": (f"{CLUTTER}:clutter", {"repetitions": 50}),
}
PARTS = {
    "dynamics": ("rover", "parking", "ice"),
    "local": ("mud",),
    "obstacles": ("rover",),
    "margin": ("rover", "parking"),
    "risk": ("lift", "ice"),
    "noise": ("slip",),
    "change": ("clutter",),
    "corridor": ("rover",),
    "exploration": ("lift", "ice"),
}
"""Each with the worlds that have the kind of error which it is for."""


def ablation(arguments: Arguments) -> None:
    """The cost over the whole agent's, and the collisions and expansions if they differ much."""
    rows = []
    for part, names in PARTS.items():
        for name in names:
            world, options = ABLATED[name]
            ablated, whole = (
                runs(arguments, world, seeds(arguments, 3), values="table", **options, **flags)
                for flags in ({"switch_off": part}, {})
            )
            rows.append([f"`{part}`", name, _against(ablated, whole)])
    table(["Without", "World", "Cost / the whole agent's"], rows)


def _against(ablated: list[RunResult], whole: list[RunResult]) -> str:
    failed = failures(ablated), failures(whole)
    notes = [f"{total(ablated) / total(whole):.2f}"] + [f"{failed[0]} fail against {failed[1]}"] * any(failed)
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


SECTIONS = [rover, noise, clutter, ablation, speed]


def main() -> None:
    options = sections_parser(__doc__, SECTIONS)
    options.add_argument("--map", type=Path, action="append", default=[], help="a ROS map for the rover")
    run_sections(options.parse_args(), SECTIONS)


if __name__ == "__main__":
    main()
