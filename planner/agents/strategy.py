"""What makes one agent differ from another."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.common.errors import Stuck
from raycmax.common.saving import Saved
from raycmax.planner.belief import Belief
from raycmax.planner.experience.marks import Held, held_pairs
from raycmax.planner.experience.pairs import Experience
from raycmax.planner.experience.step import Outcome, Step
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.search.budget import Budget
from raycmax.planner.search.forest import SearchResult
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Frame, Lookahead, Rule, View
from raycmax.planner.search.plan import Plan
from raycmax.planner.settings import PlannerSettings
from raycmax.planner.snapshot import Item, Job, Result
from raycmax.planner.solvers.practice import Session


class Slices(Protocol):
    """Runs one job at a time: at once, or under a deadline in slices, from one `pause` to another."""

    def submit(self, job: Callable[[], Result]) -> Future[Result]: ...
    def run_until(self, deadline: float, insist: bool = False) -> None: ...
    def cancel(self) -> None: ...


class AgentContext(Protocol):
    """What the agent lends to its strategy, whose methods get it as `mind`."""

    @property
    def settings(self) -> PlannerSettings: ...
    @property
    def frame(self) -> Frame: ...
    @property
    def model(self) -> CheckedModel: ...
    @property
    def experience(self) -> Experience: ...
    @property
    def belief(self) -> Belief:
        """The learner's latest."""

    @property
    def rng(self) -> np.random.Generator: ...
    @property
    def repetition(self) -> int:
        """How many repetitions have ended."""

    @property
    def successes(self) -> int:
        """How many of them reached their goal."""

    @property
    def budget(self) -> Budget:
        """That of the decision at hand, which `search` keeps to."""

    @property
    def planning(self) -> Slices:
        """For searches that may last several cycles."""

    def share_out(self, job: Job[Item, Result], items: Sequence[Item]) -> list[Result]:
        """Run a job on each item with a snapshot of the belief, on the workers if there are any."""

    def view(self, rule: Rule) -> View:
        """The model as the rule sees it now."""

    def search(
        self,
        rule: Rule,
        state: Floats,
        goal: Floats,
        allowed: Bools | None = None,
        limits: Limits | None = None,
    ) -> SearchResult:
        """One lookahead, in this process. `allowed` (A,) restricts the first action."""

    def search_again(self, rule: Rule, state: Floats, goal: Floats) -> SearchResult:
        """The lookahead that chose the last action if it still holds, else a new one."""

    def fit_values(self, step: Step, session: Session | None = None) -> None:
        """Update the tables or residuals of the strategy's rules after a real step."""


@dataclass(frozen=True)
class Decision:
    """The action to take, and why."""

    action: int | Floats
    """An index, or for a model of continuous controls a control (U,)."""
    value: float
    """f, the expected cost to go."""
    search: str
    """The name of the search that was followed."""
    route: Floats | None = field(default=None, compare=False, repr=False)
    """(N, D) the states that it means to pass, from the present one on. It is only drawn, in a replay."""
    caution: float | None = field(default=None, compare=False)
    """How far the robot may stray from that route, in the units of its place. It too is only drawn."""


def follow(found: SearchResult, name: str) -> Decision:
    """The decision of a single search."""
    if found.actions[0] < 0:
        raise Stuck("every way on ends in a dead end")
    return Decision(int(found.actions[0]), float(found.values[0]), name, found.route_states)


class Strategy(Rule, Saved):
    """An agent. As it stands, it searches the model as it is and learns V from its searches.

    Most variants override `revise` alone. Name in `saved` the attributes that a checkpoint must hold.
    """

    defaults: ClassVar[Mapping[str, Any]] = {}
    """Settings that this agent prefers. The user's own win."""

    outcome_model: ClassVar[Literal["latest", "fitted"] | None] = None
    """What the learner puts in the belief: each pair's latest outcome, a model that generalises, or none."""

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def explores(self) -> bool:
        """Whether this trip may try a way that it does not need. A fleet lets one robot at a time."""
        return False

    def start(self, mind: AgentContext) -> None:
        """Called once, when the model's space is known."""

    def rules(self) -> Sequence[Rule]:
        """The searches whose values are learned."""
        return (self,)

    def make_learner(self, settings: Any, replay: Any) -> Any:
        """A `ValueLearner` in place of the one that the `values` setting names, or None."""

    def parts(self) -> Mapping[str, Any]:
        """Further snapshot parts, for `edges.view.parts`. Replace a part to change it."""
        return {}

    def settings_in_effect(self) -> Mapping[str, Any]:
        """The values that it has derived for settings that were left open."""
        return {}

    def learned_picture(self, mind: AgentContext) -> Mapping[str, Array]:
        """What a report should draw of the world as it was learned; see docs/reports.md. Changes nothing."""
        return {}

    def learned_marks(self, mind: AgentContext) -> Held:
        """What a replay should draw of what it now holds against the model. Changes nothing."""
        return held_pairs(mind.experience)

    def lookahead(self, mind: AgentContext) -> Lookahead:
        """The search that `Agent.lookahead` runs."""
        return Lookahead(self.rules()[0], Limits(mind.settings.expansions))

    def decide(self, mind: AgentContext, state: Floats, goal: Floats, allowed: Bools | None) -> Decision:
        """Choose the action in a state off the goal, or raise `Stuck`."""
        return follow(mind.search(self, state, goal, allowed), self.name)

    def route(self, mind: AgentContext, state: Floats, goal: Floats, limits: Limits) -> Plan:
        """The deep search behind `Agent.route`."""
        return Plan.of(mind.view(self.rules()[0]).search(state[None], goal[None], limits))

    def clears(self, mind: AgentContext, route: Plan, goal: Floats) -> bool:
        """Whether a route of `lookahead`'s search may leave the agent."""
        return True

    def learn(self, mind: AgentContext, step: Step) -> None:
        """Called after each real step, once `mind.experience` holds it."""
        mind.fit_values(step)

    def warm_up(self, mind: AgentContext) -> None:
        """Compile now what only a surprise would otherwise reach."""

    def update_model(self, mind: AgentContext) -> None:
        """Called when the user has changed the model in the middle of a run."""
        self.forget(mind)

    def end_repetition(self, mind: AgentContext, outcome: Outcome) -> None:
        """Called when a repetition has ended, however it did."""

    def forget(self, mind: AgentContext) -> None:
        """Called when experience was dropped or the model has changed: discard what was derived."""

    def follow_log(self, mind: AgentContext) -> None:
        """Called when the log has been loaded, before the strategy's own state is."""

    def derived_state(self) -> dict[str, Any]:
        """What a checkpoint holds besides `saved`. Another version drops it, and loads none."""
        return {}

    def load_derived_state(self, derived: dict[str, Any]) -> None:
        pass
