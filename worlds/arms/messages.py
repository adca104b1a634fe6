"""MoveIt's messages in YAML, as `ros2 topic echo`, `rostopic echo` and MotionBenchMaker write them."""

import re
from functools import cache
from reprlib import repr as brief
from typing import Annotated, Any, ClassVar, TypeVar

import yaml
from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from scipy.spatial.transform import Rotation

from raycmax.common.settings import unknown_name
from raycmax.common.text import StrPath, file_error, read_text
from raycmax.common.yaml_nodes import yaml_nodes
from raycmax.worlds.arms.assembly import LARGEST, Pose, pose_of
from raycmax.worlds.arms.reading import MAX_KIBIBYTES


def _listed(axes: str) -> BeforeValidator:
    def convert(value: Any) -> Any:
        named = isinstance(value, dict) and value.keys() <= set(axes)
        return [value.get(axis, 0) for axis in axes] if named else value

    return BeforeValidator(convert)


def _inside(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: value.get(key, value) if isinstance(value, dict) else value)


Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Name = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
Point = Annotated[tuple[Number, Number, Number], _listed("xyz")]
Four = tuple[Number, Number, Number, Number]
Frame = Annotated[str, BeforeValidator(lambda it: it.get("frame_id", "") if isinstance(it, dict) else it)]


class Message(BaseModel):
    """A misspelt key would lose an obstacle, so only those in `unused` are passed over."""

    model_config = ConfigDict(defer_build=True)
    unused: ClassVar[str] = ""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        known = [*cls.model_fields, *cls.unused.split()]
        for key in values if isinstance(values, dict) and cls.unused != "*" else ():
            if key not in known:
                raise unknown_name("key", key, known)
        return values


class Placement(Message):
    unused = "translation rotation"
    position: Point = Field(default=(0, 0, 0), validation_alias=AliasChoices("position", "translation"))
    orientation: Annotated[Four, _listed("xyzw")] = Field(
        default=(0, 0, 0, 1), validation_alias=AliasChoices("orientation", "rotation")
    )

    def matrix(self) -> Pose:
        unset = max(map(abs, self.orientation)) < 1e-9  # as ROS 1 leaves it
        return pose_of(self.position, None if unset else Rotation.from_quat(self.orientation))


class Primitive(Message):
    unused = "polygon"
    type: str
    dimensions: list[Number]


class Mesh(Message):
    unused = "triangles"
    vertices: list[Point]


class CollisionObject(Message):
    unused = "type subframe_names subframe_poses"
    id: Name
    header: Frame = ""
    pose: Placement = Field(default_factory=Placement)
    primitives: list[Primitive] = []
    primitive_poses: list[Placement] = []
    meshes: list[Mesh] = []
    mesh_poses: list[Placement] = []
    planes: list[Annotated[Four, _inside("coef")]] = []
    plane_poses: list[Placement] = []
    operation: str = "0"


class Attached(Message):
    unused = "detach_posture"
    link_name: str
    object: CollisionObject
    touch_links: list[str] = []
    weight: Number = 0


class JointState(Message):
    unused = "header velocity effort"
    name: list[str] = []
    position: list[Number] = []

    @model_validator(mode="after")
    def _check_lengths(self) -> "JointState":
        if not len(self.name) == len(set(self.name)) == len(self.position):
            raise ValueError("it should have each name once, and a position for each")
        return self


class BaseState(Message):
    unused = "joint_names twist wrench"
    header: Frame = ""
    transforms: list[Placement] = Field(default=[], max_length=1)


class RobotState(Message):
    unused = "is_diff"
    joint_state: JointState = Field(default_factory=JointState)
    multi_dof_joint_state: BaseState = Field(default_factory=BaseState)
    attached_collision_objects: list[Attached] = []

    def positions(self) -> dict[str, float]:
        return dict(zip(self.joint_state.name, self.joint_state.position, strict=True))


class FixedFrame(Message):
    header: Frame = ""
    child_frame_id: str
    transform: Placement


class Allowed(Message):
    entry_names: list[str] = []
    entry_values: list[Annotated[list[bool], _inside("enabled")]] = []
    default_entry_names: list[str] = []
    default_entry_values: list[bool] = []


class World(Message):
    collision_objects: list[CollisionObject] = []
    octomap: Annotated[dict[str, Any], _inside("octomap")] = {}


class Scene(Message):
    unused = "name robot_model_name link_padding link_scale object_colors is_diff"
    robot_state: RobotState = Field(default_factory=RobotState)
    fixed_frame_transforms: list[FixedFrame] = []
    allowed_collision_matrix: Allowed = Field(default_factory=Allowed)
    world: World = Field(default_factory=World)


class JointGoal(Message):
    unused = "tolerance_above tolerance_below weight"
    joint_name: str
    position: Number


class Constraints(Message):
    unused = "name"
    joint_constraints: list[JointGoal] = []
    position_constraints: list[Any] = []
    orientation_constraints: list[Any] = []
    visibility_constraints: list[Any] = []


class Request(Message):
    unused = "*"
    start_state: RobotState
    goal_constraints: list[Constraints] = Field(min_length=1)
    path_constraints: Constraints = Field(default_factory=Constraints)


M = TypeVar("M", bound=Message)


def read_message(path: StrPath, kind: type[M]) -> M:
    @cache  # or aliases of aliases would multiply
    def plain(node: yaml.Node) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return [plain(item) for item in node.value]
        if isinstance(node, yaml.ScalarNode):
            return node.value
        values: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in values:
                raise file_error(path, key.start_mark.line + 1, "this key is repeated or no name; remove it")
            values[key.value] = plain(value)
        return {key: value for key, value in values.items() if value not in ("", "~", "null")}

    # The echo commands end a message with a line of dashes.
    node = yaml_nodes(re.sub(r"\n---\Z", "", read_text(path, MAX_KIBIBYTES).rstrip()), path)
    if not isinstance(node, yaml.MappingNode):
        raise file_error(path, None, f"it should have keys such as {', '.join(kind.model_fields)}")
    try:
        return kind.model_validate(plain(node))
    except RecursionError:
        raise file_error(path, None, "an alias stands inside its own anchor; write it out") from None
    except ValidationError as error:
        fault = error.errors()[0]
    for step in fault["loc"]:
        if isinstance(node, yaml.MappingNode):
            node = next((value for key, value in node.value if key.value == step), node)
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
    cause = fault["msg"].removeprefix("Value error, ").replace("Field required", "it is missing")
    if isinstance(fault["input"], str):
        cause = cause.replace("Input should", f"it is {brief(fault['input'])}, but should")
    if fault["input"] == "...":
        cause = "the list is cut short; save it with: ros2 topic echo --once --full-length"
    place = ".".join(map(str, fault["loc"])) or f"as a MoveIt {kind.__name__.lower()}"
    raise file_error(path, node.start_mark.line + 1, f"{place}: {cause}")
