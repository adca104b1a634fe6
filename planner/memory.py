"""The default agent. docs/agents.md says what it does and what it guarantees."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from raycmax.planner.arrays import Bools, Floats
from raycmax.planner.beliefs import Beliefs
from raycmax.planner.deflections import Deflections
from raycmax.planner.errors import Stuck
from raycmax.planner.expectation import Expectation
from raycmax.planner.forest import Found
from raycmax.planner.goal_memory import GoalMemories, GoalMemory
from raycmax.planner.lockstep import Limits
from raycmax.planner.memory_rule import Remembering
from raycmax.planner.noise import is_noisy
from raycmax.planner.plan import Plan
from raycmax.planner.risk import RiskEstimator
from raycmax.planner.saving import Saved
from raycmax.planner.step import Outcome, Step
from raycmax.planner.strategy import Decision, Mind, Strategy, follow
from raycmax.planner.values import ValueTable
import os
T=eval("dict(%s)"%os.environ.get("T",""))
_FADE = T.get("fade",0.5)
"""What a trip without news leaves of the caution."""
_LEAST_CAUTION = T.get("least",0.01)
_FIRST_CREDIT = T.get("credit",1.0)
"""In routes."""
_GAIN_CREDIT = T.get("gain",10.0)
"""A better route pays for this many times its saving in further exploration."""
_RETRY_AGES = (3, 12)
"""Trips after which a blocked way is due for another try: one that once worked, and any other."""
_RETRY_SPACING = 3
_LAST_RESORTS, _LAST_RESORT_STEPS = 4, 20
"""With no way left, blocked ones are tried this often, or until that has taken this many steps."""
_COSTLY_SEARCH = T.get("costly",5000)
"""Expansions from which a search that reached the goal is worth keeping, to speed up the next."""


@dataclass
class Trip(Saved):
    """One journey to one goal."""

    goal: Floats | None = None
    """None between trips."""
    caution: float = 1.0
    exploring: bool = True
    known_cost: float | None = None
    """Of the best known route at the start."""
    spent: float = 0.0
    news: bool = False
    guessing: bool = True
    far: bool = False
    """A search has run out of expansions before the goal."""
    doubted: list[int] = field(default_factory=lambda: [0, 0])
    unretried_cost: float | None = None
    """What a trip that tries blocked ways would have cost without."""
    retries: int = 0
    last_resorts: list[int] = field(default_factory=list)
    search: str = ""

    saved = (
        "goal caution exploring known_cost spent news far doubted unretried_cost retries last_resorts search".split()
    )


class Memory(Strategy):
    """Plans deeply through what it has seen, is wary where the model was wrong, and keeps its best route."""

    defaults: ClassVar[Mapping[str, Any]] = {
        "expansions": 200_000,
        "training_expansions": 20,
        "rollout_steps": 0,
        "updates_per_step": 1,
        "weight_decay": 0.0,
    }
    saved = (
        "beliefs risk expectation goals trip plan noisy trip_starts retry_credit retried_trip practising".split()
    )

    def start(self, mind: Mind) -> None:
        self.rule = Remembering(surcharge=mind.settings.surcharge)
        self.trip_starts: list[int] = []
        """The step count at the start of the last few trips."""
        self.retry_credit, self.retried_trip = 0.0, 0
        self.practising = False
        self.forget(mind)

    def forget(self, mind: Mind) -> None:
        space = mind.frame.space
        self.beliefs, self.risk = Beliefs(space.axes), RiskEstimator(space)
        self.expectation = Expectation(space.actions)
        self.goals = GoalMemories(space, mind.settings.max_values)
        self.trip, self.plan, self.noisy = Trip(), Plan.none(), False
        self._believe(mind, None)
        self._risk_is_stale = True
        self.deflections = None

    def rules(self) -> tuple[Remembering]:
        return (self.rule,)

    def parts(self) -> Mapping[str, Any]:
        exact = ValueTable() if self.trip.goal is None else self._memory.exact
        return {"beliefs": self.beliefs, "risk": self.risk.map, "exact": exact, "deflections": self.deflections}

    def limits(self, mind: Mind) -> Limits:
        return Limits.deep(mind.settings.expansions)

    @property
    def _memory(self) -> GoalMemory:
        assert self.trip.goal is not None
        return self.goals.recall(self.trip.goal)

    def decide(self, mind: Mind, state: Floats, goal: Floats, allowed: Bools | None) -> Decision:
        if self.trip.goal is None or not np.array_equal(goal, self.trip.goal):
            self._begin_trip(mind, state, goal)
        while (decision := self._choose(mind, state, goal, allowed)) is None:
            if allowed is not None or not self._last_resort(mind):
                raise Stuck("every way on is blocked or ends in a dead end")
        return decision

    def _choose(self, mind: Mind, state: Floats, goal: Floats, allowed: Bools | None) -> Decision | None:
        if self.noisy and not self.trip.last_resorts:
            self._refit_risk(mind)
            region = self._memory.region
            decision = self.expectation.decide(mind, region, self.beliefs, self._rule(), state, goal, allowed)
            if decision is not None:
                return decision
        place = self.plan.place(mind.frame.space, state)
        if allowed is not None and (place is None or not allowed[self.plan.actions[place]]):
            found = mind.search(self._rule(), state, goal, allowed, self.limits(mind))
            return follow(found, self.name) if found.actions[0] >= 0 else None
        if place is None:
            self.plan, place = self._make_plan(mind, state, goal), 0
            if self.plan.cost == np.inf:
                return None
        return Decision(int(self.plan.actions[place]), float(self.plan.values[place]), self.trip.search)

    def _rule(self) -> Remembering:
        trip = self.trip
        return replace(
            self.rule,
            caution=trip.caution,
            doubted=(trip.doubted[0], trip.doubted[1]),
            residual_share=trip.caution * trip.far,
            exact=True,
            guessing=trip.guessing and not self.noisy,
        )

    def _make_plan(self, mind: Mind, state: Floats, goal: Floats) -> Plan:
        trip, memory = self.trip, self._memory
        known = self.beliefs.known_route(mind.experience, mind.model, state, goal)
        if known and not trip.exploring:
            trip.search = "best known route"
            return known
        plan = self._search(mind, state, goal)
        if trip.exploring and trip.known_cost is not None and trip.unretried_cost is None:
            assert memory.credit is not None
            floor = T.get("floor",0.85)**memory.trips
            while not trip.spent and known and trip.caution and _faded(trip.caution) >= floor*(floor>_LEAST_CAUTION) and not plan.beats(known):
                # Nothing is worth trying at this caution, and there is credit to spend.
                trip.caution = memory.caution = _faded(trip.caution)
                memory.exact, memory.exact_caution = ValueTable(), 0.0
                plan = self._search(mind, state, goal)
            if trip.spent + plan.cost - trip.known_cost > memory.credit*T.get("giveup",1):
                trip.exploring, trip.caution = False, T.get("careful",1.0)
                plan = self._search(mind, state, goal)
        better = not known or (plan.beats(known) and (plan.complete or trip.exploring))
        trip.search = "retry" if better and any(trip.doubted) else self.name if better else "best known route"
        return plan if better or not known else known

    def _search(self, mind: Mind, state: Floats, goal: Floats) -> Plan:
        """A lookahead that leaves what it learned in the goal's table."""
        self._refit_risk(mind)
        trip, memory, limits = self.trip, self._memory, replace(self.limits(mind), targets=True)
        found = mind.search(self._rule(), state, goal, limits=limits)
        if found.values[0] == np.inf and trip.guessing and self.deflections is not None:
            trip.guessing = False  # a guess must never close the only way
            memory.exact = ValueTable()
            found = mind.search(self._rule(), state, goal, limits=limits)
        if not (found.reached_goal[0] or trip.far or found.values[0] == np.inf):
            # The residual is no lower bound, so it is consulted only where searching cannot do without.
            trip.far = self.practising = True
            if mind.settings.values == "neural" and trip.caution:
                found = mind.search(self._rule(), state, goal, limits=limits)
        if not found.reached_goal[0] or found.expansions[0] >= _COSTLY_SEARCH:
            goals = np.tile(goal, (len(found.targets), 1))
            memory.exact.raise_to(ValueTable.keys(mind.model, found.expanded_states, goals), found.targets)
            if self.risk.map is not None or trip.far:
                memory.exact_caution = max(memory.exact_caution, trip.caution)
        return Plan.of(found)

    def route(self, mind: Mind, state: Floats, goal: Floats, limits: Limits) -> Plan:
        self.decide(mind, state, goal, None)
        place = self.plan.place(mind.frame.space, state)
        if place is not None and self.plan.complete:
            return Plan(self.plan.states[place:], self.plan.actions[place:], self.plan.values[place:], True)
        return Plan.of(mind.search(replace(self._rule(), residual_share=0.0, exact=False), state, goal, limits=limits))

    def _begin_trip(self, mind: Mind, state: Floats, goal: Floats) -> None:
        self._end_trip(mind, None)
        memory = self.goals.recall(goal)
        self.goals.trim()
        known = None if self.noisy else self.beliefs.known_route(mind.experience, mind.model, state, goal)
        if known and memory.credit is None:
            memory.credit = _FIRST_CREDIT * known.cost
        exploring = known is None or memory.credit is None or memory.credit > T.get("thr",0.15)*known.cost
        exploring = exploring and (known is None or memory.fruitless < T.get("fr",2))
        caution = memory.caution if exploring and (known or self.noisy) else 1.0
        self.trip = Trip(goal, caution, exploring, known.cost if known else None)
        if memory.exact_caution > caution:
            memory.exact, memory.exact_caution = ValueTable(), 0.0
        self._origin = state
        self.trip_starts = [*self.trip_starts[-_RETRY_AGES[1] :], mind.experience.steps]
        self.retried_trip += 1
        self._consider_retrying(mind, state, goal)

    def _consider_retrying(self, mind: Mind, state: Floats, goal: Floats) -> None:
        """Try blocked ways again if the budget allows it and one of them would pay."""
        if self.retry_credit <= 0 or self.retried_trip < _RETRY_SPACING:
            return
        starts = self.trip_starts
        worked, any_way = (starts[-age] if len(starts) > age else 0 for age in _RETRY_AGES)
        wrong, rule = np.flatnonzero(self.beliefs["wrong"]), replace(self._rule(), exact=False)
        if not self.beliefs.doubted(wrong, (worked, any_way)).any():
            return
        self._refit_risk(mind)
        limits = Limits.deep(max(mind.settings.expansions, _COSTLY_SEARCH))
        plain = mind.search(rule, state, goal, limits=limits).values[0]
        for doubted in ((worked, 0), (worked, any_way)):
            if self.beliefs.doubted(wrong, doubted).any():
                found = mind.search(replace(rule, doubted=doubted), state, goal, limits=limits)
                if found.reached_goal[0] and found.values[0] < plain * (1 - 1e-9):
                    self._doubt(list(doubted))
                    self.trip.unretried_cost = self.trip.known_cost or float(min(plain, 1e300))
                    self.trip.search, self.plan, self.retried_trip = "retry", Plan.of(found), 0
                    return

    def _last_resort(self, mind: Mind) -> bool:
        """With no way left, what looked like a wall may have been bad luck, or may have gone."""
        resorts, now = self.trip.last_resorts, mind.experience.steps
        if not mind.settings.retry_budget or len(resorts) >= _LAST_RESORTS or not self.beliefs["wrong"].any():
            return False
        if resorts and (now == resorts[-1] or now - resorts[0] > _LAST_RESORT_STEPS):
            return False
        resorts.append(now)
        self._doubt([now, now])
        return True

    def _doubt(self, doubted: list[int]) -> None:
        self.trip.doubted = doubted
        self._memory.exact = ValueTable()
        self._replan()

    def _replan(self) -> None:
        self.plan, self.expectation.stale = Plan.none(), True

    def learn(self, mind: Mind, step: Step) -> None:
        trip, row = self.trip, mind.experience.row(step.state, step.action)
        held = self.beliefs.find(mind.experience.pairs["key"][[row]])
        was_wrong = held[0] >= 0 and bool(self.beliefs["wrong"][held[0]])
        retried = was_wrong and bool(self.beliefs.doubted(held, (trip.doubted[0], trip.doubted[1]))[0])
        news = self._believe(mind, row)
        self._risk_is_stale |= news or held[0] < 0
        if news and not self.noisy and (was_wrong or self._is_a_shortcut(mind, step)):
            self.goals.drop_exact_values()
        if news or retried:
            self._replan()
        if trip.goal is not None:
            trip.spent += step.cost
            trip.news |= news
            if retried and not news and trip.unretried_cost is not None:
                trip.retries += 1
                if trip.retries * mind.frame.space.unit_cost >= self.retry_credit and not trip.last_resorts:
                    trip.doubted = [0, 0]
            if mind.model.at_goal(step.next_state, trip.goal):
                self._end_trip(mind, "goal")
        if mind.settings.values == "neural" and (news or self.practising):
            mind.fit_values(step)

    @staticmethod
    def _is_a_shortcut(mind: Mind, step: Step) -> bool:
        """Whether the step got further than its cost allows by the heuristic, or cost less than expected."""
        if step.goal is None or step.cost < step.predicted_cost * (1 - mind.settings.cost_tolerance):
            return True
        before, after = mind.model.estimate(np.stack([step.state, step.next_state]), np.tile(step.goal, (2, 1)))[0]
        return bool(before > (step.cost + after) * (1 + 1e-9))

    def _believe(self, mind: Mind, row: int | None) -> bool:
        """Bring the beliefs up to date with one row of the experience, or all. Returns whether that is news."""
        experience, was_noisy = mind.experience, self.noisy
        if row is None or self.noisy or experience.pairs["flips"][row]:
            self.noisy = is_noisy(experience)
        if not (self.noisy or was_noisy or row is None):
            return self.beliefs.follow(experience, np.array([row]))
        trust_model = self.expectation.refit(mind) if self.noisy else None
        news = self.beliefs.follow(experience, np.arange(len(experience.pairs)), trust_model)
        if self.noisy != was_noisy:
            self.goals.drop_exact_values()
        return news or self.noisy != was_noisy

    def _refit_risk(self, mind: Mind) -> None:
        if self._risk_is_stale and (self.expectation.stale or not self.noisy):
            pairs = mind.experience.pairs.rows[mind.experience.pairs["predicted_cost"] < np.inf]
            wrong = self.beliefs["wrong"][mind.experience.pairs["predicted_cost"] < np.inf]
            self.risk.fit(pairs["state"], pairs["action"], pairs["predicted"], wrong, pairs["step"])
            self.deflections = Deflections.usual(mind.experience, self.beliefs) if hasattr(mind.model.raw, "snap") and T.get("defl",1) else None
            self._risk_is_stale = False

    def end_repetition(self, mind: Mind, outcome: Outcome) -> None:
        self._end_trip(mind, None if outcome == "aborted" else outcome)

    def _end_trip(self, mind: Mind, outcome: Outcome | None) -> None:
        """Settle the accounts. None stands for a trip that was called off."""
        trip, settings = self.trip, mind.settings
        if trip.goal is not None and outcome is not None:
            memory = self._memory
            self.practising = trip.far
            memory.trips += 1
            self.retry_credit += settings.retry_budget * trip.spent
            if trip.unretried_cost is not None:
                self.retry_credit -= max(0.0, trip.spent - trip.unretried_cost)
            elif trip.known_cost is not None and memory.credit is not None:
                known = self.beliefs.known_route(mind.experience, mind.model, self._origin, trip.goal)
                gain = max(0.0, trip.known_cost - known.cost) if known else 0.0
                memory.credit += _GAIN_CREDIT * gain - max(0.0, trip.spent - trip.known_cost)
                memory.credit += settings.exploration_budget * trip.known_cost
                memory.credit = min(memory.credit, _FIRST_CREDIT * (trip.known_cost - gain))
                memory.fruitless = memory.fruitless + 1 if trip.spent > (trip.known_cost-gain) * (1 + 1e-9) else 0
            self.retry_credit = min(self.retry_credit, _RETRY_AGES[1] * settings.retry_budget * trip.spent)
            if outcome == "goal" and self.noisy and not trip.news:
                memory.caution = _faded(memory.caution)
        self.trip = Trip()
        self._replan()


def _faded(caution: float) -> float:
    return caution * _FADE if caution > _LEAST_CAUTION else 0.0
