"""An agent with an arm: its paths, what it learns by touch, and what surrounds that."""

import csv
import json

import numpy as np
import pytest
import yaml

import raycmax
from raycmax import Agent, InputError, Stuck
from raycmax.driver.storage.checkpoint import read_checkpoint
from raycmax.worlds.arm import make_arm
from tests.arms import ARM, CELL, GOAL, START, WALL, RealArm, cell_with, drive, length, model_with


def test_a_route_is_free_short_smooth_and_the_same_each_time():
    agent, real = Agent(model_with(WALL)), RealArm(cell_with(WALL))
    route = agent.route(START, GOAL)
    assert route.complete
    assert real.passes(route.states)
    assert not real.passes(np.linspace(START, GOAL, 30))
    assert route.states[[0, -1]] == pytest.approx(np.array([START, GOAL]))
    assert length(route.states) < 1.4 * np.linalg.norm(GOAL - START)
    ways = route.actions / np.linalg.norm(route.actions, axis=1, keepdims=True)
    assert (ways[1:] * ways[:-1]).sum(axis=1).min() > 0.8
    for _ in range(3):
        assert drive(agent, real)[0] == pytest.approx(route.states)


def test_in_the_open_all_joints_move_together():
    route = Agent(model_with(max_step=0.25)).route(START, GOAL)
    assert route.actions == pytest.approx(np.tile((GOAL - START) / 8, (8, 1)))


@pytest.mark.parametrize("axes", [3, 7])
def test_the_tip_reaches_a_position_or_a_pose(axes):
    model = model_with(WALL, tip="tip", goal_tolerance=0.001)
    goal = model.tip_poses([GOAL])[0, :axes]
    states, contacts = drive(agent := Agent(model), RealArm(cell_with(WALL)), goal=goal)
    assert (agent.repetitions[0].outcome, contacts) == ("goal", 0)
    assert np.abs(model.tip_poses(states[-1:])[0, :axes]) == pytest.approx(np.abs(goal), abs=0.001)


@pytest.mark.parametrize(
    ("tip", "start", "goal", "cause"),
    [
        (None, START, START * [0, 1, 1, 1, 1, 1], r"at the goal, \w+ touches the world"),
        (None, START, [0, 3, 0, 0, 0, 0], "shoulder is at 3, outside its limits -1.9 to 1.9"),
        (None, START * [0, 1, 1, 1, 1, 1], GOAL, r"at the start, \w+ touches"),
        ("tip", START, [2.0, 0, 0], "cannot reach"),
        ("hand", START, WALL[0], "every state that was found .* is blocked"),
    ],
)
def test_being_stuck_names_the_cause(tip, start, goal, cause):
    wall = WALL[0], (0.25, 0.15, 0.3)
    with pytest.raises(Stuck, match=cause):
        Agent(model_with(wall, tip=tip)).act(start, goal)


def test_a_search_without_a_way_ends():
    model = model_with(((0, 0, 0.93), (0.3, 0.01, 0.3)), joints=["shoulder", "roll"])
    with pytest.raises(Stuck, match="no search found a way"):
        Agent(model, expansions=2000).act([-1.5, 0], [1.5, 0])


def test_an_arm_that_rests_on_something_leaves_it():
    real = RealArm(cell_with(WALL))
    touching = real.move(START, (GOAL - START) / 2)[0]
    while real.is_free(touching):
        touching = touching + (GOAL - START) / 2000
    route = Agent(model_with(WALL)).route(touching, GOAL)
    assert real.passes(route.states[1:])
    assert np.abs(route.actions[0]).max() < 0.05


@pytest.mark.parametrize(("stops", "bumper"), [(True, True), (True, False), (False, False)])
def test_a_hidden_wall_is_learned_by_touch(stops, bumper):
    agent, real = Agent(model_with()), RealArm(cell_with(WALL), stops)
    trips = [drive(agent, real, bumper=bumper) for _ in range(3)]
    assert [trip.outcome for trip in agent.repetitions] == ["goal"] * 3
    assert 1 <= trips[0][1] <= 8
    assert trips[2][1] == 0
    assert length(trips[2][0]) < 1.5 * length(Agent(model_with(WALL)).route(START, GOAL).states)
    assert agent.forget() > 0
    assert length(agent.route(START, GOAL).states) == pytest.approx(np.linalg.norm(GOAL - START))


def test_an_elbows_contact_is_put_at_the_elbow():
    """The tip's own way is free, so an obstacle at the tip would send the elbow into it again and again."""
    beam = (0.3, 0, 0.6), (0.05, 0.05, 0.06)
    agent = Agent(model_with())
    contacts = [drive(agent, RealArm(cell_with(beam)))[1] for _ in range(3)]
    assert contacts[0] > 0
    assert (agent.repetitions[0].outcome, contacts[2]) == ("goal", 0)
    assert sum(contacts) <= 8


