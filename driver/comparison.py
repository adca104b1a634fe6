"""Agents × settings × seeds: what to run, and the statistics of what came out."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from raycmax.common.arrays import Bools, Floats
from raycmax.common.errors import InputError
from raycmax.driver.agents import AGENTS, AgentChoice, make_strategy
from raycmax.driver.experiment import Experiment, describe
from raycmax.driver.records import RunResult
from raycmax.driver.references import resolve
from raycmax.driver.runs import run
from raycmax.driver.settings import RunSettings
from raycmax.driver.sweep import Job, run_all
from raycmax.workers.settings import WorkerSettings
from raycmax.worlds.options import parse_assignments
from raycmax.worlds.registry import WORLDS

NOT_RUN = "not-run"
"""The outcome of a repetition that `stop_on_failure` left out. It is charged like a failure."""
_MAX_SEEDS = 1_000_000


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, and its 95% confidence interval. One seed gives no interval for a cost: NaN."""

    mean: Floats
    low: Floats
    high: Floats

    @classmethod
    def of_costs(cls, costs: Floats) -> "Estimate":
        """Student's interval, over the first axis."""
        mean, count = costs.mean(axis=0), len(costs)
        half = stats.t.ppf(0.975, count - 1) * stats.sem(costs) if count > 1 else np.nan
        floor = 0 if (costs >= 0).all() else -np.inf  # a study may give returns
        return cls(mean, np.maximum(mean - half, floor), mean + half)

    @classmethod
    def of_successes(cls, successes: Bools) -> "Estimate":
        """Wilson's interval, over the first axis. It keeps its width when all seeds succeed."""
        wilson = np.vectorize(
            lambda count: stats.binomtest(count, len(successes)).proportion_ci(0.95, "wilson")
        )
        return cls(successes.mean(axis=0), *wilson(successes.sum(axis=0)))

    def spelt(self, form: str, index: int | tuple[()] = ()) -> str:
        """The mean at `index`, with its interval if it has one."""
        mean, low, high = (np.asarray(part)[index] for part in vars(self).values())
        return f"{mean:{form}}" + (f" ({low:{form}} to {high:{form}})" if low < high else "")

    def to_json(self) -> dict[str, Any]:
        none = np.array(None)
        return {name: np.where(np.isnan(part), none, part).tolist() for name, part in vars(self).items()}


@dataclass(frozen=True)
class Contender:
    """One agent with one value of each swept setting: S runs of R repetitions."""

    agent: str
    setting: str
    """Such as "radius=3"; empty without a sweep."""
    seeds: Sequence[int]
    results: Sequence[RunResult]

    @property
    def label(self) -> str:
        return f"{self.agent} {self.setting}".strip()

    @property
    def costs(self) -> Floats:
        """(S, R), with failures charged."""
        return np.array([result.charged_costs() for result in self.results])

    @property
    def reached(self) -> Bools:
        """(S, R)"""
        reached = np.zeros(self.costs.shape, bool)
        for row, result in zip(reached, self.results, strict=True):
            row[: len(result.repetitions)] = [done.outcome == "goal" for done in result.repetitions]
        return reached

    @property
    def collisions(self) -> Estimate:
        """Of a whole run."""
        return Estimate.of_costs(np.array([result.collisions for result in self.results], float))

    def rows(self) -> Iterator[dict[str, Any]]:
        """One for each seed and repetition."""
        for seed, result in zip(self.seeds, self.results, strict=True):
            for index, charged in enumerate(result.charged_costs()):
                done = vars(result.repetitions[index]) if index < len(result.repetitions) else {}
                place = {"agent": self.agent, "setting": self.setting, "seed": seed, "repetition": index + 1}
                yield {**place, "outcome": NOT_RUN, **done, "charged_cost": charged}

    def to_json(self) -> dict[str, Any]:
        return {
            "agent": self.agent,
            "setting": self.setting,
            "seeds": list(self.seeds),
            "finished_all": int(self.reached.all(axis=1).sum()),
            "total_cost": Estimate.of_costs(self.costs.sum(axis=1)).to_json(),
            "total_collisions": self.collisions.to_json(),
            "cost": Estimate.of_costs(self.costs).to_json(),
            "success_rate": Estimate.of_successes(self.reached).to_json(),
        }


