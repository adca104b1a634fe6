import numpy as np

from raycmax.learner.outcomes.change import Volatility
from raycmax.planner.outcomes.model import Moves
from tests.parts import Bench
from tests.support import DOWN, MOVES, RIGHT, Floor

HALL = " ".join(["." * 60] * 60)


def chances(bench, *states):
    moves = Moves.of(bench.model, np.array(states, float))
    return bench.belief.outcomes.risk.chances(bench.model, *moves[:2], moves.costs < np.inf)


def test_a_few_stalls_mark_a_region_for_that_action_only():
    bench = Bench(Floor(HALL), [0, 0], [59, 59])
    for state in ([0, 0], [2, 0], [0, 2]):
        bench.observe(state, RIGHT, state)
    bench.observe([1, 1], DOWN, [1, 2])
    bench.observe([9, 9], RIGHT, [10, 9])
    near, beside_a_success, far = chances(bench, [1, 0], [9, 8], [50, 50])
    assert near[RIGHT] > 0.8 > 0.2 > near[DOWN]
    assert not np.any([beside_a_success, far])


def test_bumps_from_several_sides_mark_a_cell_for_every_action():
    bench = Bench(Floor(HALL), [0, 0], [59, 59])
    for wall in np.array([[x, y] for x in range(8, 60, 12) for y in (8, 30)]):
        for action in range(3):
            bench.observe(start := wall - MOVES[action], action, start)
            bench.observe(start, (action + 2) % 4, start - MOVES[action])
    into, away = chances(bench, [8, 9])[0, [3, DOWN]]
    assert into > 0.5 > away


def test_errors_spread_between_states_that_share_a_place_in_the_workspace():
    class Wrist(Floor):
        """Moving down only turns it."""

        def workspace(self, states):
            return 1.0 * states[:, :1]

    bench = Bench(Wrist(HALL), [0, 0], [59, 59])
    bench.observe([20, 20], RIGHT, [20, 20])
    turned, moved = chances(bench, [20, 24], [24, 20])[:, RIGHT]
    assert turned > 0.4 > 0.2 > moved


def test_a_block_lasts_for_ever_in_a_fixed_world_and_one_trip_where_all_is_drawn_anew():
    assert Volatility(100, 20, 500, 2).lifetime == np.inf
    assert Volatility(100, 20, 500, 102).lifetime == 1
    assert Volatility(99, 19, 500, 12).lifetime == 7  # a tenth changes, and 0.9 ** 7 is under a half


def test_a_wall_that_was_met_all_along_reaches_further_along_than_across():
    bench = Bench(Floor(HALL), [0, 0], [59, 59])
    for y in range(10, 40, 3):
        for x in (18, 19):
            bench.observe([x, y], RIGHT, [x + 1, y])
        bench.observe([20, y], RIGHT, [20, y])
    across, along = bench.belief.outcomes.risk.lengths
    assert along > 3 * across
    assert chances(bench, [20, 41])[0, RIGHT] > 0.8
