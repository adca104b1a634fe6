import codecs

import numpy as np
import pytest
from PIL import Image

from raycmax.common.errors import InputError
from raycmax.worlds.maps.grid_map import Frame
from raycmax.worlds.maps.grid_model import GridModel
from raycmax.worlds.maps.ros_map import read_ros_map
from tests.worlds.files import write, write_ros_map, yaml_text

SHADES = np.array([[0, 205, 254], [254, 254, 0]], np.uint8)
KINDS = ["#?.", "..#"]
PLAIN = b"P2\n# saved by hand\n3 2\n# more\n255\n0 205 254\n254 254 0\n"


def kinds(path):
    """The map from the top row down: . is free, # occupied and ? unknown."""
    free, open_ = (read_ros_map(path, unknown).free[::-1] for unknown in ("blocked", "free"))
    return ["".join(row) for row in np.select([free, open_], [".", "?"], "#")]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        codecs.BOM_UTF8 + PLAIN.replace(b"\n", b"\r\n"),
        b"P2 3 2 100 0 50 100 100 100 0",
        b"P5\n# CREATOR: map_saver\n3 2\n255\n" + SHADES.tobytes(),
        b"P5 3 2 65535\n" + (SHADES.astype(int) * 257).astype(">u2").tobytes(),
        b"P5 3 2 1020\n" + (SHADES.astype(int) * 4).astype(">u2").tobytes(),
        b"P5\r\n# note\r\n3 2\r\n255\n" + SHADES.tobytes(),
        b"P5 3 2 255\r\n" + SHADES.tobytes()[1:],
        b"P5 3 2 255\n" + SHADES.tobytes() + b"\n",
    ],
    ids=[
        "P2",
        "P2 from Notepad",
        "P2 of 100",
        "P5",
        "16 bits",
        "10 bits",
        "CRLF within the header",
        "CR, then shade 10",
        "a last LF",
    ],
)
def test_kinds_of_pgm(tmp_path, content):
    write(tmp_path / "map.pgm", content)
    assert kinds(write(tmp_path / "map.yaml", yaml_text())) == KINDS


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA", "I;16"])
def test_kinds_of_png(tmp_path, mode):
    image = (
        Image.fromarray(SHADES * np.uint16(257)) if mode == "I;16" else Image.fromarray(SHADES).convert(mode)
    )
    image.save(tmp_path / "map.png")
    assert kinds(write(tmp_path / "map.yaml", yaml_text(image="map.png"))) == KINDS


def test_colours_are_averaged_and_transparency_is_unknown(tmp_path):
    path = write(tmp_path / "map.yaml", yaml_text(image="map.png"))
    pixels = [[(0, 255, 0, 255), (255, 255, 150, 255), (255, 255, 255, 254), (0, 0, 0, 0)]]
    Image.fromarray(np.array(pixels, np.uint8)).save(tmp_path / "map.png")
    assert kinds(path) == ["#.??"]
    Image.fromarray(SHADES).save(tmp_path / "map.png", transparency=0)
    assert kinds(path) == ["??.", "..?"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "###?.."),
        ({"negate": "true"}, "..??##"),
        ({"mode": "scale"}, "###..."),
        ({"mode": "Raw"}, "..#???"),
        ({"occupied_thresh": 1.0, "free_thresh": 0.0}, "#????."),
    ],
)
def test_modes_and_thresholds(tmp_path, changes, expected):
    assert kinds(write_ros_map(tmp_path, [[0, 30, 80, 128, 254, 255]], **changes)) == [expected]


def test_a_threshold_that_frees_the_unknown_grey_is_warned_of(tmp_path, caplog):
    read_ros_map(write_ros_map(tmp_path, SHADES))
    read_ros_map(write_ros_map(tmp_path, [[0, 254]], free_thresh=0.25))
    assert not caplog.records
    read_ros_map(write_ros_map(tmp_path, SHADES, free_thresh=0.25))
    assert "map.yaml, line 6: free_thresh 0.25" in caplog.text


@pytest.mark.parametrize(
    ("changes", "yaw", "warning"),
    [
        (
            {"model": "waffle"},
            0,
            "line 7: unknown keys are ignored: ['model']; if 'model' is meant as 'mode'",
        ),
        ({"origin": "[0, 0, -nan]"}, 0, "line 3: the origin's yaw is not a number, and is taken as 0"),
        ({"origin": "[0, 0, .NaN]"}, 0, "taken as 0"),
        ({"origin": [0, 0, 0.5]}, 0.5, "line 3: the map is turned by its origin's yaw of 0.5, which Nav2"),
    ],
)
def test_an_odd_map_loads_with_a_warning(tmp_path, caplog, changes, yaw, warning):
    assert read_ros_map(write_ros_map(tmp_path, SHADES, **changes)).frame == Frame(0, 0, yaw, 0.5)
    assert warning in caplog.text


