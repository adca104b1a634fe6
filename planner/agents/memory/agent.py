"""The default agent. docs/agents.md says what it does and what it guarantees."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.common.errors import Stuck
from raycmax.planner.agents.memory.expectation import Expectation
from raycmax.planner.agents.memory.goal_memory import GoalMemories, GoalMemory, goal_key
from raycmax.planner.agents.memory.knowledge import Knowledge
from raycmax.planner.agents.memory.near_miss import warn_of_near_miss
from raycmax.planner.agents.memory.repair import repair
from raycmax.planner.agents.memory.retries import NO_DOUBT, Doubt, Retries
from raycmax.planner.agents.memory.rule import Remembering
from raycmax.planner.agents.memory.trips import SLACK, Accounts, Trip
from raycmax.planner.agents.strategy import AgentContext, Decision, Strategy, follow
from raycmax.planner.experience.step import Outcome, Step
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Lookahead
from raycmax.planner.search.plan import Plan
from raycmax.planner.search.values import ValueTable
from raycmax.planner.settings import AGENT_DEFAULTS

_COSTLY_SEARCH = 5000
"""Expansions from which a search that reached the goal is kept in the table, to speed up the next."""
_DEEP_SEARCH, _HOPELESS = 1000, 10
"""A search this deep that finds only detours this many times as long has found no way round."""
_SHALLOW_CHANCE = 0.75
"""A shallow search would walk through everything cheaper before it paid a large surcharge."""
_MENDING = 0.04
"""The share of its cost by which local repairs may lengthen such a search's plan before it is made anew."""


