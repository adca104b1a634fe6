"""The model's scenery in a run folder, so that a report needs neither the model nor its files."""

from pathlib import Path

import numpy as np

from raycmax.common.text import file_error
from raycmax.driver.storage.checkpoint import read_checkpoint, write_checkpoint
from raycmax.planner.model.scenery import Scenery

SCENERY = "scenery.npz"


def write_scenery(folder: Path, scenery: Scenery, in_workspace: bool) -> None:
    fields = vars(scenery) | {"boxes": np.asarray(scenery.boxes, float), "body": None}
    content = {"scenery": fields, "in_workspace": in_workspace}
    if scenery.free is not None:
        free = np.asarray(scenery.free)
        fields["free"], content["width"] = np.packbits(free, axis=1), free.shape[1]
    write_checkpoint(folder / SCENERY, content)


def read_scenery(folder: Path, in_workspace: bool) -> Scenery:
    """An empty one if the folder has none in these coordinates."""
    path = folder / SCENERY
    if not path.exists():
        return Scenery()
    content = read_checkpoint(path)
    try:
        fields = content["scenery"]
        if fields["free"] is not None:
            fields["free"] = np.unpackbits(fields["free"], axis=1, count=content["width"]).view(bool)
        return Scenery(**fields) if content["in_workspace"] == in_workspace else Scenery()
    except (KeyError, TypeError, ValueError) as error:
        raise file_error(path, None, f"it is damaged ({error})") from None
