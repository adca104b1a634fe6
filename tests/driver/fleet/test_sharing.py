"""What robots learn from each other, and what they keep apart."""

import numpy as np
import pytest

import raycmax
from raycmax.planner.outcomes.model import Moves
from tests.driver.fleet.support import (
    PILLAR,
    STRIDES,
    RealYard,
    Yard,
    drive,
    drive_in_step,
    heard,
    weights,
)
from tests.support import DETOUR, RIGHT, Floor, RealFloor


def expected_moves(agent, state):
    moves = Moves.of(agent.context.model, np.array([state], float))
    agent.context.belief.outcomes.expect(agent.context.model, moves)
    return moves.next_states[0] - state


@pytest.mark.parametrize("agent", ["memory", "replan", "cmax", "cmaxpp"])
def test_a_newcomer_goes_round_the_wall_that_another_has_found(agent):
    with raycmax.Fleet(Floor(DETOUR), agent=agent, values="table", expansions=100) as fleet:
        first = fleet.agent("first")
        trips = [drive(first, DETOUR) for _ in range(8)]
        assert trips[0].collisions
        late = drive(fleet.agent("late"), DETOUR)
    assert late.outcome == "goal"
    assert late.collisions < trips[0].collisions
    assert agent == "cmaxpp" or (late.cost, late.collisions) == (10, 0)


def test_each_robot_has_its_own_records():
    with raycmax.Fleet(Floor(DETOUR)) as fleet:
        robots = {name: fleet.agent(name) for name in "ab"}
        made = {name: drive(robot, DETOUR).steps for name, robot in robots.items()}
        assert {name: robot.steps for name, robot in robots.items()} == made
        assert {name: counts["steps"] for name, counts in fleet.robots().items()} == made


def test_a_fleet_of_one_drives_as_a_lone_agent_does():
    def costs(agent):
        world = RealYard()
        return [drive(agent, world).cost for _ in range(3)]

    with raycmax.Fleet(Yard()) as fleet, raycmax.Agent(Yard()) as alone:
        assert costs(fleet.agent("only")) == costs(alone)


def test_nobody_falls_where_another_has():
    pit = "..... S.o.G ....."
    with raycmax.Fleet(Floor(pit)) as fleet:
        assert [drive(fleet.agent(name), pit).outcome for name in "abc"] == ["terminated", "goal", "goal"]


def test_a_wall_is_shared_between_unlike_wheels_and_the_wheels_are_not():
    with raycmax.Fleet(Yard()) as fleet:
        slow, fast = fleet.agent("slow"), fleet.agent("fast")
        world = RealYard(gain=0.7, drift=0.05)
        assert sum(drive(slow, world).collisions for _ in range(2))
        trip = drive(fast, RealYard(gain=1.1, drift=-0.05, seed=1))
        assert (trip.outcome, trip.collisions) == ("goal", 0)
        for robot, gain, drift in ((slow, 0.7, 0.05), (fast, 1.1, -0.05)):
            robot.route([0.0, 0], [10.0, 0])
            assert expected_moves(robot, [2.0, 0])[0] == pytest.approx(
                gain * STRIDES[0] + (0, drift), abs=0.03
            )


def test_a_newcomer_starts_from_the_others_bodies():
    with raycmax.Fleet(Yard()) as fleet:
        for name, gain in (("a", 0.65), ("b", 0.75)):
            drive(fleet.agent(name), RealYard(gain=gain, wall=0))
        (late := fleet.agent("late")).act([0.0, 0], [10.0, 0])
        assert expected_moves(late, [0.0, 3])[0] == pytest.approx([0.35, 0], abs=0.03)
        assert late.context.belief.outcomes.spread.min() > 0


def test_mud_is_known_before_it_is_met():
    with raycmax.Fleet(Yard()) as fleet:
        drive(fleet.agent("a"), RealYard(wall=0, mud=0.5))
        (late := fleet.agent("late")).act([0.0, 0], [10.0, 0])
        assert expected_moves(late, [7.0, 0])[0, 0] < 0.7 * expected_moves(late, [2.0, 0])[0, 0]


