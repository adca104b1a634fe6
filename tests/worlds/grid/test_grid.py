import math
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from raycmax.common.errors import InputError
from raycmax.worlds.grid.dynamics import GridDynamics
from raycmax.worlds.grid.world import GridModel, make_grid
from tests.worlds.files import write, write_map, write_ros_map

EAST, SOUTH_EAST, SOUTH = 0, 1, 2


@pytest.fixture
def maps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_map(tmp_path / "open.map", "...", ".@.", "...")
    write_map(tmp_path / "shut.map", ".@.", ".@.", "...")
    write_map(tmp_path / "split.map", ".@.", ".@.", ".@.")
    write_map(tmp_path / "small.map", "..", "..")
    write(tmp_path / "a.scen", "version 1\n0 maps/open.map 3 3 0 0 2 0 2\n0 maps/open.map 3 3 0 0 2 2 4\n")
    write_ros_map(tmp_path, np.full((3, 3), 254), "ros")
    write_ros_map(tmp_path, np.full((3, 3), 254), "moved", origin=[1, 0, 0])
    return {"map": "open.map", "start": "0,0", "goal": (2, 0)}


def tasks_of(env, count, seed=0):
    observations = [env.reset(seed=seed)[0]] + [env.reset()[0] for _ in range(count - 1)]
    return [(tuple(each["observation"]), tuple(each["desired_goal"])) for each in observations]


def test_a_bump_into_a_hidden_wall_stays_put_at_the_moves_cost(maps):
    problem = make_grid(0, **maps, real_map="shut.map")
    env = problem.env
    assert (problem.optimal_cost, env.model_optimal_cost(), env.model_is_optimistic()) == (6, 2, True)
    env.reset(seed=0)
    for action, cost in [(EAST, 1), (SOUTH_EAST, math.sqrt(2))]:
        observation, reward, terminated, *_ = env.step(action)
        assert (observation["observation"].tolist(), reward, terminated) == ([0, 0], -cost, False)
    assert [env.step(action)[2] for action in (2, 2, 0, 0, 6, 6)] == [False] * 5 + [True]


def test_a_model_with_a_wall_too_many_is_not_optimistic(maps):
    assert (
        make_grid(0, **maps | {"map": "shut.map", "real_map": "open.map"}).env.model_is_optimistic() is False
    )


def test_a_door_closes_and_reopens(maps):
    problem = make_grid(0, **maps, swap_map=["shut.map", "open.map"], swap_at=[2, 4])
    assert problem.optimal_cost is None
    seen = []
    for seed in (0, None, None, None, None, 0):
        problem.env.reset(seed=seed)
        seen.append((problem.env.optimal_cost(), problem.env.step(EAST)[0]["observation"][0]))
    assert seen == [(2, 1), (2, 1), (6, 0), (6, 0), (2, 1), (2, 1)]


def test_a_scenario_finds_its_map_by_base_name(maps):
    assert [make_grid(0, scen="a.scen", row=row).optimal_cost for row in (None, 1)] == [2, 4]


def test_costs_on_a_ros_map_are_metres(maps):
    problem = make_grid(0, map="ros.yaml", start="0.1, 0.2", goal="1.4,0.4")
    observation, _ = problem.env.reset(seed=0)
    assert (observation["observation"].tolist(), problem.optimal_cost) == ([0.25, 0.25], 1.0)
    assert problem.env.step(EAST)[1] == -0.5


def test_a_slide_goes_sideways_until_the_ice_ends_and_is_paid_for():
    free, ice = np.ones((5, 4), bool), np.zeros((5, 4), bool)
    ice[:, 1], ice[0, 3] = True, True
    dynamics, rng = GridDynamics(GridModel(free).map, ice), np.random.default_rng(0)
    assert dynamics.step((0, 0), EAST, rng) == ((1, 2), 3)
    assert dynamics.step((0, 3), EAST, rng) == ((1, 4), 2)
    assert dynamics.step((2, 0), EAST, rng) == ((3, 1), 2)
    assert dynamics.step((1, 0), EAST, rng) == ((2, 0), 1)


def test_ice_lies_on_the_models_route_and_never_beats_the_model():
    ratios = []
    for seed in range(10):
        problem = make_grid(seed, ice=0.2)
        env = problem.env
        x, y = GridDynamics(problem.model.map).best_route(*env.task).T
        assert env.dynamics.ice[y, x].sum() >= 5
        assert env.dynamics.ice.sum() / problem.model.free.sum() == pytest.approx(0.2, abs=0.02)
        ratios.append(problem.optimal_cost / env.model_optimal_cost())
    assert min(ratios) > 1 - 1e-9
    assert np.median(ratios) > 1.03


@pytest.mark.parametrize("ice", [0.3, 0.8])
def test_ice_and_hidden_walls_cut_no_place_off(tmp_path, ice):
    for seed in range(8):
        rows = np.random.default_rng(seed).choice(list("...@"), (16, 16))
        path = write_map(tmp_path / "a.map", *map("".join, rows))
        env = make_grid(seed, map=path, ice=ice, hidden_walls=0.1, random_tasks=True).env
        _, parts = connected_components(env.dynamics.graph, connection="strong")
        assert env.dynamics.ice.any()
        assert len({parts[env.dynamics.node(cell)] for cell in env.tasks.cells}) == 1


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_hidden_walls_take_their_share_and_keep_the_map_in_one_piece(share):
    for seed in range(10):
        problem = make_grid(seed, hidden_walls=share)
        known, real = problem.model.free, problem.env.dynamics.map.free
        assert not (real & ~known).any()
        assert 1 - real.sum() / known.sum() == pytest.approx(share, abs=0.002)
        assert ndimage.label(real)[1] == 1
        assert problem.env.model_optimal_cost() <= problem.optimal_cost + 1e-9 < math.inf


