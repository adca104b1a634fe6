"""The settings of the goal-conditioned learners."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from raycmax.common.settings import Settings
from raycmax.learner.policies.settings import Indices, ReplaySettings


class GoalSettings(ReplaySettings):
    relabel: Literal["future", "final", "none", "replay", "environment"] = "future"
    """A new goal is what was achieved later in the episode, at its end or in any stored step, or any stored
    episode's goal."""

    hindsight: float = Field(default=0.8, ge=0, le=1)
    """The share of rows that get a new goal: k / (k + 1)."""

    relative_goals: bool = False
    """Give the networks the goal less what is achieved."""

    normalise_goals: bool = True
    """Standardise goals too."""

    observation_limit: float = Field(default=200.0, gt=0)
    """Observations and goals are clipped to this size before they are standardised."""

    goal_copy_at: NonNegativeInt | None = None
    """Where a copy of the goal starts inside the observation, so that it is relabelled too."""

    goal_tolerance: float | None = Field(default=None, ge=0)
    """In place of the environment's compute_reward: 0 within this distance of the goal, and otherwise −1."""


class VariantSettings(Settings):
    demonstrations: Path | None = None
    """An .npz file of episodes to imitate."""

    demonstration_share: float = Field(default=0.125, gt=0, lt=1)
    """Their share of each batch."""

    cloning_weight: float = Field(default=1.0, ge=0)
    """The weight of the mean imitation loss."""

    demonstration_actor_weight: float = Field(default=0.001, ge=0)
    """The weight of the actor's usual loss beside it."""

    q_filter: bool = True
    """Imitate only those actions that the critic rates above the learner's own."""

    priority: Literal["uniform", "energy", "td-error", "information"] = "uniform"
    """What makes a step more likely to be replayed."""

    priority_exponent: float = Field(default=0.6, ge=0)
    """α of the TD-error priority."""

    importance_exponent: float = Field(default=0.4, ge=0, le=1)
    """β of its importance weights at the start. It rises to 1 over `steps`."""

    priority_dump: Path | None = None
    """An .npz file for each stored step's energy, TD error and achieved goal, written at the end."""

    energy_weights: tuple[NonNegativeFloat, ...] = Field(default=(1.0, 1.0, 1.0), min_length=3, max_length=3)
    """Of the potential, linear and rotational energy. They also stand for mass and inertia."""

    energy_seconds: float = Field(default=0.04, gt=0)
    """The duration of a step."""

    energy_limit: float = Field(default=0.5, gt=0)
    """The most energy that one step is credited with."""

    priority_temperature: float = Field(default=1.0, ge=0)
    """An episode's chance grows as its energy to the power 1 / (this + 0.01)."""

    priority_ranks: bool = False
    """Take the rank of the energy in its place."""

    priority_floor: float = Field(default=0.3, ge=0, le=1)
    """The share of episodes that are drawn uniformly. Without it, the critic never sees what idling earns."""

    reflections: int = Field(default=0, ge=0)
    """KER's n: each episode is stored in 2n mirror images, itself included."""

    mirror_angle: float = Field(default=0.1443, ge=0)
    """The largest tilt of a mirror from the x axis, in radians."""

    mirror_base: tuple[float, ...] = Field(default=(0.0, 0.0), min_length=2, max_length=2)
    """The x and y that the vertical mirrors pass through."""

    mirror_points: Indices = ()
    """Where each position's x and y stand in the observation."""

    mirror_vectors: Indices = ()
    """The same for velocities and relative positions."""

    mirror_spins: Indices = ()
    """Where each angular velocity starts."""

    mirror_orientations: Indices = ()
    """Where each triple of Euler angles starts, for a rotation Rx·Ry·Rz."""

    mirror_goal_points: Indices = (0,)
    """Where each position stands in the goal."""

    mirror_action_vectors: Indices = (0,)
    """Where each Cartesian vector stands in the action."""

    mirror_until_success: float | None = Field(default=None, gt=0, le=1)
    """At this success rate, mirroring stops and the replay is cleared."""

    goal_copies: int = Field(default=0, ge=0)
    """GER's copies of each batch, with goals moved at random."""

    goal_radius: float = Field(default=0.05, gt=0)
    """How far they are moved at most: the task's tolerance."""

    goal_axes: PositiveInt | None = None
    """How many of the goal's first axes are moved: 2 for goals on a table. By default all."""

    modules: tuple[PositiveInt, ...] = ()
    """CURIOUS: the sizes of the goal's consecutive parts, each a task of its own."""

    curriculum: Literal["progress", "random", "flat", "experts"] = "progress"
    """Choose modules by learning progress or at random, pursue the whole goal, or give each its networks."""

    module_epsilon: float = Field(default=0.4, ge=0, le=1)
    """The share of the choice that stays uniform."""

    competence_share: float = Field(default=0.1, ge=0, le=1)
    """The share of episodes without exploration, from which competence is measured."""

    competence_window: int = Field(default=300, ge=1)
    """The most such episodes on either side of the comparison that gives the progress."""

    agent_features: Indices = ()
    """The observation's entries that describe the agent. Giving them turns the information reward on."""

    surroundings_features: Indices = ()
    """The entries that it should gain control of."""

    information_weight: float = Field(default=1.0, ge=0)
    """The weight of the mutual-information reward."""

    information_scale: float = Field(default=5000.0, gt=0)
    """η, which multiplies the estimate before it is clipped to [0, 1]."""

    task_weight: float = Field(default=1.0, ge=0)
    """The weight of the task's reward beside it."""

    pretraining_steps: int = Field(default=0, ge=0)
    """Until then only the information reward counts. Afterwards its estimator is frozen."""

    information_steps: int | None = Field(default=None, ge=0)
    """After this many real steps the information reward is dropped."""

    information_skills: int = Field(default=0, ge=0)
    """Skills to tell apart by the surroundings, with a reward for being recognised."""

    skill_weight: float = Field(default=0.5, ge=0)
    """The weight of the classifier's log-probability in that reward."""

    entries_per_block: int = Field(default=0, ge=0)
    """For observations [count, robot, blocks, padding]: the entries of one block."""

    robot_entries: int = Field(default=10, ge=0)
    """The entries between the count and the first block."""

    update: Literal["critic", "policy-gradient"] = "critic"
    """Learn through a critic from replay, or fit a Gaussian policy to the returns of fresh episodes."""

    baseline: bool = True
    """The policy gradient subtracts the usual return at that step of an episode."""


