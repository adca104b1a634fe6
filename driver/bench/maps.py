"""The fully compiled search against SciPy's Dijkstra and against the same search in plain Python."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from raycmax.common.arrays import Array
from raycmax.common.errors import RaycmaxError
from raycmax.driver.agent import Agent
from raycmax.driver.bench import trips
from raycmax.driver.bench.lookahead import growth
from raycmax.driver.bench.timing import Ratio, side_by_side
from raycmax.planner.agents.shortest import optimal_costs
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.oracle import plain_search
from raycmax.worlds.grid.rooms import generate_rooms
from raycmax.worlds.maps.grid_model import GridModel
from raycmax.worlds.maps.tasks import connected_region, far_apart
from raycmax.worlds.track.model import numbers_of
from raycmax.worlds.track.world import make_track

_TRACK_EXPANSIONS, _DEEP_EXPANSIONS = 100, 10_000


def generate_maze(rng: np.random.Generator, cells: int = 16, pitch: int = 32) -> Array:
    """(512, 512) bool: wide corridors with one way between any two places, by a random depth-first walk."""
    free = np.ones((cells * pitch, cells * pitch), bool)
    free[::pitch], free[:, ::pitch] = False, False
    path, seen = [(0, 0)], {(0, 0)}
    while path:
        x, y = path[-1]
        beside = [(x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)]
        if not (
            fresh := [cell for cell in beside if cell not in seen and 0 <= min(cell) <= max(cell) < cells]
        ):
            path.pop()
            continue
        path.append(cell := fresh[rng.integers(len(fresh))])
        seen.add(cell)
        (left, right), (top, bottom) = sorted((x, cell[0])), sorted((y, cell[1]))
        free[top * pitch + 1 : (bottom + 1) * pitch, left * pitch + 1 : (right + 1) * pitch] = True
    return free


def _far_task(model: GridModel) -> tuple[Array, Array]:
    """A start and a goal (1, 2) that are far apart by route, so that A* has little advantage."""
    start, goal = model.states_of(
        np.array(far_apart(connected_region(model.map.land, None), np.random.default_rng(0)))
    )
    return start[None], goal[None]


def _planning(model: GridModel) -> Callable[[], float]:
    start, goal = _far_task(model)
    return lambda: next(optimal_costs(model, start, goal))


def _against_dijkstra(name: str, model: GridModel) -> Ratio:
    """SciPy is given its graph ready made, and neither side reads the file."""
    form, plan = model.compiled(), _planning(model)
    tails, actions = np.nonzero(form.costs[form.kinds] < np.inf)
    heads, costs = tails + form.offsets[form.kinds[tails], actions], form.costs[form.kinds[tails], actions]
    graph = csr_array((costs, (tails.astype(np.int32), heads.astype(np.int32))), (len(form.kinds),) * 2)
    start, goal = (int(form.numbers_of(state * 1.0)[0]) for state in _far_task(model))
    _require_same(plan(), dijkstra(graph, indices=[start])[0, goal])
    seconds = side_by_side(plan=plan, scipy=lambda: dijkstra(graph, indices=[start]))
    return Ratio.of_times(f"`plan` on {name}", "SciPy's `dijkstra`", *seconds.values(), most=1)


def _require_same(ours: float, theirs: float) -> None:
    if not math.isclose(ours, theirs):
        raise RaycmaxError(f"the searches disagree: {ours} and {theirs}")


def _against_python(name: str, model: Any, root: Array, goal: Array, expansions: int, **plain: Any) -> Ratio:
    """`plain` holds the oracle's root, edges, value and goal test."""
    with Agent(model, "rtaa", values="table") as agent:
        agent.act(root[0], goal[0])
        ours = partial(agent.context.view(agent.strategy).search, root * 1.0, goal * 1.0, Limits(expansions))
    theirs = partial(plain_search, plain.pop("start"), expansions=expansions, **plain)
    found = ours()
    _require_same(found.values[0], theirs().value)
    seconds = side_by_side(ours=ours, theirs=theirs)
    rates = found.expansions[0] / seconds["ours"], len(theirs().targets) / seconds["theirs"]
    work = f"a table search on {name}, {found.expansions[0]:,} expansions"
    return Ratio(work, "Python with `heapq`", *rates, "expansions/s", least=20)


