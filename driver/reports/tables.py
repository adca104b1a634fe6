"""The page's words and numbers, as plain text. The template escapes them."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from raycmax.driver.reports.logged_run import LoggedRun
from raycmax.driver.reports.mistakes import Mistake

MOST_MISTAKES = 20
NOTHING = "–"
_MOST_AXES = 12


def names_of(folders: Sequence[Path]) -> list[str]:
    """The ends of the runs' paths, as short as tells them apart."""
    paths = [Path(os.path.abspath(folder)).parts for folder in folders]
    length = 1
    while len({parts[-length:] for parts in paths}) < len(set(paths)):
        length += 1
    return [str(Path(*parts[-length:])) for parts in paths]


def number(value: float | None) -> str:
    if value is None or np.isnan(value):
        return NOTHING
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def point(values: Iterable[float]) -> str:
    numbers = [f"{value:.0f}" if value % 1 == 0 else f"{value:.6g}" for value in values]
    return f"({', '.join(numbers[:_MOST_AXES])}{', …' * (len(numbers) > _MOST_AXES)})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def summary(run: LoggedRun) -> dict[str, str]:
    """The same keys for every run."""
    costs, reached, optima = run.costs, run.reached, run.optima
    known = reached & (optima > 0)

    def cost(index: int) -> str:
        return number(costs[index]) + " (failed)" * (not reached[index]) if len(costs) else NOTHING

    return {
        "Reached the goal": f"{reached.sum():,} of {len(reached):,}",
        "First cost": cost(0),
        "Last cost": cost(-1),
        "Last optimum": number(optima[-1] if len(optima) else run.header.optimal_cost),
        "Cost ÷ optimum": f"{costs[known].sum() / optima[known].sum():.2f}" if known.any() else NOTHING,
        "Real steps": f"{run.steps:,}",
        "Mispredicted": f"{run.wrong.sum():,}",
        "Collisions": f"{run.collided.sum():,}",
        "Seconds": number(round(run.seconds.sum(), 2)) if len(costs) else NOTHING,
    }


def remarks(run: LoggedRun) -> list[str]:
    """What the reader should know before trusting the summary."""
    found = []
    if failures := Counter(done.outcome for done in run.repetitions if done.outcome != "goal"):
        kinds = ", ".join(f"{count:,} {outcome}" for outcome, count in failures.most_common())
        found.append(
            f"{counted(failures.total(), 'repetition')} did not reach the goal ({kinds}); "
            "“Cost ÷ optimum” counts only those that did."
        )
    if not run.steps:
        found.append("No step has been recorded.")
    elif run.unfinished_steps:
        steps = counted(run.unfinished_steps, "step")
        found.append(
            f"Repetition {len(run.repetitions) + 1} is unfinished after {steps}: "
            "the run is in progress, or was stopped. It has no cost or time yet."
        )
    if len(run.repetitions) < (planned := run.header.loop.get("repetitions", 0)):
        found.append(f"Repetitions ended: {len(run.repetitions):,} of the {planned:,} that were asked for.")
    return found


def time_shares(run: LoggedRun) -> list[str]:
    """Search, learning, the rest, and all of it for each real step."""
    seconds, steps = run.seconds.sum(axis=0), sum(done.steps for done in run.repetitions)
    if not seconds.sum():
        return [NOTHING] * 4
    shares = [f"{part:,.2f} s ({part / seconds.sum():.0%})" for part in seconds]
    return [*shares, f"{1000 * seconds.sum() / steps:,.1f} ms" if steps else NOTHING]


def mistake_row(mistake: Mistake) -> dict[str, str]:
    observed, kind, costs = mistake.commonest()
    first, last = mistake.first_repetition + 1, mistake.last_repetition + 1
    others = len(mistake.costs) - 1
    forbidden, taken = mistake.predicted_cost is None, mistake.action
    return {
        "State": point(mistake.state),
        **({"Control": point(taken)} if isinstance(taken, tuple) else {"Action": str(taken)}),
        "Predicted": NOTHING if forbidden else point(mistake.predicted),
        "Observed": point(observed),
        "Predicted cost": number(mistake.predicted_cost),
        "Observed cost": number(fmean(costs)),
        "What happened": kind + f" ({len(costs):,}×; {counted(others, 'other outcome')})" * bool(others),
        "Wrong": f"{mistake.count:,} of {mistake.tried:,}",
        "Repetitions": str(first) if first == last else f"{first}–{last}",
    }


def residual_rows(run: LoggedRun) -> list[dict[str, str]]:
    picture = run.picture
    return [
        {
            **({"Control": "any"} if run.actions.ndim > 1 else {"Action": str(action)}),
            "Steps": f"{count:,}",
            "Mean correction": point(float(f"{value:.3g}") + 0.0 for value in correction.round(6)),
            "Error before": f"{before:.3f}",
            "Error after": f"{after:.3f}",
        }
        for action, count, correction, (before, after) in zip(
            picture.actions, picture.counts, picture.corrections, picture.errors, strict=True
        )
    ]


def task(run: LoggedRun) -> dict[str, Any]:
    header, experiment = run.header, run.header.experiment
    world = {"world": experiment.world} if experiment else {"world": "one's own, from Python"}
    options = {f"option {name}": value for name, value in experiment.options.items()} if experiment else {}
    return world | options | {"agent": header.agent, **header.loop}


def side_by_side(columns: Sequence[dict[str, Any]]) -> dict[str, list[str]]:
    """For each name that any run has, every run's value."""
    names = dict.fromkeys(name for column in columns for name in column)
    return {name: [_text(column.get(name)) for column in columns] for name in names}


def _text(value: Any) -> str:
    if value is None:
        return NOTHING
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
