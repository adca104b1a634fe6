"""Replaying some steps more often: by energy (Zhao and Tresp, 2018) or by TD error (Schaul et al., 2016)."""

from typing import Any

import numpy as np

from raycmax.common.angles import short_way
from raycmax.common.arrays import Array, Floats, Ints, compiled
from raycmax.common.saving import Saved
from raycmax.learner.episodes import EpisodeStore
from raycmax.learner.policies.goal_settings import VariantSettings
from raycmax.learner.policies.hindsight.base import RelabellingLearner
from raycmax.learner.policies.hindsight.variants.variant import Variant
from raycmax.learner.policies.rows import Rows

_GRAVITY = 9.81
_LEAST_ERROR = 1e-6


class ScoredEpisodes(Saved):
    """Some of a store's episodes, by their first and last positions."""

    saved = ("spans", "scores")

    def __init__(self) -> None:
        self.spans, self.scores = np.zeros((0, 2), np.int64), np.zeros(0)

    def add(self, positions: Ints, score: float) -> None:
        self.spans, self.scores = np.vstack([self.spans, positions[[0, -1]]]), np.append(self.scores, score)

    def held(self, store: EpisodeStore) -> int:
        """Drops those that the store has overwritten, and counts the others."""
        gone = np.searchsorted(self.spans[:, 1], store.oldest)
        self.spans, self.scores = self.spans[gone:], self.scores[gone:]
        return len(self.scores)

    def draw(self, store: EpisodeStore, rng: np.random.Generator, count: int, chances: Floats | None) -> Ints:
        first, last = self.spans[rng.choice(len(self.spans), count, p=chances)].T
        return np.asarray(rng.integers(np.maximum(first, store.oldest), last + 1))


def chances_of(scores: Floats, exponent: float, ranked: bool, floor: float) -> Floats:
    weights = np.unique(scores, return_inverse=True)[1] if ranked else scores
    if not weights.any():
        return np.full(len(scores), 1 / len(scores))
    weights = (weights / weights.max()) ** exponent
    return np.asarray((1 - floor) * weights / weights.sum() + floor / len(scores))


def energy_gains(episode: Rows, settings: VariantSettings) -> Floats:
    """(T,) the work done at each step on what is achieved: x, y, z, then Euler angles or a quaternion."""
    achieved = np.vstack([episode["achieved"][:1], episode["next_achieved"]]).astype(np.float64)
    places, angles = achieved[:, :3], achieved[:, 3:]
    if angles.shape[1] == 4:
        cosines = (angles[1:] * angles[:-1]).sum(axis=1, keepdims=True)
        turns = 2 * np.arccos(np.abs(cosines).clip(max=1))
    else:
        turns = short_way(np.diff(angles, axis=0))
    potential = _GRAVITY * (places[1:, 2:] - places[0, 2:]).sum(axis=1)
    kinetic = [
        0.5 * np.square(move / settings.energy_seconds).sum(axis=1)
        for move in (np.diff(places, axis=0), turns)
    ]
    energies = np.dot(settings.energy_weights, [potential, *kinetic])
    return np.asarray(np.diff(energies, prepend=0).clip(0, settings.energy_limit))


class EnergyPriority(Variant):
    saved = ("episodes",)

    def __init__(self, learner: RelabellingLearner) -> None:
        super().__init__(learner)
        self.cleared()

    def cleared(self) -> None:
        self.episodes = ScoredEpisodes()

    def stored(self, episode: Rows, positions: Ints) -> None:
        self.episodes.add(positions, energy_gains(episode, self.settings).sum())

    def draw(self, count: int) -> Rows:
        settings, replay = self.settings, self.learner.replay
        self.episodes.held(replay)
        exponent = 1 / (settings.priority_temperature + 0.01)
        chances = chances_of(self.episodes.scores, exponent, settings.priority_ranks, settings.priority_floor)
        return {"position": self.episodes.draw(replay, self.rng, count, chances)}


@compiled
def _set_leaves(sums: Floats, minima: Floats, slots: Ints, values: Floats) -> None:
    """In two binary trees, whose node n has the children 2n and 2n + 1."""
    for index in range(len(slots)):
        node = slots[index] + len(sums) // 2
        sums[node] = minima[node] = values[index]
        while node > 1:
            node //= 2
            sums[node] = sums[2 * node] + sums[2 * node + 1]
            minima[node] = min(minima[2 * node], minima[2 * node + 1])


@compiled
def _find_leaves(sums: Floats, shares: Floats) -> Ints:
    slots = np.empty(len(shares), np.int64)
    for index in range(len(shares)):
        node, rest = 1, shares[index] * sums[1]
        while node < len(sums) // 2:
            node *= 2
            if rest >= sums[node] and sums[node + 1] > 0:
                rest, node = rest - sums[node], node + 1
        slots[index] = node - len(sums) // 2
    return slots


class ErrorPriority(Variant):
    saved = ("errors", "largest")

    def __init__(self, learner: RelabellingLearner) -> None:
        super().__init__(learner)
        self.cleared()

    def cleared(self) -> None:
        nodes = 2 << (self.settings.max_transitions - 1).bit_length()
        self.sums, self.minima = np.zeros(nodes), np.full(nodes, np.inf)
        self._errors, self.largest = np.zeros(self.settings.max_transitions), 1.0

    @property
    def errors(self) -> Floats:
        """The latest |δ| of each slot that is in use."""
        return self._errors[: self.learner.replay.total]

    @errors.setter
    def errors(self, errors: Floats) -> None:
        self.set(np.arange(len(errors)), errors)

    def set(self, positions: Ints, errors: Floats) -> None:
        slots = positions % self.settings.max_transitions
        self._errors[slots] = errors
        _set_leaves(self.sums, self.minima, slots, (errors + _LEAST_ERROR) ** self.settings.priority_exponent)

    def stored(self, episode: Rows, positions: Ints) -> None:
        self.set(positions, np.full(len(positions), self.largest))

    def draw(self, count: int) -> Rows:
        settings, replay = self.settings, self.learner.replay
        slots = _find_leaves(self.sums, self.rng.random(count))
        done = min(1.0, self.learner.steps / max(1, settings.steps))
        exponent = settings.importance_exponent + done * (1 - settings.importance_exponent)
        weights = (self.minima[1] / self.sums[slots + len(self.sums) // 2]) ** exponent
        positions = replay.oldest + (slots - replay.oldest) % replay.capacity
        return {"position": positions, "weight": weights.astype(np.float32)}

    def fitted(self, rows: Rows, errors: Array) -> None:
        own = rows["position"] >= self.learner.replay.oldest  # neither a demonstration nor overwritten since
        sizes = np.abs(errors[own]).astype(np.float64)
        self.set(rows["position"][own], sizes)
        self.largest = float(sizes.max(initial=self.largest))

    def files(self) -> dict[Any, dict[str, Array]]:
        replay = self.learner.replay
        if self.settings.priority_dump is None or not len(replay):
            return {}
        positions = replay.newest(len(replay))
        episodes = replay.read("episode", positions)
        energies = [
            energy_gains(
                {name: replay.read(name, part) for name in ("achieved", "next_achieved")}, self.settings
            )
            for part in np.split(positions, np.flatnonzero(np.diff(episodes)) + 1)
        ]
        arrays = {
            "episode": episodes,
            "energy": np.concatenate(energies),
            "td_error": self._errors[positions % replay.capacity],
            "achieved_goal": replay.read("next_achieved", positions),
        }
        return {self.settings.priority_dump: arrays}
