from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch

import raycmax
from raycmax.learner.policies.tdm.control import shoot
from raycmax.learner.policies.tdm.model import TdmModel, backup, merge, split
from tests.learner.policies.support import BITS, PUSH, learner_of, trained, trainer_of

STEP = 0.1


class Plane(gymnasium.Env):
    """A point that moves at most STEP along each axis."""

    action_space, max_episode_steps = gymnasium.spaces.Box(-1, 1, (2,)), 10
    observation_space = gymnasium.spaces.Dict(
        dict.fromkeys(("observation", "achieved_goal", "desired_goal"), action_space)
    )

    def reset(self, *, seed=None, options=None):
        self.place, self.goal = np.random.default_rng(seed).uniform(-0.4, 0.4, (2, 2))
        return self.step(np.zeros(2))[0], {}

    def step(self, action):
        self.place = self.place + STEP * action
        miss = abs(self.place - self.goal).max()
        seen = {"observation": self.place, "achieved_goal": self.place, "desired_goal": self.goal}
        return seen, -miss, False, False, {"is_success": miss < 0.05}


def fitted():
    settings = {
        "hidden_layers": (64, 64),
        "max_tau": 4,
        "relabel": "replay",
        "updates_per_step": 1,
        "learning_rate": 3e-3,
    }
    return raycmax.train("tdm", Plane(), steps=1700, validation_share=0.1, final_episodes=10, **settings)


@pytest.fixture(scope="module")
def fitted_tdm():
    return fitted()


def misfit(model):
    rng = np.random.default_rng(0)
    places, goals, actions = (
        torch.tensor(rng.uniform(-1, 1, (3, 500, 2))).float() * torch.tensor([0.3, 0.3, 1])[:, None, None]
    )
    taus = torch.arange(500) % 5
    exact = -((places + STEP * actions - goals).abs() - STEP * taus[:, None]).clamp(min=0)
    values = model.values(merge(places.repeat(1, 2), goals, taus), actions) / model.scales.reward_scale
    return (values - exact).abs().mean().item()


def test_merge_and_split_are_inverses():
    parts = torch.arange(12.0).view(3, 4), torch.ones(3, 2), torch.tensor([0.0, 1, 7])
    assert all(map(torch.equal, split(merge(*parts), 2), parts))


@pytest.mark.parametrize("cumulative", [False, True])
def test_tables_on_a_line_converge_to_the_closed_form(cumulative):
    grids = torch.meshgrid(torch.arange(9), torch.arange(3), torch.arange(9), torch.arange(4), indexing="ij")
    places, actions, goals, taus = (grid.ravel() for grid in grids)
    reached, values = (places + actions - 1).clamp(0, 8), torch.zeros(9, 3, 9, 4)
    misses = (reached - goals).abs().float()
    for _ in range(4):
        onward = values.amax(1)[reached, goals, (taus - 1).clamp(min=0)]
        values = backup(misses[:, None], taus == 0, onward[:, None], cumulative).view_as(values)
    total = sum((misses - step).clamp(min=0) * (step <= taus) for step in range(4))
    assert torch.equal(values.ravel(), -total if cumulative else -(misses - taus).clamp(min=0))


def test_one_discrete_action_serves_all_axes():
    model = learner_of("tdm", BITS, {"bits": 2}, structured=False).model("frozen")
    model = replace(model, critic=lambda features: torch.tensor([[0.0, -5, -2, -2]]))
    assert model.best_values(torch.zeros(1, 7)).tolist() == [[-2, -2]]
    assert model.best(torch.zeros(1, 7)).tolist() == [1]


def test_the_network_fits_the_closed_form_and_needs_tau_for_it(fitted_tdm, monkeypatch):
    error, features = misfit(fitted_tdm.policy.learner.model("frozen")), TdmModel.features
    monkeypatch.setattr(
        TdmModel, "features", lambda *arguments: features(*arguments) * torch.tensor([1] * 6 + [0, 0])
    )
    assert error < 0.02
    assert misfit(fitted().policy.learner.model("frozen")) > 2 * error


