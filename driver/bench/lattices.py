"""`plan` on lattices against SBPL's rate and SciPy's Dijkstra, and on grids against pyastar2d."""

import logging
import math
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from raycmax.common.arrays import Array, Floats
from raycmax.common.errors import RaycmaxError
from raycmax.common.extras import missing_extra
from raycmax.driver.bench.maps import generate_maze
from raycmax.driver.bench.timing import Ratio, peak_bytes, side_by_side
from raycmax.planner.agents.shortest import Optimum, optima, optimal_costs
from raycmax.worlds.grid.rooms import generate_rooms
from raycmax.worlds.maps.grid_map import GROUND, Frame, GridMap
from raycmax.worlds.maps.grid_model import GridModel
from raycmax.worlds.maps.lattice.cost_map import CostMap, Speeds
from raycmax.worlds.maps.lattice.model import LatticeModel
from raycmax.worlds.maps.reading import is_sbpl_map
from raycmax.worlds.maps.tasks import connected_region, far_apart

logger = logging.getLogger(__name__)

_SBPL_RATE = 150_000
"""Expansions a second: the best that SBPL 1.3.1 did on a comparable core. It is not run here."""
_OFFICE_SIDE, _ROOM_SIDE, _GROWTH_SIDE = 450, 75, 128
_ROUNDS, _QUERIES = 3, 5
_FOOTPRINT = [[3, 2], [3, -2], [-3, -2], [-3, 2]]


def measure(files: Sequence[Path] = (), primitives: Path | None = None) -> Iterator[Ratio]:
    """On `files`, or else on generated maps. An SBPL map is a lattice, and with `primitives` all are."""
    grids = {path.name: GridModel.from_file(path) for path in files if not is_sbpl_map(path)}
    lattices = {
        path.name: LatticeModel.from_files(path, primitives)
        for path in files
        if primitives or is_sbpl_map(path)
    }
    if not files:
        grids["a 512 × 512 maze"] = GridModel(generate_maze(np.random.default_rng(0)))
        grids["512 × 512 rooms"] = GridModel(generate_rooms(512, np.random.default_rng(0)))
        lattices["an office with cell costs"] = LatticeModel(generate_office(_OFFICE_SIDE))
    for name, grid in grids.items():
        yield from _against_pyastar2d(name, grid)
    for name, lattice in lattices.items():
        yield from _lattice_plan(name, lattice)
    if lattices:
        yield from _ten_times_the_area()


def generate_office(side: int) -> CostMap:
    """Rooms with a door in each wall, and costs that fall off from the walls, as in SBPL's cubicle file."""
    rng, free = np.random.default_rng(0), np.ones((side, side), bool)
    free[::_ROOM_SIDE], free[:, ::_ROOM_SIDE] = False, False
    for cells in (free, free.T):
        for wall in range(_ROOM_SIDE, side, _ROOM_SIDE):
            for room in range(0, side, _ROOM_SIDE):
                door = room + rng.integers(5, _ROOM_SIDE - 30)
                cells[wall, door : door + 25] = True
    clearance = np.asarray(distance_transform_edt(free))
    costs = np.minimum(253 + ~free, 253 * np.exp(np.minimum(4 - clearance, 1))).astype(np.uint8)
    grid = GridMap((costs < 253) * np.uint8(GROUND), Frame(0, 0, 0, 0.025))
    start, goal = (np.array([0.025 * place, 0.025 * place, 0]) for place in (30.5, side - 30.5))
    return CostMap(grid, costs, 1.0, 254, 253, 128, Speeds(1.0, 20.0), (start, goal))


def _far_cells(grid: GridMap, seed: int) -> Array:
    return np.array(far_apart(connected_region(grid.land, None), np.random.default_rng(seed)))


