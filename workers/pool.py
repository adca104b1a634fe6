"""Opening a pool. Ray is imported only when there are workers."""

from typing import Any

from raycmax.cluster.environment import temporary_environment
from raycmax.workers.in_process import InProcessPool
from raycmax.workers.interface import Meter, Node, Ticket, WorkerPool
from raycmax.workers.running import ModelSource
from raycmax.workers.settings import WorkerSettings

__all__ = ["Meter", "Node", "Ticket", "WorkerPool", "open_pool"]


def open_pool(model: Any, settings: WorkerSettings, source: ModelSource | None = None) -> WorkerPool:
    """A pool whose workers are ready for jobs.

    Args:
        model: What jobs receive as their first argument; None if they need no model.
        settings: How many workers, and where.
        source: A function that builds the model. It is sent instead, and called once in each actor.
    """
    if settings.workers == 0:
        return InProcessPool(source() if model is None and source is not None else model)

    with temporary_environment():
        from raycmax.workers.ray_pool import RayPool

    return RayPool(model, settings, source)
