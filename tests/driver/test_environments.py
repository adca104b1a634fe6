"""Users' own Gymnasium environments: observations, rewards and endings."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

import raycmax
from raycmax import InputError, StepModel
from tests.support import Floor, RealFloor, costs


class Corridor(gymnasium.Env):
    """From 0 to 3, seen through `show` and paid by `pay(arrived)`."""

    def __init__(self, show=int, pay=lambda arrived: -1.0, first_action=0):
        self.show, self.pay, self.action_space = show, pay, spaces.Discrete(2, start=first_action)

    def reset(self, *, seed=None, options=None):
        self.cell = 0
        return self.show(0), {}

    def step(self, action):
        self.cell += (-1, 1)[action - self.action_space.start]
        return self.show(self.cell), self.pay(self.cell == 3), self.cell == 3, False, {}


def run(env, **options):
    def step(state, action):
        state[0] += (-1, 1)[action]
        return (state, 2) if 0 <= state[0] <= 3 else None

    return raycmax.run(env, StepModel(step, 2), **{"values": "table", "repetitions": 2, **options})


def in_place(cell, buffer=np.zeros(1)):  # noqa: B008
    buffer[0] = cell
    return buffer


@pytest.mark.parametrize("agent", ["memory", "cmaxpp"])
@pytest.mark.parametrize(
    ("show", "options"),
    [
        (int, {"goal": 3}),
        (np.int64, {"goal": [3]}),
        (lambda cell: np.uint8([cell, 7]), {"goal": np.uint8([3, 7])}),
        (lambda cell: np.float32([cell, 0.1]), {"goal": [3]}),
        (lambda cell: np.float32([[cell, 0], [0, 1]]), {"goal": lambda observation: [3]}),
        (lambda cell: (cell, True), {"goal": (3, True)}),
        (lambda cell: (cell, np.float32([0.5, 2])), {"goal": [3]}),
        (in_place, {"goal": [3.0]}),
        (lambda cell: {"observation": [cell, 5], "achieved_goal": [cell], "desired_goal": [3]}, {}),
        (lambda cell: {"at": cell, "to": 3}, {"state": lambda o: o["at"], "goal": lambda o: o["to"]}),
    ],
)
def test_observations(agent, show, options):
    result = run(Corridor(show, lambda _: -2), agent=agent, **options)
    assert [(done.outcome, done.steps, done.discrepancies) for done in result.repetitions] == [
        ("goal", 3, 0)
    ] * 2


def test_actions_may_be_numbered_from_anywhere():
    assert costs(run(Corridor(first_action=-1), goal=3)) == [3, 3]


@pytest.mark.parametrize(
    ("pay", "options", "cost"),
    [
        (lambda arrived: -5, {}, 15),
        (lambda arrived: np.float32(-0.5), {}, 1.5),
        (lambda arrived: np.array([-5.0]), {}, 15),
        (lambda arrived: float(arrived), {}, 6),  # the model's costs
        (lambda arrived: 20 if arrived else -1, {}, 4),
        (lambda arrived: 0 if arrived else -1, {}, 4),
        (lambda arrived: 7, {"cost": lambda reward: 10 - reward}, 9),
        (lambda arrived: 7, {"cost": lambda reward: None}, 6),
    ],
)
def test_rewards_become_costs(pay, options, cost):
    assert costs(run(Corridor(pay=pay), goal=3, **options)) == [cost, cost]


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (Corridor(pay=lambda _: 1), {"goal": 3}, "reward 1.* away from the goal.*pass cost="),
        (Corridor(pay=lambda _: np.nan), {"goal": 3}, "reward.*nan"),
        (Corridor(pay=lambda _: None), {"goal": 3}, "reward.*None"),
        (Corridor(), {}, "no 'desired_goal'; pass goal="),
        (Corridor(lambda cell: {"at": cell}), {"goal": 3}, "entries at but no 'observation'; pass state="),
        (Corridor(lambda cell: "left"), {"goal": 3}, "numbers"),
        (RealFloor("S.G"), {"state": lambda o: o["observation"]}, "2 actions, but the environment has 4"),
    ],
)
def test_what_cannot_be_converted_is_named(env, options, message):
    with pytest.raises(InputError, match=message):
        run(env, **options)


@pytest.mark.parametrize("agent", ["memory", "cmaxpp"])
class TestEndings:
    def test_a_fall_is_recorded_and_then_avoided(self, agent):
        result = raycmax.run(RealFloor("SoG ..."), Floor("SoG ..."), agent, values="table", repetitions=4)
        assert costs(result)[0] == "terminated"
        assert costs(result)[-1] == 4

    def test_truncation_blames_no_move(self, agent):
        env = TimeLimit(RealFloor("S..G ...."), 2)
        result = raycmax.run(env, Floor("S..G ...."), agent, values="table", repetitions=3)
        assert [(done.outcome, done.discrepancies) for done in result.repetitions] == [("step-limit", 0)] * 3
        assert env.unwrapped.cell.tolist() == [2, 0]

    def test_arriving_with_the_last_allowed_step_counts(self, agent):
        for env, limit in ((TimeLimit(RealFloor("S..G"), 3), 500), (RealFloor("S..G"), 3)):
            assert costs(raycmax.run(env, Floor("S..G"), agent, values="table", max_steps=limit))[-1] == 3
