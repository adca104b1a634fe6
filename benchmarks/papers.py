"""Every agent on the papers' experiments. Writes docs/reproduction.md. It can be interrupted."""

import argparse
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

import raycmax
from common import DOCS, markdown, parser
from raycmax.driver.bench.timing import hardware
from raycmax.driver.comparison import Comparison, Contender, Estimate
from raycmax.driver.reports import style
from raycmax.driver.reports.contenders import figure_of
from raycmax.driver.sweep import run_all
from raycmax.workers.settings import WorkerSettings
from raycmax.worlds.push import make_push

PAPERS = ("cmax", "cmaxpp", "acmaxpp", "model-knn", "qlearning", "model-nn")
AGENTS = (*PAPERS, "replan", "memory")


@dataclass(frozen=True)
class Study:
    world: str
    seeds: int
    repetitions: int
    authors: dict[str, str]
    """What Vemula et al. found."""


STUDIES = {
    "lift": Study(
        "lift",
        10,
        20,
        {
            "cmax": "1 of 10; 377; 16.5 → 15.0",
            "cmaxpp": "6 of 10; 332; 24.1 → 10.8",
            "acmaxpp": "5 of 10; 372; 16.5 → 10.6",
            "model-knn": "8 of 10; 401; 36.2 → 12.6",
            "model-nn": "2 of 10; 1,389; 53.9 → 37.5",
            "qlearning": "6 of 10; 535; 120.1 → 14.2",
        },
    ),
    "track": Study(
        "track",
        10,
        200,
        {
            "cmax": "2 of 10",
            "cmaxpp": "10 of 10; 1,368 → 126",
            "acmaxpp": "10 of 10; 614 → 118",
            "qlearning": "0 of 10",
        },
    ),
    "push": Study(
        "push",
        20,
        1,
        {"cmax": "80%; 192", "qlearning": "45%; 441", "model-nn": "15%; 348", "model-knn": "50%; 533"},
    ),
}
SCHEDULES = {
    "step: 100, less 2.5 every 5 laps": {},
    "linear: 100, less 0.5 a lap": {"beta_schedule": "linear", "beta_decrement": 0.5},
    "time: 100 / lap": {"beta_schedule": "time"},
    "exponential: 100, times 0.9 a lap": {"beta_schedule": "exponential", "beta_factor": 0.9},
}
NETWORKS = {"values": "neural", "expansions": 5}
"""The authors' settings for pushing."""
TIMED_STEPS = 40


def contenders(
    arguments: argparse.Namespace, study: Study, agents: Sequence[str], **flags: Any
) -> list[Contender]:
    seeds = range(arguments.first_seed, arguments.first_seed + study.seeds)
    flags |= {"repetitions": study.repetitions, "stop_on_failure": True}

    def announce(experiment: Any, result: raycmax.RunResult) -> None:
        seed, total = experiment.settings["seed"], sum(result.charged_costs())
        print(study.world, experiment.agent, seed, f"{total:.0f}", file=sys.stderr)

    comparison = Comparison(study.world, agents, seeds, {}, flags)
    return comparison.run(arguments.out, WorkerSettings(workers=arguments.jobs), announce)


def total(contender: Contender) -> float:
    return float(contender.costs.sum(axis=1).mean())


def mean_cost(contender: Contender, part: slice) -> str:
    """Of the repetitions that reached the goal, as the authors count."""
    costs = contender.costs[:, part][contender.reached[:, part]]
    return f"{costs.mean():.1f}" if len(costs) else "none"


def cells(contender: Contender) -> dict[str, str]:
    whole, totals = contender.reached.all(axis=1), contender.costs.sum(axis=1)
    estimate, repetitions = Estimate.of_costs(totals), contender.costs.shape[1]
    found = {
        "Finish": f"{whole.sum()} of {len(whole)}",
        "Their total cost": f"{totals[whole].mean():,.0f}" if whole.any() else "none",
    }
    if repetitions > 1:
        tenth = repetitions // 10
        found["First"] = mean_cost(contender, slice(1))
        found[f"Last {tenth}"] = mean_cost(contender, slice(-tenth, None))
    return found | {"Total, failures charged": f"{estimate.mean:,.0f} ± {estimate.high - estimate.mean:,.0f}"}


