"""`raycmax bench scaling --robots`: what more robots gain, and what they cost the central learner."""

import math
import pickle
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from raycmax.common.arrays import Array
from raycmax.driver.bench.scaling import one_ray
from raycmax.driver.bench.timing import Ratio
from raycmax.driver.experiment import Experiment
from raycmax.driver.fleet import on_ray
from raycmax.driver.fleet.fleet import Fleet
from raycmax.driver.fleet.line import Call, Courier, Line, calls_of
from raycmax.driver.fleet.mailbox import Mailbox
from raycmax.driver.fleet.runs import fleet_for, loop_for
from raycmax.driver.loop import Watcher
from raycmax.driver.storage.findings import read_findings
from raycmax.learner.fleet.central import CentralLearner
from raycmax.learner.fleet.messages import Bulletin, Ground, Kind, Report, Status
from raycmax.learner.fleet.store import STORE, Store
from raycmax.learner.settings import LearnerSettings
from raycmax.planner.model.keys import goal_keys
from raycmax.planner.snapshot import Snapshot
from raycmax.workers.pool import WorkerPool, open_pool
from raycmax.workers.settings import WorkerSettings


class _Constants(NamedTuple):
    steps: int = 250
    """Of each robot that is timed."""
    rounds: int = 3
    drivers: int = 64
    rate: float = 10.0
    seconds: float = 30.0
    """So many replay steps, at that many a second and for so long."""
    discovering: int = 100
    """One in so many of those steps meets an obstacle that nobody knew."""
    scatter: float = 5.0
    """In typical moves, how far each replay is shifted at most."""
    history: int = 20_000
    """The steps that the learner has at first, and then ten times as many."""


FLEET = _Constants()


def measure(experiment: Experiment) -> Iterator[Ratio]:
    settings = WorkerSettings.parse_own(experiment.settings).model_copy(update={"workers": 2})
    with one_ray(settings):
        with open_pool(None, settings) as processes:
            _steps_a_second(experiment, processes, [[0], [1]], 20)  # loads the code
            rates = [
                [
                    _steps_a_second(experiment, processes, shares, FLEET.steps)
                    for shares in ([[0], [1]], [[0, 1]])
                ]
                for _ in range(FLEET.rounds)
            ]
        (two, busy_two), (one, busy_one) = np.median(rates, axis=0).tolist()
        yield Ratio("2 robots in 2 processes", "one", two, one, "steps/s", least=1.8)
        # What they hear of each other, and so how much they search, differs from run to run.
        yield Ratio("the CPU that their drivers use", "one process", busy_two, busy_one, "cores", least=1.8)
        ground, steps = _recorded(experiment)
        yield from _latency(ground, steps)
    yield from _growth(ground, steps)


def _steps_a_second(
    experiment: Experiment, processes: WorkerPool, shares: list[list[int]], steps: int
) -> tuple[float, float]:
    """And the cores that they keep busy. Each process takes the robots of one share, in turns."""
    with fleet_for(experiment, experiment.problem(), None, name := uuid4().hex, address=None):
        job = partial(_drive, experiment, experiment.factory(), name, steps)
        for share in shares:
            processes.submit(job, share, Snapshot(), timeout=math.inf)
        times: list[tuple[float, float]] = []
        while processes.in_flight:
            times += [taken for _, taken in processes.collect()]
    # A sum of their rates would count the robot with the cheaper steps for more than one process does.
    seconds, cpu = np.mean(times, axis=0).tolist()
    return sum(map(len, shares)) * steps / seconds, len(shares) * cpu / seconds


def _drive(
    experiment: Experiment,
    factory: Any,
    name: str,
    steps: int,
    model: None,
    snapshot: Snapshot,
    share: list[int],
) -> tuple[float, float]:
    problems = [experiment.problem(factory) for _ in share]
    with Fleet.join(name, problems[0].model, agent=experiment.agent) as fleet:
        loops = [
            loop_for(fleet, experiment, problem, str(number), number, Watcher())
            for number, problem in zip(share, problems, strict=True)
        ]
        for loop in loops:
            loop.settings = loop.settings.model_copy(update={"repetitions": steps})
        turns = [loop.turns() for loop in loops]
        for each in turns:  # the first step measures the model
            next(each)
        began = time.perf_counter(), time.thread_time()
        for each in turns * steps:
            next(each, None)
        taken = time.perf_counter() - began[0], time.thread_time() - began[1]
        # The core stays busy while the other robot is timed, unless this run ends first.
        for _ in islice(zip(*turns, strict=False), 0, None, 5):
            if sum(counts["steps"] >= steps for counts in fleet.robots().values()) == 2:
                break
        return taken


def _recorded(experiment: Experiment) -> tuple[Ground, Array]:
    """The steps of a robot's first trips that met nothing."""
    with tempfile.TemporaryDirectory() as folder:
        with fleet_for(experiment, problem := experiment.problem(), Path(folder), None) as fleet:
            loop = loop_for(fleet, experiment, problem, "recorded", 0, Watcher())
            loop.settings = loop.settings.model_copy(update={"repetitions": 2})
            loop.run()
        with closing(Store(Path(folder, STORE), writing=False)) as store:
            steps = read_findings(Path(folder)).steps
            assert store.ground
            return store.ground, steps[~(steps["contact"] | steps["fell"] | steps["wrong"])]