def test_one_robots_slips_are_not_taken_for_the_floors():
    hall = " ".join(["." * 9, "S.......G", "." * 9])
    with raycmax.Fleet(Floor(hall), values="table") as fleet:
        slipping, world = fleet.agent("slipping"), RealFloor(hall, slip=0.3)
        world.reset(seed=0)
        steady = fleet.agent("steady")
        drive(steady, hall)
        for _ in range(12):
            drive(slipping, world)
        assert slipping.context.belief.outcomes.noise
        assert [drive(steady, hall).cost for _ in range(6)] == [8] * 6
        assert not steady.context.belief.outcomes.noise


def test_sensed_points_are_common_until_anyone_sees_them_free():
    with raycmax.Fleet(Floor(DETOUR)) as fleet:
        seer, blind = fleet.agent("seer"), fleet.agent("blind")
        seer.prepare([0, 1], [6, 1], compile_all=False)
        seer.sense(blocked=[[2, 0], [2, 1], [2, 2]])
        seer.act([0, 1], [6, 1])
        assert drive(blind, DETOUR).collisions == 0
        fleet.agent("third").sense(free=[[2, 1]])
        assert blind.sensed().tolist() == seer.sensed().tolist() == [[2, 0], [2, 2]]


def test_what_a_robot_sees_now_is_not_freed_on_anothers_word():
    with raycmax.Fleet(Floor(DETOUR)) as fleet:
        near, lost = fleet.agent("near"), fleet.agent("lost")
        near.prepare([1, 1], [6, 1], compile_all=False)
        near.sense(blocked=[[2, 1]])
        lost.sense(free=[[2, 1]])
        assert near.act([1, 1], [6, 1]) != RIGHT


def test_one_robot_at_a_time_tries_a_door_again():
    with raycmax.Fleet(Floor(PILLAR), values="table", retry_budget=0.5) as fleet:
        robots = [fleet.agent(name) for name in "abcd"]
        rounds = []
        for _ in range(40):
            rounds.append(sum(trip.collisions for trip in drive_in_step(robots, lambda: PILLAR)))
    assert max(rounds) == 1
    assert sum(rounds[1:])


def test_one_robot_tries_a_shorter_way_and_the_other_takes_it_afterwards():
    def round_of(*robots):
        return [trip.steps for trip in drive_in_step(robots, lambda: RealYard(wall=2.5))]

    with raycmax.Fleet(Yard()) as fleet:
        first, second = fleet.agent("first"), fleet.agent("second")
        round_of(first, second)
        shown, waited = round_of(first, second)
        assert waited > shown + 4
        first.act([0.0, 0], [10.0, 0])
        trip = drive(second, RealYard(wall=2.5))
        assert not second.context.belief.may_explore
        assert (trip.steps <= shown + 1, trip.collisions) == (True, 0)


def test_the_news_stops_growing_when_there_is_nothing_new():
    with raycmax.Fleet(Floor(DETOUR), values="table") as fleet:
        driver, parked = fleet.agent("driver"), fleet.agent("parked")
        sizes = []
        for _ in range(2):
            for _ in range(8):
                drive(driver, DETOUR)
            fleet.sync()
            sizes.append(len(heard(parked)))
    assert sizes[1] <= sizes[0] + 2 < 40


def test_the_papers_residuals_are_fitted_to_all_robots_steps():
    with raycmax.Fleet(Floor(DETOUR), agent="cmaxpp", expansions=2, hidden_layers=(16,)) as fleet:
        first, second, parked = (fleet.agent(name, seed=seed) for seed, name in enumerate("abc"))
        drive(first, DETOUR, 15)
        fleet.sync()
        early = weights(parked)
        drive(second, DETOUR, 15)
        fleet.sync()
        assert len(early) == 2
        assert weights(first) == weights(second) == weights(parked)
        assert not early.items() & weights(parked).items()
