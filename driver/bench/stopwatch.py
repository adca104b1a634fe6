"""Timing an agent's calls, split by what the driver was doing."""

import time
from dataclasses import asdict, fields
from typing import Any, cast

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

    def _read(self) -> dict[str, Any]:
        return asdict(self._agent.pool.meter) | {
            "seconds": time.perf_counter(),
            "driver_cpu_seconds": time.process_time(),
            "fit_seconds": cast(Context, self._agent.context).trainer.fit_seconds,
        }

    def lap(self, calls: int) -> None:
        spent = {name: total - self._last[name] for name, total in self._read().items()}
        waited = spent["wait_seconds" if self._agent.settings.workers else "job_seconds"]
        spent |= {"calls": calls, "search_seconds": waited, "bytes_sent": spent["snapshot_bytes"]}
        self.repeats.append(Repeat(*(spent[field.name] for field in fields(Repeat))))
        self._last = self._read()

    def used_nodes(self) -> list[UsedNode]:
        return [
            UsedNode(node.id, node.host, node.processor, node.cores, len(node.pids), jobs)
            for node in self._agent.pool.nodes()
            if (jobs := node.jobs - self._jobs_before.get(node.id, 0)) > 0
        ]
