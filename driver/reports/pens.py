"""How each kind of mark looks. The PNG files, the page's figures and the replay all draw with these."""

from typing import Literal, NamedTuple

INK, MUTED, EDGE, FAINT, WALL = "#1f2933", "#5b6774", "#b8c0c8", "#e4e8ec", "#4a5561"
# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, PINK, SKY, RED = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d53e00"
YELLOW, VIOLET = "#f5b431", "#6a4c9c"
_SERIES = (BLUE, ORANGE, GREEN, PINK, SKY, "#7a5c3e", VIOLET, "#8a9a1b")
COLOURS = len(_SERIES)

Shape = Literal["line", "dashes", "arrow", "box", "dot", "ring", "square", "cross", "star", "bar", "patch"]
"""Of a stroke: the first four run from its tail to its head, and the next five mark its tail.

Only the replay has the last two, for a move that is barred and for an obstacle behind a contact.
"""


class Pen(NamedTuple):
    shape: Shape
    colour: str
    size: float
    """A line's width or a mark's radius, in a page's pixels."""
    label: str = ""
    """For the legend. Pens that share one stand for the same thing."""

    def named(self, label: str) -> "Pen":
        return self._replace(label=label)


PENS = {
    "walls": Pen("box", WALL, 0, "model's walls"),
    "boxes": Pen("box", WALL + "40", 0, "model's obstacles"),  # a table must not hide what stands on it
    "obstacle": Pen("patch", RED, 0, "learned obstacle"),
    "earlier": Pen("line", EDGE, 1.5, "earlier ones"),
    "sensed": Pen("square", PINK, 2, "sensed obstacle"),
    "trail": Pen("line", YELLOW, 4, "this repetition"),
    "residual": Pen("arrow", VIOLET, 1.2, "correction"),
    "correction": Pen("arrow", VIOLET, 1.6, "corrected move"),
    "incorrect": Pen("arrow", RED, 1.6, "incorrect move"),
    "blocked": Pen("bar", RED, 3, "blocked move"),
    "wrong": Pen("dot", RED, 2.2, "model was wrong"),
    "plan": Pen("line", BLUE, 2, "plan"),
    "collision": Pen("cross", INK, 4, "collision"),
    "stall": Pen("square", INK, 3.5, "stall"),
    "start": Pen("ring", INK, 4.5, "start"),
    "goal": Pen("star", GREEN, 12, "goal"),
    "goal line": Pen("dashes", GREEN, 2, "goal"),
    "arrival": Pen("ring", GREEN, 7, "arrival"),
    "predicted": Pen("ring", RED, 6.5, "where the model expected it"),
    "body": Pen("line", INK, 2.5, "robot's body"),
    "robot": Pen("dot", INK, 5.5, "robot"),
}
"""In the order of drawing."""


def colour(index: int) -> str:
    return _SERIES[index % COLOURS]
