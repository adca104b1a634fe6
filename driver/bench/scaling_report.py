"""Scaling measurements, and the figures that follow from them. docs/workers.md describes the JSON."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import median
from typing import Any, Literal

FORMAT = 1

Workload = Literal["run", "lookahead", "learning"]
PHASES = ("broadcast", "search", "gather", "fit", "other")
UNITS = {"run": "steps", "lookahead": "lookaheads", "learning": "steps"}


@dataclass(frozen=True)
class Repeat:
    """Totals over some calls, each one `Agent.lookahead` or one real step with its learning."""

    calls: int
    seconds: float
    broadcast_seconds: float
    search_seconds: float
    """The driver's wait for the jobs, or its time in them if it has no workers."""
    gather_seconds: float
    fit_seconds: float
    job_seconds: float
    fetch_seconds: float
    driver_cpu_seconds: float
    worker_cpu_seconds: float
    bytes_sent: int
    jobs_redone: int

    @property
    def other_seconds(self) -> float:
        booked = self.broadcast_seconds + self.search_seconds + self.gather_seconds + self.fit_seconds
        return self.seconds - booked


@dataclass(frozen=True)
class UsedNode:
    """A node whose actors did jobs while the clock ran."""

    id: str
    host: str
    processor: str
    cores: int
    actors: int
    jobs: int


@dataclass(frozen=True)
class Point:
    """One workload on one number of workers."""

    workload: Workload
    workers: int
    batch: int
    """Searches in one lookahead call, or in one update of V."""
    chunk_size: int
    snapshot_bytes: int
    nodes: Sequence[UsedNode]
    repeats: Sequence[Repeat]
    work: Mapping[str, int] | None = None
    """Of a whole run: the fields of `Work`, and a checksum of its `actions`."""

    def per_call(self, name: str) -> float:
        """The median over the repeats of one of their totals, for one call."""
        return float(median(getattr(repeat, name) / repeat.calls for repeat in self.repeats))

    def seconds_for(self, batch: int) -> float:
        """The time of a call, scaled to `batch`. This makes weak and strong scaling one formula."""
        return self.per_call("seconds") * batch / self.batch


def speedup_ceilings(point: Point, single: Point, driver_host: str) -> dict[str, float]:
    """The speedup over one worker that each resource would allow at this batch, were it the only limit."""
    alone = single.seconds_for(point.batch)
    cores = {node.host: node.cores for node in point.nodes}  # nodes on one host share its cores
    cpu = point.per_call("worker_cpu_seconds") + point.per_call("driver_cpu_seconds") * (driver_host in cores)
    demands = {
        "driver": point.per_call("seconds") - point.per_call("search_seconds"),
        "cores": cpu / sum(cores.values()) if cores else 0.0,
    }
    ceilings = {name: alone / seconds for name, seconds in demands.items() if seconds > 0}
    chunks = {} if point.workload == "run" else {"chunks": float(math.ceil(point.batch / point.chunk_size))}
    return chunks | ceilings


def summarise(points: Sequence[Point], driver_host: str) -> list[dict[str, Any]]:
    """The points as JSON, each compared with the same workload on one worker, or the run on none."""
    singles = {point.workload: point for point in points if point.workers == (point.workload != "run")}
    return [
        _summary(point, singles.get(point.workload), driver_host)
        for point in sorted(points, key=lambda point: ([*UNITS].index(point.workload), point.workers))
    ]


def _summary(point: Point, single: Point | None, driver_host: str) -> dict[str, Any]:
    seconds = point.per_call("seconds")
    speedup = efficiency = ceilings = None
    if single is not None:
        speedup = single.seconds_for(point.batch) / seconds
        if point.workers:
            efficiency, ceilings = speedup / point.workers, speedup_ceilings(point, single, driver_host)
    return {
        **asdict(point),
        "seconds_per_call": seconds,
        "per_second": (point.batch if point.workload == "lookahead" else 1) / seconds,
        "speedup": speedup,
        "efficiency": efficiency,
        "split": {phase: point.per_call(f"{phase}_seconds") for phase in PHASES},
        "cores_busy": (point.per_call("driver_cpu_seconds") + point.per_call("worker_cpu_seconds")) / seconds,
        "ceilings": ceilings,
    }
