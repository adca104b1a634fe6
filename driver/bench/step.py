"""The time of a whole real step, of a long run and of starting up, on one thread."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean

import numpy as np
import torch

from raycmax.driver.bench.drive import Drive
from raycmax.driver.bench.lookahead import ACTIONS, FEATURES, bare_network
from raycmax.driver.bench.timing import Ratio, growth, side_by_side
from raycmax.driver.bench.world import make_lattice
from raycmax.worlds.grid.world import make_grid

_WARM_UP_STEPS, _USUAL_STEPS = 30, 400
_LIBRARIES = "import numpy, scipy, numba"
_FIRST_COMPILED_CALL = (
    f"{_LIBRARIES}; from raycmax.planner.model.keys import goal_keys; goal_keys(numpy.ones((1, 1)))"
)
_SMALL_RUN = "run grid --size 8 --agent cmax --values table --repetitions 2"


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


def _whole_step() -> Ratio:
    drive = Drive(make_lattice(0), "cmaxpp", {"max_steps": sys.maxsize})
    drive.take(_WARM_UP_STEPS)
    adam = side_by_side(partial(drive.take, 1), _bare_adam_steps())[1]
    ours = fmean(drive.step_ms[_WARM_UP_STEPS:])
    return Ratio("one `cmaxpp` step", "six bare Adam steps", ours, 1000 * adam, "ms", most=2.5)


def on_gpu() -> Iterator[Ratio]:
    """Whole steps with the papers' networks and with large ones, if there is a GPU."""
    for width, batch in ((64, 32), (256, 256), (1024, 256)) if torch.cuda.is_available() else ():
        settings = {"max_steps": sys.maxsize, "hidden_layers": [width] * 3, "value_batch": batch}
        drives = [Drive(make_lattice(0), "cmaxpp", settings | {"device": name}) for name in ("cuda", "cpu")]
        for drive in drives:
            drive.take(3)
        trainers = [drive.agent.context.learner.values.trainers["values"] for drive in drives]  # type: ignore[attr-defined]
        batches = np.ones((5 * batch, FEATURES), np.float32), np.ones((5 * batch, 1))
        steps = side_by_side(*(partial(drive.take, 1) for drive in drives))
        fits = side_by_side(*(partial(trainer.regress, *batches) for trainer in trainers))
        for work, seconds in (("a step", steps), ("one fit", fits)):
            yield Ratio.of_times(f"{work} on the GPU, layers of {width}, batch {batch}", "the CPU", *seconds)


def _with_tables(steps: int) -> Drive:
    drive = Drive(make_grid(0, ice=0.2), "cmaxpp", {"values": "table", "max_steps": sys.maxsize})
    drive.take(steps)
    return drive


def _long_run() -> Iterator[Ratio]:
    """With tables, whose short steps would show any growth of the records."""
    _with_tables(_USUAL_STEPS)  # loads the compiled code
    drives = old, young = _with_tables(10), _with_tables(1)
    for _ in range(_USUAL_STEPS - 1):
        old.take(10)
        young.take(1)
    runs = (partial(_with_tables, drive.agent.steps) for drive in drives)
    yield from growth("a run of 4,000 steps", *runs, seconds=[sum(drive.step_ms) / 1000 for drive in drives])
    for _ in range(_USUAL_STEPS):
        old.take(1)
        young.take(1)
    late, early = (fmean(drive.step_ms[-_USUAL_STEPS:]) for drive in drives)
    yield Ratio("a step after 4,000", "one after 400", late, early, "ms")


def _start_up() -> Iterator[Ratio]:
    def python(*arguments: str) -> Callable[[], object]:
        return partial(subprocess.run, [sys.executable, "-c", *arguments], check=True, capture_output=True)

    command = python("from raycmax.driver.cli.app import main; main()", *_SMALL_RUN.split())
    ours, imports, first_call = side_by_side(command, python(_LIBRARIES), python(_FIRST_COMPILED_CALL))
    yield Ratio.of_times(f"`raycmax {_SMALL_RUN}`", f"`{_LIBRARIES}`", ours, imports, most=2)
    yield Ratio.of_times("the same", "that and one call of cached code", ours, first_call)


def measure() -> Iterator[Ratio]:
    yield _whole_step()
    yield from on_gpu()
    yield from _long_run()
    yield from _start_up()
