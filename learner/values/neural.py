"""Residual values, fitted to the targets that the workers make."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from typing import Any, ClassVar, cast

import numpy as np

from raycmax.common.arrays import Floats, Ints
from raycmax.learner.episodes import EpisodeStore
from raycmax.learner.settings import CHUNK, LearnerSettings
from raycmax.learner.values.replay import Replay
from raycmax.learner.values.residual import ResidualTrainer
from raycmax.learner.values.scouts import Report, Scouting, Scouts, Survey, draw_detours
from raycmax.learner.values.sharing import Batch, Weights
from raycmax.learner.values.targets import (
    ActionValueTargets,
    Goals,
    Rollout,
    RouteTargets,
    Samples,
    Task,
    ValueTargets,
)
from raycmax.learner.values.value_learner import ACTION_VALUES, Request, TrainingStep, ValueLearner
from raycmax.planner.agents.papers import HEADROOM
from raycmax.planner.agents.strategy import AgentContext
from raycmax.planner.experience.step import Step
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import TARGET, Rule

_ROUTE_SAMPLES, _ROUTE_BATCH = 50_000, 256
"""Few enough that samples from before a discovery are soon gone."""
_CLIPPED_SHARE, _MOST_HEADROOM = 0.25, 32.0


class NeuralLearner(ValueLearner):
    saved: ClassVar[tuple[str, ...]] = ("rollouts", "routes", "trainers", "rng", "sizes", "cost_scale")
    basis: ClassVar[tuple[str, ...]] = ("sizes", "cost_scale")
    bounds: ClassVar[tuple[str, ...]] = ("headroom",)
    """The attributes that go with its `Weights`."""
    action_targets = ActionValueTargets

    def __init__(self, settings: LearnerSettings, rules: Sequence[Rule], real: Replay, seed: int) -> None:
        super().__init__(settings, rules, real)
        self.seed = seed
        self.rng = np.random.default_rng([seed, 1])
        self.sizes: list[int] = []
        """The networks' inputs and the number of actions, once a first goal has shown them."""
        self.cost_scale = 1.0
        self.scouts: dict[str, Scouts] = {}
        self.headroom = 1.0
        """How many times its first size the clip has become."""
        self.on_fit: Callable[[Batch], None] | None = None
        self.reset_values()

    def reset_values(self) -> None:
        settings, rng = self.settings, np.random.default_rng([self.seed, 2])
        rows = settings.rollouts_kept * (settings.rollout_steps + 1)
        self.rollouts = {rule.value_name: EpisodeStore(rows, settings.rollouts_kept) for rule in self.rules}
        self.routes = {name: EpisodeStore(_ROUTE_SAMPLES) for name in self.rollouts}
        scouting = self._scout_count > 0
        self.scouts, self.headroom = {name: Scouts() for name in self.rollouts if scouting}, 1.0
        self.trainers: dict[str, ResidualTrainer] = {}
        if self.sizes:
            features, actions = self.sizes
            outputs = dict.fromkeys(self.rollouts, 1) | (
                {ACTION_VALUES: actions} if self.experienced_rule else {}
            )
            self.trainers = {
                name: ResidualTrainer(features, size, settings, rng) for name, size in outputs.items()
            }
        self._export(*self.trainers)

    @property
    def _scout_count(self) -> int:
        settings = self.settings
        return int(settings.scouts * settings.value_batch) if settings.v_target == "lookahead" else 0

    @property
    def _most_headroom(self) -> float:
        """A clip or a penalty that the user gave stays as it is."""
        return 1.0 if self.settings.clip or getattr(self.settings, "penalty", None) else _MOST_HEADROOM

    def warm_up(self) -> None:
        features = np.zeros((2, self.sizes[0] if self.sizes else 1), np.float32)
        spare = ResidualTrainer(features.shape[1], 1, self.settings, np.random.default_rng(0))
        spare.fit([Samples(features, np.zeros(2), np.zeros(2, np.int64))], 1.0)
        spare.networks()[0](features)

    def prepare(self, features: int, actions: int, cost_scale: float) -> None:
        self.cost_scale = cost_scale
        if self.sizes != [features, actions]:
            self.sizes = [features, actions]
            self.reset_values()

    def training_step(self, context: AgentContext, step: Step) -> TrainingStep:
        assert step.goal is not None
        settings = self.settings
        limits = Limits(settings.training_expansions or context.settings.expansions)
        if settings.rollout_steps:
            tasks = [
                Rollout(rule, limits, step.state, step.goal, settings.rollout_steps) for rule in self.rules
            ]
            for rule, states in zip(self.rules, (yield Request(tasks, small=len(tasks))), strict=True):
                self._keep_rollout(rule, states, step.goal)
        for rule in self.rules if self.scouts else ():
            scouts = self.scouts[rule.value_name]
            if budget := scouts.survey_budget(limits.expansions):
                (route,) = yield Request([Survey(rule, budget, step.state, step.goal)], small=1)
                scouts.line_up(route, step.goal)
                if len(route):
                    self._keep_rollout(rule, route, step.goal)
        for _ in range(settings.updates_per_step):
            yield from self._update(limits, context.settings.chunk_size or CHUNK)

    def _keep_rollout(self, rule: Rule, states: Floats, goal: Floats) -> None:
        self.rollouts[rule.value_name].add(
            True,
            state=states,
            next_state=np.concatenate([states[1:], states[-1:]]),
            goal=np.tile(goal, (len(states), 1)),
        )

    def _update(self, limits: Limits, chunk_size: int) -> TrainingStep:
        """One Adam step for each network, all from the same target networks."""
        owned = list(self._value_tasks(limits, chunk_size))
        searches = len(owned)
        if self.settings.q_target == "lookahead":
            owned += self._action_value_tasks(limits, chunk_size)
            searches = len(owned)
        else:
            owned += self._action_value_tasks(None, self.settings.action_value_batch)
        results = yield Request([task for _, task in owned], small=len(owned) - searches)
        names = [name for name, _ in owned]
        for name in list(self.trainers):
            own = [result for owner, result in zip(names, results, strict=True) if owner == name and result]
            batches = [result for result in own if not isinstance(result, Report)]
            if reports := [result for result in own if isinstance(result, Report)]:
                self.scouts[name].move(reports)
                batches += [report.samples for report in reports if report.samples]
                self._make_headroom(reports)
            for samples in self._fits(name, batches):
                self._fit(name, samples, self.cost_scale)
                self._export(name)
                yield Request([])  # a chance for the robot to go first

    def _fit(self, name: str, samples: list[Samples], unit: float) -> None:
        self.trainers[name].fit(samples, unit)
        self.updates += 1
        if self.on_fit:
            self.on_fit(
                Batch(name, samples, unit, self.trainers[name].error_limits, self._named(self.bounds))
            )

    def _named(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def weights(self) -> Weights:
        networks = {name: trainer.shared() for name, trainer in self.trainers.items()}
        return Weights(self._named(self.basis), self._named(self.bounds), networks)

    def adopt(self, weights: Weights) -> None:
        """Those of the fleet."""
        if weights.basis != self._named(self.basis) or not self.trainers:
            vars(self).update(weights.basis)
            self._build()
        for name, bound in weights.bounds.items():
            setattr(self, name, max(getattr(self, name), bound))
        for name, state in weights.networks.items():
            self.trainers[name].adopt(state)
        self._export(*self.trainers)

    def _build(self) -> None:
        self.reset_values()

    def _make_headroom(self, reports: list[Report]) -> None:
        """A residual that lies flat against the clip shows no way out of a hollow in the heuristic."""
        if np.concatenate([report.clipped for report in reports]).mean() > _CLIPPED_SHARE:
            self.headroom = min(2 * self.headroom, self._most_headroom)

    def _fits(self, name: str, fresh: list[Samples]) -> Iterator[list[Samples]]:
        """The data of each Adam step that follows a batch of searches."""
        if name == ACTION_VALUES or self.settings.v_target == "lookahead":
            yield from [fresh] if fresh else []
            return
        store = self.routes[name]
        for samples in fresh:
            if len(samples.residuals):
                store.add(False, **vars(samples))
        for _ in range(self.settings.route_fits if len(store) else 0):
            positions = store.sample(self.rng, _ROUTE_BATCH)
            yield [Samples(*(store.read(field.name, positions) for field in fields(Samples)))]

    def _value_tasks(self, limits: Limits, chunk_size: int) -> Iterator[tuple[str, Task]]:
        kind = ValueTargets if self.settings.v_target == "lookahead" else RouteTargets
        if kind is RouteTargets:
            limits = replace(limits, width=1 + limits.expansions // 8)
        for rule in self.rules:
            store: EpisodeStore | Replay = (
                self.rollouts[rule.value_name] if self.settings.rollout_steps else self.real
            )
            count = self.settings.value_batch - self._scout_count
            tasks: list[Task] = [
                kind(rule, limits, store.read("state", positions), goals)
                for positions, goals in self._draw(store, count, chunk_size)
            ]
            spare = -count % chunk_size
            scouting = list(self._scouting(rule, store, limits, chunk_size, spare))
            if spare and scouting:  # the batch makes as many jobs as it would without scouts
                scouting[0] = replace(scouting[0], beside=cast(ValueTargets, tasks.pop()))
            yield from ((rule.value_name, task) for task in tasks)
            yield from ((rule.value_name, task) for task in scouting)

    def _scouting(
        self, rule: Rule, store: EpisodeStore | Replay, limits: Limits, chunk_size: int, spare: int
    ) -> Iterator[Scouting]:
        """In chunks. If another chunk has `spare` places, the first has that size."""
        count = self._scout_count
        if not count or not len(store) or not store.has_goals:
            return
        scouts, positions = self.scouts[rule.value_name], store.sample(self.rng, count)
        scouts.refill(store.read("state", positions), store.read("goal", positions))
        detours = draw_detours(self.rng, count, self.sizes[1])
        for end in range(spare or chunk_size, count + chunk_size, chunk_size):
            chunk = slice(max(0, end - chunk_size), end)
            yield Scouting(rule, limits, scouts.states[chunk], scouts.goals[chunk], detours[:, chunk])

    def _action_value_tasks(self, limits: Limits | None, chunk_size: int) -> Iterator[tuple[str, Task]]:
        if self.experienced_rule is None:
            return
        for positions, goals in self._draw(self.real, self.settings.action_value_batch, chunk_size):
            state, action, cost, next_state, fell = (
                self.real.read(name, positions) for name in ("state", "action", "cost", "next_state", "fell")
            )
            task = self.action_targets(
                self.experienced_rule, limits, state, action, cost, next_state, fell, goals
            )
            yield ACTION_VALUES, task

    def _draw(
        self, store: EpisodeStore | Replay, count: int, chunk_size: int
    ) -> Iterator[tuple[Ints, Goals]]:
        """Sampled steps with their hindsight goals, in chunks. The draw does not depend on the chunks."""
        if not len(store) or not store.has_goals:
            return
        positions = store.sample(self.rng, count)
        later = store.read("next_state", store.later(self.rng, positions))
        relabel = self.rng.random(count) < self.settings.hindsight
        for start in range(0, count, chunk_size):
            chunk = slice(start, start + chunk_size)
            yield positions[chunk], Goals(store.read("goal", positions[chunk]), later[chunk], relabel[chunk])

    def _export(self, *names: str) -> None:
        parts = dict(self.parts)
        for name in names:
            parts[name], parts[TARGET + name] = self.trainers[name].export(self.cost_scale)
        if self.scouts and names:
            parts[HEADROOM] = self.headroom
        self.parts = parts

    def losses(self) -> dict[str, float]:
        return {name: trainer.loss for name, trainer in self.trainers.items() if trainer.loss is not None}

    def state_dict(self) -> dict[str, Any]:
        scouts = {name: scouts.state_dict() for name, scouts in self.scouts.items()}
        return super().state_dict() | ({"scouts": scouts, "headroom": self.headroom} if scouts else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.sizes = state["sizes"]
        self.reset_values()
        super().load_state_dict(state)
        if self.scouts and "scouts" in state:  # older checkpoints have none
            self.headroom = min(state["headroom"], self._most_headroom)
            for name, scouts in self.scouts.items():
                scouts.load_state_dict(state["scouts"][name])
        self._export(*self.trainers)
