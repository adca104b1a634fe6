"""Lookahead speed on a 7-D lattice with 14 actions, K = 5 and the papers' network, on one thread."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np
import torch

from raycmax.common.arrays import Array
from raycmax.driver.agent import Agent
from raycmax.driver.bench.timing import Ratio, growth, side_by_side
from raycmax.planner.experience.incorrect import IncorrectPairs
from raycmax.planner.search.oracle import Edge, plain_search
from raycmax.worlds.toy.lattice import LatticeModel

EXPANSIONS, RADIUS, FEATURES, ACTIONS = 5, 3, 34, 14
FEW_PAIRS, MANY_PAIRS = 200, 100_000
_ADDED_PAIRS = 2000
"""Enough for the time of adding one to include its share of the smaller tree's rebuilds."""


def stalled_agent(**settings: Any) -> Agent:
    """A CMAX++ agent that has seen 200 stalls, with networks that have begun to learn from them."""
    model, rng = LatticeModel(), np.random.default_rng(0)
    agent = Agent(model, "cmaxpp", **{"expansions": EXPANSIONS, "radius": RADIUS, **settings})
    goal = model.draw(rng, 1)[0]
    for index, state in enumerate(model.draw(rng, FEW_PAIRS)):
        action = rng.choice(np.flatnonzero(np.isfinite(model.successors(state[None])[1][0])))
        agent.observe(state, action, 1.0, state, goal=goal if index >= FEW_PAIRS - 10 else None)
    return agent


def bare_network(outputs: int = 1) -> torch.nn.Sequential:
    hidden = [
        layer for width in (FEATURES, 64, 64) for layer in (torch.nn.Linear(width, 64), torch.nn.ReLU(True))
    ]
    return torch.nn.Sequential(*hidden, torch.nn.Linear(64, outputs))


def bare_passes(rows: int) -> list[Callable[[], object]]:
    """The network alone, without a normaliser, in each library's quickest plain form."""
    linear = [layer for layer in bare_network() if isinstance(layer, torch.nn.Linear)]
    tensors = [(layer.weight.detach().T.contiguous(), layer.bias.detach()) for layer in linear]
    arrays, inputs = (
        [(weights.numpy(), bias.numpy()) for weights, bias in tensors],
        torch.randn(rows, FEATURES),
    )
    same_inputs = inputs.numpy()

    def with_numpy() -> Array:
        hidden = same_inputs
        for index, (weights, bias) in enumerate(arrays):
            hidden = (np.maximum(hidden, 0, out=hidden) if index else hidden) @ weights
            hidden += bias
        return hidden

    def with_torch() -> torch.Tensor:
        hidden = inputs
        for index, (weights, bias) in enumerate(tensors):
            hidden = torch.addmm(bias, hidden.relu_() if index else hidden, weights)
        return hidden

    return [with_numpy, with_torch]


class PlainLookahead:
    """The oracle on the agent's own model, networks and pairs, with one network call for each state."""

    def __init__(self, agent: Agent) -> None:
        self.view = agent.context.view(agent.strategy)

    def __call__(self, states: Array, goals: Array) -> int:
        return sum(
            self._search(tuple(state), goal[None]) for state, goal in zip(states, goals * 1.0, strict=True)
        )

    def _search(self, root: tuple[Any, ...], goal: Array) -> int:
        view, model = self.view, self.view.model.raw

        def edges(state: Any) -> Iterator[Edge]:
            next_states, costs, leaves = view.expand(np.array([state], float), goal)
            for action in np.flatnonzero(np.isfinite(costs[0])):
                if len(leaves) and not np.isnan(leaves[0, action]):
                    yield int(action), None, leaves[0, action]
                else:
                    yield int(action), tuple(next_states[0, action]), costs[0, action]

        def value(state: Any) -> float:
            return float(view.evaluate(np.array([state], float), goal)[0][0])

        def is_goal(state: Any) -> bool:
            return bool(model.is_goal(np.array([state]), goal)[0])

        return len(plain_search(root, edges, value, is_goal, EXPANSIONS).targets)


class Batch:
    """One `Agent.lookahead` call on random states and goals."""

    def __init__(self, agent: Agent, size: int) -> None:
        rng = np.random.default_rng(1)
        self.agent, self.query = agent, (agent.model.draw(rng, size), agent.model.draw(rng, size))
        self.expansions = self()

    def __call__(self) -> int:
        return int(self.agent.lookahead(*self.query).expansions.sum())


def _against_the_network(agent: Agent, size: int, name: str, least: float | None) -> Ratio:
    batch = Batch(agent, size)
    seconds = side_by_side(batch, *bare_passes(ACTIONS * size))
    ours, bare = batch.expansions / seconds[0], size / min(seconds[1:])
    return Ratio(name, "the bare network's", ours, bare, "expansions/s", least=least)


def _adding(index: IncorrectPairs, states: Array, actions: Array) -> Callable[[], object]:
    rows = count()

    def add_some() -> None:
        grown = index
        for _ in range(_ADDED_PAIRS):
            row = next(rows) % len(states)
            grown = grown.added(states[row : row + 1], actions[row : row + 1])

    return add_some


def _with_many_pairs(few: Agent, many: Agent) -> Iterator[Ratio]:
    rng, experience = np.random.default_rng(2), many.context.experience
    states, actions = few.model.draw(rng, MANY_PAIRS) * 1.0, rng.integers(ACTIONS, size=MANY_PAIRS)
    experience.incorrect = experience.incorrect.added(states[FEW_PAIRS:], actions[FEW_PAIRS:])
    for size in (32, 256):
        seconds = side_by_side(Batch(many, size), Batch(few, size))
        yield Ratio.of_times(f"lookahead, 100,000 pairs, batch {size}", "200 pairs", *seconds, most=3)
    indexes = experience.incorrect, few.context.experience.incorrect
    seconds = side_by_side(*(_adding(index, states, actions) for index in indexes))
    each = (spent / _ADDED_PAIRS for spent in seconds)
    yield Ratio.of_times("adding a pair to 100,000", "to 200", *each, most=3)


def measure() -> Iterator[Ratio]:
    with stalled_agent() as agent, stalled_agent() as many, stalled_agent(expansions=10 * EXPANSIONS) as deep:
        for size in (32, 256):
            yield _against_the_network(agent, size, f"lookahead, batch {size}", 0.7 if size == 32 else 0.5)
        batch, plain = Batch(agent, 32), PlainLookahead(agent)
        seconds = side_by_side(batch, lambda: plain(*batch.query))
        rates = batch.expansions / seconds[0], plain(*batch.query) / seconds[1]
        yield Ratio("lookahead, batch 32", "one network call a state", *rates, "expansions/s", least=30)
        yield from _with_many_pairs(agent, many)
        yield from growth("batch 320", Batch(agent, 320), batch)
        yield from growth("K = 50", Batch(deep, 32), batch)
