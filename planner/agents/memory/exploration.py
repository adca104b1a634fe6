"""Whether a better route is worth trying for. Each trip is in one mode at a time:

EXPLORE      search, with the task's caution    -> EXPLOIT when a plan would overdraw the credit
EXPLOIT      take the best known route, or search with full caution where there is none
RETRY        search through ways that were blocked long ago    -> EXPLOIT when that has failed too often
LAST_RESORT  with no way left, search through all of them      -> EXPLORE when one has opened
"""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.saving import Saved
from raycmax.planner.agents.memory.accounts import SLACK, Account, Accounts
from raycmax.planner.agents.memory.planner import COSTLY_SEARCH, DEEP_SEARCH, RoutePlanner
from raycmax.planner.experience.outcomes.beliefs import NO_DOUBT, Doubt
from raycmax.planner.experience.outcomes.model import Stance
from raycmax.planner.experience.step import Outcome, Step
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.plan import Plan

_AGES = (3, 17)
"""Trips after which a blocked way is due for a retry: one that once worked, and any other."""
_SPACING = 3
"""Trips from one retry to the next, at least."""
_FAILURE_SHARE = 0.25
"""Of a trip's cost, what its failed retries may add up to."""
_LAST_RESORTS = {False: (5, 20), True: (20, 60)}
"""With no way left, the blocked ones are tried this often, or until that has taken this many steps: more if
one of them has worked before."""
_HOPELESS = 10
"""A deep search that finds only detours this many times as long has found no way round."""


class Mode(StrEnum):
    """The values name the search in a step's record."""

    EXPLORE = "memory"
    EXPLOIT = "best known route"
    RETRY = "retry"
    LAST_RESORT = "last resort"


@dataclass
class Trip(Saved):
    saved = (
        "origin",
        "task",
        "first_step",
        "known_cost",
        "plain_cost",
        "spent",
        "wasted",
        "news",
        "on_known",
    )

    origin: Floats = field(default_factory=lambda: np.empty(0))
    task: str = ""
    """The key of its account; empty between trips."""
    first_step: int = 0
    known_cost: float | None = None
    """That of the best known route at the start, if the task has been done before."""
    plain_cost: float | None = None
    """What it would cost without its retry; None if it has none."""
    spent: float = 0.0
    """Where states do not repeat, with the price of its collisions."""
    wasted: float = 0.0
    """On moves that went wrong."""
    news: bool = False
    on_known: bool = False
    """The plan is the best known route."""


