import numpy as np
import pytest
from scipy.spatial import cKDTree

from raycmax.planner.outcomes.point_tree import PointTree


@pytest.mark.parametrize("count", [0, 1, 12, 13, 100, 3001])
@pytest.mark.parametrize("reach", [0.3, np.inf])
def test_it_finds_what_scipy_finds(count, reach):
    rng = np.random.default_rng(count)
    points, queries = rng.normal(size=(count, 3)).round(1), rng.normal(size=(50, 3))  # some are equal
    squares, rows = PointTree.of(points).nearest(queries, 5, reach)
    gaps, found = cKDTree(points).query(queries, 5, distance_upper_bound=reach)[0], rows < count
    assert np.array_equal(found, gaps < np.inf)
    assert squares[found] == pytest.approx(gaps[found] ** 2)
    assert np.linalg.norm(points[rows[found]] - queries[found.nonzero()[0]], axis=1) == pytest.approx(
        gaps[found]
    )
