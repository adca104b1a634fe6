"""SBPL's and Nav2's files: what they mean, however they were saved, and what is said when they are wrong."""

import json
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from raycmax import InputError, LatticeModel
from raycmax.worlds.maps.lattice.footprint import Footprint
from raycmax.worlds.maps.lattice.primitives import default_primitives
from raycmax.worlds.maps.lattice.reading import read_primitives
from raycmax.worlds.maps.lattice.sbpl_map import read_sbpl_map
from tests.worlds.files import PUBLIC, needs_public_maps, write, write_map, write_ros_map
from tests.worlds.maps.lattice.samples import (
    TINY_CFG,
    TINY_MPRIM,
    TINY_NAV2,
    cfg_text,
    mprim_text,
    nav2_text,
    optimum,
)
from tests.worlds.maps.test_damaged_files import EDITS, FUZZ_EXAMPLES

FILES = {"a.cfg": TINY_CFG, "a.mprim": TINY_MPRIM, "a.json": TINY_NAV2}
SAVINGS = {
    "a byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "blank lines and indents": lambda text: "\n" + text.replace("\n", " \n\n  "),
    "one line": lambda text: text.replace("\n", " "),
    "no space after a colon": lambda text: text.replace(": ", ":"),
    "a space before a colon": lambda text: text.replace(":", " :"),
    "exponents": lambda text: text.replace("0.25,", "2.5e-1,").replace("0.2500 ", "2.5E-01 "),
}
SEEDED = settings(
    max_examples=FUZZ_EXAMPLES or 100, derandomize=not FUZZ_EXAMPLES, deadline=None, database=None
)


def model_with(folder, name, content):
    for other, clean in FILES.items():
        write(folder / other, content if other == name else clean)
    return LatticeModel.from_files(folder / "a.cfg", folder / ("a.mprim" if name == "a.cfg" else name))


def test_costs_follow_sbpl(tmp_path):
    """1 s ahead, times 3, times 1 + 4; and a quarter turn in twice 2 s."""
    model = model_with(tmp_path, "a.cfg", TINY_CFG)
    assert model.successors(model.task[0][None])[1].tolist() == [[15_000, 4000]]


def test_sbpl_truncates_positions(tmp_path):
    model = LatticeModel.from_files(
        write(tmp_path / "a.cfg", cfg_text([[0] * 15], end="0.35 0 0", cell=0.025))
    )
    assert model.cells_of(model.task[1][None]).tolist() == [[13, 0, 0]]


@pytest.mark.parametrize(
    ("crossed", "footprint", "allowed"),
    [(252, None, True), (253, None, False), (127, 0.2, True), (128, 0.2, False)],
)
def test_sbpl_thresholds(tmp_path, crossed, footprint, allowed):
    costs = [[0] * 5, [0, 0, crossed, 0, 0], [0, 0, 254, 0, 0]]
    files = write(tmp_path / "a.cfg", cfg_text(costs)), write(tmp_path / "a.mprim", TINY_MPRIM)
    model = LatticeModel.from_files(*files, footprint)
    assert np.isfinite(model.successors(model.states_of([[1, 1, 0]]))[1][0, 0]) == allowed


