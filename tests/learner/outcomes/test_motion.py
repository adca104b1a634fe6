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
