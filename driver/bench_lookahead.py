"""Lookahead speed on a 7-D lattice with 14 actions, K = 5 and the papers' network, on one thread."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from raycmax.driver.agent import Agent
from raycmax.driver.timing import hardware, side_by_side
from raycmax.planner.arrays import Array
from raycmax.planner.oracle import Edge, plain_search
from raycmax.workers.threads import one_thread
from raycmax.worlds.lattice import LatticeModel

EXPANSIONS, RADIUS, INCORRECT_PAIRS, BATCH = 5, 3, 200, 32


def stalled_agent(model: LatticeModel, rng: np.random.Generator, pairs: int, **settings: Any) -> Agent:
    """A CMAX++ agent that has seen `pairs` stalls, with networks that have begun to learn from them."""
    agent = Agent(model, "cmaxpp", expansions=EXPANSIONS, radius=RADIUS, **settings)
    goal = model.draw(rng, 1)[0]
    for index, state in enumerate(model.draw(rng, pairs)):
        action = rng.choice(np.flatnonzero(np.isfinite(model.successors(state[None])[1][0])))
        agent.observe(state, action, 1.0, state, goal=goal if index >= pairs - 10 else None)
    return agent


class PlainLookahead:
    """The oracle on the agent's own model, networks and pairs, with one network call for each state."""

    def __init__(self, agent: Agent) -> None:
        self.view = agent.mind.view(agent.strategy)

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


def measure() -> dict[str, Any]:
    model, rng = LatticeModel(), np.random.default_rng(0)
    states, goals = model.draw(rng, BATCH), model.draw(rng, BATCH)
    with one_thread(), stalled_agent(model, rng, INCORRECT_PAIRS) as agent:
        plain = PlainLookahead(agent)
        expansions = int(agent.lookahead(states, goals).expansions.sum())
        seconds = side_by_side(
            batched=lambda: agent.lookahead(states, goals), plain=lambda: plain(states, goals)
        )
        batched_rate, plain_rate = expansions / seconds["batched"], plain(states, goals) / seconds["plain"]
    return {
        "hardware": hardware(),
        "expansions_per_second": batched_rate,
        "oracle_expansions_per_second": plain_rate,
        "times_the_oracle": batched_rate / plain_rate,
    }
