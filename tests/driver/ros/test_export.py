import math

import numpy as np
import pytest
import yaml
from PIL import Image

from raycmax import Agent, GridModel, InputError, LatticeModel, Route, run
from raycmax.driver.experiment import describe
from raycmax.driver.loop import Watcher
from raycmax.driver.ros.keepout import export_keepout
from raycmax.driver.ros.route_file import export_route
from raycmax.driver.runs import Storage, run_experiment
from raycmax.worlds.grid import make_grid
from raycmax.worlds.rover import RoverModel
from tests.worlds.files import write_ros_map

FLOOR = np.pad(np.full((39, 59), 254), 1)


@pytest.fixture
def room(tmp_path):
    return write_ros_map(tmp_path, FLOOR, "room", resolution=0.1)


def kept_out(folder, **keywords):
    """The (x, y) pixels."""
    count = export_keepout(folder / "run", folder / "mask.yaml", **keywords)
    pixels = np.argwhere(~GridModel.from_file(folder / "mask.yaml").free)[:, ::-1].tolist()
    assert len(pixels) == count
    return sorted(map(tuple, pixels))


@pytest.mark.parametrize("lidar", [None, 2])
def test_the_mask_fits_the_map_file_and_holds_only_what_it_lacks(tmp_path, lidar):
    frame, shades = {"resolution": 0.1, "origin": [-3.0, 7.0, 0.6]}, FLOOR.copy()
    shades[8:28, 30:34] = 0
    room, real = (write_ros_map(tmp_path, *each, **frame) for each in ((FLOOR, "room"), (shades, "real")))
    floor = GridModel.from_file(room)
    start, goal = floor.states_of(np.array([[10, 22], [50, 22]])).tolist()
    flags = {
        "map": room,
        "real_map": real,
        "start": start,
        "goal": goal,
        "robot_radius": 0.2,
        "cell_size": 0.2,
    }
    flags |= {"lidar": lidar, "repetitions": 1, "values": "table"}
    run_experiment(describe("grid", flags), Storage(tmp_path / "run"), Watcher())
    x, y = np.array(kept_out(tmp_path, grow=0)).T
    mask = GridModel.from_file(tmp_path / "mask.yaml")
    assert (mask.map.frame, mask.free.shape) == (floor.map.frame, floor.free.shape)
    assert len(x) >= 8
    reach = 0 if lidar else 3  # the robot's radius and a coarse cell
    assert (abs(x - 31.5) < 2 + reach).all()
    assert (abs(y - 22.5) < 10 + reach).all()


def test_points_seen_free_again_and_mapped_walls_are_left_out(tmp_path, room):
    with Agent(GridModel.from_file(room), out=tmp_path / "run") as agent:
        agent.sense(blocked=[[2.05, 1.05], [3.05, 3.05], [0.12, 2.05], [-9, 0]])
        agent.sense(free=[[3.05, 3.05]])
    assert kept_out(tmp_path, map=room) == [(20, 10)]
    assert kept_out(tmp_path, map=room, wall_margin=0) == [(1, 20), (20, 10)]
    assert len(kept_out(tmp_path, map=room, grow=0.1)) == 5


@pytest.mark.parametrize(
    ("model", "radius"),
    [
        (lambda room: GridModel.from_file(room, robot_radius=0.3, cell_size=0.2), 0.3),
        (lambda room: RoverModel(GridModel.from_file(room, robot_radius=0.22)), 0.22),
        (lambda room: LatticeModel.from_files(room, footprint=[[0.4, 0.3], [-0.2, 0.3], [-0.2, -0.1]]), 0.5),
    ],
)
def test_nav2s_filter_keeps_the_whole_robot_off_and_opens_nothing_unknown(tmp_path, model, radius):
    shades, points = FLOOR.copy(), np.array([[2.001, 2.001], [3.999, 1.099]])
    shades[:, 42:] = 205
    room = write_ros_map(tmp_path, shades, "room", resolution=0.1)
    with Agent(model(room), out=tmp_path / "run") as agent:
        agent.sense(blocked=points)
    export_keepout(tmp_path / "run", tmp_path / "mask.yaml")

    # As Nav2 reads a mask, and lays it over a costmap in which 255 is unknown.
    keys, lethal, unknown = yaml.safe_load((tmp_path / "mask.yaml").read_text()), 254, 255
    darkness = 1 - np.array(Image.open(tmp_path / keys["image"])) / 255
    mask = np.select(
        [darkness > keys["occupied_thresh"], darkness < keys["free_thresh"]], [lethal, 0], unknown
    )
    before = np.select([shades == 0, shades == 205], [lethal, unknown], 0)
    after = np.where((mask != unknown) & ((mask > before) | (before == unknown)), mask, before)

    assert ((after == before) | (after == lethal)).all()
    centres = (np.argwhere(after[::-1] != lethal)[:, ::-1] + 0.5) / 10
    nearest = np.linalg.norm((np.abs(centres[:, None] - points) - 0.05).clip(0), axis=2).min()
    assert radius <= nearest < radius + 0.15


def test_blocked_moves_mark_a_cell_unless_it_was_entered_later_or_a_corner_explains_them(tmp_path, room):
    with Agent(GridModel.from_file(room), out=tmp_path / "run", values="table") as agent:
        here = [2.05, 2.05]
        for action in (0, 1, 4, 5):
            agent.observe(here, action, None, here)
        agent.observe(here, 4, None, [1.95, 2.05])
    assert kept_out(tmp_path) == [(19, 19), (21, 20)]


