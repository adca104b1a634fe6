"""`raycmax bench maps`: the compiled searches against SciPy, pyastar2d, SBPL's rate and plain Python."""

import logging
import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from raycmax.common.arrays import Array
from raycmax.common.errors import RaycmaxError
from raycmax.common.extras import missing_extra
from raycmax.driver.agent import Agent
from raycmax.driver.bench.drive import trips
from raycmax.driver.bench.timing import Ratio, growth, side_by_side
from raycmax.driver.bench.world import generate_maze, generate_office
from raycmax.planner.agents.shortest import optima, optimal_costs
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.oracle import plain_search
from raycmax.worlds.grid.rooms import generate_rooms
from raycmax.worlds.maps.grid_model import GridModel
from raycmax.worlds.maps.lattice.model import LatticeModel
from raycmax.worlds.maps.reading import is_sbpl_map
from raycmax.worlds.maps.tasks import connected_region, far_apart
from raycmax.worlds.track.model import numbers_of
from raycmax.worlds.track.world import make_track

logger = logging.getLogger(__name__)

_TRACK_EXPANSIONS, _DEEP_EXPANSIONS, _QUERIES = 100, 10_000, 5
_SBPL_RATE = 150_000
"""Expansions a second: the best that SBPL 1.3.1 did on a comparable core. It is not run here."""
_SIDE, _OFFICE_SIDE, _GRID_SIDE, _LATTICE_SIDE = 512, 450, 256, 128
"""Of the generated rooms and office, and of the maps whose area is then made ten times as large."""
_FOOTPRINT = [[3, 2], [3, -2], [-3, -2], [-3, 2]]
_FIVE_TRIPS: dict[str, Any] = {"seed": 200, "world": "grid", "hidden_walls": 0.02, "repetitions": 5}


def measure(files: Sequence[Path] = (), primitives: Path | None = None) -> Iterator[Ratio]:
    """On `files`, or else on generated maps. An SBPL map is a lattice, and with `primitives` all are."""
    flat = [path for path in files if not is_sbpl_map(path)]
    grids = {path.name: GridModel.from_file(path) for path in flat}
    lattices = {
        path.name: LatticeModel.from_files(path, primitives)
        for path in files
        if primitives or path not in flat
    }
    if not files:
        grids["a 512 × 512 maze"] = GridModel(generate_maze(np.random.default_rng(0)))
        grids["512 × 512 rooms"] = GridModel(generate_rooms(_SIDE, np.random.default_rng(0)))
        lattices["an office with cell costs"] = LatticeModel(generate_office(_OFFICE_SIDE))
    for name, grid in grids.items():
        yield from (_grid_plan(name, grid), _grid_search(name, grid), *_against_pyastar2d(name, grid))
    if grids:
        yield from _track_searches()
        yield from growth(
            "`plan` on 10 times the area", *(partial(_plan_across, n) for n in _sides(_GRID_SIDE))
        )
    for name, lattice in lattices.items():
        yield from _lattice_plan(name, lattice)
    if lattices:
        plans = (partial(_plan_across, side, headings=True) for side in _sides(_LATTICE_SIDE))
        yield from growth("a lattice and its plan on 10 times the area", *plans)
    for path in flat:
        yield from _against_replan(path.name, map=path)
    if not files:
        yield from _against_replan("512 × 512 rooms", size=_SIDE)
        runs = [partial(_five_trips, size=side) for side in (_SIDE, round(_SIDE / math.sqrt(10)))]
        yield from growth("five trips on 10 times the area", *runs, seconds=[run()[0] for run in runs])


def _far_task(model: GridModel, seed: int = 0) -> Array:
    """(2, 1, 2) a start and a goal that are far apart by route, so that A* has little advantage."""
    cells = far_apart(connected_region(model.map.land, None), np.random.default_rng(seed))
    return model.states_of(np.array(cells))[:, None]


def _require_same(ours: float, theirs: float) -> None:
    if not math.isclose(ours, theirs, rel_tol=1e-6):
        raise RaycmaxError(f"the searches disagree: {ours} and {theirs}")


def _against_dijkstra(work: str, model: Any, task: Array, plan: Callable[[], Any]) -> Ratio:
    """SciPy is given its graph ready made, and neither side reads the file."""
    form = model.compiled()
    allowed = (form.costs < np.inf)[form.kinds]
    heads = (form.offsets[form.kinds] + np.arange(len(allowed), dtype=np.int32)[:, None])[allowed]
    firsts = np.append(0, np.cumsum(allowed.sum(axis=1))).astype(np.int32)
    graph = csr_array((form.costs[form.kinds][allowed], heads.astype(np.int32), firsts), (len(allowed),) * 2)
    start, goal = (int(form.numbers_of(state * 1.0)[0]) for state in task)
    _require_same(plan().cost, dijkstra(graph, indices=[start])[0, goal])
    seconds = side_by_side(plan, lambda: dijkstra(graph, indices=[start]))
    return Ratio.of_times(work, "SciPy's `dijkstra`", *seconds, most=1)


