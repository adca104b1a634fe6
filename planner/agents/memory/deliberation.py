"""The ways to get a plan, under the one budget of a decision: keep, explore, exploit, last resort."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.agents.memory import exploration
from raycmax.planner.agents.memory.exploration import Mode, Trip
from raycmax.planner.control.shield import Shield
from raycmax.planner.outcomes.model import Boldness, Doubt
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.plan import Plan
from raycmax.planner.solvers.solver import SEARCH, Solver


class _Constants(NamedTuple):
    slack: float = 0.04
    """The share of its cost by which repairs may lengthen a plan before it is made anew."""
    hopeless: float = 10.0
    """A deep search that finds only detours this many times as long has found no way round."""
    exhaustive: int = 100_000
    """With this many expansions to spend, that ends the trip."""


DELIBERATION = _Constants()


@dataclass(eq=False)
class Deliberation:
    """It leaves `plan` and `trip`. Its inputs are frozen, so the robot may move on meanwhile."""

    solver: Solver
    state: Floats
    trip: Trip
    held: Plan
    """The plan that was followed so far."""
    verdict: str = ""
    """Why it gave up, if not for a dead end."""

    def run(self) -> "Deliberation":
        """The plan's cost is infinite if there is no way on, even as a last resort."""
        self._solved: dict[Boldness, Plan] = {}
        self._worn: Plan | None = None
        if self.trip.version < 0:
            self._begin()
        if not (plan := self._keep()):
            plan = self._explore() or self._exploit()
            if self._leads_nowhere(plan):
                plan = self._last_resort() or plan
            if self._is_hopeless(plan):
                self.verdict = (
                    f"{self.solver.budget.spent:,} expansions found no way that costs under {plan.cost:.0f}"
                )
                plan = Plan.none()
        belief = self.solver.belief
        self.plan = replace(
            plan, version=belief.version, sensings=belief.sensings, boldness=self.trip.boldness
        )
        return self

    def _begin(self) -> None:
        """Set the trip's boldness. It retries a way that was blocked long ago, if that would pay."""
        solver, belief = self.solver, self.solver.belief
        known = self._known if self.trip.account.trips and solver.repeatable else None
        trip = replace(self.trip, version=belief.version, known_cost=known.cost if known else None)
        in_company = belief.made < belief.steps
        if not belief.may_explore or (in_company and not trip.account.trips):
            self.trip = exploration.yielding(trip, solver.exploration_budget * solver.retraces)
            return
        trip = exploration.begin(trip, solver.exploration_budget, solver.repeatable)
        self.trip = trip = exploration.wary(trip) if in_company and solver.retraces else trip
        hopeful = solver.outcomes.changing or solver.settings.retry_budget is not None
        for doubt in exploration.due_doubts(trip, belief.trip_starts, solver.outcomes.failures, hopeful):
            plain, bold = self._solve(), solver.probe(self.state, trip.boldness._replace(doubt=doubt))
            if plain.cost < np.inf and bold.beats(plain):
                self.trip = exploration.retrying(trip, doubt, plain.cost * solver.slowdown)
                self._solved[self.trip.boldness] = self._fresh(bold)
                return

    def _keep(self) -> Plan | None:
        """The plan so far, while it is valid, and unless repairs have worn it out."""
        plan = self.solver.resume(self.held, self.state, self.trip.boldness)
        if plan and plan.slack < 0:
            self._worn = plan
            return None
        return plan

    def _explore(self) -> Plan | None:
        """A search with the trip's boldness. At the start, that grows until it promises a better route."""
        if self.trip.mode == Mode.EXPLOIT:
            return None
        plan, solver = self._solve(), self.solver
        if self.trip.mode == Mode.EXPLORE and self.trip.known_cost is not None:
            while (
                not self.trip.spent
                and not self.trip.yields
                and self._known
                and not (plan.beats(self._known) or solver.budget.out_of_time)
            ):
                if not (bolder := exploration.bolder(self.trip)):
                    biased = self.trip.boldness.caution and (solver.outcomes.suspects or solver.aim.far)
                    if solver.is_settled and not biased:
                        self.trip = exploration.proven(self.trip, solver.belief.version)
                    break
                self.trip = bolder
                plan = self._solve()
            if not exploration.affords(self.trip, plan.cost):
                self.trip = exploration.exploiting(self.trip)
                # Where searches do not reach the goal, one more would tell nothing.
                careful = self._solve() if plan.complete and not solver.budget.out_of_time else plan
                return self._best(careful) if careful.complete or not self._known else self._known
        return self._best(plan)

    def _exploit(self) -> Plan:
        """The best known route, or a careful search where there is none."""
        return self._best(self._known or self._solve())

    def _last_resort(self) -> Plan | None:
        belief, failures = self.solver.belief, self.solver.outcomes.failures
        trip = exploration.last_resort(self.trip, belief.steps, failures, belief.log["number"])
        if not trip or self.solver.settings.retry_budget == 0:
            return None
        self.trip = trip
        return self._solve()

    def _leads_nowhere(self, plan: Plan) -> bool:
        """An endless space has no dead end to show that a blocked way is the only one."""
        solver, now = self.solver, self.solver.belief.steps
        if plan.cost == np.inf or plan.complete:
            return plan.cost == np.inf
        if solver.settings.expansions < SEARCH.deep or solver.budget.out_of_time:
            return False
        through = solver.probe(self.state, Boldness(0.0, Doubt(now, now)), Limits.deep(SEARCH.deep))
        bearable = DELIBERATION.hopeless * (through.cost + solver.belief.frame.clip)
        return through.complete and plan.cost > bearable

    def _is_hopeless(self, plan: Plan) -> bool:
        """Behind an endless wall, the robot would otherwise drive off for good."""
        solver = self.solver
        if plan.complete or solver.budget.spent < DELIBERATION.exhaustive or solver.aim.far:
            return False
        heuristic = solver.model.estimate(self.state[None], solver.aim.goal[None])[0][0]
        return bool(
            heuristic and np.inf > plan.cost > DELIBERATION.hopeless * (heuristic + solver.belief.frame.clip)
        )

    def _solve(self) -> Plan:
        if (boldness := self.trip.boldness) not in self._solved:
            self._solved[boldness] = self._fresh(self.solver.solve(self.state, boldness))
        return self._solved[boldness]

    @cached_property
    def _known(self) -> Plan | None:
        solver = self.solver
        # A guided trip began elsewhere, and adapting a route would take longer than a guided search.
        route = None if solver.guided else solver.known_route(self.state, self.trip.account.best_steps)
        if route is None or not Shield(solver.belief, solver.model, solver.aim.goal).clears(route):
            return None
        return self._fresh(replace(route, source=Mode.EXPLOIT.value))

    def _best(self, plan: Plan) -> Plan:
        """A weighted search may well do worse than the known route, or than the worn plan."""
        if self._known and (not plan.beats(self._known) or self._is_anothers_turn(plan)):
            plan = self._known
        if self._worn and not (plan.complete and plan.beats(self._worn)):
            plan = self._fresh(self._worn)
        return plan

    def _is_anothers_turn(self, plan: Plan) -> bool:
        return self.trip.yields and self.solver.is_common_venture(plan)

    @staticmethod
    def _fresh(plan: Plan) -> Plan:
        return replace(plan, slack=DELIBERATION.slack * plan.cost)
