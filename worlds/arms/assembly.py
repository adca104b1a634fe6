"""The MuJoCo spec that every reader adds to, so that each format gives the same kind of model."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from raycmax.common.errors import InputError
from raycmax.common.extras import import_mujoco
from raycmax.common.settings import unknown_name

Pose = NDArray[np.float64]  # (4, 4)

LARGEST = 1e6  # of any length, angle or mass in a file
_MAX_LINKS = 500
_MAX_BODIES = 5000
_MAX_SHAPES = _MAX_PAIRS = 20_000
_THINNEST = 1e-4  # half the thickness that a flat shape gets, in metres
_SPARE_MASS = 0.01  # MuJoCo cannot move a link without mass


def pose_of(position: ArrayLike = (0, 0, 0), rotation: Rotation | None = None) -> Pose:
    pose = np.eye(4)
    pose[:3, 3] = position
    if rotation is not None:
        pose[:3, :3] = rotation.as_matrix()
    return pose


def from_mujoco(pos: ArrayLike, quat: ArrayLike) -> Pose:
    return pose_of(pos, Rotation.from_quat(np.array(quat), scalar_first=True))


def to_mujoco(pose: Pose) -> dict[str, Any]:
    return {"pos": pose[:3, 3], "quat": Rotation.from_matrix(pose[:3, :3]).as_quat(scalar_first=True)}


class Assembly:
    """Its errors give the cause alone. The reader that knows the file adds the place."""

    def __init__(self) -> None:
        self.mujoco = import_mujoco("arm")
        self.spec = self.mujoco.MjSpec()
        self.spec.compiler.degree = False
        self.spec.compiler.inertiafromgeom = 0
        self.world = self.spec.worldbody
        self.links: dict[str, Any] = {}  # the robot's bodies, by their names in the file
        self.objects: dict[str, Any] = {}  # the others
        self.bases: list[Any] = []  # the links that a scene may place
        self.joints: set[str] = set()
        self.speeds: dict[str, float] = {}
        self.parents: dict[str, Any] = {"world": None}
        self._leaders: dict[str, list[str]] = {}
        self._excluded: set[tuple[str, ...]] = set()
        self._shapes = 0

    def link(self, name: str) -> Any:
        if name not in self.links:
            raise unknown_name("link", name, self.links)
        return self.links[name]

    def add_body(self, name: str, parent: Any, pose: Pose, link: bool = False) -> Any:
        """A name that is taken gets a number."""
        if len(self.parents) > _MAX_BODIES or (link and len(self.links) >= _MAX_LINKS):
            raise InputError(f"it is over the limit of {_MAX_LINKS} links, or {_MAX_BODIES} bodies in all")
        unique, number = name, 1
        while unique in self.parents:
            unique = f"{name}_{(number := number + 1)}"
        self.parents[unique] = parent
        body = parent.add_body(name=unique, **to_mujoco(pose))
        (self.links if link else self.objects).setdefault(name, body)
        return body

    def anchor(self, body: Any) -> tuple[str, Pose]:
        """The nearest moving body that this one is fixed to, or else "world"; and its pose in that."""
        pose = pose_of()
        while body.name != "world" and not body.joints:
            pose, body = from_mujoco(body.pos, body.quat) @ pose, self.parents[body.name]
        return body.name, pose

    def add_joint(
        self, body: Any, name: str, slides: bool, limits: ArrayLike | None, effort: float, **others: Any
    ) -> None:
        if name in self.joints:
            raise InputError(f"two joints are called {name!r}; rename one")
        self.joints.add(name)
        kinds = self.mujoco.mjtJoint
        joint = body.add_joint(name=name, type=kinds.mjJNT_SLIDE if slides else kinds.mjJNT_HINGE, **others)
        joint.limited, joint.actfrclimited = int(limits is not None), int(effort > 0)
        if limits is not None:
            low, high = np.asarray(limits)
            if low > high:
                raise InputError(f"the lower limit of the joint {name!r} is above the upper one; swap them")
            joint.range = low, max(high, low + 1e-9)  # MuJoCo refuses equal limits
        if effort > 0:
            joint.actfrcrange = -effort, effort

    def add_mimic(self, follower: str, leader: str, coefficients: Iterable[float]) -> None:
        self._leaders.setdefault(follower, []).append(leader)
        try:
            TopologicalSorter(self._leaders).prepare()
        except CycleError as error:
            raise InputError(f"the joints {error.args[1]} mimic each other in a circle; free one") from None
        data = [*coefficients, *[0.0] * 11][:11]
        self.spec.add_equality(type=self.mujoco.mjtEq.mjEQ_JOINT, name1=follower, name2=leader, data=data)

    def set_inertia(self, body: Any, mass: float, frame: Pose, tensor: Any = 0.0) -> None:
        """Call it after the body's joints are added. Moments that no solid has are replaced."""
        if not 1e-9 < mass <= LARGEST:
            if not body.joints:
                return
            mass = _SPARE_MASS
        moments, axes = np.linalg.eigh(np.nan_to_num(np.zeros((3, 3)) + tensor).clip(-LARGEST, LARGEST))
        if moments[0] < max(1e-8 * mass, 1e-14) or moments[0] + moments[1] < moments[2]:
            moments = np.full(3, max(moments.mean(), 1e-3 * mass))  # at least a ball of 5 cm
        frame = frame @ pose_of(rotation=Rotation.from_matrix(axes * np.sign(np.linalg.det(axes))))
        body.ipos, body.iquat = to_mujoco(frame).values()
        body.mass, body.inertia, body.explicitinertial = mass, moments, True

    def add_shape(self, body: Any, kind: str, size: ArrayLike, pose: Pose, **others: Any) -> None:
        """`kind` and `size` are MuJoCo's, but a mesh's size is its points (N, 3)."""
        size = np.asarray(size, float)
        self._shapes += 1
        if self._shapes > _MAX_SHAPES:
            raise InputError(f"it has more shapes than the limit of {_MAX_SHAPES}")
        if not size.size or not (abs(size) <= LARGEST).all() or (kind != "mesh" and size.min() < 0):
            raise InputError(f"a {kind} of {body.name!r} is empty, or its size is negative or too large")
        if kind == "mesh":
            # Around the origin, as MuJoCo keeps points in single precision.
            middle = size.mean(axis=0)
            mesh = self.spec.add_mesh(name=f"hull{self._shapes}", uservert=_hull(size - middle).ravel())
            mesh.inertia = self.mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # a small volume is no fault
            pose, others["meshname"] = pose @ pose_of(middle), mesh.name
        else:
            others["size"] = np.pad(np.where(size > 1e-9, size, _THINNEST), (0, 3 - len(size)))
        body.add_geom(
            type=getattr(self.mujoco.mjtGeom, f"mjGEOM_{kind.upper()}"), **to_mujoco(pose), **others
        )

    def exclude(self, first: Any, second: Any) -> None:
        pair = tuple(sorted((first.name, second.name)))
        if pair[0] != pair[1] and pair not in self._excluded:
            if len(self._excluded) >= _MAX_PAIRS:
                raise InputError(f"it allows more pairs to touch than the limit of {_MAX_PAIRS}")
            self._excluded.add(pair)
            self.spec.add_exclude(bodyname1=pair[0], bodyname2=pair[1])


def _hull(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """The corners of the convex hull. Points without a volume are thickened until they have one."""
    least = _THINNEST * max(1.0, abs(points).max())
    for axis in np.linalg.eigh(points.T @ points)[1].T:
        if np.ptp(points @ axis) < least:
            points = np.concatenate([points - least * axis, points + least * axis])
    return points[ConvexHull(points, qhull_options="QJ").vertices]
