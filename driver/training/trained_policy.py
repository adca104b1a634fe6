"""What a training gives its user."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError
from raycmax.driver.training.records import Score
from raycmax.driver.training.trainer import Trainer
from raycmax.learner.policies.collection import EpisodeSpec, run_episode
from raycmax.learner.policies.learner import Learner
from raycmax.learner.policies.rows import Rows
from raycmax.learner.policies.task import Task
from raycmax.learner.policies.tdm.heuristic import TdmGuidedModel
from raycmax.learner.policies.tdm.learner import Tdm
from raycmax.planner.model.checked_model import build_model
from raycmax.planner.snapshot import Snapshot
from raycmax.workers.in_process import InProcessPool
from raycmax.workers.threads import one_thread
from raycmax.worlds.problem import require_environment

_OF_ACTING = (
    "acting",
    "shooting_",
    "collocation_",
    "waypoints",
    "keep_waypoints",
    "feasibility_",
    "implicit_",
    "tau_cycles",
    "sampled_evaluation",
)


class TrainedPolicy:
    """`choice` picks the module or the skill of a learner that has several."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.reset()

    def _spec(
        self, seed: int, explore: bool, choice: int, options: Mapping[str, Any] | None = None
    ) -> EpisodeSpec:
        spec = self.learner.order(EpisodeSpec(seed, self.learner.task.horizon, False), choice)
        return EpisodeSpec(seed, spec.limit, explore, spec.context, options)

    def reset(self, seed: int = 0, explore: bool = False, choice: int = 0) -> None:
        """Begin an episode. A policy with memory, such as a countdown of τ, forgets it."""
        self._actor = self.learner.policy().actor(self._spec(seed, explore, choice))

    def act(self, observation: Any) -> Any:
        """The environment's observation -> its action."""
        spaces = self.learner.spaces
        with one_thread():
            return spaces.to_env(self._actor(spaces.checked_percept(observation))["action"])

    def rollout(
        self,
        env: Any,
        seed: int = 0,
        explore: bool = False,
        choice: int = 0,
        options: Mapping[str, Any] | None = None,
    ) -> Rows:
        """One episode from `env.reset(seed=seed, options=options)`, as arrays with a row for each step."""
        learner = self._on(env)
        snapshot = Snapshot(0, {"policy": learner.policy()})
        [episode] = InProcessPool(env).map(
            run_episode, [self._spec(seed, explore, choice, options)], snapshot
        )
        return episode | {"action": np.array([learner.spaces.to_env(action) for action in episode["action"]])}

    def evaluate(self, env: Any, episodes: int = 50) -> Score:
        """Without exploration, in this or a similar environment."""
        return Trainer(self._on(env), InProcessPool(env)).evaluate(episodes)

    def _on(self, env: Any) -> Learner:
        require_environment(env)
        learner = copy.copy(self.learner)
        learner.task = task = Task(env, learner.settings.max_episode_steps, learner.task.tolerance)
        if not learner.suits(task.spaces):
            raise InputError(
                f"the policy needs an environment with {learner.spaces.sizes}, not {task.spaces.sizes}"
            )
        learner.spaces = task.spaces
        return learner

    def acting(self, **settings: Any) -> "TrainedPolicy":
        """The same networks with other settings of how they act, such as a TDM's `acting="shooting"`."""
        learner = copy.copy(self.learner)
        learner.settings = type(learner.settings).parse(learner.settings.model_dump() | settings)
        for name in settings:
            if not name.startswith(_OF_ACTING):
                raise InputError(f"{name} is a setting of the training, which a trained policy cannot change")
        return TrainedPolicy(learner)

    def guide(
        self,
        model: Any,
        tolerance: float,
        step_cost: float = 1.0,
        observe: Callable[[Array], Array] | None = None,
    ) -> TdmGuidedModel:
        """A planner's model with this TDM as its heuristic.

        Args:
            tolerance: The predicted Manhattan distance from the goal that counts as arriving.
            step_cost: The model's least cost of a step.
            observe: The model's states (B, D) -> the environment's `observation` entries, if they differ.
        """
        learner = self.learner
        if not isinstance(learner, Tdm) or learner.settings.form == "cumulative" or not len(learner.replay):
            raise InputError("only a trained tdm of the vector or the scalar form can be a heuristic")
        positions = learner.replay.newest(10_000)
        moves = learner.replay.read("next_achieved", positions) - learner.replay.read("achieved", positions)
        longest = float(np.abs(moves).sum(axis=1).max()) or 1.0
        return TdmGuidedModel(
            build_model(model), learner.model("frozen"), tolerance, step_cost, longest, observe
        )