class HerSettings(VariantSettings, GoalSettings):
    @model_validator(mode="before")
    @classmethod
    def _gradient_keeps_its_goals(cls, values: dict[str, Any]) -> dict[str, Any]:
        """New goals bias it so much that it seldom learns."""
        return {"relabel": "none", **values} if values.get("update") == "policy-gradient" else values

    @model_validator(mode="after")
    def _variants_fit(self) -> Self:
        informed = bool(self.agent_features)
        if informed != bool(self.surroundings_features):
            raise ValueError("agent_features and surroundings_features go together; give both")
        if not informed and (
            self.priority == "information" or self.information_skills or self.pretraining_steps
        ):
            raise ValueError("the information variants need agent_features and surroundings_features")
        if self.modules and self.curriculum != "flat" and self.priority != "uniform":
            raise ValueError("modules and priority both choose what is replayed; give one of them")
        if self.priority_dump and self.priority != "td-error":
            raise ValueError("priority_dump needs priority = 'td-error'")
        if self.reflections and not self.mirror_points + self.mirror_vectors:
            raise ValueError("reflections needs the observation's layout: mirror_points and mirror_vectors")
        replayed = self.demonstrations, self.reflections, self.goal_copies, self.modules, informed
        if self.update == "policy-gradient" and (any(replayed) or self.priority != "uniform"):
            raise ValueError("the policy gradient has no replay, so of the variants it takes only blocks")
        return self


class DqnHerSettings(HerSettings):
    defaults: ClassVar[Mapping[str, Any]] = {
        "hidden_layers": (256,),
        "batch_size": 128,
        "random_actions": 0.2,
        "target_every": 40,
        "polyak": 0.5,
        "learning_rate": 2e-3,
    }


class TdmOwnSettings(Settings):
    max_tau: int = Field(default=9, ge=0)
    """The longest horizon that is learned."""

    tau_cycles: bool = True
    """While acting, τ counts down and starts again. Otherwise it stays at max_tau."""

    form: Literal["vector", "scalar", "cumulative"] = "vector"
    """The miss after τ steps on each axis, its sum, or its total over all those steps."""

    structured: bool = True
    """The critic predicts a state, and its value is that state's miss. Not for the cumulative form."""

    model_weight: float = Field(default=1.0, ge=0)
    """The weight of the loss that makes this prediction the next state at τ = 0."""

    reward_scale: float | None = Field(default=None, gt=0)
    """c, which multiplies distances. Without one, 1 / the spread of what was achieved in the warm-up."""

    goal_weights: tuple[NonNegativeFloat, ...] = ()
    """A weight for each axis of the goal. With 0, all controllers ignore that axis."""

    validation_share: float = Field(default=0.0, ge=0, lt=1)
    """The share of episodes that are only used to report a validation loss."""

    acting: Literal["policy", "shooting", "collocation"] = "policy"
    """Act by the learned policy, by random shooting on the prediction, or by collocation on the critic."""

    shooting_samples: int = Field(default=1000, ge=1)
    """Action sequences that are tried."""

    shooting_horizon: int = Field(default=5, ge=1)
    """Their length."""

    waypoints: int = Field(default=1, ge=1)
    """Collocation's states."""

    collocation_tau: int = Field(default=0, ge=0)
    """The horizon between them."""

    collocation_steps: int = Field(default=30, ge=1)
    """Steps of its optimiser."""

    collocation_rate: float = Field(default=0.1, gt=0)
    """Their size."""

    collocation_starts: int = Field(default=16, ge=1)
    """Random first guesses of the actions, which are optimised together."""

    collocation_optimiser: Literal["adam", "l-bfgs-b"] = "adam"
    """Its optimiser."""

    keep_waypoints: bool = False
    """Start from the last step's waypoints, not from the current state."""

    feasibility_weight: float = Field(default=1.0, gt=0)
    """ν, the weight of the implicit model against the distance from the goal."""

    implicit_model: Literal["q", "q-minus-v"] = "q"
    """Its form. Q − V ranks actions, but does not tell whether a state can be reached."""

    probe: bool = True
    """Probe the reachable goals along one final episode, for the report."""


class TdmSettings(TdmOwnSettings, GoalSettings):
    defaults: ClassVar[Mapping[str, Any]] = {
        "hidden_layers": (128, 128),
        "batch_size": 128,
        "hindsight": 0.75,
        "relative_goals": True,
        "warm_up": 500,
        "polyak": 0.9,
        "action_penalty": 0.01,
    }

    @model_validator(mode="after")
    def _controller_fits(self) -> Self:
        if self.acting == "shooting" and (self.form == "cumulative" or not self.structured):
            raise ValueError("shooting needs the structured critic, which the cumulative form lacks")
        if self.collocation_tau > self.max_tau:
            raise ValueError("collocation_tau cannot exceed max_tau")
        return self
