"""The outcome model of continuous controls, fitted to steps that no plan has chosen."""

import numpy as np
import pytest

import raycmax
from tests.controls import GOAL, START, Mass
from tests.vehicles import vehicles


def wander(agent, truth, steps, rng, state=START, size=1.0):
    """Under controls that drift at random. Returns the last state."""
    control = np.zeros(2)
    for _ in range(steps):
        control = np.clip(0.7 * control + size * rng.normal(0, 0.4, 2), -size, size)
        agent.observe(state, control, None, state := truth(state, control))
    return state


def expected(agent, state, controls):
    belief, model = agent.context.belief, agent.context.model
    memory = belief.outcomes.memory(model, belief.log, state)
    return belief.outcomes.motion.roll(model, state, memory, model.bounds.commands(controls)[:, None])


def misses_of(agent, truth, state, rng):
    """Of eight steps ahead: the belief's and the model's."""
    controls = np.tile(rng.uniform(-0.6, 0.6, 2), (8, 1))
    believed, modelled = expected(agent, state, controls).states[-1, 0], state
    for control in controls:
        state, modelled = truth(state, control), Mass().step(modelled[None], control[None])[0][0]
    return np.linalg.norm((believed - state)[:2]), np.linalg.norm((modelled - state)[:2])


def delayed(steps, kept=0.0, wind=0.0):
    hidden = {"force": np.zeros(2)}

    def truth(state, control):
        hidden["force"] = kept * hidden["force"] + (1 - kept) * vehicles.late(hidden, control, steps)
        return Mass(1.3).step(state[None], hidden["force"][None] + wind)[0][0]

    return truth


@pytest.mark.parametrize("how", [(1,), (3,), (0, 0.7), (1, 0.5, 0.3)])
def test_delay_lag_and_wind_are_learned(how):
    agent, truth, rng = raycmax.Agent(Mass()), delayed(*how), np.random.default_rng(0)
    believed, modelled = misses_of(agent, truth, wander(agent, truth, 150, rng), rng)
    assert believed < 0.15 * modelled


def test_a_few_blows_do_not_spoil_the_fit():
    agent, plain, rng = raycmax.Agent(Mass()), delayed(1), np.random.default_rng(0)
    blows = iter(np.arange(200) % 45 == 40)
    state = wander(agent, lambda *step: plain(*step) + next(blows) * np.array([0, 0, 2, -2]), 200, rng)
    assert agent.context.belief.log["jolted"][40::45].all()
    believed, modelled = misses_of(agent, plain, state, rng)
    assert believed < 0.15 * modelled


def test_the_uncertainty_holds_most_errors_of_later_steps_and_is_not_far_too_wide():
    agent, rng, held = raycmax.Agent(Mass()), np.random.default_rng(0), []

    def truth(state, control):
        return Mass(1.3).step(state[None], control[None] + rng.normal(0, 0.2, 2))[0][0]

    state = wander(agent, truth, 500, rng)
    for _ in range(150):
        trust, controls = agent.context.belief.outcomes.trust, np.tile(rng.uniform(-0.7, 0.7, 2), (4, 1))
        rollout = expected(agent, state, controls)
        bound = trust.spreads(rollout.manners, rollout.states[1:]).unrest[-1, 0] * trust.errors[3, 0]
        for control in controls:
            agent.observe(state, control, None, state := truth(state, control))
        held.append(np.linalg.norm((state - rollout.states[-1, 0])[:2]) / trust.body.unit / bound)
    assert np.mean(np.less(held, 1)) > 0.85
    assert np.mean(np.less(held, 0.4)) < 0.6


def test_the_uncertainty_grows_away_from_the_data():
    agent, rng = raycmax.Agent(Mass()), np.random.default_rng(0)
    state = wander(agent, delayed(0), 100, rng, size=0.2)
    trust = agent.context.belief.outcomes.trust
    rollouts = [expected(agent, state, np.full((12, 2), size)) for size in (0.05, 0.5, 1.0)]
    gentle, brisk, wild = (trust.spreads(each.manners, each.states[1:]).strays[-1, 0] for each in rollouts)
    assert gentle < 0.05 < brisk < wild / 2


def fall(agent, start, control, steps, terminated=True):
    state = np.array(start, float)
    for step in range(steps):
        reached = Mass().step(state[None], np.array([control], float))[0][0]
        agent.observe(
            state, control, None, state := reached, terminated and step == steps - 1, goal=100 + GOAL
        )
    agent.end_repetition()
    return agent.context.belief.outcomes


