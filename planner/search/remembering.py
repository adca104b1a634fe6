"""A graph for a chain of searches to one goal, each of which expands much of what the last one did."""

from raycmax.common.arrays import Bools, Floats
from raycmax.planner.search.lockstep import Graph


class Remembering:
    """Answers a round that has been asked before from memory. Callers must not change the answers."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.space = graph, graph.space
        self._edges: dict[bytes, tuple[Floats, Floats, Floats]] = {}
        self._values: dict[bytes, tuple[Floats, Bools]] = {}

    def expand(self, states: Floats, goals: Floats) -> tuple[Floats, Floats, Floats]:
        if (key := states.tobytes()) not in self._edges:
            self._edges[key] = self.graph.expand(states, goals)
        return self._edges[key]

    def evaluate(self, states: Floats, goals: Floats) -> tuple[Floats, Bools]:
        if (key := states.tobytes()) not in self._values:
            self._values[key] = self.graph.evaluate(states, goals)
        return self._values[key]
