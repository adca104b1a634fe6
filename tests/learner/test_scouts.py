"""Each reason for which the papers' residual used to fail, with the mend switched off as the control."""

import numpy as np
import pytest

from raycmax import Agent, Stuck
from raycmax.learner.values.scouts import Survey, draw_detours, wander
from raycmax.planner.agents.papers import penalty_of
from tests.support import LEFT, RIGHT, Floor

pytestmark = pytest.mark.training

# The heuristic leads to S, at the bottom of a pocket whose way out is far beyond five expansions.
POCKET = """
    ............
    ..#######...
    ........#...
    ........#...
    .......S#.G.
    ........#...
    ........#...
    ..#######...
    ............
"""
CORRIDOR = "S" + "." * 39 + "G"


class Blind(Floor):
    def heuristic(self, states, goals):
        return np.zeros(len(states))


def practised(model, steps, agent="cmax", **settings):
    """An agent that has been shown one correct step from the start, over and over."""
    agent, start = Agent(model, agent, **settings), model.find("S")
    next_states, costs = (batch[0] for batch in model.successors(start[None]))
    action = int(costs.argmin())
    for _ in range(steps):
        agent.observe(start, action, 1.0, next_states[action], goal=model.find("G"))
    return agent


def value_of_start(agent, model):
    return agent.lookahead([model.find("S")], [model.find("G")]).values[0]


def test_scouts_keep_the_residual_from_running_away_in_a_pocket():
    model = Floor(POCKET)
    exact = value_of_start(Agent(model, "cmax", values="table", expansions=1000), model)
    assert value_of_start(practised(model, 120), model) == pytest.approx(exact, rel=0.35)
    assert value_of_start(practised(model, 40, clip=200, scouts=0), model) > 4 * exact


def test_a_survey_gives_the_way_round_or_nothing():
    model = Floor(POCKET)
    agent, task = practised(model, 1), (model.find("S").astype(float), model.find("G").astype(float))
    whole, cut = (Survey(agent.strategy, most, *task)(model, agent.context.snapshot()) for most in (500, 20))
    assert (len(whole), len(cut)) == (23, 0)


@pytest.fixture(scope="module")
def far_from_the_goal():
    return practised(Blind(CORRIDOR), 80)


def test_the_clip_and_the_penalty_grow_to_a_route_that_the_heuristic_underrates(far_from_the_goal):
    agent = far_from_the_goal
    assert value_of_start(agent, Blind(CORRIDOR)) > 30
    assert penalty_of(agent.context.view(agent.strategy)) >= 2 * agent.settings.penalty


@pytest.mark.parametrize("given", [{"clip": 5}, {"penalty": 100}])
def test_a_given_clip_or_penalty_stays(given):
    agent = practised(Blind(CORRIDOR), 40, **given)
    assert agent.context.learner.values.headroom == 1


def test_a_barred_way_is_stuck_and_does_not_raise_the_clip():
    agent = Agent(Floor("S.G"), "cmax", radius=0)
    for _ in range(3):
        agent.observe([0, 0], RIGHT, 1.0, [0, 0], goal=[2, 0])
    assert agent.context.learner.values.headroom == 1
    with pytest.raises(Stuck):
        agent.act([0, 0], [2, 0])


def test_scouts_and_headroom_are_saved_and_a_checkpoint_may_lack_them(far_from_the_goal, tmp_path):
    far_from_the_goal.save(tmp_path / "agent.npz")
    old, new = far_from_the_goal.context.learner.values, Agent.load(tmp_path / "agent.npz", Blind(CORRIDOR))
    learner = new.context.learner.values
    np.testing.assert_equal(learner.state_dict()["scouts"], old.state_dict()["scouts"])
    assert learner.headroom == old.headroom > 1
    assert Agent.load(tmp_path / "agent.npz", Blind(CORRIDOR), clip=7).context.learner.values.headroom == 1

    learner.load_state_dict({name: old.state_dict()[name] for name in old.saved})
    assert value_of_start(new, Blind(CORRIDOR)) == value_of_start(far_from_the_goal, Blind(CORRIDOR))
    new.observe([0, 0], RIGHT, 1.0, [1, 0], goal=[40, 0])


def test_detours_get_far_but_stop_at_walls_and_short_of_the_goal():
    agent, rng = Agent(Floor(CORRIDOR), "cmax", values="table"), np.random.default_rng(0)
    agent.act([0, 0], [40, 0])
    model, goals = agent.context.model, np.tile([40.0, 0], (16, 1))
    ends = [wander(model, np.tile([20.0, 0], (16, 1)), goals, draw_detours(rng, 16, 4)) for _ in range(10)]
    assert np.ptp(np.concatenate(ends)[:, 0]) > 20
    held = np.tile([LEFT, RIGHT], (5, 1))
    assert wander(model, np.array([[2.0, 0], [37, 0]]), goals[:2], held)[:, 0].tolist() == [0, 39]


@pytest.mark.parametrize(
    ("scouts", "chunk_size", "jobs"), [(0.5, 16, 2), (0.5, 32, 1), (0.3, 5, 7), (1, 12, 3)]
)
def test_scouts_share_the_batchs_chunks(scouts, chunk_size, jobs):
    agent = practised(Floor(POCKET), 1, scouts=scouts, chunk_size=chunk_size)
    assert agent.context.trainer.jobs == 3 * jobs
    assert len(agent.context.learner.values.scouts["penalised values"].states) == int(32 * scouts)
