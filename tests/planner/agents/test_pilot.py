"""The default agent under continuous controls, on whole trips."""

import numpy as np
import pytest

import raycmax
from raycmax.planner.outcomes import motion
from raycmax.worlds.tasks import make_u_wall
from tests.controls import GOAL, START, Mass, drive
from tests.vehicles import column, trip, vehicles


@pytest.mark.slow
@pytest.mark.parametrize("name", ["quadrotor", "base", "glider", "kart", "crane", "pendulum"])
def test_a_vehicle_arrives_on_its_first_trip(name):
    problem = getattr(vehicles, name)(100)
    trip(agent := raycmax.Agent(problem.model), problem, problem.settings["max_steps"])
    assert agent.repetitions[0].outcome == "goal"


@pytest.mark.slow
def test_a_car_whose_tyres_saturate_gets_faster_without_crashing_and_drives_smoothly():
    problem = vehicles.car(100)
    agent = raycmax.Agent(problem.model)
    laps = [trip(agent, problem, 250) for _ in range(3)]
    assert [done.outcome for done in agent.repetitions] == ["goal"] * 3
    assert len(laps[2]) < 0.95 * len(laps[0])
    controls, (low, high) = column(laps[2], "action"), np.array(problem.model.control_bounds)
    assert ((low <= controls) & (controls <= high)).all()
    assert np.sqrt(np.square(np.diff(controls / (high - low) * 2, 2, axis=0)).mean()) < 0.3


@pytest.mark.slow
def test_the_shield_seldom_changes_a_quadrotors_controls():
    problem = vehicles.quadrotor(100)
    searches = column(trip(raycmax.Agent(problem.model), problem, 250), "search")
    assert np.mean(searches == "backup") < 0.2


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"known": True}, {}, {"bumper": False}])
def test_a_u_shaped_wall_is_gone_round(options):
    problem = make_u_wall(105, **options)
    agent = raycmax.Agent(problem.model)
    for _ in range(2):
        trip(agent, problem, 500)
    assert [done.outcome for done in agent.repetitions] == ["goal"] * 2
    assert agent.repetitions[1].steps < 110


def test_sensed_points_are_gone_round():
    agent, wall = raycmax.Agent(Mass()), np.column_stack([np.full(41, 0.8), np.linspace(-0.6, 0.6, 41)])
    agent.sense(blocked=wall)
    state, places = START, []
    while len(places) < 80 and (control := agent.act(state, GOAL)) is not None:
        agent.observe(state, control, None, state := Mass().step(state[None], control[None])[0][0])
        places.append(state[:2])
    assert len(places) < 80
    assert np.abs(np.array(places)[:, 1]).max() > 0.6
    assert np.linalg.norm(np.array(places)[:, None] - wall, axis=2).min() > 0.08


class Penned(Mass):
    def is_valid(self, states):
        return np.abs(np.linalg.norm(states[:, :2] - GOAL, axis=1) - 0.7) > 0.2


def test_a_robot_in_motion_is_stopped_before_it_is_stuck():
    agent, states = raycmax.Agent(model := Penned()), [np.array([-2, 0, 1.4, 0])]

    def go_on():
        for _ in range(200):
            control = agent.act(states[-1], GOAL)
            states.append(model.step(states[-1][None], control[None])[0][0])
            agent.observe(states[-2], control, None, states[-1])

    with pytest.raises(raycmax.Stuck, match=r"has stopped.*every way to the goal is closed"):
        go_on()
    assert model.is_valid(np.array(states)).all()
    assert np.linalg.norm(states[-1][2:]) < 0.2


def test_a_robot_that_is_held_in_a_walls_edge_does_not_give_up_at_once():
    class Sloping(Mass):
        def is_valid(self, states):
            return states[:, 1] > -0.3

    agent, state = raycmax.Agent(model := Sloping()), np.array([-2.0, 0, 0, 0])
    for step in range(200):
        if (control := agent.act(state, GOAL)) is None:
            break
        reached = model.step(state[None], control[None])[0][0]
        if step < 50:  # a gust, which then drops
            reached = np.array([-2, max(state[1] - 0.05, -0.8), 0, 0])
        agent.observe(state, control, None, state := reached, collided=False)
    assert agent.at_goal(state, GOAL)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["car", "quadrotor"])
def test_without_time_to_think_the_backup_stops_the_robot(name, monkeypatch):
    problem = getattr(vehicles, name)(100)
    agent = raycmax.Agent(problem.model, deadline_ms=60_000)
    for _ in range(2):
        trip(agent, problem, 250)
    state = trip(agent, problem, 25, end=False)[-1].next_state
    monkeypatch.setattr(motion, "time", type("Late", (), {"perf_counter": lambda: 1e18}))
    records = []
    for _ in range(45):
        try:
            control = agent.act(state, problem.goal)
        except raycmax.Stuck as error:
            assert "deadline_ms" in str(error)  # noqa: PT017
            break
        reached, _, crashed, *_ = problem.env.step(control)
        assert not crashed
        records.append(agent.observe(state, control, None, state := reached))
    speeds = np.linalg.norm(np.diff(column(records, "state")[:, :2], axis=0), axis=1)
    assert set(column(records, "search")) == {"backup"}
    assert speeds[-1] < 0.25 * speeds.max()


