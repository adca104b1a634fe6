import math
from collections import defaultdict

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from rosbags.highlevel import AnyReader
from typer.testing import CliRunner

from raycmax import Agent, GridModel, InputError, Route, export_bag, export_route, learn_from_bag, report
from raycmax.driver.cli.app import make_app
from raycmax.driver.reports import kept_out
from raycmax.driver.reports.logged_run import LoggedRun
from raycmax.driver.ros.keepout import export_keepout
from raycmax.worlds.rover import RoverModel
from tests.driver.ros.bags import Recording, write_room
from tests.driver.ros.drives import Drive, write_hall
from tests.support import Floor


def read(path):
    topics = defaultdict(list)
    with path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
        assert reader.get_header().profile == "ros2"
        for _, channel, _, message in reader.iter_decoded_messages():
            topics[channel.topic].append(message)
    return topics


def place(stamped):
    turn, position = stamped.pose.orientation, stamped.pose.position
    return position.x, position.y, 2 * math.atan2(turn.z, turn.w)


def points(cloud):
    return np.frombuffer(bytes(cloud.data), "<f4").reshape(cloud.width, 3)


def test_a_run_becomes_standard_messages(tmp_path):
    model = GridModel.from_file(write_room(tmp_path, origin=[-1, 0, 0]))
    state, goal, states = np.array([1.05, 1.05]), [1.55, 1.05], []
    with Agent(model, out=tmp_path / "run", values="table") as agent:
        agent.sense(blocked=[[3.0, 2.0], [4.0, 2.5]])
        while (action := agent.act(state, goal)) is not None:
            states.append(state)
            reached = model.successors(state[None])[0][0, action]
            reached = state if np.allclose(reached, [1.35, 1.05]) else reached
            agent.observe(state, action, None, state := reached)
        agent.sense(free=[[3.0, 2.0]])
        agent.end_repetition()
    result = CliRunner().invoke(
        make_app(), f"export {tmp_path}/run {tmp_path}/run.mcap", catch_exceptions=False
    )
    assert f"{len(states) + 1} poses" in result.stdout

    topics = read(tmp_path / "run.mcap")
    (grid,) = topics["/map"]
    assert (grid.info.width, grid.info.height, grid.info.origin.position.x) == (60, 40, -1)
    assert np.array_equal(np.reshape(grid.data, (40, 60)) == 100, ~model.free)
    assert np.allclose([place(each)[:2] for each in topics["/pose"]], [*states, goal])
    assert topics["/tf"][-1].transforms[0].transform.translation.x == pytest.approx(goal[0])
    first, detour = ([place(each)[:2] for each in plan.poses] for plan in topics["/plan"][:2])
    assert np.allclose(first, np.linspace(states[0], goal, 6))
    assert np.allclose([detour[0], detour[-1]], [[1.25, 1.05], goal])
    assert [points(each).tolist() for each in topics["/sensed"]] == [[[3, 2, 0], [4, 2.5, 0]], [[4, 2.5, 0]]]
    assert np.allclose(points(topics["/obstacles"][-1]), [1.35, 1.05, 0])
    with AnyReader([tmp_path / "run.mcap"]) as reader:
        offered = {each.topic: each.ext.offered_qos_profiles for each in reader.connections}
    assert (offered["/map"][0].durability.name, offered["/tf"]) == ("TRANSIENT_LOCAL", [])


def test_a_rover_keeps_its_heading(tmp_path):
    with Agent(
        RoverModel(GridModel.from_file(write_room(tmp_path))), out=tmp_path / "run", values="table"
    ) as agent:
        agent.observe([2, 2, 0.5], 0, None, [2.3, 2.1, 0.4])
    export_bag(tmp_path / "run", tmp_path / "run.mcap")
    assert np.allclose(
        [place(each) for each in read(tmp_path / "run.mcap")["/pose"]], [[2, 2, 0.5], [2.3, 2.1, 0.4]]
    )


def test_a_run_without_a_map_or_a_step_is_written_too(tmp_path):
    with Agent(Floor("... ..."), out=tmp_path / "run", values="table") as agent:
        assert export_bag(tmp_path / "run", tmp_path / "run.mcap") == 0
        agent.observe([0, 0], agent.act([0, 0], [1, 0]), None, [1, 0])
    assert export_bag(tmp_path / "run", tmp_path / "run.mcap") == 2
    assert "/map" not in read(tmp_path / "run.mcap")


def test_a_long_route_is_one_message_and_no_recording_is_overwritten(tmp_path):
    route = Route(np.column_stack([np.arange(5000.0), np.ones((5000, 2))]), np.zeros(4999, int), 0, True)
    export_route(route, tmp_path / "route.mcap", "odom")
    (path,) = read(tmp_path / "route.mcap")["/plan"]
    assert path.header.frame_id == "odom"
    assert np.allclose([place(each) for each in path.poses], route.poses())
    recording = Recording("mcap").drive().write(tmp_path) / "drive.mcap"
    before = recording.read_bytes()
    with pytest.raises(InputError, match="no bag that raycmax wrote"):
        export_route(route, recording)
    assert recording.read_bytes() == before


def test_the_report_of_a_learned_bag_shows_the_mask_without_the_maps_file(tmp_path):
    hall, run = write_hall(tmp_path), tmp_path / "run"
    with Agent(GridModel.from_file(hall, robot_radius=0.3, cell_size=0.2), out=run, values="table") as agent:
        learn_from_bag(agent, Drive().record().write(tmp_path))
    export_keepout(run, tmp_path / "mask.yaml")
    hall.unlink()
    shown = kept_out.default_mask(LoggedRun.read(run)).kept_out
    assert shown.sum() > 300
    assert np.array_equal(shown, ~GridModel.from_file(tmp_path / "mask.yaml").free)
    assert "Sensed and kept out" in report(run).read_text()
    assert (run / "keepout.png").exists()