def test_an_object_that_is_put_on_a_travelled_way_is_learned():
    agent = Agent(model_with())
    assert drive(agent, RealArm(cell_with()))[1] == 0
    contacts = [drive(agent, RealArm(cell_with(WALL)))[1] for _ in range(3)]
    assert [trip.outcome for trip in agent.repetitions] == ["goal"] * 4
    assert 1 <= contacts[0] <= 8
    assert contacts[2] == 0


def test_it_gives_up_on_a_goal_inside_a_hidden_object():
    agent, goal = Agent(model_with(joints=["yaw"])), np.array([1.0])
    real = RealArm(cell_with())
    real.move = lambda state, control: (np.minimum(state + control, 0.45), bool(state + control > 0.45))
    assert 1 <= drive(agent, real, np.zeros(1), goal)[1] <= 9
    assert "has been stopped" in agent.cause
    with pytest.raises(Stuck, match="likely to be stopped again"):
        agent.route(np.zeros(1), goal)


def surface_of(centre, halves):
    sides = np.stack(
        np.meshgrid(*(np.linspace(-half, half, 2 + int(half / 0.01)) for half in halves)), axis=-1
    )
    return sides.reshape(-1, 3) + centre


def test_sensed_points_keep_the_whole_arm_away_until_they_are_seen_free():
    agent, real, cloud = Agent(model_with()), RealArm(cell_with(WALL)), surface_of(*WALL)
    early = drive(agent, real, most=3, end=False)[0]
    itself = agent.model.workspace(early[-1:])
    agent.sense(np.vstack([cloud, itself]))
    assert drive(agent, real, early[-1])[1] == 0
    assert agent.repetitions[0].outcome == "goal"
    assert not (agent.sensed() == itself).all(axis=1).any()
    agent.sense(free=cloud)
    assert length(agent.route(START, GOAL).states) == pytest.approx(np.linalg.norm(GOAL - START))
    with pytest.raises(InputError, match=r"must have shape \(N, 3\)"):
        Agent(model_with()).sense(np.zeros((1, 2)))


class Sagging(RealArm):
    def move(self, state, control):
        return super().move(state, 0.9 * control + np.array([0, 0.03, 0.02, 0, 0, 0]) * np.sin(state[1]))


def test_sag_is_learned():
    def strayed(**settings):
        agent = Agent(model_with(goal_tolerance=0.005), **settings)
        states = [drive(agent, Sagging(cell_with()), most=40)[0] for _ in range(2)][1]
        way = (GOAL - START) / np.linalg.norm(GOAL - START)
        return agent.repetitions[1].outcome, np.abs(
            states - START - np.outer((states - START) @ way, way)
        ).max()

    assert strayed() == ("goal", pytest.approx(0, abs=0.004))
    outcome, error = strayed(switch_off="dynamics")
    assert outcome != "goal"
    assert error > 0.015


def test_in_the_arm_world_the_measured_tip_arrives_despite_load_calibration_and_an_object(tmp_path):
    problem = make_arm(0)
    seen = problem.env.reset()[0]["observation"]
    assert np.linalg.norm(problem.model.workspace(seen[None, :6])[0] - seen[6:]) > 0.005
    result = raycmax.run(problem, repetitions=3, out=tmp_path)
    assert [trip.outcome for trip in result.repetitions] == ["goal"] * 3
    assert result.repetitions[-1].collisions == 0
    assert np.linalg.norm(problem.env.data.body("the load").xpos - problem.env.goal) <= 0.005
    assert "x (m)" in raycmax.report(tmp_path).read_text()


def test_a_loaded_agent_goes_on_as_the_saved_one(tmp_path):
    agent, real = Agent(model_with()), Sagging(cell_with(WALL))
    drive(agent, real, most=1)
    while not (part := drive(agent, real, most=16, end=False))[1]:
        agent.end_repetition()
    agent.save(tmp_path / "agent")
    loaded = Agent.load(tmp_path / "agent", model_with())
    follower = read_checkpoint(tmp_path / "agent")["core"]["strategy"]["follower"]
    assert set(follower) == {"plan", "first", "ways", "plans", "stops", "hopeless", "risk"}  # of the format
    for start in (part[0][-1], START):
        assert np.array_equal(drive(loaded, real, start)[0], drive(agent, real, start)[0])
    with pytest.raises(InputError, match="another model"):
        Agent.load(tmp_path / "agent", model_with(((0, 0, 0.5), (0.1, 0.1, 0.1))))


