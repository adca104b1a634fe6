"""A car with limited grip. Lengths are in cells of 25 cm, and headings in sixteenths of a turn."""

import math

import numpy as np

from raycmax.common.arrays import Array, Floats, compiled

SIZE, HEADINGS = 100, 16
PRIMITIVES = np.array(
    [(4, turn) for turn in (0, 1, -1, 2, -2)] + [(speed, turn) for speed in (2, -2) for turn in (0, 1, -1)],
    np.float64,
)
"""(A, 2) the speed and the turn that each action commands for one second, from rest. Then it brakes."""
ACTIONS = len(PRIMITIVES)
ROAD_GRIP, ICE_GRIP = 1.0, 0.06
"""Coefficients of friction."""
SHEET_GRIP = 0.03
"""Of ice that spans the road. Even the slowest move slides on by more than a cell."""

_GRAVITY = 9.81 / 0.25
_YAW_LEVER = 4.0
"""The tyres' force turns the car as if its mass sat at this distance."""
_TICK = 0.025
_DRIVEN_TICKS, _MOST_TICKS = 40, 400
_HEADING = 2 * math.pi / HEADINGS


@compiled
def drive(
    x: int, y: int, heading: int, action: int, grip: Floats, path: Array, at_speed: bool = False
) -> tuple[int, int]:
    """Run a primitive on ground whose friction is `grip[y, x]`, from rest or already `at_speed`.

    Writes the cell of each tick to `path` (400, 2), and returns their count and the last heading.
    """
    east, north, yaw = float(x), float(y), heading * _HEADING
    speed, spin = PRIMITIVES[action, 0] * at_speed, PRIMITIVES[action, 1] * _HEADING * at_speed
    speed_east, speed_north = speed * math.cos(yaw), speed * math.sin(yaw)
    ticks = 0
    while ticks < _MOST_TICKS and (ticks < _DRIVEN_TICKS or speed_east or speed_north or spin):
        driven = ticks < _DRIVEN_TICKS
        wheels, steered = PRIMITIVES[action, 0] * driven, PRIMITIVES[action, 1] * _HEADING * driven
        most = grip[y, x] * _GRAVITY * _TICK
        # Friction pulls the body towards the wheels' velocity. What it cannot take away is a skid.
        slip_east, slip_north = speed_east - wheels * math.cos(yaw), speed_north - wheels * math.sin(yaw)
        held = min(1.0, most / max(math.hypot(slip_east, slip_north), 1e-12))
        speed_east, speed_north = speed_east - held * slip_east, speed_north - held * slip_north
        spin += min(max(steered - spin, -most / _YAW_LEVER), most / _YAW_LEVER)
        east, north, yaw = east + speed_east * _TICK, north + speed_north * _TICK, yaw + spin * _TICK
        x, y = math.floor(east + 0.5), math.floor(north + 0.5)
        if not (0 <= x < SIZE and 0 <= y < SIZE):  # the fence
            break
        path[ticks, 0], path[ticks, 1] = x, y
        ticks += 1
    return ticks, math.floor(yaw / _HEADING + 0.5) % HEADINGS


@compiled
def tabulate(ground: Floats, grip: Floats, skids: Array, at_speed: bool = False) -> tuple[Array, Floats]:
    """Each pair's next state (S, A) and cost (S, A). A state's number is (y × 100 + x) × 16 + heading.

    A primitive costs the mean of `ground[y, x]` along its way, times the time that it takes over the time
    that it should. One that would cross the fence without skidding costs inf. Only those that would pass
    where `skids[y, x]` are simulated one by one. With `at_speed`, those that start there do not start from
    rest: the car has not been able to brake.
    """
    reached = np.empty((SIZE * SIZE * HEADINGS, ACTIONS), np.int32)
    costs = np.empty(reached.shape)
    dry, middle = np.full((SIZE, SIZE), ROAD_GRIP), SIZE // 2
    planned, path = np.empty((_MOST_TICKS, 2), np.int64), np.empty((_MOST_TICKS, 2), np.int64)
    for heading in range(HEADINGS):
        for action in range(ACTIONS):
            due, turned = drive(middle, middle, heading, action, dry, planned, False)
            east, north = planned[:due, 0] - middle, planned[:due, 1] - middle
            xs = range(-min(east.min(), 0), SIZE - max(east.max(), 0))
            ys = range(-min(north.min(), 0), SIZE - max(north.max(), 0))
            reached[heading::HEADINGS, action] = np.arange(heading, len(reached), HEADINGS)
            costs[heading::HEADINGS, action] = np.inf
            for y in ys:
                for x in xs:
                    total, on_ice = 0.0, False
                    for tick in range(due):
                        total += ground[y + north[tick], x + east[tick]]
                        on_ice |= skids[y + north[tick], x + east[tick]]
                    end_x, end_y, end_heading = x + east[-1], y + north[-1], turned
                    if on_ice:
                        rolling = at_speed and skids[y, x]
                        ticks, end_heading = drive(x, y, heading, action, grip, path, rolling)
                        total, end_x, end_y = 0.0, path[ticks - 1, 0], path[ticks - 1, 1]
                        for tick in range(ticks):
                            total += ground[path[tick, 1], path[tick, 0]]
                    number = (y * SIZE + x) * HEADINGS + heading
                    reached[number, action] = (end_y * SIZE + end_x) * HEADINGS + end_heading
                    costs[number, action] = total / due
    return reached, costs
