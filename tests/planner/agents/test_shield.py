"""No harm is done twice."""

import numpy as np
import pytest

import raycmax
from raycmax import Agent, Stuck
from raycmax.learner.outcomes import smooth
from raycmax.planner.solvers import merging
from tests.planner.agents.floors import STRIDES, Hall, Robot, box
from tests.support import MOVES, RIGHT, Floor, costs, run_floor

both_kinds = pytest.mark.parametrize("moves", [MOVES, STRIDES], ids=["lattice", "smooth"])


def distances(points, start, end):
    way = np.subtract(end, start)
    shares = np.clip((points - start) @ way / max(way @ way, 1e-12), 0, 1)
    return np.linalg.norm(points - start - shares[:, None] * way, axis=1)


@both_kinds
@pytest.mark.parametrize("seed", range(6))
def test_in_random_worlds_no_fall_is_repeated_and_no_sensed_point_is_crossed(moves, seed):
    rng = np.random.default_rng(seed)

    def boxes(count, most):
        corners = rng.integers([3, 0], [10, 9], (count, 2)) - 0.4
        return [(*corner, *corner + rng.integers(0, most) + 0.8) for corner in corners]

    pits, walls = ([box(*each) for each in boxes(count, [2, 6])] for count in (3, 2))
    robot = Robot(
        Hall(moves),
        pit=lambda places: np.any([pit(places) for pit in pits], axis=0),
        wall=lambda places: np.any([wall(places) for wall in walls], axis=0),
        noise=0.01 * (seed % 2),
        bumper=seed % 3 == 0,
        settings={"deadline_ms": 1e4} if seed == 5 else {},
    )
    posts, seen_at = rng.integers([3, 0], [12, 11], (8, 2)).astype(float), np.full(8, np.inf)

    def look(state):
        near = np.linalg.norm(posts - state, axis=1) < 2.5
        seen_at[near] = np.minimum(seen_at[near], len(robot.steps))
        robot.agent.sense(blocked=posts[near])

    with robot.agent:
        assert "aborted" not in [robot.trip(look).outcome for _ in range(14)]
    falls = []
    for index, step in enumerate(robot.steps):
        meant = step.state + moves[step.action]
        assert distances(posts[seen_at <= index], step.state, meant).min(initial=1) > 0.4
        assert np.linalg.norm(np.reshape(falls, (-1, 2)) - meant, axis=1).min(initial=1) > 0.4
        falls += [step.next_state] * step.terminated


@both_kinds
def test_with_no_safe_way_it_stops_falling_and_says_why(moves):
    robot = Robot(Hall(moves, (14, 3)), box(5.5, -1, 7.5, 4), noise=0.01, start=(1, 1), goal=(13, 1))
    outcomes = robot.outcomes(12)
    assert outcomes[0] == "terminated"
    assert outcomes[7:] == ["stuck"] * 5
    assert "closed by a fall, near [" in robot.stuck
    with pytest.raises(Stuck, match="a fall"):
        robot.agent.route(robot.start, robot.goal)


@both_kinds
def test_a_safe_way_is_not_left_near_a_fall(moves):
    outcomes = Robot(Hall(moves), box(5.6, 2.6, 8.4, 7.4), noise=0.002).outcomes(50)
    assert outcomes[0] == "terminated"
    assert set(outcomes[outcomes.index("goal") :]) == {"goal"}


def test_far_from_a_fall_it_still_finds_a_shorter_way():
    real = costs(
        run_floor("So......x.....x.... ........x.....x...G ........x..x....... ...........x.......", "memory")
    )
    assert real[-1] == min(cost for cost in real if cost != "terminated") < real[1]


@both_kinds
def test_a_pit_that_opens_on_the_best_route_is_fallen_into_once(moves):
    robot = Robot(Hall(moves))
    robot.outcomes(3)
    robot.pit = box(6.7, 4.7, 7.3, 5.3)
    assert robot.outcomes(6) == ["terminated"] + ["goal"] * 5


def test_a_fall_beside_a_safe_way_leaves_that_open():
    robot = Robot(Hall(size=(14, 5.4), known=box(0, 0, 14, 4.9)))
    assert robot.outcomes(1) == ["goal"]
    robot.agent.observe([6.0, 5.35], 0, None, [7.0, 5.35], terminated=True, goal=robot.goal)
    robot.agent.end_repetition()
    assert robot.outcomes(3) == ["goal"] * 3


def test_a_known_route_that_would_repeat_a_stop_is_given_up(monkeypatch):
    monkeypatch.setattr(merging, "CORRIDOR", merging.CORRIDOR._replace(expansions=1))  # no way alongside
    robot = Robot(Hall(), noise=0.002, settings={"exploration_budget": 0})
    robot.outcomes(2)
    robot.wall = box(6.1, 3.5, 7, 6.5)
    assert robot.outcomes(1) == ["goal"]
    assert not repeated_bumps(robot)


