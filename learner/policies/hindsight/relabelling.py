"""Replaying steps as if another goal had been meant, and turning them into a network's input."""

from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Ints
from raycmax.common.saving import Saved
from raycmax.learner.episodes import EpisodeStore
from raycmax.learner.normaliser import Normaliser
from raycmax.learner.policies.goal_settings import GoalSettings
from raycmax.learner.policies.rows import Rows, read
from raycmax.learner.policies.spaces import Spaces, require_entries


def relabelled(
    store: EpisodeStore, positions: Ints, settings: GoalSettings, rng: np.random.Generator
) -> Rows:
    """The steps at `positions`, with `position`, and `relabelled` for those that got a new goal."""
    rows, rule = read(store, positions), settings.relabel
    chosen = rng.random(len(positions)) < (0 if rule == "none" else settings.hindsight)
    own = positions[chosen]
    if rule in ("future", "final"):
        sources = store.later(rng, own) if rule == "future" else store.last(own)
    else:
        sources = store.sample(rng, len(own))
    rows["goal"][chosen] = store.read("goal" if rule == "environment" else "next_achieved", sources)
    return with_goals(rows, rows["goal"], settings) | {"position": positions, "relabelled": chosen}


def with_goals(rows: Rows, goals: Array, settings: GoalSettings) -> Rows:
    rows = rows | {"goal": goals}
    if (start := settings.goal_copy_at) is not None:
        for name in ("observation", "next_observation"):
            rows[name] = rows[name].copy()
            rows[name][:, start : start + goals.shape[1]] = goals
    return rows


class GoalInputs(Saved):
    """[observation, goal, context]: (B, `size`) float32."""

    saved = ("observations", "goals")

    def __init__(self, spaces: Spaces, settings: GoalSettings) -> None:
        if settings.goal_copy_at is not None:
            require_entries(
                "goal_copy_at", [settings.goal_copy_at], spaces.observations, "observation", spaces.goals
            )
        self.settings = settings
        self.observations: Any = Normaliser(spaces.observations)
        self.goals = Normaliser(spaces.goals)
        self.size = spaces.observations + spaces.goals
        self.goal_masks: Array | None = None
        """(N, G) the part of the goal that counts, for each of the context's first N entries."""

    def _raw(self, rows: Rows, when: str) -> tuple[Array, Array]:
        limit = self.settings.observation_limit
        goals = rows["goal"] - rows[when + "achieved"] if self.settings.relative_goals else rows["goal"]
        return rows[when + "observation"].clip(-limit, limit), goals.clip(-limit, limit)

    def update(self, rows: Rows) -> None:
        observations, goals = self._raw(rows, "")
        if self.settings.normalise:
            self.observations.update(observations)
            if self.settings.normalise_goals:
                self.goals.update(goals)

    def __call__(self, rows: Rows, when: str = "") -> Array:
        """`when` is "next_" for the successors."""
        observations, goals = self._raw(rows, when)
        observations = self.observations(observations) if self.observations.count else observations
        goals = self.goals(goals) if self.goals.count else goals
        if self.goal_masks is not None:
            goals = goals * (rows["context"][:, : len(self.goal_masks)] @ self.goal_masks)
        return np.concatenate([observations, goals, rows["context"]], axis=1, dtype=np.float32)