def _grid_search(name: str, model: GridModel) -> Ratio:
    form, width = model.compiled(), int(model.moves.shape[1])
    kinds, diagonal, side = form.kinds.tolist(), math.sqrt(2) - 1, float(model.cell_size)
    moves = [
        [
            (action, offset, cost)
            for action, (offset, cost) in enumerate(zip(*row, strict=True))
            if cost < math.inf
        ]
        for row in zip(form.offsets.tolist(), form.costs.tolist(), strict=True)
    ]
    root, goal = _far_task(model)
    start, end = (int(form.numbers_of(state * 1.0)[0]) for state in (root, goal))

    def octile(cell: int) -> float:
        across, down = abs(cell % width - end % width), abs(cell // width - end // width)
        return side * (max(across, down) + diagonal * min(across, down))

    def edges(cell: int) -> list[tuple[int, int, float]]:
        return [(action, cell + offset, cost) for action, offset, cost in moves[kinds[cell]]]

    plain = {"start": start, "edges": edges, "value": octile, "is_goal": end.__eq__}
    return _against_python(name, model, root, goal, _DEEP_EXPANSIONS, **plain)


def _track_searches() -> Iterator[Ratio]:
    """To a checkpoint, the exact heuristic ends a search after a few expansions. To any other place, it
    takes all K."""
    problem = make_track(0)
    model, root = problem.model, problem.env.reset()[0]["observation"][None]
    reached, costs = (column.tolist() for column in model.table)

    def edges(number: int) -> Iterator[tuple[int, int, float]]:
        return zip(range(len(costs[0])), reached[number], costs[number], strict=True)

    for name, goal, expansions in (
        ("the track", model.checkpoints[1] + 1, _DEEP_EXPANSIONS),
        ("the track", model.checkpoints[1] + 1, _TRACK_EXPANSIONS),
        ("the track, to a checkpoint", model.checkpoints[0], _TRACK_EXPANSIONS),
    ):
        to_go = model.compiled().aim(goal * 1.0).tolist()
        plain = {"start": int(numbers_of(root)[0]), "edges": edges, "value": to_go.__getitem__}
        yield _against_python(
            name, model, root, goal[None], expansions, **plain, is_goal=lambda n, h=to_go: h[n] < 0
        )


def measure(files: Sequence[Path] = ()) -> Iterator[Ratio]:
    """On the maps in `files`, or else on a generated maze and generated rooms."""
    models = {path.name: GridModel.from_file(path) for path in files}
    rooms = GridModel(generate_rooms(512, np.random.default_rng(0)))
    models = models or {
        "a 512 × 512 maze": GridModel(generate_maze(np.random.default_rng(0))),
        "512 × 512 rooms": rooms,
    }
    for name, model in models.items():
        yield _against_dijkstra(name, model)
    for name, model in models.items():
        yield _grid_search(name, model)
    yield from _track_searches()
    # A wall with a gap at its far end makes the search cover the same share of either map.
    walled = [np.ones((size, size), bool) for size in (810, 256)]
    for free in walled:
        free[:-1, len(free) // 2] = False
    yield from growth("`plan` on 10 times the area", *(partial(_plan_across, free) for free in walled))
    for path in files:
        yield from trips.against_replan(path.name, map=path)
    if not files:
        yield from trips.against_replan("512 × 512 rooms", size=512)
        yield from trips.growth_with_area()


def _plan_across(free: Array) -> float:
    return next(optimal_costs(GridModel(free), np.array([[0, 0]]), np.array([[len(free) - 1, 0]])))
