"""A figure as data. `png.py` turns it into a file, and stage.js draws it at the reader's own width."""

import base64
import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from raycmax.common.arrays import Floats
from raycmax.driver.reports import columns
from raycmax.driver.reports.pens import Pen

_GRAINS, _FURTHEST = 2**16, 8
"""A page keeps strokes to that share of their panel, and up to so many panels away."""
_LOG_FROM_RATIO = 20  # beyond it, a few large values would flatten all the others


class Axis(NamedTuple):
    name: str
    low: float
    high: float
    whole: bool = False
    """Its ticks are whole numbers."""
    log: bool = False
    """Then `low` and `high`, and all strokes along it, are powers of ten."""


class Layer(NamedTuple):
    pen: Pen
    strokes: Floats
    """(N, 2, 2) each one's tail and head."""

    @classmethod
    def at(cls, pen: Pen, points: ArrayLike) -> Self:
        """(N, 2)"""
        return cls(pen, np.reshape(points, (-1, 1, 2)).repeat(2, axis=1).astype(float))

    @classmethod
    def through(cls, pen: Pen, points: Floats) -> Self:
        """(..., P, 2) lines, with gaps at points that are not finite. A lone point is a dot."""
        if points.shape[-2] == 1:
            return cls.at(pen._replace(shape="dot", size=3), points[np.isfinite(points).all(axis=-1)])
        strokes = np.stack([points[..., :-1, :], points[..., 1:, :]], axis=-2).reshape(-1, 2, 2)
        return cls(pen, strokes[np.isfinite(strokes).all(axis=(1, 2))])


class Bitmap(NamedTuple):
    image: Image.Image
    """Its first row lies at `corner`."""
    corner: Sequence[float]
    size: Sequence[float]
    yaw: float
    pens: Sequence[Pen]
    """What its colours mean."""


@dataclass(frozen=True)
class Panel:
    title: str
    across: Axis
    up: Axis
    layers: Sequence[Layer] = ()
    bitmaps: Sequence[Bitmap] = ()
    """They lie beneath the layers."""
    to_scale: bool = False
    y_down: bool = False

    @classmethod
    def chart(cls, title: str, across: str, up: str, layers: Sequence[Layer], log: bool = True) -> Self:
        """It holds all the strokes, and with `log` is logarithmic if that shows more of them."""
        points = np.concatenate([np.empty((0, 2)), *(layer.strokes.reshape(-1, 2) for layer in layers)])
        points = points if len(points) else np.zeros((1, 2))
        if log := log and bool(0 < _LOG_FROM_RATIO * points[:, 1].min() < points[:, 1].max()):
            points, up = _logarithmic(points), f"{up} (logarithmic)"
        low, high = points.min(axis=0), points.max(axis=0)
        margins = np.where(
            high - low > 1e-9 * np.abs(high), (0.03, 0.06) * (high - low), 0.5 + 1e-3 * abs(high)
        )
        (left, bottom), (right, top) = low - margins, high + margins
        return cls(title, Axis(across, left, right, whole=True), Axis(up, bottom, top, log=log)).adding(
            *layers
        )

    @property
    def window(self) -> Floats:
        """(2, 2) the lowest and the highest corner."""
        return np.array([(self.across.low, self.up.low), (self.across.high, self.up.high)], float)

    def adding(self, *layers: Layer) -> Self:
        if self.up.log:
            layers = tuple(layer._replace(strokes=_logarithmic(layer.strokes)) for layer in layers)
        return replace(self, layers=[*self.layers, *layers])

    def to_json(self) -> dict[str, Any]:
        window, layers = self.window, [layer for layer in self.layers if len(layer.strokes)]
        shares = [((layer.strokes - window[0]) / np.ptp(window, axis=0)).reshape(-1, 4) for layer in layers]
        table = {
            f"{index} {part}": np.round(_GRAINS * column.clip(-_FURTHEST, _FURTHEST)).astype(np.int64)
            for index, strokes in enumerate(shares)
            for part, column in enumerate(strokes.T)
        }
        return {
            "title": self.title,
            "axes": [self.across._asdict(), self.up._asdict()],
            "toScale": self.to_scale,
            "yDown": self.y_down,
            "bitmaps": list(map(_bitmap_json, self.bitmaps)),
            "pens": [layer.pen._asdict() for layer in layers],
            "grains": _GRAINS,
            "strokes": columns.pack(table),
        }


Figure = Sequence[Panel]


def legend_of(figure: Figure) -> list[Pen]:
    """One pen for each label that has a mark."""
    pens: dict[str, Pen] = {}
    for panel in figure:
        drawn = (layer.pen for layer in panel.layers if len(layer.strokes))
        for pen in (*(pen for bitmap in panel.bitmaps for pen in bitmap.pens), *drawn):
            pens.setdefault(pen.label, pen)
    return [pen for label, pen in pens.items() if label]


def figure_json(figure: Figure) -> dict[str, Any]:
    return {
        "panels": [panel.to_json() for panel in figure],
        "legend": [pen._asdict() for pen in legend_of(figure)],
    }


def paletted(indices: ArrayLike, colours: Iterable[ArrayLike]) -> Image.Image:
    """(H, W) from 0 to 255, and for each its red, green, blue and opacity from 0 to 1."""
    image = Image.fromarray(np.asarray(indices, np.uint8))
    image.putpalette(np.round(255 * np.array(list(colours))).astype(np.uint8).tobytes(), "RGBA")
    return image


def turned(offset: ArrayLike, yaw: float) -> Floats:
    """(..., 2)"""
    return np.asarray(offset @ np.array([(math.cos(yaw), math.sin(yaw)), (-math.sin(yaw), math.cos(yaw))]))


def _logarithmic(points: Floats) -> Floats:
    return np.stack([points[..., 0], np.log10(points[..., 1].clip(1e-300))], axis=-1)


def _bitmap_json(bitmap: Bitmap) -> dict[str, Any]:
    bitmap.image.save(buffer := io.BytesIO(), "png")
    corner, size = (np.asarray(pair, float).tolist() for pair in (bitmap.corner, bitmap.size))
    png = base64.b64encode(buffer.getvalue()).decode()
    return {"png": png, "corner": corner, "size": size, "yaw": float(bitmap.yaw)}
