"""The solver for a noisy lattice: a search marks out a region, and value iteration finds the policy in it."""

from dataclasses import replace

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.common.background import slices
from raycmax.planner.outcomes.falls import Closure
from raycmax.planner.outcomes.model import Boldness
from raycmax.planner.outcomes.table import doubted, surcharges
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.plan import Plan
from raycmax.planner.search.values import ValueTable
from raycmax.planner.solvers.lattice import LatticeSolver
from raycmax.planner.solvers.region import REGION, Dynamics

_SOURCE = "expectation"


class ValueIteration(LatticeSolver):
    """Its plans have one action. Where the region holds no way to the goal, the plain search takes over."""

    repeatable = False

    @property
    def slowdown(self) -> float:
        assert self.outcomes.noise
        return float(1 / self.outcomes.noise.shares.diagonal().mean())

    def resume(self, plan: Plan, state: Floats, boldness: Boldness) -> Plan | None:
        if boldness.doubt.falls:  # as a last resort
            return super().resume(plan, state, boldness)
        renew = (
            plan.source != _SOURCE or plan.sensings != self.belief.sensings or not self.holds(plan, boldness)
        )
        return self._policy(state, boldness, renew) or super().resume(plan, state, boldness)

    def step_aside(self, state: Floats, boldness: Boldness, allowed: Bools) -> Plan:
        policy = None if boldness.doubt.falls else self._policy(state, boldness, False, allowed)
        return policy or super().step_aside(state, boldness, allowed)

    def _policy(
        self, state: Floats, boldness: Boldness, renew: bool, allowed: Bools | None = None
    ) -> Plan | None:
        region, space, steps = self.goal_notes.region, self.model.space, self.belief.steps
        key = space.keys(state[None])
        renew = renew or (row := int(region.find(key)[0])) < 0 or not region["expanded"][row]
        blocked = renew and self._grow(state, boldness)
        row, dynamics = int(region.find(key)[0]), self._describe(boldness)
        if renew:
            region.route = float(region.raise_to_routes(self.outcomes.pairs, dynamics, space)[row])
            if blocked and region.route == np.inf:
                return None
        closed = region.route < np.inf
        dynamics = dynamics._replace(
            failure=REGION.failure * max(self.belief.frame.clip, region.route if closed else 0)
        )
        if renew or steps - region.solved_at > len(region) // REGION.states_per_step:
            region.solve(dynamics, closed, space.unit_cost, self.budget.deadline)
            region.solved_at = steps
        values, hopeful = region.action_values(row, dynamics, allowed)
        action = np.array([hopeful.argmin()])
        return (
            Plan(state[None], action, values[action], False, _SOURCE)
            if values[action] < dynamics.failure
            else None
        )

    def _grow(self, state: Floats, boldness: Boldness) -> bool:
        """Add what a search expands. Returns whether that met only dead ends."""
        region, model, goal, budget = self.goal_notes.region, self.model, self.aim.goal, self.budget
        rule = replace(self.informed_rule(boldness, state), exact=ValueTable())
        found = self.search(rule, state, replace(Limits.deep(self.settings.expansions), targets=True))
        region.heed(model, self.belief.sensed, self.belief.sensings)
        known, rings = len(region), 0
        region.expand(model, np.concatenate([state[None], found.expanded_states]), goal, self.belief.sensed)
        while len(rim := region.rim()) and (rings < REGION.rings or len(region) < REGION.small):
            if len(region) >= REGION.small:  # only around what is new, and never doubling it
                rim = rim[rim >= known][: max(REGION.small, len(found.expanded_states)) // REGION.rings]
            if budget.out_of_time:
                break
            region.expand(model, region["state"][rim], goal, self.belief.sensed, budget.deadline)
            rings += 1
        self._price_risks(state, boldness.caution)
        if way := self.safe_way:  # slips widen what is known to be safe, so the best policy is still found
            states = region["state"].copy()
            unknown = ~(self.outcomes.tried(model.space, states).any(axis=1) | region["at_goal"])
            region["surcharges"][:] += way.price * (unknown & way.falls.near(model, states))[region["heads"]]
        return bool(found.values[0] == np.inf)

    def _price_risks(self, state: Floats, caution: float) -> None:
        """The nearest states first. Those that a deadline leaves no time for keep their old surcharges."""
        region, hurried = self.goal_notes.region, self.budget.deadline is not None
        if not (risk := self.outcomes.risk):
            region["surcharges"][:] = 0
            return
        states = region["state"].copy()
        order = np.argsort(self.model.space.distance(states, state))
        for rows in (order[part] for part in slices(len(order))) if hurried else [order]:
            chances = risk.chances(
                self.model, states[rows], states[region["heads"][rows]], region["costs"][rows] < np.inf
            )
            region["surcharges"][rows] = caution * surcharges(chances, self.prices)
            if hurried and self.budget.out_of_time:
                return

    def _describe(self, boldness: Boldness) -> Dynamics:
        region, pairs, noise = self.goal_notes.region, self.outcomes.pairs, self.outcomes.noise
        assert noise
        tails = region.find(self.model.space.keys(pairs["state"]))
        live = (noise.weights > 0) & ~noise.falls & (tails >= 0)[:, None]
        heads = np.full(live.shape, -1)
        heads[live] = region.include(
            self.model, noise.next_states[live], self.aim.goal, tails[np.nonzero(live)[0]]
        )
        tried, inside = np.full(region["costs"].shape, -1), np.flatnonzero(tails >= 0)
        tried[tails[inside], pairs["action"][inside]] = inside
        pooled = np.where(pairs["wrong"] & doubted(pairs.rows, boldness.doubt), 1.0, noise.pooled)
        falls, costs = self.outcomes.falls, noise.costs + self.prices.repeat * noise.bumps
        pits = falls.of_keys(region["key"].copy()) < Closure.OPEN if falls else np.zeros(len(region), bool)
        return Dynamics(noise.shares, noise.tries, tried, pooled, noise.weights, heads, costs, pits, 0.0)