@pytest.mark.parametrize("image", ["images/map.pgm", "images\\map.pgm", "/home/other/beside.pgm", None])
def test_yaml_as_people_save_it(tmp_path, image):
    (tmp_path / "images").mkdir()
    absolute = write(tmp_path / "images" / "map.pgm", PLAIN)
    write(tmp_path / "beside.pgm", PLAIN)
    text = yaml_text(image=image or absolute, resolution="5e-2", origin="[1, '2', -0.5] # m", floor="{a: 1}")
    path = write(tmp_path / "map.yaml", "\ufeff" + text.replace(": ", ":\t").replace("\n", "\r\n\r\n"))
    assert kinds(path) == KINDS
    assert read_ros_map(path).frame == Frame(1, 2, -0.5, 0.05)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "map.yaml: a ROS map has lines such as"),
        (yaml_text(negate=None), "map.yaml: the key 'negate' is missing"),
        (
            yaml_text(resolution=None, resoluton=1),
            "line 6: unknown key 'resoluton'; did you mean 'resolution'",
        ),
        (yaml_text(resolution=0), "line 2: resolution is '0', but should be greater"),
        (yaml_text(resolution="0,05"), "line 2: resolution is '0,05', but should be a valid number"),
        (yaml_text(origin=[0, 0]), r"line 3: origin .* \[x, y, yaw\]"),
        (yaml_text(origin="[nan, 0, 0]"), "line 3: origin .* its x should be a finite number"),
        (yaml_text(origin="[0, 0"), "line 3: this is not valid YAML"),
        (yaml_text(free_thresh=0.9), "line 6: free_thresh is above occupied_thresh"),
        (yaml_text(mode="binary"), "line 7: mode is 'binary'"),
        (yaml_text() + "negate: 1", "line 7: negate was already given another value on line 4"),
        (yaml_text(image="absent.pgm"), "line 1: image .*absent.pgm: there is no such file"),
        (yaml_text(image="map.yaml"), "line 1: image .*map.yaml: this is not a PGM"),
    ],
)
def test_a_broken_yaml_names_the_line_and_cause(tmp_path, text, message):
    write(tmp_path / "map.pgm", PLAIN)
    with pytest.raises(InputError, match=message):
        read_ros_map(write(tmp_path / "map.yaml", text))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN[:-6], "truncated"),
        (b"P5 3 2 255\n\0\0", "truncated"),
        (b"P5 3 2 255\r\n\0\r\n\0\0\0\0", "ends in CRLF.*text mode"),
        (b"P5\r\n3 2\r\n255\r\n" + bytes(6), "ends in CRLF"),
        (b"P5\r\n3 2\r\n65535\r\n" + bytes(12) + b"\r\n", "ends in CRLF"),
        (b"P6\r\n3 2\r\n255\r\n" + bytes(18), "ends in CRLF"),
        (b"P5 3 2 255 \n" + bytes(6), "more than one byte of white space"),
        (b"P5 3 2 255\n\n" + bytes(5) + b"\n", "more than one byte of white space"),
        (b"P5 8193 8192 255\n", "too large at 8193 × 8192"),
        (b"P5 10000 10000 255\n", "too large"),
        (b"P5 99999 99999 255\n", "too large"),
    ],
)
def test_a_broken_image_is_named(tmp_path, content, message):
    write(tmp_path / "map.pgm", content)
    with pytest.raises(InputError, match=rf"map\.pgm: .*{message}"):
        read_ros_map(write(tmp_path / "map.yaml", yaml_text()))


def test_the_robots_radius_grows_walls_by_a_disc(tmp_path):
    shades = np.full((31, 9), 254)
    shades[15, 4] = 0
    y, x = np.indices(shades.shape)
    model = GridModel.from_file(write_ros_map(tmp_path, shades, resolution=0.05), robot_radius=0.15)
    np.testing.assert_array_equal(model.free, np.hypot(x - 4, y - 15) > 3)


@pytest.mark.parametrize(
    ("cell_size", "columns"), [(0.05, "..#...."), (0.1, ".#."), (0.15, "#."), (0.125, "##")]
)
def test_a_coarse_cell_is_blocked_by_any_wall_that_it_overlaps(tmp_path, cell_size, columns):
    shades = np.full((7, 7), 254)
    shades[-1, 2] = 0
    model = GridModel.from_file(write_ros_map(tmp_path, shades, resolution=0.05), cell_size=cell_size)
    assert "".join(np.where(model.free[0], ".", "#")) == columns
    assert model.free[1:].all()
    assert model.states_of(np.zeros((1, 2))).tolist() == [[cell_size / 2] * 2]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("map.yaml", {"cell_size": 0.1}, "finer than the map's resolution"),
        ("map.yaml", {"cell_size": 9}, "larger than the map"),
        ("map.yaml", {"robot_radius": 9}, "no free cell is left with robot_radius 9"),
        ("map.pgm", {}, "give the .yaml file"),
    ],
)
def test_options_that_do_not_fit_the_map(tmp_path, name, options, message):
    write_ros_map(tmp_path, SHADES)
    with pytest.raises(InputError, match=message):
        GridModel.from_file(tmp_path / name, **options)


def test_a_map_without_floor_names_what_closed_it(tmp_path):
    pixels = np.full((3, 4, 4), 255, np.uint8)
    pixels[1:, :, 3], pixels[0, :, :3] = 0, 0
    Image.fromarray(pixels).save(tmp_path / "map.png")
    path = write(tmp_path / "clear.yaml", yaml_text(image="map.png"))
    with pytest.raises(InputError, match="8 of the image's 12 pixels are transparent") as refusal:
        GridModel.from_file(path)
    assert "negate" not in str(refusal.value).replace(str(tmp_path), "")
    assert GridModel.from_file(path, unknown="free").free.sum() == 8

    pixels[2, 3, 3] = 255
    Image.fromarray(pixels).save(tmp_path / "map.png")
    assert "transparent" in GridModel.from_file(path).fault_at(np.array([0.2, 0.2]))
    with pytest.raises(InputError, match="check mode"):
        GridModel.from_file(write_ros_map(tmp_path, [[254]], mode="raw"))
    with pytest.raises(InputError, match="check negate"):
        GridModel.from_file(write_ros_map(tmp_path, [[254]], negate=1))
