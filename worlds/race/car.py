"""The real F1TENTH car: the single-track model with linear tyres and shifting load, and its actuators."""

import math

import numpy as np

from raycmax.common.arrays import Floats, compiled
from raycmax.worlds.race.circuit import Circuit
from raycmax.worlds.race.model import FULL_POWER_SPEED, TOP_ACCELERATION, TOP_STEERING, KinematicCar

FRICTION, MASS, INERTIA = 1.0489, 3.74, 0.04712
AXES = 11
_FRONT, _REAR, _HEIGHT = 0.15875, 0.17145, 0.074
"""Metres from the centre of mass to each axle, and to the ground."""
_FRONT_STIFFNESS, _REAR_STIFFNESS, _GRAVITY = 4.718, 5.4562, 9.81
_TICK, _TICKS, _LATE_TICKS = 0.01, 4, 2
_STEERING_RATE, _STEERING_DEAD_BAND = 3.2, 1e-4
_SPEEDING_UP, _SLOWING = 4.755, 19.02
_ROLLING_SPEED = 0.5
"""Below this the standard car is kinematic, since the tyres' equations divide by the speed."""


class SingleTrackCar(KinematicCar):
    """A state goes on with the steering angle, the yaw rate, the slip angle, the last steering command,
    and the two commands as far as they have come through the lag."""

    periods = KinematicCar.periods + (0,) * (AXES - 5)

    def __init__(
        self, circuit: Circuit, friction: float = FRICTION, mass: float = MASS, lag: float = 0.0
    ) -> None:
        """`lag` is in seconds."""
        super().__init__(circuit)
        self.friction, self.mass, self.lag = friction, mass, lag

    def step(self, states: Floats, controls: Floats) -> tuple[Floats, Floats]:
        """(B, 11), (B, 2) -> (B, 11), (B,)"""
        reached, kept = np.array(states, float, order="C"), math.exp(-_TICK / self.lag) if self.lag else 0.0
        _drive(reached, np.array(controls, float, order="C"), self.friction, self.mass, kept)
        reached[:, 4] = self.circuit.progress(reached[:, 0], reached[:, 1], reached[:, 4])
        return reached, np.ones(len(states))


@compiled
def _acceleration(speed: float, wanted: float) -> float:
    gain = (_SPEEDING_UP if wanted > speed else _SLOWING) / (1 if speed > 0 else 5)
    most = TOP_ACCELERATION * FULL_POWER_SPEED / max(speed, FULL_POWER_SPEED)
    return max(-TOP_ACCELERATION, min(most, gain * (wanted - speed)))


@compiled
def _steering_rate(angle: float, wanted: float) -> float:
    way = math.copysign(1.0, wanted - angle)
    still = abs(wanted - angle) <= _STEERING_DEAD_BAND or way * angle >= TOP_STEERING
    return 0.0 if still else way * _STEERING_RATE


@compiled
def _drive(states: Floats, controls: Floats, friction: float, mass: float, kept: float) -> None:
    """One control's Euler steps, in place. `kept` is the share of the lag that is left after a tick."""
    base = _FRONT + _REAR
    # More grip or mass makes the equations stiffer, and Euler's method would diverge at a walking pace.
    rolling = _ROLLING_SPEED * max(1.0, friction * mass / (FRICTION * MASS))
    for row in range(len(states)):
        x, y, yaw, speed, _, angle, rate, slip, last, steering, throttle = states[row]
        for tick in range(_TICKS):
            steering = kept * steering + (1 - kept) * (last if tick < _LATE_TICKS else controls[row, 0])
            throttle = kept * throttle + (1 - kept) * controls[row, 1]
            push, swing = _acceleration(speed, throttle), _steering_rate(angle, steering)
            if abs(speed) < rolling:
                course, turn, slide = yaw, speed * math.tan(angle) / base, 0.0
                spin = (push * math.tan(angle) + speed * swing / math.cos(angle) ** 2) / base
            else:
                # Each axle's sideways force for a kilogram of car: its grip, its load and its slip angle.
                front = friction * _FRONT_STIFFNESS * (_GRAVITY * _REAR - push * _HEIGHT) / base
                rear = friction * _REAR_STIFFNESS * (_GRAVITY * _FRONT + push * _HEIGHT) / base
                front *= angle - slip - _FRONT * rate / speed
                rear *= _REAR * rate / speed - slip
                course, turn, slide = yaw + slip, rate, (front + rear) / speed - rate
                spin = mass / INERTIA * (_FRONT * front - _REAR * rear)
            x, y = x + _TICK * speed * math.cos(course), y + _TICK * speed * math.sin(course)
            yaw, rate, slip = yaw + _TICK * turn, rate + _TICK * spin, slip + _TICK * slide
            speed, angle = speed + _TICK * push, angle + _TICK * swing
        states[row, :4] = x, y, yaw % math.tau, speed
        states[row, 5:] = angle, rate, slip, controls[row, 0], steering, throttle
