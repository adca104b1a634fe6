"""What the on-policy learners share: episodes wait until there are enough, and are used once."""

from abc import abstractmethod
from collections.abc import Sequence

from raycmax.learner.policies.collection import EpisodeSpec, Policy
from raycmax.learner.policies.inputs import Inputs
from raycmax.learner.policies.learner import Learner
from raycmax.learner.policies.on_policy.actor_critic import ActorCritic
from raycmax.learner.policies.reward_settings import OnPolicySettings
from raycmax.learner.policies.rows import Rows, length

_LEAST_LAST_BATCH = 0.25
"""The share of an interval that is still worth an update at the end of a training."""


class OnPolicyLearner(Learner):
    saved = (*Learner.saved, "waiting", "agent")
    settings: OnPolicySettings

    def build(self) -> None:
        self.waiting: list[Rows] = []
        self.agent = self.make_agent()

    def make_agent(self) -> ActorCritic:
        policy, value = (Inputs(self.spaces, self.settings.normalise) for _ in range(2))
        return ActorCritic(self, "", (policy, value), None, self.discount)

    def policy(self) -> Policy:
        return self.agent.policy(self.spaces, self.settings.sampled_evaluation)

    def policy_version(self) -> int:
        return self.updates

    def learn(self, specs: Sequence[EpisodeSpec], episodes: Sequence[Rows]) -> None:
        self.waiting += episodes
        share = sum(map(length, self.waiting)) / self.settings.update_interval
        if share >= (_LEAST_LAST_BATCH if self.steps >= self.settings.steps else 1):
            self.improve(self.waiting)
            self.waiting, self.updates = [], self.updates + 1

    @property
    def stride(self) -> float:
        """The share of the full step size that annealing leaves for the episodes that are waiting."""
        before = self.steps - sum(map(length, self.waiting))
        return 1 - self.settings.anneal * before / max(1, self.settings.steps, self.steps)

    @abstractmethod
    def improve(self, episodes: Sequence[Rows]) -> None: ...
