"""Reads a map's image as shades of grey."""

import codecs
import io
import math
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from reprlib import repr as brief
from typing import Any

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from raycmax.common.arrays import Array, Bools
from raycmax.common.errors import InputError
from raycmax.common.text import file_error, unreadable
from raycmax.worlds.maps.grid_map import TOO_LARGE, check_size
from raycmax.worlds.maps.scanning import whole_numbers

_FORMATS = ("PPM", "PNG", "BMP", "JPEG")  # Pillow counts PGM as PPM
_SAMPLES = {b"P5": 1, b"P6": 3}  # in a pixel of a binary PGM or PPM
_MAX_GIBIBYTES = 2  # the largest map that is allowed takes 1.2 in its longest form


@dataclass(frozen=True, eq=False)
class GreyImage:
    """Pixels from the top row down. Whole numbers keep a large image small."""

    shades: Array
    """(H, W) from 0 for black to `white`."""
    white: int
    transparent: Bools | None = None
    """(H, W): not fully opaque."""


def read_image(path: Path) -> GreyImage:
    """Read a PGM, PNG, BMP or JPEG file. A colour's shade is the mean of its channels."""
    try:
        if (size := path.stat().st_size) > _MAX_GIBIBYTES << 30:
            raise file_error(path, None, f"the file is larger than the limit of {_MAX_GIBIBYTES} GiB")
        with path.open("rb") as file:
            content = file.read(size).removeprefix(codecs.BOM_UTF8)  # an editor adds one to a plain PGM
    except OSError as error:
        raise unreadable(path, error) from None
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(content), formats=_FORMATS)
        with image:
            check_size(path, None, *image.size)
            if content[:2] in _SAMPLES:
                _require_clear_start(path, image, content)
            if image.tile[0].codec_name in ("ppm", "ppm_plain"):
                return _decode_netpbm(image, content)
            return _to_grey(image)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise file_error(path, None, f"the map is too large; {TOO_LARGE}") from None
    except UnidentifiedImageError:
        raise file_error(path, None, "this is not a PGM, PNG, BMP or JPEG image") from None
    except (OSError, ValueError, SyntaxError) as error:  # Pillow reports damage as any of these
        raise file_error(path, None, f"the image is truncated or damaged ({error})") from None


def _require_clear_start(path: Path, image: ImageFile.ImageFile, content: bytes) -> None:
    """The format ends its header with one byte, so any further white space would pass for pixels."""
    first = image.tile[0].offset
    wide = int(content[:first].split()[-1]) > 255
    surplus = len(content) - first - image.width * image.height * _SAMPLES[content[:2]] * (1 + wide)
    if surplus <= 0 or not content[first : first + 1].isspace():
        return
    if content[first - 1 : first + 1] == b"\r\n":
        cause, fix = "CRLF, as after writing or copying in text mode", "copy it again as a binary file, or "
    else:
        cause, fix = "more than one byte of white space", ""
    raise file_error(
        path,
        None,
        f"its header ends in {cause}, so it is unclear which bytes are its pixels; "
        f"{fix}end the header with a single LF",
    )


def _decode_netpbm(image: ImageFile.ImageFile, content: bytes) -> GreyImage:
    """Plain files, and those with an unusual white. Pillow decodes these in Python, pixel by pixel."""
    tile: Any = image.tile[0]
    shape = image.height, image.width, len(image.getbands())
    if image.mode == "1":  # a plain bitmap's digits need no spaces between them, and 1 is black
        text = re.sub(r"#[^\r\n]*", "", content[tile.offset :].decode("latin-1"))
        digits = text.encode().translate(None, b" \t\n\v\f\r")
        if (shades := np.frombuffer(digits, np.uint8, math.prod(shape)) ^ ord("1")).max() > 1:
            raise ValueError("it has a pixel that is neither 0 nor 1")
        return GreyImage(255 * shades.reshape(shape[:2]), 255)
    most = tile.args[-1]
    if tile.codec_name == "ppm":
        samples = np.frombuffer(content, ">u2" if most > 255 else "u1", math.prod(shape), tile.offset)
    else:
        samples, _, fault, _ = whole_numbers(content[tile.offset :], most)
        if len(samples) < math.prod(shape):
            raise ValueError(
                f"{brief(fault)} is no shade from 0 to {most}" if fault else "it has too few pixels"
            )
    white = 65535 if image.mode == "I" else 255
    scaled = np.rint(np.arange(65536) / most * white).clip(max=white).astype(np.uint16)
    pixels = scaled[samples[: math.prod(shape)]].reshape(shape)[..., :3]
    return GreyImage(pixels.sum(axis=2, dtype=np.uint16), white * pixels.shape[2])


def _to_grey(image: Image.Image) -> GreyImage:
    if image.mode.startswith("I"):
        shades, key = np.asarray(image), image.info.get("transparency")
        return GreyImage(shades, 65535, None if key is None else shades == key)
    if image.mode == "L" and not image.has_transparency_data:
        return GreyImage(np.asarray(image), 255)
    pixels = np.asarray(image.convert("RGBA"))
    return GreyImage(pixels[..., :3].sum(axis=2, dtype=np.uint16), 3 * 255, pixels[..., 3] < 255)
