"""The `qlearning` agent: no search, and values learned from real steps only."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.common.errors import Stuck
from raycmax.learner.settings import LearnerSettings
from raycmax.learner.values.neural import NeuralLearner
from raycmax.learner.values.replay import Replay
from raycmax.learner.values.tables import TableLearner
from raycmax.learner.values.targets import ActionValueTargets, Samples, clipped_residuals
from raycmax.learner.values.value_learner import ACTION_VALUES, TrainingStep, ValueLearner
from raycmax.planner.agents.strategy import AgentContext, Decision, Strategy
from raycmax.planner.experience.step import Step
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Edges, Lookahead, Rule, View
from raycmax.planner.search.plan import Plan
from raycmax.planner.search.values import ValueTable, one_step_values
from raycmax.planner.snapshot import Snapshot

_LONGEST_ROUTE = 10_000


def q_values(view: View, states: Floats, goals: Floats) -> Floats:
    """(B, D), (B, G) -> (B, A): the model's cost plus h of its successor, plus what was learned."""
    model, part = view.model, view.values(ACTION_VALUES)
    edges = model.successors(states)
    if isinstance(part, ValueTable):
        return part.action_values(model, states, goals, *edges)
    return np.asarray(one_step_values(model, goals, *edges) + part.residuals(model, states, goals))


class Greedy(Rule):
    """Every edge is a leaf, so a search is the choice of the best Q."""

    def revise(self, edges: Edges) -> None:
        edges.leaves = q_values(edges.view, edges.states, edges.goals)

    def state_values(self, view: View, states: Floats, goals: Floats, heuristic: Floats) -> Floats:
        return heuristic


@dataclass(frozen=True)
class DoubleQTargets(ActionValueTargets):
    """The online network chooses the next action, and the target network values it."""

    def __call__(self, model: Any, snapshot: Snapshot) -> Samples:
        online, target = (View(model, snapshot, self.rule, use_targets) for use_targets in (False, True))
        checked, goals, rows = online.model, self.goals.resolve(online.model), np.arange(len(self.states))
        ahead = one_step_values(checked, goals, *checked.successors(self.next_states))
        chooser, judge = (
            ahead + view.values(ACTION_VALUES).residuals(checked, self.next_states, goals)
            for view in (online, target)
        )
        onward = np.where(
            checked.estimate(self.next_states, goals)[1], 0, judge[rows, chooser.argmin(axis=1)]
        )
        base = one_step_values(checked, goals, *checked.successors(self.states))[rows, self.actions]
        targets = self.costs + np.where(self.falls, np.inf, onward)
        wanted = ~checked.estimate(self.states, goals)[1]
        # At the usual clip all actions would soon sit on it, and a stall then looks best for ever.
        residuals = clipped_residuals(targets, base, online.frame.penalty)
        return Samples(checked.features(self.states, goals)[wanted], residuals[wanted], self.actions[wanted])


class _NeuralQ(NeuralLearner):
    action_targets = DoubleQTargets


class _TableQ(TableLearner):
    def training_step(self, mind: AgentContext, step: Step) -> TrainingStep:
        """Q(s, a) ← c + min Q(s′) for the newest real steps and a sample of the others."""
        assert step.goal is not None
        real, count = self.real, self.settings.action_value_batch
        if len(real):
            positions = np.concatenate(
                [real.sample(mind.rng, count), real.newest(self.settings.update_every)]
            )
            goals, reached = np.tile(step.goal, (len(positions), 1)), real.read("next_state", positions)
            onward = q_values(mind.view(Greedy()), reached, goals).min(axis=1)
            onward[mind.model.estimate(reached, goals)[1]] = 0
            onward[real.read("fell", positions)] = mind.frame.penalty
            self.raise_action_values(mind, positions, goals, onward)
        yield from ()


class QLearning(Strategy):
    """Takes the action of the least Q, or with the chance `epsilon` any that the model allows."""

    rule = Greedy()

    def rules(self) -> tuple[()]:
        return ()

    def make_learner(self, settings: Any, replay: Replay) -> ValueLearner:
        if settings.values == "table":
            return _TableQ(settings, (), replay)
        learner = _NeuralQ(settings, (), replay, settings.seed)
        learner.experienced_rule = self.rule
        return learner

    def lookahead(self, mind: AgentContext) -> Lookahead:
        return Lookahead(self.rule, Limits(1))

    def decide(self, mind: AgentContext, state: Floats, goal: Floats, allowed: Bools | None) -> Decision:
        values = q_values(mind.view(self.rule), state[None], goal[None])[0]
        choices = np.flatnonzero((values < np.inf) & (True if allowed is None else allowed))
        if not len(choices):
            raise Stuck("every way on ends in a dead end")
        exploring = mind.rng.random() < cast(LearnerSettings, mind.settings).epsilon
        action = int(mind.rng.choice(choices) if exploring else choices[values[choices].argmin()])
        return Decision(action, float(values[action]), "random" if exploring else self.name)

    def route(self, mind: AgentContext, state: Floats, goal: Floats, limits: Limits) -> Plan:
        """The greedy actions, followed through the model until they arrive or come round again."""
        view, space = mind.view(self.rule), mind.frame.space
        actions: list[int] = []
        states, values, seen = [state], [], {space.key(state)}
        while not (arrived := mind.model.at_goal(states[-1], goal)) and len(actions) < _LONGEST_ROUTE:
            row = q_values(view, states[-1][None], goal[None])[0]
            reached = mind.model.successors(states[-1][None])[0][0, row.argmin()]
            values.append(row.min())
            if row.min() == np.inf or space.key(reached) in seen:
                break
            seen.add(space.key(reached))
            states.append(reached)
            actions.append(int(row.argmin()))
        return Plan(
            np.array(states), np.array([*actions, -1]), np.array([*values, 0.0][: len(states)]), arrived
        )

    def learn(self, mind: AgentContext, step: Step) -> None:
        if mind.experience.steps % cast(LearnerSettings, mind.settings).update_every == 0:
            mind.fit_values(step)
