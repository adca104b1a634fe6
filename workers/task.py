"""One job on one item, kept until its outcome is in so that it can be done again."""

from dataclasses import dataclass
from typing import Any

from raycmax.workers.broadcast import PublishedSnapshot
from raycmax.workers.interface import Ticket
from raycmax.workers.running import JobResult


@dataclass(eq=False)
class Task:
    function: Any
    """The job itself, in case it has to run in the driver."""
    job: Any
    """The pickled job, or a ref to it."""
    item: bytes
    published: PublishedSnapshot | None
    """None for a job that was offered, which takes no snapshot."""
    timeout: float
    ticket: Ticket | None = None
    """None for a task of `map`."""
    outcome: JobResult | None = None
    abandoned: bool = False
    """Its `map` has raised, so nobody waits for it."""
    ran_out_of_memory: bool = False
