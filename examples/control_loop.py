"""One's own control loop, on a ROS map and with noisy poses. A door that the map shows open is shut.

To drive a real robot, replace `SimulatedBase` with your localisation and your controller.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import raycmax

Pose = NDArray[np.float64]

MAP = Path(__file__).with_name("office.yaml")
DOCK, DESK = np.array([0.375, 0.625]), np.array([3.625, 0.625])
"""Metres in the map's frame."""


class SimulatedBase:
    def __init__(self) -> None:
        self.position, self.rng = DOCK, np.random.default_rng(0)

    def pose(self) -> Pose:
        return np.asarray(self.position + self.rng.normal(0, 0.03, 2))

    def drive_to(self, waypoint: Pose) -> None:
        in_the_shut_door = 2.0 < waypoint[0] < 2.25 and waypoint[1] < 1.0
        if not in_the_shut_door:
            self.position = waypoint


def main() -> None:
    model, base = raycmax.GridModel.from_file(MAP), SimulatedBase()
    with raycmax.Agent(model, values="table") as agent:
        for goal in [DESK, DOCK] * 4:
            pose = base.pose()
            while (action := agent.act(pose, goal)) is not None:
                waypoints, _ = model.successors(model.snap(pose[None]))
                base.drive_to(waypoints[0, action])
                previous, pose = pose, base.pose()
                agent.observe(previous, action, None, pose)  # None: the move cost what the model says
            trip = agent.end_repetition()
            print(f"{trip.cost:.2f} m, {trip.discrepancies} surprises")
        for wrong in agent.discrepancies():
            print(f"blocked from {wrong.state.tolist()} to {wrong.predicted.tolist()}")


if __name__ == "__main__":
    main()