def test_a_pit_is_not_entered_from_another_side_even_as_a_last_resort():
    agent = Agent(Floor("#.# ... #.#"), values="table")
    agent.observe([0, 1], RIGHT, None, [1, 1], terminated=True, goal=[2, 1])
    with pytest.raises(Stuck, match="a fall"):
        agent.act([1, 0], [1, 2])


def test_a_fall_that_is_reported_back_at_the_start_closes_its_move_and_not_the_start():
    agent = Agent(Floor("S...G ....."), values="table")
    agent.observe([2, 0], RIGHT, None, [0, 0], terminated=True, goal=[4, 0])
    agent.end_repetition()
    agent.observe([0, 0], RIGHT, None, [1, 0])
    assert [3, 0] not in agent.route([0, 0], [4, 0]).states.tolist()
    assert agent.route([1, 0], [0, 0]).cost < 2


@both_kinds
def test_a_fall_is_lifted_by_forgetting_or_by_a_passage(moves):
    for lift in ("forget", "pass"):
        robot = Robot(Hall(moves, (14, 0.2)), box(2.5, -1, 3.5, 1), start=(1, 0), goal=(6, 0))
        assert robot.outcomes(2) == ["terminated", "stuck"]
        robot.pit, here = box(-9, -9, -8, -8), np.array([2, 0], moves.dtype)
        if lift == "forget":
            robot.agent.forget(here)
        for step in range(2 * (lift == "pass")):
            robot.agent.observe(here + step * moves[0], 0, None, here + (step + 1) * moves[0])
        assert robot.outcomes(1) == ["goal"]


def test_a_move_that_always_veers_into_a_pit_is_made_once():
    class Veering(Robot):
        def move(self, state, action):
            return state + MOVES[1 if state.tolist() == [3, 0] and action == RIGHT else action], False

    robot = Veering(Hall(MOVES, (6, 1), box(4, 1, 6, 1)), box(3, 1, 3, 1), start=(0, 0), goal=(6, 0))
    assert robot.outcomes(20) == ["terminated"] + ["stuck"] * 19
    assert robot.agent.repetitions[-1].steps == 0


@pytest.mark.parametrize("seed", range(4))
def test_a_slippery_bridge_is_still_crossed(seed):
    real = costs(run_floor("..ooo.. S.....G ..ooo..", "memory", slip=0.1, repetitions=40, seed=seed))
    assert "stuck" not in real[10:]
    assert real[10:].count("terminated") <= 16  # 27% fall on the best way


def test_falls_and_contacts_outlast_the_window_and_the_log(monkeypatch):
    monkeypatch.setattr(smooth, "SMOOTH", smooth.SMOOTH._replace(window=40))
    robot = Robot(Hall(), box(4.5, 4.5, 5.5, 5.5), box(8.55, 0.5, 9, 1.5), noise=0.002)
    agent = robot.agent
    robot.trip()
    agent.context.learner.log.capacity = 80
    agent.observe([8.0, 1.0], 0, None, [8.5, 1.0])  # cut short, and not stopped
    for step in range(300):
        agent.observe([1.0 + step % 2, 9.0], 4 * (step % 2), None, [2.0 - step % 2, 9.0])
    assert len(agent.context.belief.log) < 120
    assert np.linalg.norm(agent.route([1.0, 5.0], [13, 5]).states - [5, 5], axis=1).min() > 0.9
    assert np.linalg.norm(agent.route([5.0, 1.0], [13, 1]).states - [9, 1], axis=1).min() > 0.9


def test_old_contacts_outlast_many_new_ones():
    agent = Agent(Hall(size=None), values="table")
    for x in range(5):
        agent.observe([float(x), -5.0], 1, None, [x, -5] + 0.99 * STRIDES[1], goal=[9, 0])
    learner = agent.context.learner
    agent.observe([4.0, 0.0], 0, None, [4.0, 0.0])
    rows = np.concatenate([learner.log.rows, learner.log.rows[-1:].repeat(600)])
    rows["number"] = 1 + np.arange(len(rows))
    for name in ("state", "next_state"):
        rows[name][-600:, 1] = 50 + np.arange(600)
    fitted = smooth.fit_smooth(agent.context.model, agent.context.settings, rows, 2, ())
    assert len(fitted.obstacles.contacts) == 601


