import shutil

import numpy as np
import pytest

import raycmax
from raycmax import Agent, GridModel, InputError, Stuck
from raycmax.driver.storage.sensings import blocked_points
from raycmax.worlds.grid import make_grid
from raycmax.worlds.maps.grid_map import GROUND, Frame, GridMap
from raycmax.worlds.maps.reading import fit_map
from raycmax.worlds.options import MapOptions
from raycmax.worlds.rover.model import RoverModel
from tests.driver.test_shared_model import Yard

START, GOAL = np.array([0, 4]), np.array([8, 4])
WALL = np.array([(4, y) for y in range(1, 9)])
AROUND = 6 * 2**0.5 + 2 + 2
"""Through the gap at the top, whose corners cannot be cut."""


def floor(walls=()):
    free = np.ones((9, 9), bool)
    for x, y in walls:
        free[y, x] = False
    return GridModel(free)


def trip(agent, real, start=START, goal=GOAL):
    state = start
    while (action := agent.act(state, goal)) is not None:
        assert agent.tally.steps < 300
        reached, costs = real.successors(state[None])
        agent.observe(state, action, None, reached[0, action] if costs[0, action] < np.inf else state)
        state = reached[0, action] if costs[0, action] < np.inf else state
    return agent.end_repetition()


@pytest.mark.parametrize("name", ["memory", "replan", "cmax", "cmaxpp"])
@pytest.mark.parametrize("known_route", [False, True])
def test_what_is_seen_blocked_is_not_tried_until_it_is_seen_free(name, known_route):
    with Agent(floor(), name, values="table", expansions=1000) as agent:
        if known_route:
            assert trip(agent, floor()).cost == 8
        agent.sense(blocked=WALL)
        for _ in range(25 if name == "memory" else 2):  # long enough for retries to be due
            done = trip(agent, floor(WALL))
            assert (done.discrepancies, done.cost) == (0, pytest.approx(AROUND))
        agent.sense(free=[(4, 4)], blocked=[])
        assert trip(agent, floor()).cost == 8


def test_a_plan_is_dropped_in_the_middle_and_a_closed_way_is_no_last_resort():
    with Agent(floor()) as agent:
        assert agent.act(START, GOAL) == 0
        agent.sense(blocked=[START + np.array([1, 0])])
        assert agent.act(START, GOAL) in (2, 6)
        agent.sense(blocked=[(4, y) for y in range(9)])
        with pytest.raises(Stuck):
            agent.act(START, GOAL)
        agent.forget(near=[4, 4], radius=0)
        assert len(agent.sensed()) == 9
        assert [4, 4] in agent.route(START, GOAL).states.tolist()
        agent.forget()
        assert (len(agent.sensed()), agent.route(START, GOAL).cost, agent.steps) == (0, 8, 0)


def test_a_model_without_a_map_takes_points_also_before_its_first_state():
    with Agent(Yard()) as agent:
        agent.sense(blocked=[(2.1, y) for y in (-1, 0, 1)])
        assert agent.route([0, 0], [4, 0]).cost == 8
        agent.sense(free=[(2.0, 0.1)])
        assert agent.route([0, 0], [4, 0]).cost == 4


def hall(**options):
    return GridModel(
        fit_map(GridMap(np.full((80, 120), GROUND, np.uint8), Frame(-1, -2, 0, 0.05)), MapOptions(**options))
    )


@pytest.mark.parametrize("cell_size", [None, 0.2])
def test_points_act_as_walls_on_the_map_would(cell_size):
    drawn, options = hall(), MapOptions(robot_radius=0.3, cell_size=cell_size)
    cells = np.array([(60, y) for y in range(10, 70)])
    terrain = drawn.map.terrain.copy()
    terrain[cells[:, 1], cells[:, 0]] = 0
    mapped = GridModel(fit_map(GridMap(terrain, drawn.map.frame), options))
    with Agent(hall(**options.model_dump())) as sensing, Agent(mapped) as knowing:
        sensing.sense(blocked=drawn.states_of(cells))
        assert sensing.route([0, 0], [4, 0]).cost == pytest.approx(knowing.route([0, 0], [4, 0]).cost)


def test_a_rover_that_is_too_near_already_backs_away():
    model, wall = RoverModel(hall(robot_radius=0.25)), np.array([(2.0, y) for y in np.arange(-1, 1, 0.05)])
    with Agent(model) as agent:
        agent.sense(blocked=wall)
        route = agent.route([1.85, 0, 0], [4, 0])
    assert route.complete
    gaps = np.linalg.norm(route.states[:, None, :2] - wall, axis=2).min(axis=1)
    assert gaps.min() >= gaps[0] - 1e-9
    assert (gaps[np.argmax(gaps > 0.25) :] > 0.2).all()


