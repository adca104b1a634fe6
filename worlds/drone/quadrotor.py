"""The true model: rotorpy's Hummingbird under its attitude loop, compiled for many states at once."""

import math

import numpy as np
from rotorpy.vehicles.hummingbird_params import quad_params as HUMMINGBIRD

from raycmax.common.arrays import Floats, compiled
from raycmax.worlds.drone.model import SECONDS, PointMass
from raycmax.worlds.drone.rooms import Rooms

GRAVITY, MASS, TICKS = 9.81, HUMMINGBIRD["mass"], 5
BODY = 17
"""The axes of the position, velocity, quaternion (x, y, z, w), body rates and rotor speeds."""
_TICK = SECONDS / TICKS
_IX, _IY, _IZ, _KP, _KD = (float(HUMMINGBIRD[name]) for name in ("Ixx", "Iyy", "Izz", "kp_att", "kd_att"))
_THRUST, _TORQUE, _TOP_SPEED = (float(HUMMINGBIRD[name]) for name in ("k_eta", "k_m", "rotor_speed_max"))
_SIDE_DRAG, _AXIAL_DRAG, _LIFT = (HUMMINGBIRD[name] for name in ("k_d", "k_z", "k_h"))
_DRAG_X, _DRAG_Y, _DRAG_Z = (HUMMINGBIRD[name] for name in ("c_Dx", "c_Dy", "c_Dz"))
_X, _Y, _ = np.array(list(HUMMINGBIRD["rotor_pos"].values())).T.copy()
_TWIST = _TORQUE / _THRUST * HUMMINGBIRD["rotor_directions"]
_MIXER = np.linalg.inv([np.ones(4), _Y, -_X, _TWIST]) / _THRUST
"""The thrust and the moments -> the rotors' squared speeds."""
_SETTLING = _TICK / HUMMINGBIRD["tau_m"]
_LEFT = math.exp(-_SETTLING)
_MEAN, _MEAN_SQUARE = (1 - _LEFT) / _SETTLING, (1 - _LEFT**2) / (2 * _SETTLING)
"""The share of a rotor's error that is left after a tick, and its means during the tick."""

Vector = tuple[float, float, float]


class Quadrotor(PointMass):
    """A state has the `BODY` axes, and then each command that has yet to act, the oldest first."""

    def __init__(self, rooms: Rooms, mass: float, wind: Floats, drag: bool, delay: int) -> None:
        super().__init__(rooms)
        self.mass, self.wind, self.drag, self.delay = mass, wind, drag, delay

    def hovering(self, place: Floats) -> Floats:
        """(D,) level and at rest, with the rotors and the waiting commands bearing the real weight."""
        rotor, command = math.sqrt(self.mass * GRAVITY / 4 / _THRUST), GRAVITY * (self.mass / MASS - 1)
        return np.concatenate([place, [0] * 6, [1, 0, 0, 0], [rotor] * 4, [0, 0, command] * self.delay])

    def step(self, states: Floats, controls: Floats) -> tuple[Floats, Floats]:
        """(B, D), (B, 3) -> (B, D), (B,)"""
        rows = np.concatenate([states, controls], axis=1, dtype=float)
        _fly(rows, self.mass, self.wind, self.drag)
        return np.concatenate([rows[:, :BODY], rows[:, BODY + 3 :]], axis=1), np.ones(len(states))


@compiled
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def _axes(body: Floats) -> tuple[Vector, Vector, Vector]:
    """The body's forward, left and up directions in the room."""
    x, y, z, w = body[6], body[7], body[8], body[9]
    k = 2 / (x * x + y * y + z * z + w * w)
    return (
        (1 - k * (y * y + z * z), k * (x * y + z * w), k * (x * z - y * w)),
        (k * (x * y - z * w), 1 - k * (x * x + z * z), k * (y * z + x * w)),
        (k * (x * z + y * w), k * (y * z - x * w), 1 - k * (x * x + y * y)),
    )


@compiled
def _gyroscopic(p: float, q: float, r: float) -> Vector:
    return (_IZ - _IY) * q * r, (_IX - _IZ) * r * p, (_IY - _IX) * p * q


