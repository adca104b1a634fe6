"""Small map files for the tests, and the public ones where they are present."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

PUBLIC = Path(__file__).resolve().parents[3] / "shared" / "data"
needs_public_maps = pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public maps are absent")


def map_text(rows):
    return f"type octile\nheight {len(rows)}\nwidth {len(rows[0])}\nmap\n" + "\n".join(rows) + "\n"


def write(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_map(path, *rows):
    return write(path, map_text(rows))


def yaml_text(**changes):
    """A key that is set to None is left out."""
    keys = {
        "image": "map.pgm",
        "resolution": 0.5,
        "origin": [0.0, 0.0, 0.0],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,
    }
    return "".join(f"{key}: {value}\n" for key, value in (keys | changes).items() if value is not None)


def write_ros_map(folder, shades, name="map", **changes):
    Image.fromarray(np.array(shades, np.uint8)).save(folder / f"{name}.pgm")
    return write(folder / f"{name}.yaml", yaml_text(image=f"{name}.pgm", **changes))