def parse_seeds(text: str) -> range:
    try:
        first, end = (int(bound) if bound.strip() else 0 for bound in text.split(":"))
    except ValueError:
        first = end = -1
    if not 0 <= first < end:
        raise InputError(
            f"setting seeds = {text!r}: it should be FROM:TO with the end excluded, such as 0:10"
        )
    if end - first > _MAX_SEEDS:
        raise InputError(f"setting seeds = {text!r:.80}: the limit is {_MAX_SEEDS:,} seeds")
    return range(first, end)


def parse_list(name: str, text: str) -> list[str]:
    """Commas within brackets belong to their entry."""
    entries = [entry.strip() for entry in re.split(r",(?![^\[(]*[\])])", text)]
    if not all(entries):
        raise InputError(f"{name} should be a list with commas between its entries, not {text!r}")
    return list(dict.fromkeys(entries))


def parse_sweeps(sweeps: Sequence[str]) -> dict[str, list[str]]:
    swept: dict[str, list[str]] = {}
    for text in sweeps:
        name, equals, values = text.partition("=")
        name = name.strip().removeprefix("--").replace("-", "_")
        if not (name and equals):
            raise InputError(f"--sweep {text!r} should be SETTING=A,B, such as radius=1,3,5")
        if name in ("seed", "agent"):
            raise InputError(f"--sweep cannot vary the {name}; --{name}s does that")
        swept[name] = list(dict.fromkeys(swept.get(name, []) + parse_list(f"--sweep {name}", values)))
    return swept


@dataclass(frozen=True)
class Comparison:
    """`flags` and `config` are those of `raycmax run`. A swept value wins over both."""

    world: str
    agents: Sequence[str]
    seeds: Sequence[int]
    swept: Mapping[str, Sequence[str]]
    flags: Mapping[str, Any]
    config: Path | None = None

    def cases(self) -> list[tuple[str, dict[str, str]]]:
        choices = [dict(zip(self.swept, values, strict=True)) for values in product(*self.swept.values())]
        return list(product(self.agents, choices))

    def experiments(self) -> list[Experiment]:
        """Seed by seed, so that an early look at an unfinished sweep is fair. All are checked."""
        for agent in self.agents:
            make_strategy(agent)
        return [self._describe(seed, *case) for seed in self.seeds for case in self.cases()]

    def _describe(self, seed: int, agent: str, choice: dict[str, str]) -> Experiment:
        flags = {**self.flags, "agent": agent, "seed": seed}
        for name, value in choice.items():
            parsed = parse_assignments([f"{name}={value}"])
            if self.world in WORLDS or name in RunSettings.model_fields:
                flags[name] = parsed[name] if value.startswith(("[", "(")) else value
            else:
                flags["options"] = {**flags.get("options", {}), **parsed}
        return describe(self.world, flags, self.config)

    def run(
        self, folder: Path, jobs: WorkerSettings, finished: Callable[[Experiment, RunResult], None]
    ) -> list[Contender]:
        """`finished` hears of the runs that were not in `folder` already."""

        def announce(job: Job, fields: Any) -> None:
            finished(Experiment(**job.description["run"]), RunResult.from_json(fields))

        kept = run_all(list(map(_job_of, self.experiments())), folder, jobs, announce)
        results, cases = list(map(RunResult.from_json, kept)), self.cases()
        return [
            Contender(
                agent, " ".join(map("=".join, choice.items())), self.seeds, results[index :: len(cases)]
            )
            for index, (agent, choice) in enumerate(cases)
        ]


def _job_of(experiment: Experiment) -> Job:
    """Users' code is loaded here and travels with the job, since other machines lack their files."""
    factory, agent = None if experiment.built_in else experiment.factory(), experiment.agent
    choice = agent if agent is None or agent in AGENTS else resolve(agent)
    return Job({"run": asdict(experiment)}, partial(_run, experiment, factory, choice))


def _run(experiment: Experiment, factory: Any, agent: AgentChoice | None) -> dict[str, Any]:
    return run(experiment.problem(factory), agent=agent, **experiment.settings).to_json()