def test_shooting_on_the_exact_model_reaches_the_goal():
    rng, state, goal = np.random.default_rng(0), torch.zeros(1, 2), torch.tensor([[0.5, -0.3]])
    for _ in range(10):
        sequences = torch.tensor(rng.uniform(-1, 1, (3, 1000, 2))).float()
        state = state + STEP * shoot(
            lambda states, actions: states + STEP * actions, state, goal, torch.ones(2), sequences
        )
    assert (state - goal).abs().max() < 0.03


@pytest.mark.parametrize(
    "settings",
    [
        {"acting": "policy"},
        {"acting": "shooting", "shooting_samples": 300, "shooting_horizon": 2},
        {"acting": "collocation"},
        {"acting": "collocation", "waypoints": 2, "keep_waypoints": True},
        {"acting": "collocation", "collocation_optimiser": "l-bfgs-b"},
    ],
)
def test_each_controller_arrives(fitted_tdm, settings):
    assert fitted_tdm.policy.acting(**settings).evaluate(Plane(), 4).success_rate >= 0.75


def test_the_implicit_model_prefers_the_true_successor(fitted_tdm):
    model, states, actions = (
        fitted_tdm.policy.learner.model("frozen"),
        torch.zeros(2, 4),
        torch.tensor([[1.0, 0]] * 2),
    )
    true, far = model.feasibility(states, actions, torch.tensor([[STEP, 0], [4 * STEP, 0]]), 0).tolist()
    assert (true, far) == pytest.approx((0, -3 * STEP), abs=0.06)
    ranking = fitted_tdm.policy.acting(implicit_model="q-minus-v").learner.model("frozen")
    assert ranking.feasibility(states, actions, torch.tensor([[4 * STEP, 0]] * 2), 0)[0] == pytest.approx(
        0, abs=0.03
    )


def test_the_probes_radius_grows_with_tau(fitted_tdm):
    states = torch.full((3, 4), -0.3)
    goals = fitted_tdm.policy.learner.policy().reachable_goals(
        states, torch.full((3, 2), 0.5), torch.tensor([0.0, 2, 4])
    )
    near, middle, far = (goals - states[:, :2]).norm(dim=1)
    assert near < middle < far
    assert {len(values) for values in fitted_tdm.findings["probe"].values()} == {10}


def test_whole_episodes_are_kept_for_validation(fitted_tdm):
    learner = fitted_tdm.policy.learner
    assert (len(learner.replay) + len(learner.validation), len(learner.validation) % 10) == (1700, 0)
    assert (
        0
        < fitted_tdm.progress[-1].figures["validation loss"]
        < fitted_tdm.progress[0].figures["validation loss"]
    )


@pytest.mark.parametrize(("cycles", "taus"), [(True, [2, 1, 0, 2, 1]), (False, [2] * 5)])
def test_tau_counts_down_or_is_held(cycles, taus):
    assert trainer_of("tdm", max_tau=2, tau_cycles=cycles).sample(1, True)[0]["tau"][:5].tolist() == taus


@pytest.mark.parametrize(("form", "width"), [("vector", 2), ("scalar", 1), ("cumulative", 2)])
@pytest.mark.parametrize("structured", [False, True])
def test_each_form_trains(form, width, structured):
    learner = trained(
        "tdm", PUSH, form=form, structured=structured, steps=100, warm_up=0, goal_weights=(1, 0)
    ).learner
    assert learner.updates == 40
    assert learner.model("frozen").best_values(torch.zeros(3, 13)).shape == (3, width)


def test_as_a_heuristic_it_saves_expansions(fitted_tdm):
    moves = STEP * np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y])
    blind = raycmax.StepModel(lambda state, action: state + moves[action], 8, resolution=STEP)
    guided, query = fitted_tdm.policy.guide(blind, tolerance=0.05), ([[-0.3, -0.2]], [[0.2, 0.1]])
    assert guided.heuristic(np.zeros((2, 2)), np.array([[0.0, 0], [0.3, 0]])).tolist() == pytest.approx(
        [0, 3], abs=1
    )
    found = [
        raycmax.Agent(model, "rtaa", values="table", expansions=999).lookahead(*query)
        for model in (blind, guided)
    ]
    assert found[0].values == 5 <= found[1].values <= 6
    assert found[1].expansions < found[0].expansions / 3
