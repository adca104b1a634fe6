"""The planner of the `memory` agent: the best way on over the outcome model, and keeping to it."""

from dataclasses import replace
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.saving import Saved
from raycmax.planner.agents.memory import corridor
from raycmax.planner.agents.memory.cells import Cells
from raycmax.planner.agents.memory.explored import Explored, Trace
from raycmax.planner.agents.memory.goal_values import GoalMemories, GoalMemory
from raycmax.planner.agents.memory.guide import learned_residuals
from raycmax.planner.agents.memory.near_miss import warn_of_near_miss
from raycmax.planner.agents.memory.practice import Practice
from raycmax.planner.agents.memory.rule import OutcomeRule
from raycmax.planner.agents.strategy import AgentContext
from raycmax.planner.experience.outcomes.boxes import within
from raycmax.planner.experience.outcomes.learning import OutcomeLearner
from raycmax.planner.experience.outcomes.model import Prices, Stance
from raycmax.planner.experience.step import Step
from raycmax.planner.model.compiled_form import has_compiled_form
from raycmax.planner.search.forest import SearchResult
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.plan import Plan
from raycmax.planner.search.sweep import compile_sweep
from raycmax.planner.search.values import Residual

DEEP_SEARCH, COSTLY_SEARCH = 1000, 5000
"""Expansions from which a search counts as deep, and from which its work is worth keeping on a lattice."""
_MOST_SWEPT = 25
"""States for each expansion that a search may take. A larger model is not swept."""
_COLLISION = 10
"""In surcharges."""
_REPEAT = 3
"""In tasks."""
_WEIGHT, _TIGHTENING = 1.6, 0.6
_RESIDUAL_BOUND = 4.0
_GUIDED_WEIGHT, _GUIDED_SHARE = 1.15, 0.8
"""Beside a trusted residual, the heuristic's least weight, which breaks the ties that the network's errors
would otherwise decide; and the residual's own weight."""
_MENDING = 0.04
"""The share of its cost by which repairs may lengthen a plan before it is made anew."""
_ROUNDING, _SAME_COST = 1e-4, 0.25
"""In steps, and in typical moves."""
_NOISE_ALLOWED = 5
"""In deviations of the sensor, how far a pose may be from a plan that was made from another pose."""
_CHECKED, _FINAL_APPROACH = 2, 8
"""How many of its next moves are then tried on the outcome model, and from how many left all are."""


