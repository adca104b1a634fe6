"""The usual alternative: correct the observed transition, and plan to the goal again."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, ClassVar

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.planner.agents.strategy import AgentContext, Decision, Strategy, follow
from raycmax.planner.experience.marks import Held
from raycmax.planner.experience.step import Step
from raycmax.planner.outcomes.marks import marks_of
from raycmax.planner.outcomes.model import Moves
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Edges, Lookahead, Rule, View
from raycmax.planner.search.plan import Plan
from raycmax.planner.settings import AGENT_DEFAULTS


class Corrected(Rule):
    """The model with each tried pair's latest outcome, searched by its heuristic alone."""

    local = True

    def revise(self, edges: Edges) -> None:
        edges.view.parts["outcomes"].correct(
            edges.view.space, Moves(edges.states, edges.next_states, edges.costs)
        )

    def state_values(self, view: View, states: Floats, goals: Floats, heuristic: Floats) -> Floats:
        return heuristic


class Replan(Strategy):
    """Learns no values, generalises nothing, and believes whatever it saw last."""

    defaults: ClassVar[Mapping[str, Any]] = AGENT_DEFAULTS["replan"]
    saved = ("goal",)
    outcome_model = "latest"
    rule = Corrected()

    def start(self, mind: AgentContext) -> None:
        self.goal, self.plan = np.empty(0), Plan.none()

    def rules(self) -> tuple[Rule]:
        return (self.rule,)

    def learned_marks(self, mind: AgentContext) -> Held:
        belief = mind.belief
        return marks_of(mind.model, belief.outcomes, belief.version, belief.log)

    def lookahead(self, mind: AgentContext) -> Lookahead:
        return Lookahead(self.rule, Limits.deep(mind.settings.expansions))

    def decide(self, mind: AgentContext, state: Floats, goal: Floats, allowed: Bools | None) -> Decision:
        belief, limits = mind.belief, Limits.deep(mind.settings.expansions)
        if allowed is not None:
            return follow(mind.search(self.rule, state, goal, allowed, limits), self.name)
        valid = np.array_equal(goal, self.goal) and belief.upholds(self.plan, mind.model)
        if not (plan := self.plan.from_state(mind.frame.space, state) if valid else None):
            follow(found := mind.search(self.rule, state, goal, limits=limits), self.name)
            plan = Plan.of(found)
        self.goal, self.plan = goal, replace(plan, version=belief.version, sensings=belief.sensings)
        return Decision(int(plan.actions[0]), plan.cost, self.name, plan.states)

    def learn(self, mind: AgentContext, step: Step) -> None:
        """The learner's table is all that it needs."""

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"plan": asdict(self.plan)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.plan = Plan.restored(state["plan"])