class _Replayer(Mailbox):
    """A driver without a planner. It notes when each discovery has reached it."""

    def __init__(self, call: Call, ground: Ground, steps: Array, number: int) -> None:
        super().__init__(call("admit", str(number), "", 0)[0])
        self.own_ground, self._recorded, self._number = ground, steps, number
        self._rng, self._shift, self.made = np.random.default_rng(number), np.zeros(3), 0
        self.found: dict[int, float] = {}
        self.heard: dict[int, float] = {}
        self.sizes: list[int] = []

    def step(self, discovering: bool = True) -> bool:
        """Returns whether it was a discovery. Those lie apart, where nobody has driven."""
        assert self.own_ground
        unit, place = self.own_ground.step, (self.made + self._number) % len(self._recorded)
        if not (place and self.made):
            self._shift[:2] = self._rng.uniform(-1, 1, 2) * FLEET.scatter * unit
        self.made += 1
        row = self._recorded[[place]]
        row["index"], row["places"] = self.made, row["places"] + self._shift
        if found := discovering and self._rng.integers(FLEET.discovering) == 0:
            row["contact"], row["places"] = (
                True,
                row["places"] + unit * np.array([1000 + self.made, 100 * self._number, 0]),
            )
        row["key"] = goal_keys(np.floor(2 * row["places"][:, 1] / unit))
        with self.open():
            self.steps.append(row)
            self.status = Status(row["places"][0, 1], unit / 2, self.made, novice=False)
            self.found |= {int(row["key"][0]): time.monotonic()} if found else {}
        return bool(found)

    def take(self, report: Report, bulletin: Bulletin) -> None:
        super().take(report, bulletin)
        assert self.own_ground
        self.bulletins.clear()
        self.sizes.append(len(pickle.dumps(bulletin)))
        data = b"".join(item.data for item in bulletin.news if item.kind == Kind.STEP)
        rows = np.frombuffer(data, self.own_ground.row)
        self.heard |= dict.fromkeys(rows["key"][rows["contact"]].tolist(), time.monotonic())


def _latency(ground: Ground, steps: Array) -> Iterator[Ratio]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        build = partial(CentralLearner, folder / STORE, LearnerSettings(), {}, True)
        call = stack.enter_context(on_ray.served(uuid4().hex, None, build, WorkerSettings().cluster_wait))
        drivers = [_Replayer(call, ground, steps, number) for number in range(FLEET.drivers)]
        lines = [stack.enter_context(closing(Courier("", call, driver))) for driver in drivers]
        for line in lines:
            line.start()
        began, count = time.monotonic(), round(FLEET.seconds * FLEET.rate) * len(drivers)
        for turn in range(count):
            time.sleep(max(0.0, began + turn / FLEET.rate / len(drivers) - time.monotonic()))
            lines[turn % len(lines)].ring(drivers[turn % len(drivers)].step())
        rate = count / (time.monotonic() - began)
        for line in lines * 2:
            line.flush(FLEET.seconds)
    waits = [
        max(other.heard.get(key, math.inf) for other in drivers if other is not driver) - when
        for driver in drivers
        for key, when in driver.found.items()
    ]
    work = f"{len(drivers)} drivers that replay steps"
    yield Ratio(
        f"{work}: their rate", "what was asked", rate, FLEET.rate * len(drivers), "steps/s", least=0.99
    )
    slowest = 1000 * float(np.quantile(waits, 0.99, method="higher"))
    yield Ratio(
        f"{work}: 99% of {len(waits)} discoveries have reached all", "the target", slowest, 1000, "ms", most=1
    )


def _growth(ground: Ground, steps: Array) -> Iterator[Ratio]:
    """In this process, without Ray's own costs. Each report has two steps, as at 10 Hz."""
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(CentralLearner(Path(folder, STORE), LearnerSettings(), {}, False)) as learner,
    ):
        call = calls_of(learner)
        drivers = [_Replayer(call, ground, steps, number) for number in range(FLEET.drivers)]
        figures = [_after(history, drivers, call) for history in (FLEET.history, 10 * FLEET.history)]
    for (short, long), work, unit in zip(
        zip(*figures, strict=True),
        ("the learner's CPU for a step", "a broadcast's size"),
        ("ms", "bytes"),
        strict=True,
    ):
        yield Ratio(
            f"{work}, after {10 * FLEET.history:,} steps", "a tenth of them", long, short, unit, most=1.25
        )


def _after(history: int, drivers: list[_Replayer], call: Call) -> tuple[float, float]:
    for driver in drivers:
        while driver.made < history // len(drivers):
            driver.step(discovering=False)
    for driver in drivers * 2:
        Line("", call, driver).ring()
        driver.sizes.clear()
    seconds, rounds = 0.0, 20
    for driver in drivers * rounds:
        driver.step(), driver.step()
        report, began = driver.report(), time.process_time()
        bulletin = call("exchange", report)
        seconds += time.process_time() - began
        driver.take(report, bulletin)
    return 1000 * seconds / (2 * rounds * len(drivers)), float(np.mean([driver.sizes for driver in drivers]))
