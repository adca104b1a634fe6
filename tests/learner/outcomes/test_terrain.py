"""Places in which a robot with continuous controls moves by other laws."""

import numpy as np

import raycmax
from tests.controls import START, Mass
from tests.learner.outcomes.test_motion import expected


def truth(state, control, muddy):
    return Mass().step(state[None], control[None] * (0.1 if muddy and 5 < state[0] < 6.5 else 1))[0][0]


def cross_mud(agent, passes=(True,)):
    """Eastwards, over a stretch that is muddy on some passes. Returns the motion that was learned."""
    rng = np.random.default_rng(0)
    for muddy in passes:
        state = START
        while state[0] < 14:
            control = np.array([0.8, -state[1]]).clip(-0.8, 0.8) + rng.uniform(-0.2, 0.2, 2)
            agent.observe(state, control, None, state := truth(state, control, muddy))
        agent.end_repetition()
    return agent.context.belief.outcomes.motion


def miss_from_afar(agent, muddy):
    state, controls = np.array([3.5, 0, 1.2, 0]), np.tile([0.8, 0], (20, 1))
    believed = expected(agent, state, controls).states[-1, 0]
    for control in controls:
        state = truth(state, control, muddy)
    return np.linalg.norm((believed - state)[:2])


def test_mud_that_was_crossed_once_is_foreseen_from_outside():
    agents = [raycmax.Agent(Mass(), switch_off=off) for off in ((), "terrain")]
    for agent in agents:
        cross_mud(agent)
    foreseen, blind = (miss_from_afar(agent, True) for agent in agents)
    assert foreseen < 0.25 * blind


def test_what_other_passes_do_not_repeat_is_no_terrain():
    assert cross_mud(raycmax.Agent(Mass()), (False, True, False)).terrain is None
    assert cross_mud(raycmax.Agent(Mass()), (True, True, True)).terrain


def test_a_saved_agent_keeps_its_terrain(tmp_path):
    cross_mud(agent := raycmax.Agent(Mass()))
    agent.save(tmp_path / "agent")
    assert miss_from_afar(raycmax.Agent.load(tmp_path / "agent", Mass()), True) == miss_from_afar(agent, True)
