"""The places at which a variant changes hindsight replay."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from raycmax.common.arrays import Array, Ints
from raycmax.common.saving import Saved
from raycmax.learner.policies.collection import EpisodeSpec
from raycmax.learner.policies.hindsight.base import RelabellingLearner
from raycmax.learner.policies.networks import Builder
from raycmax.learner.policies.rows import Rows


class Variant(Saved):
    """Each hook does nothing. They stand in the order in which an episode meets them."""

    def __init__(self, learner: RelabellingLearner) -> None:
        self.learner, self.settings, self.rng = learner, learner.settings, learner.rng

    def builder(self, build: Builder) -> Builder:
        """How the actor and the critic are made."""
        return build

    def begin(self) -> None:
        """Before the first step of a new run."""

    def order(self, order: EpisodeSpec, index: int) -> EpisodeSpec:
        return order

    def succeeded(self, order: EpisodeSpec, episode: Rows) -> bool | None:
        """None leaves the verdict to the environment."""
        return None

    def collected(self, order: EpisodeSpec, episode: Rows) -> None:
        """A real episode."""

    def images(self, episode: Rows) -> Sequence[Rows]:
        """More episodes to store."""
        return ()

    def stored(self, episode: Rows, positions: Ints) -> None:
        """A real episode or an image."""

    def cleared(self) -> None:
        """The replay has been emptied."""

    def draw(self, count: int) -> Rows | None:
        """In place of a uniform sample: its `position`, and other columns such as the `weight` of a row."""
        return None

    def batch(self, rows: Rows) -> Rows:
        """After relabelling, and before the rewards are computed."""
        return rows

    def rewards(self, rows: Rows) -> Array:
        return rows["reward"]

    def actor_loss(self, loss: Tensor, rows: Rows, chosen: Tensor, values: Tensor, taken: Tensor) -> Tensor:
        """`chosen` (B, A) are the actor's actions, `values` (B,) their Q, and `taken` (B,) the rows' Q."""
        return loss

    def q_loss(self, loss: Tensor, rows: Rows, values: Tensor, targets: Tensor) -> Tensor:
        """For discrete actions, with Q (B, A) and the targets (B,)."""
        return loss

    def fitted(self, rows: Rows, errors: Array) -> None:
        """After an update, with its TD errors (B,)."""

    def reported(self, success_rate: float) -> None:
        pass

    def files(self) -> dict[Any, dict[str, Array]]:
        return {}
