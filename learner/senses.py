"""What an agent's sensors have seen. It may be told before any state has shown the model's units."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from raycmax.common.arrays import Floats
from raycmax.common.errors import InputError, ModelError
from raycmax.planner.experience.sensed import Geometry, Sensed
from raycmax.planner.model.arm.arm import arm_of
from raycmax.planner.model.checked_model import CheckedModel, as_points
from raycmax.planner.model.members import Members, called
from raycmax.planner.model.raster import Raster
from raycmax.planner.model.trials import measure_body

_LATTICE_BLUR = 0.15
"""In steps. Among integer states, readings this near each other name the same cell."""
_ARM_MOVE, _ARM_SKIN = 0.1, 0.005
"""In metres: a typical move of an arm's tip, and how near to the arm a point is taken to be of the arm."""


class Senses:
    def __init__(self, model: Any, clearance: float | None) -> None:
        self.raw_model, self._clearance = model, clearance
        self.sensed: Sensed | None = None
        """None until a first point has shown the workspace's axes."""
        self._surroundings: tuple[CheckedModel, Floats] | None = None

    @property
    def points(self) -> Floats:
        return np.empty((0, 2)) if self.sensed is None else self.sensed.points

    def settle(self, model: CheckedModel, origin: Floats) -> None:
        """Bin the points anew, for a model that has been measured or replaced."""
        self.raw_model, self._surroundings = model.raw, (model, origin)
        if self.sensed:
            self.restore(self.sensed.points)
        else:
            self.sensed = None

    def restore(self, points: Floats) -> None:
        """Hold exactly these (N, W). None is dropped, since the log would go on listing it."""
        geometry = self._geometry(points.shape[1])
        self.sensed = Sensed(geometry, geometry.index(points))
        self.sensed.warm_up()

    def changes(self, blocked: ArrayLike | None, free: ArrayLike | None) -> tuple[Floats, Floats]:
        """As `Sensed.changes`, from a user's arguments."""
        axes, given = self.sensed.geometry.axes if self.sensed is not None else None, {}
        for name, values in (("blocked", blocked), ("free", free)):
            if values is not None and not (hasattr(values, "__len__") and not len(values)):  # type: ignore[arg-type]
                given[name] = as_points(values, name, 2, axes).astype(np.float64)
                axes = given[name].shape[1]
        none = np.empty((0, axes or 2))
        if not given:
            return none, none
        if self.sensed is None:
            self.restore(none)
        assert self.sensed is not None
        return self.sensed.changes(given.get("blocked", none), given.get("free", none))

    def replay(self, blocked: ArrayLike, freed: ArrayLike) -> tuple[Floats, Floats]:
        """What `changes` once gave, from a log. As a reading, it could free more."""
        added, removed = np.array(blocked, np.float64), np.array(freed, np.float64)
        some = added if len(added) else removed
        axes = some.shape[-1] or 2
        self.changes(some.reshape(-1, axes)[:1], None)  # checks the axes
        return added.reshape(-1, axes), removed.reshape(-1, axes)

    def apply(self, blocked: Floats, freed: Floats) -> None:
        """What `changes` has given."""
        assert self.sensed is not None
        self.sensed = self.sensed.after(blocked, freed)

    def within(self, centre: Floats | None, steps: float) -> Floats:
        """(N, W) the blocked points within so many steps of a state, or all."""
        points = self.points
        if centre is None or not (len(points) and self._surroundings):
            return points
        gaps = np.abs(points - Geometry(points.shape[1]).places(self._surroundings[0], centre)).sum(axis=1)
        return np.asarray(points[gaps <= (steps + 0.5) * self.move_length(points.shape[1])])

    def on_arm(self, state: Floats) -> Floats:
        """(N, 3) the blocked points where an arm now is. A camera sees the arm too."""
        if not (self.sensed and self._surroundings and (arm := self._surroundings[0].arm)):
            return np.empty((0, 3))
        return np.asarray(self.points[arm.touches(state, self.points, _ARM_SKIN)])

    def radius(self, move: float) -> float:
        """The robot's, as far as anything tells, given a typical move's length."""
        members = Members.of(self.raw_model)
        if callable(members.raster) and members.crosses:
            return max(float(called(self.raw_model, "raster").radius), move / 2)
        return self._clearance or move / 2

    def _geometry(self, axes: int) -> Geometry:
        members = Members.of(self.raw_model)
        if arm_of(self.raw_model):
            if axes != 3:
                raise InputError(f"sensed points for an arm must have shape (N, 3), not (N, {axes})")
            return Geometry(axes, clearance=_ARM_MOVE / 2)
        if callable(members.raster) and members.crosses:
            if not isinstance(raster := called(self.raw_model, "raster"), Raster):
                raise ModelError(f"model.raster must return a Raster, not {raster!r:.80}")
            if axes != 2:
                raise InputError(f"sensed points on a map must have shape (N, 2), not (N, {axes})")
            return Geometry(axes, raster, raster.radius + raster.cell_size / math.sqrt(2))
        if self._surroundings is None:
            return Geometry(axes, clearance=self._clearance or Geometry.clearance)
        step, model = self.move_length(axes), self._surroundings[0]
        clearance = self._clearance or step / 2
        if model.space.integer and not model.members.workspace:
            return Geometry(axes, None, clearance, _LATTICE_BLUR * min(step / clearance, 2))
        return Geometry(axes, clearance=clearance)

    def move_length(self, axes: int) -> float:
        """The length of a move in the workspace: a typical one, or among integers the shortest."""
        assert self._surroundings
        model, origin = self._surroundings
        if model.arm:
            return _ARM_MOVE
        if model.bounds:  # from rest, the first moves are tiny
            body = measure_body(model, origin)
            ends = Geometry(axes).places(model, origin + np.diag(body.units)[body.places])
            if length := np.linalg.norm(ends - Geometry(axes).places(model, origin), axis=1).max(initial=0):
                return float(length)
        next_states, costs = model.successors(origin[None])
        places = Geometry(axes).places(model, np.concatenate([origin[None], next_states[costs < np.inf]]))
        lengths = np.linalg.norm(places - places[0], axis=1)
        if not len(lengths := lengths[lengths > 1e-6 * lengths.max()]):
            return float(model.space.scales[:axes].min())
        return float(np.quantile(lengths, 0 if model.space.integer else 0.5, method="lower"))