def test_a_new_scene_takes_effect_at_once():
    agent, real = Agent(model_with()), RealArm(cell_with(WALL))
    early = drive(agent, real, most=3, end=False)[0]
    agent.update_model(model_with(WALL))
    assert drive(agent, real, early[-1])[1] == 0


def test_under_a_deadline_it_holds_still_until_it_has_a_plan():
    with Agent(model_with(), deadline_ms=5) as agent:
        agent.prepare(START, GOAL)
        states, contacts = drive(agent, RealArm(cell_with(WALL)), most=100_000)
    assert agent.repetitions[0].outcome == "goal"
    assert 1 <= contacts <= 12
    assert not np.diff(states, axis=0).any(axis=1).all()


def test_workers_change_nothing(shared_ray):
    def trip(workers):
        with Agent(model_with(), workers=workers) as agent:
            return drive(agent, RealArm(cell_with(WALL)))[0], agent.pool.meter.snapshot_bytes

    (alone, _), (helped, sent) = trip(0), trip(2)
    assert sent
    assert np.array_equal(alone, helped)


def test_a_fleets_arm_knows_what_another_has_touched():
    with raycmax.Fleet(model_with()) as fleet:
        first, second, real = fleet.agent("first"), fleet.agent("second"), RealArm(cell_with(WALL))
        assert sum(drive(first, real)[1] for _ in range(3)) > 0
        assert drive(second, real)[1] == 0
        assert second.repetitions[0].outcome == "goal"


def test_a_joint_trajectory_keeps_its_limits(tmp_path):
    route = Agent(model_with(WALL)).route(START, GOAL)
    timed = route.joint_trajectory(max_speed=0.5, max_acceleration=1.0)
    seconds = np.pad(np.diff(timed.times), 1)
    speeds = np.pad(np.diff(timed.positions, axis=0) / seconds[1:-1, None], ((1, 1), (0, 0)))
    assert np.abs(speeds).max() == pytest.approx(0.5, abs=0.01)
    assert (
        0.9
        < (np.abs(np.diff(speeds, axis=0)).max(axis=1) / (seconds[1:] + seconds[:-1]) * 2).max()
        < 1 + 1e-9
    )
    assert not timed.velocities[[0, -1]].any()
    assert timed.times[-1] < 1.5 * np.abs(route.actions).max(axis=1).sum() / 0.5
    raycmax.export_route(timed, tmp_path / "path.yaml")
    message = yaml.safe_load((tmp_path / "path.yaml").read_text())
    assert message["joint_names"] == ["yaw", "shoulder", "elbow", "roll", "wrist", "flange"]
    assert message["points"][-1]["positions"] == GOAL.tolist()
    assert np.dot(list(message["points"][-1]["time_from_start"].values()), [1, 1e-9]) == pytest.approx(
        timed.times[-1]
    )
    assert Agent(model_with()).route(GOAL, GOAL).joint_trajectory().times.tolist() == [0]


def test_the_plan_command(cli, tmp_path):
    def plan(goal, *flags):
        return cli(
            "plan", "--robot", ARM, "--scene", CELL, "--start", "0,0.3,0.9,0,0.5,0", "--goal", goal, *flags
        )

    assert plan("0.3,0.3,0.5,0,0.5,0", "--out", tmp_path / "path.csv")[:2] == (0, "0.5\n")
    rows = list(csv.reader((tmp_path / "path.csv").read_text().splitlines()))
    assert (rows[0][:2], rows[-1][1:4]) == (["time", "yaw"], ["0.3", "0.3", "0.5"])
    states = json.loads(plan("0.3,0.7,0.45", "--tip", "tip", "--json")[1])["states"]
    assert model_with(tip="tip").workspace(states[-1:])[0] == pytest.approx([0.3, 0.7, 0.45], abs=0.001)
    _, out, shown = plan("0,1.9,1,0,0,0")
    assert (out, "touches bench" in shown) == ("no path\n", True)
    for flags, cause in {
        ("1;2",): "commas",
        ("0", "--rows", "1:2"): "--rows does not go with --robot",
    }.items():
        status, _, shown = plan(*flags)
        assert (status, cause in shown) == (2, True)


def test_the_run_command_takes_ones_own_arm(cli):
    flags = (
        "--robot",
        ARM,
        "--scene",
        CELL,
        "--joints",
        "yaw,shoulder, elbow",
        "--hidden",
        0,
        "--repetitions",
        2,
    )
    status, out, shown = cli("run", "arm", *flags, "--json")
    assert status == 0, shown
    assert [trip["outcome"] for trip in json.loads(out)["repetitions"]] == ["goal", "goal"]