def _grid_plan(name: str, model: GridModel) -> Ratio:
    task = _far_task(model)
    return _against_dijkstra(f"`plan` on {name}", model, task, lambda: next(optima(model, *task)))


def _lattice_plan(name: str, model: LatticeModel) -> Iterator[Ratio]:
    """Our time includes building the graph and the heuristic, since a copy has none of the caches."""
    poses = model.task or np.pad(_far_task(model.plane)[:, 0], ((0, 0), (0, 1)))
    task, pickled = model.snap(np.array(poses))[:, None], pickle.dumps(model)

    def plan() -> Any:
        return next(optima(pickle.loads(pickled), *task))

    yield (timed := _against_dijkstra(f"`plan` with headings on {name}", model, task, plan))
    expansions = plan().expansions
    work, rate = f"{timed.work}, {expansions:,} expansions", 1000 * expansions / timed.ours
    yield Ratio(work, "SBPL's recorded rate", rate, _SBPL_RATE, "expansions/s", least=5)


def _against_pyastar2d(name: str, model: GridModel) -> Iterator[Ratio]:
    """Its diagonals cost 1 and cut corners, so it solves an easier problem; it also returns the path."""
    try:
        from pyastar2d import astar_path
    except ImportError:
        logger.warning("%s", missing_extra(f"the row for {name} needs pyastar2d", "bench"))
        return
    starts, goals = np.concatenate([_far_task(model, seed) for seed in range(_QUERIES)], axis=1)
    cells = np.stack([model.cells_of(starts), model.cells_of(goals)], axis=1)
    weights = np.where(model.free, 1, np.inf).astype(np.float32)
    seconds = side_by_side(
        lambda: list(optimal_costs(model, starts, goals)),
        lambda: [astar_path(weights, *query[:, ::-1], allow_diagonal=True) for query in cells],
    )
    work, against = f"{_QUERIES} plans on {name}", "`pyastar2d`, whose diagonals cost only 1"
    yield Ratio.of_times(work, against, *seconds, most=1)


def _against_python(name: str, model: Any, root: Array, goal: Array, expansions: int, **plain: Any) -> Ratio:
    """`plain` holds the oracle's root, edges, value and goal test."""
    with Agent(model, "rtaa", values="table") as agent:
        agent.act(root[0], goal[0])
        ours = partial(agent.context.view(agent.strategy).search, root * 1.0, goal * 1.0, Limits(expansions))
    theirs = partial(plain_search, plain.pop("start"), expansions=expansions, **plain)
    found = ours()
    _require_same(found.values[0], theirs().value)
    seconds = side_by_side(ours, theirs)
    rates = found.expansions[0] / seconds[0], len(theirs().targets) / seconds[1]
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


def _sides(usual: int) -> tuple[int, int]:
    return round(usual * math.sqrt(10)), usual


def _plan_across(side: int, headings: bool = False) -> float:
    """A wall with a gap at its far end makes the search cover the same share of a map of any size."""
    free, margin = np.ones((side, side), bool), side // 16
    free[: side - side // 8, side // 2] = False
    ends = np.array([[margin, margin, 0], [side - margin, margin, 0]])
    if not headings:
        return next(optimal_costs(GridModel(free), ends[:1, :2], ends[1:, :2]))
    model = LatticeModel(free, footprint=_FOOTPRINT)
    return next(optimal_costs(model, *model.snap(ends)[:, None]))


def _five_trips(agent: str = "memory", **world: Any) -> tuple[float, float, dict[str, Any]]:
    """Their CPU seconds, from one run since it is too long to repeat; their cost; and the last of them."""
    done = trips(agent=agent, **_FIVE_TRIPS, **world)
    if any(trip["outcome"] != "goal" for trip in done):
        raise RaycmaxError(f"a trip of {agent} did not reach its goal")
    return sum(trip["cpu_seconds"] for trip in done), sum(trip["cost"] for trip in done), done[-1]


def _against_replan(name: str, **world: Any) -> Iterator[Ratio]:
    """The default agent across a map with hidden walls."""
    (seconds, cost, last), theirs = _five_trips(**world), _five_trips("replan", **world)
    work = f"five trips on {name}"
    yield Ratio(f"{work}: time", "`replan`", seconds, theirs[0], "s", most=1.5)
    yield Ratio(f"{work}: cost", "`replan`", cost, theirs[1], "cells", most=1)
    yield Ratio(f"{work}: the last", "the optimum", last["cost"], last["optimal_cost"], "cells", most=1.1)
