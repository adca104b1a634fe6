"""Files that would take the square of their size, or an object for each byte, if read without care."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from raycmax import GridModel, InputError, LatticeModel
from raycmax.planner.model.compiled_form import has_compiled_form
from raycmax.worlds.maps.images import read_image
from raycmax.worlds.maps.lattice import model as lattice
from raycmax.worlds.maps.lattice.queries import read_lattice_queries
from raycmax.worlds.maps.lattice.reading import read_primitives
from raycmax.worlds.maps.lattice.sbpl_map import read_sbpl_map
from raycmax.worlds.maps.movingai import read_movingai_map, read_scenario
from raycmax.worlds.maps.reading import clear_of_walls
from raycmax.worlds.options import GridOptions
from tests.worlds.files import write, write_map, yaml_text
from tests.worlds.maps.lattice.samples import TINY_CFG, TINY_MPRIM, TINY_NAV2, optimum

MANY = 300_000
HEADER = TINY_CFG.partition("environment:")[0] + "environment:\n"
ROW = "0 a.map 2 2 0 0 1 1 1.5\n"
FAULTY = {
    "word.mprim": (TINY_MPRIM.replace("0.5000", "5" * MANY + "m"), "line 11: the x of pose 3 of 3"),
    "word.cfg": (HEADER + "0" * MANY + "x", "line 11: a cell's cost should be"),
    "lines.cfg": (HEADER + "0\n" * MANY, "line 11: the row has 1 cells"),
    "faults.json": (TINY_NAV2.replace('ives": [', 'ives": [' + "7, " * MANY), r"line 4: primitives\[0\]"),
    "text.json": (TINY_NAV2.replace("[0.5, 0.0, 0.0]", f'"{"a" * MANY}"'), r"line 7: .*poses\[1\]"),
    "lines.map": ("height 2\nwidth 1\nmap\n" + ".\n" * MANY, f"line 6: there are {MANY} rows"),
    "late.map": (f"height {MANY}\nwidth 1\nmap\n" + ".\n" * 2500 + "x", "line 2504: 'x' at x = 0"),
    "late.scen": (ROW * 50_000 + ROW.replace("1.5", "far"), "line 50001: the length should be a number"),
    "name.yaml": (yaml_text(image="a" * 100_000), "line 1: image .* too long"),
    "comments.pgm": ("P2 2 2 255\n" + "#\n" * MANY + "0 0 0 256", "'256' is no shade from 0 to 255"),
}
READERS = {
    "mprim": read_primitives,
    "json": read_primitives,
    "cfg": read_sbpl_map,
    "map": read_movingai_map,
    "scen": read_scenario,
    "yaml": GridModel.from_file,
    "pgm": read_image,
}


def refusal_and_peak(read, given):
    with pytest.raises(InputError):  # off the record, for what it imports and compiles
        read(given)
    tracemalloc.start()
    try:
        with pytest.raises(InputError) as refusal:
            read(given)
        return refusal, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", FAULTY)
def test_a_large_faulty_file_gets_a_short_message_in_little_memory(tmp_path, monkeypatch, name):
    monkeypatch.setattr("raycmax.common.text.read_text.__defaults__", (2048,))  # a read reserves the limit
    content, message = FAULTY[name]
    refusal, peak = refusal_and_peak(READERS[name.partition(".")[2]], write(tmp_path / name, content))
    assert refusal.match(f"{name}.*{message}")
    assert len(str(refusal.value)) < 2500
    assert peak < 25e6


def test_only_the_first_fault_of_a_settings_list_is_described():
    refusal, peak = refusal_and_peak(GridOptions.parse, {"swap_at": [-1] * 100_000})
    assert refusal.match("swap_at .* greater than or equal to 0")
    assert peak < 5e6


@pytest.mark.parametrize(
    ("content", "shades", "white"),
    [
        (b"P2 3 1 100 0 #dark\n 40 100", [0, 102, 255], 255),
        (b"P5 3 1 100\n\x00\x28\x64", [0, 102, 255], 255),
        (b"P5 2 1 1000\n\x00\xc8\x03\xe8", [13107, 65535], 65535),
        (b"P3 1 1 255 10 20 30", [60], 765),
        (b"P1 3 1 01#black\n0", [255, 0, 255], 255),
    ],
)
def test_plain_images_and_unusual_whites(tmp_path, content, shades, white):
    image = read_image(write(tmp_path / "a.pgm", content))
    assert (image.shades.tolist(), image.white) == ([shades], white)


@pytest.mark.parametrize("radius", [0.5, 1, 2**0.5, 4.2, 1e30])
def test_walls_grow_by_their_distance(radius):
    free = np.random.default_rng(0).random((17, 29)) > 0.02
    cells, walls = np.argwhere(np.ones_like(free)), np.argwhere(~free)
    distances = np.linalg.norm(cells[:, None] - walls, axis=2).min(axis=1)
    assert clear_of_walls(free, radius).ravel().tolist() == (distances > radius).tolist()


def test_a_footprint_of_120_cells_covers_just_its_square():
    free = np.ones((130, 130), bool)
    free[65, 65] = False  # deep inside, where no side passes
    square = [[60.5, 60.5], [60.5, -60.5], [-60.5, -60.5], [-60.5, 60.5]]
    assert not LatticeModel(free, footprint=square).has_room(np.array([[63, 63, 0]]))[0]
    model = LatticeModel(np.ones((121, 125), bool), footprint=square)
    assert model.has_room(np.array([[x, 60, 0] for x in (59, 60, 64, 65)])).tolist() == [0, 1, 1, 0]
    assert optimum(model, [60, 60, 0], [64, 60, 0]) == 4


def test_primitives_that_spin_a_large_robot_without_end_are_refused(tmp_path):
    spins = "intermediateposes: 1999\n" + "0 0 0\n0 0 2\n0 0 4\n" * 666
    text = TINY_MPRIM.replace("intermediateposes: 2\n0.0000 0.0000 0.0000\n", spins)
    with pytest.raises(InputError, match=r"a\.mprim: .* rim moves 535,\d+ cells; the limit is 524,288"):
        LatticeModel(np.ones((3, 3), bool), write(tmp_path / "a.mprim", text), footprint=128)


def test_only_the_first_row_without_room_is_explained(tmp_path, monkeypatch):
    model = LatticeModel.from_files(write_map(tmp_path / "a.map", "..", ".@"))
    explained = []
    monkeypatch.setattr(model, "fault_at", lambda pose, suggest: explained.append(pose))
    scen = write(tmp_path / "a.scen", ROW * 50 + "0 a.map 2 2 0 0 1 0 1\n")
    assert read_lattice_queries(model, scen)[2].tolist() == [False] * 50 + [True]
    assert len(explained) == 2


def test_a_lattice_whose_tables_do_not_fit_in_memory_is_searched_without_them(monkeypatch):
    monkeypatch.setattr(lattice, "_BYTES_PER_STATE", 2**50)
    model = LatticeModel(np.ones((5, 9), bool))
    assert not has_compiled_form(model)
    assert optimum(model, [0, 2, 0], [7, 2]) == 7


@pytest.mark.process
@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("plan --start 0,0 --goal 4,0", "4.8284271"),
        ("plan --start 0,1,0 --goal 3,1 --footprint 0.3", "3"),
        ("run grid --start 0,1 --goal 3,1 --lidar 2 --repetitions 1", "The real optimum is 3"),
    ],
)
def test_maps_need_no_jit_under_python_dash_m(tmp_path, monkeypatch, words, shown):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    write_map(tmp_path / "a.map", "..@..", ".....")
    write(tmp_path / "numpy.py", "raise SystemExit('the working folder was imported from')")
    line = [sys.executable, "-m", "raycmax", *words.split(), "--map", "a.map"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "Warning" in done.stderr) == (0, False), done.stderr
    assert shown in done.stdout + done.stderr
