"""The built-in arm beside things of a test's own, with MuJoCo as the judge of what touches."""

from pathlib import Path

import mujoco
import numpy as np

import raycmax.worlds.arm
from raycmax import ArmModel, Stuck
from raycmax.worlds.arms.cell import read_cell
from raycmax.worlds.arms.joints import resting

ARM, CELL = (Path(raycmax.worlds.arm.__file__).parent / name for name in ("arm.xml", "cell.xml"))
START, GOAL = np.array([[-1.0, 0.8, 0.9, 0.0, 0.5, 0.0], [1.0, 0.7, 1.0, 0.4, 0.6, 0.3]])
WALL = (0.65, 0.0, 0.3), (0.25, 0.02, 0.3)
"""A centre and half sides. It stands across the straight way."""


def cell_with(*boxes):
    cell = read_cell(ARM)
    for centre, halves in boxes:
        cell.spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, pos=centre, size=halves)
    return cell


def model_with(*boxes, **options):
    return ArmModel(cell_with(*boxes), **options)


class RealArm:
    """It moves up to what it touches. Unless it `stops`, such a move is not made at all."""

    def __init__(self, cell, stops=True):
        self.physics, self.stops = cell.spec.compile(), stops
        self.data = resting(self.physics, {})

    def is_free(self, state):
        self.data.qpos[:] = state
        mujoco.mj_kinematics(self.physics, self.data)
        mujoco.mj_collision(self.physics, self.data)
        return not self.data.ncon

    def move(self, state, control):
        for done in range(25):
            if not self.is_free(state + control * (done + 1) / 25):
                return state + control * done / 25 * self.stops, True
        return state + control, False

    def passes(self, states):
        return not any(self.move(*move)[1] for move in zip(states, np.diff(states, axis=0), strict=False))


def drive(agent, real, start=START, goal=GOAL, most=400, bumper=True, end=True):
    """One trip. Returns its states and its contacts, and leaves any cause of being stuck in `agent.cause`."""
    states, contacts = [start], 0
    for _ in range(most):
        try:
            if (control := agent.act(states[-1], goal)) is None:
                break
        except Stuck as cause:
            agent.cause = str(cause)
            break
        assert np.abs(control).max() <= agent.model.max_step
        reached, touched = real.move(states[-1], control)
        agent.observe(states[-1], control, None, reached, collided=touched if bumper else None)
        states, contacts = [*states, reached], contacts + touched
    if end:
        agent.end_repetition()
    return np.array(states), contacts


def length(states):
    return np.linalg.norm(np.diff(states, axis=0), axis=1).sum()
