"""Finds and reads a URDF's collision meshes."""

import io
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from raycmax.common.errors import InputError
from raycmax.common.extras import missing_extra
from raycmax.worlds.arms.reading import XACRO

_MAX_MEBIBYTES = 64
_FORMATS = ("stl", "obj", "dae", "ply")
_LOOKS = ("images", "effects", "materials", "lights", "cameras", "animations", "material", "light", "camera")


def find_mesh(name: str, urdf: Path) -> Path:
    scheme, _, rest = name.replace("\\", "/").rpartition("://")
    folder = Path(os.path.abspath(urdf)).parent
    if scheme in ("package", "model"):
        package, _, rest = rest.lstrip("/").partition("/")
        places = list(_packages(package, [folder, urdf.resolve().parent]))
        cure = f"put the folder {package!r} beside the URDF or above it, or its parent in ROS_PACKAGE_PATH"
    elif scheme in ("", "file"):
        places, cure = [folder, folder.parent], "a relative path starts at the URDF's folder"
    else:
        raise InputError(f"the mesh {name!r} is not fetched; download it, and give its path")
    for path in (place / spelling for place in places for spelling in (rest, unquote(rest))):
        if os.path.isfile(path):
            return path
    raise InputError(f"the collision mesh {name!r} is missing; {XACRO if '$' in name else cure}")


def _packages(package: str, folders: list[Path]) -> Iterator[Path]:
    """Where the package may be, the nearest first."""
    for above in (above for folder in folders for above in (folder, *folder.parents)):
        # A download's folder has the branch or the version after the name.
        yield from [above] if above.name == package or above.name.startswith(f"{package}-") else []
        yield above / package
    for root in map(Path, filter(None, os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep))):
        yield from [root] if root.name == package else []
        yield from (place / package for place in (root, *sorted(root.glob("*/"))))
    for prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
        yield Path(prefix, "share", package)


def read_points(path: Path) -> NDArray[np.float64]:
    """The mesh's vertices (N, 3)."""
    kind = path.suffix[1:].lower()
    if kind not in _FORMATS or path.stat().st_size > _MAX_MEBIBYTES << 20:
        raise InputError(f"convert the mesh {path} to {'/'.join(_FORMATS)} of at most {_MAX_MEBIBYTES} MiB")
    try:
        with warnings.catch_warnings(action="ignore"):
            points = _collada_points(path) if kind == "dae" else _other_points(path, kind)
        if not len(points) or points.shape[1:] != (3,) or not np.isfinite(points).all():
            raise ValueError("it has no triangles, or a point that is not a number")
    except Exception as error:  # these libraries raise every kind for a damaged file
        if isinstance(error, ImportError) and error.name in ("collada", "trimesh"):
            raise missing_extra(f"the mesh {path} needs trimesh and pycollada", "mujoco") from None
        raise InputError(f"the collision mesh {path} cannot be read ({error}); export it again") from None
    return points


def _other_points(path: Path, kind: str) -> NDArray[np.float64]:
    import trimesh

    mesh = trimesh.load_mesh(io.BytesIO(path.read_bytes()), kind, process=False, skip_materials=True)
    return np.array(mesh.vertices, float)


def _collada_points(path: Path) -> NDArray[np.float64]:
    """In metres. As in ROS, the file's up axis is ignored."""
    import collada  # type: ignore[import-untyped]

    # Broken textures are common and harmless. Without them, every fault that remains is in the shape.
    root = ElementTree.parse(path).getroot()
    for parent in list(root.iter()):
        parent[:] = [child for child in parent if child.tag.rpartition("_")[2] not in _LOOKS]
    if root.find(".//{*}instance_controller") is not None:
        raise ValueError("it has a skin or a morph, which is not rigid")
    file = collada.Collada(io.BytesIO(ElementTree.tostring(root)))
    parts = [part for shape in file.scene.objects("geometry") for part in shape.primitives() if len(part)]
    points = np.concatenate([part.vertex[np.unique(part.vertex_index)] for part in parts], dtype=float)
    unit = root.find("{*}asset/{*}unit")
    return points * (1.0 if unit is None else float(unit.get("meter", 1)))
