"""What all solvers are asked, and the A* search through the outcome model that they share."""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.planner.belief import Belief
from raycmax.planner.experience.step import Step
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.compiled_form import has_compiled_form
from raycmax.planner.outcomes.model import Boldness, Prices
from raycmax.planner.outcomes.protocol import OutcomeModel
from raycmax.planner.search.budget import Budget
from raycmax.planner.search.forest import SearchResult
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Rule, View
from raycmax.planner.search.plan import Plan
from raycmax.planner.settings import PlannerSettings
from raycmax.planner.solvers.explored import Trace
from raycmax.planner.solvers.lookout import Lookout
from raycmax.planner.solvers.notes import GoalNotes, Notes
from raycmax.planner.solvers.rule import OutcomeRule
from raycmax.planner.solvers.safe_way import SafeWay


class _Constants(NamedTuple):
    deep: int = 1000
    """Expansions from which a search can look round an obstacle."""
    costly: int = 5000
    """And from which its work is worth keeping."""
    repeat: float = 3.0
    """In tasks, the price of a move like one that was stopped."""
    tightening: float = 0.6
    """What each trip leaves of `search_weight` beyond 1."""
    residual_bound: float = 4.0
    guided_weight: float = 1.15
    """Beside a trusted residual, the heuristic's least. It breaks ties, which errors would else decide."""
    guided_share: float = 0.7
    """The residual's own weight."""


SEARCH = _Constants()


class Aim(NamedTuple):
    """A goal, and how to search for it."""

    goal: Floats
    trips: int = 0
    """How often the task has been done, as far as that tightens the weight."""
    guided: bool = False
    """The residual orders the search, within its bound."""
    far: bool = False
    """Searches run out of expansions, so even a residual that is not trusted is consulted."""
    traced: bool = False
    """The search's edges are kept, for the residual to learn from."""
    best_steps: tuple[int, ...] = ()
    effort: int = 0
    tightest: bool = False
    """These are the task's account's, and whether `trips` has stopped rising."""