def test_a_contact_marks_the_way_ahead(tmp_path, room):
    with Agent(RoverModel(GridModel.from_file(room)), out=tmp_path / "run", values="table") as agent:
        agent.observe([2.0, 2.05, 0], 0, 1, [2.03, 2.05, 0], collided=True)
    x, y = np.array(kept_out(tmp_path, map=room)).T
    assert (x.min(), x.max(), y.min(), y.max()) in {(20, 25, 19, 21), (20, 26, 19, 21)}


def test_a_fall_and_a_touch_mark_their_cells_and_an_arrival_does_not(tmp_path, room):
    with Agent(GridModel.from_file(room), out=tmp_path / "run", values="table") as agent:
        agent.observe([2.05, 2.05], 0, None, [2.15, 2.05], terminated=True, goal=[5.05, 2.05])
        agent.observe([3.05, 2.05], 0, None, [3.05, 2.05], terminated=True)
        agent.observe([4.05, 2.05], 0, None, [4.15, 2.05], collided=True)
        agent.observe([4.15, 2.05], 0, None, [4.25, 2.05])
        agent.observe([4.95, 2.05], 0, None, [5.05, 2.05], terminated=True)
    assert kept_out(tmp_path) == [(21, 20), (31, 20), (41, 20)]


@pytest.mark.parametrize("by", ["load", "run"])
def test_a_mask_has_the_falls_of_the_run_that_it_started_from(tmp_path, room, by):
    first, out, model = tmp_path / "first", tmp_path / "run", GridModel.from_file(room)
    with Agent(model, out=first, values="table") as agent:
        agent.observe([2.05, 2.05], 0, None, [2.15, 2.05], terminated=True, goal=[5.05, 2.05])
    if by == "load":
        Agent.load(first, model, out=out).close()
    else:
        problem = make_grid(0, map=room, start=(1.05, 1.05), goal=(1.35, 1.05))
        run(problem, start_from=first, out=out, repetitions=1)
    assert kept_out(tmp_path) == [(21, 20)]


def test_a_rovers_fall_marks_a_disc(tmp_path, room):
    with Agent(RoverModel(GridModel.from_file(room)), out=tmp_path / "run", values="table") as agent:
        agent.observe([2.0, 2.05, 0], 0, 1, [2.45, 2.05, 0], terminated=True, goal=[5.0, 2.0])
    pixels = kept_out(tmp_path, map=room)
    assert {(22, 20), (24, 20), (26, 20), (24, 18), (24, 22)} <= set(pixels)
    assert np.abs(np.subtract(pixels, (24, 20))).max() <= 4


def test_nothing_but_an_earlier_mask_is_overwritten(tmp_path, room):
    Agent(GridModel.from_file(room), out=tmp_path / "run").close()
    before = {file: file.read_bytes() for file in tmp_path.glob("room.*")}
    for name in ("room.yaml", "room.yml"):
        with pytest.raises(InputError, match="no mask that raycmax wrote"):
            export_keepout(tmp_path / "run", tmp_path / name)
    with pytest.raises(InputError, match="a map or a mask"):
        export_route(Route(np.zeros((1, 2)), np.zeros(0, int), 0, True), room)
    assert {file: file.read_bytes() for file in tmp_path.glob("room.*")} == before
    assert kept_out(tmp_path) == kept_out(tmp_path) == []


def test_a_mask_needs_the_runs_own_ground(tmp_path, room):
    Agent(GridModel(np.ones((4, 4), bool)), out=tmp_path / "cells").close()
    with pytest.raises(InputError, match="not on a map in metres"):
        export_keepout(tmp_path / "cells", tmp_path / "mask.yaml")
    Agent(GridModel.from_file(room), out=tmp_path / "run").close()
    with pytest.raises(InputError, match="does not lie where"):
        kept_out(tmp_path, map=write_ros_map(tmp_path, FLOOR, "far", origin=[90, 0, 0]))
    with pytest.raises(InputError, match="grow = -1"):
        kept_out(tmp_path, grow=-1)


def test_a_route_becomes_poses_and_a_path_message(tmp_path, room):
    with Agent(GridModel.from_file(room), values="table") as agent:
        route = agent.route([1.05, 1.05], [1.05, 1.25])
    poses = [[1.05, y, math.pi / 2] for y in (1.05, 1.15, 1.25)]
    assert np.allclose(route.poses(), poses)
    export_route(route, tmp_path / "route.csv")
    assert np.allclose(np.loadtxt(tmp_path / "route.csv", delimiter=",", skiprows=1), poses)
    export_route(route, tmp_path / "route.yaml")
    message = yaml.safe_load((tmp_path / "route.yaml").read_text())
    assert message["header"] == message["poses"][2]["header"] == {"frame_id": "map"}
    assert message["poses"][2]["pose"]["position"] == {"x": 1.05, "y": 1.25, "z": 0}
    assert np.allclose([*message["poses"][2]["pose"]["orientation"].values()], [0, 0, 0.5**0.5, 0.5**0.5])
    turned = Route(np.array([[1, 2, 1.5 * math.pi]]), np.zeros(0, int), 0, True)
    assert np.allclose(turned.poses(), [[1, 2, -math.pi / 2]])
