"""A robot that is lost, one that is in the way, and one that does not belong."""

import numpy as np
import pytest

import raycmax
from tests.driver.fleet.support import STRIDES, RealYard, Yard, drive, heard, weights
from tests.support import DETOUR, DOWN, RIGHT, Floor

CORRIDOR = "S.......G .#######. ........."
SHUT = CORRIDOR.replace("S....", "S...x", 1)


def test_a_lost_robot_cannot_close_a_corridor_that_others_drive_through():
    with raycmax.Fleet(Floor(CORRIDOR)) as fleet:
        good, lost = fleet.agent("good"), fleet.agent("lost")
        drive(good, CORRIDOR)
        assert drive(lost, SHUT).collisions
        lost.sense(blocked=[[5, 0]])
        assert drive(good, CORRIDOR).cost == drive(fleet.agent("late"), CORRIDOR).cost == 8
        assert not len(good.sensed())


def test_nor_where_states_do_not_repeat():
    with raycmax.Fleet(Yard()) as fleet:
        good, lost, world = fleet.agent("good"), fleet.agent("lost"), RealYard(wall=0)
        before = drive(good, world).cost
        for _ in range(5):
            lost.observe([5.0, 0], 0, 1.0, [5.01, 0], goal=[10.0, 0], collided=True)
        assert drive(good, world).cost <= before + 1
        assert not heard(good)["contact"].any()


def test_a_corridor_that_has_really_closed_needs_two_witnesses():
    with raycmax.Fleet(Floor(CORRIDOR)) as fleet:
        robots = [fleet.agent(name) for name in "abcd"]
        drive(robots[0], CORRIDOR)
        assert [drive(robot, SHUT).collisions for robot in robots[::-1]] == [1, 1, 0, 0]


@pytest.mark.parametrize("agent", ["memory", "replan", "cmax"])
def test_forgetting_a_robot_withdraws_its_walls_and_its_points_and_no_others(agent):
    with raycmax.Fleet(Floor(CORRIDOR), agent=agent, values="table", expansions=100) as fleet:
        good, lost, other = (fleet.agent(name) for name in ("good", "lost", "other"))
        drive(lost, SHUT)
        lost.sense(blocked=[[6, 0]])
        other.sense(blocked=[[20, 20]])
        assert good.act([0, 0], [8, 0]) == DOWN
        good.end_repetition()
        fleet.forget(robot="lost")
        for robot in (good, fleet.agent("late")):
            assert robot.sensed().tolist() == [[20, 20]]
            assert not robot.discrepancies()
            assert drive(robot, CORRIDOR).cost == 8
        assert lost.discrepancies()


def test_forgetting_also_takes_back_a_body_and_learned_obstacles():
    with raycmax.Fleet(Yard()) as fleet:
        drive(fleet.agent("lost"), RealYard(gain=0.6))
        (good := fleet.agent("good")).act([0.0, 0], [10.0, 0])
        outcomes = good.context.belief.outcomes
        assert outcomes.obstacles
        assert outcomes.residual
        fleet.forget("lost")
        good.act([0.0, 0], [10.0, 0])
        outcomes = good.context.belief.outcomes
        assert not any([outcomes.obstacles, outcomes.residual, len(heard(good))])


def test_forgetting_starts_the_residuals_afresh():
    with raycmax.Fleet(Floor(DETOUR), agent="cmaxpp", expansions=2, hidden_layers=(16,)) as fleet:
        lost, good = fleet.agent("lost"), fleet.agent("good")
        good.prepare([0, 1], [6, 1], compile_all=False)
        untaught = weights(good)
        drive(lost, DETOUR, 10)
        fleet.sync()
        assert weights(good) != untaught
        fleet.forget("lost")
        assert weights(good) == untaught


def test_a_robot_that_was_bumped_into_or_seen_is_no_wall_once_it_has_left():
    with raycmax.Fleet(Floor(CORRIDOR)) as fleet:
        parked, bumper, seer, third = (fleet.agent(name) for name in "abcd")
        parked.act([4, 0], [8, 0])
        assert drive(bumper, SHUT).collisions == 1
        seer.sense(blocked=[[4, 0]])
        fleet.sync()
        assert len(third.sensed()) == len(third.discrepancies()) == 0
        assert bumper.discrepancies()
        parked.observe([4, 0], RIGHT, 1.0, [5, 0])
        seer.sense()
        fleet.sync()
        assert len(seer.sensed()) == len(bumper.discrepancies()) == 0


def test_the_same_between_the_states_of_a_lattice():
    with raycmax.Fleet(Yard(), clearance=0.3) as fleet:
        parked, bumper = fleet.agent("parked"), fleet.agent("bumper")
        parked.act([5.3, 0.1], [10.0, 0])
        pose = np.array([3.01, 0])
        for reached in ([3.5, 0], [4.02, 0], [4.5, 0.01], [4.7, 0]):
            bumper.observe(
                pose, 0, 1.0, pose := np.array(reached), goal=[10.0, 0], collided=reached[0] == 4.7
            )
        assert bumper.context.belief.outcomes.obstacles
        parked.observe([5.3, 0.1], 2, 1.0, STRIDES[2] + (5.3, 0.1))
        assert bumper.act(pose, [10.0, 0]) == 0
        assert not bumper.context.belief.outcomes.obstacles
        assert not heard(parked)["contact"].any()


def test_a_name_in_use_is_refused_until_its_robot_has_left():
    with raycmax.Fleet(Floor(DETOUR)) as fleet:
        with fleet.agent("one"), pytest.raises(raycmax.InputError, match="named 'one' already"):
            fleet.agent("one")
        assert drive(fleet.agent("one"), DETOUR).outcome == "goal"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda fleet: fleet.agent(""), "printable text"),
        (lambda fleet: fleet.agent(3), "printable text"),
        (lambda fleet: fleet.agent("b", hidden_layers=(3,)), "whole fleet"),
        (lambda fleet: fleet.agent("b", expansion=3), "did you mean 'expansions'"),
        (lambda fleet: fleet.agent("b").update_model(), "one model"),
        (lambda fleet: fleet.agent("b").act([0, 1, 2], [6, 1]), r"shape \(2,\)"),
        (lambda fleet: fleet.forget(robot="firts"), "did you mean 'first'"),
    ],
)
def test_bad_input_is_named_and_harms_nobody(call, cause):
    with raycmax.Fleet(Floor(DETOUR)) as fleet:
        drive(first := fleet.agent("first"), DETOUR)
        with pytest.raises(raycmax.InputError, match=cause):
            call(fleet)
        assert drive(first, DETOUR).outcome == "goal"
