"""The default agent on robots whose states never repeat."""

import gymnasium
import numpy as np
import pytest

import raycmax
from raycmax import Agent, InputError
from tests.support import MOVES, Floor, RealFloor, costs

ANGLES = np.arange(8) * np.pi / 4
STRIDES = 0.5 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
EAST, GOAL = 0, [7.0, 0.5]


class Plane:
    """A point that moves half a metre in one of eight directions. It declares no resolution."""

    def successors(self, states):
        reached = states[:, None] + STRIDES
        return reached, np.where(self.is_valid(reached), 1.0, np.inf)

    def is_valid(self, states):
        return (np.abs(states - [4, 0]) < [5, 4]).all(axis=-1)

    def heuristic(self, states, goals):
        return np.maximum(np.linalg.norm(states - goals, axis=1) - 0.4, 0) / 0.5

    def is_goal(self, states, goals):
        return np.linalg.norm(states - goals, axis=1) <= 0.4


class RealPlane(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(8)

    def __init__(self, gain=lambda pose: 1.0, solid=lambda pose: False, pit=lambda pose: False, noise=0.01):
        self.gain, self.solid, self.pit, self.noise, self.trips = gain, solid, pit, noise, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pose, self.trips = np.zeros(2), self.trips + 1
        return self.measure(), {}

    def measure(self):
        return self.pose + self.np_random.normal(0, self.noise, 2)

    def step(self, action):
        tick = self.gain(self.pose) * STRIDES[action] / 10
        for _ in range(10):
            if hit := bool(self.solid(self.pose + tick)):
                break
            self.pose = self.pose + tick
        return self.measure(), -1.0, bool(self.pit(self.pose)), False, {"collision": hit}


def wall(pose):
    return abs(pose[0] - 3.5) < 0.2 and abs(pose[1]) < 1.5


def run(env, model=None, **settings):
    return raycmax.run(env, model or Plane(), goal=GOAL, **{"values": "table", "repetitions": 4, **settings})


def collisions(result):
    return [done.collisions for done in result.repetitions]


def wander(agent, env, start, actions):
    seen = env.reset(seed=0)[0] + start
    env.pose = np.array(start, float)
    for action in actions:
        before, seen = seen, env.step(action)[0]
        agent.observe(before, action, 1.0, seen, goal=GOAL)


def stride_at(agent, start):
    """The length that the agent expects of a move to the east."""
    route = agent.route(start, np.add(start, [3, 0]))
    return np.diff(route.states[:2, 0])[0] / STRIDES[route.actions[0], 0] * 0.5


def test_a_wrong_gain_is_learned_from_a_few_steps_and_applied_far_away():
    agent = Agent(Plane(), values="table")
    wander(agent, RealPlane(gain=lambda pose: 0.7), [0, 0], [0, 1, 2, 7, 0, 6])
    assert stride_at(agent, [4.0, -3.0]) == pytest.approx(0.35, abs=0.03)


def test_noise_alone_earns_no_correction_and_is_measured():
    agent = Agent(Plane(), values="table")
    wander(agent, RealPlane(noise=0.02), [4, 0], list(range(8)) * 20)
    assert stride_at(agent, [0.0, -3.0]) == pytest.approx(0.5, abs=0.003)
    assert agent.settings.noise == pytest.approx((0.02, 0.02), rel=0.3)


def test_mud_is_expected_where_it_was_met_and_nowhere_else():
    agent, env = Agent(Plane(), values="table"), RealPlane(gain=lambda pose: 0.5 if pose[0] > 5 else 1.0)
    wander(agent, env, [0, 0], list(range(8)) * 6)
    wander(agent, env, [6, 0], list(range(8)) * 2)
    assert stride_at(agent, [6.0, 0.2]) == pytest.approx(0.25, abs=0.06)
    assert stride_at(agent, [0.0, -3.0]) == pytest.approx(0.5, abs=0.03)


def test_an_obstacle_is_a_place_for_every_direction():
    agent = Agent(Plane(), values="table")
    wander(agent, RealPlane(solid=wall), [0.3, 0], [EAST] * 7)
    for start, goal in (([2.0, 1.5], [5.0, -1.5]), ([2.0, -1.5], [5.0, 1.5]), ([3.5, 2.0], [3.5, -2.0])):
        assert np.linalg.norm(agent.route(start, goal).states - [3.5, 0], axis=1).min() > 0.5


@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_wall_costs_a_few_collisions_on_the_first_trips_and_none_later(noise):
    result = run(RealPlane(solid=wall, noise=noise), repetitions=6)
    assert result.succeeded
    assert 0 < sum(collisions(result)) <= 6
    assert collisions(result)[3:] == [0, 0, 0]
    assert max(costs(result)[3:]) <= 20


def test_a_higher_collision_cost_keeps_it_further_away():
    def clearance(collision_cost):
        agent = Agent(Plane(), values="table", collision_cost=collision_cost)
        wander(agent, RealPlane(solid=wall), [0.3, 0], [EAST] * 7)
        return np.linalg.norm(agent.route([0.0, 0.0], GOAL).states - [3.5, 0], axis=1).min()

    assert clearance(0.1) + 0.3 < clearance(100)


def test_a_move_that_has_just_failed_is_not_repeated_even_if_collisions_are_free():
    agent = Agent(Plane(), values="table", collision_cost=0)
    wander(agent, RealPlane(solid=wall, noise=0), [0.28, 0], [EAST] * 7)
    assert agent.act([3.28, 0.0], [7.0, 0.0]) != EAST


def test_the_margin_follows_the_noise():
    class Pillar(Plane):
        def is_valid(self, states):
            return super().is_valid(states) & (np.linalg.norm(states - [3.5, 0.2], axis=-1) > 1)

    def clearance(noise):
        agent = Agent(Pillar(), values="table", noise=noise, search_weight=1)
        routes = [agent.route([0.0, y], GOAL).states for y in np.linspace(-0.5, 0.5, 6)]
        return np.linalg.norm(np.concatenate(routes) - [3.5, 0.2], axis=1).min() - 1

    assert clearance(0) < 0.1 < 0.2 < clearance(0.1)


def test_a_pit_is_not_fallen_into_again():
    result = run(RealPlane(pit=lambda pose: np.linalg.norm(pose - [3.5, 0.2]) < 0.5), repetitions=6)
    assert costs(result)[0] == "terminated"
    assert "terminated" not in costs(result)[2:]


def test_an_obstacle_that_was_driven_through_or_forgotten_is_gone():
    for clear in (
        lambda agent: wander(agent, RealPlane(), [2.3, 0], [EAST] * 5),
        lambda agent: agent.forget([3.3, 0.0], radius=2),
    ):
        agent = Agent(Plane(), values="table")
        wander(agent, RealPlane(solid=wall), [0.3, 0], [EAST] * 7)
        assert np.abs(agent.route([0.0, 0.0], [7.0, 0.0]).states[:, 1]).max() > 0.5
        clear(agent)
        assert np.abs(agent.route([0.0, 0.0], [7.0, 0.0]).states[:, 1]).max() < 0.5


def test_a_correct_model_with_noisy_poses_does_not_get_worse():
    assert (
        max(costs(run(RealPlane(), repetitions=12))) <= costs(run(RealPlane(noise=0), repetitions=1))[0] + 1
    )


def test_a_route_that_worked_is_never_lost():
    real = costs(run(RealPlane(gain=lambda pose: 0.9, solid=wall, noise=0), repetitions=12))
    for end in range(4, 13):
        assert min(real[end - 3 : end]) <= min(real[: end - 3])


def test_a_route_holds_the_very_states_that_its_actions_lead_to():
    route = Agent(Plane(), values="table", resolution=0.4).route([0.0, 0.0], [7.0, 3.0])
    assert np.allclose(np.diff(route.states, axis=0), STRIDES[route.actions])


def test_moves_shorter_than_a_cell_still_get_somewhere():
    assert Agent(Plane(), values="table", resolution=2.0).route([0.0, 0.0], GOAL).complete


def test_the_weight_bounds_the_cost_and_saves_expansions():
    class Vague(Plane):
        def heuristic(self, states, goals):
            return 0.7 * super().heuristic(states, goals)

    exact, weighted = (run(RealPlane(noise=0), Vague(), search_weight=w, repetitions=1) for w in (1, 1.6))
    assert weighted.repetitions[0].cost <= 1.6 * exact.repetitions[0].cost
    assert weighted.repetitions[0].expansions < exact.repetitions[0].expansions / 10


def test_what_was_derived_is_among_the_settings_in_effect_and_can_be_given_back():
    settings = run(RealPlane(), repetitions=1).settings
    assert (settings["resolution"], settings["search_weight"], settings["collision_cost"]) == (
        [0.125] * 2,
        1.6,
        5,
    )
    assert run(
        RealPlane(), repetitions=1, **{name: settings[name] for name in ("resolution", "noise")}
    ).succeeded
    with pytest.raises(InputError, match="noise needs one number or 2"):
        run(RealPlane(), noise=[0.1] * 3)


def test_a_steady_wind_on_a_lattice_is_expected_everywhere():
    model = raycmax.StepModel(
        lambda state, action: state + MOVES[action],
        4,
        heuristic=lambda state, goal: np.abs(state - goal).sum() / 2,
        is_valid=lambda state: np.abs(state).max() < 50,
    )
    agent, state = Agent(model, values="table"), np.zeros(2, int)
    for action in (0, 1, 2, 3, 0):
        agent.observe(state, action, 1.0, state := state + MOVES[action] + [1, 0])
    assert agent.route([20, 20], [28, 20]).states[:, 0].tolist() == [20, 22, 24, 26, 28]


def test_clutter_that_moves_between_trips_is_not_taken_for_noise():
    class Cluttered(RealFloor):
        def reset(self, *, seed=None, options=None):
            seen = super().reset(seed=seed)
            self.failed = set()
            while True:
                self.floor.cells[1:-1] = self.np_random.choice([".", "x"], (6, 8), p=[0.75, 0.25])
                if self.optimum() < np.inf:
                    return seen

        def step(self, action):
            pair = (*self.cell, action)
            repeats.append(pair in self.failed)
            result = super().step(action)
            self.failed |= {pair} if pair[:2] == tuple(self.cell) else set()
            return result

    picture, repeats = " ".join(["S.......", *["........"] * 6, ".......G"]), []
    result = raycmax.run(Cluttered(picture), Floor(picture), values="table", repetitions=40)
    assert result.succeeded
    assert not any(repeats)
    assert np.mean(costs(result)[20:]) < 24


def test_a_helper_that_happens_to_be_called_is_valid_is_left_alone(caplog):
    class Own(Plane):
        def successors(self, states):
            return Plane().successors(states)

        def is_valid(self, x, y):
            return x < y

    assert run(RealPlane(gain=lambda pose: 0.8), Own(), repetitions=2).succeeded
    assert "model.is_valid is not used" in caplog.text
