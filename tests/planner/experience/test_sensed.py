import numpy as np
import pytest

from raycmax import Agent, GridModel, StepModel
from raycmax.learner.senses import Senses
from raycmax.planner.experience.sensed import Sensed
from raycmax.planner.model.calibration import calibrate
from raycmax.planner.model.checked_model import CheckedModel

CLEARANCE = 0.25


def senses_of(axes=2, model=None, origin=None):
    moves = 2 * CLEARANCE * np.vstack([np.eye(axes), -np.eye(axes)])
    model = model or StepModel(lambda state, action: state + moves[action], len(moves))
    origin = np.full(axes, 0.1) if origin is None else origin
    checked, senses = CheckedModel(model, calibrate(model, origin)), Senses(model, None)
    senses.settle(checked, 1.0 * origin)
    return senses, checked


def see(senses, blocked=None, free=None):
    changes = senses.changes(blocked, free)
    senses.apply(*changes)
    return changes


def forbidden(points, moves, start=None):
    """(N, W), (A, W) -> (A,), both from the start."""
    senses, model = senses_of(points.shape[1])
    start = np.full(points.shape[1], 1.234) if start is None else np.array(start)
    see(senses, start + points)
    return senses.sensed.forbids(model, start[None], (start + moves)[None])[0]


def line(start, end, spacing=0.02):
    return np.linspace(start, end, round(np.linalg.norm(np.subtract(end, start)) / spacing) + 1)


def grid(*axes):
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))


def gaps(points, starts, ends):
    """(N, W), (B, W) twice -> (B,)."""
    offsets, moves = points[:, None] - starts, ends - starts
    shares = np.clip((offsets * moves).sum(axis=2) / (moves**2).sum(axis=1), 0, 1)
    return np.linalg.norm(offsets - shares[..., None] * moves, axis=2).min(axis=0)


def turned(rng, *vectors):
    rotation = np.linalg.qr(rng.normal(size=(vectors[0].shape[1],) * 2))[0]
    return [each @ rotation for each in vectors]


@pytest.mark.parametrize("axes", [1, 2, 3, 5])
@pytest.mark.parametrize("length", [0.3, 3, 300])
def test_a_move_of_any_length_keeps_exactly_the_clearance(axes, length):
    rng, (senses, model) = np.random.default_rng(0), senses_of(axes)
    side = {1: 1000, 2: 20, 3: 5, 5: 1.5}[axes]
    see(senses, points := rng.uniform(-side, side, (1000, axes)))
    starts = rng.uniform(-side, side, (400, axes))
    starts = starts[~senses.sensed.covers(model, starts)]
    ends = starts + rng.normal(0, length, starts.shape)
    expected = gaps(points, starts, ends) < CLEARANCE
    assert expected.any()
    np.testing.assert_array_equal(senses.sensed.forbids(model, starts, ends[:, None])[:, 0], expected)


@pytest.mark.parametrize(("axes", "slack"), [(2, 0.023), (3, 0.055)])
def test_points_that_are_not_kept_lose_no_clearance(axes, slack):
    rng, (senses, model) = np.random.default_rng(0), senses_of(axes)
    see(senses, points := rng.uniform(0.003, 0.1, (3000, axes)))
    assert len(senses.points) <= 128
    assert not len(see(senses, points[::-1])[0])
    starts = rng.normal(size=(500, axes))
    starts /= np.linalg.norm(starts, axis=1, keepdims=True)
    ends = rng.normal(0, 0.4, starts.shape)
    refused, truth = senses.sensed.forbids(model, starts, ends[:, None])[:, 0], gaps(points, starts, ends)
    assert CLEARANCE <= truth[~refused].min() < truth[refused].max() < CLEARANCE + slack


def test_a_corridor_of_exactly_two_clearances_stays_open():
    walls = np.vstack([line((-2, side), (2, side), 0.002) for side in (-CLEARANCE, CLEARANCE)])
    assert forbidden(walls, np.array([[1, 0], [1, 1e-4]]), (0, 0)).tolist() == [False, True]


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("spacing", [0.02, 0.1, 0.24])
@pytest.mark.parametrize("gap", [0.001, 0.03, 0.18])
def test_a_robot_at_a_wall_may_go_along_it_or_away_and_never_nearer(axes, spacing, gap):
    rng = np.random.default_rng(0)
    for _ in range(5):
        wall = grid([gap], *[np.arange(-1.2, 1.2, spacing) + rng.uniform(0, spacing)] * (axes - 1))
        moves = rng.uniform(-0.5, 0.5, (40, axes))
        moves[:10, 0] = 0
        refused = forbidden(*turned(rng, wall, moves))
        assert refused[moves[:, 0] > gap].all()
        assert not refused[moves[:, 0] <= 0].any()


