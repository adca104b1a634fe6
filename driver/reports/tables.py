"""The page's words and numbers, as plain text. The template escapes them."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.angles import short_way
from raycmax.common.arrays import Bools, Floats
from raycmax.driver.records import Repetition
from raycmax.driver.reports.logged_run import OBSERVED, PREDICTED, START, LoggedRun
from raycmax.driver.reports.mistakes import Mistake

MOST_MISTAKES = 20
NOTHING = "–"
_MOST_AXES, _MOST_MISSES = 12, 2
_FAILURES = {
    "stuck": "found no way on (stuck)",
    "terminated": "ended by the world, as after a crash (terminated)",
    "aborted": "called off (aborted)",
}


class Link(NamedTuple):
    """To a moment of the replay."""

    text: str
    repetition: int
    step: int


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


def _fraction(value: float) -> str:
    """A place on a map of the earth needs its decimals as much as any other."""
    return f"{value:.3g}" if abs(value) < 1 else f"{round(value, 2):.12g}"


def point(values: Iterable[float]) -> str:
    numbers = [f"{value:.0f}" if value % 1 == 0 else _fraction(value) for value in values]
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
        "Stalls": f"{run.stalled.sum():,}",
        "Seconds": number(round(run.seconds.sum(), 2)) if len(costs) else NOTHING,
    }


def ending(run: LoggedRun, index: int) -> str:
    """Of a repetition that has begun."""
    if index >= len(run.repetitions):
        return "unfinished"
    done = run.repetitions[index]
    return f"{done.outcome}, cost {number(done.cost)}"


def _failure(run: LoggedRun, done: Repetition) -> str:
    if done.outcome != "step-limit":
        return _FAILURES[done.outcome]
    if not (limit := run.header.loop.get("max_steps")):
        return f"hit the loop's own limit, after {counted(done.steps, 'step')}"
    if done.steps >= limit:
        return f"hit max_steps, which is {limit:,}"
    return f"hit the environment's time limit, after {counted(done.steps, 'step')}"


def remarks(run: LoggedRun) -> list[str]:
    """What the reader should know before trusting the summary."""
    found = []
    if failures := Counter(_failure(run, done) for done in run.repetitions if done.outcome != "goal"):
        kinds = "; ".join(f"{count:,} {failure}" for failure, count in failures.most_common())
        found.append(
            f"{counted(failures.total(), 'repetition')} did not reach the goal: {kinds}. "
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


def time_shares(run: LoggedRun) -> dict[str, str]:
    seconds, steps = run.seconds.sum(axis=0), sum(done.steps for done in run.repetitions)
    shares = [f"{part:,.2f} s ({part / seconds.sum():.0%})" if seconds.any() else NOTHING for part in seconds]
    each = f"{1000 * seconds.sum() / steps:,.1f} ms" if steps else NOTHING
    return dict(
        zip(("Search", "Learning", "The world and the rest", "Per real step"), [*shares, each], strict=True)
    )


def mistake_rows(run: LoggedRun, mistakes: Sequence[Mistake]) -> list[dict[str, str | Link]]:
    if not mistakes:
        return []
    moves = np.abs(run.states[:, [OBSERVED, PREDICTED]] - run.states[:, None, START]).reshape(
        -1, run.states.shape[2]
    )
    units = np.array([np.median(along[along > 0]) if along.any() else 1.0 for along in moves.T])
    # The log does not say which axes are angles, but those jump by a whole turn.
    turns = (np.ptp(run.states, axis=(0, 1)) < 2.2 * np.pi) & (moves.max(axis=0) > np.maximum(5, 4 * units))
    turns &= run.fractional
    return [_mistake_row(run, mistake, units, turns) for mistake in mistakes]


def _mistake_row(run: LoggedRun, mistake: Mistake, units: Floats, turns: Bools) -> dict[str, str | Link]:
    """What has happened once is shown as it was measured, and all else by the states that it was taken
    for."""
    observed, kind, costs = mistake.commonest()
    first, last, step = mistake.first_repetition, mistake.last_repetition, mistake.first_step
    states = (
        run.states[step] if mistake.count == 1 else np.array([mistake.state, observed, mistake.predicted])
    )
    made, meant = np.where(turns, short_way(moves := states[1:] - states[START]), moves)
    misses = np.abs(made - meant) / units
    worst = [
        axis for axis in np.argsort(-misses, kind="stable")[:_MOST_MISSES] if misses[axis] > misses.max() / 3
    ]
    moved = "; ".join(f"{run.state_name(axis)} by {made[axis]:.3g}, not {meant[axis]:.3g}" for axis in worst)
    done = step + 1 - int(np.searchsorted(run.repetition_of, first))
    forbidden, taken, others = mistake.predicted_cost is None, mistake.action, len(mistake.costs) - 1
    return {
        "First seen": Link(f"repetition {first + 1}, step {done:,}", first, done),
        **({"Control": point(taken)} if isinstance(taken, tuple) else {"Action": run.action_name(taken)}),
        "What happened": kind + f" ({len(costs):,}×; {counted(others, 'other outcome')})" * bool(others),
        "Moved": moved if moved and not forbidden else NOTHING,
        "State": point(states[START]),
        "Predicted": NOTHING if forbidden else point(states[PREDICTED]),
        "Observed": point(states[OBSERVED]),
        "Cost (predicted)": f"{number(fmean(costs))} ({number(mistake.predicted_cost)})",
        "Wrong": f"{mistake.count:,} of {mistake.tried:,}"
        + f", until repetition {last + 1}" * (last > first),
    }


def residual_rows(run: LoggedRun) -> list[dict[str, str]]:
    picture = run.picture
    return [
        {
            **({"Control": "any"} if run.actions.ndim > 1 else {"Action": run.action_name(action)}),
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
