"""The agents of Vemula et al., RSS 2020 and AAAI 2021. None of them repairs the model."""

from collections.abc import Sequence

from raycmax.common.arrays import Bools, Floats
from raycmax.common.errors import Stuck
from raycmax.planner.agents.strategy import AgentContext, Decision, Strategy, follow
from raycmax.planner.search.compiled import CompiledRule
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Edges, View
from raycmax.planner.search.plan import Plan
from raycmax.planner.settings import PlannerSettings

HEADROOM = "headroom"
"""The snapshot part by which a learner has multiplied the frame's clip, and so its penalty."""


def penalty_of(view: View) -> float:
    return view.frame.penalty * float(view.parts.get(HEADROOM, 1.0))


class Rtaa(Strategy):
    """The control: real-time adaptive A* that never notices a discrepancy, and so can loop for ever."""

    local = True


class Cmax(Strategy):
    """Charges the penalty for an incorrect pair, and is stuck when it cannot avoid one."""

    value_name = "penalised values"
    local = True

    def revise(self, edges: Edges) -> None:
        edges.costs[edges.incorrect] = penalty_of(edges.view)

    def treatment(self, view: View) -> CompiledRule:
        return CompiledRule(view.parts["misplaced"], penalty=view.frame.penalty)

    def decide(self, mind: AgentContext, state: Floats, goal: Floats, allowed: Bools | None) -> Decision:
        decision = follow(mind.search(self, state, goal, allowed), self.name)
        if decision.value >= penalty_of(mind.view(self)):
            raise Stuck("every way on crosses a pair on which the model is known to be wrong")
        return decision


class CmaxPP(Strategy):
    """Values an incorrect pair by what really followed it."""

    uses_action_values = True
    local = True

    def revise(self, edges: Edges) -> None:
        edges.end_with_experience(edges.incorrect)

    def treatment(self, view: View) -> CompiledRule:
        return CompiledRule(view.parts["misplaced"], action_values=view.values("action values"))


class ACmaxPP(Strategy):
    """Follows CMAX while its route is not much dearer than that of CMAX++, with a margin that shrinks."""

    def __init__(self) -> None:
        self.experienced, self.penalised = CmaxPP(), Cmax()

    def rules(self) -> Sequence[Strategy]:
        return (self.experienced, self.penalised)

    def decide(self, mind: AgentContext, state: Floats, goal: Floats, allowed: Bools | None) -> Decision:
        experienced = self.experienced.decide(mind, state, goal, allowed)
        try:
            penalised = self.penalised.decide(mind, state, goal, allowed)
        except Stuck:
            return experienced
        return penalised if self._prefers(mind, penalised.value, experienced.value) else experienced

    def route(self, mind: AgentContext, state: Floats, goal: Floats, limits: Limits) -> Plan:
        experienced, penalised = (rule.route(mind, state, goal, limits) for rule in self.rules())
        return penalised if self._prefers(mind, penalised.cost, experienced.cost) else experienced

    def _prefers(self, mind: AgentContext, penalised: float, experienced: float) -> bool:
        margin = 1 + beta_after(mind.successes, mind.settings)
        return penalised < penalty_of(mind.view(self.penalised)) and penalised <= margin * experienced


def beta_after(successes: int, settings: PlannerSettings) -> float:
    """β once this many repetitions have reached their goal. The papers write α = 1 + β."""
    match settings.beta_schedule:
        case "exponential":
            return settings.beta * settings.beta_factor**successes
        case "linear":
            return max(0.0, settings.beta - settings.beta_decrement * successes)
        case "time":
            return settings.beta / (1 + successes)
        case "step":
            return max(0.0, settings.beta - settings.beta_decrement * (successes // settings.beta_interval))
