"""A new agent: each failure of a move raises its price, so that one mishap does not rule it out.

Run it as `python examples/new_strategy.py`, or as
`raycmax run examples/own_model.py:factory --agent examples/new_strategy.py:Grudge`.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from own_model import factory

import raycmax


class Grudge(raycmax.Strategy):
    defaults: ClassVar[Mapping[str, Any]] = {"values": "table", "expansions": 100}
    saved = ("failures",)  # what a checkpoint holds besides the agent's own experience and values

    def start(self, mind: raycmax.AgentContext) -> None:
        self.failures: list[tuple[int, int]] = []  # a state's key and an action, once for each failure

    def learn(self, mind: raycmax.AgentContext, step: raycmax.Step) -> None:
        if step.discrepancy:
            self.failures.append((mind.frame.space.key(step.state), step.action))
        mind.fit_values(step)

    def revise(self, edges: raycmax.Edges) -> None:
        """Called inside each search, perhaps on a worker, with the edges (B, A) of B states."""
        space = edges.view.space
        keys = space.keys(edges.states)
        for key, action in self.failures:
            edges.costs[keys == key, action] += 3 * space.unit_cost

    def forget(self, mind: raycmax.AgentContext) -> None:
        """Bear only the grudges that the remaining experience supports."""
        remaining = {(mind.frame.space.key(d.state * 1.0), d.action) for d in mind.experience.discrepancies()}
        self.failures = [(key, action) for key, action in self.failures if (key, action) in remaining]


if __name__ == "__main__":
    result = raycmax.run(factory(seed=0), agent=Grudge(), repetitions=10)
    print("costs:", [repetition.cost for repetition in result.repetitions])
