"""A run on the terminal: a progress bar, a line for each repetition, and a summary."""

import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from raycmax.driver.loop import Watcher
from raycmax.driver.records import Point, Repetition, RunResult, StepRecord
from raycmax.driver.training.records import Progress as TrainingProgress

if TYPE_CHECKING:
    from raycmax.driver.training.runs import Training

_LONGEST_SILENCE = 8.0
"""Seconds, where there is no terminal for a progress bar."""


def console() -> Console:
    """Standard error, with users' text shown as it is."""
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class RobotWatcher(Watcher):
    """A line for each repetition, or for each step, behind the robot's name."""

    def __init__(self, verbose: bool, name: str = "") -> None:
        self.verbose, self.console, self.prefix = verbose, console(), name and f"{name}, "
        self.steps = 0

    def step(self, record: StepRecord) -> None:
        self.steps += 1
        if self.verbose:
            verdict = (
                "discrepancy: blocked"
                if record.blocked
                else "discrepancy"
                if record.discrepancy
                else "as predicted"
            )
            taken = record.action
            named = f"control {_point(taken)}" if isinstance(taken, list) else f"action {taken}"
            self.console.print(
                f"  {self.prefix}step {self.steps}: {named} by {record.search}, "
                f"f {_number(record.value)}, h {_number(record.heuristic)}, "
                f"predicted {_point(record.predicted)}, real {_point(record.next_state)}, "
                f"{verdict}{', collision' * bool(record.collision)}"
            )

    def repetition(self, index: int, repetition: Repetition) -> None:
        self.steps = 0
        collisions = "-" if repetition.collisions is None else repetition.collisions
        self.console.print(
            f"{self.prefix}repetition {index + 1:>3}: {repetition.outcome:<10} {repetition.steps:>5} steps, "
            f"cost {repetition.cost:>8.2f}, {repetition.discrepancies:>3} discrepancies, "
            f"{collisions:>2} collisions, {repetition.seconds:.1f} s",
            style=None if repetition.outcome == "goal" else "red",
        )


class TerminalWatcher(RobotWatcher):
    def __init__(self, verbose: bool) -> None:
        super().__init__(verbose)
        self.bar = Progress(
            TextColumn("repetition"),
            MofNCompleteColumn(),
            BarColumn(),
            TextColumn("step {task.fields[steps]}"),
            TimeElapsedColumn(),
            console=self.console,
            transient=True,
            redirect_stdout=False,
            disable=not self.console.is_terminal,
        )
        self.task = self.bar.add_task("run", total=None, steps=0)
        self._spoke = time.monotonic()

    def __enter__(self) -> Self:
        if not self.bar.disable:
            self.bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def start(self, done: int, repetitions: int) -> None:
        self.bar.update(self.task, completed=done, total=repetitions)

    def step(self, record: StepRecord) -> None:
        super().step(record)
        self.bar.update(self.task, steps=self.steps)
        if self.bar.disable and not self.verbose and time.monotonic() > self._spoke + _LONGEST_SILENCE:
            self._spoke = time.monotonic()
            self.console.print(f"On the way, at step {self.steps:,}.")

    def repetition(self, index: int, repetition: Repetition) -> None:
        self.bar.update(self.task, completed=index + 1, steps=0)
        self._spoke = time.monotonic()
        super().repetition(index, repetition)


def summary(result: RunResult) -> str:
    repetitions = result.repetitions
    finished = [repetition for repetition in repetitions if repetition.outcome == "goal"]
    lines = [
        f"{len(finished)} of {len(repetitions)} repetitions reached the goal, "
        f"in {sum(repetition.steps for repetition in repetitions)} real steps."
    ]
    if counted := [done.collisions for done in repetitions if done.collisions is not None]:
        among = "all" if len(counted) == len(repetitions) else f"the {len(counted)} that counted them"
        lines.append(f"Collisions: {sum(counted)} in {among}, {counted[-1]} in the last repetition.")
    if finished:
        costs = [repetition.cost for repetition in finished]
        lines.append(f"Their cost: first {costs[0]:.2f}, last {costs[-1]:.2f}, best {min(costs):.2f}.")
        optima = [repetition.optimal_cost or 0.0 for repetition in repetitions]
        if all(optima):
            optimum = f"is {optima[0]:.2f}" if len(set(optima)) == 1 else "differs between them"
            if result.succeeded:  # over the survivors alone, a ratio would flatter
                optimum += f"; together they cost {sum(costs) / sum(optima):.2f} times that"
            lines.append(f"The real optimum {optimum}.")
    return "\n".join([*lines, *_work_done(result)])


def fleet_summary(results: Mapping[str, RunResult]) -> str:
    lines = [f"{name}: {' '.join(summary(result).splitlines()[:3])}" for name, result in results.items()]
    trips = [done for result in results.values() for done in result.repetitions]
    arrived, collisions = (
        sum(done.outcome == "goal" for done in trips),
        sum(done.collisions or 0 for done in trips),
    )
    return "\n".join(
        [
            *lines,
            f"Together: {arrived} of {len(trips)} repetitions reached the goal; collisions: {collisions}.",
        ]
    )


def _work_done(result: RunResult) -> Iterator[str]:
    work, workers = result.work, result.settings.get("workers")
    if work.states_on_driver or work.states_on_workers:
        shared = f"the workers computed {work.states_on_workers:,} states, " * bool(workers)
        yield (
            f"For the robot's searches {shared}the driver computed {work.states_on_driver:,}, "
            f"and the cache answered {work.states_cached:,} times."
        )
    elif workers and not work.training_jobs:
        yield "The workers had nothing to do: the model is cheap, and no residual was trained."
    if work.updates:
        where = "on the workers" if workers else "here"
        yield f"The residual took {work.updates:,} Adam steps, from {work.training_jobs:,} jobs {where}."
        if third := len(result.repetitions) // 3:
            first, last = (
                sum(done.expansions for done in part) // third
                for part in (result.repetitions[:third], result.repetitions[-third:])
            )
            yield f"Expansions in a repetition: {first:,} in the first {third}, {last:,} in the last {third}."


def print_progress(record: TrainingProgress) -> None:
    line = f"step {record.steps:>9,}: {_scores(record.mean_return, record.success_rate)}"
    if record.eval_return is not None:
        line += f"; without exploration {_scores(record.eval_return, record.eval_success_rate)}"
    console().print(f"{line}; {record.seconds:.1f} s")


def training_summary(training: "Training") -> str:
    return (
        f"After {training.steps:,} real steps, "
        f"{training.settings['final_episodes']} episodes without exploration: "
        f"{_scores(training.mean_return, training.success_rate)}."
    )


def _scores(mean_return: float, success_rate: float | None) -> str:
    return f"return {mean_return:,.2f}" + ("" if success_rate is None else f", success {success_rate:.0%}")


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _point(point: Point) -> str:
    return "(" + ", ".join(f"{value:.6g}" for value in point) + ")"
