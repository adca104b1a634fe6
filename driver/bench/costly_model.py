"""Making a cheap model as slow as a simulator, to measure what workers gain."""

import time
from typing import Any, Literal

from raycmax.common.arrays import Array
from raycmax.planner.model.wrapper import ModelWrapper

CostKind = Literal["cpu", "sleep"]


class CostlyModel(ModelWrapper):
    """Any model, with `seconds` added for each state whose successors are asked for.

    "cpu" counts the time for which the thread really ran, so sharing a core slows it down as it would
    real work. "sleep" needs no core, and so simulates a machine with one for every worker.
    """

    def __init__(self, model: Any, seconds: float, kind: CostKind) -> None:
        self.model, self.seconds, self.kind = model, seconds, kind

    def successors(self, states: Array) -> Any:
        cost = self.seconds * len(states)
        if self.kind == "sleep":
            time.sleep(cost)
        else:
            done = time.thread_time() + cost
            while time.thread_time() < done:
                sum(range(100))  # reading the clock is a system call
        return self.model.successors(states)
