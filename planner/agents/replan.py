"""The usual alternative: correct the observed transition, and plan to the goal again."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.planner.agents.strategy import AgentContext, Decision, Strategy, follow
from raycmax.planner.experience.marks import Held
from raycmax.planner.experience.outcomes.beliefs import Beliefs
from raycmax.planner.experience.outcomes.marks import held_beliefs
from raycmax.planner.experience.step import Step
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Edges, Lookahead, Rule, View
from raycmax.planner.search.plan import Plan
from raycmax.planner.settings import AGENT_DEFAULTS


class Corrected(Rule):
    """The model with each tried pair's latest outcome, searched by its heuristic alone."""

    local = True

    def revise(self, edges: Edges) -> None:
        edges.view.parts["beliefs"].correct(edges.view.space, edges.states, edges.next_states, edges.costs)

    def state_values(self, view: View, states: Floats, goals: Floats, heuristic: Floats) -> Floats:
        return heuristic


class Replan(Strategy):
    """Learns no values, generalises nothing, and believes whatever it saw last."""

    defaults: ClassVar[Mapping[str, Any]] = AGENT_DEFAULTS["replan"]
    saved = ("beliefs", "plan", "goal")
    beliefs: Beliefs
    plan: Plan

    def start(self, mind: AgentContext) -> None:
        self.rule, self.limits = Corrected(), Limits.deep(mind.settings.expansions)
        self.goal: Floats | None = None
        self.corrections = 0
        self.forget(mind)

    def rules(self) -> tuple[Rule]:
        return (self.rule,)

    def parts(self) -> Mapping[str, Any]:
        return {"beliefs": self.beliefs}

    def learned_marks(self, mind: AgentContext) -> Held:
        return held_beliefs(mind.experience, self.beliefs, self.corrections)

    def lookahead(self, mind: AgentContext) -> Lookahead:
        return Lookahead(self.rule, self.limits)

    def decide(self, mind: AgentContext, state: Floats, goal: Floats, allowed: Bools | None) -> Decision:
        if allowed is not None:
            return follow(mind.search(self.rule, state, goal, allowed, self.limits), self.name)
        place = self.plan.place(mind.frame.space, state)
        if place is None or self.goal is None or not np.array_equal(goal, self.goal):
            found = mind.search(self.rule, state, goal, limits=self.limits)
            self.plan, self.goal = Plan.of(found), goal
            return follow(found, self.name)
        rest = self.plan.rest(place)
        return Decision(int(rest.actions[0]), rest.cost, self.name, rest.states)

    def learn(self, mind: AgentContext, step: Step) -> None:
        if self.beliefs.follow(mind.experience, np.array([mind.experience.row(step.state, step.action)])):
            self.corrections += 1
            self.plan = Plan.none()

    def sense(self, mind: AgentContext, freed: bool) -> None:
        sensed, plan = mind.sensed, self.plan
        if freed or (sensed and sensed.forbids_route(mind.model, plan.states, plan.actions).any()):
            self.plan = Plan.none()

    def forget(self, mind: AgentContext) -> None:
        self.beliefs, self.plan = Beliefs(mind.frame.space.axes), Plan.none()
        self.beliefs.follow(mind.experience, np.arange(len(mind.experience.pairs)))
