import numpy as np
import pytest

from raycmax.learner.outcomes.regression import fit_dynamics, fit_local
from raycmax.planner.model.calibration import calibrate
from raycmax.planner.outcomes.dynamics import Pairs
from raycmax.worlds.rover import make_rover
from tests.support import DETOUR, Floor

SPACE = calibrate(Floor(DETOUR), np.array([0, 1]))


def pairs_of(moves, states=None):
    return Pairs(
        SPACE,
        moves if states is None else states,
        np.zeros(len(moves), int),
        moves,
        0 * moves,
        np.ones(moves.shape[1]),
    )


def test_a_gain_is_found_from_thirty_noisy_steps():
    rng = np.random.default_rng(0)
    for gain in (-0.2, 0.1):
        moves = rng.normal(size=(30, 2))
        errors = np.column_stack([gain * moves[:, 0] + rng.normal(0, 0.02, 30), np.zeros((30, 2))])
        residual = fit_dynamics(pairs_of(moves), errors, np.ones(30))[0]
        assert residual(pairs_of(np.array([[1.0, 0.1]])))[0] == pytest.approx([gain, 0, 0], abs=0.02)


def test_the_local_residual_corrects_among_its_steps_and_not_elsewhere():
    rng = np.random.default_rng(0)
    places, moves = rng.uniform(0, 6, (200, 2)), np.tile([1.0, 0.2], (200, 1))
    errors = np.column_stack([0.3 * np.sin(places[:, 0]), np.zeros((200, 2))])
    local, asked = fit_local([places], pairs_of(moves), errors)[0], np.array([[2.0, 3], [50, 50]])
    local.add_to(found := np.zeros((2, 3)), asked, pairs_of(moves[:2]))
    assert found[:, 0] == pytest.approx([0.3 * np.sin(2), 0], abs=0.03)


def test_a_move_unlike_any_so_far_is_not_corrected_to_a_great_distance():
    """A second axis has barely moved, in step with the first one's error."""
    rng, space = np.random.default_rng(0), calibrate(Floor(DETOUR), np.array([0, 1]))
    moves = rng.normal(size=(50, 2))
    errors = np.column_stack([0.2 * moves[:, 1], np.zeros((50, 2))])
    pairs = Pairs(space, moves, np.zeros(50, int), moves, 0 * moves, np.ones(moves.shape[1]))
    residual = fit_dynamics(pairs, errors, np.ones(50))[0]
    np.testing.assert_allclose(residual(pairs), errors, atol=0.02)
    push = np.array([[0.5, 1000.0]])
    assert (
        abs(residual(Pairs(space, push, np.zeros(1, int), push, 0 * push, np.ones(push.shape[1])))[0, 0])
        <= 2 * abs(errors).max()
    )


def test_nor_is_a_first_push_by_the_local_residual():
    """A second axis has only crept, by the same amount in every step."""
    places, moves = np.arange(8.0)[:, None] * [0.3, 0], np.tile([1.0, 1.0], (8, 1))
    errors = np.tile([0.1, 0, 0.2], (8, 1))
    local = fit_local([places], pairs_of(moves), errors)[0]
    local.add_to(found := np.zeros((2, 3)), places[3:5], pairs_of(np.array([[1, 1], [1, 1e9]])))
    assert found[0] == pytest.approx(errors[0], abs=0.01)
    assert found[1] == pytest.approx([1, 0, 0.4])  # the move's own length, and twice the largest error


def test_a_sensor_that_sits_off_the_pivot_is_learned_from_a_few_turns():
    rng, space = np.random.default_rng(0), calibrate(make_rover(0).model, np.array([1.0, 1.0, 0.0]))
    states, moves = rng.uniform(0, 2 * np.pi, (40, 3)), rng.uniform(-1, 1, (40, 3))
    swing = 0.8 * (np.exp(1j * (states[:, 2] + moves[:, 2])) - np.exp(1j * states[:, 2]))
    errors, actions = np.column_stack([swing.real, swing.imag, np.zeros((40, 2))]), rng.integers(6, size=40)
    seen, unseen = (
        Pairs(space, states[rows], actions[rows], moves[rows], 0 * moves[rows], np.ones(moves[rows].shape[1]))
        for rows in (slice(15), slice(15, None))
    )
    residual = fit_dynamics(seen, errors[:15], np.ones(15))[0]
    np.testing.assert_allclose(residual(unseen), errors[15:], atol=0.03)
