"""The lattice's moves, footprint, heuristic and compiled form, and its use in a robot's loop."""

import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

import raycmax
from raycmax import InputError, LatticeModel
from raycmax.planner.agents.shortest import optimal_costs
from raycmax.worlds.maps.grid_map import Frame, GridMap
from raycmax.worlds.maps.lattice.cost_map import CostMap, Speeds
from tests.worlds.files import write
from tests.worlds.maps.lattice.samples import BOX, TINY_MPRIM, optimum

KINDS = "point", "box", "circle", "turned", "sbpl", "tolerant"


def random_model(kind):
    rng = np.random.default_rng(KINDS.index(kind))
    free = rng.random((22, 27)) > (0.15 if kind == "point" else 0.015)
    costs = rng.integers(0, 60, free.shape).astype(np.uint8) * (rng.random(free.shape) < 0.2)
    if kind == "turned":
        grid = GridMap(free.astype(np.uint8), Frame(3.0, -2.0, 0.8, 0.1))
        return LatticeModel(CostMap.of(grid, costs), footprint=0.1 * np.array(BOX))
    if kind == "sbpl":
        grid, costs = (
            GridMap(free.astype(np.uint8), Frame(0, 0, 0, 0.1)),
            np.where(free, costs, np.uint8(254)),
        )
        return LatticeModel(CostMap(grid, costs, 1.0, 254, 253, 30, Speeds(1, 0.5)), footprint=0.15)
    footprint = {"box": BOX, "circle": 1.8}.get(kind)
    return LatticeModel(free, footprint=footprint, goal_tolerance=2 * (kind == "tolerant"))


def all_states(model):
    """In the order of their numbers."""
    return model.states_of(np.argwhere(np.ones((*model.free.shape, 16)))[:, [1, 0, 2]])


@pytest.fixture(scope="module", params=KINDS)
def model(request):
    return random_model(request.param)


def some_valid(model, count):
    states = all_states(model)
    return np.random.default_rng(0).choice(states[model.is_valid(states)], count)


def test_the_compiled_form_has_the_edges_of_successors(model):
    states, form = all_states(model), model.compiled()
    reached, costs = model.successors(states)
    assert np.array_equal(form.numbers_of(states), np.arange(len(states)))
    assert np.array_equal(form.costs[form.kinds], costs)
    assert np.array_equal(states[np.arange(len(states))[:, None] + form.offsets[form.kinds]], reached)
    assert form.numbers_of(states[:1] + 1e-9) == -1


@pytest.mark.parametrize("axes", [2, 3])
def test_the_heuristic_is_consistent_and_plans_are_optimal(model, axes):
    states, form = all_states(model), model.compiled()
    costs, heads = form.costs[form.kinds], np.arange(len(states))[:, None] + form.offsets[form.kinds]
    allowed = costs < np.inf
    backwards = csr_array((costs[allowed], (heads[allowed], np.nonzero(allowed)[0])), (len(states),) * 2)
    starts = some_valid(model, 8)
    for goal in starts[:3, :axes]:
        goals = np.tile(goal, (len(states), 1))
        bound = model.heuristic(states, goals)
        assert (bound[:, None] <= (costs + bound[heads]) * (1 + 1e-6)).all()
        exact = dijkstra(backwards, indices=np.flatnonzero(model.is_goal(states, goals)), min_only=True)
        assert list(optimal_costs(model, starts, goals[:8])) == pytest.approx(exact[form.numbers_of(starts)])


def test_it_passes_the_checker(model):
    states = some_valid(model, 4)
    raycmax.check_model(model, states, states[::-1], samples=60)
    raycmax.check_model(model, states, states[::-1, :2], samples=60)


@pytest.mark.parametrize("kind", ["point", "box", "circle", "turned"])
def test_an_allowed_move_is_valid_all_along_and_ends_where_it_should(kind):
    model = random_model(kind)
    states = some_valid(model, 300)
    (reached, costs), paths = model.successors(states), model.paths(states)
    allowed, clear = costs < np.inf, model.is_valid(paths).all(axis=2)
    assert clear[allowed].all()
    assert clear[~allowed].mean() < 0.3  # the sweep is finer than the path, and cuts no corner
    assert np.allclose(paths[:, :, 0], states[:, None])
    assert np.allclose(model.snap(paths[:, :, -1][allowed]), reached[allowed])


@pytest.mark.parametrize("footprint", [None, BOX])
def test_marked_cells_stop_the_moves_that_walls_would(footprint):
    marked = np.pad(np.random.default_rng(0).random((12, 12)) < 0.06, 8)
    walled, empty = (LatticeModel(free, footprint=footprint) for free in (~marked, marked | True))
    states = some_valid(walled, 500)
    barred = (empty.successors(states)[1] == np.inf) | empty.crosses(states, marked)
    assert np.array_equal(barred, walled.successors(states)[1] == np.inf)


