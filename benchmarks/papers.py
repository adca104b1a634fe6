"""The agents on the papers' experiments. Writes docs/reproduction.md. It can be interrupted."""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

import raycmax
from common import DOCS, markdown, parser, seeds
from raycmax.driver.bench.timing import hardware
from raycmax.driver.comparison import Comparison, Contender, Estimate
from raycmax.driver.reports import style
from raycmax.driver.reports.contenders import figure_of
from raycmax.workers.settings import WorkerSettings


@dataclass(frozen=True)
class Row:
    agent: str
    authors: str = ""
    """What Vemula et al. found."""
    variant: str = ""
    """A key of `VARIANTS`, for other settings than the world's."""
    seeds: int | None = None
    """Fewer than the study's, for a slow agent."""


@dataclass(frozen=True)
class Study:
    world: str
    seeds: int
    repetitions: int
    rows: Sequence[Row]


VARIANTS: dict[str, dict[str, Any]] = {
    "networks": {"values": "neural", "expansions": 5},
    "tables": {"values": "table", "expansions": 50},
}
OURS = (Row("replan"), Row("memory"))

STUDIES = {
    "lift": Study(
        "raycmax.worlds.lift:make_gripper_lift",
        5,
        20,
        [
            Row("cmax", "1 of 10; 377; 16.5 → 15.0", seeds=2),
            Row("cmaxpp", "6 of 10; 332; 24.1 → 10.8", seeds=2),
            Row("acmaxpp", "5 of 10; 372; 16.5 → 10.6", seeds=2),
            *OURS,
        ],
    ),
    "track": Study(
        "raycmax.worlds.track:make_skid_track",
        4,
        200,
        [
            Row("cmax", "2 of 10"),
            Row("cmaxpp", "10 of 10; 1,368 → 126"),
            Row("acmaxpp", "10 of 10; 614 → 118"),
            Row("qlearning", "0 of 10"),
            *OURS,
        ],
    ),
    "push": Study(
        "push",
        20,
        1,
        [
            Row("cmax", "80%; 192", "networks"),
            Row("cmax", variant="tables"),
            Row("model-knn", "50%; 533", "tables"),
            Row("qlearning", "45%; 441", "tables"),
            *OURS,
        ],
    ),
}


def measure(arguments: argparse.Namespace, study: Study, row: Row) -> Contender:
    flags = {**VARIANTS.get(row.variant, {}), "repetitions": study.repetitions, "stop_on_failure": True}

    def announce(experiment: Any, result: raycmax.RunResult) -> None:
        seed, total = experiment.settings["seed"], sum(result.charged_costs())
        print(study.world, row.agent, seed, result.repetitions[-1].outcome, f"{total:.0f}", file=sys.stderr)

    comparison = Comparison(study.world, [row.agent], seeds(arguments, row.seeds or study.seeds), {}, flags)
    [contender] = comparison.run(arguments.out, WorkerSettings(workers=arguments.jobs), announce)
    return replace(contender, setting=row.variant)


def mean_cost(contender: Contender, part: slice) -> str:
    """Of the repetitions that reached the goal, as the authors count."""
    costs = contender.costs[:, part][contender.reached[:, part]]
    return f"{costs.mean():.1f}" if len(costs) else "none"


def endings(contender: Contender) -> str:
    """Such as "3 of 5 (2 stuck)"."""
    outcomes = Counter(result.repetitions[-1].outcome for result in contender.results)
    finished = f"{outcomes.pop('goal', 0)} of {len(contender.results)}"
    failures = ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items()))
    return f"{finished} ({failures})" if failures else finished


def cells(row: Row, contender: Contender) -> dict[str, str]:
    whole, totals = contender.reached.all(axis=1), contender.costs.sum(axis=1)
    estimate, repetitions = Estimate.of_costs(totals), contender.costs.shape[1]
    found = {
        "Agent": f"`{row.agent}` {row.variant}".strip(),
        "Finish": endings(contender),
        "Their total cost": f"{totals[whole].mean():,.0f}" if whole.any() else "none",
    }
    if repetitions > 1:
        tenth = repetitions // 10
        found["First"] = mean_cost(contender, slice(1))
        found[f"Last {tenth}"] = mean_cost(contender, slice(-tenth, None))
    found["Total, failures charged"] = f"{estimate.mean:,.0f} ± {estimate.high - estimate.mean:,.0f}"
    return found | {"The authors": row.authors}


def table_of(study: Study, contenders: Sequence[Contender]) -> str:
    rows = list(map(cells, study.rows, contenders))
    return markdown(list(rows[0]), [row.values() for row in rows])


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--first-seed", type=int, default=300)
    arguments = options.parse_args()
    results = {
        name: [measure(arguments, study, row) for row in study.rows] for name, study in STUDIES.items()
    }
    (DOCS / "images" / "track.png").write_bytes(style.png(figure_of(results["track"])))
    laps = [done for run in results["track"][-1].results for done in run.repetitions]
    template = jinja2.Template(
        Path(__file__).with_suffix(".md.jinja").read_text(), keep_trailing_newline=True
    )
    page = template.render(
        hardware=hardware(),
        first_seed=arguments.first_seed,
        studies=STUDIES,
        tables={name: table_of(STUDIES[name], contenders) for name, contenders in results.items()},
        best_lap=np.mean([lap.optimal_cost for lap in laps]),
    )
    (DOCS / "reproduction.md").write_text(page)


if __name__ == "__main__":
    main()
