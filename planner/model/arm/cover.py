"""A few balls for each of an arm's shapes, by which it is compared with many guessed obstacles at once."""

from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats

BALL = np.dtype([("link", "i8"), ("centre", "f8", (3,)), ("radius", "f8")])


class _Constants(NamedTuple):
    bulge: float = 0.005
    """A ball stands out of its shape by so many metres, and stands for the surface within twice that."""
    most: int = 32
    samples: int = 600


COVER = _Constants()


def cover(shapes: Array, vertices: Floats) -> Array:
    found = [
        (shape["link"], shape["pose"] @ np.append(ball[:3], 1), ball[3])
        for shape in shapes
        for ball in _balls_in(shape, vertices)
    ]
    return np.array(found, BALL)


def outline_of(shape: Any, vertices: Floats) -> Floats:
    """(N, 3) points in its own frame, whose hull is the shape or nearly so."""
    if shape["count"]:
        return vertices[shape["first"] : shape["first"] + shape["count"]]
    ways = spread_ways(200)
    rims = ways * [1, 1, 0] / np.linalg.norm(ways[:, :2], axis=1, keepdims=True)
    return np.asarray(np.sign(ways) * shape["half"] + shape["disc"] * rims + shape["radius"] * ways)


def spread_ways(count: int) -> Floats:
    """(count, 3) unit vectors, on Fibonacci's spiral."""
    heights, angles = (2 * np.arange(count) + 1) / count - 1, np.pi * (1 + 5**0.5) * (np.arange(count) + 0.5)
    rings = np.sqrt(1 - heights**2)
    return np.column_stack([rings * np.cos(angles), rings * np.sin(angles), heights])


def _balls_in(shape: Any, vertices: Floats) -> Floats:
    """(M, 4) chosen greedily, each for the most surface that no other stands for."""
    if shape["bound"] == shape["radius"]:
        return np.array([[0, 0, 0, shape["radius"]]])
    from scipy.spatial import ConvexHull
    from scipy.spatial.distance import cdist

    rng, hull = np.random.default_rng(0), ConvexHull(outline_of(shape, vertices), qhull_options="QJ")
    corners = hull.points[hull.simplices]
    areas = np.linalg.norm(np.cross(*(corners[:, 1:] - corners[:, :1]).swapaxes(0, 1)), axis=1) + 1e-18
    faces = rng.choice(len(areas), COVER.samples, p=areas / areas.sum())
    surface = np.einsum("nc,nca->na", rng.dirichlet(np.ones(3), COVER.samples), corners[faces])
    depths = rng.uniform(0, 1, (4, COVER.samples, 1)) ** 0.5 * np.ptp(surface, axis=0).min() / 2
    centres = (surface - depths * hull.equations[faces, :3]).reshape(-1, 3)
    radii = COVER.bulge - (centres @ hull.equations[:, :3].T + hull.equations[:, 3]).max(axis=1)
    covers, chosen = (
        (cdist(centres, surface) < radii[:, None] + 2 * COVER.bulge) & (radii > 0)[:, None],
        list[int](),
    )
    while len(chosen) < COVER.most and covers.any():
        chosen.append(best := int(covers.sum(axis=1).argmax()))
        covers = covers[:, ~covers[best]]
    return np.column_stack([centres, radii])[chosen]