class Exploration(Saved):
    saved = (
        "accounts",
        "trip",
        "mode",
        "caution",
        "doubt",
        "retry_credit",
        "since_retry",
        "last_resorts",
        "trusting",
    )

    def __init__(self, planner: RoutePlanner, trusting: bool) -> None:
        self.planner, self.learner, self.context = planner, planner.learner, planner.context
        self.settings = planner.settings
        self.accounts, self.trip = Accounts(), Trip()
        self.mode, self.caution, self.doubt = Mode.EXPLORE, 1.0, NO_DOUBT
        self.retry_credit, self.since_retry = 0.0, 0
        self.last_resorts: list[int] = []
        """The step count at each since a way last opened."""
        self.trusting = trusting
        """The next trip has no caution, or the errors around what was forgotten would keep it closed."""

    @property
    def stance(self) -> Stance:
        return Stance(self.caution, Doubt(*self.doubt))

    @property
    def account(self) -> Account:
        return self.accounts[self.trip.task]

    def _enter(self, mode: Mode, doubt: Doubt = NO_DOUBT) -> None:
        self.mode, self.doubt = mode, doubt
        if mode == Mode.EXPLOIT:
            self.caution = 1.0
        if doubt != NO_DOUBT:
            self.planner.values.drop_exact()
            self.planner.drop_plan()

    def begin_trip(self, state: Floats, goal: Floats, practising: bool) -> None:
        learner, now = self.learner, self.context.experience.steps
        self.since_retry += not learner.trip_starts or now > learner.trip_starts[-1]
        if learner.begin_trip(len(goal)):
            self.planner.goals.drop_exact()
        steps = learner.outcomes.continuous.steps if learner.outcomes.continuous else None
        self.trip = trip = Trip(state, self.accounts.task(learner.model.space, state, goal, steps), now + 1)
        account = self.account
        self.planner.aim(goal, account.trips)
        known = None
        if learner.continuous and self.context.deadline is not None:  # there is no time to adapt it
            known = self.best_trip()
        elif account.trips and not learner.noisy:
            known = self._known_route(state)
        trip.known_cost = known.cost if known else None
        allowed = self.settings.exploration_budget > 0 and "exploration" not in self.settings.switch_off
        worthwhile = allowed and account.may_explore and account.proven_at != learner.changes
        if self.mode != Mode.LAST_RESORT:  # a mere change of goal does not renew those
            self._enter(Mode.EXPLORE if worthwhile or not known else Mode.EXPLOIT)
        faded = learner.noisy or (known and (worthwhile or practising))
        self.caution = 0.0 if self.trusting else account.caution if faded else 1.0
        if self.retry_credit > 0 and self.since_retry >= _SPACING and not account.owes_best_route:
            self._retry_if_it_pays()

    def _retry_if_it_pays(self) -> None:
        trip, starts, failures = self.trip, self.learner.trip_starts, self.learner.failures()
        once_worked, blocked = (starts[-age] if len(starts) > age else 0 for age in _AGES)
        due = dict.fromkeys([Doubt(once_worked), Doubt(once_worked, blocked)])
        if not (doubts := [doubt for doubt in due if doubt.covers(*failures).any()]):
            return
        limits = Limits.deep(max(self.settings.expansions, COSTLY_SEARCH))
        plain = self._probe(trip.origin, Stance(self.caution), limits)
        for doubt in doubts if plain.complete else []:
            if (
                plan := self._probe(trip.origin, Stance(self.caution, doubt), limits)
            ).complete and plan.beats(plain):
                trip.plain_cost = trip.known_cost or plain.cost * self.learner.slowdown
                self._enter(Mode.RETRY, doubt)
                self.planner.plan, self.since_retry = plan, 0
                return

    def _probe(self, state: Floats, stance: Stance, limits: Limits) -> Plan:
        """A search that leaves no trace in the goal's table."""
        return Plan.of(
            self.context.search(self.planner.rule(stance), state, self.planner.goal, limits=limits)
        )

    def _known_route(self, state: Floats) -> Plan | None:
        return self.planner.known_route(state, self.best_trip())

    def best_trip(self) -> Plan | None:
        rows, (first, last) = self.learner.steps.rows, self.account.best_steps or (0, -1)
        rows = rows[np.searchsorted(rows["step"], first) : np.searchsorted(rows["step"], last + 1)]
        if not len(rows) or len(rows) <= last - first:  # some of its steps were dropped
            return None
        costs = rows["cost"] + self.planner.prices.collision * np.isin(
            rows["step"], self.learner.failures()[0]
        )
        return Plan.along(np.concatenate([rows["state"], rows["next_state"][-1:]]), rows["action"], costs)

    def plan(self, state: Floats) -> Plan:
        """A new plan from `state`. Its cost is infinite if there is no way on, even as a last resort."""
        while True:
            plan = self._choose(state)
            if not ((plan.cost == np.inf or self._leads_nowhere(plan, state)) and self._last_resort()):
                return plan

    def _choose(self, state: Floats) -> Plan:
        known = self._known_route(state)
        if self.mode != Mode.EXPLOIT or known is None:
            plan = self._search_within_credit(state, known)
            if known is None or (plan.beats(known) and (plan.complete or self.mode != Mode.EXPLOIT)):
                self.trip.on_known = False
                return plan
        self.trip.on_known = True
        self.planner.patience *= self.learner.continuous
        return known

    def _search_within_credit(self, state: Floats, known: Plan | None) -> Plan:
        trip, account, planner, context = self.trip, self.account, self.planner, self.context
        plan = planner.search(state, self.stance)
        if trip.known_cost is None or self.mode != Mode.EXPLORE:
            return plan
        while known and not (trip.spent or plan.beats(known) or context.out_of_time) and account.fade():
            self.caution = account.caution
            plan = planner.search(state, self.stance)
        unbiased = not (self.caution and (self.learner.outcomes.suspects or planner.far))
        if known and unbiased and planner.is_exact and not (trip.spent or plan.beats(known)):
            account.proven_at = self.learner.changes
        if trip.spent + plan.cost > (1 + account.credit) * trip.known_cost:
            caution = self.caution
            self._enter(Mode.EXPLOIT)
            if planner.far or context.out_of_time:
                self.caution = caution
            else:
                plan = planner.search(state, self.stance)
        return plan

    def _leads_nowhere(self, plan: Plan, state: Floats) -> bool:
        """An endless space has no dead end to show that a blocked way is the only one."""
        if plan.complete or self.settings.expansions < DEEP_SEARCH or self.context.out_of_time:
            return False
        now = self.context.experience.steps
        through = self._probe(state, Stance(0.0, Doubt(now, now)), Limits.deep(DEEP_SEARCH))
        return through.complete and plan.cost > _HOPELESS * (through.cost + self.context.frame.clip)

    def _last_resort(self) -> bool:
        """Doubt everything: what looked like a wall may have been bad luck, or may have gone."""
        now, earlier, worked = self.context.experience.steps, self.last_resorts, self.learner.failures()[1]
        most, most_steps = _LAST_RESORTS[bool(worked.any())]
        if not (len(worked) and self.settings.retry_budget) or len(earlier) >= most:
            return False
        if earlier and (now == earlier[-1] or now - earlier[0] > most_steps):
            return False
        self.last_resorts = [*earlier, now]
        self._enter(Mode.LAST_RESORT, Doubt(now, now, now))
        return True

    def end_last_resorts(self) -> None:
        """A way has opened, or the repetition is over."""
        if self.mode == Mode.LAST_RESORT:
            self.last_resorts = []
            self._enter(Mode.EXPLORE)

    def observe(self, step: Step, retried: bool, news: bool, failed: bool) -> None:
        """After a real step, which may have `retried` a blocked way, and `failed` to do as the model says."""
        trip = self.trip
        cost = step.cost + self.planner.prices.collision * (failed and self.learner.continuous)
        trip.spent += cost
        trip.news |= news
        if failed and (retried or (news and not self.learner.noisy)):
            trip.wasted += cost
            if self.mode == Mode.RETRY and trip.wasted >= min(
                self.retry_credit, _FAILURE_SHARE * (trip.plain_cost or 0)
            ):
                self._enter(Mode.EXPLOIT)
        elif retried:
            self.end_last_resorts()

    def end_trip(self, outcome: Outcome | None) -> None:
        """Settle the accounts. None stands for a trip that was called off."""
        trip = self.trip
        if trip.task and outcome is not None:
            self.trusting = False
            self.end_last_resorts()
            self._settle_account(outcome == "goal")
            # A retry may overdraw its credit. The next one then waits until that is paid off.
            loss = 0.0 if trip.plain_cost is None else max(0.0, trip.spent - trip.plain_cost)
            earned, most = (
                self.settings.retry_budget * cost for cost in (trip.spent - loss, _AGES[1] * trip.spent)
            )
            self.retry_credit = (
                min(self.retry_credit + earned - loss, most) if trip.spent else self.retry_credit
            )
        self.trip = Trip()

    def _settle_account(self, arrived: bool) -> None:
        trip, account, learner = self.trip, self.account, self.learner
        account.trips += 1
        after = None
        if learner.continuous:
            best = self.best_trip()
            # A trip also takes over if the best one's way has since become dearer than it.
            if arrived and (
                not best or trip.spent <= max(best.cost * SLACK, (trip.known_cost or np.inf) / SLACK)
            ):
                account.best_steps = [trip.first_step, self.context.experience.steps]
            after = min(trip.known_cost, trip.spent if arrived else np.inf) if trip.known_cost else None
        elif trip.known_cost and (known := self._known_route(trip.origin)):
            after = known.cost
        account.fruitless = account.fruitless + 1 if after and trip.spent > after * SLACK else 0
        if after and trip.known_cost:
            spent = trip.spent if trip.plain_cost is None else trip.known_cost  # a retry has its own budget
            account.settle(spent, trip.known_cost, after, self.settings.exploration_budget)
        if learner.noisy and not trip.news:
            account.fade()