def test_the_heuristic_skips_the_cells_that_sbpl_skips(tmp_path):
    sparse = TINY_MPRIM.replace("poses: 3", "poses: 2").replace("0.2500 0.0000 0.0000\n", "")
    files = write(tmp_path / "a.cfg", cfg_text([[0, 254, 0]])), write(tmp_path / "a.mprim", sparse)
    model = LatticeModel.from_files(*files)
    assert optimum(model, *model.task) == 3000


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("save", SAVINGS.values(), ids=SAVINGS)
def test_files_read_the_same_however_they_were_saved(tmp_path, name, save):
    clean = model_with(tmp_path, name, FILES[name]).fingerprint
    assert model_with(tmp_path, name, save(FILES[name])).fingerprint == clean


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("a.cfg", "obsthresh", "obstresh", "line 2: 'obsthresh:' should come next, not 'obstresh:'"),
        ("a.cfg", "0.25", "0,25", "line 5: cellsize(meters) should be a number, not '0,25'; use a decimal"),
        ("a.cfg", "0 4 1", "0 4", "line 11: the row has 2 cells, but the width is 3"),
        ("a.cfg", "0 4 1", "0 256 1", "line 11: a cell's cost should be a whole number from 0 to 255"),
        ("a.cfg", "0 0 254\n", "", "line 11: the file ends after 1 of 2 rows"),
        ("a.cfg", "3 2", "9000 9000", "line 1: the map is too large"),
        ("a.mprim", "primitives: 2", "primitives: 3", "line 18: the file ends after 2 of 3 primitives"),
        ("a.mprim", "primitives: 2", "primitives: 1", "line 12: totalnumberofprimitives is 1, but"),
        ("a.mprim", "2 0 0", "3 0 0", "line 4: this primitive is wrong: its last pose is 2, 0 cells"),
        ("a.mprim", "0 0 -1", "0 0 1", "line 12: this primitive is wrong: its last pose has heading 3"),
        ("a.mprim", "poses: 3", "poses: 4", "line 12: the x of pose 4 of 4 should be a number"),
        ("a.mprim", "angles: 4", "angles: 400", "line 2: numberofangles should be from 1 to 256"),
        ("a.mprim", "0.250000", "0.24", "the resolution is 0.24 m, but the cells of"),
        ("a.json", "[0.5, 0.0, 0.0]", "[0.5, 0.0]", "line 7: primitives[0].poses[1][2]: it is missing"),
        ("a.json", "[0.5, 0.0, 0.0]", "[0.6, 0, 0]", "line 5: primitives[0]: it ends between the cells"),
        ("a.json", 'index": 1, "p', 'index": 2, "p', "line 8: primitives[1].end_angle_index: there are only"),
        ("a.json", '0.25, "num', 'NaN, "num', "line 2: lattice_metadata.grid_resolution: input should be"),
        ("a.json", "]},\n  {", "]}\n  {", "line 8: this is not valid JSON"),
        ("a.json", TINY_NAV2, "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_an_error_names_the_file_the_line_and_the_cause(tmp_path, name, old, new, message):
    with pytest.raises(InputError, match=f"{name}.*{re.escape(message)}"):
        model_with(tmp_path, name, FILES[name].replace(old, new))


@pytest.mark.parametrize("name", FILES)
def test_only_input_errors_come_out_of_a_damaged_file(tmp_path, name):
    @SEEDED
    @given(EDITS)
    def read_damaged(edits):
        damaged = bytearray(FILES[name].encode())
        for place, removed, inserted in edits:
            first = place % (len(damaged) + 1)
            damaged[first : first + removed] = inserted
        with suppress(InputError):
            model = model_with(tmp_path, name, damaged)
            assert optimum(model, *model.task) >= 0

    read_damaged()


@pytest.mark.parametrize("name", FILES)
def test_only_input_errors_come_out_of_odd_numbers(tmp_path, name):
    parts = re.split(r"((?<=[ \[\n])-?[0-9][0-9.]*)", FILES[name])
    odd = st.sampled_from(["0", "1", "-1", "2", "0.3", "1e-6", "1e6", "1e9", "255", "-7", "60", "null", "[]"])

    @SEEDED
    @given(st.dictionaries(st.sampled_from(range(1, len(parts), 2)), odd, max_size=3))
    def read_changed(changes):
        with suppress(InputError):
            model = model_with(tmp_path, name, "".join(changes.get(*part) for part in enumerate(parts)))
            assert optimum(model, *model.task) >= 0

    read_changed()


def test_any_costs_are_read_back(tmp_path):
    @SEEDED
    @given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2)))
    def read_back(costs):
        assert np.array_equal(read_sbpl_map(write(tmp_path / "a.cfg", cfg_text(costs))).costs, costs)

    read_back()


@pytest.mark.parametrize(("name", "spell"), [("a.mprim", mprim_text), ("a.json", nav2_text)])
def test_primitives_with_uneven_headings_are_read_back(tmp_path, name, spell):
    @settings(SEEDED, max_examples=5)
    @given(st.floats(0.01, 2))
    def read_back(resolution):
        written = default_primitives(resolution, reverse=False)
        read = read_primitives(write(tmp_path / name, spell(written)))
        assert np.allclose(read.angles, written.angles)
        for ours, theirs in zip(read.primitives, written.primitives, strict=True):
            assert (ours.heading, ours.end) == (theirs.heading, theirs.end)
            assert np.allclose(np.exp(1j * ours.poses), np.exp(1j * theirs.poses), atol=1e-6)

    read_back()