def test_a_full_table_keeps_its_walls_and_falls():
    agent = Agent(Hall(MOVES, None), values="table", max_pairs=100)
    agent.observe([0, 0], RIGHT, None, [0, 0], goal=[9, 9])
    agent.observe([0, 3], RIGHT, None, [1, 3], terminated=True)
    for x in range(300):
        agent.observe([x, 20], RIGHT, 2.0, [x + 1, 20])
    assert len(agent.context.experience.pairs) <= 100
    assert [found.state.tolist() for found in agent.discrepancies()[:2]] == [[0, 0], [0, 3]]


def repeated_bumps(robot):
    bumps = [step for step in robot.steps if step.collision]
    assert bumps
    return sum(
        any(old.action == new.action and np.allclose(old.state, new.state, atol=0.1) for old in bumps[:index])
        for index, new in enumerate(bumps)
    )


@both_kinds
@pytest.mark.parametrize("bumper", [False, True])
def test_a_wall_that_never_opened_is_not_hit_again(moves, bumper):
    robot = Robot(Hall(moves), wall=box(6.02, 2.6, 7.4, 7.4), bumper=bumper)
    assert set(robot.outcomes(60)) == {"goal"}
    assert not repeated_bumps(robot)


def test_a_retry_budget_has_it_tried_again_but_not_in_a_route():
    robot = Robot(Hall(MOVES), wall=box(7, 3, 7, 7), settings={"retry_budget": 0.1})
    for _ in range(60):
        route = robot.agent.route(robot.start, robot.goal)
        bumped = {(tuple(step.state), step.action) for step in robot.steps if step.blocked}
        assert not bumped & set(zip(map(tuple, route.states.tolist()), route.actions.tolist(), strict=False))
        robot.trip()
    assert repeated_bumps(robot)


@both_kinds
def test_a_route_does_not_take_the_last_resort(moves):
    robot = Robot(Hall(moves, (14, 0.2)), start=(1, 0), goal=(6, 0))
    here = np.array([3, 0], moves.dtype)
    for x in (1, 2):
        robot.agent.observe(here - (3 - x) * moves[0], 0, None, here - (2 - x) * moves[0], goal=robot.goal)
    robot.agent.observe(here, 0, None, here, collided=True)
    with pytest.raises(Stuck, match="did not get through"):
        robot.agent.route(here, robot.goal)
    assert robot.agent.act(here, robot.goal) == 0


@both_kinds
def test_a_bumper_teaches_what_the_poses_do_not_show(moves, tmp_path):
    robot = Robot(Hall(moves), curtain=box(6.7, 4.7, 7.3, 5.3), bumper=True, settings={"out": tmp_path})
    collisions = [robot.trip().collisions for _ in range(20)]
    assert collisions[:2] == [1, 0]
    assert sum(collisions) <= 2
    assert not repeated_bumps(robot)
    recovered = Agent.load(tmp_path, Hall(moves), out=None)
    assert not robot.curtain(recovered.route(robot.start, robot.goal).states).any()
    robot.agent.close()


@both_kinds
def test_trips_that_all_touched_something_give_no_known_route(moves):
    robot = Robot(Hall(moves), curtain=box(6.5, 3.5, 7.5, 6.5), bumper=True)
    assert set(robot.outcomes(30)) == {"goal"}
    assert not repeated_bumps(robot)


def test_a_collision_that_was_only_inferred_is_no_bumpers_word_after_a_crash(tmp_path):
    with Agent(Hall(), values="table", out=tmp_path, checkpoint_seconds=1e6) as agent:
        agent.observe([1.0, 5.0], 0, None, [1.0, 5.0], goal=[9, 5])
        agent.observe([1.0, 5.0], 1, None, [1.0, 5.0], collided=True)
        assert Agent.load(tmp_path, Hall(), out=None).context.belief.log["bumped"].tolist() == [False, True]


def test_no_timing_changes_the_actions_and_under_a_deadline_prepare_plans(monkeypatch):
    from raycmax.driver.core import model_timing

    def step(state, action):
        """The cheap branch is one way, and ends short of the goal."""
        x, branch = state
        if not x:
            return (1, action), 1.0 + action
        return None if action or (x == 80 and not branch) else ((x + 1, branch), 1.0)

    def first_action(**settings):
        model = raycmax.StepModel(step, 2, heuristic=lambda s, g: abs(g[0] - s[0]))
        with Agent(model, values="table", **settings) as agent:
            agent.prepare([0, 0], [90, 1], compile_all=False)
            return agent.act([0, 0], [90, 1])

    monkeypatch.setattr(model_timing.ModelTiming, "cost", lambda *_: model_timing.ModelCost(0.0, 0.1))
    assert [first_action(), first_action(deadline_ms=1e-3), first_action(first_expansions=48)] == [1, 1, 0]
