"""A task counts as done only if it was, and one that cannot be done says why."""

import gymnasium
import numpy as np
import pytest

import raycmax
from raycmax import Agent, ModelError, StepModel, Stuck
from raycmax.driver.cli.progress import summary
from raycmax.planner.model.wrapper import ModelWrapper
from tests.support import DETOUR, MOVES, RIGHT, Floor, RealFloor
from tests.worlds.files import write_ros_map


def walker(length, **options):
    return StepModel(lambda state, action: state + length * MOVES[action], 4, **options)


def manhattan(state, goal):
    return 10 * np.abs(state - goal).sum()


def test_a_repetition_that_ends_elsewhere_is_aborted(tmp_path):
    agent = Agent(Floor("S.G"), values="table")
    outcomes = [agent.end_repetition().outcome]
    agent.act([0, 0], [2, 0])
    outcomes.append(agent.end_repetition().outcome)
    agent.observe([0, 0], RIGHT, 1, [1, 0])
    outcomes.append(agent.end_repetition().outcome)
    assert outcomes == ["aborted"] * 3

    agent.observe([1, 0], RIGHT, 1, [2, 0])
    agent.save(tmp_path / "agent")
    assert agent.end_repetition().outcome == "goal"
    assert agent.end_repetition().outcome == "aborted"
    assert Agent.load(tmp_path / "agent", Floor("S.G")).end_repetition().outcome == "goal"
    assert agent.act([2, 0], [2, 0]) is None
    assert agent.end_repetition().outcome == "goal"
    assert agent.end_repetition("goal").outcome == "goal"


@pytest.mark.parametrize(
    ("goal", "reached", "terminated", "succeeded", "outcome"),
    [
        (None, [0, 0], False, None, "aborted"),
        (None, [1, 0], False, None, "aborted"),
        (None, [1, 0], True, None, "terminated"),
        (None, [1, 0], True, False, "terminated"),
        (None, [1, 0], True, True, "goal"),
        ([1, 0], [1, 0], False, False, "aborted"),
        ([1, 0], [1, 0], True, False, "terminated"),
        ([1, 0], [1, 0], True, None, "goal"),
        ([2, 0], [1, 0], True, None, "terminated"),
    ],
)
def test_the_default_outcome_needs_evidence_also_after_loading(
    goal, reached, terminated, succeeded, outcome, tmp_path
):
    with Agent(Floor("S.G"), values="table", out=tmp_path / "run") as agent:
        agent.observe([0, 0], RIGHT, 1, reached, terminated, goal=goal, succeeded=succeeded)
        agent.save(tmp_path / "saved")
        agents = [Agent.load(tmp_path / name, Floor("S.G"), out=None) for name in ("saved", "run")]
        assert [each.end_repetition().outcome for each in (agent, *agents)] == [outcome] * 3


@pytest.mark.parametrize(("pose", "goal", "outcome"), [(1, 1, "aborted"), (2, 2, "goal")])
def test_asking_again_does_not_overrule_the_worlds_verdict(pose, goal, outcome):
    agent = Agent(Floor("S.G"), values="table")
    agent.observe([0, 0], RIGHT, 1, [1, 0], goal=[goal, 0], succeeded=False)
    assert agent.act([pose, 0], [goal, 0]) is None
    assert agent.end_repetition().outcome == outcome


@pytest.mark.parametrize("name", ["memory", "cmaxpp", "replan"])
@pytest.mark.parametrize(("reached", "arrived"), [(0.88, False), (0.93, True)])
@pytest.mark.parametrize("goal", [1.1, 1.12])
def test_arrival_is_judged_on_the_measurement_and_not_on_its_match(name, reached, arrived, goal):
    model = StepModel(
        lambda state, action: state + (1.0, 0.25)[action],
        2,
        is_goal=lambda state, goal: abs(state[0] - goal[0]) <= 0.2,
        resolution=0.25,
    )
    agent = Agent(model, name, values="table", expansions=20)
    agent.observe([0.0], 0, 1.0, [reached], goal=[goal])
    assert agent.at_goal([reached], [goal]) == arrived
    assert agent.act([reached], [goal]) == (None if arrived else 1)
    assert (agent.end_repetition().outcome == "goal") == arrived