def test_a_fall_at_the_usual_speed_is_blamed_on_the_place():
    agent = raycmax.Agent(Mass())
    fall(agent, [0, 9, 0, 0], [0.3, 0], 60, terminated=False)
    outcomes = fall(agent, START, [0.3, 0], 25)
    assert outcomes.excesses is None
    assert outcomes.patches.normals.round(2).tolist() == [[1, 0]]


def test_a_fast_fall_where_the_robot_has_passed_slowly_is_blamed_on_the_speed_everywhere():
    agent = raycmax.Agent(Mass())
    fall(agent, START, [0.3, 0], 200, terminated=False)
    outcomes = fall(agent, START, [1, 0], 8)
    assert outcomes.patches is None
    elsewhere = np.array([0, 30.0, 0, 0])
    slow, fast = (
        outcomes.collisions(expected(agent, elsewhere, np.tile([push, 0], (9, 1)))) for push in (0.3, 1.0)
    )
    assert slow.max() == 0
    assert fast.max() > 0.9


def test_a_crash_into_a_known_wall_marks_no_obstacle_but_makes_the_approach_distrusted():
    agent, state = raycmax.Agent(model := vehicles.Base()), np.array([1.0, 1, 0])
    while model.is_valid(state[None])[0]:
        reached = model.step(state[None], np.array([[1.5, 0]]))[0][0]
        agent.observe(
            state, [1.5, 0], None, state := reached, not model.is_valid(reached[None])[0], goal=[8, 4]
        )
    outcomes = agent.context.belief.outcomes
    assert (outcomes.patches, outcomes.excesses) == (None, None)
    (x, y, factor), unit = outcomes.trust.surprises[0], outcomes.body.unit
    assert (1.5 < x * unit < 2.8, y * unit, factor > 2) == (True, pytest.approx(1), True)


def test_a_crash_into_a_wall_that_only_the_costs_show_marks_no_obstacle():
    class Walled(Mass):
        def step(self, states, controls):
            reached, costs = super().step(states, controls)
            return reached, np.where(reached[:, 0] > 1.4, np.inf, costs)

    outcomes = fall(raycmax.Agent(Walled()), START, [1, 0], 8)
    assert (outcomes.patches, len(outcomes.trust.surprises)) == (None, 1)


def test_a_place_that_a_fast_fall_has_closed_is_tried_again_once_the_robot_has_found_no_way_round():
    agent = raycmax.Agent(Mass())
    fall(agent, [0, 9, 0, 0], [0.3, 0], 200, terminated=False)
    assert fall(agent, START, [1, 0], 8).patches
    outcomes = fall(agent, [0.5, 0, 0, 0], [0.01, 0], 50, terminated=False)
    assert outcomes.patches is None
    assert outcomes.excesses is not None


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_a_late_command_is_no_contact(steps):
    agent, hidden, state, control = (
        raycmax.Agent(model := vehicles.Kart()),
        {},
        np.array([2.0, 2, 0, 0, 0]),
        np.array([0, 3.0]),
    )
    for _ in range(8):
        reached = model.step(state[None], vehicles.late(hidden, control, steps)[None])[0][0]
        record = agent.observe(state, control, None, state := reached)
        assert not record.collision


def test_a_robot_that_starts_against_a_wall_has_a_contact():
    held = raycmax.Agent(vehicles.Base())
    assert any(held.observe([1, 1, 0], [1.5, 0], None, [1, 1, 0]).collision for _ in range(6))


def lean(effort, beyond):
    """The contacts of a robot whose push grows slowly to that effort. Only what lies `beyond` moves it."""
    agent, state, contacts = raycmax.Agent(Mass()), START, []
    for step in range(160):
        control = np.array([min(step / 100, 1) * effort, 0])
        reached = Mass().step(state[None], (control - beyond).clip(0)[None])[0][0]
        contacts.append(agent.observe(state, control, None, state := reached).collision)
    return contacts


def test_a_lean_that_began_too_gently_to_notice_is_a_contact_at_full_effort():
    assert any(lean(1.0, beyond=1.0)[100:])


@pytest.mark.parametrize(("effort", "beyond"), [(0.6, 0.6), (1.0, 0.5)])
def test_to_hold_a_load_or_to_move_it_at_full_effort_is_no_contact(effort, beyond):
    assert not any(lean(effort, beyond)[100:])


def test_tyres_that_grip_again_are_no_contact():
    agent, state, control = (
        raycmax.Agent(model := vehicles.Car()),
        np.array([5.0, -4, 0, 3.5, 0]),
        np.array([0.5, 0]),
    )
    for step in range(90):
        reached = model.step(state[None], control[None], 2.5 if step < 80 else 7)[0][0]
        record = agent.observe(state, control, None, state := reached)
        assert not record.collision


