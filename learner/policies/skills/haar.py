"""A manager over skills, which go on learning from its advantage (Li, Wang, Tang and Zhang, 2019)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError
from raycmax.learner.policies.collection import Actor, EpisodeSpec, Policy
from raycmax.learner.policies.inputs import Inputs
from raycmax.learner.policies.on_policy.actor_critic import ActorCritic, StochasticPolicy
from raycmax.learner.policies.on_policy.trpo import Trpo, trust_region_update
from raycmax.learner.policies.reward_settings import HaarSettings
from raycmax.learner.policies.rows import Rows, length, take
from raycmax.learner.policies.skills.snn4hrl import make_skills
from raycmax.learner.policies.spaces import Spaces


@dataclass(frozen=True)
class ManagedPolicy(Policy):
    spaces: Spaces
    manager: StochasticPolicy
    skills: StochasticPolicy
    skill_length: int

    def actor(self, spec: EpisodeSpec) -> Actor:
        choose, move = self.manager.actor(replace(spec, seed=spec.seed + 2**31)), self.skills.actor(spec)
        codes, steps, skill = np.eye(self.skills.inputs.codes, dtype=np.float32), count(), 0

        def act(seen: Rows) -> dict[str, Any]:
            nonlocal skill
            if chosen := next(steps) % self.skill_length == 0:
                skill = choose(seen)["action"]
            return move(seen | {"context": codes[skill][None]}) | {"skill": skill, "chosen": chosen}

        return act


def decisions_of(episode: Rows) -> Rows:
    """The episode as the manager saw it, with each segment's `steps`. The last may be short."""
    firsts = np.flatnonzero(episode["chosen"])
    steps = np.diff(firsts, append=length(episode))
    ends = take(
        {name: episode[name] for name in ("next_observation", "terminated", "truncated")}, firsts + steps - 1
    )
    own = {
        "action": episode["skill"][firsts],
        "reward": np.add.reduceat(episode["reward"], firsts),
        "steps": steps,
    }
    return take(episode, firsts) | ends | own


def skill_rewards(episode: Rows, values: Array, settings: HaarSettings, succeeded: bool) -> Array:
    """(T,) from the manager's values (J + 1,) at the segments' ends."""
    if settings.skill_reward == "external":
        return episode["reward"]
    decisions = decisions_of(episode)
    steps = decisions["steps"]
    if settings.skill_reward == "advantage":
        onward = settings.manager_discount * ~decisions["terminated"] * values[1:]
        return np.repeat((decisions["reward"] + onward - values[:-1]) / steps, steps)
    rewards = np.append(
        np.repeat((np.diff(values) / steps)[:-1], steps[:-1]), episode["reward"][-steps[-1] :]
    )
    rewards[-1] -= settings.goal_prize * succeeded
    return rewards


class Haar(Trpo):
    """`agent` holds the skills."""

    name = "haar"
    saved = (*Trpo.saved, "manager", "pooled")
    settings: HaarSettings

    def make_agent(self) -> ActorCritic:
        settings = self.settings
        policy, value = (Inputs(self.spaces, settings.normalise) for _ in range(2))
        self.manager = ActorCritic(
            self, "manager ", (policy, value), settings.skills, settings.manager_discount
        )
        self.pooled: list[Rows] = []
        return make_skills(self, settings)

    def earlier_training(self) -> Path | None:
        return self.settings.start_from

    def warm_start(self, state: Mapping[str, Any]) -> None:
        """From a checkpoint's learner. The skills' value function belongs to the old task."""
        both = self.settings.warm_start == "both"
        if both and "manager" not in state:
            raise InputError("it has no manager, so warm_start can only be skills")
        for name in ("policy", *(("manager policy", "manager value") if both else ())):
            if (saved := len(state["networks"][name]["weights"])) != (
                own := len(self.networks[name].weights)
            ):
                raise InputError(
                    f"its {name} has {saved:,} weights, but this one {own:,}; "
                    "skills, body_features, hidden_layers and the environment's sizes must fit"
                )
            self.networks[name].load_state_dict(state["networks"][name])
        self.agent.policy_inputs.load_state_dict(state["agent"]["policy_inputs"])
        if both:
            self.manager.load_state_dict(state["manager"])

    @property
    def skill_length(self) -> int:
        settings = self.settings
        return max(
            settings.skill_length,
            int((settings.first_skill_length or 0) * settings.skill_shortening**-self.updates),
        )

    def policy(self) -> Policy:
        manager, skills = (
            level.policy(self.spaces, self.settings.sampled_evaluation)
            for level in (self.manager, self.agent)
        )
        return ManagedPolicy(self.spaces, manager, skills, self.skill_length)

    def improve(self, episodes: Sequence[Rows]) -> None:
        settings, decisions = self.settings, list(map(decisions_of, episodes))
        self.log("skill length", self.skill_length)
        rewards = np.concatenate([one["reward"] for one in episodes])
        if not np.ptp(rewards) and not any(one["terminated"][-1] for one in episodes):
            return  # every advantage would be the value function's error, which standardising blows up
        self.pooled += decisions
        if (self.updates + 1) % settings.manager_every == 0:
            trust_region_update(self.manager, self.pooled, settings, self.stride)
            self.pooled = []
        if settings.skill_reward == "frozen":
            return
        codes = np.eye(settings.skills, dtype=np.float32)
        paid = [
            one
            | {
                "context": codes[one["skill"]],
                "reward": skill_rewards(one, values, settings, bool(self.task.succeeded(one))),
            }
            for one, values in zip(episodes, self.manager.values(decisions), strict=True)
        ]
        trust_region_update(self.agent, paid, settings, self.stride)
