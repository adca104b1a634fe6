"""An arm turns from one side to the other. Its model lacks a wall in between, which it learns by touch."""

import tempfile
from importlib.resources import files
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import raycmax

Floats = NDArray[np.float64]

ROBOT = str(files("raycmax.worlds.arm") / "arm.xml")  # or your own URDF
WALL = """
world:
  collision_objects:
    - id: wall
      primitives: [{type: box, dimensions: [0.5, 0.04, 0.6]}]
      primitive_poses: [{position: [0.65, 0, 0.3], orientation: [0, 0, 0, 1]}]
"""
START, GOAL = np.array([[-1.0, 0.8, 0.9, 0.0, 0.5, 0.0], [1.0, 0.7, 1.0, 0.4, 0.6, 0.3]])


def move(real: raycmax.ArmModel, joints: Floats, control: Floats) -> tuple[Floats, bool]:
    """Stands in for the robot, which stops where it touches something."""
    passed = np.linspace(joints, joints + control, 11)
    blocked = real.step(passed[:-1], np.diff(passed, axis=0))[1] == np.inf
    return (passed[blocked.argmax()], True) if blocked.any() else (passed[-1], False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (scene := Path(folder) / "scene.yaml").write_text(WALL)
        real = raycmax.ArmModel.from_file(ROBOT, scene=scene)

    with raycmax.Agent(raycmax.ArmModel.from_file(ROBOT)) as agent:
        for _ in range(3):
            joints = START
            while (control := agent.act(joints, GOAL)) is not None:
                reached, touched = move(real, joints, control)
                agent.observe(joints, control, None, reached, collided=touched)
                joints = reached
            trip = agent.end_repetition()
            print(f"{trip.outcome}: {trip.cost:.2f} rad, {trip.collisions} contacts")
        print(f"The route takes {agent.route(START, GOAL).joint_trajectory().times[-1]:.1f} s.")
