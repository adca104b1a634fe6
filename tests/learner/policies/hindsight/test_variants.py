import math

import gymnasium
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import raycmax
from raycmax import InputError
from raycmax.learner.policies.collection import EpisodeSpec
from raycmax.learner.policies.goal_settings import HerSettings
from raycmax.learner.policies.hindsight.variants.curious import progress_of, shares_of
from raycmax.learner.policies.hindsight.variants.information import information
from raycmax.learner.policies.hindsight.variants.invariances import mirror, reflected
from raycmax.learner.policies.hindsight.variants.priorities import chances_of, energy_gains
from raycmax.learner.policies.networks import Mlp, TrainableNetwork
from raycmax.worlds.toy.point_push import PointPush
from tests.learner.policies.support import PUSH, episode_along, learner_of, numbered, trained, trainer_of

INFORMED = {"agent_features": (1, 2), "surroundings_features": (3, 4)}


def shown(**changes):
    arrays = {name: np.ones((3, 6, 2)) for name in ("achieved_goal", "desired_goal")}
    arrays |= {"observation": np.full((3, 6, 8), 0.5), "action": np.full((3, 5, 2), 0.25)}
    return {name: array for name, array in (arrays | changes).items() if array is not None}


class TestDemonstrations:
    @pytest.fixture
    def file(self, tmp_path):
        np.savez(tmp_path / "shown.npz", **shown())
        return tmp_path / "shown.npz"

    def test_they_fill_their_share_feed_the_statistics_and_are_never_overwritten(self, file):
        assert learner_of("ddpg-her", demonstrations=file).inputs.observations.mean.tolist() == [0.5] * 8
        learner = trained(
            "ddpg-her", demonstrations=file, steps=100, max_transitions=10, batch_size=64
        ).learner
        rows = learner.sample()
        assert (len(learner.variants["Demonstrations"].store), rows["shown"].sum(), len(rows["shown"])) == (
            15,
            8,
            64,
        )
        assert ((rows["action"] == 0.25).all(axis=1) == rows["shown"]).all()

    @pytest.mark.parametrize(
        ("q_filter", "lead", "cloned"), [(True, 1, False), (True, -1, True), (False, 1, True)]
    )
    def test_a_critic_that_prefers_the_actor_stops_the_cloning(self, file, q_filter, lead, cloned):
        variant = learner_of("ddpg-her", demonstrations=file, q_filter=q_filter).variants["Demonstrations"]
        rows, chosen = (
            {"shown": np.array([False, True]), "action": np.ones((2, 2))},
            torch.zeros(2, 2).requires_grad_(),
        )
        loss = variant.actor_loss(torch.zeros(()), rows, chosen, torch.full((2,), lead), torch.zeros(2))
        assert torch.autograd.grad(loss, chosen)[0].tolist() == [[0, 0], [-2 * cloned] * 2]

    def test_episodes_may_differ_in_length(self, tmp_path):
        flat = {name: array.reshape(-1, array.shape[2]) for name, array in shown().items()}
        np.savez_compressed(tmp_path / "flat.npz", **flat, lengths=[1.0, 4, 10], notes=np.array([{}]))
        store = learner_of("ddpg-her", demonstrations=tmp_path / "flat.npz").variants["Demonstrations"].store
        assert np.bincount(store.read("episode", store.newest(99))).tolist() == [1, 4, 10]

    @pytest.mark.parametrize(
        ("changes", "cause"),
        [
            ({"action": None}, "need the arrays action"),
            ({"action": np.ones((3, 6, 2))}, r"action has the shape \(3, 6, 2\).*15 rows of 2"),
            ({"observation": np.ones((3, 6, 7))}, "observation has the shape.*of 8 entries"),
            ({"observation": np.ones((18, 8))}, "`lengths` must give"),
            ({"observation": np.ones((0, 6, 8))}, "at least one episode"),
            ({"observation": np.array(1.0)}, "at least one episode"),
            ({"desired_goal": np.full((3, 6, 2), np.nan)}, "desired_goal must hold finite"),
            ({"action": np.array([{}])}, "not an .npz file of plain arrays"),
            ({"terminated": [True]}, "one flag for each"),
        ],
    )
    def test_a_wrong_file_is_named(self, tmp_path, changes, cause):
        np.savez(tmp_path / "wrong.npz", **shown(**changes))
        with pytest.raises(InputError, match=f"wrong.npz: .*{cause}"):
            raycmax.train("ddpg-her", PUSH, demonstrations=tmp_path / "wrong.npz", out=tmp_path / "out")
        assert not (tmp_path / "out/run.json").exists()


