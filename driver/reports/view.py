"""Which axes of a run's positions are drawn, and what they are called."""

from dataclasses import dataclass

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.driver.reports.logged_run import OBSERVED, START, LoggedRun

TIME = -1
"""In place of an axis: the step's number within its repetition."""


@dataclass(frozen=True)
class View:
    """A plane through the run's positions."""

    run: LoggedRun
    across: int
    up: int
    title: str = ""

    @property
    def plane(self) -> list[int]:
        return [self.across, self.up]

    def points(self) -> Floats:
        """(P, 2) all that a picture of the run should hold, with NaN along a goal's open axes."""
        bodies = self.bodies()
        parts = self.positions(), self.goals(), np.empty(0) if bodies is None else bodies
        return np.vstack([part.reshape(-1, 2) for part in parts])

    def goals(self) -> Floats:
        """(N, 2), like `run.goal_places`."""
        goals = self.run.goal_places[:, self.plane]
        goals[:, 0] *= np.nan if self.across == TIME else 1
        return goals

    def bodies(self) -> Floats | None:
        """(N, 2, P, 2), like `run.bodies`, if they extend along the axes in view."""
        bodies = self.run.bodies
        return bodies[..., self.plane] if self.across >= 0 and max(self.plane) < bodies.shape[3] else None

    def sensed(self) -> Floats:
        """(M, 2) likewise."""
        points = self.run.sensed
        return (
            points[:, self.plane]
            if self.across >= 0 and max(self.plane) < points.shape[1]
            else np.empty((0, 2))
        )

    def positions(self) -> Floats:
        """(N, 3, 2), like `run.positions`."""
        positions = self.run.positions[:, :, self.plane]
        if self.across == TIME:
            repetitions = self.run.repetition_of
            step = np.arange(len(repetitions)) - np.searchsorted(repetitions, repetitions)
            positions[:, :, 0] = step[:, None] + np.array([0, 1, 1])
        return positions

    def name(self, axis: int) -> str:
        if axis == TIME:
            return "step of the repetition"
        if axis < len(self.run.scenery.axes):
            return self.run.scenery.axes[axis]
        if not self.run.in_workspace:
            return self.run.state_name(axis)
        return "xyz"[axis] if self.run.positions.shape[2] <= 3 else f"workspace[{axis}]"

    @property
    def shows_map(self) -> bool:
        return self.run.scenery.free is not None and (self.across, self.up) == (0, 1)

    @property
    def boxes(self) -> Floats:
        """(N, 2, K), or none if they do not extend along the axes in view."""
        boxes = np.asarray(self.run.scenery.boxes, float)
        return boxes if boxes.size and max(self.across, self.up) < boxes.shape[2] else np.empty((0, 2, 0))

    @property
    def to_scale(self) -> bool:
        """Both axes are lengths. Those of a bare state may have any units."""
        return self.across != TIME and (self.shows_map or self.run.in_workspace or len(self.boxes) > 0)


def views_of(run: LoggedRun) -> list[View]:
    """One view, or two of a space. The run has at least one step."""
    axes, boxes = run.positions.shape[2], np.asarray(run.scenery.boxes)
    if axes == 1:
        return [View(run, TIME, 0)]
    box_axes = boxes.shape[2] if boxes.size else 0
    if axes >= 3 and (box_axes == 3 or (axes == 3 and run.in_workspace)):
        longer = int(np.ptp(run.positions[:, :, :2], axis=(0, 1)).argmax())
        return [View(run, longer, 2, "from the side"), View(run, 0, 1, "from above")]
    if axes == 2 or box_axes == 2 or run.scenery.free is not None:
        return [View(run, 0, 1)]
    # Under continuous controls, speeds and angles range further than the place, whose axes the agent knows.
    if run.actions.ndim > 1 and set(plane := run.picture.plane.tolist()) <= set(range(axes)):
        return [View(run, int(plane[0]), int(plane[1]))]
    across, up = sorted(np.argsort(-_widths_in_steps(run.positions), kind="stable")[:2].tolist())
    return [View(run, across, up)]


def _widths_in_steps(positions: Floats) -> Floats:
    """(K,) how far the robot ranged along each axis, in that axis's typical step, so in no unit."""
    moves = np.abs(positions[:, OBSERVED] - positions[:, START]).T
    typical = [np.median(along[along > 0]) if along.any() else np.inf for along in moves]
    return np.asarray(np.ptp(positions[:, [START, OBSERVED]], axis=(0, 1)) / typical)
