"""Exact values for each goal."""

from collections.abc import Sequence
from typing import Any

from raycmax.common.arrays import Floats, Ints
from raycmax.learner.settings import LearnerSettings
from raycmax.learner.values.replay import Replay
from raycmax.learner.values.value_learner import ACTION_VALUES, TrainingStep, ValueLearner
from raycmax.planner.agents.strategy import AgentContext
from raycmax.planner.experience.step import Step
from raycmax.planner.search.lookahead import Rule
from raycmax.planner.search.values import ValueTable

_SWEPT_STEPS = 1000


class TableLearner(ValueLearner):
    saved = ("parts",)

    def __init__(self, settings: LearnerSettings, rules: Sequence[Rule], real: Replay) -> None:
        super().__init__(settings, rules, real)
        self.reset_values()

    def reset_values(self) -> None:
        names = [rule.value_name for rule in self.rules] + [ACTION_VALUES]
        self.parts: dict[str, Any] = {name: ValueTable() for name in names}

    def prepare(self, features: int, actions: int, cost_scale: float) -> None:
        """Tables need nothing."""

    def training_step(self, context: AgentContext, step: Step) -> TrainingStep:
        assert step.goal is not None
        searches = [context.search_again(rule, step.state, step.goal) for rule in self.rules]
        for rule, found in zip(self.rules, searches, strict=True):
            goals = step.goal[None].repeat(len(found.targets), axis=0)
            keys = ValueTable.keys(context.model, found.expanded_states, goals)
            self.parts[rule.value_name].assign(keys, found.targets)
        if self.experienced_rule is not None:
            self._sweep(context, self.experienced_rule, step.goal)
        yield from ()

    def _sweep(self, context: AgentContext, rule: Rule, goal: Floats) -> None:
        """Q(s, a) ← c + V(s′) over the recent real steps, where that raises it."""
        real, positions = self.real, self.real.newest(_SWEPT_STEPS)
        if len(positions) and context.experience.radius == 0:  # no search reads the Q of any other pair
            positions = positions[real.read("misplaced", positions)]
        if not len(positions):
            return
        goals = goal[None].repeat(len(positions), axis=0)
        onward = context.view(rule).evaluate(real.read("next_state", positions), goals)[0]
        onward[real.read("fell", positions)] = context.frame.penalty
        self.raise_action_values(context, positions, goals, onward)

    def raise_action_values(
        self, context: AgentContext, positions: Ints, goals: Floats, onward: Floats
    ) -> None:
        """Raise the Q of these real steps to their cost plus `onward`."""
        real = self.real
        keys = ValueTable.keys(
            context.model, real.read("state", positions), goals, real.read("action", positions)
        )
        self.parts[ACTION_VALUES].raise_to(keys, real.read("cost", positions) + onward)
