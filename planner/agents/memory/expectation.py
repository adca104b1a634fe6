"""How the `memory` agent chooses in a noisy world."""

from dataclasses import replace

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.common.saving import Saved
from raycmax.planner.agents.memory.planner import RoutePlanner
from raycmax.planner.agents.memory.region import Dynamics, Region
from raycmax.planner.agents.memory.rule import OutcomeRule
from raycmax.planner.agents.strategy import AgentContext, Decision
from raycmax.planner.experience.outcomes.learning import OutcomeLearner
from raycmax.planner.experience.outcomes.model import Stance
from raycmax.planner.search.lockstep import Limits

_SMALL_REGION = 2000
"""Up to this many states the region is flooded."""
_STATES_PER_STEP = 200
"""A larger region is solved less often. In between, only the robot's own state is brought up to date."""
_SLICE = 64
"""States between looks at the clock."""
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
        self, planner: RoutePlanner, stance: Stance, state: Floats, allowed: Bools | None
    ) -> Decision | None:
        """None if the region holds no way to the goal."""
        context, region, learner, goal = planner.context, planner.values.region, planner.learner, planner.goal
        rule = replace(planner.informed_rule(stance, state), exact=False)
        space = context.frame.space
        row = int(region.find(space.keys(state[None]))[0])
        renew = self.stale or row < 0 or not region["expanded"][row]
        if renew:
            blocked = self._grow(context, region, rule, state, goal)
            row = int(region.find(space.keys(state[None]))[0])
        dynamics = self._describe(context, region, learner, rule, goal)
        if renew:
            route = float(region.raise_to_routes(learner.beliefs, dynamics, space)[row])
            self.closed, self.stale = route < np.inf, False
            if blocked and not self.closed:
                self.stale = True
                return None
            self.failure = _FAILURE * max(context.frame.clip, route if self.closed else 0)
            dynamics = dynamics._replace(failure=self.failure)
        steps = context.experience.steps
        if renew or steps - self.solved_at > len(region) // _STATES_PER_STEP:
            region.solve(dynamics, self.closed, space.unit_cost, context.deadline)
            self.solved_at = steps
        values, hopeful = region.action_values(row, dynamics, allowed)
        action = int(hopeful.argmin())
        if values[action] >= self.failure:
            return None
        return Decision(action, float(values[action]), "expectation")

    def _grow(
        self, context: AgentContext, region: Region, rule: OutcomeRule, state: Floats, goal: Floats
    ) -> bool:
        """Add what a search expands. Returns whether that met only dead ends."""
        found = context.search(
            rule, state, goal, limits=replace(Limits.deep(context.settings.expansions), targets=True)
        )
        known, model = len(region), context.model
        region.expand(model, np.concatenate([state[None], found.expanded_states]), goal, context.sensed)
        rings = 0
        while len(rim := region.rim()) and (rings < _RINGS or len(region) < _SMALL_REGION):
            if len(region) >= _SMALL_REGION:  # only around what is new, and never doubling it
                rim = rim[rim >= known][: max(_SMALL_REGION, len(found.expanded_states)) // _RINGS]
            if context.out_of_time:
                break
            region.expand(model, region["state"][rim], goal, context.sensed, context.deadline)
            rings += 1
        self._price_risks(context, region, rule, state)
        return bool(found.values[0] == np.inf)

    def _price_risks(self, context: AgentContext, region: Region, rule: OutcomeRule, state: Floats) -> None:
        """The nearest states first. Those that a deadline leaves no time for keep their old surcharges."""
        risk, states = context.view(rule).parts["outcomes"].risk, region["state"].copy()
        if risk is None:
            region["surcharges"][:] = 0
            return
        order = np.argsort(context.frame.space.distance(states, state))
        for rows in np.array_split(order, 1 if context.deadline is None else 1 + len(order) // _SLICE):
            ends, allowed = states[region["heads"][rows]], region["costs"][rows] < np.inf
            chances = risk.chances(context.model, states[rows], ends, allowed)
            region["surcharges"][rows] = rule.stance.caution * rule.prices.of_risk(chances)
            if context.deadline is not None and context.out_of_time:
                return

    def _describe(
        self, context: AgentContext, region: Region, learner: OutcomeLearner, rule: OutcomeRule, goal: Floats
    ) -> Dynamics:
        pairs, beliefs = context.experience.pairs, learner.beliefs
        tails = region.find(context.frame.space.keys(pairs["state"]))
        live = (pairs["weights"] > 0) & ~pairs["falls"] & (tails >= 0)[:, None]
        heads = np.full(live.shape, -1)
        heads[live] = region.include(
            context.model, pairs["next_states"][live], goal, tails[np.nonzero(live)[0]]
        )
        doubted = beliefs["wrong"] & beliefs.doubted(np.arange(len(beliefs)), rule.stance.doubt)
        return Dynamics(
            learner.confusion.shares,
            learner.confusion.tries,
            region.tried_rows(context.experience),
            np.where(doubted, 1.0, learner.pooled),
            pairs["weights"].copy(),
            heads,
            pairs["costs"].copy(),
            self.failure,
        )
