"""A search as a job: the model, a snapshot and a rule make the graph that is searched."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from raycmax.common.arrays import Bools, Floats, inlined
from raycmax.common.errors import InputError
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.compiled_form import has_compiled_form
from raycmax.planner.model.space import Space
from raycmax.planner.search.compiled import CompiledRule, Tables, search_compiled
from raycmax.planner.search.forest import SearchResult
from raycmax.planner.search.lockstep import NO_LEAVES, Limits, search
from raycmax.planner.search.overlay import Overlay
from raycmax.planner.search.sweep import Swept, sweep
from raycmax.planner.search.values import ValueTable
from raycmax.planner.snapshot import Snapshot

TARGET = "target "
"""The prefix of a slowly moving copy of a value part."""


@dataclass(frozen=True)
class Frame:
    """The snapshot part `frame`: how to read the model, and the costs that were scaled to it."""

    space: Space
    goal_threshold: float = 0.0
    integer_goals: bool = False
    penalty: float = 1e6
    clip: float = 20.0
    tests_validity: bool = False

    def checked(self, model: Any) -> CheckedModel:
        return CheckedModel(model, self.space, self.goal_threshold, self.integer_goals, self.tests_validity)


class Edges:
    """One round's expanded states and their edges, which a rule may change in place."""

    def __init__(self, view: "View", states: Floats, goals: Floats) -> None:
        self.view = view
        self.states = states
        """(B, D)"""
        self.goals = goals
        """(B, G)"""
        self.next_states, self.costs = view.model.successors(states, off_goal=True)
        """(B, A, D) and (B, A). What the model forbids stays forbidden, whatever is written here."""
        self.leaves = NO_LEAVES
        self._incorrect: Bools | None = None

    @property
    def incorrect(self) -> Bools:
        """(B, A) whether each pair lies within the radius of a known incorrect one."""
        if self._incorrect is None:
            self._incorrect = self.view.parts["incorrect"].contains(self.states)
        return self._incorrect

    def end_with_experience(self, pairs: Bools) -> None:
        """Turn the `pairs` (B, A) into experience leaves, valued by Q."""
        if np.count_nonzero(pairs):
            rows, model = np.nonzero(pairs.any(axis=1))[0], self.view.model
            states, goals = self.states.take(rows, axis=0), self.goals.take(rows, axis=0)
            edges = self.next_states.take(rows, axis=0), self.costs.take(rows, axis=0)
            model.hold(states, goals)
            values = self.view.values("action values").action_values(model, states, goals, *edges)
            model.held, self.leaves = (), np.empty(pairs.shape)
            self.leaves[rows] = values
            self.leaves[~pairs] = np.nan


@inlined
def _keep_forbidden(costs: Floats, forbidden: Bools) -> bool:
    """Undo a rule's changes to the forbidden edges. Returns whether all costs are positive."""
    positive = True
    for row in range(costs.shape[0]):
        for action in range(costs.shape[1]):
            if forbidden[row, action]:
                costs[row, action] = np.inf
            positive &= costs[row, action] > 0
    return positive


class Rule:
    """How a search treats the model's edges. It is pickled to the workers with every job."""

    value_name: ClassVar[str] = "values"
    """The snapshot part that holds this search's V. Each name is learned separately."""
    uses_action_values: ClassVar[bool] = False
    """Whether Q is learned, for `Edges.end_with_experience`."""
    local: ClassVar[bool] = False
    """A promise that, with radius 0, `revise` changes only states with a known discrepancy, and that V
    is the plain table. The fully compiled loop needs it. Subclasses do not inherit it."""

    merging_lattice: Floats | None = None
    """In the form of `Space.lattice`, for states that do not repeat: only the best in a cell is expanded."""

    bound: float | None = None
    """If set, entries are ordered by min(g + V, bound × (g + h)). Whatever V is, a route that reaches the
    goal then costs at most this many times the best one."""

    def revise(self, edges: Edges) -> None:
        """Change `edges.costs` or `edges.next_states`, or call `edges.end_with_experience`."""

    def treatment(self, view: "View") -> CompiledRule | None:
        """What `revise` does, for the fully compiled loop, if a `local` rule can say it in that form."""
        return None

    def tables(self, view: "View") -> Tables | None:
        """This rule as the fully compiled loop reads it, if it can."""
        if not vars(type(self)).get("local", False) or view.parts["incorrect"].base.radius:
            return None
        if not isinstance(values := view.values(self.value_name), ValueTable):
            return None
        return Tables(values, view.parts["surprising"], self.treatment(view), view.frame.goal_threshold)

    def state_values(self, view: "View", states: Floats, goals: Floats, heuristic: Floats) -> Floats:
        """V (B,) of states off the goal."""
        values: Floats = view.values(self.value_name).state_values(view.model, states, goals, heuristic)
        return values


