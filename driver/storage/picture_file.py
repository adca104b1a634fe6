"""What the agent has learned of the world, in a run folder, so that a report needs no model or checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from raycmax.common.arrays import Array, Floats, Ints
from raycmax.common.text import file_error
from raycmax.driver.storage.checkpoint import read_checkpoint, write_checkpoint

PICTURE = "learned.npz"
_SHAPES: dict[str, tuple[int | str, ...]] = {
    "contacts": ("M", "K"),
    "chances": ("H", "W"),
    "window": (2, 2),
    "plane": (2,),
    "arrows": ("N", 2, "K"),
    "actions": ("A",),
    "counts": ("A",),
    "corrections": ("A", "D"),
    "errors": ("A", 2),
}


@dataclass(frozen=True)
class Picture:
    """docs/reports.md describes the fields. Those that a strategy has not given are empty."""

    contacts: Floats = field(default_factory=lambda: np.empty((0, 0)))
    chances: Floats = field(default_factory=lambda: np.empty((0, 0)))
    window: Floats = field(default_factory=lambda: np.array([[0.0, 0.0], [1.0, 1.0]]))
    plane: Ints = field(default_factory=lambda: np.arange(2))
    arrows: Floats = field(default_factory=lambda: np.empty((0, 2, 0)))
    actions: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    counts: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    corrections: Floats = field(default_factory=lambda: np.empty((0, 0)))
    errors: Floats = field(default_factory=lambda: np.empty((0, 2)))

    def __post_init__(self) -> None:
        for name, shape in _SHAPES.items():
            array = getattr(self, name)
            sizes = {"A": len(self.actions)}
            fits = array.ndim == len(shape) and all(
                size == (sizes.get(wanted, size) if isinstance(wanted, str) else wanted)
                for size, wanted in zip(array.shape, shape, strict=True)
            )
            if not (fits and np.isfinite(array).all()):
                raise ValueError(f"{name} should be finite numbers of shape ({', '.join(map(str, shape))})")


def picture_from(arrays: Mapping[str, Array]) -> Picture:
    return Picture(**{name: np.asarray(array) for name, array in arrays.items()})


def write_picture(folder: Path, picture: Picture) -> None:
    write_checkpoint(folder / PICTURE, {"picture": vars(picture)})


def read_picture(folder: Path) -> Picture:
    """An empty one if the folder has none."""
    path = folder / PICTURE
    if not path.exists():
        return Picture()
    content = read_checkpoint(path)
    try:
        return picture_from(content["picture"])
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise file_error(path, None, f"it is damaged ({error})") from None
