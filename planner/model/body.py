"""What a model of continuous controls shows of its robot: where it is, how it rests, and how it stops.

D is the state's axes, U the controls and W the axes of the place.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.space import Space


@dataclass(frozen=True, eq=False)
class Body:
    space: Space
    """With the periods that were found, and the typical move along each axis as its `scales`."""
    spans: Floats
    """(D,) how far each axis gets from `rest`."""
    rest: Floats
    trim: Floats
    """The state (D,) and the command (U,) under which the least happens."""
    places: Ints
    """(W,) the axes along which a robot at rest can be shifted, and whose values no other move depends on."""
    inner: Ints
    """The axes that its moves do depend on, such as speeds. The rest only keep count, of laps or time."""
    looked_up: Ints
    """Those of the rest that the model finds anew from the place, so that they need no correction."""
    pushed: Ints
    """Those that mostly lie still whatever the robot does, such as a block's. They err only when they are
    moved."""
    heading: int = -1
    turned: tuple[tuple[int, int], ...] = ()
    """The pairs of axes that turn with the heading. Errors are learned in the robot's own frame."""
    speeds: tuple[float, ...] = (1.0,)
    """The longest step that it can make after each number of steps from rest, in typical moves."""
    forbids: bool = False
    """The model shows walls by forbidding a robot at rest to be in them."""
    slowest: float = 0.0
    """Its step at `rest`, which is not 0 for a robot that cannot stop."""
    brake: Floats = field(default_factory=lambda: np.empty(0))
    """(D, U) from a move in its own frame to the change of command that takes that away."""
    steering: Floats = field(default_factory=lambda: np.empty(0))
    """(3, U) the unit command that turns it without braking; and as first entries, its turn at rest and for
    each typical move of speed. Zeros without a heading."""
    regulator: Floats | None = None
    """(D, U) for a robot without a heading, from how far its inner axes are off to the change that mends
    that."""
    attitude: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """Its inner axes that are no velocities of the place, such as a tilt."""
    settling: float = 0.0
    """The steps that the slowest of those takes to fade to a third."""
    mirror: Floats | None = None
    """(U + D,) the signs by which commands and moves change if left and right are swapped, where that can be
    done."""
    limits: Floats = field(default_factory=lambda: np.empty(0))
    """(2, D) where a robot at rest is on the edge of what is valid or can be reached, as at a speed of 0."""

    @property
    def units(self) -> Floats:
        return self.space.scales

    @property
    def unit(self) -> float:
        """The typical move of the place, whose axes share it."""
        return float(self.units[self.places[0]]) if len(self.places) else 1.0

    @cached_property
    def own(self) -> Bools:
        """(D,) the axes that do not only keep count."""
        return np.isin(np.arange(self.space.axes), [*self.places, *self.inner, *self.pushed, self.heading])

    def speed(self, moves: Floats) -> Floats:
        """(..., D) in typical moves -> (...) the length of the place's part."""
        return np.asarray(np.sqrt(np.square(moves[..., self.places]).sum(axis=-1)))

    @cached_property
    def acceleration(self) -> float:
        """The most that its speed gains in a step."""
        return max(float(np.diff(self.speeds, prepend=0).max()), 1e-9)

    def stopping_steps(self, speed: float) -> int:
        """Roughly: it takes about as long to lose a speed as to gain most of it."""
        wanted = 0.8 * speed
        return int(np.searchsorted(self.speeds, wanted) * max(1.0, wanted / max(self.speeds[-1], 1e-9)))

    def at_rest(self, states: Floats) -> Floats:
        """(..., D) -> (..., D) in the same places, and facing the same ways."""
        stills = states.copy()
        stills[..., self.inner] = self.rest[self.inner]
        return stills

    def coast(self, model: CheckedModel, states: Floats) -> tuple[Floats, Floats]:
        """(B, D) -> the model's next states and costs under the trim."""
        assert model.bounds
        return model.step(states, model.bounds.controls(np.tile(self.trim, (len(states), 1))))

    def admits(self, model: CheckedModel, states: Floats) -> Bools:
        """(..., D) -> (...) which are valid. A model without `is_valid` may have walls in its costs."""
        if model.tests_validity or not self.forbids:
            return model.is_valid(states)
        costs = self.coast(model, states.reshape(-1, states.shape[-1]))[1]
        return np.asarray(costs < np.inf).reshape(states.shape[:-1])

    def drifts(self, model: CheckedModel, states: Floats) -> Floats:
        """(B, D) -> (B, D) the moves of `coast`. A forbidden one is none."""
        reached, costs = self.coast(model, states)
        return np.where((costs < np.inf)[:, None], self.space.difference(reached, states), 0)

    def in_own_frame(self, states: Floats, moves: Floats) -> Floats:
        """(N, D) twice, in the state's units -> (N, D) in typical moves."""
        return turn_pairs(moves, self.turned, -states[:, self.heading]) / self.units


def turn_pairs(vectors: Floats, pairs: tuple[tuple[int, int], ...], angles: Floats | float) -> Floats:
    turned, cosine, sine = vectors.copy(), np.cos(angles), np.sin(angles)
    for first, second in pairs:
        turned[:, first] = cosine * vectors[:, first] - sine * vectors[:, second]
        turned[:, second] = sine * vectors[:, first] + cosine * vectors[:, second]
    return turned