class View:
    """The model as one rule sees it, given a snapshot."""

    def __init__(self, model: Any, snapshot: Snapshot, rule: Rule, use_targets: bool = False) -> None:
        self.parts: Mapping[str, Any] = snapshot.parts
        self.frame: Frame = self.parts["frame"]
        self.space = self.frame.space
        self.model = self.frame.checked(model)
        self.rule = rule
        self.use_targets = use_targets

    def values(self, name: str) -> Any:
        return self.parts[TARGET + name if self.use_targets else name]

    def expand(self, states: Floats, goals: Floats) -> tuple[Floats, Floats, Floats]:
        edges = Edges(self, states, goals)
        forbidden = edges.costs == np.inf
        self.rule.revise(edges)
        costs = np.ascontiguousarray(edges.costs, np.float64)
        next_states = np.ascontiguousarray(edges.next_states, np.float64)
        name = type(self.rule).__name__
        if costs.shape != forbidden.shape or next_states.shape != (*forbidden.shape, self.space.axes):
            raise InputError(f"{name}.revise changed the shape of edges.costs or edges.next_states")
        if sensed := self.parts.get("sensed"):
            forbidden |= sensed.forbids(self.model, states, next_states)
        if not _keep_forbidden(costs, forbidden):
            raise InputError(f"{name}.revise left a cost of {costs.min()}; costs must be positive")
        return next_states, costs, edges.leaves

    def evaluate(self, states: Floats, goals: Floats) -> tuple[Floats, Bools]:
        values, _, at_goal = self._estimate(states, goals)
        values[at_goal] = 0.0
        return values, at_goal

    def evaluate_within_bound(
        self, states: Floats, goals: Floats, spent: Floats, expanded: Bools
    ) -> tuple[Floats, Bools]:
        """`evaluate` for states that cost `spent` (B,) to reach.

        Some state of the best route is always open, and comes before any goal that is beyond the bound.
        A learned V is inconsistent and would reopen states over and over, so one that has been `expanded`
        waits until the bound needs it.
        """
        assert self.rule.bound
        values, heuristic, at_goal = self._estimate(states, goals)
        most = self.rule.bound * (spent + heuristic) - spent
        values = np.where(expanded, most, np.fmin(values, most))
        values[at_goal] = 0.0
        return values, at_goal

    def _estimate(self, states: Floats, goals: Floats) -> tuple[Floats, Floats, Bools]:
        """The rule's V, which means nothing at a goal, the heuristic and the goal test, each (B,)."""
        self.model.hold(states, goals)
        heuristic, at_goal = self.model.estimate(states, goals)
        values = self.rule.state_values(self, states, goals, heuristic.copy())  # which it may overwrite
        self.model.held = ()
        return values, heuristic, at_goal

    def search(
        self, states: Floats, goals: Floats, limits: Limits, allowed: Bools | None = None
    ) -> SearchResult:
        """Search by the fully compiled loop where that applies, else in lockstep."""
        if (tables := self._tables()) is None:
            fetch = self.model.fetch if self.model.is_costly else None
            bounded = self.evaluate_within_bound if self.rule.bound else None
            return search(self, states, goals, limits, allowed, self.rule.merging_lattice, fetch, bounded)
        model = self.model.raw.compiled()
        queries = (
            (states[row : row + 1], goals[row : row + 1], limits, allowed) for row in range(len(states))
        )
        return SearchResult.concatenate(
            [search_compiled(self, model, tables, *query) or search(self, *query) for query in queries]
        )

    def sweep(self, goal: Floats) -> Swept:
        """The cost from every state to a goal (G,). Empty unless the overlay holds all that the rule does."""
        if (tables := self._tables()) is None or len(tables.revised):
            return Swept.none()
        return sweep(
            Overlay(self, self.model.raw.compiled(), goal[None], tables.goal_threshold, tables.affects)
        )

    def _tables(self) -> Tables | None:
        tables = self.rule.tables(self) if has_compiled_form(self.model.raw) else None
        if tables is None or not (sensed := self.parts.get("sensed")):
            return tables
        by_rule = tables.affects

        def affects(states: Floats) -> Bools:
            near: Bools = sensed.near(self.model, states)
            return near | by_rule(states) if by_rule else near

        return replace(tables, affects=affects)


@dataclass(frozen=True)
class Lookahead:
    """The job that searches from one chunk of states (B, D) to their goals (B, G)."""

    rule: Rule
    limits: Limits

    def __call__(self, model: Any, snapshot: Snapshot, chunk: tuple[Floats, Floats]) -> SearchResult:
        return View(model, snapshot, self.rule).search(chunk[0].copy(), chunk[1].copy(), self.limits)


def chunks(size: int, *arrays: Floats) -> list[Any]:
    """Cut equally long arrays into tuples of `size` rows.

    A matrix product's last bits depend on its number of rows and can flip a tie, so the cut must not
    depend on the number of workers.
    """
    return [
        tuple(array[start : start + size] for array in arrays) for start in range(0, len(arrays[0]), size)
    ]
