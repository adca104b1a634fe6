"""The time of a whole real step, of a long run and of starting up, on one thread."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import torch

from raycmax.driver.agent import Agent
from raycmax.driver.bench.lookahead import ACTIONS, FEATURES, bare_network
from raycmax.driver.bench.timing import Ratio, peak_bytes, side_by_side
from raycmax.driver.bench.world import make_lattice
from raycmax.driver.loop import Loop, Watcher
from raycmax.driver.robot import Robot
from raycmax.driver.settings import LoopSettings
from raycmax.worlds.grid.world import make_grid
from raycmax.worlds.problem import Problem

_WARM_UP_STEPS, _USUAL_STEPS = 30, 400
_LIBRARIES = "import numpy, scipy, numba"
_FIRST_COMPILED_CALL = (
    f"{_LIBRARIES}; from raycmax.planner.model.keys import goal_keys; goal_keys(numpy.ones((1, 1)))"
)
_SMALL_RUN = "run grid --size 8 --agent cmax --values table --repetitions 2"


class Stepper:
    """Each call is one real step, in a world whose own step costs next to nothing."""

    def __init__(self, problem: Problem, agent: Agent) -> None:
        self.loop = Loop(Robot(problem, agent.model), agent, LoopSettings(max_steps=sys.maxsize), Watcher())
        self.loop.begin(0)

    def __call__(self) -> None:
        if outcome := self.loop.step():
            self.loop.finish(outcome)
            self.loop.begin(len(self.loop.agent.repetitions))

    def take(self, steps: int) -> None:
        for _ in range(steps):
            self()


def _bare_adam_steps() -> Callable[[], None]:
    """Three for V on 32 × 5 rows and three for Q on 128, with PyTorch's quickest Adam."""
    fits = []
    for rows, outputs in ((160, 1), (128, ACTIONS)):
        network = bare_network(outputs)
        optimiser = torch.optim.Adam(network.parameters(), fused=True)
        fits += 3 * [(network, optimiser, torch.randn(rows, FEATURES), torch.randn(rows, outputs))]

    def fit() -> None:
        for network, optimiser, inputs, targets in fits:
            optimiser.zero_grad()
            torch.autograd.backward(torch.nn.functional.mse_loss(network(inputs), targets))
            optimiser.step()

    return fit


def _lattice_stepper(**settings: Any) -> Stepper:
    problem = make_lattice(0)
    stepper = Stepper(problem, Agent(problem.model, "cmaxpp", **settings))
    stepper.take(_WARM_UP_STEPS)
    return stepper


def _table_stepper() -> Stepper:
    problem = make_grid(0, ice=0.2)
    return Stepper(problem, Agent(problem.model, "cmaxpp", values="table"))


def _long_run() -> Iterator[Ratio]:
    """With tables, whose short steps would show any growth of the records."""
    _table_stepper().take(_USUAL_STEPS)  # loads the compiled code
    old, young, seconds = _table_stepper(), _table_stepper(), [0.0, 0.0]
    for _ in range(_USUAL_STEPS // 10):
        for index, (stepper, steps) in enumerate(((old, 100), (young, 10))):
            began = time.perf_counter()
            stepper.take(steps)
            seconds[index] += time.perf_counter() - began
    yield Ratio.of_times("a run of 4,000 steps: time", "400 steps", *seconds, most=12)
    peaks = [peak_bytes(lambda n=n: _table_stepper().take(n * _USUAL_STEPS)) / 2**20 for n in (10, 1)]  # type: ignore[misc]
    yield Ratio("a run of 4,000 steps: peak memory", "400 steps", peaks[0], peaks[1], "MiB", most=12)
    yield Ratio.of_times("a step after 4,000", "one after 400", *side_by_side(a=old, b=young).values())


def _start_up() -> Iterator[Ratio]:
    commands = (
        ["-c", "from raycmax.driver.cli.app import main; main()", *_SMALL_RUN.split()],
        ["-c", _LIBRARIES],
        ["-c", _FIRST_COMPILED_CALL],
    )

    def timed(arguments: list[str]) -> float:
        began = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        return time.perf_counter() - began

    rounds = [[timed(command) for command in commands] for _ in range(6)][1:]  # the first fills the caches
    ours, imports, first_call = (median(seconds) for seconds in zip(*rounds, strict=True))
    yield Ratio.of_times(f"`raycmax {_SMALL_RUN}`", f"`{_LIBRARIES}`", ours, imports, most=2)
    yield Ratio.of_times("the same", "that and one call of cached code", ours, first_call)


def measure() -> Iterator[Ratio]:
    seconds = side_by_side(
        step=_lattice_stepper(), whole=_lattice_stepper(chunk_size=32), adam=_bare_adam_steps()
    )
    yield Ratio.of_times("one `cmaxpp` step", "six bare Adam steps", seconds["step"], seconds["adam"], most=3)
    yield Ratio.of_times("with `chunk_size` 32", "six bare Adam steps", seconds["whole"], seconds["adam"])
    yield from _long_run()
    yield from _start_up()
