"""The real side of the `arm` world: position servos on MuJoCo's dynamics, which stop at a contact."""

from itertools import combinations
from typing import Any

import gymnasium
import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.extras import import_mujoco
from raycmax.planner.model.adapters.mujoco_simulator import require_sound
from raycmax.planner.model.arm.arm import Arm
from raycmax.worlds.arms.cell import Cell
from raycmax.worlds.arms.joints import drives_of, resting
from raycmax.worlds.arms.model import ArmModel
from raycmax.worlds.goal_env import Observation, checked_control, goal_observation, real_goal_space

_TICK, _MOVING, _SETTLING = 0.005, 40, 80
"""Seconds, and so many of them for each part of a step."""
_STIFFNESS, _ROTOR = 1200.0, 0.5
"""A servo's N·m a radian, and its own inertia. 4 kg at arm's length sag by 0.03. A slide is ten times as
stiff."""
_CLOSE = 4.0
"""The gain from which two links are always near each other."""
_IDLING = 0.001


def _simulation(truth: Cell, arm: Arm, tip: str, load: float) -> Any:
    """Each servo is a damped spring. The arm's own weight is compensated, and the load's is not."""
    mujoco, spec = import_mujoco("arm"), truth.spec.copy()
    for body in spec.bodies:
        body.gravcomp = 1
    holder, place = (
        (spec.body(tip), np.zeros(3)) if tip in truth.links else (spec.site(tip).parent, spec.site(tip).pos)
    )
    holder.add_body(
        name="the load",
        pos=place,
        ipos=np.zeros(3),
        mass=load,
        inertia=np.full(3, load / 1000),
        explicitinertial=True,
    )
    for joint in spec.joints:
        joint.armature = _ROTOR
    watched = {
        frozenset(arm.part_names[part] for part in pair) for pair in arm.pairs[arm.watches["gain"] < _CLOSE]
    }
    for pair in combinations(truth.links, 2):
        if frozenset(pair) not in watched:  # a calibration error does not make neighbours rub
            spec.add_exclude(bodyname1=pair[0], bodyname2=pair[1])
    spec.option.timestep, spec.option.integrator = _TICK, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    physics = spec.compile()
    physics.jnt_stiffness[:] = _STIFFNESS * np.where(
        physics.jnt_type == int(mujoco.mjtJoint.mjJNT_SLIDE), 10, 1
    )
    physics.dof_damping[:] = 2 * np.sqrt(physics.jnt_stiffness * physics.dof_M0)
    return physics


class ArmEnv(gymnasium.Env[Any, Any]):
    """A control aims the servos from where the joints are, and a step costs its length.

    A state ends with the tip's position as it is measured. A trip ends when that is at the goal.
    """

    def __init__(self, truth: Cell, model: ArmModel, load: float, start: Floats, goal: Floats) -> None:
        assert model.tip
        positions = {**truth.positions, **dict(zip(model.joints, start.tolist(), strict=True))}
        self.physics = physics = _simulation(truth, model.arm, model.tip, load)
        self.data, self.goal, self._model = resting(physics, positions), goal, model
        self._chosen = [physics.joint(name).id for name in model.joints]
        self._drives, self._start = drives_of(physics), self.data.qpos.copy()
        self.action_space = gymnasium.spaces.Box(*model.control_bounds, dtype=np.float64)
        self.observation_space = real_goal_space(len(start) + 3, 3)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        import_mujoco("arm").mj_resetData(self.physics, self.data)
        self._hold(self._start)
        return self._observe(), {}

    def _hold(self, positions: Floats) -> None:
        """At rest, with the servos bearing the load."""
        physics, data = self.physics, self.data
        data.qpos[:], data.qvel[:] = positions, 0
        import_mujoco("arm").mj_forward(physics, data)
        physics.qpos_spring[:] = positions + (data.qfrc_bias - data.qfrc_gravcomp) / physics.jnt_stiffness

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        mujoco, physics, data = import_mujoco("arm"), self.physics, self.data
        before, target, touched = data.qpos.copy(), self._start.copy(), False
        target[self._chosen] = before[self._chosen] + checked_control(self, "arm", action)
        target = np.array([drive.offset + drive.gear * target[drive.leader] for drive in self._drives])
        aimed = physics.qpos_spring.copy()
        for tick in range(1, _MOVING + _SETTLING + 1):
            free = data.qpos.copy()
            physics.qpos_spring[:] = aimed + (target - aimed) * min(tick / _MOVING, 1)
            mujoco.mj_step(physics, data)
            mujoco.mj_kinematics(physics, data)
            mujoco.mj_collision(physics, data)
            if touched := bool(data.ncon):
                self._hold(free)
                break
        require_sound(data)
        seen = self._observe()
        arrived = bool(self._model.is_goal(seen["observation"][None], self.goal[None])[0])
        cost = max(float(np.linalg.norm((data.qpos - before)[self._chosen])), _IDLING)
        return seen, -cost, arrived, False, {"is_success": arrived, "collision": touched}

    def _observe(self) -> Observation:
        import_mujoco("arm").mj_kinematics(self.physics, self.data)
        tip = self.data.body("the load").xpos
        return goal_observation(np.append(self.data.qpos[self._chosen], tip), self.goal, tip)