class TestPriorities:
    @pytest.mark.parametrize(
        ("end", "energy"),
        [
            ([0, 0, 0, 0, 0, 3.13], 0),
            ([0.04, 0, 0, 0, 0, 3.13], 0.5),
            ([0, 0, 0.04, 0, 0, 3.13], 0.8924),
            ([0, 0, 0, 0, 0, 3.17 - math.tau], 0.5),
        ],
    )
    def test_the_energy_of_one_step(self, end, energy):
        episode = episode_along([[0, 0, 0, 0, 0, 3.13], end])
        assert energy_gains(episode, HerSettings(energy_limit=9)).sum() == pytest.approx(energy, abs=1e-4)
        assert energy_gains(episode, HerSettings()).sum() == pytest.approx(min(energy, 0.5), abs=1e-4)

    @pytest.mark.parametrize(("priority", "share"), [("energy", 0.99), ("uniform", 0.05)])
    def test_the_few_moving_episodes_fill_the_batches(self, priority, share):
        learner = learner_of("ddpg-her", priority=priority, priority_floor=0.01, batch_size=5000)
        learner.store([episode_along([[0, 0], [index < 5, 0]]) for index in range(100)])
        assert learner.sample()["next_achieved"][:, 0].mean() == pytest.approx(share, abs=0.015)

    def test_no_energy_is_uniform_and_ranks_count_from_zero(self):
        assert chances_of(np.zeros(4), 1, False, 0).tolist() == [0.25] * 4
        assert chances_of(np.array([9, 0.1, 9, 5]), 1, True, 0).tolist() == [0.4, 0, 0.4, 0.2]

    def test_td_errors_give_chances_and_weights_that_cancel(self):
        exponents = {"priority_exponent": 1, "importance_exponent": 1}
        learner = learner_of("ddpg-her", priority="td-error", max_transitions=2, **exponents)
        learner.store([numbered(0, 2)])
        priority = learner.variants["ErrorPriority"]
        priority.fitted({"position": np.array([0, 1])}, np.array([1.0, -3.0]))
        drawn = priority.draw(20_000)
        assert drawn["position"].mean() == pytest.approx(0.75, abs=0.01)
        np.testing.assert_allclose(drawn["weight"], np.where(drawn["position"], 1 / 3, 1), rtol=1e-5)
        assert np.average(drawn["position"], weights=drawn["weight"]) == pytest.approx(0.5, abs=0.01)
        learner.store([numbered(1, 1)])
        priority.fitted({"position": np.array([0])}, np.array([0.0]))  # too late for what stood there
        assert priority.errors.tolist() == [3, 3]
        assert {*priority.draw(50)["position"]} == {1, 2}

    def test_the_dump_has_a_row_for_each_step(self, tmp_path):
        raycmax.train(
            "ddpg-her",
            PUSH,
            steps=60,
            hidden_layers=[8],
            priority="td-error",
            priority_dump=tmp_path / "d.npz",
        )
        with np.load(tmp_path / "d.npz") as dump:
            assert {name: len(dump[name]) for name in dump} == dict.fromkeys(
                ("episode", "energy", "td_error", "achieved_goal"), 60
            )


class TestInvariances:
    def test_a_mirror_undoes_itself(self):
        np.testing.assert_allclose(mirror(0.3) @ mirror(0.3), np.eye(3), atol=1e-12)

    def test_the_mirrored_episode_is_one_that_could_happen(self):
        trainer = trainer_of("ddpg-her", options={"spread": 0.15, "blocks": 2}, random_actions=1)
        image = reflected(trainer.sample(1, True)[0], 0.4, trainer.settings)
        env, first = PointPush(blocks=2), image["observation"][0]
        env.reset(seed=0)
        env._point, env._blocks = complex(*first[1:3]), [complex(*first[3:5]), complex(*first[8:10])]
        env._marked, env._goal = int(first[12]), [complex(*image["goal"][0])]
        steps = [env.step(action) for action in image["action"]]
        np.testing.assert_allclose(
            [step[0]["observation"] for step in steps], image["next_observation"], atol=1e-5
        )
        assert [step[1] for step in steps] == image["reward"].tolist()
        assert np.ptp(image["achieved"], axis=0).any(), "a block was pushed"

    def test_a_mirrored_spin_turns_the_mirrored_orientation(self):
        episode, spin, start = (
            episode_along([[0, 0]] * 2),
            np.array([0.1, -0.2, 0.3]),
            Rotation.from_euler("XYZ", [0.3, 0.2, 1]),
        )
        episode["observation"][0, :6] = [*start.as_euler("XYZ"), *spin]
        episode["next_observation"][0, :3] = (Rotation.from_rotvec(spin) * start).as_euler("XYZ")
        image = reflected(episode, 0.5, HerSettings(mirror_orientations=[0], mirror_spins=[3]))
        turned = Rotation.from_rotvec(image["observation"][0, 3:6]) * Rotation.from_euler(
            "XYZ", image["observation"][0, :3]
        )
        np.testing.assert_allclose(turned.as_euler("XYZ"), image["next_observation"][0, :3], atol=1e-5)

    def test_there_are_2n_images_within_the_workspace_until_success(self):
        learner = trained("ddpg-her", reflections=3, steps=25, mirror_until_success=0.9).learner
        assert learner.replay.episodes == 6
        learner.reported(0.95)
        learner.store([numbered(0, 3)])
        assert learner.replay.episodes == 1
        assert trained("ddpg-her", reflections=1, steps=25, mirror_base=(0, 5)).learner.replay.episodes == 1

    def test_moved_goals_fill_the_tolerance_and_keep_their_reward(self):
        learner = learner_of("ddpg-her", goal_copies=4, hindsight=1, batch_size=1000)
        learner.store([numbered(0, 1)])
        rows = learner.sample()
        radii = np.linalg.norm(rows["goal"] - rows["next_achieved"], axis=1)
        assert (len(radii), radii[:1000].max(), rows["reward"].min()) == (5000, 0, 0)
        assert (radii[1000:] < 0.05).mean() == pytest.approx(0.25, abs=0.02)