class Memory(Strategy):
    """Plans deeply through what it has seen, is wary where the model was wrong, and keeps its best route."""

    defaults: ClassVar[Mapping[str, Any]] = AGENT_DEFAULTS["memory"]
    saved = (
        "knowledge",
        "expectation",
        "goals",
        "accounts",
        "retries",
        "trip",
        "plan",
        "unspoilt",
        "practising",
        "trusting",
    )

    def start(self, mind: AgentContext) -> None:
        shallow = mind.settings.expansions < _DEEP_SEARCH or mind.settings.deadline_ms
        self.rule = Remembering(
            surcharge=mind.settings.surcharge, most_chance=_SHALLOW_CHANCE if shallow else 1.0
        )
        self.limits = Limits.deep(mind.settings.expansions)
        self.warned = False
        self.practising = False
        """Searches have lately needed the residual, so it is trained at every step, not just on news."""
        self.forget(mind)
        self.trusting = False

    def forget(self, mind: AgentContext) -> None:
        self.trusting = True
        """The next trip has no surcharge, or the errors around what was forgotten would keep it closed."""
        self.knowledge = Knowledge(mind)
        self.goals = GoalMemories(mind.frame.space, mind.settings.max_values)
        self.accounts, self.retries = Accounts(), Retries(mind.settings.retry_budget)
        self.expectation, self.trip, self.plan = Expectation(), Trip(), Plan.none()
        self.unspoilt = Plan.none()
        """The rest of a plan that has just broken."""

    def rules(self) -> tuple[Remembering]:
        return (self.rule,)

    def parts(self) -> Mapping[str, Any]:
        return self.knowledge.parts() | {"exact": self._values.exact if self.trip.under_way else None}

    def lookahead(self, mind: AgentContext) -> Lookahead:
        return Lookahead(replace(self.rule, residual_share=float(self.practising)), self.limits)

    @property
    def _values(self) -> GoalMemory:
        return self.goals.recall(self.trip.goal)

    def _trip_rule(self, **changes: Any) -> Remembering:
        trip = self.trip
        current = {"caution": trip.caution, "doubted": self.retries.doubt, "guessing": trip.guessing}
        return replace(
            self.rule, **{**current, "residual_share": trip.caution * trip.far, "exact": True, **changes}
        )

    def decide(self, mind: AgentContext, state: Floats, goal: Floats, allowed: Bools | None) -> Decision:
        if not np.array_equal(goal, self.trip.goal):
            self._begin_trip(mind, state, goal)
        while (decision := self._choose(mind, state, allowed)) is None:
            if not self._last_resort(mind):
                raise Stuck("every way on is blocked or ends in a dead end")
        return decision

    def _last_resort(self, mind: AgentContext) -> bool:
        beliefs = self.knowledge.beliefs
        worked = beliefs["worked"][beliefs["wrong"]]
        if not (len(worked) and self.retries.last_resort(mind.experience.steps, bool(worked.any()))):
            return False
        self._values.drop_exact()
        self._replan()
        return True

    def _choose(self, mind: AgentContext, state: Floats, allowed: Bools | None) -> Decision | None:
        goal = self.trip.goal
        if self.knowledge.noisy and not self.retries.last_resorts:
            rule = self._trip_rule(exact=False)
            decision = self.expectation.decide(
                mind, self._values.region, self.knowledge, rule, state, goal, allowed
            )
            if decision is not None:
                return decision
        place = self.plan.place(mind.frame.space, state)
        if place is None:
            self.plan, place = self._make_plan(mind, state), 0
            if self.plan.cost == np.inf:
                return None
            if self._leads_nowhere(mind, state) and self._last_resort(mind):
                self.plan = self._make_plan(mind, state)
        if allowed is not None and not allowed[self.plan.actions[place]]:
            return follow(
                mind.search(self._trip_rule(guessing=False), state, goal, allowed, self.limits), self.name
            )
        return Decision(int(self.plan.actions[place]), float(self.plan.values[place]), self.trip.search)

    def _leads_nowhere(self, mind: AgentContext, state: Floats) -> bool:
        """An endless space has no dead end to show that a blocked way is the only one."""
        if self.plan.complete or self.limits.expansions < _DEEP_SEARCH or mind.out_of_time:
            return False
        steps = mind.experience.steps
        rule = self._trip_rule(doubted=(steps, steps, 0), exact=False, caution=0.0, residual_share=0.0)
        through = Plan.of(mind.search(rule, state, self.trip.goal, limits=Limits.deep(_DEEP_SEARCH)))
        return through.complete and self.plan.cost > _HOPELESS * (through.cost + mind.frame.clip)

    def _make_plan(self, mind: AgentContext, state: Floats) -> Plan:
        rest, self.unspoilt = self.unspoilt, Plan.none()
        if rest.complete and (mended := repair(mind, self._trip_rule(), state, self.trip.goal, rest)):
            self.trip.patience -= mended.cost - rest.cost - mind.frame.space.unit_cost
            if self.trip.patience > 0:
                return mended
        trip, known = self.trip, self._known_route(mind, state)
        if trip.exploring or known is None:
            plan = self._search_within_credit(mind, state, known)
            if known is None or (plan.beats(known) and (plan.complete or trip.exploring)):
                trip.search = self.name if self.retries.doubt == NO_DOUBT else "retry"
                return plan
        trip.search, trip.patience = "best known route", 0.0
        return known

    def _known_route(self, mind: AgentContext, state: Floats) -> Plan | None:
        return self.knowledge.beliefs.known_route(mind.experience, mind.model, state, self.trip.goal)

    def _search_within_credit(self, mind: AgentContext, state: Floats, known: Plan | None) -> Plan:
        trip, plan = self.trip, self._search(mind, state)
        if trip.known_cost is None or not trip.exploring or self.retries.plain_cost is not None:
            return plan
        account = self.accounts.recall(trip.task)
        while known and not (trip.spent or plan.beats(known) or mind.out_of_time) and account.fade():
            trip.caution = account.caution
            self._values.drop_exact()
            plan = self._search(mind, state)
        unbiased = not trip.caution or (self.knowledge.risk.map is None and not trip.far)
        if known and unbiased and not (trip.spent or plan.beats(known)):
            account.proven_at = self.knowledge.changes
        if trip.spent + plan.cost > (1 + account.credit) * trip.known_cost:
            trip.exploring = False
            if not (trip.far or mind.out_of_time):
                trip.caution = 1.0
                plan = self._search(mind, state)
        return plan

    def _search(self, mind: AgentContext, state: Floats) -> Plan:
        """A lookahead that leaves what it learned in the goal's table."""
        trip, values, limits = self.trip, self._values, replace(self.limits, targets=True)
        found = mind.search(self._trip_rule(), state, trip.goal, limits=limits)
        if found.values[0] == np.inf and trip.guessing and self.knowledge.deflections is not None:
            trip.guessing = False  # a guess must never close the only way
            values.drop_exact()
            return self._search(mind, state)
        if not (found.reached_goal[0] or self.warned or mind.out_of_time):
            exhaustive = found.values[0] == np.inf or found.expansions[0] >= _DEEP_SEARCH
            self.warned = exhaustive and warn_of_near_miss(mind, found.expanded_states, trip.goal)
        if not (found.reached_goal[0] or found.values[0] == np.inf or trip.far):
            # The residual is no lower bound, so it is consulted only where searching cannot do without.
            trip.far = self.practising = True
            if mind.settings.values == "neural" and trip.caution and not mind.out_of_time:
                return self._search(mind, state)
        if not found.reached_goal[0] or found.expansions[0] >= _COSTLY_SEARCH:
            goals = np.tile(trip.goal, (len(found.targets), 1))
            values.exact.raise_to(ValueTable.keys(mind.model, found.expanded_states, goals), found.targets)
            if self.knowledge.risk.map is not None or trip.far:
                values.caution = max(values.caution, trip.caution)
        costly = found.reached_goal[0] and found.expansions[0] >= _COSTLY_SEARCH
        trip.patience = _MENDING * float(found.values[0]) if costly else 0.0
        return Plan.of(found)

    def route(self, mind: AgentContext, state: Floats, goal: Floats, limits: Limits) -> Plan:
        self.decide(mind, state, goal, None)
        place = self.plan.place(mind.frame.space, state)
        if place is not None and self.plan.complete:
            return self.plan.rest(place)
        return Plan.of(
            mind.search(self._trip_rule(residual_share=0.0, exact=False), state, goal, limits=limits)
        )

    def _begin_trip(self, mind: AgentContext, state: Floats, goal: Floats) -> None:
        self._end_trip(mind, None)
        self.trip = trip = Trip(state, goal, task=f"{mind.frame.space.key(state)} {goal_key(goal)}")
        values, account = self._values, self.accounts.recall(trip.task)
        self.knowledge.generalise()
        known = self._known_route(mind, state) if account.trips and not self.knowledge.noisy else None
        if known:
            proven = account.proven_at == self.knowledge.changes
            may_explore = account.may_explore and mind.settings.exploration_budget > 0
            trip.known_cost, trip.exploring = known.cost, may_explore and not proven
        if self.knowledge.noisy or (known and (trip.exploring or self.practising)):
            trip.caution = account.caution
        if self.trusting:
            trip.caution = 0.0
        if values.caution > trip.caution:
            values.drop_exact()
        due = self.retries.begin_trip(mind.experience.steps)
        if not account.owes_best_route:
            self._retry_if_it_pays(
                mind, [doubt for doubt in due if self.knowledge.beliefs.any_doubted(doubt)]
            )

    def _retry_if_it_pays(self, mind: AgentContext, due: list[Doubt]) -> None:
        trip, limits = self.trip, Limits.deep(max(self.limits.expansions, _COSTLY_SEARCH))

        def search(doubt: Doubt) -> Plan:
            rule = self._trip_rule(doubted=doubt, exact=False, guessing=False)
            return Plan.of(mind.search(rule, trip.origin, trip.goal, limits=limits))

        plain = search(NO_DOUBT) if due else Plan.none()
        for doubt in due if plain.complete else []:
            if (plan := search(doubt)).complete and plan.beats(plain):
                self.retries.attempt(doubt, trip.known_cost or plain.cost * self.knowledge.slowdown)
                self._values.drop_exact()
                self.plan, trip.search, trip.exploring = plan, "retry", True
                return

    def _replan(self, new_region: bool = True) -> None:
        self.plan, self.unspoilt = Plan.none(), Plan.none()
        self.expectation.stale |= new_region

    def learn(self, mind: AgentContext, step: Step) -> None:
        knowledge, trip, row = self.knowledge, self.trip, mind.experience.row(step.state, step.action)
        held = knowledge.beliefs.find(mind.experience.pairs["key"][[row]])
        was_wrong = held[0] >= 0 and bool(knowledge.beliefs["wrong"][held[0]])
        retried = was_wrong and bool(knowledge.beliefs.doubted(held, self.retries.doubt)[0])
        news = knowledge.update(row)
        if news and (was_wrong or knowledge.noisy or _is_a_shortcut(mind, step)):
            self.goals.drop_exact()
        if step.discrepancy and (retried or (news and not knowledge.noisy)):
            if self.retries.gives_up_after(step.cost):
                trip.exploring, trip.caution = False, 1.0
        elif retried:
            self.retries.end_last_resorts()
        plan, place = self.plan, self.plan.place(mind.frame.space, step.state)
        if news or retried or not plan.foresees(mind.frame.space, step):
            self._replan(news or retried)
            if place is not None and trip.patience > mind.frame.space.unit_cost and not retried:
                self.unspoilt = plan.rest(place + 1)
        if trip.under_way:
            trip.spent += step.cost
            trip.news |= news
            if news:
                knowledge.generalise()
            if mind.model.at_goal(step.next_state, trip.goal):
                self._end_trip(mind, "goal")
        if mind.settings.values == "neural" and (news or self.practising):
            mind.fit_values(step)

    def end_repetition(self, mind: AgentContext, outcome: Outcome) -> None:
        self._end_trip(mind, None if outcome == "aborted" else outcome)
        self.retries.end_last_resorts()

    def _end_trip(self, mind: AgentContext, outcome: Outcome | None) -> None:
        """Settle the accounts. None stands for a trip that was called off."""
        trip = self.trip
        if trip.under_way and outcome is not None:
            account, retrying = self.accounts.recall(trip.task), self.retries.plain_cost is not None
            account.trips += 1
            self.trusting = False
            self.retries.end_last_resorts()
            self.practising = trip.far or (self.practising and trip.search == "best known route")
            known = self._known_route(mind, trip.origin) if trip.known_cost else None
            account.fruitless = account.fruitless + 1 if known and trip.spent > known.cost * SLACK else 0
            if known and trip.known_cost:
                spent = trip.known_cost if retrying else trip.spent  # a retry has a budget of its own
                account.settle(spent, trip.known_cost, known.cost, mind.settings.exploration_budget)
            if self.knowledge.noisy and not trip.news:
                account.fade()
            self.knowledge.generalise()
        self.retries.end_trip(trip.spent if outcome else None)
        self.trip = Trip()
        self.goals.trim()
        self._replan()


def _is_a_shortcut(mind: AgentContext, step: Step) -> bool:
    """Whether the step cost less than expected, or got further than the heuristic allows for its cost."""
    if step.goal is None or step.cost < step.predicted_cost * (1 - mind.settings.cost_tolerance):
        return True
    before, after = mind.model.estimate(np.stack([step.state, step.next_state]), np.tile(step.goal, (2, 1)))[
        0
    ]
    return bool(before > (step.cost + after) * SLACK)
