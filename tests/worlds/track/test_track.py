import pickle
from itertools import pairwise

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import ndimage

import raycmax
from raycmax.driver.loop import Watcher
from raycmax.planner.search.lockstep import Limits, search
from raycmax.worlds.track.car import ACTIONS, ICE_GRIP, ROAD_GRIP, SHEET_GRIP, SIZE, drive
from raycmax.worlds.track.layout import draw_layout
from raycmax.worlds.track.model import states_of
from raycmax.worlds.track.world import make_skid_track, make_track


@pytest.fixture(scope="module")
def track():
    return make_track(0)


def end_of(action, grip, heading=0, at_speed=False):
    path = np.empty((400, 2), np.int64)
    ticks, heading = drive(50, 50, heading, action, grip, path, at_speed)
    return (*(path[ticks - 1] - 50).tolist(), heading)


def test_primitives_do_what_they_command_on_the_road():
    road = np.full((SIZE, SIZE), ROAD_GRIP)
    assert [end_of(action, road) for action in (0, 1, 2, 5, 8)] == [
        *[(4, 0, 0), (4, 1, 1), (4, -1, 15), (2, 0, 0), (-2, 0, 0)]
    ]
    assert end_of(0, road, heading=4) == (0, 4, 4)


def test_the_wheels_spin_on_ice_and_the_car_slides_on_when_it_enters_at_speed():
    grip = np.full((SIZE, SIZE), ICE_GRIP)
    assert end_of(0, grip)[0] < 4
    grip[:, :52] = ROAD_GRIP
    assert end_of(0, grip)[0] > 5


@pytest.mark.parametrize("seed", range(4))
def test_the_road_is_one_ring_with_five_patches_of_ice(seed):
    layout = draw_layout(seed, 5)
    assert [ndimage.label(mask)[1] for mask in (layout.road, ~layout.road, layout.ice)] == [1, 2, 5]
    assert layout.road[tuple(layout.checkpoints.T[::-1])].all()


def test_on_a_sheet_of_ice_every_move_slides_on_straight_and_a_turning_car_spins():
    road, ice = np.full((SIZE, SIZE), ROAD_GRIP), np.full((SIZE, SIZE), SHEET_GRIP)
    dry, skids = (
        np.array([end_of(action, grip, at_speed=grip is ice) for action in range(ACTIONS)])
        for grip in (road, ice)
    )
    assert (np.abs(skids[:, 0]) >= np.abs(dry[:, 0]) + 2).all()
    assert skids[0, 0] == round(4 + 4**2 / (2 * SHEET_GRIP * 9.81 / 0.25))  # v² / 2μg after its second
    assert skids[3].tolist() == [10, 2, 5]  # it faces 112° to the left, and has gone 11° that way


@pytest.mark.parametrize("seed", range(4))
def test_sheets_of_ice_cut_the_same_road_into_five_pieces(seed):
    layout = draw_layout(seed, 5, sheets=True)
    np.testing.assert_array_equal(layout.road, draw_layout(seed, 5).road)
    assert ndimage.label(layout.road & ~layout.ice, np.ones((3, 3)))[1] == 5
    assert not layout.ice[layout.start[1], layout.start[0]]


def test_the_model_is_wrong_about_every_move_from_the_middle_of_a_sheet():
    problem = make_skid_track(0)
    (real, _), (planned, _) = problem.env.table, problem.model.table
    deep = (ndimage.distance_transform_edt(problem.env.layout.ice) > 5).repeat(16)
    assert deep.sum() > 100
    assert (real != planned)[deep].all()


def test_the_model_is_wrong_only_beside_the_ice(track):
    (real, real_costs), (planned, costs) = track.env.table, track.model.table
    wrong = states_of(np.flatnonzero(((real != planned) | (real_costs != costs)).any(axis=1)))
    assert len(wrong) > 1000
    assert ndimage.distance_transform_edt(~track.env.layout.ice)[wrong[:, 1], wrong[:, 0]].max() < 5


def test_the_heuristic_is_the_exact_cost_to_go_and_the_model_is_sound(track):
    model = pickle.loads(pickle.dumps(track.model))
    states = states_of(np.random.default_rng(0).integers(0, 160_000, 300))
    goals = np.tile(model.checkpoints[1], (300, 1))
    reached, costs = model.successors(states)
    onward = model.heuristic(reached.reshape(-1, 3), goals.repeat(11, axis=0)).reshape(300, 11)
    off = ~model.is_goal(states, goals)
    np.testing.assert_allclose(model.heuristic(states, goals)[off], (costs + onward).min(axis=1)[off])
    raycmax.check_model(model, states[:20], goals[:20])


def test_laps_follow_each_other_without_a_reset_and_with_the_authors_settings(track):
    steps = []

    class Watch(Watcher):
        def step(self, record):
            steps.append(record)

    result = raycmax.run(track, agent="acmaxpp", repetitions=3, beta=50, watcher=Watch())
    assert result.succeeded
    assert all(before.next_state == after.state for before, after in pairwise(steps))
    assert len({tuple(step.goal) for step in steps}) == 4
    assert all(done.cost >= done.optimal_cost > 35 and done.discrepancies for done in result.repetitions)
    chosen = [result.settings[name] for name in ("values", "expansions", "beta_schedule", "beta")]
    assert chosen == ["table", 100, "step", 50]


def test_the_compiled_search_matches_the_lockstep_one(track):
    agent = raycmax.Agent(track.model, "rtaa", values="table")
    root, goal = track.env.layout.start[None] * 1.0, np.array([[20.0, 60]])
    agent.act(root[0].astype(int), goal[0])
    view = agent.context.view(agent.strategy)
    compiled, lockstep = view.search(root, goal, Limits(80)), search(view, root, goal, Limits(80))
    np.testing.assert_array_equal(compiled.expanded_states, lockstep.expanded_states)
    np.testing.assert_allclose(compiled.targets, lockstep.targets)


def test_it_is_a_gymnasium_environment(track):
    check_env(track.env, skip_render_check=True)