def test_asking_twice_does_not_move_the_plan_on():
    agent = raycmax.Agent(Mass())
    state = drive(agent, 2)[-1].next_state
    for _ in range(30):
        agent.act(state, GOAL)
    assert agent.strategy.pilot.plan.states[0].tolist() == state
    assert not agent.strategy.pilot.progress.searches


@pytest.mark.parametrize("steps", [3, 50])
def test_a_saved_agent_goes_on_as_it_would_have(steps, tmp_path):
    problem = make_u_wall(100)
    agent = raycmax.Agent(problem.model)
    state, goal = np.array(trip(agent, problem, steps, end=False)[-1].next_state), problem.env.goal
    agent.save(tmp_path / "agent")
    twin = raycmax.Agent.load(tmp_path / "agent", problem.model)
    for _ in range(14):
        control = agent.act(state, goal)
        assert twin.act(state, goal).tolist() == control.tolist()
        seen, *_, info = problem.env.step(control)
        for each in (agent, twin):
            each.observe(state, control, None, seen["observation"], collided=info["collision"])
        state = seen["observation"]


def test_a_route_is_a_trajectory_of_the_model_round_its_walls():
    model, start = vehicles.Base(), [1, 1, 0]
    route = raycmax.Agent(model).route(start, [8, 4])
    assert route.complete
    assert model.is_valid(route.states).all()
    assert model.is_goal(route.states, np.array([[8, 4]])).nonzero()[0].tolist() == [len(route.actions)]
    assert model.step(route.states[:-1], route.actions)[0] == pytest.approx(route.states[1:])
    assert (route.cost, route.poses().shape) == (len(route.actions), (len(route.states), 3))


def test_a_route_changes_nothing_and_one_that_is_closed_is_not_complete():
    agents = raycmax.Agent(Mass()), raycmax.Agent(Mass())
    assert agents[0].route(START, GOAL).poses().shape[1] == 3
    assert len({str(column(drive(agent, 3), "action")) for agent in agents}) == 1
    assert not raycmax.Agent(Penned()).route(START - 2 * np.eye(4)[0], GOAL).complete


def swing(**settings):
    problem = vehicles.pendulum(100)
    with raycmax.Agent(vehicles.UnguidedPendulum(), **settings) as agent:
        return column(trip(agent, problem, 300), "action").tolist(), agent.repetitions[0]


@pytest.mark.slow
def test_the_search_finds_what_lies_beyond_the_horizon_alike_on_workers(shared_ray):
    controls, done = swing()
    assert (done.outcome, done.expansions > 0) == ("goal", True)
    assert swing(switch_off="search")[1].outcome != "goal"
    assert swing(workers=2)[0] == controls


@pytest.mark.parametrize(("cost", "message"), [(-1.0, "cost of -1.0"), (np.nan, "cost of nan")])
def test_a_fault_that_shows_only_far_from_the_start_is_named(cost, message):
    class Faulty(Mass):
        def step(self, states, controls):
            return super().step(states, controls)[0], np.where(states[:, 0] > 1, cost, 1.0)

    with pytest.raises(raycmax.ModelError, match=message):
        drive(raycmax.Agent(Faulty()), 5)


def test_walls_that_only_the_costs_show_are_gone_round_with_a_margin():
    problem = make_u_wall(100, known=True)
    puck = problem.model

    class Forbidding:
        control_bounds, heuristic, is_goal = puck.control_bounds, puck.heuristic, puck.is_goal

        def step(self, states, controls):
            reached = puck.step(states, controls)[0]
            return reached, np.where(puck.is_valid(reached), 1.0, np.inf)

    trip(agent := raycmax.Agent(Forbidding()), problem, 150)
    assert (agent.repetitions[0].outcome, agent.repetitions[0].collisions) == ("goal", 0)


def test_a_state_that_is_measured_anew_keeps_the_past_and_one_from_elsewhere_does_not():
    agent = raycmax.Agent(Mass())
    state = np.array(drive(agent, 3)[-1].next_state)
    belief = agent.context.belief
    assert belief.outcomes.continues(belief.log, state + 1.5 * belief.outcomes.body.units)
    assert not belief.outcomes.continues(belief.log, state + np.array([2, 0, 0, 0]))


class Joints:
    """Each control is a joint's displacement."""

    def __init__(self, count):
        self.control_bounds = np.full(count, -0.1), np.full(count, 0.1)

    def step(self, states, controls):
        return states + controls, np.ones(len(states))

    def heuristic(self, states, goals):
        return np.linalg.norm(states - goals, axis=1) / 0.2

    def is_goal(self, states, goals):
        return np.abs(states - goals).max(axis=1) < 0.05


@pytest.mark.parametrize("count", [1, 6])
def test_any_number_of_axes_is_steered(count):
    agent, state, goal = raycmax.Agent(Joints(count)), np.zeros(count), np.linspace(1, -0.5, count)
    while agent.steps < 50 and (control := agent.act(state, goal)) is not None:
        agent.observe(state, control, None, state := state + 0.8 * control)
    assert agent.end_repetition().outcome == "goal"
