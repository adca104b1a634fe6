"""Skills from a latent code (Florensa, Duan and Abbeel, 2017)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from raycmax.common.errors import InputError
from raycmax.learner.policies.collection import EpisodeSpec
from raycmax.learner.policies.inputs import Inputs
from raycmax.learner.policies.learner import Learner, Play
from raycmax.learner.policies.on_policy.actor_critic import ActorCritic
from raycmax.learner.policies.on_policy.trpo import Trpo, trust_region_update
from raycmax.learner.policies.reward_settings import HaarSettings, Snn4hrlSettings
from raycmax.learner.policies.rows import Rows, length
from raycmax.learner.policies.skills.bonuses import Bonus, LatentRegressor, Visitation
from raycmax.learner.policies.spaces import Spaces, require_entries


def make_skills(learner: Learner, settings: Snn4hrlSettings | HaarSettings) -> ActorCritic:
    """The policy sees the body alone, so that it serves anywhere. Its value function sees everything."""
    spaces = learner.spaces
    require_entries("body_features", settings.body_features, spaces.observations, "observation")
    policy = Inputs(spaces, settings.normalise, settings.body_features, settings.skills, settings.bilinear)
    value = Inputs(spaces, settings.normalise, (), settings.skills, settings.critic == "linear")
    return ActorCritic(learner, "", (policy, value), None, learner.discount)


def recognised_share(episodes: Sequence[Rows], features: Sequence[int]) -> float:
    """How often an episode's skill is the one whose *other* episodes end nearest to it, on average."""
    ends = np.array([one["next_observation"][-1, list(features) or slice(None)] for one in episodes])
    codes = np.array([one["context"][0] for one in episodes])
    sums = (codes.T @ ends)[None] - codes[:, :, None] * ends[:, None]
    counts = codes.sum(axis=0) - codes
    distances = np.linalg.norm(sums / counts.clip(1)[..., None] - ends[:, None], axis=2)
    return float((np.where(counts > 0, distances, np.inf).argmin(axis=1) == codes.argmax(axis=1)).mean())


class Snn4hrl(Trpo):
    name = "snn4hrl"
    plugin_kind = Bonus
    saved = (*Trpo.saved, "bonuses")
    settings: Snn4hrlSettings

    def check(self, spaces: Spaces) -> None:
        for name in ("position_features", "regressor_features"):
            require_entries(name, getattr(self.settings, name), spaces.observations, "observation")
        require_entries(
            "regressor_actions",
            self.settings.regressor_actions,
            1 if spaces.discrete else spaces.actions,
            "action",
        )

    def make_agent(self) -> ActorCritic:
        settings = self.settings
        kinds = [
            *[Visitation] * bool(settings.position_features),
            *[LatentRegressor] * bool(settings.regressor_weight),
        ]
        self.bonuses: dict[str, Bonus] = {kind.__name__: kind(self) for kind in (*kinds, *self.plugins)}
        return make_skills(self, settings)

    def order(self, spec: EpisodeSpec, index: int) -> EpisodeSpec:
        """The skills take turns, which keeps their visits comparable in a small batch."""
        return replace(
            spec, context=np.eye(self.settings.skills, dtype=np.float32)[index % self.settings.skills]
        )

    def with_bonuses(self, episodes: Sequence[Rows]) -> list[Rows]:
        for bonus in self.bonuses.values():
            bonus.fit(episodes)
        ends = np.cumsum(list(map(length, episodes)))
        extra = np.full(ends[-1], self.settings.survival_bonus)
        for name, bonus in self.bonuses.items():
            rewards = bonus.weight * np.asarray(bonus.rewards(episodes))
            if rewards.shape != extra.shape:
                raise InputError(
                    f"{name}.rewards must give one for each of {len(extra)} steps, not {rewards.shape}"
                )
            self.log(f"bonus: {name}", rewards.mean())
            extra += rewards
        return [
            one | {"reward": one["reward"] + own}
            for one, own in zip(episodes, np.split(extra, ends[:-1]), strict=True)
        ]

    def improve(self, episodes: Sequence[Rows]) -> None:
        trust_region_update(self.agent, self.with_bonuses(episodes), self.settings, self.stride)

    def findings(self, play: Play) -> dict[str, Any]:
        """With exploration, since tiny differences would tell noiseless skills apart."""
        episodes = play(max(self.settings.final_episodes, 2 * self.settings.skills), True)
        return {"skills_recognised": recognised_share(episodes, self.settings.position_features)}
