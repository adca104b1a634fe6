"""The baselines that repair the model: its next states are moved by a learned correction."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.planner.agents.strategy import AgentContext, Decision, Strategy, follow
from raycmax.planner.experience.incorrect import IncorrectPairs
from raycmax.planner.experience.step import Step
from raycmax.planner.keyed_rows import KeyedRows
from raycmax.planner.model.calibration import snapped
from raycmax.planner.model.space import Space
from raycmax.planner.search.lookahead import Edges, Rule
from raycmax.planner.search.network import Network
from raycmax.planner.settings import AGENT_DEFAULTS


class Correcting(Rule, ABC):
    """Adds the snapshot part `corrections` to the model's next states. Costs stay the model's."""

    @abstractmethod
    def errors(self, corrections: Any, space: Space, states: Floats) -> Floats:
        """(B, D) -> (B, A, D) the expected real next state less the model's, in steps."""

    def revise(self, edges: Edges) -> None:
        view, space = edges.view, edges.view.space
        errors = self.errors(view.parts["corrections"], space, edges.states) * space.scales
        errors = np.round(errors / space.resolution) * space.resolution
        moved = (np.abs(errors) > space.tolerance).any(axis=2) & np.isfinite(errors).all(axis=2)
        moved &= edges.costs < np.inf
        if moved.any():
            guesses = edges.next_states[moved] + errors[moved]
            if view.model.members.snap:
                edges.next_states[moved] = snapped(view.model.raw, space.native(guesses))
            else:
                edges.next_states[moved] = _nearest_known(edges, moved, guesses)


def _nearest_known(edges: Edges, moved: Bools, guesses: Floats) -> Floats:
    """A guess (N, D) may be no state at all, on which a user's model would fail. So unless the robot has
    been there, it becomes the nearest of the expanded state and its successors."""
    space, visited, rows = edges.view.space, edges.view.parts["visited"], np.nonzero(moved)[0]
    own = edges.states[rows, None]
    allowed = edges.costs[rows, :, None] < np.inf
    known = np.concatenate([np.where(allowed, edges.next_states[rows], own), own], axis=1)
    nearest: Floats = known[np.arange(len(rows)), space.distance(known, guesses[:, None]).argmin(axis=1)]
    places = visited.find(space.keys(guesses))
    nearest[places >= 0] = visited["state"][places[places >= 0]]
    return nearest


class ByNeighbours(Correcting):
    def errors(self, corrections: IncorrectPairs, space: Space, states: Floats) -> Floats:
        totals = corrections.totals(states)
        return np.asarray(totals[..., 1:] / np.maximum(totals[..., :1], 1))


class ByNetwork(Correcting):
    def errors(self, corrections: Network, space: Space, states: Floats) -> Floats:
        actions = np.tile(np.arange(space.actions), len(states))
        inputs = pair_features(space, states.repeat(space.actions, axis=0), actions)
        return np.asarray(corrections(inputs).reshape(len(states), space.actions, space.axes), np.float64)


def pair_features(space: Space, states: Floats, actions: Ints) -> Array:
    """(B, D), (B,) -> (B, E + A) float32: the state, and the action one-hot."""
    one_hot = actions[:, None] == np.arange(space.actions)
    return np.concatenate([space.embed(states), one_hot], axis=1, dtype=np.float32)


def logged_errors(space: Space, rows: Array) -> tuple[Floats, Ints, Floats]:
    """Of the logged steps that the model allows: states, actions, and its errors in steps."""
    rows = rows[rows["model_cost"] < np.inf]
    states, reached = rows["matched"][:, 0], rows["matched"][:, 1]
    errors = space.difference(reached, states + rows["model_move"]) / space.scales
    return states, rows["action"], errors * rows["misplaced"][:, None]


class ModelLearning(Strategy, ABC):
    """Searches the model as corrected from its error on each logged step."""

    rule: Correcting

    def start(self, mind: AgentContext) -> None:
        self.space = mind.frame.space
        self.forget(mind)

    def rules(self) -> tuple[Rule]:
        return (self.rule,)

    def decide(self, mind: AgentContext, state: Floats, goal: Floats, allowed: Bools | None) -> Decision:
        return follow(mind.search(self.rule, state, goal, allowed), self.name)

    def parts(self) -> Mapping[str, Any]:
        return {"corrections": self.corrections(), "visited": self.visited}

    def learn(self, mind: AgentContext, step: Step) -> None:
        log = mind.belief.log
        if len(log) != self._indexed + 1:  # it has made room
            self._index_afresh(log[:-1])
        self._index(log[-1:])
        if step.predicted_cost < np.inf:
            self.fit(log)
        mind.fit_values(step)

    def forget(self, mind: AgentContext) -> None:
        self.follow_log(mind)

    def follow_log(self, mind: AgentContext) -> None:
        self._index_afresh(mind.belief.log)

    def _index_afresh(self, log: Array) -> None:
        self.visited, self._indexed = KeyedRows([("state", "f8", (self.space.axes,))]), 0
        self._index(log)

    def _index(self, rows: Array) -> None:
        self._indexed += len(rows)
        reached = rows["matched"][rows["model_cost"] < np.inf, 1]
        places = self.visited.edit(self.space.keys(reached))
        self.visited["state"][places] = reached

    @abstractmethod
    def corrections(self) -> Any:
        """What the rule reads."""

    def fit(self, log: Array) -> None:
        """After a step that the model allows."""


class ModelKnn(ModelLearning):
    """Corrects a pair by the mean error of that action's real steps within the radius."""

    defaults: ClassVar[Mapping[str, Any]] = AGENT_DEFAULTS["model-knn"]
    name = "model-knn"
    rule = ByNeighbours()

    def start(self, mind: AgentContext) -> None:
        self.radius = mind.experience.radius
        super().start(mind)

    def corrections(self) -> IncorrectPairs:
        return self.neighbours

    def _index_afresh(self, log: Array) -> None:
        self.neighbours = IncorrectPairs.empty(self.space, self.radius, self.space.axes)
        super()._index_afresh(log)

    def _index(self, rows: Array) -> None:
        super()._index(rows)
        self.neighbours = self.neighbours.added(*logged_errors(self.space, rows))
