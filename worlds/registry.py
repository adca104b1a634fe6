"""The built-in worlds by name. Importing this registers their environments with Gymnasium."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, cast

import gymnasium

from raycmax.planner.settings import Settings
from raycmax.worlds.options import GridOptions, GymOptions, LiftOptions, PushOptions, TrackOptions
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
    "lift": World("raycmax/Lift-v0", "raycmax.worlds.lift:make_lift", LiftOptions),
    "track": World("raycmax/Track-v0", "raycmax.worlds.track:make_track", TrackOptions),
    "push": World("raycmax/Push-v0", "raycmax.worlds.push:make_push", PushOptions),
    "grid": World("raycmax/Grid-v0", "raycmax.worlds.grid:make_grid", GridOptions),
    "gym": World(None, "raycmax.worlds.gym:make_gym", GymOptions),
}


def make_env(world: str, seed: int = 0, **options: Any) -> gymnasium.Env[Any, Any]:
    """What `gymnasium.make` calls: the real side of the instance that `seed` draws."""
    return WORLDS[world].factory(seed, **options).env


for _name, _world in WORLDS.items():
    if _world.env_id:
        gymnasium.register(_world.env_id, entry_point=f"{__name__}:make_env", kwargs={"world": _name})

# For the policy learners. They have no model.
gymnasium.register("raycmax/BitFlip-v0", "raycmax.worlds.bit_flip:BitFlip")
gymnasium.register("raycmax/Cue-v0", "raycmax.worlds.cue:Cue")
gymnasium.register("raycmax/PointMaze-v0", "raycmax.worlds.point_maze:PointMaze")
gymnasium.register("raycmax/PointPush-v0", "raycmax.worlds.point_push:PointPush", max_episode_steps=25)
