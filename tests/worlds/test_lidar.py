import numpy as np
import pytest
from scipy import ndimage

from raycmax import run
from raycmax.worlds.grid import make_grid
from raycmax.worlds.rover import make_rover
from tests.worlds.files import write_map, write_ros_map


def cells(points):
    return set(map(tuple, points.round().astype(int).tolist()))


def test_it_sees_as_far_as_its_range_and_not_through_walls(tmp_path):
    rows = ["........@", "..@.@...@", "........@"]
    env = make_grid(0, map=write_map(tmp_path / "a.map", *rows), start=(0, 1), goal=(7, 1), lidar=6).env
    info = env.reset(seed=0)[1]
    assert cells(info["blocked"]) == {(2, 1)}
    assert (1, 1) in cells(info["free"])
    assert not cells(info["free"]) & {(2, 1), (3, 1), (7, 0)}


def test_it_does_not_see_through_a_diagonal_wall(tmp_path):
    rows = ["...@.", "..@..", ".@..@", "@...."]
    env = make_grid(0, map=write_map(tmp_path / "a.map", *rows), start=(1, 1), goal=(0, 0), lidar=9).env
    assert all(x + y == 3 for x, y in cells(env.reset(seed=0)[1]["blocked"]))


def test_a_wall_that_has_gone_is_seen_free_among_few_other_points(tmp_path):
    shades = np.full((120, 120), 254)
    empty = write_ros_map(tmp_path, shades, "empty", resolution=0.05)
    shades[40:80, 70] = 0
    walled = write_ros_map(tmp_path, shades, "walled", resolution=0.05)
    task = {"start": (2.5, 3), "goal": (5, 3), "robot_radius": 0.25, "lidar": 3}
    env = make_grid(0, map=empty, real_map=walled, swap_map=empty, swap_at=1, **task).env
    before, after = env.reset(seed=0)[1], env.reset()[1]
    assert np.allclose(before["blocked"][:, 0], 3.525)
    assert len(before["blocked"]) == 40
    assert cells(before["blocked"] * 40) <= cells(after["free"] * 40)
    assert len(after["free"]) < 300


def test_a_grid_robot_with_a_lidar_never_bumps_into_hidden_walls():
    blind, seeing = (
        run(make_grid(1, hidden_walls=0.1, random_tasks=True, lidar=lidar), repetitions=4, values="table")
        for lidar in (None, 4)
    )
    assert seeing.succeeded
    assert blind.collisions > seeing.collisions == 0


@pytest.mark.parametrize("radius", [0.0, 0.25, 0.45])
def test_the_rovers_pallets_have_bodies_that_account_for_all_that_stops_it(radius):
    problem = make_rover(3, lidar=3, obstacles=2, robot_radius=radius)
    solid, free = problem.env.solid, problem.env.truth.floor.free
    clearance = ndimage.distance_transform_edt(~solid) * 0.05
    assert (clearance[~free] <= radius + 1e-6).all()
    assert (clearance[free] > 0.6 * radius).all()


def test_the_lidar_changes_no_move_and_places_its_points_by_the_measured_pose():
    plain, seeing, exact = (
        make_rover(3, **options).env for options in ({}, {"lidar": 3}, {"lidar": 3, "pose_noise": 0})
    )
    for env in (plain, seeing, exact):
        env.reset(seed=0)
    for action in (0, 1, 3, 0, 5):
        (seen, *_, bare), (same, *_, info), (true, *_, truth) = (
            e.step(action) for e in (plain, seeing, exact)
        )
        assert bare.keys() == {"collision"}
        assert (seen["observation"] == same["observation"]).all()
        relative = [
            (points["blocked"] - pose[:2]) @ [1, 1j] * np.exp(-1j * pose[2])
            for points, pose in ((info, same["observation"]), (truth, true["observation"]))
        ]
        assert len(relative[0])
        assert np.allclose(*relative)
