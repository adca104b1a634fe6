"""Circuits from a ROS map and its centre line."""

import numpy as np
import pytest

from raycmax import InputError
from raycmax.worlds.race import make_race
from raycmax.worlds.race.reading import read_centre_line
from tests.worlds.files import PUBLIC, write, write_ros_map

ANGLES = np.linspace(0, 2 * np.pi, 40, endpoint=False)
CIRCLE = 3 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])


def ring(folder, points, origin=(-5, -5, 0)):
    radii = np.hypot(*np.mgrid[-4.95:5:0.1, -4.95:5:0.1])
    if points is not None:
        np.savetxt(folder / "map_centerline.csv", points, delimiter=",")
    return write_ros_map(folder, 254 * (np.abs(radii - 3) < 0.9), resolution=0.1, origin=list(origin))


@pytest.mark.parametrize("origin", [(-5, -5, 0), (5, -5, np.pi / 2)])
def test_the_cars_corners_must_be_on_the_maps_floor(tmp_path, origin):
    problem = make_race(0, map=ring(tmp_path, CIRCLE, origin))
    assert problem.env.reset()[0]["desired_goal"] == pytest.approx([0.995 * 6 * np.pi], rel=0.01)
    along, across = (3.68, 0, np.pi / 2, 0, 0), (3.68, 0, 0, 0, 0)
    assert problem.model.is_valid(np.array([along, across])).tolist() == [True, False]


@pytest.mark.skipif(not (PUBLIC / "f1tenth").is_dir(), reason="F1TENTH's maps are absent")
@pytest.mark.parametrize(("name", "metres"), [("aut", 95), ("esp", 237), ("gbr", 202), ("mco", 179)])
def test_the_published_maps_are_read(name, metres):
    assert round(make_race(0, map=PUBLIC / "f1tenth" / f"{name}.yaml").model.circuit.length) == metres


@pytest.mark.parametrize(
    "text",
    [
        "0,0,1,1\n1.5,0,1,1\n1.5,-2,1,1",
        "# x_m, y_m\r\n0, 0\r\n1.5, 0\r\n\r\n1.5, -2\r\n0, 0\r\n",
        '\ufeffMy track\n"x";"y"\n0;0\n1,5;0\n1,5;0\n1,5;-2\n;\n',
        "0  0\n1.5 0\n1.5\t-2\n",
    ],
)
def test_a_centre_line_may_be_spelt_in_several_ways(tmp_path, text):
    points = read_centre_line(write(tmp_path / "line.csv", text))[0]
    assert points.tolist() == [[0, 0], [1.5, 0], [1.5, -2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs 3 rows"),
        ("0,0\n1,x\n", "line 2: it should begin with x and y"),
        ("O,0\n1,0\n", "line 1: it should begin"),
        ("0,0\n1,0\nnan,1\n", "line 3"),
        ("(1),(2)\n", "line 1"),
        ("0,0\n#REF!,1\n", "line 2"),
        ("0,0\n1\n", "line 2"),
    ],
)
def test_a_bad_row_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_centre_line(write(tmp_path / "line.csv", text))


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (None, r"needs its centre line beside it.*map_centerline\.csv"),
        (100 * CIRCLE, "line 1: .* should be in metres"),
        (CIRCLE / 2, "line 1: the car does not fit"),
        (CIRCLE[:15], "once round"),
    ],
)
def test_a_line_that_does_not_suit_the_map_is_refused(tmp_path, points, message):
    with pytest.raises(InputError, match=message):
        make_race(0, map=ring(tmp_path, points))