class TestCurious:
    def learner(self, **settings):
        return learner_of("ddpg-her", options={"task": "modules"}, modules=(2, 2, 2), **settings)

    def moving(self, module):
        episode = episode_along([np.zeros(6), np.eye(3)[module].repeat(2) if module >= 0 else np.zeros(6)])
        return episode | {"context": np.eye(3, dtype=np.float32)[:1]}

    def test_shares_follow_the_size_of_the_progress(self):
        assert shares_of(np.array([0.3, 0.1, 0]), 0.4) == pytest.approx([0.583, 0.283, 0.133], abs=1e-3)
        assert shares_of(np.zeros(4), 0.4).tolist() == [0.25] * 4
        assert progress_of([True] * 9 + [False] * 2, 2) == progress_of([False] * 3 + [True] * 3, 300) == 0.5

    def test_an_episode_reaches_the_buffers_of_what_it_moved(self):
        learner = self.learner(batch_size=100)
        learner.store([self.moving(1), self.moving(-1), self.moving(1)])
        assert [len(buffer.scores) for buffer in learner.variants["Curious"].buffers.values()] == [1, 0, 2, 0]
        rows = learner.sample()
        assert np.bincount(rows["module"] + 1).tolist() == [67, 0, 33]
        moved = rows["relabelled"] & (rows["module"] == 1)
        assert (rows["context"].argmax(axis=1) == moved).all()
        assert (rows["reward"] == rows["relabelled"] - 1.0).all()
        assert not learner.inputs(rows)[moved][:, [8, 9, 12, 13]].any()

    def test_a_module_that_never_improves_sinks_to_its_floor(self):
        learner = self.learner()
        curious, codes = learner.variants["Curious"], np.eye(3, dtype=np.float32)
        for trial in range(10):
            for module in range(3):
                episode = self.moving(-1) | {"goal": np.full((1, 6), float(module == 2 or trial < 5))}
                curious.collected(EpisodeSpec(0, 1, False, codes[module]), episode)
        curious.collected(EpisodeSpec(0, 1, True, codes[2]), self.moving(-1) | {"goal": np.zeros((1, 6))})
        assert curious.shares()[2] == pytest.approx(0.4 / 3)
        orders = [learner.order(EpisodeSpec(0, 1, True), 0) for _ in range(2000)]
        assert np.mean([not order.explore for order in orders]) == pytest.approx(0.1, abs=0.02)

    def test_experts_share_no_weights_and_the_flat_baseline_has_no_modules(self):
        learner = self.learner(curriculum="experts")
        loss = learner.acting(torch.from_numpy(learner.inputs(self.moving(0)))).sum()
        assert [bool(part.any()) for part in learner.acting.gradient(loss).chunk(3)] == [True, False, False]
        assert self.learner(curriculum="flat").inputs.size == learner.inputs.size - 3


