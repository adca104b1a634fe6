"""Trained skills as a planner's actions, for a continuous-control robot and for its model alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from raycmax.common.errors import InputError
from raycmax.driver.training.trained_policy import TrainedPolicy
from raycmax.learner.policies.collection import EpisodeSpec
from raycmax.learner.policies.on_policy.actor_critic import StochasticPolicy
from raycmax.learner.policies.skills.haar import Haar
from raycmax.learner.policies.skills.snn4hrl import Snn4hrl
from raycmax.learner.policies.spaces import Spaces
from raycmax.worlds.primitives import Controller, MotionPrimitives


@dataclass(frozen=True)
class _Skill:
    policy: StochasticPolicy
    code: Any
    steps: int

    def __call__(self) -> Iterable[Controller]:
        spaces = self.policy.spaces
        act = self.policy.actor(EpisodeSpec(0, self.steps, False, self.code))
        return [lambda seen: spaces.to_env(act(spaces.percept(seen))["action"])] * self.steps


class SkillActions(MotionPrimitives):
    """Action z follows skill z for `steps` steps, without noise. Any `primitives` come after the skills.

    The skills are copied. After training them further, tell the agent to `forget()` what it knew of them.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        policy: TrainedPolicy,
        steps: int = 10,
        primitives: Iterable[ArrayLike] = (),
    ) -> None:
        primitives = list(primitives)
        arguments = {"policy": policy, "steps": steps, "primitives": primitives}
        gymnasium.utils.RecordConstructorArgs.__init__(self, **arguments, _disable_deepcopy=True)
        learner, spaces = policy.learner, Spaces.of(env)
        if not isinstance(learner, Snn4hrl | Haar):
            raise InputError(f"skills come from snn4hrl or haar, not from {learner.name}")
        if not isinstance(steps, int) or steps < 1:
            raise InputError(f"steps must be a whole number, 1 or more, not {steps!r}")
        skills = learner.agent.policy(spaces, sampled=False)
        seen = max(skills.inputs.features, default=learner.spaces.observations - 1) + 1
        if spaces.action_space != learner.spaces.action_space or spaces.observations < seen:
            raise InputError(
                f"the skills need {seen} observed numbers and the actions {learner.spaces.action_space}"
            )
        codes = np.eye(learner.settings.skills, dtype=np.float32)
        super().__init__(env, [*(_Skill(skills, code, steps) for code in codes), *primitives])
