"""The settings that several learners share."""

import sys
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from raycmax.common.settings import Settings
from raycmax.learner.settings import Device, require_room

Indices = tuple[NonNegativeInt, ...]


class TrainingSettings(Settings):
    defaults: ClassVar[Mapping[str, Any]] = {}
    """Where an algorithm departs from the fields' own."""
    when_absent: ClassVar[Mapping[str, Any]] = {}
    """How a training that was stored without these settings had them, where the default differs."""

    steps: int = Field(default=100_000, ge=0)
    """Real steps to learn from. Evaluation comes on top."""

    seed: int = Field(default=0, ge=0)
    """Seeds the learner and every episode."""

    max_episode_steps: int | None = Field(default=None, ge=1)
    """Where an episode is cut: the environment's registered limit or `TimeLimit`, or else 500."""

    episodes_per_cycle: int = Field(default=2, ge=1)
    """Episodes that are collected with one policy, side by side. It bounds the workers that are kept busy."""

    report_every: int = Field(default=1000, ge=1)
    """Real steps between progress records."""

    eval_episodes: int = Field(default=0, ge=0)
    """Episodes without exploration for each progress record."""

    final_episodes: int = Field(default=50, ge=1)
    """Fresh episodes without exploration for the result."""

    stop_at_success: float | None = Field(default=None, gt=0, le=1)
    """End early once a progress record has this success rate."""

    checkpoint_seconds: float = Field(default=30.0, ge=0)
    """The time between checkpoints in a run folder."""

    device: Device = "cpu"
    """Where the networks are trained: cpu, cuda or cuda:N. They always act on the CPU."""

    hidden_layers: tuple[PositiveInt, ...] = Field(default=(256, 256, 256), min_length=1)
    """The widths of each network's layers."""

    learning_rate: float = Field(default=1e-3, gt=0)
    """Adam's step size."""

    batch_size: int = Field(default=256, ge=1)
    """Rows in one update."""

    discount: float | None = Field(default=None, ge=0, le=1)
    """γ. Without one, 1 − 1 / max_episode_steps."""

    normalise: bool = True
    """Standardise the networks' inputs by running statistics."""

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {**cls.defaults, **values}

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        require_room(
            self, "hidden_layers", "recurrent_units", "regressor_units", "skills", "shooting_samples"
        )
        return self


class ReplaySettings(TrainingSettings):
    max_transitions: int = Field(default=1_000_000, ge=1, le=sys.maxsize)
    """The most steps kept for replay. The oldest go first."""

    warm_up: int = Field(default=0, ge=0, le=sys.maxsize)
    """Real steps with random actions before the first update."""

    updates_per_step: float = Field(default=0.4, ge=0)
    """Updates for each real step."""

    target_every: int = Field(default=10, ge=1)
    """Updates between moves of the target networks."""

    polyak: float = Field(default=0.95, ge=0, lt=1)
    """The share of a target network that each move leaves as it was."""

    random_actions: float = Field(default=0.3, ge=0, le=1)
    """The chance of a uniformly random action while exploring."""

    noise: float = Field(default=0.2, ge=0)
    """The deviation of the noise on continuous actions, as a share of their half range."""

    noise_decay: float = Field(default=1.0, gt=0, le=1)
    """The share of the noise that is forgotten at each step: 1 is white, less is Ornstein-Uhlenbeck."""

    actor_learning_rate: float | None = Field(default=None, gt=0)
    """The actor's step size, where it should differ from learning_rate."""

    action_penalty: float = Field(default=1.0, ge=0)
    """The weight of the mean squared action in the actor's loss."""

    double_q: bool = True
    """With discrete actions, the online network chooses the next action and the target network values it."""
