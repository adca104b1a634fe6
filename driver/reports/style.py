"""The figures' look. It is set on each figure, since Matplotlib's own settings belong to the user."""

import io
from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import MaxNLocator

INK, MUTED, FAINT, WALL = "#1f2933", "#66727f", "#e4e8ec", "#4a5561"
# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, PINK, SKY, RED = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d53e00"
_SERIES = (BLUE, ORANGE, GREEN, PINK, SKY, "#7a5c3e", "#6a4c9c", "#8a9a1b")
COLOURS = len(_SERIES)

WIDTH = 10.0
"""Of every figure, in inches."""
_DPI = 150
_FAMILY = "DejaVu Sans"  # comes with Matplotlib
_LONGEST_LABEL = 36

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False, "family": _FAMILY, "color": INK}
"""Text properties under which a `$` is a dollar sign."""


def colour(index: int) -> str:
    return _SERIES[index % COLOURS]


def drawable(text: str) -> str:
    """A user's text on one short line, with escapes for the characters that the font lacks."""
    font = get_font(findfont(FontProperties(family=[_FAMILY])))
    shown = "".join(
        letter if letter.isprintable() and font.get_char_index(ord(letter)) else ascii(letter)[1:-1]
        for letter in text
    )
    half = _LONGEST_LABEL // 2
    return shown if len(shown) <= _LONGEST_LABEL else f"{shown[: half - 1]}…{shown[-half:]}"


def new_figure(height: float, rows: int = 1, columns: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure((WIDTH, height), facecolor="white", layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in panels:
        panel.set_facecolor("white")
        panel.spines[["top", "right"]].set_visible(False)
        panel.spines[:].set_color("#b8c0c8")
        panel.tick_params(which="both", color="#b8c0c8", labelcolor=MUTED, labelsize=9)
        panel.grid(axis="y", color=FAINT)
        panel.set_axisbelow(True)
    return figure, panels


def label(panel: Axes, across: str, up: str, title: str = "") -> None:
    panel.set_xlabel(drawable(across), size=10, **LITERAL)
    panel.set_ylabel(drawable(up), size=10, **LITERAL)
    panel.set_title(title, loc="left", size=11, weight="bold", **LITERAL)


def whole_ticks() -> MaxNLocator:
    return MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)


def add_legend(figure: Figure, entries: Sequence[tuple[Artist, str]], columns: int = 4) -> None:
    handles, names = zip(*entries, strict=True)
    # The names come afterwards, since a legend takes a leading underscore for "leave me out".
    legend = figure.legend(
        handles,
        ["-"] * len(names),
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        fontsize=9,
        borderpad=1,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **LITERAL)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=_DPI, facecolor="white")
    return buffer.getvalue()
