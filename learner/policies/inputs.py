"""What the networks of the reward-driven learners read."""

from collections.abc import Sequence

import numpy as np

from raycmax.common.arrays import Array
from raycmax.common.saving import Saved
from raycmax.learner.normaliser import Normaliser
from raycmax.learner.policies.rows import Rows
from raycmax.learner.policies.spaces import Spaces

_LEAST_SPREAD = 0.1


class Inputs(Saved):
    """The observation and any goal, or only `features` of them, standardised; then a context of `codes`
    entries, and if `bilinear` the products of the two."""

    saved = ("normaliser",)

    def __init__(
        self,
        spaces: Spaces,
        normalise: bool,
        features: Sequence[int] = (),
        codes: int = 0,
        bilinear: bool = False,
    ) -> None:
        self.normalise, self.features, self.codes, self.bilinear = normalise, list(features), codes, bilinear
        seen = len(features) or spaces.observations + spaces.goals
        self.normaliser = Normaliser(seen, _LEAST_SPREAD)
        self.size = seen + codes + seen * codes * bilinear

    def _raw(self, rows: Rows, when: str) -> Array:
        seen = rows[when + "observation"]
        if self.features:
            return seen[:, self.features]
        return np.concatenate([seen, rows["goal"]], axis=1) if "goal" in rows else seen

    def update(self, rows: Rows) -> None:
        if self.normalise:
            self.normaliser.update(self._raw(rows, ""))

    def __call__(self, rows: Rows, when: str = "") -> Array:
        """(B, `size`) float32. `when` is "next_" for the successors."""
        seen = self._raw(rows, when)
        seen = self.normaliser(seen) if self.normaliser.count else seen
        if not self.codes:
            return seen
        context = rows["context"]
        products = [(seen[:, :, None] * context[:, None]).reshape(len(seen), -1)] if self.bilinear else []
        return np.concatenate([seen, context, *products], axis=1)
