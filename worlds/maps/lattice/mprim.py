"""Reads SBPL's motion primitives: a .mprim file."""

import math
from collections import Counter
from reprlib import repr as brief

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.text import StrPath, file_error
from raycmax.worlds.maps.lattice.primitives import (
    MAX_ACTIONS,
    MAX_HEADINGS,
    MAX_POSES,
    MAX_REACH,
    Primitive,
    PrimitiveSet,
    angles_fault,
    primitive_fault,
)
from raycmax.worlds.maps.lattice.tokens import Tokens


def parse_mprim(path: StrPath, text: str) -> PrimitiveSet:
    tokens = Tokens(path, text)
    resolution = tokens.number_at("resolution_m", 1e-6, 1e6)
    if tokens.skips("min_turning_radius_m"):
        tokens.number("min_turning_radius_m")
    angles = _read_angles(tokens)
    total = tokens.whole_at("totalnumberofprimitives", 1, MAX_HEADINGS * MAX_ACTIONS)
    primitives, counts = [], Counter[int]()
    for index in range(total):
        if tokens.peek() is None:
            raise tokens.error(f"the file ends after {index} of {total} primitives")
        line = tokens.line
        primitive = _read_primitive(tokens, len(angles))
        if fault := primitive_fault(primitive, resolution, angles, counts[primitive.heading]):
            raise file_error(path, line, f"this primitive is wrong: {fault}")
        primitives.append(primitive)
        counts[primitive.heading] += 1
    if (surplus := tokens.peek()) is not None:
        raise tokens.error(f"totalnumberofprimitives is {total}, but {brief(surplus)} follows the last one")
    return PrimitiveSet(resolution, angles, tuple(primitives), str(path))


def _read_angles(tokens: Tokens) -> Floats:
    count = tokens.whole_at("numberofangles", 1, MAX_HEADINGS)
    angles = np.arange(count, dtype=np.float64) * (math.tau / count)
    if (tokens.peek() or "").lower() == "angle:":
        for heading in range(count):
            if (given := tokens.whole_at("angle")) != heading:
                raise tokens.error(f"angle:{heading} should come next, not angle:{given}")
            angles[heading] = tokens.number("an angle in radians", -7, 7)
        if fault := angles_fault(angles):
            raise tokens.error(fault)
    return angles


def _read_primitive(tokens: Tokens, headings: int) -> Primitive:
    tokens.whole_at("primID")
    heading = tokens.whole_at("startangle_c", 0, headings - 1)
    tokens.key("endpose_c")
    x, y = (tokens.whole(f"endpose_c's {axis}", -MAX_REACH, MAX_REACH) for axis in "xy")
    last = tokens.whole("endpose_c's heading") % headings
    multiplier = tokens.whole_at("additionalactioncostmult", 1, 1e6)
    if tokens.skips("turning_radius"):
        tokens.number("turning_radius", -math.inf, math.inf)
    count = tokens.whole_at("intermediateposes", 1, MAX_POSES)
    return Primitive(heading, (x, y, last), tokens.poses(count), multiplier)