def _against_pyastar2d(name: str, model: GridModel) -> Iterator[Ratio]:
    """Its diagonals cost 1 and cut corners, so it solves an easier problem; it also returns the path."""
    try:
        from pyastar2d import astar_path
    except ImportError:
        logger.warning("%s", missing_extra(f"the row for {name} needs pyastar2d", "bench"))
        return
    cells = np.array([_far_cells(model.map, seed) for seed in range(_QUERIES)])
    starts, goals = model.states_of(cells[:, 0]), model.states_of(cells[:, 1])
    weights = np.where(model.free, 1, np.inf).astype(np.float32)
    seconds = side_by_side(
        ours=lambda: list(optimal_costs(model, starts, goals)),
        theirs=lambda: [astar_path(weights, *query[:, ::-1], allow_diagonal=True) for query in cells],
    )
    work, against = f"{_QUERIES} plans on {name}", "`pyastar2d`, whose diagonals cost only 1"
    yield Ratio.of_times(work, against, *seconds.values(), most=1)


def _lattice_plan(name: str, model: LatticeModel) -> Iterator[Ratio]:
    """Our time includes building the graph and the heuristic. SciPy is given the graph ready made."""
    task = model.task or np.pad(model.plane.states_of(_far_cells(model.map, 0)), ((0, 0), (0, 1)))
    start, goal = (model.snap(pose[None]) for pose in task)
    form, plan = model.compiled(), partial(_plan_afresh, pickle.dumps(model), start, goal)
    allowed = (form.costs < np.inf)[form.kinds]
    heads = (form.offsets[form.kinds] + np.arange(len(allowed), dtype=np.int32)[:, None])[allowed]
    firsts = np.append(0, np.cumsum(allowed.sum(axis=1))).astype(np.int32)
    graph = csr_array((form.costs[form.kinds][allowed], heads, firsts), (len(allowed),) * 2)
    root, end = (int(form.numbers_of(state)[0]) for state in (start, goal))
    found, theirs = plan(), dijkstra(graph, indices=[root])[0, end]
    if not math.isclose(found.cost, theirs, rel_tol=1e-6):
        raise RaycmaxError(f"the searches disagree: {found.cost} and {theirs}")
    seconds = _cpu_seconds(plan, lambda: dijkstra(graph, indices=[root]))
    work = f"`plan` with headings on {name}"
    rates = found.expansions / seconds[0], _SBPL_RATE
    yield Ratio(
        f"{work}, {found.expansions:,} expansions", "SBPL's recorded rate", *rates, "expansions/s", least=5
    )
    yield Ratio.of_times(work, "SciPy's `dijkstra`", *seconds, most=1)


def _plan_afresh(pickled: bytes, start: Floats, goal: Floats) -> Optimum:
    """A copy has none of the caches."""
    return next(optima(pickle.loads(pickled), start, goal))


def _ten_times_the_area() -> Iterator[Ratio]:
    calls = [partial(_plan_across, round(_GROWTH_SIDE * scale)) for scale in (math.sqrt(10), 1)]
    calls[1]()  # compiles
    work = "a lattice and its plan on 10 times the area"
    yield Ratio.of_times(f"{work}: time", "the usual size", *_cpu_seconds(*calls), most=12)
    large, usual = (peak_bytes(call) / 2**20 for call in calls)
    yield Ratio(f"{work}: peak memory", "the usual size", large, usual, "MiB", most=12)


def _plan_across(side: int) -> float:
    """A wall with a gap at its far end makes the search cover the same share of either map."""
    free = np.ones((side, side), bool)
    free[: side - side // 8, side // 2] = False
    model, margin = LatticeModel(free, footprint=_FOOTPRINT), side // 16
    start, goal = model.snap(np.array([[margin, margin, 0], [side - margin, margin, 0]]))
    return next(optimal_costs(model, start[None], goal[None]))


def _cpu_seconds(*calls: Callable[[], object]) -> list[float]:
    """`side_by_side` for calls that take too long for its many rounds."""
    timings: list[list[float]] = [[] for _ in calls]
    for _ in range(_ROUNDS):
        for call, seconds in zip(calls, timings, strict=True):
            began = time.process_time()
            call()
            seconds.append(time.process_time() - began)
    return [median(seconds) for seconds in timings]
