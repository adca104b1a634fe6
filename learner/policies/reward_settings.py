"""The settings of the learners that maximise an environment's own reward."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from raycmax.common.settings import Settings
from raycmax.learner.policies.settings import Indices, ReplaySettings, TrainingSettings


class RecurrenceSettings(Settings):
    recurrent_units: int = Field(default=0, ge=0)
    """The size of an LSTM in front of each network. With 0 there is none."""

    sequence_length: int = Field(default=16, ge=1)
    """The most steps that a gradient runs back through."""


class GradientSettings(Settings):
    update_interval: int = Field(default=2048, ge=1)
    """The least real steps behind one update of the policy. Episodes are not cut for it."""

    gae_lambda: float = Field(default=0.95, ge=0, le=1)
    """λ of the advantage estimate."""

    standardise_advantages: bool = True
    """Over all the steps of an update."""

    normalise_values: bool = True
    """The value network learns returns in units of their running spread."""

    entropy_weight: float = Field(default=0.0, ge=0)
    """The weight of the policy's entropy."""

    bound_weight: float = Field(default=0.0, ge=0)
    """The weight of the squared distance by which a Gaussian's mean lies outside the action's bounds."""

    epochs: int = Field(default=10, ge=1)
    """Passes over an update's steps: of both networks in PPO, and of the value network otherwise."""

    anneal: bool = True
    """PPO's learning rate, or the bound on the divergence, falls linearly to 0 over `steps`."""

    initial_sigma: float = Field(default=1.0, gt=0)
    """The first deviation of continuous actions, as a share of their half range."""

    sampled_evaluation: bool = False
    """Without exploration too, draw actions from the policy, and do not take its likeliest."""


class ClippingSettings(Settings):
    clip_ratio: float = Field(default=0.2, gt=0)
    """ε: how far from 1 a probability ratio still earns a gradient."""

    value_clip: float | None = Field(default=None, gt=0)
    """The same for a value's distance from what it was, in units of return."""

    value_weight: float = Field(default=0.5, gt=0)
    """The weight of the value loss."""

    max_gradient_norm: float | None = Field(default=0.5, gt=0)
    """The norm to which the gradient of both networks is cut."""


class TrustRegionSettings(Settings):
    max_divergence: float = Field(default=0.01, gt=0)
    """The mean KL divergence that one step may reach."""

    cg_iterations: int = Field(default=15, ge=1)
    """Iterations of the conjugate gradient method."""

    damping: float = Field(default=0.01, ge=0)
    """What is added to the diagonal of the Fisher matrix."""

    halvings: int = Field(default=10, ge=0)
    """How often the line search halves a step before it gives up."""

    critic: Literal["network", "linear"] = "network"
    """Values from a network, or by least squares on the inputs and their squares."""


class OnPolicySettings(RecurrenceSettings, GradientSettings, TrainingSettings):
    defaults: ClassVar[Mapping[str, Any]] = {
        "hidden_layers": (64, 64),
        "batch_size": 128,
        "discount": 0.99,
        "report_every": 5000,
    }
    when_absent: ClassVar[Mapping[str, Any]] = {"bound_weight": 0.0}


class PpoSettings(ClippingSettings, OnPolicySettings):
    defaults: ClassVar[Mapping[str, Any]] = {**OnPolicySettings.defaults, "bound_weight": 0.1}


class TrpoSettings(TrustRegionSettings, OnPolicySettings):
    defaults: ClassVar[Mapping[str, Any]] = {
        **OnPolicySettings.defaults,
        "entropy_weight": 0.01,
        "bound_weight": 0.1,
    }

    @model_validator(mode="after")
    def _linear_has_no_memory(self) -> Self:
        if self.critic == "linear" and self.recurrent_units:
            raise ValueError("a linear critic cannot be recurrent")
        return self


class SkillSettings(Settings):
    skills: int = Field(default=6, ge=2)
    """How many skills there are."""

    body_features: Indices = ()
    """The observation's entries that a skill sees. By default all."""

    bilinear: bool = True
    """A skill also sees the products of those entries with its one-hot code."""


class BonusSettings(Settings):
    position_features: Indices = ()
    """The observation's entries that give the robot's place, for the visitation bonus."""

    cells_per_unit: float = Field(default=5.0, gt=0)
    """How finely places are counted."""

    visitation_weight: float = Field(default=0.05, ge=0)
    """α_H, for the log of a skill's share of the visits to a cell."""

    novelty_weight: float = Field(default=0.0, ge=0)
    """α_N, for 1 / √(visits to the cell)."""

    distance_weight: float = Field(default=0.0, ge=0)
    """α_D, for the distance from where the skill began."""

    survival_bonus: float = 0.0
    """Added at each step. The log terms are negative, so without it ending early may pay."""

    regressor_weight: float = Field(default=0.0, ge=0)
    """α_q, for the log-probability that a classifier gives the skill."""

    regressor_features: Indices = ()
    """The observation's entries that it sees. By default all."""

    regressor_actions: Indices = ()
    """The action's entries that it sees too."""

    regressor_noise: float = Field(default=0.0, ge=0)
    """Noise on its standardised inputs while it is fitted."""

    regressor_units: int = Field(default=0, ge=0)
    """The size of an LSTM in front of it."""