def test_the_robot_can_back_off_a_mark_but_not_drive_over_it():
    model, marked = LatticeModel(np.ones((11, 15), bool), footprint=BOX), np.zeros((11, 15), bool)
    marked[5, 7] = True
    step, far, *_, back = model.crosses(np.array([[5, 5, 0]]), marked)[0]
    assert (step, far, back) == (True, True, False)


def test_a_long_robot_passes_a_door_only_lengthwise():
    free = np.ones((15, 21), bool)
    free[:6, 10] = free[9:, 10] = False
    long = [[3, 1], [3, -1], [-3, -1], [-3, 1]]
    assert optimum(LatticeModel(free, footprint=long), (4, 7, 0), (16, 7)) == 12
    assert optimum(LatticeModel(free, footprint=2), (4, 7, 0), (16, 7)) == np.inf
    assert LatticeModel(free, footprint=long).is_valid([[10, 7.3, 0.05], [10, 7, 1]]).tolist() == [
        True,
        False,
    ]


def test_the_heuristic_knows_the_walls_whatever_was_asked_before():
    free = np.ones((90, 120), bool)
    free[:80, 60] = False
    model, rng = LatticeModel(free), np.random.default_rng(0)
    size = len(pickle.dumps(model))
    assert model.heuristic(np.array([[58, 0, 0]]), np.array([[62, 0]])) > 140
    states, goals = rng.integers(0, 90, (2, 30, 3))
    goals[10:] = np.tile(goals[:10], (2, 1))
    model.heuristic(goals + 1, goals)  # leaves searches that did not go far
    fresh = pickle.loads(pickled := pickle.dumps(model))
    alone = [model.heuristic(state[None], goal[None])[0] for state, goal in zip(states, goals, strict=True)]
    assert fresh.heuristic(states, goals).tolist() == alone
    assert len(pickled) == size


def test_snap_makes_room_for_the_footprint_within_its_reach():
    free = np.ones((20, 30), bool)
    free[:, 15:] = False
    model = LatticeModel(free, footprint=BOX)
    assert model.snap(np.array([[13.4, 5.2, 0.1 + 2 * np.pi]])).tolist() == [[12, 5, 0]]
    with pytest.raises(InputError, match="no room within reach"):
        model.snap(np.array([[25, 5, 0]]))
    assert "it fits at 12,5,0" in model.goal_fault(np.array([13, 5, 0]))
    assert model.goal_fault(np.array([13, 5])) is None


def test_poses_that_are_nowhere_do_no_harm():
    model = LatticeModel(np.ones((5, 5), bool), footprint=1)
    poses = np.array([[np.nan, 0, 0], [-1e300, np.inf, 1], [-1, 2, 0], [2, 5, 0]])
    assert (model.successors(poses)[1] == np.inf).all()
    assert not model.is_valid(np.vstack([poses, [2, 2, np.nan]])).any()
    assert not model.crosses(poses[:2], model.free).any()
    assert (model.heuristic(poses, np.full((4, 3), 2)) == np.inf).all()


@pytest.mark.parametrize("axes", [2, 3])
def test_the_default_agent_gets_round_a_hidden_obstacle_with_noisy_poses(axes):
    known = np.ones((24, 36), np.uint8)
    hidden = known.copy()
    hidden[9:15, 17:19] = 0
    frame, footprint, rng = Frame(-1.0, 2.0, 0.3, 0.1), 0.1 * np.array(BOX), np.random.default_rng(0)
    model, real = (LatticeModel(GridMap(cells, frame), footprint=footprint) for cells in (known, hidden))
    start, goal = model.states_of([[4, 12, 0], [31, 12, 0]])
    bumps = []
    with raycmax.Agent(model) as agent:
        for _ in range(2):
            state, measured = start, start + rng.normal(0, 0.012, 3)
            bumps.append(0)
            for _ in range(400):
                if (action := agent.act(measured, goal[:axes])) is None:
                    break
                reached, costs = real.successors(state[None])
                state, before = reached[0, action], measured
                measured = state + rng.normal(0, 0.012, 3)
                bumps[-1] += costs[0, action] == np.inf
                agent.observe(before, action, None, measured)
            assert model.is_goal(state[None], goal[None, :axes])
            agent.end_repetition()
    assert bumps[0] > bumps[1]


def test_longer_moves_allow_more_noise_but_never_a_whole_cell(tmp_path):
    free = np.ones((5, 5), bool)
    assert LatticeModel(free).tolerance[0] == 0.5
    assert LatticeModel(free, write(tmp_path / "a.mprim", TINY_MPRIM)).tolerance[0] == 0.9
