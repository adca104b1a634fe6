import math

import numpy as np
import pytest

from raycmax.worlds.grid.world import make_grid
from raycmax.worlds.maps.movingai import read_scenario
from raycmax.worlds.maps.ros_map import read_ros_map
from tests.worlds.files import PUBLIC, needs_public_maps

pytestmark = needs_public_maps


@pytest.mark.parametrize("scen", sorted(PUBLIC.glob("movingai/*.scen")), ids=lambda path: path.name)
def test_optima_are_the_published_lengths(scen):
    rows = read_scenario(scen)
    for row in (len(rows) // 2, len(rows) - 1):
        assert make_grid(0, scen=scen, row=row).optimal_cost == pytest.approx(rows[row].length, rel=1e-5)


@pytest.mark.parametrize(
    ("folder", "free", "unknown"),
    [
        ("aws_warehouse", 93698, 23607),
        ("nav2_depot", 179481, 0),
        ("ros1_negate", 88, 0),
        ("turtlebot3_world", 7939, 138722),
        ("willow", 109207, 234377),
    ],
)
def test_ros_maps_have_the_known_cell_counts_and_give_a_task(folder, free, unknown):
    (path,) = (PUBLIC / "ros" / folder).glob("*.yaml")
    assert np.count_nonzero(read_ros_map(path, "free").free) == free + unknown
    problem = make_grid(0, map=path)
    assert np.count_nonzero(problem.model.free) == free
    assert math.sqrt(free) / 2 < problem.optimal_cost / problem.model.cell_size < math.inf