class Snn4hrlSettings(BonusSettings, SkillSettings, TrpoSettings):
    defaults: ClassVar[Mapping[str, Any]] = {
        **OnPolicySettings.defaults,
        "anneal": False,
        "episodes_per_cycle": 6,
    }

    @model_validator(mode="after")
    def _can_tell_skills_apart(self) -> Self:
        if (
            self.visitation_weight or self.novelty_weight or self.distance_weight
        ) and not self.position_features:
            raise ValueError("the visitation bonus needs position_features; or set visitation_weight = 0")
        return self


class HierarchySettings(Settings):
    start_from: Path | None = None
    """The folder of an snn4hrl or haar training, whose skills are the first."""

    warm_start: Literal["skills", "both"] = "skills"
    """Take only those, or from a haar training its manager too."""

    skill_reward: Literal["advantage", "value-difference", "external", "frozen"] = "advantage"
    """Skills earn the manager's advantage, its simpler form in the released code or the environment's
    reward, or they stay as they are."""

    goal_prize: float = 0.0
    """With value-difference, what is taken off the reward of a successful last step."""

    skill_length: int = Field(default=10, ge=1)
    """Real steps between the manager's choices."""

    first_skill_length: int | None = Field(default=None, ge=1)
    """Start with this, and shorten it with each update down to skill_length."""

    skill_shortening: float = Field(default=1.023293, gt=1)
    """What each update divides it by."""

    manager_discount: float = Field(default=0.99, ge=0, le=1)
    """γ for each of the manager's choices. The skills have `discount`."""

    manager_every: int = Field(default=1, ge=1)
    """The manager is updated on the pooled steps of this many updates of the skills."""


class HaarSettings(HierarchySettings, SkillSettings, TrpoSettings):
    defaults: ClassVar[Mapping[str, Any]] = {**OnPolicySettings.defaults, "anneal": False}

    @model_validator(mode="after")
    def _skills_exist(self) -> Self:
        if self.start_from is None and (self.skill_reward == "frozen" or self.warm_start == "both"):
            raise ValueError(
                "frozen skills and a warm start need start_from, the folder of an earlier training"
            )
        return self


class WindowSettings(Settings):
    n_step: int = Field(default=1, ge=1)
    """Rewards that are summed before the target network takes over. More than 1 is biased off-policy."""

    sarsa: bool = False
    """Value the action that really followed, where one did, and not the best."""

    exploration_steps: int = Field(default=5000, ge=0)
    """Real steps after the warm-up over which the chance of a random action falls from 1."""


class DqnSettings(WindowSettings, RecurrenceSettings, ReplaySettings):
    defaults: ClassVar[Mapping[str, Any]] = {
        "hidden_layers": (64, 64),
        "batch_size": 64,
        "discount": 0.99,
        "episodes_per_cycle": 1,
        "max_transitions": 50_000,
        "warm_up": 1000,
        "updates_per_step": 0.25,
        "target_every": 50,
        "polyak": 0.0,
        "random_actions": 0.05,
    }

    @model_validator(mode="after")
    def _one_kind_of_batch(self) -> Self:
        if self.recurrent_units and (self.n_step > 1 or self.sarsa):
            raise ValueError("recurrent batches take one step at a time, without n_step and sarsa")
        return self


class EvaOwnSettings(Settings):
    network_share: float = Field(default=0.5, ge=0, le=1)
    """λ, the network's share of the values that are acted on. With 1 this is dqn."""

    plan_every: int = Field(default=20, ge=1)
    """Real steps between plans."""

    trajectories: int = Field(default=10, ge=1)
    """The stored steps nearest to the current one, from which a plan starts."""

    trajectory_length: int = Field(default=50, ge=1)
    """How far each is followed."""

    value_buffer: int = Field(default=2000, ge=1)
    """The newest planned values that are kept."""

    neighbours: int = Field(default=5, ge=1)
    """How many of them are averaged."""


class EvaSettings(EvaOwnSettings, DqnSettings):
    @model_validator(mode="after")
    def _feeds_forward(self) -> Self:
        if self.recurrent_units:
            raise ValueError("eva compares single states, so its network cannot be recurrent")
        return self
