"""Packs columns of numbers into short text for a page. replay_data.js unpacks them."""

import base64
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Floats


def rounded(values: Floats, bits: int) -> Floats:
    """With so many significant bits, since noise does not compress."""
    fractions, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.round(fractions * 2**bits) / 2**bits, exponents))


def pack(columns: Mapping[str, Array]) -> dict[str, Any]:
    """Each (N,) column travels as 32-bit words, or as their differences if those are smaller.

    Signs go into the lowest bit and the words' four bytes into four runs, which leaves long runs of zeros.
    """
    layout, planes = [], []
    for name, column in columns.items():
        fractional = column.dtype.kind == "f"
        with np.errstate(over="ignore"):
            words = column.astype(np.float32).view(np.int32) if fractional else column.astype(np.int32)
        steps = np.diff(words, prepend=np.int32(0))
        summed = _bits(steps) < _bits(words)
        words = steps if summed else words
        folded = ((words << 1) ^ (words >> 31)).astype("<i4")
        planes.append(folded.view(np.uint8).reshape(-1, 4).T.tobytes())
        layout.append({"name": name, "length": len(column), "fractional": fractional, "summed": summed})
    return {"layout": layout, "bytes": base64.b64encode(zlib.compress(b"".join(planes))).decode()}


def _bits(words: Array) -> int:
    return int(np.frexp(words.astype(np.float32))[1].sum())
