"""Ends a search that has gone all the way round its goal, which an endless floor would never stop."""

from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from raycmax.common.arrays import Floats
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.model import Moves


class _Constants(NamedTuple):
    first: int = 1000
    """Expansions before the first look. The next comes after twice as many."""
    band: int = 2
    """In steps. So near the goal's enclosure, the later half of the search must have found nothing new."""
    most_cells: int = 4_000_000
    most_axes: int = 3


LOOKOUT = _Constants()


class Lookout:
    """For the searches of one decision, to a goal (G,) that is a place."""

    def __init__(self, goal: Floats) -> None:
        self.goal = goal
        self._window: Floats | None = None
        """(2, G) the corners of what searches keep to from then on."""
        self.begin()

    def begin(self) -> Self:
        """Another search."""
        self._rounds: list[Floats] = []
        self._count, self._due = 0, LOOKOUT.first if len(self.goal) <= LOOKOUT.most_axes else np.inf
        return self

    def confine(self, model: CheckedModel, moves: Moves) -> None:
        """Ways in that are only dear stay open."""
        if self._window is not None:
            places = model.achieved_goal(moves.states, len(self.goal))
            moves.costs[((places < self._window[0]) | (places > self._window[1])).any(axis=1)] = np.inf
        elif self._due < np.inf:
            self._rounds.append(moves.states.copy())
            self._count += len(moves.states)
            if self._count >= self._due:
                self._due, self._window = 2 * self._count, self._enclosure(model, moves)

    def _enclosure(self, model: CheckedModel, moves: Moves) -> Floats | None:
        axes, allowed = len(self.goal), moves.costs < np.inf
        places = model.achieved_goal(np.concatenate(self._rounds), axes)
        starts = model.achieved_goal(moves.states, axes)[np.nonzero(allowed)[0]]
        steps = np.abs(model.achieved_goal(moves.next_states[allowed], axes) - starts).max(axis=0, initial=0)
        if not steps.all():
            return None
        cells = np.round((places - self.goal) / steps + 1e-6).astype(np.int64)
        low, high = cells.min(axis=0), cells.max(axis=0)
        if (low >= 0).any() or (high <= 0).any() or np.prod(high - low + 3.0) > LOOKOUT.most_cells:
            return None
        cells, goal = cells - low + 1, tuple(1 - low)
        unseen, around = np.ones(high - low + 3, bool), np.ones((3,) * axes, bool)
        unseen[tuple(cells.T)], unseen[goal] = False, True
        parts = ndimage.label(unseen, around)[0]
        if parts[goal] == parts.flat[0]:
            return None
        inside = ndimage.binary_dilation(parts == parts[goal], around, LOOKOUT.band)
        if inside[tuple(cells[len(cells) // 2 :].T)].any():
            return None
        return np.array([places.min(axis=0), places.max(axis=0)])