def test_a_noisy_world_keeps_off_sensed_places():
    rng, real = np.random.default_rng(0), floor(WALL)
    with Agent(floor(), values="table") as agent:
        for action in rng.choice([0, 0, 2, 6], 40):
            agent.observe(START, 0, None, real.successors(START[None])[0][0, action], goal=GOAL)
        assert agent.context.belief.outcomes.noise
        agent.act(START, GOAL)
        agent.sense(blocked=WALL)
        assert trip(agent, real).collisions == 0


def test_sensing_survives_a_crash_and_a_new_run(tmp_path):
    with Agent(floor(), out=tmp_path / "run") as agent:
        agent.sense(blocked=WALL[:4])
        trip(agent, floor(WALL[:4]))
        agent.sense(blocked=WALL, free=WALL)
        agent.sense(free=WALL[:1])
        agent.sense(blocked=WALL[2:])
        shutil.copytree(tmp_path / "run", tmp_path / "crashed")
        expected = trip(agent, floor(WALL[1:])).cost
    assert len((tmp_path / "run/sensed.jsonl").read_text().splitlines()) == 3
    for source, out in (("crashed", None), ("run", tmp_path / "new")):
        with Agent.load(tmp_path / source, floor(), out=out) as again:
            np.testing.assert_array_equal(again.sensed(), WALL[1:])
            assert trip(again, floor(WALL[1:])).cost == expected
    np.testing.assert_array_equal(blocked_points(tmp_path / "new"), WALL[1:])


def test_workers_get_sensed_places_as_additions_and_follow_a_new_model(shared_ray):
    big = GridModel(np.ones((200, 200), bool))
    with Agent(big, "replan", workers=1) as agent:
        agent.act(START, GOAL)
        agent.sense(blocked=np.argwhere(np.ones((100, 100))) + 100)
        assert agent.lookahead([START], GOAL).values[0] == 8
        sent = agent.pool.meter.snapshot_bytes
        agent.sense(blocked=[(4, 4)])
        assert agent.lookahead([START], GOAL).values[0] == pytest.approx(6 + 2 * 2**0.5)
        assert agent.pool.meter.snapshot_bytes - sent < sent / 50
        agent.update_model(floor(WALL))
        assert agent.lookahead([START], GOAL).values[0] == pytest.approx(AROUND)


@pytest.mark.parametrize("name", ["memory", "replan", "cmaxpp"])
def test_a_stale_plan_does_not_drive_into_what_the_new_model_forbids(name, tmp_path):
    hidden = [(1, 4)]
    with Agent(floor(), name, values="table", expansions=1000, out=tmp_path) as agent:
        trip(agent, floor(hidden))
        wrong = len(agent.discrepancies())
        agent.act(START, GOAL)
        agent.update_model(floor(WALL))
        assert len(agent.discrepancies()) >= wrong > 0
        assert not {*map(tuple, agent.route(START, GOAL).states.tolist())} & {*map(tuple, WALL.tolist())}
        assert trip(agent, floor([*WALL, *hidden])).outcome == "goal"
    assert Agent.load(tmp_path, floor(WALL), out=None).steps == agent.steps


def test_a_costly_model_that_was_edited_in_place_is_asked_again():
    class Costmap(Yard):
        shut = 99

        def successors(self, states):
            reached, costs = super().successors(states)
            return reached, np.where((reached == (self.shut, 0)).all(axis=2), np.inf, costs)

    with Agent(model := Costmap(), model_batch=1) as agent:
        assert agent.route([0, 0], [4, 0]).cost == 4
        model.shut = 2
        agent.update_model()
        assert agent.route([0, 0], [4, 0]).cost == 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda agent: agent.sense(blocked=[1, 2]), r"blocked must have shape \(B, D\)"),
        (lambda agent: agent.sense(free=[[1, np.nan]]), "free holds NaN"),
        (lambda agent: agent.sense(blocked=[[1, 2, 3]]), r"shape \(N, 2\)"),
        (lambda agent: agent.update_model(Yard()), "the old one's states and actions"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    with Agent(floor()) as agent:
        agent.act(START, GOAL)
        with pytest.raises(InputError, match=message):
            call(agent)
        assert trip(agent, floor()).cost == 8


def test_run_passes_on_an_environments_points():
    problem = make_grid(0, size=16, hidden_walls=0.1)
    env = problem.env
    hidden = np.argwhere(env.model.free & ~env.dynamics.map.free)[:, ::-1]
    reset = env.reset
    env.reset = lambda **options: (reset(**options)[0], {"blocked": hidden, "free": True})
    done = raycmax.run(problem, repetitions=1).repetitions[0]
    assert (done.collisions, done.cost) == (0, pytest.approx(done.optimal_cost))
