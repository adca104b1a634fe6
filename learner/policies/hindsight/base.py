"""The part of hindsight replay that its variants build on."""

from abc import abstractmethod
from collections.abc import Sequence

from raycmax.learner.episodes import EpisodeStore
from raycmax.learner.policies.goal_settings import HerSettings
from raycmax.learner.policies.hindsight.relabelling import GoalInputs, relabelled
from raycmax.learner.policies.replaying import ReplayLearner
from raycmax.learner.policies.rows import Rows
from raycmax.learner.policies.spaces import Spaces


class RelabellingLearner(ReplayLearner):
    relabels = True
    settings: HerSettings

    def check(self, spaces: Spaces) -> None:
        spaces.require_goals(self.name)
        self.task.require_rewards(self.name)

    def build(self) -> None:
        super().build()
        self.inputs = GoalInputs(self.spaces, self.settings)

    @abstractmethod
    def store(self, episodes: Sequence[Rows], statistics: bool = True, clear: bool = False) -> None:
        """`statistics` lets the normalisers see the episodes. `clear` empties the replay first."""

    def add_statistics(self, store: EpisodeStore, newest: int) -> None:
        """From relabelled samples, so that they cover the goals that the networks are trained on."""
        positions = self.rng.choice(store.newest(newest), newest)
        self.inputs.update(relabelled(store, positions, self.settings, self.rng))
