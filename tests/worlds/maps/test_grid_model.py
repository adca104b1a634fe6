import math
import pickle

import numpy as np
import pytest

from raycmax.common.errors import InputError
from raycmax.worlds.maps.grid_model import FEATURES, GridModel
from tests.worlds.files import write_map, write_ros_map


def neighbours(model, x, y):
    (reached,), (costs,) = model.successors(np.array([[x, y]]))
    return {tuple(cell): cost for cell, cost in zip(reached.tolist(), costs, strict=True) if cost < np.inf}


@pytest.fixture
def turned(tmp_path):
    shades = np.where(np.random.default_rng(0).random((12, 17)) < 0.3, 0, 254)
    return GridModel.from_file(write_ros_map(tmp_path, shades, resolution=0.05, origin=[-7.3, 10.1, 0.8]))


def test_moves_cut_no_corner_and_stay_on_the_map(tmp_path):
    model = GridModel.from_file(write_map(tmp_path / "a.map", ".@.", "...", "..."))
    diagonal = math.sqrt(2)
    assert neighbours(model, 1, 1) == {(0, 1): 1, (2, 1): 1, (1, 2): 1, (0, 2): diagonal, (2, 2): diagonal}
    assert neighbours(model, 0, 0) == {(0, 1): 1}
    for x, y in [(1, 0), (-1, 1), (3, 1), (1, -1), (0, 10**15), (np.nan, 1)]:
        assert neighbours(model, x, y) == {}


def test_swamp_is_entered_from_ground_and_water_only_from_water(tmp_path):
    model = GridModel.from_file(write_map(tmp_path / "a.map", "G.SSWW."))
    reachable = [sorted(x for x, _ in neighbours(model, column, 0)) for column in range(7)]
    assert reachable == [[1], [0, 2], [1, 3], [2], [5], [4, 6], []]


def test_the_heuristic_is_exact_on_an_empty_map_and_consistent(turned):
    empty = GridModel(np.ones((9, 9), bool))
    assert empty.heuristic(np.array([[1, 7]]), np.array([[4, 2]])) == pytest.approx(2 + 3 * math.sqrt(2))
    states = turned.states_of(np.argwhere(turned.free)[:, ::-1])
    goals = np.broadcast_to(states[5], states.shape)
    reached, costs = turned.successors(states)
    for action in range(8):
        after = costs[:, action] + turned.heuristic(reached[:, action], goals)
        assert (turned.heuristic(states, goals) <= after + 1e-12).all()
    assert np.flatnonzero(turned.is_goal(states + 0.01, goals)).tolist() == [5]


def test_states_are_metres_in_the_maps_frame(tmp_path):
    path = write_ros_map(tmp_path, [[0, 254, 254], [254, 254, 0]], origin=[10, 20, math.pi / 2])
    model = GridModel.from_file(path)
    assert model.free.tolist() == [[True, True, False], [False, True, True]]
    np.testing.assert_allclose(model.states_of(np.array([[0, 0], [2, 1]])), [[9.75, 20.25], [9.25, 21.25]])
    ((reached, cost),) = neighbours(model, 9.9, 20.1).items()
    assert (*reached, cost) == pytest.approx((9.75, 20.75, 0.5))
    assert (model.scales, model.tolerance) == (0.5, 0.25)


def test_a_cell_has_one_state_however_it_is_reached(turned):
    cells = np.argwhere(turned.free)[:, ::-1]
    centres = turned.states_of(cells)
    jittered = centres + np.random.default_rng(0).uniform(-0.015, 0.015, centres.shape)
    reached, costs = pickle.loads(pickle.dumps(turned)).successors(jittered)
    assert {state.tobytes() for state in reached[costs < np.inf]} <= {state.tobytes() for state in centres}
    assert turned.snap(jittered).tobytes() == centres.tobytes()
    np.testing.assert_array_equal(turned.cells_of(jittered), cells)


def test_snap_finds_the_nearest_free_centre(turned):
    centres = turned.states_of(np.argwhere(turned.free)[:, ::-1])
    points = centres.mean(axis=0) + np.random.default_rng(1).uniform(-0.3, 0.3, (500, 2))
    nearest = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
    np.testing.assert_array_equal(turned.snap(points), centres[nearest])


def test_integer_states_stay_integers_and_features_describe_them():
    model = GridModel(np.ones((2, 4), bool))
    states, goals = np.array([[3, 0]]), np.array([[1, 0]])
    assert model.successors(states)[0].dtype == model.snap(states).dtype == np.int64
    features = model.features(states, goals)
    assert (features.shape, features.dtype) == ((1, FEATURES), np.float32)
    assert features[0].tolist() == [0.75, 0, 0.25, 0, -0.5, 0, 0.5, 0, 0.5, 0, 0, 1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GridModel(np.zeros((2, 2), int)), "2-D bool array"),
        (lambda: GridModel(np.zeros((2, 2), bool)), "no free cell"),
        (lambda: GridModel(np.ones((2, 2), bool)).successors(np.zeros(2)), r"shape \(B, 2\)"),
        (lambda: GridModel(np.ones((2, 2), bool)).snap(np.array([[np.nan, 0]])), "finite"),
        (lambda: GridModel.from_file("a.map", robot_radius=-1), "robot_radius"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
