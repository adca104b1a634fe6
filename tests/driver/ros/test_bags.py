import json
import math
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from raycmax import Agent, GridModel, InputError, LatticeModel, run
from raycmax.driver.cli.app import make_app
from raycmax.driver.ros.learning import learn_from_bag, read_lesson
from raycmax.driver.ros.settings import BagSettings
from raycmax.worlds.grid import make_grid
from raycmax.worlds.rover import RoverModel
from tests.driver.ros.bags import FORMATS, Recording, off_box, write_room


@pytest.fixture
def model(tmp_path):
    return GridModel.from_file(write_room(tmp_path))


@pytest.fixture
def read(tmp_path, model):
    def lesson(recording, model=model, **settings):
        path = recording.write(tmp_path) if isinstance(recording, Recording) else recording
        return read_lesson(path, model, BagSettings.parse(settings))

    return lesson


def assert_drive(lesson):
    assert [action for _, action, _ in lesson.steps] == [0] * 20
    assert np.allclose(lesson.steps[0][0], (1.05, 1.05), atol=1e-4)
    assert len(lesson.blocked) > 15
    assert off_box(lesson.blocked).max() < 1e-3


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("kind", ["Odometry", "PoseStamped", "PoseWithCovarianceStamped"])
def test_every_format_and_kind_of_pose_gives_the_drive(read, form, kind):
    assert_drive(read(Recording(form).drive(kind=kind)))


@pytest.mark.parametrize("form", FORMATS[1:])
def test_a_ros2_bag_may_be_named_by_any_of_its_files(read, tmp_path, form):
    for file in Recording(form).drive().write(tmp_path).iterdir():
        assert_drive(read(file))


@pytest.mark.parametrize(
    ("form", "poses", "flipped"), [("ros1", None, False), ("mcap", "odom", True), ("sqlite3", "/tf", True)]
)
def test_tf_brings_poses_and_a_mounted_scanner_onto_the_map(read, form, poses, flipped):
    bag = Recording(form)
    bag.tf(0, "base_link", "laser", 0.2, 0.1, 1.0, "/tf_static", flipped)
    for tick in range(41):
        time, x = tick / 10, 1.05 + tick / 20
        if not tick % 10:
            bag.tf(time, "/map", "odom", 2, 0, math.pi / 2)
        bag.tf(time, "odom", "base_link", 1.05, 2 - x, -math.pi / 2)
        bag.pose(time, 1.05, 2 - x, -math.pi / 2, frame="odom")
        bag.pose(time, 5, 3, 0, "PoseStamped", "/goal_pose")
        bag.scan_box(time + 0.04, x + 0.22, 1.15, 1.0, flipped, frame="laser") if tick < 40 else None
    assert_drive(read(bag, poses=poses))


def test_what_tf_lacks_is_assumed_aloud_or_must_be_given(read, tmp_path, caplog):
    bag = Recording()
    for tick in range(41):
        bag.pose(tick / 10, 1.05 + tick / 20, 1.05, 0, frame="odom")
        bag.scan_box(tick / 10, 1.35 + tick / 20, 1.05, 0.5, frame="laser")
    path = bag.write(tmp_path)
    with pytest.raises(InputError, match=r"no tf places the scanner 'laser'.*give --mount"):
        read(path)
    assert "no tf places 'odom'" in caplog.text
    assert_drive(read(path, mount="0.3,0,0.5"))


def test_no_step_or_scan_lies_in_a_gap(read):
    bag = Recording()
    for time, x in [(0, 1.05), (1, 1.35), (9, 1.85), (10, 2.05), (10.1, 4.05), (11, 4.15), (12, math.nan)]:
        bag.pose(time, x, 0.55, 0)
    for time in (5, 10.053, 10.5, 11, 20):
        bag.scan(time, np.full(8, 0.3))
    lesson = read(bag)
    assert [int(end[0] * 10) for _, _, end in lesson.steps] == [11, 12, 13, 19, 20, 41]
    assert (lesson.summary.gaps, lesson.summary.scans) == (2, 2)


def test_a_rovers_actions_are_found_again_and_sliding_sideways_is_none(read, model):
    rover, bag, actions = RoverModel(model), Recording(), [0, 1, 3, 3, 0, 2, 5, 4, 0]
    pose, poses = np.array([1.0, 1, 0]), []
    for action in actions:
        poses += [pose, *rover.paths(pose[None])[0, action]]
        pose = poses[-1]
    across = np.array([-math.sin(pose[2]), math.cos(pose[2]), 0])
    for tick, pose in enumerate(poses + [poses[-1] - across * tick / 20 for tick in range(20)]):
        bag.pose(tick / 10, *pose)
    assert [action for _, action, _ in read(bag, rover).steps] == actions


def test_a_lattice_gets_only_steps_that_it_predicts(read, model):
    lattice = LatticeModel(model.map)
    steps = read(Recording().drive(), lattice).steps
    assert steps[-1][2][0] > 2.7
    for state, action, end in steps:
        assert (lattice.successors(lattice.snap(state[None]))[0][0, action] == lattice.snap(end[None])).all()


