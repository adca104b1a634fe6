"""Learning from demonstrations, with the Q-filter (Nair et al., 2018)."""

import numpy as np
import torch
from torch import Tensor

from raycmax.learner.episodes import EpisodeStore
from raycmax.learner.policies.collection import EpisodeSpec
from raycmax.learner.policies.hindsight.base import RelabellingLearner
from raycmax.learner.policies.hindsight.relabelling import relabelled
from raycmax.learner.policies.hindsight.variants.demonstration_file import read_demonstrations
from raycmax.learner.policies.hindsight.variants.variant import Variant
from raycmax.learner.policies.networks import chosen_values, difference
from raycmax.learner.policies.rows import Rows, join, length, take, write

_NEVER_FULL = 2**40
_MARGIN = 0.8
"""By which a demonstrated discrete action should beat the others (Hester et al., 2018)."""


class Demonstrations(Variant):
    saved = ("store",)

    def __init__(self, learner: RelabellingLearner) -> None:
        super().__init__(learner)
        self.store = EpisodeStore(_NEVER_FULL)

    def begin(self) -> None:
        learner = self.learner
        assert self.settings.demonstrations is not None
        for index, episode in enumerate(read_demonstrations(self.settings.demonstrations, learner.spaces)):
            context = learner.order(EpisodeSpec(index, 1, explore=False), index).context
            write(
                self.store,
                learner.task.with_falls(episode) | {"context": np.tile(context, (length(episode), 1))},
            )
        learner.add_statistics(self.store, len(self.store))

    def batch(self, rows: Rows) -> Rows:
        """The column `shown` marks them, so it does not matter where in the batch they end up."""
        size = length(rows)
        count = max(1, round(self.settings.demonstration_share * size))
        shown = relabelled(self.store, self.store.sample(self.rng, count), self.settings, self.rng)
        shown |= {"position": np.full(count, -1), "weight": np.full(count, rows["weight"].mean())}
        return join([take(rows, slice(size - count)), shown]) | {"shown": np.arange(size) >= size - count}

    def _cloning(self, rows: Rows, losses: Tensor, better: Tensor) -> Tensor:
        shown = self.learner.tensor(rows["shown"])
        cloned = shown * better if self.settings.q_filter else shown
        self.learner.log("share of demonstrations imitated", cloned.sum() / shown.sum())
        return self.settings.cloning_weight * (cloned * losses).sum() / shown.sum()

    def actor_loss(self, loss: Tensor, rows: Rows, chosen: Tensor, values: Tensor, taken: Tensor) -> Tensor:
        misses = difference(chosen, self.learner.tensor(rows["action"])).square().sum(1)
        return self.settings.demonstration_actor_weight * loss + self._cloning(rows, misses, taken > values)

    def q_loss(self, loss: Tensor, rows: Rows, values: Tensor, targets: Tensor) -> Tensor:
        """No action's Q is above the best, so the filter asks whether what followed it comes near that."""
        actions = self.learner.tensor(rows["action"])
        others = 1 - torch.nn.functional.one_hot(actions, values.shape[1])
        shortfall = (values + _MARGIN * others).amax(1) - chosen_values(values, actions)
        return loss + self._cloning(rows, shortfall, targets + _MARGIN > values.amax(1))
