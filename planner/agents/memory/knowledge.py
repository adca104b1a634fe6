"""What the `memory` agent has concluded from its experience, for every goal."""

from typing import Any

import numpy as np

from raycmax.common.saving import Saved
from raycmax.planner.agents.memory.beliefs import Beliefs
from raycmax.planner.agents.memory.deflections import Deflections
from raycmax.planner.agents.memory.noise import Confusion, is_noisy
from raycmax.planner.agents.memory.risk import RiskEstimator
from raycmax.planner.agents.strategy import AgentContext

_DEARER = 1.25
"""A move that arrives as predicted makes its neighbours risky only if it cost this many times as much."""


class Knowledge(Saved):
    saved = ("beliefs", "risk", "usual_errors", "confusion", "pooled", "noisy", "stale", "changes")

    def __init__(self, mind: AgentContext) -> None:
        self.experience, space = mind.experience, mind.frame.space
        self.may_guess = hasattr(mind.model.raw, "snap")
        self.beliefs, self.confusion = Beliefs(space.axes), Confusion(space.actions)
        self.risk = RiskEstimator(mind.model, mind.origin)
        self.deflections: Deflections | None = None
        self.pooled = np.zeros(0)
        """In a noisy world, for each pair, the weight of the confusion beside its own outcomes."""
        self.noisy = False
        self.stale = True
        """The estimates of untried pairs lag behind the experience."""
        self.changes = 0
        """How many times a belief has changed."""
        self.update(None)

    @property
    def usual_errors(self) -> list[Any] | None:
        return None if self.deflections is None else list(vars(self.deflections).values())

    @usual_errors.setter
    def usual_errors(self, arrays: list[Any] | None) -> None:
        self.deflections = Deflections(*arrays) if arrays else None

    @property
    def slowdown(self) -> float:
        """Roughly how many times its planned cost a route really takes, given the noise."""
        return float(1 / self.confusion.shares.diagonal().mean()) if self.noisy else 1.0

    def parts(self) -> dict[str, Any]:
        return {"beliefs": self.beliefs, "risk": self.risk.map, "deflections": self.deflections}

    def update(self, row: int | None) -> bool:
        """Take in one row of the experience, or all. Returns whether a belief has changed."""
        experience, was_noisy, known = self.experience, self.noisy, len(self.beliefs)
        if row is None or self.noisy or experience.pairs["flips"][row]:
            self.noisy = is_noisy(experience)
        rows = np.arange(len(experience.pairs)) if row is None or self.noisy or was_noisy else np.array([row])
        only_noise = None
        if self.noisy:
            typical, self.pooled = self.confusion.fit(experience)
            only_noise = typical > 0.5
        news = self.beliefs.follow(experience, rows, only_noise) or self.noisy != was_noisy
        self.stale |= news or len(self.beliefs) != known
        self.changes += news
        return news

    def generalise(self) -> None:
        """Fit where and how the model is wrong, if that has not been done since the last new pair."""
        if self.stale:
            allowed = self.experience.pairs["predicted_cost"] < np.inf
            state, action, predicted, step = (
                self.experience.pairs[name][allowed] for name in ("state", "action", "predicted", "step")
            )
            beliefs, keys = self.beliefs.rows[allowed], self.experience.space.keys
            dear = beliefs["cost"] > _DEARER * self.experience.pairs["predicted_cost"][allowed]
            self.risk.fit(
                state, action, predicted, dear | (keys(beliefs["next_state"]) != keys(predicted)), step
            )
            guess = self.may_guess and not self.noisy
            self.deflections = Deflections.usual(self.experience, self.beliefs) if guess else None
            self.stale = False