@pytest.mark.parametrize("spacing", [0.01, 0.05])
@pytest.mark.parametrize(("left", "right"), [(0.03, 0.03), (0.03, 0.2), (0.1, 0.15), (0.2, 0.26)])
def test_a_corner_and_a_dead_end_are_left_by_the_open_side(left, right, spacing):
    rng, moves = np.random.default_rng(0), grid([-0.4, 0, 0.4], [-0.4, 0, 0.4])
    corner = np.vstack([line((-left, -right), end, spacing) for end in ((-left, 2), (2, -right))])
    np.testing.assert_array_equal(forbidden(*turned(rng, corner, moves)), (moves < 0).any(axis=1))
    sides = [line((x, -0.3), (x, 2), spacing) for x in (-left, right)]
    dead_end = np.vstack([*sides, line((-left, -0.3), (right, -0.3))])
    assert moves[~forbidden(*turned(rng, dead_end, moves))].tolist() == [[0, 0], [0, 0.4]]


@pytest.mark.parametrize("sides", [(-0.12, 0.18), (-0.05, 0.1), (-0.05, 0.05)])
def test_a_rough_passage_is_left_too(sides):
    rng, moves = np.random.default_rng(0), grid([-0.4, 0, 0.4], [-0.4, 0.4])
    for _ in range(20):
        walls = np.vstack([line((x, -2), (x, 2)) for x in sides])
        walls += rng.normal(0, 0.005, walls.shape)
        np.testing.assert_array_equal(forbidden(walls, moves), moves[:, 0] != 0)


def test_the_mouth_of_a_passage_is_no_wall_and_scan_lines_are_no_passage():
    walls = np.vstack([line((x, -1), (x, -0.002)) for x in (-0.1, 0.05)])
    assert forbidden(walls, np.array([[0.5, 0], [0, 0.5], [0, -0.5]])).tolist() == [True, False, False]
    lines = grid([0.02], np.arange(-1, 1, 0.01), np.arange(-0.9, 1, 0.2))
    assert forbidden(lines, np.array([[0.5, 0, 0], [0.4, 0.3, 0], [-0.5, 0, 0]])).tolist() == [
        True,
        True,
        False,
    ]


def test_being_near_one_wall_gives_no_leave_to_go_near_another():
    walls = np.vstack([line((-0.01, -1), (-0.01, 1)), line((0.6, -1), (0.6, 1), 0.2)])
    assert forbidden(walls, np.array([[0.3, 0], [0.4, 0], [1, 0.1]])).tolist() == [False, True, True]


@pytest.mark.parametrize("spacing", [0.02, 0.1])
def test_no_sequence_of_allowed_moves_leads_out_of_a_closed_box(spacing):
    rng, (senses, model), half = np.random.default_rng(0), senses_of(), np.array([0.6, 0.15])
    corners = half * [(1, 1), (-1, 1), (-1, -1), (1, -1), (1, 1)]
    see(senses, np.vstack([line(*corners[side : side + 2], spacing) for side in range(4)]))
    states = rng.uniform(-half, half, (12, 2))
    for _ in range(25):
        ends = states[:, None] + rng.normal(size=(12, 30, 2)) * rng.choice([0.01, 0.05, 0.4], (12, 30, 1))
        ends = np.where(senses.sensed.forbids(model, states, ends)[..., None], states[:, None], ends)
        states = ends[range(12), (np.abs(ends) - half).max(axis=2).argmax(axis=1)]
        assert (np.abs(states) < half).all()


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("gap", [0.01, 0.05, 0.2])
def test_only_free_points_through_a_wall_clear_it(axes, gap):
    rng, (senses, _) = np.random.default_rng(0), senses_of(axes)
    across = [np.arange(-0.5, 0.5, 0.05)] * (axes - 1)
    wide = [np.arange(-0.8, 0.8, 0.07)] * (axes - 1)
    before, through = (grid(np.arange(-gap - 0.5, end, 0.1), *wide) for end in (1e-3 - gap, 0.5))
    wall, before, through = turned(rng, grid([0.0], *across), before, through)
    see(senses, wall)
    assert not len(see(senses, free=before)[1])
    assert not len(see(senses, wall, through)[1])
    see(senses, free=through)
    assert not senses.sensed