class TestInformation:
    @pytest.mark.parametrize(("correlation", "nats"), [(0.8, 0.511), (0.0, 0.0)])
    def test_the_bound_finds_that_of_gaussians(self, correlation, nats):
        rng = np.random.default_rng(0)
        scorer = TrainableNetwork(lambda: Mlp((2, 64, 1)), 0.01, "cpu", rng)

        def estimate(count):
            pairs = torch.tensor(
                rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], count)
            ).float()
            return information(
                scorer(pairs)[:, 0], scorer(torch.stack([pairs[:, 0], pairs[:, 1].roll(1)], 1))[:, 0]
            )

        for _ in range(300):
            scorer.step(-estimate(256))
        assert estimate(20_000).item() == pytest.approx(nats, abs=0.06)

    def test_a_motionless_object_earns_nothing_and_a_pushed_one_does(self):
        learner = trained(
            "ddpg-her", options={"spread": 0.2}, steps=500, task_weight=0, batch_size=512, **INFORMED
        ).learner
        rows = learner.sample()
        still = (rows["achieved"] == rows["next_achieved"]).all(axis=1)
        assert rows["reward"][still] == pytest.approx(-1, abs=0.01)
        assert rows["reward"][~still].mean() > -0.5

    def test_pretraining_ignores_the_task_and_then_freezes_the_estimator(self):
        trainer = trained("ddpg-her", steps=50, pretraining_steps=60, information_steps=60, **INFORMED)
        learner = trainer.learner
        assert learner.sample()["reward"].min() >= -1
        frozen, learner.steps = learner.networks["information"].weights.clone(), 60
        learner.update()
        rows = learner.sample()
        assert torch.equal(frozen, learner.networks["information"].weights)
        assert (rows["reward"] == learner.task.rewards(rows["next_achieved"], rows["goal"], rows)).all()

    def test_skills_add_a_bounded_reward(self):
        learner = trained(
            "ddpg-her", steps=100, information_skills=5, task_weight=0, information_weight=0, **INFORMED
        ).learner
        rows = learner.sample()
        assert rows["context"].shape[1] == 5
        assert -1 <= rows["reward"].min() < rows["reward"].max() < 0


class TestBlocks:
    @pytest.fixture(scope="class")
    @staticmethod
    def trainer():
        return trained(
            "ddpg-her", options={"blocks": 3, "fewest_blocks": 1, "slots": 4}, entries_per_block=5, steps=200
        )

    def test_order_and_padding_do_not_matter(self, trainer):
        learner, rows = trainer.learner, episode_along([[0, 0]] * 5, observations=23)
        seen = rows["observation"] = np.tile(
            np.float32([2, *np.random.default_rng(0).normal(0, 0.3, 22)]), (4, 1)
        )
        seen[1, 3:13], seen[2, 13:], seen[3, 0] = np.roll(seen[0, 3:13], 5), 7, 3
        outputs = learner.acting(torch.from_numpy(learner.inputs(rows))).detach()
        torch.testing.assert_close(outputs[1:3], outputs[[0, 0]])
        assert not torch.allclose(outputs[3], outputs[0])

    def test_statistics_see_real_blocks_and_no_count(self, trainer):
        statistics = trainer.learner.inputs.observations
        assert len(statistics.robot.mean) == 2
        assert statistics.blocks.mean[4] * statistics.blocks.count == pytest.approx(200), "one is marked"
        assert 200 < statistics.blocks.count < 600

    def test_it_runs_on_more_blocks_than_it_had_room_for(self, trainer):
        episode = raycmax.TrainedPolicy(trainer.learner).rollout(gymnasium.make(PUSH, blocks=6))
        assert (episode["observation"].shape, episode["action"].shape) == ((25, 33), (25, 2))


class Bowl(gymnasium.Env):
    """One step, after which the action is what was achieved."""

    action_space = gymnasium.spaces.Box(-1, 1, (1,))
    observation_space = gymnasium.spaces.Dict(
        dict.fromkeys(("observation", "achieved_goal", "desired_goal"), action_space)
    )

    def reset(self, *, seed=None, options=None):
        return {"observation": [0], "achieved_goal": [0], "desired_goal": [0.4]}, {}

    def step(self, action):
        return (
            self.reset()[0] | {"achieved_goal": action},
            self.compute_reward(action, 0.4, {}),
            False,
            True,
            {},
        )

    def compute_reward(self, achieved, goal, info):
        return -np.square(achieved - goal).sum(-1)


def test_the_policy_gradient_finds_the_bottom_of_a_bowl():
    settings = {"hidden_layers": [8], "episodes_per_cycle": 10, "max_episode_steps": 1, "learning_rate": 0.01}
    result = raycmax.train("ddpg-her", Bowl(), update="policy-gradient", steps=2000, **settings)
    assert result.policy.act(Bowl().reset()[0]) == pytest.approx(0.4, abs=0.05)
    assert (
        result.progress[-1].figures["running mean of the σ"]
        < result.progress[0].figures["running mean of the σ"]
    )


def test_the_policy_gradient_recomputes_returns_for_a_new_goal():
    learner = learner_of("ddpg-her", update="policy-gradient", relabel="final", hindsight=1, discount=0.5)
    assert learner.with_returns(numbered(0, 3))["return"].tolist() == [-1.5, -1, 0]
