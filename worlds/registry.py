"""The built-in worlds by name. Importing this registers their environments with Gymnasium."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, cast

import gymnasium

from raycmax.common.errors import InputError
from raycmax.common.settings import Settings
from raycmax.worlds.options import (
    ArmOptions,
    DroneOptions,
    GridOptions,
    GymOptions,
    LiftOptions,
    PushOptions,
    RaceOptions,
    RoverOptions,
    TrackOptions,
)
from raycmax.worlds.problem import Problem


@dataclass(frozen=True)
class World:
    """A built-in world, whose module is imported only when its factory is asked for."""

    env_id: str | None
    """None for a world that has no environment of its own."""
    factory_name: str
    options: type[Settings]

    @property
    def factory(self) -> Callable[..., Problem]:
        """`factory(seed, **options) -> Problem`."""
        return cast(Callable[..., Problem], resolve_name(self.factory_name))


WORLDS = {
    "lift": World("raycmax/Lift-v0", "raycmax.worlds.lift.world:make_lift", LiftOptions),
    "track": World("raycmax/Track-v0", "raycmax.worlds.track.world:make_track", TrackOptions),
    "push": World("raycmax/Push-v0", "raycmax.worlds.push.world:make_push", PushOptions),
    "grid": World("raycmax/Grid-v0", "raycmax.worlds.grid.world:make_grid", GridOptions),
    "rover": World("raycmax/Rover-v0", "raycmax.worlds.rover.world:make_rover", RoverOptions),
    "race": World("raycmax/Race-v0", "raycmax.worlds.race.world:make_race", RaceOptions),
    "drone": World("raycmax/Drone-v0", "raycmax.worlds.drone.world:make_drone", DroneOptions),
    "arm": World("raycmax/Arm-v0", "raycmax.worlds.arm.world:make_arm", ArmOptions),
    "gym": World(None, "raycmax.worlds.gym:make_gym", GymOptions),
}


_WITHOUT_MODEL = {
    "BitFlip": ("raycmax.worlds.toy.bit_flip:BitFlip", None),
    "Cue": ("raycmax.worlds.toy.cue:Cue", None),
    "PointMaze": ("raycmax.worlds.toy.point_maze:PointMaze", None),
    "PointPush": ("raycmax.worlds.toy.point_push:PointPush", 25),
}
"""The policy learners' environments, with any time limit that they do not keep themselves."""


def make_env(world: str, render_mode: str | None = None, **options: Any) -> gymnasium.Env[Any, Any]:
    """What `gymnasium.make` calls. Of a world with a model, the real side of the seed's instance."""
    if render_mode is not None:
        raise InputError(f"render_mode = {render_mode!r}: raycmax's environments draw nothing")
    if world in WORLDS:
        return WORLDS[world].factory(options.pop("seed", 0), **options).env
    return cast(gymnasium.Env[Any, Any], resolve_name(_WITHOUT_MODEL[world][0])(**options))


for _name, _world in WORLDS.items():
    if _world.env_id:
        gymnasium.register(_world.env_id, f"{__name__}:make_env", kwargs={"world": _name})
for _name, (_, _limit) in _WITHOUT_MODEL.items():
    gymnasium.register(
        f"raycmax/{_name}-v0", f"{__name__}:make_env", max_episode_steps=_limit, kwargs={"world": _name}
    )