def test_a_pose_in_the_wall_beside_the_goal_has_not_arrived(tmp_path):
    model = raycmax.GridModel.from_file(write_ros_map(tmp_path, np.array([[0, 254, 254, 254]])))
    assert Agent(model, values="table").act([0.45, 0.25], [0.75, 0.25]) == 0


def test_a_goal_test_for_equality_is_applied_to_the_snapped_pose():
    model = walker(1.0, snap=np.round, is_goal=lambda state, goal: (state == goal).all())
    assert Agent(model, values="table").act([2.1, 0.2], [2.0, 0.0]) is None


@pytest.mark.parametrize("entry", ["success", "is_success"])
@pytest.mark.parametrize(("ends", "outcome"), [(False, "stuck"), (True, "terminated")])
def test_no_more_is_claimed_than_the_environment_says(entry, ends, outcome, caplog):
    class Judged(gymnasium.Wrapper):
        def step(self, action):
            observation, reward, terminated, truncated, _ = self.env.step(action)
            return observation, reward, terminated and ends, truncated, {entry: next(verdicts)}

    verdicts = iter(np.float32([0, 0, 0, 1]))
    result = raycmax.run(Judged(RealFloor("S.G")), Floor("S.G"), values="table", repetitions=2)
    assert [done.outcome for done in result.repetitions] == [outcome, "goal"]
    assert "reports no success" in caplog.text


def test_a_threshold_needs_a_heuristic():
    for model in (walker(0.1), raycmax.CachedModel(walker(0.1))):
        with pytest.raises(ModelError, match="every state would count as the goal"):
            Agent(model, values="table", goal_threshold=0.5).act([0.0, 0.0], [1.0, 0.0])
    agent = Agent(walker(0.1, heuristic=manhattan), values="table", goal_threshold=0.5)
    assert agent.act([0.0, 0.0], [1.0, 0.0]) == RIGHT


def test_microscopic_moves_need_their_scale():
    start, goal = [0.0, 0.0], [5e-6, 0.0]
    with pytest.raises(ModelError, match="too short for the default goal test"):
        Agent(walker(1e-6), values="table").act(start, goal)
    with pytest.raises(ModelError, match="too short for the default goal test"):
        raycmax.check_model(walker(1e-6), start, goal)
    assert Agent(walker(1e-6, scales=1e-6), values="table").route(start, goal).actions.tolist() == [RIGHT] * 5


def test_a_goal_between_the_states_is_pointed_out_once(caplog):
    agent = Agent(walker(0.1, heuristic=manhattan), values="table", expansions=1000)
    for goal in ([0.33, 0.0], [0.0, 0.33]):
        agent.act([0.0, 0.0], goal)
    [warning] = caplog.messages
    assert "ends at the goal [0.33, 0.0]; the nearest state is [0.3, 0.0]" in warning
    assert "or an is_goal" in warning


def test_a_model_with_a_goal_test_is_not_asked_for_one(caplog):
    class Exact(ModelWrapper):
        def __init__(self, model):
            self.model = model

        def is_goal(self, states, goals):
            return np.isclose(states, goals, atol=1e-9).all(axis=1)

    Agent(Exact(walker(0.1, heuristic=manhattan)), values="table", expansions=1000).act([0.0, 0.0], [0.33, 0])
    [warning] = caplog.messages
    assert warning.endswith("widen the model's goal test, which refuses that state")
    assert Agent(Exact(walker(1e-6)), values="table").act([0.0, 0.0], [2e-6, 0.0]) == RIGHT


def test_a_goal_behind_a_wall_is_no_near_miss(caplog):
    with pytest.raises(Stuck):
        Agent(Floor("S. .# #G"), values="table").act([0, 0], [1, 2])
    assert not caplog.messages


def test_the_summary_does_not_rate_the_survivors_alone():
    env, model = (kind(DETOUR) for kind in (RealFloor, Floor))
    result = raycmax.run(env, model, values="table", repetitions=6, max_steps=10, optimal_cost=10)
    assert 0 < [done.outcome for done in result.repetitions].count("goal") < 6
    assert summary(result).endswith("The real optimum is 10.00.")