def table_of(named: dict[str, Contender], authors: dict[str, str] | None = None) -> str:
    rows = [
        {"Agent" if authors else "Schedule": f"`{name}`" if authors else name, **cells(contender)}
        | ({"The authors": authors.get(name, "")} if authors else {})
        for name, contender in named.items()
    ]
    return markdown(list(rows[0]), [list(row.values()) for row in rows])


def standing(world: str, named: dict[str, Contender]) -> list[str]:
    best, ours = min(PAPERS, key=lambda agent: total(named[agent])), total(named["memory"])
    return [
        f"`{world}`",
        f"{ours / total(named[best]):.3f} (`{best}`)",
        f"{ours / total(named['replan']):.3f}",
    ]


def time_push(cache_megabytes: float, workers: int) -> float:
    """Seconds for the first steps of one run, without the start of Ray and of the agent."""
    problem = make_push(0, cache_megabytes=cache_megabytes)
    with raycmax.Agent(problem.model, "cmax", workers=workers, **NETWORKS) as agent:
        observation, began = problem.env.reset()[0], 0.0
        for step in range(TIMED_STEPS + 2):
            began = time.perf_counter() if step == 2 else began  # the first steps load compiled code
            state = observation["observation"]
            action = agent.act(state, observation["desired_goal"])
            observation, _, arrived, *_ = problem.env.step(action)
            agent.observe(state, action, 1.0, observation["observation"])
            if arrived:
                agent.end_repetition()
                observation = problem.env.reset()[0]
        return time.perf_counter() - began


def wall_times(out: Path) -> str:
    cases = [(megabytes, workers) for megabytes in (0, 64) for workers in (0, 2)]
    works = [(["time push", *case], partial(time_push, *case)) for case in cases]
    seconds = np.reshape(run_all(works, out, WorkerSettings(), lambda index, result: None), (2, 2))
    rows = [
        [name, f"{alone:.1f} s", f"{helped:.1f} s", f"{alone / helped:.2f}"]
        for name, (alone, helped) in zip(
            ("simulates every move", "caches moves (default)"), seconds, strict=True
        )
    ]
    return markdown(["The model", "0 workers", "2 workers", "Speed-up"], rows)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--first-seed", type=int, default=0)
    arguments = options.parse_args()
    results = {
        name: dict(zip(AGENTS, contenders(arguments, study, AGENTS), strict=True))
        for name, study in STUDIES.items()
    }
    schedules = {
        name: contenders(arguments, STUDIES["track"], ["acmaxpp"], **flags)[0]
        for name, flags in SCHEDULES.items()
    }
    [networks] = contenders(arguments, STUDIES["push"], ["cmax"], **NETWORKS)
    for name in ("lift", "track"):
        (DOCS / "images" / f"{name}.png").write_bytes(style.png(figure_of(list(results[name].values()))))
    optima = {
        name: np.mean(
            [done.optimal_cost for run in results[name]["memory"].results for done in run.repetitions]
        )
        for name in ("lift", "track")
    }
    template = jinja2.Template(
        Path(__file__).with_suffix(".md.jinja").read_text(), keep_trailing_newline=True
    )
    page = template.render(
        hardware=hardware(),
        tables={name: table_of(named, STUDIES[name].authors) for name, named in results.items()},
        optima=optima,
        networks=cells(networks),
        schedules=table_of(schedules),
        standing=markdown(
            ["World", "`memory` / the best paper agent", "`memory` / `replan`"],
            [standing(name, named) for name, named in results.items()],
        ),
        timed_steps=TIMED_STEPS,
        wall_times=wall_times(arguments.out),
    )
    (DOCS / "reproduction.md").write_text(page)


if __name__ == "__main__":
    main()
