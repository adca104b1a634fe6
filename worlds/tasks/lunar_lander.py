"""Gymnasium's continuous LunarLander in wind. The model is a rigid body in still air."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from raycmax.common.arrays import Bools, Floats
from raycmax.worlds.problem import Problem
from raycmax.worlds.tasks.controls import Env, make_from

SECONDS, GRAVITY, MAIN, SIDE, SIDE_SPIN = 0.02, 10.0, 17.5, 2.4, 5.0
"""The engines' accelerations at full power, in metres or radians a second squared."""
HALF_SCREEN, HALF_PAD, STEEPEST_HILL = 10.0, 2.0, 0.55
FOOT, HULL, LEG_TRAVEL = 0.85, 0.57, 0.27
"""Metres from the middle to a foot and to the hull's corner, and from the hull down to the feet."""
HARD, MOST_TILT, USUAL_SPEED = 1.2, 0.8, 6.0
TOUCHDOWN = np.array([0.8, 0.06, 0.5, 0.7, 0.07, 0.4])
"""How far each axis may be from rest at the goal. With the engines off, the legs bear little more."""
GOAL = (0.0, -0.04)
UNITS = np.array([10, 20 / 3, 5, 7.5, 1, 2.5])
"""Gymnasium's observation -> metres, seconds and radians."""
TIME_LIMIT, AT_REST = 1000, 100


class Lander:
    """A state is (x, y, vx, vy, angle, angular speed), with 0 at rest on the middle of the pad.

    A control is the main engine's, which is off up to 0, and the side engines', off within ±0.5.
    """

    control_bounds = np.full(2, -1.0), np.full(2, 1.0)

    def step(self, states: Floats, controls: Floats) -> tuple[Floats, Floats]:
        x, y, vx, vy, angle, spin = states.T
        main = SECONDS * MAIN / 2 * (controls[:, 0] + 1) * (controls[:, 0] > 0)
        side = SECONDS * controls[:, 1] * (np.abs(controls[:, 1]) > 0.5)
        cosine, sine = np.cos(angle), np.sin(angle)
        vx, spin = vx - main * sine + SIDE * side * cosine, spin - SIDE_SPIN * side
        vy = vy + main * cosine + SIDE * side * sine - SECONDS * GRAVITY
        flying = (y > 0) | (vy > 0) | (states[:, 3] < -HARD)
        vx, vy, spin = np.where(flying, vx, 0.95 * vx), vy * flying, np.where(flying, spin, -4 * angle)
        reached = x + SECONDS * vx, y + SECONDS * vy, vx, vy, angle + SECONDS * spin, spin
        return np.array(reached).T.copy(), np.ones(len(states))

    def is_valid(self, states: Floats) -> Bools:
        """Beside the pad, the ground is taken to rise as steeply as it ever does."""
        x, tilt = np.abs(states[..., 0]), np.abs(states[..., 4])
        height = states[..., 1] - STEEPEST_HILL * np.maximum(x + FOOT - HALF_PAD, 0)
        legs_hold = (height > HULL * tilt - LEG_TRAVEL) & (states[..., 3] >= -HARD)
        return np.asarray(((height > FOOT * tilt) | legs_hold) & (x < HALF_SCREEN) & (tilt < MOST_TILT))

    def heuristic(self, states: Floats, goals: Floats) -> Floats:
        """The steps of the straight way, or those of braking if they are more."""
        aside = np.maximum(np.abs(states[:, 0] - goals[:, 0]) - TOUCHDOWN[0], 0)
        above = np.maximum(states[:, 1] - goals[:, 1] - TOUCHDOWN[1], 0)
        braking = (np.maximum(np.abs(states[:, 2]), np.abs(states[:, 3])) - TOUCHDOWN[3]) / (MAIN - GRAVITY)
        return np.asarray(np.maximum(np.sqrt(aside**2 + above**2) / USUAL_SPEED, braking) / SECONDS)

    def is_goal(self, states: Floats, goals: Floats) -> Bools:
        near = np.ones(len(states), bool)
        for axis, most in enumerate(TOUCHDOWN):
            near &= np.abs(states[:, axis] - goals[:, axis] if axis < 2 else states[:, axis]) <= most
        return near


class WindyLander(Lander):
    """A state goes on with the clocks of the wind and of its torque. The engines' scatter stays unknown."""

    def __init__(self, wind_power: float, turbulence_power: float) -> None:
        self.gusts = np.array([wind_power / 4.96, turbulence_power / 0.9])  # by the mass and the inertia

    def step(self, states: Floats, controls: Floats) -> tuple[Floats, Floats]:
        body, clocks = states[:, :6].copy(), states[:, 6:]
        blowing = states[:, 1:2] > FOOT * np.abs(states[:, 4:5])
        waves = np.tanh(np.sin(0.02 * clocks) + np.sin(0.01 * np.pi * clocks))
        body[:, 2::3] += SECONDS * self.gusts * waves * blowing
        reached, costs = super().step(body, controls)
        return np.concatenate([reached, clocks + blowing], axis=1), costs


class Landing(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Every step costs 1. At the model's goal the engines are cut, and Gymnasium's ending is the verdict.

    That last step gives the observation of the touchdown, and the settling costs nothing.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        RecordConstructorArgs.__init__(self)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        seen, reward, ended, truncated, _ = self.env.step(action)
        if Lander().is_goal(in_metres(seen)[None], np.array([GOAL]))[0]:
            while not (ended or truncated):
                _, reward, ended, truncated, _ = self.env.step(np.zeros(2, np.float32))
        landed = ended and reward == AT_REST
        return seen, -1.0, ended, truncated, {"is_success": landed, "collision": ended and not landed}


def in_metres(seen: Floats) -> Floats:
    return np.asarray(seen[:6] * UNITS)


def make_lunar_lander(seed: int, true_model: bool = False, wind_power: float = 20.0) -> Problem:
    env = Landing(
        make_from("Box2D", "LunarLander-v3", continuous=True, enable_wind=True, wind_power=wind_power)
    )
    moon: Any = env.unwrapped
    return Problem(
        env,
        WindyLander(wind_power, moon.turbulence_power) if true_model else Lander(),
        (lambda seen: np.append(in_metres(seen), (moon.wind_idx, moon.torque_idx)))
        if true_model
        else in_metres,
        GOAL,
        settings={"repetitions": 10, "max_steps": TIME_LIMIT},
    )
