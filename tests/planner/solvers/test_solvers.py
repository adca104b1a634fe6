"""Solvers and the deliberation, on beliefs that are made by hand."""

from dataclasses import replace

import numpy as np
import pytest

import raycmax
from raycmax.planner.agents.memory.deliberation import Deliberation
from raycmax.planner.agents.memory.exploration import Account, Mode, Trip
from raycmax.planner.outcomes.model import CAREFUL, Boldness, Doubt
from raycmax.planner.search.plan import Plan
from raycmax.planner.solvers.lattice import LatticeSolver
from raycmax.planner.solvers.merging import MergingSolver
from raycmax.planner.solvers.value_iteration import ValueIteration
from tests.parts import Bench
from tests.planner.agents.test_continuous import GOAL, Plane
from tests.support import DETOUR, DOWN, MOVES, RIGHT, UP, Floor

START = np.array([0.0, 1.0])


@pytest.fixture
def bench():
    return Bench(Floor(DETOUR), [0, 1], [6, 1])


def deliberate(bench, held=None, state=START, trip=None):
    return Deliberation(bench.solver(), state, trip or Trip(), held or Plan.none()).run()


def drive(bench, actions, state=(0, 1)):
    for action in actions:
        bench.observe(state, action, state := np.add(state, MOVES[action]))


def test_the_solver_follows_from_the_belief(bench):
    assert type(bench.solver()) is LatticeSolver
    for action in [RIGHT, DOWN, UP] * 3:
        bench.observe([0, 1], RIGHT, np.add([0, 1], MOVES[action]))
    assert type(bench.solver()) is ValueIteration
    assert type(Bench(Plane(), [0.0, 0.0], GOAL).solver()) is MergingSolver


def test_a_plan_is_valid_while_its_version_and_its_boldness_are(bench):
    plan = deliberate(bench).plan
    assert (plan.version, plan.boldness, plan.cost) == (bench.belief.version, CAREFUL, 6)
    bench.observe([0, 1], RIGHT, [1, 1])
    assert bench.solver().resume(plan, np.array([1.0, 1]), CAREFUL).cost == 5
    assert bench.solver().resume(plan, START, Boldness(0.5)) is None
    bench.observe([5, 3], RIGHT, [5, 3])
    assert bench.solver().resume(plan, START, CAREFUL) is None


def test_a_sensed_point_ends_only_the_plan_that_it_blocks(bench):
    done = deliberate(bench)
    bench.sense(blocked=[[3, 3]])
    assert deliberate(bench, done.plan, trip=done.trip).solver.budget.spent == 0
    bench.sense(blocked=[[3, 1]])
    assert deliberate(bench, done.plan, trip=done.trip).plan.cost == 8


def test_the_known_route_joins_parts_of_several_trips(bench):
    assert bench.solver().known_route(START, ()) is None
    drive(bench, [DOWN, UP, *[RIGHT] * 3, UP, DOWN])
    drive(bench, [RIGHT] * 3, (3, 1))
    assert bench.solver().known_route(START, ()).actions.tolist() == [*[RIGHT] * 6, -1]


def test_without_credit_the_known_route_is_taken_and_nothing_is_searched(bench):
    drive(bench, [DOWN, DOWN, *[RIGHT] * 6, UP, UP])
    poor, rich = (deliberate(bench, trip=Trip(Account(trips=1, credit=credit))) for credit in (0.0, 0.75))
    assert (poor.trip.mode, poor.plan.cost, poor.solver.budget.spent) == (Mode.EXPLOIT, 10, 0)
    assert (rich.trip.mode, rich.plan.cost) == (Mode.EXPLORE, 6)


def test_with_no_way_left_the_blocked_one_is_the_last_resort():
    bench = Bench(Floor("S..G"), [0, 0], [3, 0])
    bench.observe([1, 0], RIGHT, [1, 0])
    done = deliberate(bench, state=np.zeros(2))
    assert (done.trip.mode, done.plan.complete, done.plan.boldness.doubt) == (
        Mode.LAST_RESORT,
        True,
        Doubt(1, 1, 1),
    )


def test_noted_bounds_are_dropped_for_a_bolder_search_and_after_a_relief():
    bench = Bench(Floor(DETOUR), [0, 1], [6, 1], expansions=3)
    for y in range(3):
        bench.observe([1, y], RIGHT, [1, y])

    def kept(boldness):
        bench.solver().solve(START, CAREFUL)
        return len(bench.solver().informed_rule(boldness, START).exact)

    assert kept(CAREFUL)
    assert not kept(Boldness(0.5))
    assert not kept(Boldness(1.0, Doubt(9, 9)))
    assert kept(CAREFUL)
    bench.observe([1, 1], RIGHT, [2, 1])
    assert not len(bench.solver().informed_rule(CAREFUL, START).exact)


def test_a_guessed_shift_does_not_close_the_only_way():
    def step(state, action):
        return state + (1, -1)[action]

    model = raycmax.StepModel(
        step, 2, heuristic=lambda state, goal: 0.0, is_valid=lambda state: abs(state[0]) < 9
    )
    bench = Bench(model, [0], [3])
    for state, action in ((-6, 0), (-4, 0), (-2, 0), (6, 1), (8, 1), (-2, 1)):
        bench.observe([state], action, [state + 2 * (1, -1)[action]])
    assert bench.belief.outcomes.shifts.everywhere.all()
    assert bench.solver().solve(np.zeros(1), CAREFUL).complete


def test_a_plan_is_mended_for_a_pose_beside_it_and_pays_from_its_slack():
    bench = Bench(Plane(), [0.0, 0.0], GOAL)
    plan = deliberate(bench, state=np.zeros(2)).plan
    mended = bench.solver().resume(plan, np.array([-0.6, 0.7]), CAREFUL)
    assert (mended.complete, mended.states[0].tolist()) == (True, [-0.6, 0.7])
    assert mended.slack == pytest.approx(plan.slack - (mended.cost - plan.cost))
    assert mended.cost > plan.cost


@pytest.mark.parametrize("expansions", [1, 40, 3000])
@pytest.mark.parametrize("smooth", [False, True])
def test_all_the_searches_of_a_decision_share_its_expansions(expansions, smooth):
    """The goal is walled off, so every fallback is tried. Each may expand its first state."""
    if smooth:
        bench, state = Bench(Plane(), [0.0, 0.0], [20.0, 0.0], expansions=expansions), np.zeros(2)
        bench.observe([0.0, 0.0], 0, [0.0, 0.0])
    else:
        picture = " ".join(["." * 50 + "#."] * 50)
        bench, state = Bench(Floor(picture), [0, 1], [51, 1], expansions=expansions), START
        bench.observe([0, 1], RIGHT, [0, 1])
    trip = Trip(retries=replace(Trip().retries, credit=1.0, trips_since=9))
    assert (
        expansions * 3 // 4 <= deliberate(bench, state=state, trip=trip).solver.budget.spent <= expansions + 3
    )


@pytest.mark.parametrize(("values", "lacking"), [("neural", True), ("table", False)])
def test_the_first_search_that_falls_short_leaves_no_values_below_the_residual(values, lacking):
    solver = Bench(Floor(DETOUR), [0, 1], [6, 1], expansions=3).solver()
    solver.settings = solver.settings.model_copy(update={"values": values})
    assert not solver.solve(START, CAREFUL).complete
    assert solver.lacked_residual == lacking
    assert (len(solver.goal_notes.exact) == 0) == lacking