@dataclass(eq=False)
class Solver(ABC):
    """It lasts for one decision, and writes only to the notes and the budget."""

    belief: Belief
    model: CheckedModel
    settings: PlannerSettings
    aim: Aim
    notes: Notes
    budget: Budget

    default_weight: ClassVar[float] = 1.0
    default_collision: ClassVar[float] = 0.0
    """In surcharges."""
    repeatable: ClassVar[bool] = True
    """Whether a route that was travelled can be counted on."""
    retraces: ClassVar[bool] = False
    """Whether that is one trip of its own, so that only a search finds what other robots have shown."""
    caution_after_forgetting: ClassVar[float] = 1.0

    def __post_init__(self) -> None:
        self.searches: list[tuple[OutcomeRule, SearchResult]] = []
        """Those that `solve` has made."""
        self.lookout = Lookout(self.aim.goal)

    @abstractmethod
    def solve(self, state: Floats, boldness: Boldness) -> Plan:
        """A new plan. Its cost is infinite if there is no way."""

    @abstractmethod
    def resume(self, plan: Plan, state: Floats, boldness: Boldness) -> Plan | None:
        """A plan that was made earlier, from `state` on. None if it should be made anew."""

    @abstractmethod
    def known_route(self, state: Floats, best_steps: tuple[int, ...]) -> Plan | None:
        """The best way to the goal that has been travelled."""

    def is_common_venture(self, plan: Plan) -> bool:
        """Whether it crosses new ground towards a place to which other robots drive too."""
        return False

    def best_trip(self, steps: tuple[int, ...]) -> Plan | None:
        """From the numbers of its first and its last step and their count, if the log has them all."""
        log, (first, last, count) = self.belief.log, steps or (0, 0, 1)
        rows = log[bisect_left(log["number"], first) : bisect_right(log["number"], last)]
        if len(rows) < count:
            return None
        costs = rows["cost"] + self.prices.collision * np.isin(rows["number"], self.outcomes.failures.steps)
        plan = Plan.along(np.concatenate([rows["state"], rows["next_state"][-1:]]), rows["action"], costs)
        return replace(plan, version=self.belief.version)

    def start_for(self, pose: Floats) -> Floats:
        """The state to plan from."""
        return pose

    def cost_of(self, step: Step, failed: bool) -> float:
        """What a real step counts for beside a known route."""
        return step.cost

    def are_apart(self, start: Floats, other: Floats) -> bool:
        """Whether two starts of one task each need a search of their own."""
        return False

    @property
    def slowdown(self) -> float:
        """Roughly how many times its planned cost a route really takes."""
        return 1.0

    @property
    def exploration_budget(self) -> float:
        return self.settings.exploration_budget * ("exploration" not in self.settings.switch_off)

    def best_after(self, origin: Floats, travelled: float) -> float | None:
        """The known route's cost at the end of a trip, given the least that a trip from there has cost."""
        return travelled

    @property
    def start_cell(self) -> Floats | None:
        """(D,) a step's length, if starts that lie a few apart count as one."""
        return None

    @property
    def is_settled(self) -> bool:
        """Whether a later trip's search, of the same belief, would find no better way."""
        return self.weight == 1 or self.aim.tightest

    @cached_property
    def safe_way(self) -> SafeWay | None:
        falls = self.outcomes.falls
        return SafeWay(falls, self.belief.frame.clip) if falls and self.aim.best_steps else None

    @property
    def needs_guidance(self) -> bool:
        """Whether a residual could make its searches quicker."""
        return self.settings.values == "neural"

    def compile_kernels(self) -> None:  # noqa: B027
        """Those that only a surprise would otherwise reach."""

    def settings_in_effect(self) -> dict[str, Any]:
        bounds = {"search_weight": self.search_weight, "residual_bound": self.residual_bound}
        return bounds | {"collision_cost": self.prices.collision}

    @property
    def outcomes(self) -> OutcomeModel:
        assert self.belief.outcomes
        return self.belief.outcomes

    @cached_property
    def goal_notes(self) -> GoalNotes:
        return self.notes.on(self.aim.goal)

    @property
    def search_weight(self) -> float:
        return self.settings.search_weight or self.default_weight

    @property
    def residual_bound(self) -> float:
        return self.settings.residual_bound or self.settings.search_weight or SEARCH.residual_bound

    @property
    def guided(self) -> bool:
        return self.aim.guided and self.residual_bound > 1

    @property
    def weight(self) -> float:
        """The heuristic's, now."""
        if self.guided:
            return max(self.search_weight, SEARCH.guided_weight)
        share = SEARCH.tightening**self.aim.trips
        return 1 + (self.search_weight - 1) * share * (share > 0.02)

    @cached_property
    def prices(self) -> Prices:
        settings, frame = self.settings, self.belief.frame
        surcharge, collision = settings.surcharge * frame.space.unit_cost, settings.collision_cost
        collision = self.default_collision * surcharge if collision is None else collision
        frugal, hurried = bool(settings["first_expansions"]), bool(settings.deadline_ms)
        shallow = settings.expansions < SEARCH.deep or (hurried and self.model.is_costly)
        return Prices(surcharge, collision, SEARCH.repeat * frame.clip, shallow, frugal, hurried)

    def rule(self, boldness: Boldness, robot: Floats | None = None) -> OutcomeRule:
        """Ordered by the weighted heuristic, and by the residual if that guides this trip."""
        # A search that cannot reach the goal has no bound to keep, and no expansions to spend on one.
        bound = self.residual_bound if self.guided and not self.aim.far else None
        share = SEARCH.guided_share * self.guided
        return OutcomeRule(
            self.prices, boldness, self.weight, share, bound, robot=robot, safe_way=self.safe_way
        )

    def informed_rule(self, boldness: Boldness, robot: Floats) -> OutcomeRule:
        """Ordered by all that was noted of the goal's values too."""
        notes = self.goal_notes
        notes.require(self._terms(boldness, boldness.caution))
        rule = replace(self.rule(boldness, robot), exact=notes.exact, swept=notes.swept)
        return replace(rule, residual_share=min(boldness.caution, 1)) if self.aim.far else rule

    def _terms(self, boldness: Boldness, caution: float) -> Floats:
        lowering = *boldness.doubt, self.belief.reliefs, self.notes.growths
        return np.array([caution, self.weight, self.guided, bool(self.safe_way), *np.negative(lowering)])

    def note_terms(self, boldness: Boldness) -> None:
        """Bounds have been found with this boldness."""
        self.goal_notes.found_on(
            self._terms(boldness, boldness.caution * (self.outcomes.suspects or self.aim.far))
        )

    def view(self, rule: Rule, belief: Belief | None = None) -> View:
        return View(self.model.source or self.model.raw, (belief or self.belief).snapshot(), rule)

    def search(
        self,
        rule: Rule,
        state: Floats,
        limits: Limits | None = None,
        allowed: Bools | None = None,
        belief: Belief | None = None,
    ) -> SearchResult:
        limits = limits or Limits.deep(self.settings.expansions)
        if isinstance(rule, OutcomeRule) and not has_compiled_form(self.model.raw):  # that has an end
            rule = replace(rule, lookout=self.lookout.begin())
        return self.budget.search(self.view(rule, belief), state, self.aim.goal, limits, allowed)

    def probe(self, state: Floats, boldness: Boldness, limits: Limits | None = None) -> Plan:
        """A search that neither reads the notes nor adds to them."""
        return Plan.of(self.search(self.rule(boldness), state, limits))

    def step_aside(self, state: Floats, boldness: Boldness, allowed: Bools) -> Plan:
        """A plan whose first action is `allowed` (A,)."""
        return Plan.of(self.search(self.informed_rule(boldness, state), state, allowed=allowed))

    def informed_search(self, state: Floats, boldness: Boldness, expansions: int) -> SearchResult:
        rule = replace(self.informed_rule(boldness, state), trace=Trace() if self.aim.traced else None)
        limits = replace(Limits.deep(self.settings.expansions), expansions=expansions, targets=True)
        self.searches.append((rule, found := self.search(rule, state, limits)))
        return found

    @property
    def lacked_residual(self) -> bool:
        """Whether the last search has just shown the goal to be `far`, which calls for another."""
        if self.aim.far or not self.searches or self.settings.values != "neural" or self.budget.out_of_time:
            return False
        rule, found = self.searches[-1]
        return bool(rule.boldness.caution and not found.reached_goal[0] and found.values[0] < np.inf)

    def note_values(self) -> None:
        """Keep what the last `informed_search` has learned, as Adaptive A* does."""
        rule, found = self.searches[-1]
        if self.lacked_residual:  # its values would lie below the residual's, and draw the robot back
            return
        keys = rule.keys(self.model.space, found.expanded_states, self.aim.goal)
        self.goal_notes.exact.raise_to(keys, found.targets)
        self.note_terms(rule.boldness)

    def holds(self, plan: Plan, boldness: Boldness) -> bool:
        """Whether a plan is as valid as when it was made."""
        return plan.boldness == boldness and self.belief.upholds(plan, self.model)