@pytest.mark.parametrize(
    ("made", "speed", "contact"), [((0.3485, 0.05), 3.5, False), ((0.1, 0.05), 0, True)], ids=["skid", "wall"]
)
def test_a_car_that_is_put_aside_has_met_a_wall_only_if_it_has_lost_way(made, speed, contact):
    agent, state = raycmax.Agent(model := vehicles.Car()), np.array([-40.0, 0, 0, 3.5, 0])
    for _ in range(100):
        agent.observe(state, [0, 0], None, state := model.step(state[None], np.zeros((1, 2)))[0][0])
    assert agent.observe(state, [0, 0], None, [*state[:2] + made, 0, speed, state[4]]).collision == contact


def test_a_car_that_cannot_reverse_is_not_expected_to_whatever_its_errors():
    class Car(vehicles.Car):
        def is_valid(self, states):
            return np.ones(len(states), bool)

    agent, state = raycmax.Agent(model := Car()), np.array([0.0, -4, 0, 6, 0])
    for control in np.random.default_rng(0).uniform((-0.1, -1), (0.1, 3), (60, 2)):
        dragged = model.step(state[None], control[None] - (0, 1))[0][0]
        agent.observe(state, control, None, state := dragged)
    assert expected(agent, state, np.tile([0, -6.0], (30, 1))).states[:, 0, 3].min() == 0


def test_a_blow_is_forgotten_and_a_slide_is_remembered():
    def memory_after(pushes):
        agent, plain = raycmax.Agent(Mass()), delayed(0)
        state = wander(agent, plain, 60, np.random.default_rng(0))
        for _ in range(pushes):
            agent.observe(
                state, np.zeros(2), None, state := plain(state, np.zeros(2)) + np.array([0, 0, 0.6, 0])
            )
        belief = agent.context.belief
        assert belief.log["jolted"][-pushes:].all()
        return belief.outcomes.memory(agent.context.model, belief.log, state)[0, -2]

    assert abs(memory_after(1)) < 0.2 * memory_after(2)


def test_plans_count_on_little_more_grip_than_was_shown():
    def grip_after(angle):
        agent, state, control = (
            raycmax.Agent(model := vehicles.Kart()),
            np.array([3.0, 3, 0, 0, 0]),
            np.zeros(2),
        )
        agent.observe(state, control, None, state)
        state = np.array([3.0, 3, 0, 3, angle])
        for _ in range(10):
            agent.observe(state, control, None, state := model.step(state[None], control[None])[0][0])
        return agent.context.belief.outcomes.trust.grip

    assert (
        grip_after(0) < grip_after(0.2) == pytest.approx(grip_after(np.arctan(2 * np.tan(0.2))) / 2, rel=0.01)
    )


def test_a_pusher_is_not_expected_to_pass_through_a_block_that_gives_way_less_than_modelled():
    class Pusher(Mass):
        def step(self, states, controls, gives=1.0):
            robot, block = states[:, :2] + 0.1 * controls, states[:, 2:]
            reach = np.minimum(np.linalg.norm(block - states[:, :2], axis=1, keepdims=True), 0.3)
            way = block - robot
            push = way * (reach / np.linalg.norm(way, axis=1, keepdims=True) - 1).clip(0)
            return np.hstack([robot, block + gives * push]), np.ones(len(states))

    agent, start = raycmax.Agent(model := Pusher()), np.array([0, 0, 0.6, 0])
    for _ in range(8):
        state = start
        for _ in range(7):
            reached = model.step(state[None], np.array([[1.0, 0]]), 0.7)[0][0]
            agent.observe(state, [1, 0], None, state := reached)
    states = expected(agent, start, np.tile([1.0, 0], (25, 1))).states[:, 0]
    assert (states[:, 2] - states[:, 0]).min() > 0.25


def test_a_robot_that_slides_from_one_corner_to_the_other_learns_all_three_walls():
    agent, state = raycmax.Agent(Mass()), START
    for control in np.repeat([[1, 0], [0.3, -1], [0.3, 1]], [6, 10, 16], axis=0):
        reached = Mass().step(state[None], control[None])[0][0]
        touched = np.abs(reached[:2]) > 0.6
        reached[:2], reached[2:] = reached[:2].clip(-0.6, 0.6), reached[2:] * ~touched
        agent.observe(state, control, None, state := reached, goal=100 + GOAL, collided=touched.any())
    faces = {tuple(normal) for normal in agent.context.belief.outcomes.patches.normals.round()}
    assert faces == {(1, 0), (0, -1), (0, 1)}
