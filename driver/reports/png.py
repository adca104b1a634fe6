"""A figure as a PNG file. Its look is set on each figure, since Matplotlib's own settings belong to the
user."""

import io
from typing import Any

import numpy as np
from matplotlib import figure as plotting
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D

from raycmax.driver.reports.drawing import Figure, Layer, Panel, legend_of
from raycmax.driver.reports.pens import EDGE, INK, MUTED, Pen

_WIDTH, _DPI, _POINTS = 10.0, 150, 0.72
"""In inches; and the points of a page's pixel, at which that is 1,000 pixels."""
_FAMILY = "DejaVu Sans"  # comes with Matplotlib
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False, "family": _FAMILY, "color": INK}
"""Text properties under which a `$` is a dollar sign."""
_LONGEST_LABEL, _LONGEST_TITLE = 44, 90
_MARKERS = {"dot": "o", "ring": "o", "square": "s", "cross": "x", "star": "*", "box": "s", "arrow": "$→$"}


def png(figure: Figure) -> bytes:
    plotted(figure).savefig(buffer := io.BytesIO(), format="png", dpi=_DPI, facecolor="white")
    return buffer.getvalue()


def plotted(figure: Figure) -> plotting.Figure:
    columns, pens = min(len(figure), 2), legend_of(figure)
    shapes = [
        np.divide(*np.ptp(each.window, axis=0)[::-1]) if each.to_scale else 0.3 * columns for each in figure
    ]
    heights = np.clip(shapes, 0.25, 1.2)[::columns] * (_WIDTH / columns - 0.7) + 0.8
    sheet = plotting.Figure(
        (_WIDTH, heights.sum() + 0.25 * (2 + len(pens) // 4)), facecolor="white", layout="constrained"
    )
    places = sheet.add_gridspec(len(heights), columns, height_ratios=heights)
    for index, panel in enumerate(figure):
        _draw_panel(sheet.add_subplot(places[divmod(index, columns)], facecolor="white"), panel)
    if pens:
        # The names come afterwards, since a legend takes a leading underscore for "leave me out".
        handles, blanks = [Line2D([], [], **_look(pen)) for pen in pens], ["-"] * len(pens)
        legend = sheet.legend(handles, blanks, loc="outside lower center", ncols=4, frameon=False, fontsize=9)
        for text, pen in zip(legend.get_texts(), pens, strict=True):
            text.set(text=_drawable(pen.label), **_LITERAL)
    return sheet


def _draw_panel(axes: Axes, panel: Panel) -> None:
    for image, corner, (width, height), yaw, _ in panel.bitmaps:
        axes.imshow(
            np.asarray(image.convert("RGBA")),
            origin="lower",
            extent=(0, width, 0, height),
            interpolation="auto",
            transform=Affine2D().rotate(yaw).translate(*corner) + axes.transData,
        )
    for order, layer in enumerate(panel.layers):
        if len(layer.strokes):
            _draw_layer(axes, layer, 1 + order / len(panel.layers))
    axes.set_xlim(*panel.window[:, 0])
    axes.set_ylim(*panel.window[:: -1 if panel.y_down else 1, 1])
    axes.set_aspect("equal" if panel.to_scale else "auto")
    axes.set_title(_drawable(panel.title, _LONGEST_TITLE), loc="left", size=11, weight="bold", **_LITERAL)
    for shown, axis in ((axes.xaxis, panel.across), (axes.yaxis, panel.up)):
        shown.set_label_text(_drawable(axis.name), size=10, **_LITERAL)
        whole = axis.whole or (axis.log and axis.high - axis.low > 2)
        shown.set_major_locator(MaxNLocator(7, integer=whole, steps=[1, 2, 5, 10], min_n_ticks=1))
        if axis.log:
            shown.set_major_formatter(lambda power, _: f"{float(f'{10**power:.2g}'):,g}")
    axes.spines[:].set_color(EDGE)
    axes.tick_params(color=EDGE, labelcolor=MUTED, labelsize=9)
    axes.grid(visible=False)


def _draw_layer(axes: Axes, layer: Layer, order: float) -> None:
    pen, (tails, heads) = layer.pen, layer.strokes.swapaxes(0, 1)
    if pen.shape == "box":
        corners = layer.strokes[:, [[0, 0], [1, 0], [1, 1], [0, 1]], [0, 1]]
        axes.add_collection(PolyCollection(list(corners), facecolors=pen.colour, linewidths=0, zorder=order))
    elif pen.shape == "arrow":
        scale: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "inches"}
        axes.quiver(
            *tails.T, *(heads - tails).T, color=pen.colour, width=pen.size / 100, zorder=order, **scale
        )
    elif pen.shape in _MARKERS:
        axes.plot(*tails.T, zorder=order, **_look(pen))
    else:  # strokes that meet become one line, so that dashes run on
        points = np.stack([tails, heads, np.full_like(tails, np.nan)], axis=1)
        kept = np.ones(points.shape[:2], bool)
        kept[:-1, 2] = kept[1:, 0] = (tails[1:] != heads[:-1]).any(axis=1)
        axes.plot(*points[kept].T, zorder=order, **_look(pen))


def _look(pen: Pen) -> dict[str, Any]:
    if pen.shape not in _MARKERS:
        dashes = "--" if pen.shape == "dashes" else "-"
        return {"color": pen.colour, "lw": _POINTS * pen.size, "ls": dashes, "solid_capstyle": "round"}
    size = 2 * _POINTS * (7 if pen.shape in ("box", "arrow") else pen.size)
    look = {"color": pen.colour, "ls": "", "marker": _MARKERS[pen.shape], "ms": size, "mew": 0}
    return look | ({"mfc": "none", "mew": 2 * _POINTS} if pen.shape in ("ring", "cross") else {})


def _drawable(text: str, most: int = _LONGEST_LABEL) -> str:
    """A user's text on one short line, with escapes for the characters that the font lacks."""
    font = get_font(findfont(FontProperties(family=[_FAMILY])))
    shown = "".join(
        letter if letter.isprintable() and font.get_char_index(ord(letter)) else ascii(letter)[1:-1]
        for letter in text
    )
    return shown if len(shown) <= most else f"{shown[: most // 2 - 1]}…{shown[-most // 2 :]}"
