"""How the `memory` agent chooses in a noisy world."""

from dataclasses import replace

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.common.saving import Saved
from raycmax.planner.agents.memory.knowledge import Knowledge
from raycmax.planner.agents.memory.region import Dynamics, Region
from raycmax.planner.agents.memory.rule import Remembering
from raycmax.planner.agents.strategy import AgentContext, Decision
from raycmax.planner.search.lockstep import Limits

_SMALL_REGION = 2000
"""Up to this many states the region is flooded."""
_STATES_PER_STEP = 200
"""A larger region is solved less often. In between, only the robot's own state is brought up to date."""
_RINGS = 3
"""The least margin of states around what a search expanded, for the noise to stray into."""
_FAILURE = 20
"""A fall costs this many times the task."""


class Expectation(Saved):
    """The search marks out a region that leads to the goal, and value iteration finds the policy in it."""

    saved = ("closed", "failure", "stale", "solved_at")

    def __init__(self) -> None:
        self.closed, self.failure = False, 0.0
        self.stale = True
        """The way to the goal must be searched for again."""
        self.solved_at = 0

    def decide(
        self,
        mind: AgentContext,
        region: Region,
        knowledge: Knowledge,
        rule: Remembering,
        state: Floats,
        goal: Floats,
        allowed: Bools | None,
    ) -> Decision | None:
        """None if the region holds no way to the goal."""
        space = mind.frame.space
        row = int(region.find(space.keys(state[None]))[0])
        renew = self.stale or row < 0 or not region["expanded"][row]
        if renew:
            blocked = self._grow(mind, region, rule, state, goal)
            row = int(region.find(space.keys(state[None]))[0])
        dynamics = self._describe(mind, region, knowledge, rule, goal)
        if renew:
            route = float(region.raise_to_routes(knowledge.beliefs, dynamics, space)[row])
            self.closed, self.stale = route < np.inf, False
            if blocked and not self.closed:
                self.stale = True
                return None
            self.failure = _FAILURE * max(mind.frame.clip, route if self.closed else 0)
            dynamics = dynamics._replace(failure=self.failure)
        steps = mind.experience.steps
        if renew or steps - self.solved_at > len(region) // _STATES_PER_STEP:
            region.solve(dynamics, self.closed, space.unit_cost)
            self.solved_at = steps
        values, hopeful = region.action_values(row, dynamics, allowed)
        action = int(hopeful.argmin())
        if values[action] >= self.failure:
            return None
        return Decision(action, float(values[action]), "expectation")

    def _grow(
        self, mind: AgentContext, region: Region, rule: Remembering, state: Floats, goal: Floats
    ) -> bool:
        """Add what a search expands. Returns whether that met only dead ends."""
        found = mind.search(
            rule, state, goal, limits=replace(Limits.deep(mind.settings.expansions), targets=True)
        )
        known = len(region)
        region.expand(mind.model, np.concatenate([state[None], found.expanded_states]), goal)
        rings = 0
        while len(rim := region.rim()) and (rings < _RINGS or len(region) < _SMALL_REGION):
            if len(region) >= _SMALL_REGION:  # only around what is new, and never doubling it
                rim = rim[rim >= known][: max(_SMALL_REGION, len(found.expanded_states)) // _RINGS]
            region.expand(mind.model, region["state"][rim], goal)
            rings += 1
        risk, states = mind.view(rule).parts["risk"], region["state"].copy()
        chances = np.zeros(1)
        if risk is not None:
            chances = risk.chances(mind.model, states, states[region["heads"]], region["costs"] < np.inf)
        region["surcharges"][:] = rule.surcharges(chances, mind.frame.space.unit_cost)
        return bool(found.values[0] == np.inf)

    def _describe(
        self, mind: AgentContext, region: Region, knowledge: Knowledge, rule: Remembering, goal: Floats
    ) -> Dynamics:
        pairs, beliefs = mind.experience.pairs, knowledge.beliefs
        tails = region.find(mind.frame.space.keys(pairs["state"]))
        live = (pairs["weights"] > 0) & ~pairs["falls"] & (tails >= 0)[:, None]
        heads = np.full(live.shape, -1)
        heads[live] = region.include(mind.model, pairs["next_states"][live], goal, tails[np.nonzero(live)[0]])
        doubted = beliefs["wrong"] & beliefs.doubted(np.arange(len(beliefs)), rule.doubted)
        return Dynamics(
            knowledge.confusion.shares,
            knowledge.confusion.tries,
            region.tried_rows(mind.experience),
            np.where(doubted, 1.0, knowledge.pooled),
            pairs["weights"].copy(),
            heads,
            pairs["costs"].copy(),
            self.failure,
        )
