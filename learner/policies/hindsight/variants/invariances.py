"""More data from symmetries: mirrored episodes (KER) and moved goals (GER), after Lin et al., 2020."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from scipy.spatial.transform import Rotation

from raycmax.common.arrays import Array, Floats
from raycmax.learner.policies.goal_settings import HerSettings
from raycmax.learner.policies.hindsight.base import RelabellingLearner
from raycmax.learner.policies.hindsight.relabelling import with_goals
from raycmax.learner.policies.hindsight.variants.variant import Variant
from raycmax.learner.policies.rows import Rows, join, length
from raycmax.learner.policies.spaces import require_entries

_FLIP = np.diag([1.0, -1.0, 1.0])


def mirror(angle: float) -> Floats:
    """(3, 3) the reflection in the vertical plane at that angle to the x axis."""
    cosine, sine = np.cos(2 * angle), np.sin(2 * angle)
    return np.array([[cosine, sine, 0], [sine, -cosine, 0], [0, 0, 1]])


def reflected(episode: Rows, angle: float, settings: HerSettings) -> Rows:
    matrix, base = mirror(angle), np.array(settings.mirror_base)
    image = {name: column.copy() for name, column in episode.items()}

    def turn(column: Array, starts: Sequence[int], centre: Any = 0.0) -> None:
        for start in starts:
            column[:, start : start + 2] = centre + (column[:, start : start + 2] - centre) @ matrix[:2, :2]

    turn(image["action"], settings.mirror_action_vectors)
    for name in ("achieved", "next_achieved", "goal"):
        turn(image[name], settings.mirror_goal_points, base)
    for seen in (image["observation"], image["next_observation"]):
        turn(seen, settings.mirror_points, base)
        turn(seen, settings.mirror_vectors)
        for start in settings.mirror_spins:
            seen[:, start : start + 3] = -seen[:, start : start + 3] @ matrix
        for start in settings.mirror_orientations:
            rotations = Rotation.from_euler("XYZ", seen[:, start : start + 3]).as_matrix()
            seen[:, start : start + 3] = Rotation.from_matrix(matrix @ rotations @ _FLIP).as_euler("XYZ")
    return image


class Reflections(Variant):
    saved = ("active",)

    def __init__(self, learner: RelabellingLearner) -> None:
        super().__init__(learner)
        spaces, self.active = learner.spaces, True
        for name, width, size, what in (
            ("mirror_points", 2, spaces.observations, "observation"),
            ("mirror_vectors", 2, spaces.observations, "observation"),
            ("mirror_spins", 3, spaces.observations, "observation"),
            ("mirror_orientations", 3, spaces.observations, "observation"),
            ("mirror_goal_points", 2, spaces.goals, "goal"),
            ("mirror_action_vectors", 2, spaces.actions, "action"),
        ):
            require_entries(name, getattr(self.settings, name), size, what, width)

    def images(self, episode: Rows) -> Sequence[Rows]:
        if not self.active:
            return ()
        settings = self.settings
        angles = self.rng.uniform(0, settings.mirror_angle, settings.reflections - 1)
        tilted = [reflected(episode, angle, settings) for angle in angles]
        return list(
            filter(self._possible, [*tilted, *(reflected(one, 0, settings) for one in (episode, *tilted))])
        )

    def _possible(self, image: Rows) -> bool:
        """The workspace is what the observation's bounds allow."""
        space = self.learner.spaces.observation_space["observation"]
        seen = np.vstack([image["observation"][:1], image["next_observation"]])
        slack = 1e-5
        return not isinstance(space, Box) or bool(
            ((seen >= space.low.ravel() - slack) & (seen <= space.high.ravel() + slack)).all()
        )

    def reported(self, success_rate: float) -> None:
        if self.active and success_rate >= (self.settings.mirror_until_success or np.inf):
            self.active = False
            self.learner.store([], clear=True)


class GoalCopies(Variant):
    def __init__(self, learner: RelabellingLearner) -> None:
        super().__init__(learner)
        self.axes = self.settings.goal_axes or learner.spaces.goals
        require_entries("goal_axes", range(self.axes), learner.spaces.goals, "goal")

    def batch(self, rows: Rows) -> Rows:
        own, copies = length(rows), join([rows] * (1 + self.settings.goal_copies))
        directions = self.rng.standard_normal((length(copies) - own, self.axes))
        radii = self.settings.goal_radius * self.rng.random((len(directions), 1)) ** (1 / self.axes)
        copies["goal"][own:, : self.axes] += (
            radii * directions / np.linalg.norm(directions, axis=1, keepdims=True)
        )
        return with_goals(copies, copies["goal"], self.settings)
