"""The `tdm` learner."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raycmax.common.errors import InputError
from raycmax.learner.episodes import EpisodeStore
from raycmax.learner.normaliser import Normaliser
from raycmax.learner.policies.goal_settings import TdmSettings
from raycmax.learner.policies.hindsight.relabelling import GoalInputs, relabelled
from raycmax.learner.policies.learner import Play
from raycmax.learner.policies.networks import Mlp, difference, huber, tensor
from raycmax.learner.policies.replaying import ReplayLearner
from raycmax.learner.policies.rows import Rows, length, write
from raycmax.learner.policies.spaces import Spaces
from raycmax.learner.policies.tdm.control import TdmPolicy
from raycmax.learner.policies.tdm.model import (
    Scales,
    TdmModel,
    backup,
    is_structured,
    merge,
    split,
    states_of,
)


class Tdm(ReplayLearner):
    name = "tdm"
    relabels = True
    saved = (
        *ReplayLearner.saved,
        "task",
        "validation",
        "inputs",
        "states",
        "reward_scale",
        "bounds",
        "matches",
    )
    settings: TdmSettings

    def build(self) -> None:
        super().build()
        settings = self.settings
        spaces, hidden = self.spaces, settings.hidden_layers
        self.validation, self.inputs = EpisodeStore(settings.max_transitions), GoalInputs(spaces, settings)
        self.states, self.reward_scale = (
            Normaliser(spaces.observations + spaces.goals),
            settings.reward_scale or 1.0,
        )
        self.bounds = np.array([[np.inf], [-np.inf]], np.float32).repeat(spaces.goals, axis=1)
        self.matches = np.ones((spaces.goals, spaces.observations), bool)
        """Which entries of the observation have always been equal to each axis of what is achieved."""
        inputs = len(self.states.mean) + spaces.goals + 2
        outputs = (
            len(self.states.mean)
            if is_structured(settings)
            else 1
            if settings.form == "scalar"
            else spaces.goals
        )
        if spaces.discrete:
            self.add_network("critic", lambda: Mlp((inputs, *hidden, spaces.actions * outputs)))
        else:
            self.add_network("critic", lambda: Mlp((inputs + spaces.actions, *hidden, outputs)))
            self.add_network(
                "actor", lambda: Mlp((inputs, *hidden, spaces.actions)), settings.actor_learning_rate
            )

    def check(self, spaces: Spaces) -> None:
        spaces.require_goals(self.name)
        spaces.require_bounds(self.name)
        if len(self.settings.goal_weights) not in (0, spaces.goals):
            raise InputError(f"setting goal_weights needs one for each of the goal's {spaces.goals} entries")

    def model(self, kind: str) -> TdmModel:
        """`kind` is "module", "target" or "frozen"."""
        settings, inputs, size = self.settings, self.inputs, self.spaces.goals
        centred = settings.normalise and settings.normalise_goals
        parts = (
            [inputs.observations.mean, self.states.mean[-size:] * centred, inputs.goals.mean],
            [inputs.observations.spread, self.states.spread[-size:] ** centred, inputs.goals.spread],
            [self.states.spread],
            [np.array(settings.goal_weights or [1.0] * size)],
        )
        *moments, weights = (
            tensor(np.concatenate(part), "cpu" if kind == "frozen" else settings.device) for part in parts
        )
        networks = {
            name: network.frozen() if kind == "frozen" else getattr(network, kind)
            for name, network in self.networks.items()
        }
        scales = Scales(moments[0], moments[1], moments[2], self.reward_scale, weights)
        return TdmModel(self.spaces, settings, scales, networks["critic"], networks.get("actor"))

    def policy(self) -> TdmPolicy:
        bounds = self.bounds if len(self.replay) else np.zeros_like(self.bounds)
        entries = np.where(self.matches.any(axis=1), self.matches.argmax(axis=1), -1)
        return TdmPolicy(
            self.spaces, self.model("frozen"), self.exploration(), tensor(bounds.copy()), entries
        )

    def store(self, episodes: Sequence[Rows]) -> None:
        for episode in map(self.task.with_falls, episodes):
            if self.rng.random() < self.settings.validation_share:
                write(self.validation, episode)
                continue
            positions, achieved = write(self.replay, episode), episode["next_achieved"]
            self.inputs.update(relabelled(self.replay, positions, self.settings, self.rng))
            self.states.update(states_of(episode, "next_"))
            self.matches &= (achieved[:, :, None] == episode["next_observation"][:, None]).all(axis=0)
            extremes = np.vstack([achieved, episode["achieved"], self.bounds[np.isfinite(self.bounds[:, 0])]])
            self.bounds = np.array([extremes.min(axis=0), extremes.max(axis=0)])
        if not (self.updates or self.settings.reward_scale):
            self.reward_scale = 1 / float(self.states.spread[-self.spaces.goals :].mean())
        self.online, self.target = self.model("module"), self.model("target")
        if len(self.validation):
            with torch.no_grad():
                self.log("validation loss", self.losses(self.validation)[0])

    def losses(self, store: EpisodeStore) -> tuple[Tensor, Tensor, Tensor]:
        """Of Q and of the predicted next state, on a fresh batch; and its queries."""
        settings, model, count = self.settings, self.online, self.settings.batch_size
        rows = relabelled(store, store.sample(self.rng, count), settings, self.rng)
        taus = self.rng.integers(settings.max_tau + 1, size=count)
        now, after, goals, actions, horizons, ends = map(
            self.tensor,
            (
                states_of(rows),
                states_of(rows, "next_"),
                rows["goal"],
                rows["action"],
                taus,
                (taus == 0) | self.task.ends(rows),
            ),
        )
        onward = self.target.best_values(merge(after, goals, (horizons - 1).clamp(min=0)))
        targets = backup(
            model.distances(model.achieved(after), goals), ends > 0, onward, settings.form == "cumulative"
        )
        queries = merge(now, goals, horizons)
        outputs = model.outputs(queries, actions)
        loss, model_loss = huber(model.values_of(queries, outputs)[:, 0], targets), targets.new_zeros(())
        if is_structured(settings):  # Q alone would be content with the next state's mirror image in the goal
            misses = difference(model.predicted(queries, outputs)[:, 0], after) / model.scales.state_spread
            model_loss = (misses.square().mean(1) * (horizons == 0)).sum() / max(1, (taus == 0).sum())
        return loss, model_loss, queries

    def update(self) -> None:
        loss, model_loss, queries = self.losses(self.replay)
        if "actor" in self.networks:
            chosen = self.online.best(queries)
            gain = (
                self.online.values(queries, chosen).mean()
                - self.settings.action_penalty * chosen.square().mean()
            )
            self.log("actor loss", self.networks["actor"].step(-gain))
        self.networks["critic"].step(loss + self.settings.model_weight * model_loss)
        self.log("critic loss", loss.item())
        if is_structured(self.settings):
            self.log("model loss", model_loss.item())

    def findings(self, play: Play) -> dict[str, Any]:
        return {"probe": probe(self.policy(), play(1, False)[0])} if self.settings.probe else {}


def probe(policy: TdmPolicy, episode: Rows) -> dict[str, list[float]]:
    """For each step: τ, how far away the reachable goal lies that is found from the real one, the predicted
    miss of the real goal, and the miss that came about τ steps later."""
    model, steps = policy.model, length(episode)
    queries = merge(tensor(states_of(episode)), tensor(episode["goal"]), tensor(episode["tau"]))
    states, goals, taus = split(queries, policy.spaces.goals)
    reachable = policy.reachable_goals(states, goals, taus)
    misses = model.distances(tensor(episode["next_achieved"]), goals).sum(1) / model.scales.reward_scale
    firsts = np.arange(steps)
    lasts = np.minimum(firsts + episode["tau"], steps - 1)
    firsts = firsts if model.settings.form == "cumulative" else lasts
    return {
        "tau": episode["tau"].tolist(),
        "radius": (reachable - model.achieved(states)).norm(dim=1).tolist(),
        "predicted": model.misses(queries).tolist(),
        "attained": [
            misses[first : last + 1].sum().item() for first, last in zip(firsts, lasts, strict=True)
        ],
    }
