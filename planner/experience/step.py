"""One real step, next to what the model predicted for it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints

Outcome = Literal["goal", "step-limit", "stuck", "terminated", "aborted"]
"""How a repetition ended."""
STALLED = 0.25
"""A move that makes less than this share of its length has been stopped."""
EVENTS = ("terminated", "arrived", "fell", "contact", "bumped", "misplaced")


@dataclass(frozen=True)
class Step:
    """States are (D,). Where they repeat, they are the model's, with sensor jitter taken out."""

    state: Floats
    action: int
    cost: float
    cost_measured: bool
    """If not, it is the model's."""
    next_state: Floats
    goal: Floats | None
    """None in a log that is replayed before any goal was given."""
    fell: bool
    """The world ended the repetition away from the goal."""
    predicted: Floats
    predicted_cost: float
    """inf where the model forbids the action."""
    resembles: Bools
    """(A + 1,) the actions for which the model predicts this very outcome; the last is standing still,
    which is also what a forbidden one is taken to do."""
    misplaced: bool
    """The robot is not where the model said: the papers' incorrect pair."""
    blocked: bool
    """The model predicted a move, and the robot stayed where it was."""
    measured: Floats
    """(2, D) the state and the next state as the sensors gave them."""
    drift: Floats
    """The mean of the model's moves from `state`."""
    reach: Floats
    """The longest of them along each axis."""
    terminated: bool = False
    arrived: bool = False
    contact: bool = False
    """A bumper's word, or else whether a predicted move was not made."""
    bumped: bool = False
    """That was a bumper's word."""
    succeeded: bool | None = None
    """The world's own verdict on `next_state`."""
    robot: int = 0
    """0 for this one. A fleet numbers the others."""
    trip: int = 0
    index: int = 0
    """Each robot counts its own trips from 0, and its steps from 1."""
    follows: bool = False
    """It starts where that robot's previous step of this repetition ended."""
    control: Floats | None = None
    """(U,) for a model of continuous controls. `action` is then 0."""
    expected_move: Floats | None = None
    """Likewise: the move that the belief expected at the time."""
    jolted: bool = False
    """Likewise: it was so far from that, that something must have struck the robot."""

    @property
    def discrepancy(self) -> bool:
        """The next state or the cost is not the model's."""
        return not self.resembles[self.action]

    @property
    def bumped_on_the_way(self) -> bool:
        """Only the bumper tells that something is there. Docking may touch."""
        return self.bumped and not (self.blocked or self.arrived or self.fell)


def logged_step(axes: int, goal_axes: int, controls: int = 0) -> np.dtype[np.void]:
    """A row of the log. docs/runs.md describes the columns, which are part of the checkpoint format."""
    numbers = [(name, "i8") for name in ("number", "robot", "trip", "index", "previous", "action")]
    points = [(name, "f8", (axes,)) for name in ("state", "next_state", "model_move", "drift", "reach")]
    flags = [(name, "?") for name in ("cost_measured", *EVENTS)]
    others = [
        ("matched", "f8", (2, axes)),
        ("goal", "f8", (goal_axes,)),
        ("cost", "f8"),
        ("model_cost", "f8"),
    ]
    others += [("control", "f8", (controls,)), ("expected_move", "f8", (axes,)), ("jolted", "?")] * bool(
        controls
    )
    return np.dtype([*numbers, *points, *others, *flags, ("verdict", "i1")], align=True)


def shared_columns(axes: int, controls: int = 0) -> list[tuple[str, Any]]:
    """Those that other robots have use for: all but the goal."""
    logged = logged_step(axes, 0, controls)
    return [(name, logged[name]) for name in logged.names or () if name != "goal"]


def links(rows: Array) -> Ints:
    """(N,) for each of these rows of a log, the place among them of the step that it continues, or -1."""
    numbers = rows["number"].copy()
    places = np.searchsorted(numbers, rows["previous"]).clip(max=max(0, len(rows) - 1))
    return np.where((numbers[places] == rows["previous"]) & (rows["previous"] > 0), places, -1)


def own_steps(rows: Array) -> Array:
    """Of these rows of a log, those that no other robot made."""
    return rows[rows["robot"] == 0] if rows["robot"].any() else rows