def test_a_lidar_that_grazes_a_wall_leaves_it_and_sees_a_box_go():
    senses, angles = senses_of()[0], np.radians(np.arange(-30, 30, 0.5))
    wall, box = line((1, 0.05), (4, 0.05)), line((2, -0.8), (2, -0.4))
    see(senses, np.vstack([wall, box]))
    rays = np.arange(0.05, 5, 0.05)[:, None, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    see(senses, free=rays[rays[..., 1] < 0.04])
    np.testing.assert_array_equal(senses.points, wall)


def test_points_before_the_first_state_are_all_kept_and_obeyed():
    moves = 0.5 * np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
    model = StepModel(lambda s, a: s + moves[a], 4, heuristic=lambda s, g: 2 * np.abs(s - g).sum())
    with Agent(model) as agent:
        agent.sense(blocked=(wall := line((0.13, -1), (0.13, 1), 0.002)))
        route = agent.route([0.1, 0], [2.1, 0]).states
        np.testing.assert_array_equal(agent.sensed(), wall)
    assert gaps(wall, route[:-1], route[1:]).min() == pytest.approx(0.03)


def test_a_log_or_a_checkpoint_gives_the_same_points_even_if_replayed_twice():
    rng, (senses, _), log = np.random.default_rng(0), senses_of(), []
    for _ in range(12):
        log.append(see(senses, rng.uniform(0, 1, (300, 2)), rng.uniform(0, 1, (600, 2))))
    assert sum(len(freed) for _, freed in log) > 500
    replayed, restored = senses_of()[0], senses_of()[0]
    restored.restore(senses.points)
    for again in (replayed, restored):
        for blocked, freed in log:
            again.apply(*again.replay(blocked.tolist(), freed.tolist()))
        np.testing.assert_array_equal(again.points, senses.points)


def test_editions_stay_frozen_and_travel_as_additions():
    rng, (senses, model) = np.random.default_rng(0), senses_of()
    see(senses, points := rng.uniform(0, 100, (3000, 2)))
    early, base = senses.sensed, senses.sensed.split()[0]
    see(senses, [(-5, -5)], points[:2])
    assert senses.sensed.split()[0] is base
    assert [len(part) for part in senses.sensed.split()[1]] == [1, 2]
    np.testing.assert_array_equal(Sensed.join(*senses.sensed.split()).points, senses.points)
    branch = early.after(np.array([(-9.0, -9.0)]), points[:0])
    probes = np.array([(-5, -5), (-9, -9), points[0]])
    covered = [each.covers(model, probes).tolist() for each in (early, senses.sensed, branch)]
    assert covered == [[False, False, True], [True, False, False], [False, True, True]]
    see(senses, rng.uniform(200, 300, (9000, 2)), points)
    np.testing.assert_array_equal(early.points, points)


def test_on_a_map_a_corrected_move_is_checked_all_the_way():
    senses, model = senses_of(model=GridModel(np.ones((40, 40), bool)), origin=np.array([2, 2]))
    see(senses, [(20, y) for y in range(30)])
    starts = np.array([(5.0, 5), (5, 5), (5, 5), (20, 5), (20, 5), (5, 35)])
    ends = np.array([(35.0, 9), (19, 9), (20, 5), (19, 5), (20, 6), (35, 35)])
    refused = senses.sensed.forbids(model, starts, ends[:, None], np.zeros(6, int))[:, 0]
    assert refused.tolist() == [True, False, True, False, True, False]


def test_on_a_map_a_robot_within_its_radius_does_not_jump_the_wall():
    class Ground(GridModel):
        def raster(self):
            return type(own := super().raster())(**vars(own) | {"radius": 3.0})

    senses, model = senses_of(model=Ground(np.ones((90, 90), bool)), origin=np.array([2, 2]))
    see(senses, [(40, y) for y in range(90)])
    ends = np.array([[(70.0, 40), (41, 41), (39, 50), (30, 40)]])
    refused = [
        senses.sensed.forbids(model, np.array([(39.0, 40)]), end[None, None], np.zeros(1, int))
        for end in ends[0]
    ]
    assert np.ravel(refused).tolist() == [True, True, False, False]
