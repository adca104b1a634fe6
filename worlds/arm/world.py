"""The `arm` world: from a bin to a shelf, or a task in the user's own cell."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.errors import InputError
from raycmax.common.extras import import_mujoco
from raycmax.planner.model.arm.balls import NO_BALLS
from raycmax.planner.model.arm.reaching import reach
from raycmax.worlds.arm.env import ArmEnv
from raycmax.worlds.arms.cell import Cell, read_cell
from raycmax.worlds.arms.joints import last_body
from raycmax.worlds.arms.model import ArmModel
from raycmax.worlds.arms.queries import requested
from raycmax.worlds.options import ArmOptions
from raycmax.worlds.problem import Problem
from raycmax.worlds.seeds import generator

_OWN = Path(__file__).parent
_PLACES = np.array([[[0.33, -0.57, 0.1], [0.47, -0.43, 0.16]], [[0.2, 0.66, 0.38], [0.4, 0.72, 0.48]]])
"""The corners of where the tip starts in the bin, and of where it ends in the shelf."""
_READY = np.array([0.0, 0.5, 1.2, 0.0, 0.8, 0.0])
_TOLERANCE, _ROOM, _DRAWS = 0.005, 0.04, 500
"""At its start and its goal, the arm is most of so many metres from everything."""
_SIDES = (0.02, 0.05, 0.08), (0.05, 0.15, 0.25)
"""The least and the most half sides of a hidden object, in any order."""


def make_arm(seed: int, **options: Any) -> Problem:
    """The instance that `seed` draws; `ArmOptions` describes the options."""
    chosen, rng = ArmOptions.parse(options), generator(seed, "arm")
    scene = chosen.scene or (None if chosen.robot else _OWN / "cell.xml")
    cell = read_cell(chosen.robot or _OWN / "arm.xml", chosen.srdf, scene)
    tip = chosen.tip or (last_body(cell.spec.compile()).name if chosen.robot else "tip")
    model = ArmModel(cell, tip, chosen.joints or None, goal_tolerance=_TOLERANCE)
    if chosen.request:
        start, end = requested(model, chosen.request)
    else:
        start, end = _drawn_task(
            model, rng, own=not (chosen.robot or chosen.scene or chosen.tip or chosen.joints)
        )
    for _ in range(chosen.hidden):
        cell = _with_object(cell, model, start, end, rng)
    truth = _miscalibrated(cell, model, end, chosen.calibration, generator(seed, "calibration"))
    env = ArmEnv(truth, model, chosen.load, start, model.workspace(end[None])[0])
    return Problem(env, model, settings={"repetitions": 5, "max_steps": 1000})


def _room(model: ArmModel, states: Floats) -> Floats:
    return np.minimum(model.arm.gaps(states, states, NO_BALLS, _ROOM), _ROOM)


def _drawn_task(model: ArmModel, rng: np.random.Generator, own: bool) -> Floats:
    """(2, J) the start, and a state at the goal."""
    low, high = model.limits.clip(-np.pi, np.pi)
    drawn = (low + high) / 2 + (high - low) * rng.uniform(-0.35, 0.35, (_DRAWS, 2, len(low)))
    enough = max(_room(model, drawn[:, 0]).max() * 0.75, 1e-9)
    for ends in drawn:
        for end, place in zip(
            ends, rng.uniform(_PLACES[:, 0], _PLACES[:, 1], (2, 3))[: 2 * own], strict=False
        ):
            facing = np.append(np.arctan2(place[1], place[0]), _READY[1:])
            end[:] = reach(model.arm, facing[None], place, lambda frames: np.zeros((len(frames), 3)))[0]
        tips = model.workspace(ends)
        if (
            _room(model, ends).min() >= enough
            and np.linalg.norm(tips[0] - tips[1]) > np.linalg.norm(tips, axis=1).mean() / 2
        ):
            return np.asarray(ends)
    fault = model.arm.fault(ends[0])
    raise InputError(
        f"no start and goal with room round them were found{f' ({fault})' * bool(fault)}; give a request"
    )


def _miscalibrated(cell: Cell, model: ArmModel, end: Floats, metres: float, rng: np.random.Generator) -> Cell:
    """Each link that has a joint is shifted and turned a little, which takes the tip so far off at the
    goal."""
    mujoco, errors = import_mujoco("arm"), rng.standard_normal((len(model.joints), 2, 3)) * [[0.3], [1.0]]

    def bent(size: float) -> Cell:
        spec = cell.spec.copy()
        for joint, (shift, turn) in zip(model.joints, size * errors, strict=True):
            body = spec.joint(joint).parent
            body.pos, turned = body.pos + shift, body.quat.copy()
            mujoco.mju_quatIntegrate(turned, turn, 1.0)
            body.quat = turned
        return replace(cell, spec=spec)

    moved = ArmModel(bent(0.01), model.tip, model.joints).workspace(end[None]) - model.workspace(end[None])
    return bent(0.01 * metres / float(np.linalg.norm(moved)))


def _with_object(cell: Cell, model: ArmModel, start: Floats, end: Floats, rng: np.random.Generator) -> Cell:
    """A box where the tip would pass on the straight way."""
    ends = np.array([start, end])
    room = 0.75 * _room(ArmModel(cell, model.tip, model.joints), ends)
    for draw in range(_DRAWS // 10):
        spec, yaw = cell.spec.copy(), rng.uniform(0, np.pi)
        place = model.workspace((start + rng.uniform(0.3, 0.7) * (end - start))[None])[0]
        halves = rng.permutation(rng.uniform(*_SIDES)) * 0.95**draw
        box, turn = import_mujoco("arm").mjtGeom.mjGEOM_BOX, [np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]
        spec.worldbody.add_geom(type=box, pos=place, size=halves, quat=turn)
        cluttered = replace(cell, spec=spec)
        if (_room(ArmModel(cluttered, model.tip, model.joints), ends) >= room).all():
            return cluttered
    raise InputError("there is no room for a hidden object between the start and the goal; set hidden to 0")