def test_topics_that_are_missing_or_ambiguous_are_named(read, tmp_path):
    bag = Recording().drive()
    bag.pose(0, 5, 3, 0, "PoseStamped", "/goal_pose")
    bag.pose(0, 5, 3, 0, "PoseStamped", "/amcl_pose")
    bag.scan(0, [1.0], "/rear")
    path = bag.write(tmp_path)
    for settings, cause in [
        ({"poses": "/odom"}, "several topics of scans: /rear, /scan; name one with --scans"),
        ({"scans": "none"}, "several topics of poses: /amcl_pose, /odom"),
        ({"scans": "/front"}, r"no messages on /front; its topics are /amcl_pose \(PoseStamped\)"),
        ({"scans": "/odom"}, "/odom holds Odometry, but scans needs LaserScan"),
    ]:
        with pytest.raises(InputError, match=f"drive: .*{cause}"):
            read(path, **settings)
    assert_drive(read(path, poses="/odom", scans="scan"))


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (lambda bag: bag.scan(0, [1.0]), "it has no poses"),
        (lambda bag: bag.pose(0, 50, 1, 0), "lie off the map"),
        (lambda bag: bag.pose(0, math.nan, 1, 0), "no valid pose"),
        (lambda bag: bag.tf(0, "odom", "base_link", 1, 1, 0), "its frames are base_link, odom"),
        (lambda bag: [bag.pose(0, 1, 1, 0), bag.scan(99, [1.0])], "check the clocks"),
        (lambda bag: [bag.tf(0, name, "base_link", 1, 1, 0) for name in "ab"], "several parents"),
        (lambda bag: [bag.tf(0, *pair, 1, 1, 0) for pair in (("map", "a"), ("a", "map"))], "loop"),
    ],
)
def test_a_bag_that_cannot_be_placed_says_why(read, record, cause):
    record(bag := Recording())
    with pytest.raises(InputError, match=cause):
        read(bag)


@pytest.mark.parametrize("form", FORMATS)
def test_a_damaged_bag_is_refused_or_read_and_leaves_the_agent_alone(tmp_path, model, read, form):
    path = Recording(form).drive().write(tmp_path)
    file = path if form == "ros1" else next(each for each in path.iterdir() if each.suffix != ".yaml")
    whole, rng = file.read_bytes(), np.random.default_rng(0)
    with Agent(model, values="table") as agent:
        for size in (0, 10, len(whole) // 2):
            file.write_bytes(whole[:size])
            with pytest.raises(InputError, match=r"drive.*: it is"):
                learn_from_bag(agent, path)
        assert (agent.steps, len(agent.sensed())) == (0, 0)
    for place in rng.integers(len(whole) - 200, size=5):
        file.write_bytes(whole[:place] + rng.bytes(200) + whole[place + 200 :])
        try:
            assert np.isfinite(read(path).blocked).all()
        except InputError as error:
            assert str(path) in str(error)  # noqa: PT017


def test_what_is_no_bag_says_so(read, tmp_path, monkeypatch):
    for name, cause in [("absent", "no such file"), ("room.pgm", "ends in .bag"), (".", "no metadata.yaml")]:
        with pytest.raises(InputError, match=cause):
            read(tmp_path / name)
    monkeypatch.setitem(sys.modules, "rosbags.typesys", None)
    with pytest.raises(InputError, match=r"raycmax\[ros\]"):
        read(tmp_path)


def test_an_agent_plans_round_the_box_and_drops_what_the_bag_saw_through(tmp_path, model):
    with Agent(model, values="table") as agent:
        agent.sense(blocked=[[1.5, 2.0], [5.5, 3.5]])
        summary = learn_from_bag(agent, Recording("mcap").drive().write(tmp_path), max_range=3)
        assert (summary.steps, agent.steps, summary.cleared) == (20, 20, 1)
        assert agent.sensed()[off_box(agent.sensed()) > 0.01].tolist() == [[5.5, 3.5]]
        assert not agent.discrepancies()
        assert agent.route([2.05, 2.05], [4.55, 2.05]).cost > 2.8


def test_the_command_makes_a_folder_to_start_from_and_to_export(tmp_path):
    room, bag, out = write_room(tmp_path), Recording().drive().write(tmp_path), tmp_path / "learned"
    fit = {"robot_radius": 0.2, "cell_size": 0.2}
    words = f"learn {bag} --map {room} --robot-radius 0.2 --cell-size 0.2 --values table --out {out} --json"
    result = CliRunner().invoke(make_app(), words, catch_exceptions=False)
    assert json.loads(result.stdout)["scans"] == 41
    problem = make_grid(0, map=room, start=(2.1, 2.1), goal=(4.5, 2.1), **fit)
    informed = run(problem, start_from=out, repetitions=1, values="table")
    assert informed.succeeded
    assert informed.repetitions[0].cost > problem.optimal_cost + 0.4
    CliRunner().invoke(make_app(), f"export {out} {tmp_path}/mask.yaml", catch_exceptions=False)
    assert GridModel.from_file(tmp_path / "mask.yaml").free.shape == (40, 60)
    with pytest.raises(InputError, match="holds a run already"):
        CliRunner().invoke(make_app(), words, catch_exceptions=False)
