"""A* where states repeat."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.experience.step import Step
from raycmax.planner.model.compiled_form import has_compiled_form
from raycmax.planner.model.graphs import cost_to_go
from raycmax.planner.outcomes.boxes import within
from raycmax.planner.outcomes.falls import Closure
from raycmax.planner.outcomes.model import Boldness
from raycmax.planner.outcomes.table import TableOutcomes
from raycmax.planner.search.forest import SearchResult
from raycmax.planner.search.plan import Plan
from raycmax.planner.search.sweep import compile_sweep
from raycmax.planner.solvers.solver import SEARCH, Solver


class _Constants(NamedTuple):
    most_states: int = 25
    """For each expansion that a decision may take. A larger model is not swept."""
    price: float = 0.5
    """Of a sweep, in expansions for each state. It is due once searches have wasted as much."""
    least_waste: int = SEARCH.deep
    """A search that expands fewer states off its route is as cheap as it can get."""


SWEEPS = _Constants()


class LatticeSolver(Solver):
    caution_after_forgetting = 0.0  # or the errors around what was forgotten would keep it closed

    @property
    def outcomes(self) -> TableOutcomes:
        return cast(TableOutcomes, self.belief.outcomes)

    def cost_of(self, step: Step, failed: bool) -> float:
        return step.cost + self.prices.repeat * step.bumped_on_the_way

    @property
    def _is_compiled(self) -> bool:
        return self.settings.expansions >= SEARCH.costly and has_compiled_form(self.model.raw)

    @property
    def needs_guidance(self) -> bool:
        """A residual could only slow the fully compiled loop down."""
        return super().needs_guidance and not self._is_compiled

    @property
    def _sweepable(self) -> int:
        """The number of the model's states, if a sweep may go through them all; otherwise 0."""
        if not self._is_compiled or self.settings.deadline_ms or self.prices.frugal:
            return 0
        states = len(self.model.raw.compiled().kinds)
        return states if states <= SWEEPS.most_states * self.settings.expansions else 0

    def compile_kernels(self) -> None:
        if has_compiled_form(self.model.raw):
            within(np.empty((0, 1)), np.empty((0, 1)), 0.0)
        if self._sweepable:
            compile_sweep()

    def solve(self, state: Floats, boldness: Boldness) -> Plan:
        """A guess may not close the only way."""
        notes, version = self.goal_notes, self.belief.version
        if notes.closed_at != version:
            if (plan := self._solve(state, boldness)).cost < np.inf or not self.outcomes.shifts:
                return plan
            notes.drop_bounds()
            notes.closed_at = version
        self.belief = replace(self.belief, outcomes=replace(self.outcomes, shifts=None))
        return self._solve(state, boldness)

    def _solve(self, state: Floats, boldness: Boldness) -> Plan:
        if states := self._sweepable:
            found = self._search_with_sweeps(state, boldness, states)
        else:
            found = self.informed_search(state, boldness, self.settings.expansions)
        if not found.reached_goal[0] or (found.expansions[0] >= SEARCH.costly and not states):
            self.note_values()
        return Plan.of(found)

    def _search_with_sweeps(self, state: Floats, boldness: Boldness, states: int) -> SearchResult:
        notes = self.goal_notes
        if fresh := notes.wasted >= SWEEPS.price * states:
            self._sweep(boldness)
        found = self.informed_search(state, boldness, self.settings.expansions)
        if (waste := int(found.expansions[0]) - len(found.route_states)) >= SWEEPS.least_waste:
            notes.wasted += waste
        # An old sweep may hide a way that has opened, and a new one spares a search that is too long.
        if not (found.reached_goal[0] or fresh) and (len(notes.swept) or found.values[0] < np.inf):
            self._sweep(boldness)
            found = self.informed_search(state, boldness, self.settings.expansions)
        return found

    def _sweep(self, boldness: Boldness) -> None:
        notes = self.goal_notes
        notes.drop_bounds()
        notes.swept, notes.wasted = self.view(self.rule(boldness)).sweep(self.aim.goal), 0
        self.note_terms(boldness)

    def resume(self, plan: Plan, state: Floats, boldness: Boldness) -> Plan | None:
        return plan.from_state(self.model.space, state) if self.holds(plan, boldness) else None

    def best_after(self, origin: Floats, travelled: float) -> float | None:
        return known.cost if (known := self.known_route(origin, ())) else None

    def known_route(self, state: Floats, best_steps: tuple[int, ...]) -> Plan | None:
        """The cheapest one through tried pairs, which may join parts of several trips."""
        table, space = self.outcomes.pairs, self.model.space
        pairs = table.rows[(table["cost"] < np.inf) & (table["tries"] > 0)]
        if falls := self.outcomes.falls:
            pairs = pairs[falls.of_keys(space.keys(pairs["next_state"])) == Closure.OPEN]
        else:  # a known bump is preferred to the unknown only where one can fall
            pairs = pairs[~pairs["bumped"]]
        states = np.concatenate([state[None], pairs["state"], pairs["next_state"]])
        costs = pairs["cost"] + self.prices.repeat * pairs["bumped"]
        _, firsts, nodes = np.unique(space.keys(states), return_index=True, return_inverse=True)
        tails, heads = np.split(nodes[1:], 2)
        if nodes[0] not in tails:
            return None
        ends = np.flatnonzero(
            self.model.estimate(states[firsts], np.tile(self.aim.goal, (len(firsts), 1)))[1]
        )
        if not len(ends):
            return None
        values, onward = cost_to_go(len(firsts), tails, heads, costs, ends)
        if values[nodes[0]] == np.inf:
            return None
        actions, best = np.full(len(firsts), -1), np.flatnonzero(heads == onward[tails])
        # Of parallel edges, the cheapest is written last.
        best = best[np.argsort(-costs[best], kind="stable")]
        actions[tails[best]] = pairs["action"][best]
        path = [int(nodes[0])]
        while onward[path[-1]] >= 0:
            path.append(int(onward[path[-1]]))
        return Plan(states[firsts[path]], actions[path], values[path], True)
