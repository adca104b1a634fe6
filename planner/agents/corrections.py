"""The baselines that repair the model: its next states are moved by a learned correction."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.planner.agents.strategy import AgentContext, Decision, Strategy, follow
from raycmax.planner.experience.incorrect import IncorrectPairs
from raycmax.planner.experience.pairs import Experience
from raycmax.planner.experience.step import Step
from raycmax.planner.keyed_rows import KeyedRows
from raycmax.planner.model.calibration import snapped
from raycmax.planner.model.space import Space
from raycmax.planner.search.lookahead import Edges, Rule
from raycmax.planner.search.values import Network
from raycmax.planner.settings import AGENT_DEFAULTS

_MOST_REPEATS = 100
"""Of one outcome, when the log is rebuilt from the experience."""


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
            if hasattr(view.model.raw, "snap"):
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


@dataclass(frozen=True)
class Errors:
    """N real steps, with the real next state less the model's, in steps."""

    states: Floats
    actions: Ints
    errors: Floats


class ModelLearning(Strategy, ABC):
    """Keeps the model's error on each real step, and searches the model that is corrected from them."""

    saved: ClassVar[tuple[str, ...]] = ("log", "visited")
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
        if step.predicted_cost < np.inf:
            if len(self.log) >= mind.settings.max_pairs:
                self.log.keep(np.arange(len(self.log) // 4, len(self.log)))
                self.reindex()
            reached = step.next_state if step.misplaced else step.predicted
            self.fit(
                self._record(step.state[None], np.array([step.action]), step.predicted[None], reached[None])
            )
        mind.fit_values(step)

    def forget(self, mind: AgentContext) -> None:
        axes = (self.space.axes,)
        self.log = KeyedRows([("states", "f8", axes), ("actions", "i8"), ("errors", "f8", axes)])
        self.visited = KeyedRows([("state", "f8", axes)])
        self._record(*_steps_of(mind.experience))
        self.reindex()

    def _record(self, states: Floats, actions: Ints, predicted: Floats, reached: Floats) -> Errors:
        new = Errors(states, actions, self.space.difference(reached, predicted) / self.space.scales)
        rows = self.log.edit(np.arange(len(states)) + (self.log["key"][-1] + 1 if len(self.log) else 0))
        for name, column in vars(new).items():
            self.log[name][rows] = column
        rows = self.visited.edit(self.space.keys(reached))
        self.visited["state"][rows] = reached
        return new

    def logged(self, rows: Ints) -> Errors:
        return Errors(*(self.log[name][rows] for name in ("states", "actions", "errors")))

    @abstractmethod
    def corrections(self) -> Any:
        """What the rule reads."""

    @abstractmethod
    def fit(self, newest: Errors) -> None:
        """Take in the step that was just logged."""

    @abstractmethod
    def reindex(self) -> None:
        """The log has been replaced."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.reindex()


def _steps_of(experience: Experience) -> tuple[Floats, Ints, Floats, Floats]:
    """States, actions, predicted and real next states, each outcome about as often as it came up."""
    pairs = experience.pairs.rows[experience.pairs["predicted_cost"] < np.inf]
    rows, slots = np.nonzero(pairs["weights"])
    shares = pairs["weights"][rows, slots] / pairs["weights"].sum(axis=1)[rows]
    repeats = np.clip(np.round(shares * pairs["tries"][rows]), 1, _MOST_REPEATS).astype(np.int64)
    rows, slots = rows.repeat(repeats), slots.repeat(repeats)
    return (
        pairs["state"][rows],
        pairs["action"][rows],
        pairs["predicted"][rows],
        pairs["next_states"][rows, slots],
    )


class ModelKnn(ModelLearning):
    """Corrects a pair by the mean error of that action's real steps within the radius."""

    defaults: ClassVar[Mapping[str, Any]] = AGENT_DEFAULTS["model-knn"]
    name = "model-knn"
    rule = ByNeighbours()

    def start(self, mind: AgentContext) -> None:
        self.radius = mind.experience.radius
        super().start(mind)

    def corrections(self) -> IncorrectPairs:
        return self.index

    def fit(self, newest: Errors) -> None:
        self.index: IncorrectPairs = self.index.added(newest.states, newest.actions, newest.errors)

    def reindex(self) -> None:
        self.index = IncorrectPairs.empty(self.space, self.radius, self.space.axes)
        self.fit(self.logged(np.arange(len(self.log))))
