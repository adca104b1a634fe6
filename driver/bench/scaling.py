"""`raycmax bench scaling`: the same agent on several numbers of workers."""

import logging
import platform
import socket
import sys
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from raycmax.cluster import hardware
from raycmax.cluster.environment import temporary_environment
from raycmax.cluster.memory import total_memory
from raycmax.common.errors import InputError
from raycmax.common.files import replacing, require_writable, write_json
from raycmax.driver.agent import Agent
from raycmax.driver.agents import DEFAULT_AGENT
from raycmax.driver.bench.costly_model import CostKind, CostlyModel
from raycmax.driver.bench.drive import Drive
from raycmax.driver.bench.scaling_display import plot
from raycmax.driver.bench.scaling_report import FORMAT, Point, Workload, summarise
from raycmax.driver.bench.scaling_settings import ScalingSettings
from raycmax.driver.bench.stopwatch import Stopwatch
from raycmax.driver.bench.workloads import time_learning, time_lookahead, time_run
from raycmax.driver.experiment import Experiment, describe
from raycmax.learner.settings import CHUNK
from raycmax.planner.model.adapters.successor_cache import without_cache
from raycmax.planner.model.checked_model import build_model, builds_model
from raycmax.workers.pickling import pack
from raycmax.workers.settings import WorkerSettings

logger = logging.getLogger(__name__)

LATTICE = "raycmax.driver.bench.world:make_lattice"
MAZE = "raycmax.driver.bench.world:make_maze"
_OF_BATCHES = {"mode", "batch", "repeats", "repeat_steps", "repeat_seconds"}
LATTICE_COST_MS = 2.0
AGENT = "cmaxpp"
"""Its searches all have the same length, so equal batches are equal work."""


def measure(
    world: str | None,
    flags: dict[str, Any],
    config: Path | None = None,
    out: Path | None = None,
) -> dict[str, Any]:
    """The report as JSON, which is also written to `out` with its plot.

    `flags` holds the `ScalingSettings`, and whatever a run takes.
    """
    own = {name: value for name, value in flags.items() if name in ScalingSettings.model_fields}
    defaults = {
        "cost_ms": 0 if world else LATTICE_COST_MS,
        "workload": "both" if _OF_BATCHES & {*own} else "all",
    }
    settings = ScalingSettings.parse(defaults | own)
    of_run = {name: value for name, value in flags.items() if name not in own}
    experiment = describe(world or LATTICE, {**of_run, "workers": max(settings.workers)}, config)
    if "value_batch" in flags:  # one in a run's file is overridden, like its workers
        raise InputError("setting value_batch: here the setting batch takes its place")
    if experiment.settings.get("asynchronous"):
        raise InputError("setting asynchronous: scaling is measured on the synchronous loop")
    if out is not None:
        require_writable(out)
    points: list[Point] = []
    with one_ray(WorkerSettings.parse_own(experiment.settings)):
        for workers in sorted(set(settings.workers), reverse=True):  # too many are refused at once
            print(f"measuring with workers = {workers}", file=sys.stderr)
            if settings.workload in ("all", "run"):
                whole = experiment if world else replace(experiment, world=MAZE)
                points.append(_measure_run(workers, whole, settings))
            if settings.workload != "run":
                points += _measure_on(workers, experiment, settings)
    report = _report(world or "the lattice", experiment, settings, points)
    if out is not None:
        write_json(out / "scaling.json", report)
        with replacing(out / "scaling.png") as file:
            plot(report, file)
    return report


@contextmanager
def one_ray(settings: WorkerSettings) -> Iterator[None]:
    """The pools that are opened inside the block share one Ray, which takes seconds to start."""
    if not settings.workers:
        yield
        return
    with temporary_environment():
        from raycmax.cluster.session import acquire_ray

    session = acquire_ray(settings.workers, settings.address, settings.cluster_wait)
    try:
        yield
    finally:
        session.release()


def _with_cost(model: Any, seconds: float, kind: CostKind) -> CostlyModel:
    return CostlyModel(build_model(model), seconds, kind)


def _model_to_time(model: Any, settings: ScalingSettings) -> Any:
    model = without_cache(model)
    if not settings.cost_ms:
        return model
    build = partial(_with_cost, model, settings.cost_ms / 1000, settings.cost_kind)
    return build if builds_model(model) else build()


def _drive(experiment: Experiment, settings: ScalingSettings, **changes: Any) -> "closing[Drive]":
    problem = experiment.problem()
    timed = replace(problem, model=_model_to_time(problem.model, settings))
    chosen = WorkerSettings.changed({**problem.settings, **experiment.settings}, changes)
    return closing(Drive(timed, experiment.agent, chosen))


def _measure_run(workers: int, experiment: Experiment, settings: ScalingSettings) -> Point:
    with _drive(experiment, settings, workers=workers) as drive:
        point = _point("run", drive.agent, time_run(drive))
        work = asdict(drive.agent.work) | {"actions": zlib.crc32(repr(drive.actions).encode())}
        return replace(point, batch=1, work=work)


def _measure_on(workers: int, experiment: Experiment, settings: ScalingSettings) -> Iterator[Point]:
    batch = settings.batch * (max(workers, 1) if settings.mode == "weak" else 1)
    # Tables are learned in the driver, so a world that prefers them would leave the workers idle.
    chosen = {"values": "neural", "chunk_size": CHUNK, **experiment.settings}
    experiment = replace(experiment, agent=experiment.agent or AGENT, settings=chosen)
    with _drive(experiment, settings, workers=workers, value_batch=batch, model_batch=0) as drive:
        if batch <= (workers - 1) * chosen["chunk_size"]:
            logger.warning(
                "A batch of %d has fewer chunks than the %d workers; raise batch or lower chunk_size.",
                batch,
                workers,
            )
        if settings.workload != "learning":
            yield _point("lookahead", drive.agent, time_lookahead(drive, settings))
        if settings.workload != "lookahead":
            yield _point("learning", drive.agent, time_learning(drive, settings))


def _point(workload: Workload, agent: Agent, stopwatch: Stopwatch) -> Point:
    settings, parts = agent.settings, agent.context.view(agent.strategy.rules()[0]).parts
    snapshot_bytes = len(pack(dict(parts), "the snapshot", "build it from arrays and plain objects"))
    sizes = settings.workers, settings.value_batch, settings.chunk_size or CHUNK, snapshot_bytes
    return Point(workload, *sizes, stopwatch.used_nodes(), stopwatch.repeats)


def _report(
    world: str, experiment: Experiment, settings: ScalingSettings, points: list[Point]
) -> dict[str, Any]:
    host = socket.gethostname()
    return {
        "format": FORMAT,
        "world": world,
        "options": experiment.options,
        "agent": experiment.agent or (DEFAULT_AGENT if settings.workload == "run" else AGENT),
        "simulation": settings.cost_kind == "sleep" and bool(settings.cost_ms),
        "settings": experiment.settings | settings.model_dump(mode="json"),
        "hardware": {
            "host": host,
            "processor": hardware.processor(),
            "cores": hardware.usable_cores(),
            "memory_bytes": total_memory(),
        },
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("raycmax", "ray", "numpy", "numba", "torch")},
        "points": summarise(points, host),
    }
