"""Controllers that were written for one task: pure pursuit for `race`, and Gymnasium's own for its lander."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from raycmax.common.arrays import Floats
from raycmax.common.errors import InputError
from raycmax.driver.bench.drive import Trip
from raycmax.driver.bench.tasks.rival import Rival, drive, measure
from raycmax.driver.robot import Robot
from raycmax.worlds.race.model import TOP_SPEED, WHEELBASE, KinematicCar
from raycmax.worlds.tasks.lunar_lander import UNITS, Lander


@dataclass(frozen=True)
class PursuitSettings:
    grip: float = 5.0
    """The metres a second squared that the speeds ask for, in bends and in braking for them."""
    lookahead: float = 0.5
    lookahead_seconds: float = 0.2
    """The point to steer for is `lookahead` metres and this much driving ahead."""
    smoothing: float = 0.5
    """The metres over which the line's curvature is averaged."""


class PurePursuit(Rival):
    """Follows the centre line, as fast as its curvature allows."""

    def __init__(self, robot: Robot, settings: PursuitSettings) -> None:
        super().__init__(robot.problem.model)
        if not isinstance(self.model, KinematicCar):
            raise InputError("pure pursuit is for the world race")
        circuit, self.settings = self.model.circuit, settings
        self.line, self.spacing = circuit.line, circuit.length / len(circuit.line)
        turns = np.diff(np.unwrap(np.append(circuit.headings, circuit.headings[0]))) / self.spacing
        curvatures = np.abs(gaussian_filter1d(turns, settings.smoothing / self.spacing, mode="wrap"))
        squares = np.tile(settings.grip / np.maximum(curvatures, settings.grip / TOP_SPEED**2), 2)
        braking = 2 * settings.grip * self.spacing * np.arange(len(squares))
        self.speeds = np.sqrt(np.minimum.accumulate((squares + braking)[::-1])[::-1] - braking)

    def decide(self, state: Floats, goal: Floats) -> Floats:
        x, y, yaw, speed, progress = state[:5]
        ahead = self.settings.lookahead + self.settings.lookahead_seconds * speed
        here, there = (
            round(metres / self.spacing) % len(self.line) for metres in (progress, progress + ahead)
        )
        east, north = self.line[there] - (x, y)
        curvature = 2 * (north * np.cos(yaw) - east * np.sin(yaw)) / (east**2 + north**2)
        control = np.arctan(WHEELBASE * curvature), min(self.speeds[here], self.speeds[there])
        return np.asarray(np.clip(control, *self.model.control_bounds))


class LanderHeuristic(Rival):
    """It reads the legs' contacts too, which our agent is not shown."""

    def __init__(self, robot: Robot) -> None:
        super().__init__(robot.problem.model)
        if not isinstance(self.model, Lander):
            raise InputError("Gymnasium's heuristic is for raycmax.worlds.tasks:make_lunar_lander")
        from gymnasium.envs.box2d.lunar_lander import heuristic

        self.moon: Any = robot.env.unwrapped
        self.heuristic: Any = heuristic

    def decide(self, state: Floats, goal: Floats) -> Floats:
        contacts = [leg.ground_contact for leg in self.moon.legs]
        return np.asarray(self.heuristic(self.moon, np.append(state[:6] / UNITS, contacts)))


def pursuit_trips(seed: int, pursuit: dict[str, Any] | None = None, **flags: Any) -> list[Trip]:
    """A job's measurement. `pursuit` holds the `PursuitSettings`."""
    build = partial(PurePursuit, settings=PursuitSettings(**pursuit or {}))
    return measure(partial(drive, build=build), seed, **flags)


def lander_trips(seed: int, **flags: Any) -> list[Trip]:
    """A job's measurement."""
    return measure(partial(drive, build=LanderHeuristic), seed, **flags)