def test_slip_veers_to_either_side_and_stays_put_at_a_wall():
    dynamics, rng = GridDynamics(GridModel(np.ones((2, 2), bool)).map, slip=0.2), np.random.default_rng(0)
    counts = Counter(dynamics.step((0, 0), EAST, rng)[0] for _ in range(5000))
    assert counts == pytest.approx({(1, 0): 4000, (0, 1): 500, (0, 0): 500}, rel=0.1)


def test_the_expected_optimum_in_a_corridor(tmp_path):
    path = write_map(tmp_path / "a.map", ".....")
    assert make_grid(0, map=path, start="0,0", goal="4,0", slip=0.2).optimal_cost == pytest.approx(4 / 0.8)


@pytest.mark.parametrize("slip", [0, 0.2, 0.7])
def test_the_optimum_is_that_of_plain_value_iteration(slip):
    problem = make_grid(1, size=12, ice=0.3, hidden_walls=0.05, slip=slip)
    real, (start, goal) = problem.env.dynamics, problem.env.task
    steady = GridDynamics(real.map, real.ice)
    cells = [(x, y) for y, x in np.argwhere(real.map.free).tolist()]
    steps = [[steady.step(cell, action, None) for action in range(8)] for cell in cells]
    reached = np.array([[cells.index(cell) for cell, _ in row] for row in steps])
    costs, values = np.array([[cost for _, cost in row] for row in steps]), np.zeros(len(cells))
    for _ in range(1000):
        totals = costs + values[reached]
        values = ((1 - slip) * totals + slip / 2 * (np.roll(totals, 2, 1) + np.roll(totals, -2, 1))).min(
            axis=1
        )
        values[cells.index(goal)] = 0
    assert problem.optimal_cost == pytest.approx(values[cells.index(start)])


def test_a_seed_fixes_the_instance_with_its_ends_far_apart():
    first, again, other = (make_grid(seed, ice=0.1, hidden_walls=0.02) for seed in (3, 3, 4))
    assert (first.env.task, first.optimal_cost) == (again.env.task, again.optimal_cost)
    assert first.env.task == make_grid(3).env.task != other.env.task
    assert min(make_grid(seed).optimal_cost for seed in range(10)) > 30
    assert make_grid(0, size=8).settings["max_steps"] == 500 < make_grid(0, size=100).settings["max_steps"]


def test_random_tasks_do_not_depend_on_what_the_robot_does():
    problem = make_grid(0, random_tasks=True, slip=0.3)
    env, tasks = problem.env, tasks_of(problem.env, 10)
    assert problem.optimal_cost is None
    assert len(set(tasks)) == 10
    assert tasks != tasks_of(env, 10, seed=1)
    env.reset(seed=0)
    env.step(SOUTH)
    assert tuple(env.reset()[0]["desired_goal"]) == tasks[1][1]


def test_stations_are_visited_one_from_another():
    env = make_grid(0, stations=4, ice=0.3, hidden_walls=0.1).env
    tasks = tasks_of(env, 40)
    assert len({goal for _, goal in tasks}) == 4
    assert all(before[1] == after[0] != after[1] for before, after in pairwise(tasks))
    assert 0 < env.optimal_cost() < math.inf


def test_a_map_too_large_for_a_graph_runs_without_an_optimum(monkeypatch):
    for module in ("world", "dynamics"):
        monkeypatch.setattr(f"raycmax.worlds.grid.{module}.MAX_GRAPH_CELLS", 100)
    assert make_grid(0).optimal_cost is None
    with pytest.raises(InputError, match="up to 100 free cells"):
        make_grid(0, ice=0.1)


NO_ENDS = {"start": None, "goal": None}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start": "1,1"}, "start 1,1 is on a blocked cell of open.map"),
        ({"goal": "3,0"}, "goal 3,0 is off the map open.map"),
        ({"goal": "1.5,0"}, "whole column and row"),
        ({"goal": "2;0"}, "setting goal = '2;0'.*X,Y"),
        ({"goal": None}, "start and goal go together"),
        ({"start": "1,0", "real_map": "shut.map"}, "start 1,0 is on a blocked cell of shut.map"),
        ({"map": "split.map"}, "unreachable from the start 0,0 on split.map"),
        ({"swap_map": "split.map", "swap_at": 3}, "unreachable from the start 0,0 on split.map"),
        ({"map": "split.map", "scen": "a.scen", **NO_ENDS}, "a.scen, line 2: the goal 2,0 is unreachable"),
        ({"real_map": "small.map"}, "small.map: its size is 2 × 2 cells, but that of open.map is 3 × 3"),
        ({"map": "ros.yaml", "real_map": "moved.yaml", **NO_ENDS}, "moved.yaml: .*origin differs"),
        ({"real_map": "ros.yaml"}, "ros.yaml: its kind"),
        ({"scen": "a.scen", "row": 2, **NO_ENDS}, "a.scen: there is no row 2"),
        ({"scen": "a.scen"}, "either start and goal or scen"),
        ({"stations": 9, **NO_ENDS}, "9 connected cells .* only 8"),
        ({"swap_map": "shut.map"}, "each swap_map needs one swap_at"),
        ({"swap_map": ["shut.map"] * 2, "swap_at": [3, 3]}, "swap_at should rise"),
        ({"row": 1}, "row needs scen"),
        ({"size": 20}, "size is for a generated map"),
        ({"slip": 1}, "setting slip"),
        ({"hiden_walls": 0.1}, "did you mean 'hidden_walls'"),
    ],
)
def test_mistakes_are_named(maps, changes, message):
    with pytest.raises(InputError, match=message):
        make_grid(0, **maps | changes)