def test_reversing_borrows_the_opposite_heading(tmp_path):
    files = write_map(tmp_path / "a.map", "...."), write(tmp_path / "a.json", TINY_NAV2)
    assert optimum(LatticeModel.from_files(*files), (3, 0, 0), (2, 0)) == np.inf
    assert optimum(LatticeModel.from_files(*files, reverse=True), (3, 0, 0), (2, 0, 0)) == 2


def test_a_map_is_coarsened_to_a_multiple_of_its_resolution(tmp_path):
    primitives, white = write(tmp_path / "a.json", TINY_NAV2), np.full((10, 20), 254)
    assert LatticeModel.from_files(
        write_ros_map(tmp_path, white, resolution=0.05), primitives
    ).free.shape == (2, 4)
    with pytest.raises(InputError, match=r"resolution is 0\.25 m.* 0\.1 m.*cell_size = 0\.25"):
        LatticeModel.from_files(write_ros_map(tmp_path, white, resolution=0.1), primitives)


@pytest.mark.parametrize(("mode", "white", "grey"), [("scale", 255, 127), ("raw", 0, 50)])
def test_a_half_occupied_cell_doubles_the_cost(tmp_path, mode, white, grey):
    keys = {"resolution": 0.25, "mode": mode, "free_thresh": 0, "occupied_thresh": 1}
    floor = write_ros_map(tmp_path, [[white] * 3, [white, grey, white]], **keys)
    model = LatticeModel.from_files(floor, write(tmp_path / "a.json", TINY_NAV2))
    assert model.successors(model.states_of([[0, 0, 0], [0, 1, 0]]))[1][:, 0].tolist() == [1, 0.5]


@pytest.mark.parametrize(
    "text",
    ["[[1, 0], [-1, 0.5], [-1, -0.5]]", '"[ [1,0],\n[-1,.5], [-1,-5e-1], ]"', "(1,0),(-1,0.5),(-1,-0.5)"],
)
def test_a_footprint_as_people_write_it(text):
    assert Footprint.parse(text).corners.tolist() == [[1, 0], [-1, 0.5], [-1, -0.5]]


@pytest.mark.parametrize(
    "wrong",
    [-1, "nan", "big", [[0, 0], [1, 1]], [[0, 0], [1, 1], [2, 2]], [[1, 1], [-1, -1], [1, -1], [-1, 1]], 500],
)
def test_a_wrong_footprint_is_named(wrong):
    with pytest.raises(InputError, match="setting footprint"):
        LatticeModel(np.ones((3, 3), bool), footprint=wrong)


@SEEDED
@given(st.text("[](),-.e0123 ", max_size=30))
def test_any_text_is_a_footprint_or_an_input_error(text):
    with suppress(InputError):
        Footprint.parse(text)


def test_plan_from_the_command_line(cli, tmp_path):
    model_with(tmp_path, "a.cfg", TINY_CFG)
    sbpl = "plan", "--map", tmp_path / "a.cfg", "--primitives", tmp_path / "a.mprim", "--json"
    assert json.loads(cli(*sbpl)[1]) == {"costs": [15_000]}
    assert json.loads(cli(*sbpl, "--goal", "0.1,0.4")[1]) == {"costs": [None]}
    floor = "plan", "--map", write_map(tmp_path / "a.map", *["......."] * 3), "--start", "1,1,0"
    assert cli(*floor, "--goal", "5,1,0", "--primitives", "default")[:2] == (0, "4\n")
    status, _, error = cli(*floor, "--goal", "6,1", "--footprint", "1")
    assert (status, "the goal 6,1 puts the footprint on a wall" in error) == (2, True)


@needs_public_maps
@pytest.mark.parametrize(("name", "cost"), [("env1", 8348), ("cubicle-25mm-inflated-env", 119_407)])
def test_optimal_costs_are_those_of_sbpl(name, cost):
    model = LatticeModel.from_files(PUBLIC / f"sbpl/{name}.cfg", PUBLIC / "sbpl/pr2.mprim")
    assert optimum(model, *model.task) == pytest.approx(cost, rel=1e-3)


@needs_public_maps
@pytest.mark.parametrize(
    "path",
    sorted([*PUBLIC.glob("sbpl/*.mprim"), *PUBLIC.glob("nav2_lattice/*.json")]),
    ids=lambda path: path.name,
)
def test_public_primitives_cross_open_floor(path):
    assert optimum(LatticeModel(np.ones((30, 60), bool), path), (5, 15, 0), (53, 15, 0)) == pytest.approx(
        48, 1e-3
    )
