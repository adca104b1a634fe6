"""The built-in worlds' options. A command line can list them without loading the worlds."""

import ast
import json
import math
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from raycmax.common.errors import InputError
from raycmax.common.files import plain
from raycmax.common.settings import Settings
from raycmax.common.toml import parse_toml

Unknown = Literal["blocked", "free"]

_DEFAULT_SIZE = 36


def parse_point(value: Any) -> tuple[float, float]:
    """Read "X,Y" or a pair of numbers."""
    try:
        x, y = map(float, value.strip("()[] ").split(",") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        x = y = math.nan
    if not (math.isfinite(x) and math.isfinite(y)):
        raise InputError("it should be two numbers, as X,Y")
    return x, y


def parse_pose(value: Any) -> tuple[float, float, float]:
    """Read "X,Y,YAW" or three numbers. Without the third, the yaw is 0."""
    try:
        x, y, *rest = value.strip("()[] ").split(",") if isinstance(value, str) else value
        return *parse_point((x, y)), parse_point((*(rest or [0]), 0))[0]
    except (TypeError, ValueError):
        raise InputError("it should be three numbers, as X,Y,YAW") from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """NAME=VALUE pairs. A value is read as in TOML or Python where it can be, and is text otherwise."""
    values = {}
    for assignment in assignments:
        name, equals, text = str(assignment).partition("=")
        if not equals:
            raise InputError(f"{assignment!r} should be NAME=VALUE")
        try:
            values[name.strip()] = _literal(text)
        except InputError as error:
            raise InputError(f"{name.strip()}: {error}") from None
    return values


def _literal(text: str) -> Any:
    with suppress(tomllib.TOMLDecodeError):
        return parse_toml(f"value = {text}")["value"]
    # As text, False would be true. Python's parser reports a deep expression as either of the last two.
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    return text


def _keywords(value: Any) -> Any:
    return parse_assignments(listed(value)) if isinstance(value, str | list | tuple) else value


def _spelt_out(value: Any) -> Any:
    """Corners from TOML or Python, as the text that a run's folder stores."""
    return value if value is None or isinstance(value, str) else json.dumps(value, default=plain)


def listed(value: Any) -> Any:
    return (value,) if isinstance(value, str | Path | int) else value


Point = Annotated[tuple[float, float], BeforeValidator(parse_point)]
Keywords = Annotated[dict[str, Any], BeforeValidator(_keywords)]


class LiftOptions(Settings):
    """Options of the `lift` world."""

    hard: bool = False
    """Draw an instance whose real optimum is 4 to 12 steps above the model's, not 2."""
    gripper: bool = False
    """Plan over gripper poses and one redundant joint, with a load that sags."""

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.hard and self.gripper:
            raise ValueError("hard is for the lattice of joint angles: leave it out with gripper")
        return self


class TrackOptions(Settings):
    """Options of the `track` world."""

    ice_patches: int = Field(default=5, ge=0, le=50)
    """How many patches of ice lie on the road."""
    skid: bool = False
    """Each patch spans the road, and the car skids across it at speed."""


class PushOptions(Settings):
    """Options of the `push` world."""

    obstacles: int = Field(default=2, ge=0, le=3)
    """How many obstacles the model lacks."""
    cache_megabytes: float = Field(default=64.0, ge=0)
    """Memory, in each process, for moves that the model has simulated before."""


class RaceOptions(Settings):
    """Options of the `race` world."""

    map: Path | None = None
    """A ROS .yaml map, with its centre line in NAME_centerline.csv. Without one, a track is generated."""
    flying: bool = False
    """Roll on from one lap into the next, in place of a standing start for each."""
    mismatch: float = Field(default=0.3, ge=0, le=0.9)
    """The car's friction and mass are each drawn within this share of the standard values."""
    lag: float = Field(default=0.05, ge=0, le=10)
    """The seconds of a first-order lag of the commands, which the model lacks."""
    true_model: bool = False
    """Give the agent the real dynamics and the whole state, as a reference."""


class DroneOptions(Settings):
    """Options of the `drone` world."""

    overweight: float = Field(default=0.25, ge=-0.5, le=0.5)
    """The share by which the drone is heavier than its inner loop believes."""
    wind: float = Field(default=2.0, ge=0, le=10)
    """The metres a second of a steady, level wind, whose direction the seed draws."""
    drag: bool = True
    """Simulate the air's forces. Without them the wind does nothing."""
    delay: int = Field(default=1, ge=0, le=20)
    """The steps by which each command acts late."""
    true_model: bool = False
    """Give the agent the real dynamics and the whole state, as a reference."""


def _names(given: Any) -> Any:
    entries = [given] if isinstance(given, str) else given
    if not (isinstance(entries, list | tuple) and all(isinstance(entry, str) for entry in entries)):
        return given
    return [name.strip() for entry in entries for name in entry.split(",")]


class ArmOptions(Settings):
    """Options of the `arm` world."""

    robot: Path | None = None
    """A URDF or MJCF file, in place of the built-in arm and its cell."""
    srdf: Path | None = None
    """The robot's SRDF file."""
    scene: Path | None = None
    """A MoveIt planning scene in YAML, or MJCF."""
    tip: str | None = None
    """The link or site that carries the load, and is to reach the goal. By default the last link."""
    joints: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    """The joints that move, with commas between them. By default all."""
    request: Path | None = None
    """A MoveIt request in YAML, with the start and the goal. By default the seed draws them."""
    load: float = Field(default=4.0, ge=0, le=10)
    """The kilograms at the tip, which the model lacks."""
    calibration: float = Field(default=0.02, ge=0, le=0.1)
    """The metres by which the real tip is off the model's, at the goal."""
    hidden: int = Field(default=1, ge=0, le=5)
    """How many objects stand in the way, which the model lacks."""


class GymOptions(Settings):
    """Options of the `gym` world."""

    env: str | None = None
    """The id of a Gymnasium environment with a transition table, such as CliffWalkingSlippery-v1."""
    model_env: str | None = None
    """The environment whose table is the model. By default env, with each action's likeliest outcome."""
    env_option: Keywords = Field(default={})
    """A keyword for env, such as is_rainy=true."""
    model_option: Keywords = Field(default={})
    """A keyword for model_env. Without model_env, the model gets env's keywords and then these."""
    successes: Annotated[tuple[int, ...], BeforeValidator(listed)] = ()
    """The states in which the task is done. By default the terminal ones that pay best."""

    @model_validator(mode="after")
    def _needs_env(self) -> Self:
        if not self.env:
            raise ValueError("the gym world needs env, a Gymnasium id: --env CliffWalking-v1")
        return self


class MapOptions(Settings):
    """How a map file becomes a grid."""

    robot_radius: float = Field(default=0.0, ge=0)
    """Keep this far from walls: metres on a ROS map, cells on a MovingAI map."""
    cell_size: float | None = Field(default=None, gt=0)
    """Plan on coarser cells of this many metres, on a ROS map."""
    unknown: Unknown = "blocked"
    """What a ROS map's unknown cells count as."""


class GridOptions(MapOptions):
    """Options of the `grid` world."""

    map: Path | None = None
    """The model's map: a MovingAI .map or a ROS .yaml file. Without one, rooms are generated."""
    real_map: Path | None = None
    """The map that the robot really moves on, where it differs from the model's."""
    start: Point | None = None
    """X,Y: column and row on a MovingAI map, metres on a ROS map. Drawn from the seed by default."""
    goal: Point | None = None
    """X,Y, like the start."""
    scen: Path | None = None
    """A MovingAI scenario file that gives the start and the goal."""
    row: int | None = Field(default=None, ge=0)
    """The scenario's row, counted from 0. The default is 0."""
    size: int = Field(default=_DEFAULT_SIZE, ge=8, le=2048)
    """The width and height of a generated map."""
    ice: float = Field(default=0.0, ge=0, le=1)
    """The share of free cells, in patches, on which the robot slides."""
    slip: float = Field(default=0.0, ge=0, lt=1)
    """The share of moves that veer 90 degrees, to either side."""
    hidden_walls: float = Field(default=0.0, ge=0, le=0.5)
    """The share of free cells taken by generated walls that the model lacks."""
    swap_map: Annotated[tuple[Path, ...], BeforeValidator(listed)] = ()
    """Maps that replace the real one, each at its entry of swap_at."""
    swap_at: Annotated[tuple[Annotated[int, Field(ge=0)], ...], BeforeValidator(listed)] = ()
    """The repetitions, counted from 0, from which each swap_map holds."""
    random_tasks: bool = False
    """Draw a new start and goal for each repetition."""
    stations: int | None = Field(default=None, ge=2, le=1000)
    """Draw this many fixed places; each repetition goes from the last one's goal to another."""
    lidar: float | None = Field(default=None, gt=0)
    """The range of a sensor that sees all round, but not through walls: metres; MovingAI maps, cells."""

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        ways = {
            "start and goal": self.start is not None or self.goal is not None,
            "scen": self.scen is not None,
            "random_tasks": self.random_tasks,
            "stations": self.stations is not None,
        }
        chosen = [name for name, given in ways.items() if given]
        if len(chosen) > 1:
            raise ValueError(f"give either {chosen[0]} or {chosen[1]}: both say where the robot goes")
        if (self.start is None) != (self.goal is None):
            raise ValueError("start and goal go together: give both or neither")
        if self.row is not None and self.scen is None:
            raise ValueError("row needs scen, the scenario file to take it from")
        if self.map is None and self.scen is None and (self.real_map or self.swap_map):
            raise ValueError("real_map and swap_map need map, the one that the model has")
        if self.size != _DEFAULT_SIZE and (self.map or self.scen):
            raise ValueError("size is for a generated map: leave it out with map or scen")
        if len(self.swap_map) != len(self.swap_at):
            raise ValueError(
                f"each swap_map needs one swap_at, but there are {len(self.swap_map)} and {len(self.swap_at)}"
            )
        if list(self.swap_at) != sorted(set(self.swap_at)):
            raise ValueError(f"swap_at should rise, but it is {list(self.swap_at)}")
        return self


class LatticeChoice(Settings):
    """What makes a rover's model a `LatticeModel`."""

    primitives: Path | None = None
    """Motion primitives: a Nav2 lattice .json or an SBPL .mprim file."""
    footprint: Annotated[str | None, BeforeValidator(_spelt_out)] = None
    """The robot's outline as Nav2 writes it, '[[x, y], ...]' in metres. It replaces the default radius."""
    reverse: bool | None = None
    """Add backward moves to a file's primitives, or with false take those of the default set away."""


class RoverOptions(LatticeChoice, MapOptions):
    """Options of the `rover` world."""

    robot_radius: float = Field(default=0.25, ge=0)
    """Keep this many metres from walls."""
    map: Path | None = None
    """The model's map, a ROS .yaml file. Without one, a hall with shelves is generated."""
    real_map: Path | None = None
    """The map that the robot really moves on, where it differs from the model's."""
    start: Annotated[tuple[float, float, float], BeforeValidator(parse_pose)] | None = None
    """X,Y,YAW in metres and radians. Drawn from the seed by default."""
    goal: Point | None = None
    """X,Y in metres."""
    slip: float = Field(default=0.15, ge=0, lt=1)
    """The share of each move's length that the wheels lose."""
    bias: float = Field(default=0.15, ge=-1, le=1)
    """The radians by which the rover veers to the left in each metre."""
    pose_noise: float = Field(default=0.02, ge=0, le=1)
    """The standard deviation of a measured pose, in metres and radians."""
    obstacles: int | None = Field(default=None, ge=0, le=20)
    """Rows of pallets across the route, which the map lacks: 1, or none with real_map."""
    mud: int = Field(default=0, ge=0, le=20)
    """Patches on the route in which the rover makes half its way."""
    random_tasks: bool = False
    """Draw a new start and goal for each repetition."""
    true_model: bool = False
    """Give the agent the real dynamics and the real map, as a reference."""
    lidar: float | None = Field(default=None, gt=0)
    """The range in metres of a sensor that sees all round, but not through walls."""

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if (self.start is None) != (self.goal is None):
            raise ValueError("start and goal go together: give both or neither")
        if self.start and self.random_tasks:
            raise ValueError("give either start and goal or random_tasks: both say where the robot goes")
        if self.reverse is not None and not (self.primitives or self.footprint):
            raise ValueError("reverse needs primitives or a footprint")
        if self.real_map and not self.map:
            raise ValueError("real_map needs map, the one that the model has")
        return self