@compiled
def _attitude_loop(row: Floats) -> tuple[float, float, float, float]:
    """The thrust and the moments that tilt the body towards the command, with its nose to the east."""
    forward, left, up = _axes(row)
    force = MASS * row[BODY], MASS * row[BODY + 1], MASS * (row[BODY + 2] + GRAVITY)
    size, across = math.sqrt(_dot(force, force)), math.sqrt(force[1] ** 2 + force[2] ** 2)
    to_up = force[0] / size, force[1] / size, force[2] / size
    to_left = 0.0, force[2] / across, -force[1] / across
    to_forward = across / size, to_left[2] * to_up[0], -to_left[1] * to_up[0]
    p, q, r = row[10], row[11], row[12]
    spin = _gyroscopic(p, q, r)
    return (
        _dot(force, up),
        spin[0] - _IX * (_KP / 2 * (_dot(to_up, left) - _dot(to_left, up)) + _KD * p),
        spin[1] - _IY * (_KP / 2 * (_dot(to_forward, up) - _dot(to_up, forward)) + _KD * q),
        spin[2] - _IZ * (_KP / 2 * (_dot(to_left, forward) - _dot(to_forward, left)) + _KD * r),
    )


@compiled
def _slopes(body: Floats, rotors: Floats, mass: float, wind: Floats, drag: bool, slopes: Floats) -> None:
    """Fills in the derivatives (13,) of all but the rotors' speeds."""
    forward, left, up = _axes(body)
    air = drag * (body[3] - wind[0]), drag * (body[4] - wind[1]), drag * (body[5] - wind[2])
    u, v, w, speed = _dot(forward, air), _dot(left, air), _dot(up, air), math.sqrt(_dot(air, air))
    p, q, r = body[10], body[11], body[12]
    fx, fy, fz = -_DRAG_X * speed * u, -_DRAG_Y * speed * v, -_DRAG_Z * speed * w
    spin = _gyroscopic(p, q, r)
    mx, my, mz = -spin[0], -spin[1], -spin[2]
    for rotor in range(4):
        x, y, turning = _X[rotor], _Y[rotor], rotors[rotor]
        hub = u - drag * r * y, v + drag * r * x, w + drag * (p * y - q * x)
        ahead, aside = -_SIDE_DRAG * turning * hub[0], -_SIDE_DRAG * turning * hub[1]
        thrust = _THRUST * turning**2
        lift = thrust + _LIFT * (hub[0] ** 2 + hub[1] ** 2) - _AXIAL_DRAG * turning * hub[2]
        fx, fy, fz = fx + ahead, fy + aside, fz + lift
        mx, my, mz = mx + y * lift, my - x * lift, mz + x * aside - y * ahead + _TWIST[rotor] * thrust
    for axis in range(3):
        slopes[axis] = body[3 + axis]
        slopes[3 + axis] = (fx * forward[axis] + fy * left[axis] + fz * up[axis]) / mass
    slopes[5] -= GRAVITY
    i, j, k, real = body[6] / 2, body[7] / 2, body[8] / 2, body[9] / 2
    slopes[6], slopes[7] = real * p + j * r - k * q, real * q + k * p - i * r
    slopes[8], slopes[9] = real * r + i * q - j * p, -i * p - j * q - k * r
    slopes[10], slopes[11], slopes[12] = mx / _IX, my / _IY, mz / _IZ


@compiled
def _fly(rows: Floats, mass: float, wind: Floats, drag: bool) -> None:
    """One step in place, by the midpoint rule. In a row, the command that acts follows the body's axes."""
    slopes, middle, rotors = np.empty(13), np.empty(13), np.empty(4)
    for row in rows:
        for _ in range(TICKS):
            wrench = _attitude_loop(row)
            for rotor in range(4):
                square = 0.0
                for part in range(4):
                    square += _MIXER[rotor, part] * wrench[part]
                wanted = min(math.sqrt(max(square, 0.0)), _TOP_SPEED)
                error = row[13 + rotor] - wanted
                # The steady speed that gives as much thrust during the tick.
                rotors[rotor] = math.sqrt(wanted**2 + 2 * _MEAN * wanted * error + _MEAN_SQUARE * error**2)
                row[13 + rotor] = wanted + _LEFT * error
            _slopes(row, rotors, mass, wind, drag, slopes)
            for axis in range(13):
                middle[axis] = row[axis] + _TICK / 2 * slopes[axis]
            _slopes(middle, rotors, mass, wind, drag, slopes)
            for axis in range(13):
                row[axis] += _TICK * slopes[axis]
        row[6:10] /= math.sqrt(row[6] ** 2 + row[7] ** 2 + row[8] ** 2 + row[9] ** 2)
