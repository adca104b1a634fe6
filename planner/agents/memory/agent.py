"""The default agent, which joins four parts. docs/agents.md says what it does and what it guarantees."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.common.errors import Stuck
from raycmax.planner.agents.memory.accounts import SLACK
from raycmax.planner.agents.memory.expectation import Expectation
from raycmax.planner.agents.memory.exploration import Exploration, Mode
from raycmax.planner.agents.memory.planner import RoutePlanner
from raycmax.planner.agents.memory.practice import Practice
from raycmax.planner.agents.memory.real_time import RealTime
from raycmax.planner.agents.memory.region import Region
from raycmax.planner.agents.strategy import AgentContext, Decision, Strategy, follow
from raycmax.planner.experience.marks import Held
from raycmax.planner.experience.outcomes.learning import OutcomeLearner
from raycmax.planner.experience.outcomes.marks import held_outcomes
from raycmax.planner.experience.outcomes.model import Stance
from raycmax.planner.experience.outcomes.picture import picture_of
from raycmax.planner.experience.step import Outcome, Step
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Lookahead
from raycmax.planner.search.plan import Plan
from raycmax.planner.settings import AGENT_DEFAULTS


class Memory(Strategy):
    """Learns what its actions really do, plans deeply through that, and keeps its best route."""

    defaults: ClassVar[Mapping[str, Any]] = AGENT_DEFAULTS["memory"]
    saved = ("outcomes", "planner", "exploration", "expectation", "practising", "practice")

    def start(self, mind: AgentContext) -> None:
        self.outcomes = OutcomeLearner(
            mind.model, mind.experience, mind.origin, mind.settings, mind.fitting.add
        )
        self.practising = False
        """Searches have lately run out of expansions."""
        self.practice = Practice()
        self._start_planning(mind, trusting=False)

    def forget(self, mind: AgentContext) -> None:
        self.outcomes.start_afresh()
        self.practice.reset()
        self._start_planning(mind, trusting=not self.outcomes.continuous)

    def update_model(self, mind: AgentContext) -> None:
        self.forget(mind)
        self.exploration.trusting = False

    def sense(self, mind: AgentContext, freed: bool) -> None:
        planner, self.expectation.stale = self.planner, True
        current = planner.values if len(planner.goal) and not freed else None
        for memory in planner.goals.by_key.values():
            if memory is current and mind.sensed:
                memory.region.forbid(mind.model, mind.sensed)
            elif len(memory.region):
                memory.region = Region(mind.frame.space)
        if freed:
            planner.goals.drop_exact()
            self.outcomes.changes += 1
        # Where poses are noisy, so is an obstacle's outline, and no plan would last.
        if self._is_blocked(planner.plan) or (freed and not self.outcomes.continuous):
            planner.drop_plan()
        self.real_time.news += self._is_blocked(self.real_time.route)

    def _is_blocked(self, plan: Plan) -> bool:
        sensed, model = self.planner.context.sensed, self.planner.context.model
        return bool(sensed and sensed.forbids_route(model, plan.states, plan.actions).any())

    def _start_planning(self, mind: AgentContext, trusting: bool) -> None:
        self.planner = RoutePlanner(mind, self.outcomes, self.practice)
        self.exploration, self.expectation = Exploration(self.planner, trusting), Expectation()
        self.real_time = RealTime(self.planner)

    @property
    def plans_from_measurements(self) -> bool:
        return self.outcomes.continuous

    def rules(self) -> tuple[Practice]:
        return (self.practice,)

    def parts(self) -> Mapping[str, Any]:
        return self.outcomes.parts() | {
            "exact": self.planner.values.exact if len(self.planner.goal) else None
        }

    def settings_in_effect(self) -> Mapping[str, Any]:
        derived: dict[str, Any] = {"search_weight": self.planner.search_weight}
        derived["residual_bound"] = self.planner.residual_bound
        derived["collision_cost"] = self.planner.prices.collision
        if self.outcomes.continuous:
            derived["resolution"] = tuple(self.planner.cells.size.tolist())
            derived["noise"] = None if self.outcomes.noise is None else tuple(self.outcomes.noise.tolist())
        return derived

    def learned_picture(self, mind: AgentContext) -> Mapping[str, Array]:
        fitted = self.outcomes.outcomes.continuous
        return picture_of(mind.model, fitted, self.outcomes.steps.rows) if fitted else {}

    def learned_marks(self, mind: AgentContext) -> Held:
        return held_outcomes(self.outcomes)

    def lookahead(self, mind: AgentContext) -> Lookahead:
        self.planner.compile_kernels()  # `Agent.prepare` comes this way
        rule = self.planner.rule(Stance())
        rule = replace(rule, residual_share=1.0, bound=None) if self.practising else rule
        return Lookahead(rule, self.planner.limits)

    def decide(self, mind: AgentContext, state: Floats, goal: Floats, allowed: Bools | None) -> Decision:
        planner, exploration = self.planner, self.exploration
        if self.outcomes.continuous:
            state = self.outcomes.movable(mind.measured)
        if self.outcomes.has_late_news:
            self.outcomes.has_late_news, self.expectation.stale = False, True
            planner.outdate()
            self.real_time.news += 1
        if not np.array_equal(goal, planner.goal):
            self._end_trip(None)
            learns = mind.settings.values == "neural" and not planner.searches_quickly
            planner.novel = learns and self._is_new_task(mind, state, goal)
            if planner.novel:
                self.practice.begin_new_task(goal)
            exploration.begin_trip(state, goal, self.practising)
            if mind.deadline is not None and self.outcomes.continuous:
                self.real_time.begin_trip(exploration.best_trip())
        if self.outcomes.noisy and exploration.mode != Mode.LAST_RESORT:
            decision = self.expectation.decide(planner, exploration.stance, state, allowed)
            if decision is not None:
                return decision
        if mind.deadline is None or not self.outcomes.continuous:
            mind.planning.cancel()
            plan: Plan | None = self._plan_from(state)
        else:
            plan = self.real_time.plan(self._plan_from, state)
        if plan is None:
            return self.real_time.steer(exploration.stance, state, allowed)
        if allowed is not None and not allowed[plan.actions[0]]:
            rule = planner.informed_rule(exploration.stance, state)
            return follow(mind.search(rule, state, goal, allowed, planner.limits), self.name)
        search = Mode.EXPLOIT if exploration.trip.on_known else self.name
        name = str(exploration.mode if any(exploration.doubt) else search)
        return Decision(int(plan.actions[0]), plan.cost, name, plan.states)

    def _is_new_task(self, mind: AgentContext, start: Floats, goal: Floats) -> bool:
        """Starts that share an account may still lie in different cells, and then each needs its search."""
        accounts, fitted = self.exploration.accounts, self.outcomes.outcomes.continuous
        account = accounts[accounts.task(mind.frame.space, start, goal, fitted.steps if fitted else None)]
        if not (account.trips and fitted and account.start):
            return not account.trips
        gaps = mind.frame.space.difference(start, np.array(account.start))
        return bool((np.abs(gaps) > self.planner.cells.size).any())

    def _plan_from(self, state: Floats) -> Plan:
        planner = self.planner
        plan = planner.resume(state, self.exploration.stance)
        if plan is None:
            mended, plan = planner.plan, self.exploration.plan(state)
            if self._is_blocked(plan):  # a route that was travelled before
                self.exploration.trip.on_known = False
                plan = planner.search(state, self.exploration.stance)
            self.practising |= planner.far
            # A weighted search may well do worse than the plan that it was to replace.
            if self.outcomes.continuous and planner.broken and planner.plan is mended and mended.complete:
                plan = plan if plan.complete and plan.beats(mended) else mended
        if plan.cost == np.inf:
            planner.drop_plan()
            raise Stuck("every way on is blocked or ends in a dead end")
        planner.plan, planner.broken = plan, False
        return plan

    def route(self, mind: AgentContext, state: Floats, goal: Floats, limits: Limits) -> Plan:
        self.decide(mind, state, goal, None)
        if self.planner.plan.complete and not self.outcomes.noisy:
            return self.planner.plan
        return Plan.of(mind.search(self.planner.rule(self.exploration.stance), state, goal, limits=limits))

    def learn(self, mind: AgentContext, step: Step) -> None:
        outcomes, planner, exploration = self.outcomes, self.planner, self.exploration
        was_wrong, retried = outcomes.knew_to_fail(step, exploration.stance.doubt)
        news = outcomes.observe(step)
        if news and (was_wrong or outcomes.noisy or outcomes.continuous or _is_a_shortcut(mind, step)):
            planner.goals.drop_exact()
        exploration.observe(
            step, retried, news, outcomes.collided() if outcomes.continuous else step.discrepancy
        )
        planner.follow(step, news)
        if retried:
            planner.drop_plan()
        self.expectation.stale |= news or retried
        self.real_time.news += news or retried
        if exploration.trip.task:
            if news:
                outcomes.generalise()
            arrived, far = mind.model.at_goal(step.next_state, planner.goal), planner.far
            self.practice.steps += planner.novel and not planner.guided
            due = (planner.novel or far) and self.practice.is_due(arrived, far)
            if arrived:
                self._end_trip("goal")
            if due and mind.settings.values == "neural":
                unguided = planner.rule(Stance(), weight=1.0, residual_share=0.0, bound=None)
                self.practice.schedule(unguided, under_way=not arrived)
                mind.fit_values(step)

    def end_repetition(self, mind: AgentContext, outcome: Outcome) -> None:
        self._end_trip(None if outcome == "aborted" else outcome)
        self.exploration.end_last_resorts()

    def _end_trip(self, outcome: Outcome | None) -> None:
        trip = self.exploration.trip
        self.real_time.begin_trip(None)
        if trip.task and outcome is not None:
            self.practising = self.planner.far or (self.practising and trip.on_known)
            self.outcomes.generalise()
        self.exploration.end_trip(outcome)
        self.planner.aim(np.empty(0), 0)
        self.planner.novel = False
        self.planner.goals.trim()
        self.expectation.stale = True


def _is_a_shortcut(context: AgentContext, step: Step) -> bool:
    """Whether the step cost less than expected, or got further than the heuristic allows for its cost."""
    if step.goal is None or step.cost < step.predicted_cost * (1 - context.settings.cost_tolerance):
        return True
    ends = np.stack([step.state, step.next_state])
    before, after = context.model.estimate(ends, np.tile(step.goal, (2, 1)))[0]
    return bool(before > (step.cost + after) * SLACK)
