import pytest

from raycmax.common.errors import InputError
from raycmax.common.text import read_text
from raycmax.worlds.maps.grid_map import BLOCKED, GROUND, SWAMP, WATER
from raycmax.worlds.maps.grid_model import GridModel
from raycmax.worlds.maps.movingai import read_movingai_map, read_scenario
from raycmax.worlds.maps.queries import read_queries
from tests.worlds.files import map_text, write

MAP = map_text([".G@O", "TSW."])
SCENARIO = "version 1\n0\tmaps/my a.map\t4\t2\t0\t0\t1\t1\t2\n1\tmaps/my a.map\t4\t2\t1\t0\t0\t0\t1.00\n"

AS_SAVED = {
    "clean": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "no last line end": str.rstrip,
    "spaces for tabs": lambda text: text.replace("\t", "   "),
    "version 1.0": lambda text: text.replace("version 1", "version 1.0"),
    "width first": lambda text: text.replace("height 2\nwidth 4", "Width 4\nHeight 2"),
}


@pytest.fixture
def model(tmp_path):
    return GridModel.from_file(write(tmp_path / "a.map", MAP))


@pytest.mark.parametrize("save", AS_SAVED.values(), ids=AS_SAVED)
def test_files_read_alike_however_they_were_saved(tmp_path, save):
    terrain = read_movingai_map(write(tmp_path / "a.map", save(MAP))).terrain
    assert terrain.tolist() == [[GROUND, GROUND, BLOCKED, BLOCKED], [BLOCKED, SWAMP, WATER, GROUND]]
    rows = read_scenario(write(tmp_path / "a.scen", save(SCENARIO)))
    assert [(row.map_name, row.size, row.start, row.goal, row.length) for row in rows] == [
        ("maps/my a.map", (4, 2), (0, 0), (1, 1), 2),
        ("maps/my a.map", (4, 2), (1, 0), (0, 0), 1),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "a.map: the file is empty"),
        (MAP[:-5], "a.map, line 5: the file ends after 1 of 2 rows"),
        (MAP[:-2], "line 6: the row has 3 cells, but the width is 4"),
        (MAP + "\n....", "line 8: there are 3 rows, but the height is 2"),
        (MAP.replace("S", "#"), "line 6: '#' at x = 1 is not a terrain letter"),
        (MAP.replace("2", "two"), "line 2: the height should be a whole number"),
        (MAP.replace("width 4\n", ""), "line 3: the header gives no width"),
        (MAP.replace("2", "8193").replace("4", "8192"), "line 3: the map is too large"),
        (MAP.replace("2", "8192").replace("4", "8192"), "line 5: the row has 4 cells"),
        (SCENARIO, "line 1: a MovingAI map starts with"),
        (MAP.encode().replace(b"S", b"\xe9"), "line 6: this is not UTF-8 text"),
        (MAP.encode("utf-16"), "line 1: this is not UTF-8 text"),
        (MAP.replace("S", "\0"), "line 6: this is not UTF-8 text"),
    ],
)
def test_a_broken_map_names_the_line_and_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_movingai_map(write(tmp_path / "a.map", content))


def test_what_is_no_readable_file_is_named(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(100 << 20)
    for name, message in [("absent", "absent: there is no such file"), (".", "a folder"), ("huge", "limit")]:
        with pytest.raises(InputError, match=message):
            read_text(tmp_path / name)


@pytest.mark.parametrize(
    ("rows", "starts"), [(None, [[0, 0], [1, 0]]), ("1:", [[1, 0]]), (":1", [[0, 0]]), ("1:99", [[1, 0]])]
)
def test_rows_are_a_python_range(tmp_path, model, rows, starts):
    assert read_queries(model, write(tmp_path / "a.scen", SCENARIO), rows)[0].tolist() == starts


def test_one_query(model):
    assert [each.tolist() for each in read_queries(model, start="0,0", goal=(1, 1))] == [[[0, 0]], [[1, 1]]]


def test_a_row_that_ends_on_a_wall_is_kept_with_a_warning(tmp_path, model, caplog):
    _, goals = read_queries(model, write(tmp_path / "a.scen", "version 1\n0 a.map 4 2 0 0 2 0 0\n"))
    assert goals.tolist() == [[2, 0]]
    assert "a.scen, line 2: the goal 2,0 is on a blocked cell" in caplog.text


@pytest.mark.parametrize(
    ("content", "rows", "message"),
    [
        ("version 1\n", None, "a.scen: the scenario has no rows"),
        ("version 2\n", None, "line 1: only 'version 1'"),
        ("version 1\n\n0 a.map 4 2 0 0 1", None, "line 3: a row has 9 fields .* this has 7"),
        ("0 a.map 4 2 0 0 1 1 2 2", None, "line 1: a row has 9 fields, but this has 10"),
        ("0 a.map 4 2 0 x 1 1 2", None, "line 1: the start y should be a whole number"),
        ("0 a.map 2 4 0 0 1 1 2", None, "line 1: the row is for a map of 2 × 4 cells"),
        ("0 a.map 4 2 0 0 -1 1 2", None, "line 1: the goal -1,1 is off the map"),
        (SCENARIO, "2:5", "selects none of its 2 rows"),
        (SCENARIO, "0-1", "FROM:TO"),
    ],
)
def test_a_broken_scenario_names_the_line_and_cause(tmp_path, model, content, rows, message):
    with pytest.raises(InputError, match=message):
        read_queries(model, write(tmp_path / "a.scen", content), rows)
