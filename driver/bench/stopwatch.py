"""Timing an agent's calls, split by what the driver was doing."""

import time
from dataclasses import asdict
from typing import cast

from raycmax.driver.agent import Agent
from raycmax.driver.bench.scaling_report import Repeat, UsedNode
from raycmax.driver.core.context import Context


class Stopwatch:
    """Runs from when it is made. Each `lap` adds a repeat."""

    def __init__(self, agent: Agent) -> None:
        self.repeats: list[Repeat] = []
        self._agent = agent
        self._jobs_before = {node.id: node.jobs for node in agent.pool.nodes()}
        self._last = self._read()

    def _read(self) -> dict[str, float]:
        return asdict(self._agent.pool.meter) | {
            "seconds": time.perf_counter(),
            "driver_cpu_seconds": time.process_time(),
            "fit_seconds": cast(Context, self._agent.context).trainer.fit_seconds,
        }

    def lap(self, calls: int) -> None:
        now = self._read()
        spent = {name: total - self._last[name] for name, total in now.items()}
        self.repeats.append(
            Repeat(
                calls=calls,
                seconds=spent["seconds"],
                broadcast_seconds=spent["broadcast_seconds"],
                search_seconds=spent["wait_seconds" if self._agent.settings.workers else "job_seconds"],
                gather_seconds=spent["gather_seconds"],
                fit_seconds=spent["fit_seconds"],
                job_seconds=spent["job_seconds"],
                fetch_seconds=spent["fetch_seconds"],
                driver_cpu_seconds=spent["driver_cpu_seconds"],
                worker_cpu_seconds=spent["worker_cpu_seconds"],
                bytes_sent=int(spent["snapshot_bytes"]),
                jobs_redone=int(spent["jobs_redone"]),
            )
        )
        self._last = self._read()

    def used_nodes(self) -> list[UsedNode]:
        return [
            UsedNode(node.id, node.host, node.processor, node.cores, len(node.pids), jobs)
            for node in self._agent.pool.nodes()
            if (jobs := node.jobs - self._jobs_before.get(node.id, 0)) > 0
        ]
