"""The picture of a run: its first and last routes, and where the model was wrong."""

import numpy as np

from raycmax.common.arrays import Floats, Ints
from raycmax.driver.reports.backdrop import backdrop, close_up, corners, window_of
from raycmax.driver.reports.drawing import Figure, Layer
from raycmax.driver.reports.largest import marked
from raycmax.driver.reports.logged_run import OBSERVED, PREDICTED, START, LoggedRun
from raycmax.driver.reports.pens import INK, MUTED, PENS, RED, Pen
from raycmax.driver.reports.tables import ending
from raycmax.driver.reports.view import View, views_of

MOST_ARROWS = 200
_MOST_TRAILS, _MOST_POINTS, _BODIES = 20_000, 50_000, 7
_SHORTEST_ARROW = 0.016  # of the panel; a shorter one is a blot


def routes_figure(run: LoggedRun) -> Figure:
    """Two panels for each view. The run has at least one step."""
    panels = []
    for view in views_of(run):
        window = window_of(view, view.points())
        detail = close_up(view, window, view.positions()[marked(run)].reshape(-1, 2))
        routes = backdrop(view, window, "Routes").adding(sensed(view), *_routes(view, window))
        if closer := detail is not window:
            routes = routes.adding(Layer.through(Pen("dashes", RED, 1, "close-up"), corners(detail)))
        wrong = backdrop(view, detail, "Where the model was wrong" + " (close-up)" * closer)
        panels += [routes, wrong.adding(sensed(view), trails(view), *_mistakes(view, detail))]
    return panels


def shown_repetitions(run: LoggedRun) -> list[int]:
    """The first and the last with a step. An unfinished one counts only while fewer than two have ended."""
    begun = np.unique(run.repetition_of)
    ended = begun[begun < len(run.repetitions)]
    return sorted(set((ended if len(ended) > 1 else begun)[[0, -1]].tolist()))


def trails(view: View) -> Layer:
    positions = view.positions()
    return _steps(PENS["earlier"].named("all routes"), positions[:: -(-len(positions) // _MOST_TRAILS)])


def sensed(view: View) -> Layer:
    points = view.sensed()
    return Layer.at(PENS["sensed"], points[:: 1 + len(points) // _MOST_POINTS])


def _steps(pen: Pen, steps: Floats) -> Layer:
    """Each is a stroke of its own, so nothing is drawn across a gap in the log."""
    return Layer(pen, np.unique(steps[:, [START, OBSERVED]], axis=0))


def _routes(view: View, window: Floats) -> list[Layer]:
    run, positions, shown = view.run, view.positions(), shown_repetitions(view.run)
    lines, ends = [], []
    # The first is wider, so that it shows where the last lies on it.
    for index, pen in zip(shown, (PENS["trail"], PENS["plan"])[-len(shown) :], strict=True):
        steps = np.flatnonzero(run.repetition_of == index)
        lines.append(_steps(pen.named(f"repetition {index + 1}: {ending(run, index)}"), positions[steps]))
        ends += [Layer.at(PENS["start"], positions[steps[0], START]), _goal(view, window, steps[-1])]
    if (bodies := view.bodies()) is not None:
        some = bodies[steps[np.linspace(0, len(steps) - 1, _BODIES).astype(int)]]
        pen = PENS["body"]._replace(colour=MUTED, size=1.2)
        lines.append(Layer.through(pen, np.concatenate([some[:-1, START], some[-1:, OBSERVED]])))
    marks = (
        ("wrong", marked(run), START),
        ("collision", run.collided, OBSERVED),
        ("stall", run.stalled, OBSERVED),
    )
    places = [Layer.at(PENS[name], np.unique(positions[rows, end], axis=0)) for name, rows, end in marks]
    return lines + places + ends


def _goal(view: View, window: Floats, last: int) -> Layer:
    """A star, or a line if only one axis matters. A goal that is no place shows only by an arrival."""
    goal = view.goals()[last]
    if np.isfinite(goal).all():
        return Layer.at(PENS["goal"], goal)
    if np.isfinite(goal).any():
        return Layer(PENS["goal line"], np.where(np.isnan(goal), window, goal)[None])
    arrived = view.run.reached[view.run.repetition_of[last] :][:1].any()
    return Layer.at(PENS["arrival"], view.positions()[last : last + arrived, OBSERVED])


def _mistakes(view: View, window: Floats) -> list[Layer]:
    if not len(wrong := view.positions()[marked(view.run)]):
        return []
    places, counts = _counted(wrong[:, START])
    often = Pen("dot", RED, 4.5, "wrong more than once")
    layers = [Layer.at(PENS["wrong"], places[counts == 1]), Layer.at(often, places[counts > 1])]
    moves = _counted(wrong)[0][:MOST_ARROWS]
    for end, colour, name in ((PREDICTED, INK, "predicted"), (OBSERVED, RED, "observed")):
        lengths = np.linalg.norm((moves[:, end] - moves[:, START]) / np.ptp(window, axis=0), axis=1)
        pen = Pen("arrow", colour, 1.4, f"{name} move")
        layers.insert(-2, Layer(pen, moves[lengths >= _SHORTEST_ARROW][:, [START, end]]))
    return layers


def _counted(rows: Floats) -> tuple[Floats, Ints]:
    """The distinct rows and their counts, the most frequent first."""
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return distinct[order], counts[order]