class RoutePlanner(Saved):
    saved = (
        *("goals", "cells", "goal", "plan", "broken", "patience"),
        *("weight", "far", "corrected", "novel", "cut_short"),
    )

    def __init__(self, context: AgentContext, learner: OutcomeLearner, practice: Practice) -> None:
        self.practice = practice
        self.context, self.learner, self.settings = context, learner, context.settings
        self.limits = Limits.deep(self.settings.expansions)
        self.goals = GoalMemories(context.frame.space, self.settings.max_values)
        self.cells = Cells(context.model, learner.nearby, self.settings.resolution)
        self.warned = False
        self.novel = False
        """The task is new, and there is a residual to learn from it."""
        self.aim(np.empty(0), 0)

    def aim(self, goal: Floats, trips: int) -> None:
        """Plan for this goal from now on, which is empty between trips. The task was done `trips` times."""
        if self.learner.continuous and self.settings.deadline_ms:  # a long search would cost real steps
            trips = 0
        self.goal, self.weight = goal, _TIGHTENING**trips if _TIGHTENING**trips > 0.02 else 0.0
        """The share of `search_weight` beyond 1 that is in force."""
        self.far = False
        """A search has run out of expansions before the goal."""
        self.corrected = True
        """False once a lattice's shifts have closed the only way."""
        self.cut_short = False
        """The last search had no more time."""
        self.patience = 0.0
        """What repairs may still add to the plan's cost."""
        self.drop_plan()

    def drop_plan(self) -> None:
        self.plan, self.broken = Plan.none(), False
        """If broken, the plan is what remains of one that the robot has left."""

    def outdate(self) -> None:
        """The outcome model has changed since the plan was made."""
        if not self.broken:
            self.drop_plan()

    @property
    def values(self) -> GoalMemory:
        return self.goals.recall(self.goal)

    @property
    def search_weight(self) -> float:
        return self.settings.search_weight or (_WEIGHT if self.learner.continuous else 1.0)

    @property
    def residual_bound(self) -> float:
        return self.settings.residual_bound or self.settings.search_weight or _RESIDUAL_BOUND

    @property
    def guided(self) -> bool:
        """A task that repeats is searched without the residual, so that its route can become the best one."""
        return self.novel and self.practice.trusted and self.residual_bound > 1

    @property
    def is_exact(self) -> bool:
        """Whether a search that reaches the goal has found the best way."""
        return not (self.learner.continuous or self.guided) and (self.search_weight == 1 or not self.weight)

    @property
    def searches_quickly(self) -> bool:
        """Deep searches run in the fully compiled loop, which a residual could only slow down."""
        deep = self.settings.expansions >= COSTLY_SEARCH
        return deep and not self.learner.continuous and has_compiled_form(self.context.model.raw)

    @property
    def sweepable(self) -> int:
        """The number of the model's states, if a sweep may go through them all; otherwise 0."""
        if not self.searches_quickly or self.settings.deadline_ms or self.context.model_is_slow:
            return 0
        states = len(self.context.model.raw.compiled().kinds)
        return states if states <= _MOST_SWEPT * self.settings.expansions else 0

    def compile_kernels(self) -> None:
        """Those that only a surprise would otherwise reach."""
        if has_compiled_form(self.context.model.raw):
            within(np.empty((0, 1)), np.empty((0, 1)), 0.0)
        if self.sweepable:
            compile_sweep()

    @property
    def prices(self) -> Prices:
        settings, frame = self.settings, self.context.frame
        surcharge, collision = settings.surcharge * frame.space.unit_cost, settings.collision_cost
        if collision is None:
            collision = _COLLISION * surcharge * self.learner.continuous
        shallow = settings.expansions < DEEP_SEARCH or settings.deadline_ms
        return Prices(surcharge, collision, _REPEAT * frame.clip, bool(shallow), self.context.model_is_slow)

    def rule(self, stance: Stance, robot: Floats | None = None, **changes: Any) -> OutcomeRule:
        """Ordered by the weighted heuristic, and by the residual if that guides this trip."""
        cells = self.cells.lattice() if self.learner.continuous else None
        stance = stance if self.corrected else replace(stance, corrected=False)
        weight = 1 + (self.search_weight - 1) * self.weight
        rule = OutcomeRule(self.prices, stance, weight, merging_lattice=cells, robot=robot)
        if self.guided:
            weight = max(self.search_weight, _GUIDED_WEIGHT)
            # A search that cannot reach the goal has no bound to keep, and no expansions to spend on one.
            bound = None if self.far else self.residual_bound
            rule = replace(rule, weight=weight, residual_share=_GUIDED_SHARE, bound=bound)
        return replace(rule, **changes)

    def informed_rule(self, stance: Stance, robot: Floats) -> OutcomeRule:
        """Ordered by all that was learned of the goal's values."""
        rule = self.rule(stance, robot, exact=True, swept=self.values.sweeps.latest)
        return replace(rule, residual_share=stance.caution) if self.far else rule

    def search(self, state: Floats, stance: Stance) -> Plan:
        """A search to the goal, which leaves what it learned in the goal's table if that will pay."""
        context, values = self.context, self.values
        bias = [stance.caution, max(self.weight * (self.search_weight > 1), self.guided)]
        if np.greater(values.bias, bias).any():
            values.drop_exact()
        sweeps, states = values.sweeps, self.sweepable
        fresh = bool(states) and sweeps.is_due(states)
        if fresh:
            self._sweep(stance)
        rule, found = self._search_in_fitting_cells(state, stance)
        if states:
            sweeps.count(int(found.expansions[0]), len(found.route_states))
            # An old sweep may hide a way that has opened, and a new one spares a search that is too long.
            if not (found.reached_goal[0] or fresh) and (len(sweeps.latest) or found.values[0] < np.inf):
                self._sweep(stance)
                rule, found = self._search_in_fitting_cells(state, stance)
        arrived, dead_end = found.reached_goal[0], found.values[0] == np.inf
        if dead_end and self.corrected and self.learner.shifts is not None:
            self.corrected = False
            values.drop_exact()
            return self.search(state, stance)
        if not (arrived or self.warned or context.out_of_time) and (
            dead_end or found.expansions[0] >= DEEP_SEARCH
        ):
            self.warned = warn_of_near_miss(context, found.expanded_states, self.goal)
        next_goes_further = context.out_of_time and context.deadline is None  # see `first_expansions`
        if not (arrived or dead_end or self.far or next_goes_further):
            # Even a residual that is not trusted is consulted where searching cannot do without.
            self.far = True
            if self.settings.values == "neural" and stance.caution and not context.out_of_time:
                return self.search(state, stance)
        continuous, costly = self.learner.continuous, found.expansions[0] >= COSTLY_SEARCH
        costly &= not states  # sweeps serve better than raised values and repairs
        # A dead end among merged states proves nothing about their neighbours.
        if (not (arrived or dead_end)) if continuous else (costly or not arrived):
            goals = np.tile(self.goal, (len(found.targets), 1))
            values.exact.raise_to(rule.keys(context.frame.space, found.expanded_states, goals), found.targets)
            bias[0] *= self.learner.outcomes.suspects or self.far
            values.bias = np.maximum(values.bias, bias)
        self.cut_short = context.out_of_time
        self.patience = _MENDING * float(found.values[0]) if arrived and (costly or continuous) else 0.0
        return Plan.of(found)

    def _sweep(self, stance: Stance) -> None:
        values = self.values
        values.drop_exact()
        values.sweeps.keep(self.context.view(self.rule(stance)).sweep(self.goal))
        values.bias = np.array([stance.caution * self.learner.outcomes.suspects, 0.0])

    def _search_in_fitting_cells(self, state: Floats, stance: Stance) -> tuple[OutcomeRule, SearchResult]:
        context, cells, limits = self.context, self.cells, replace(self.limits, targets=True)
        continuous = self.learner.continuous
        if continuous and self.far:  # such a robot searches again at every step
            limits = replace(
                limits, expansions=min(limits.expansions, max(COSTLY_SEARCH, limits.expansions // 50))
            )
        while True:
            rule = self.informed_rule(stance, state)
            if self.novel and self.practice.new_tasks > 1:
                rule = replace(rule, trace=Trace())
            trial = continuous and cells.derived and cells.budget < limits.expansions
            found = context.search(
                rule, state, self.goal, limits=replace(limits, expansions=cells.budget) if trial else limits
            )
            self._learn_from(rule, found)
            if found.reached_goal[0] or found.values[0] == np.inf or context.out_of_time or not trial:
                break
            cells.grow(found.expanded_states)
            self.goals.drop_exact()
        if continuous and found.values[0] == np.inf:
            # Neither a correction nor the cells may close the only way.
            finer = 3 if found.expansions[0] < limits.expansions // 50 else 1
            for retry in (stance, replace(stance, corrected=False))[finer == 1 :]:
                if found.values[0] == np.inf:
                    rule = self.rule(retry, state, merging_lattice=cells.lattice(finer))
                    found = context.search(rule, state, self.goal, limits=limits)
        return rule, found

    def _learn_from(self, rule: OutcomeRule, found: SearchResult) -> None:
        """The robot's own searches pay for the residual's training, test it, and give it samples."""
        context, practice, arrived = self.context, self.practice, bool(found.reached_goal[0])
        if not (self.novel or self.far):
            return
        states, costs = found.route_states[:-1], found.route_values[:-1]
        practice.count(int(found.expansions[0]), self.guided, self.far)
        if not (arrived and len(states)):
            return
        goals = np.tile(self.goal, (len(states), 1))
        heuristic = context.model.estimate(states, goals)[0]
        practice.count_route(len(states), costs[0], self.search_weight * heuristic[0])
        if isinstance(part := context.view(rule).parts[rule.value_name], Residual):
            learned = learned_residuals(part, context.model, states, goals, heuristic, context.frame.clip)
            practice.judge(costs, heuristic, learned)
        if rule.trace:
            cells = context.frame.space.lattice if rule.merging_lattice is None else rule.merging_lattice
            practice.keep(Explored.of(rule.trace, self.goal, cells))

    def resume(self, state: Floats, stance: Stance) -> Plan | None:
        """The plan from `state` on, mended if need be. None if it should be made anew."""
        plan, unit = self.plan, self.context.frame.space.unit_cost
        if self.cut_short and not plan.complete:  # the search goes on, with what it has found so far
            return None
        if not self.broken and (place := self._place_on(plan, state)) is not None:
            return plan.rest(place)
        if self.learner.continuous and not self.broken and self._still_holds(plan, state, stance):
            return plan
        if not plan.complete or "corridor" in self.settings.switch_off:
            return None
        if self.learner.continuous:
            mended = self.adapt(plan, state, stance)
        elif self.broken:
            mended = corridor.rejoin(self.context, self.informed_rule(stance, state), state, self.goal, plan)
        else:
            return None
        if mended:
            self.patience -= mended.cost - plan.cost - (0 if self.learner.continuous else unit)
        self.plan, self.broken = mended or Plan.none(), True
        return mended if mended and self.patience > 0 else None

    def _place_on(self, plan: Plan, state: Floats) -> int | None:
        fitted = self.learner.outcomes.continuous
        if not fitted:
            return plan.place(self.context.frame.space, state)
        if len(plan.states) < 2:
            return None
        gaps = np.abs(self.context.frame.space.difference(state, plan.states[0]))
        return 0 if (gaps <= _ROUNDING * fitted.steps).all() else None

    def _still_holds(self, plan: Plan, state: Floats, stance: Stance) -> bool:
        """Whether noise explains how far the pose is off the plan, and the next moves are safe."""
        noise, space = self.learner.noise, self.context.frame.space
        if noise is None or len(plan.actions) <= _FINAL_APPROACH:
            return False
        if (np.abs(space.difference(state, plan.states[0])) > _NOISE_ALLOWED * noise).any():
            return False
        ahead = corridor.replay(
            self.context, self.rule(stance, state), state, self.goal, plan.actions[:_CHECKED]
        )
        planned = plan.cost - plan.values[_CHECKED]
        return len(ahead.actions) > _CHECKED and ahead.cost <= planned + _SAME_COST * space.unit_cost

    def adapt(self, route: Plan, state: Floats, stance: Stance) -> Plan | None:
        """A route from nearby, where states do not repeat: its very actions, or a way alongside."""
        fitted, rule = self.learner.outcomes.continuous, self.rule(stance, state)
        assert fitted
        same = corridor.replay(self.context, rule, state, self.goal, route.actions[:-1])
        if same.complete and same.cost <= route.cost + _SAME_COST * self.context.frame.space.unit_cost:
            return same
        other = corridor.alongside(self.context, rule, fitted.steps, state, self.goal, route)
        return min(
            (plan for plan in (same, other) if plan and plan.complete),
            key=lambda plan: plan.cost,
            default=None,
        )

    def known_route(self, state: Floats, recorded: Plan | None) -> Plan | None:
        """The best way that has been travelled: through tried pairs, or along the `recorded` one."""
        learner, context = self.learner, self.context
        if self.guided:  # it began elsewhere, and a search alongside would take longer than a guided one
            return None
        if not (learner.continuous and recorded):
            found = learner.beliefs.known_route(context.experience, context.model, state, self.goal)
            recorded = Plan(*found, complete=True) if found else None
        if not (learner.continuous and recorded):
            return recorded
        if "corridor" in self.settings.switch_off or len(recorded.states) < 2:
            return None
        place = int(context.frame.space.distance(recorded.states[:-1], state).argmin())
        rest = recorded.rest(place)
        return rest if self._place_on(rest, state) == 0 else self.adapt(rest, state, Stance())

    def follow(self, step: Step, outdated: bool) -> None:
        """Move along the plan with a real step, after which it may be `outdated`."""
        plan, space = self.plan, self.context.frame.space
        if self.learner.continuous:
            taken = len(plan.actions) > 1 and plan.actions[0] == step.action and not outdated
            self.plan, self.broken = plan.rest(1) if taken else Plan.none(), False
        elif outdated or not plan.foresees(space, step):
            place = plan.place(space, step.state)
            self.drop_plan()
            if place is not None and self.patience > space.unit_cost:
                self.plan, self.broken = plan.rest(place + 1), True
