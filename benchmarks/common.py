"""What the benchmark scripts share: their arguments, their sweeps and their Markdown tables."""

import argparse
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from raycmax.driver.experiment import Experiment, describe
from raycmax.driver.records import RunResult
from raycmax.driver.sweep import sweep
from raycmax.workers.settings import WorkerSettings

DOCS = Path(__file__).parents[1] / "docs"
Section = Callable[[argparse.Namespace], None]


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="keeps finished runs")
    arguments.add_argument("--jobs", type=int, default=0, help="Ray workers; 0 stays in this process")
    return arguments


def sections_parser(description: str | None, sections: Sequence[Section]) -> argparse.ArgumentParser:
    arguments = parser(description)
    arguments.add_argument(
        "sections", nargs="*", help=f"any of: {', '.join(each.__name__ for each in sections)}"
    )
    arguments.add_argument("--first-seed", type=int, default=300)
    return arguments


def run_sections(arguments: argparse.Namespace, sections: Sequence[Section]) -> None:
    for section in sections:
        if section.__name__ in arguments.sections or not arguments.sections:
            print(f"### {section.__name__}\n")
            section(arguments)


def runs(arguments: argparse.Namespace, world: str, seeds: Iterable[int], **flags: Any) -> list[RunResult]:
    """One run for each seed, with what `raycmax run WORLD` takes as flags."""
    experiments = [describe(world, {**flags, "seed": seed}) for seed in seeds]
    return sweep(experiments, arguments.out, WorkerSettings(workers=arguments.jobs), _announce)


def seeds(arguments: argparse.Namespace, count: int) -> range:
    return range(arguments.first_seed, arguments.first_seed + count)


def total(results: list[RunResult], part: slice = slice(None)) -> float:
    return sum(sum(result.charged_costs()[part]) for result in results)


def failures(results: list[RunResult]) -> int:
    return sum(done.outcome != "goal" for result in results for done in result.repetitions)


def _announce(experiment: Experiment, result: RunResult) -> None:
    print(
        experiment.world,
        experiment.options,
        experiment.agent,
        experiment.settings,
        total([result]),
        file=sys.stderr,
    )


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(
        "| " + " | ".join(map(str, cells)) + " |" for cells in (header, ["---"] * len(header), *rows)
    )


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(markdown(header, rows), end="\n\n", flush=True)
