"""Against Stable-Baselines3, on one thread: PPO's steps a second, and the time to 95% on FetchReach."""

import math
import time
from collections.abc import Iterator
from statistics import median
from typing import Any

import numpy as np

from raycmax.common.extras import missing_extra
from raycmax.driver.bench.timing import Ratio
from raycmax.driver.training.runs import train
from raycmax.worlds.environments import make_environment

ENV, SUCCESS, CHECK_EVERY, EPISODES, MOST_STEPS = "FetchReach-v4", 0.95, 500, 20, 20_000
_PPO_STEPS = 5 * 2048
_RIVALS: dict[str, dict[str, Any]] = {
    "Stable-Baselines3's defaults": {},
    "Stable-Baselines3 with two layers of 64, γ 0.95 and normalising": {
        "gamma": 0.95,
        "policy_kwargs": {"net_arch": [64, 64]},
    },
}
"""The second follows the settings that its authors tuned for this task."""


def _ours(seed: int, **settings: Any) -> tuple[float, float]:
    """Seconds without evaluation, and real steps. Both are inf if the success rate is never reached."""
    checks: dict[str, Any] = {
        "report_every": CHECK_EVERY,
        "eval_episodes": EPISODES,
        "stop_at_success": SUCCESS,
    }
    last = train(
        "ddpg-her", ENV, seed=seed, steps=MOST_STEPS, final_episodes=1, **checks, **settings
    ).progress[-1]
    return (last.seconds, last.steps) if (last.eval_success_rate or 0) >= SUCCESS else (math.inf, math.inf)


def _theirs(seed: int, settings: dict[str, Any]) -> tuple[float, float]:
    from stable_baselines3 import DDPG, HerReplayBuffer
    from stable_baselines3.common.noise import NormalActionNoise
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env, judge = DummyVecEnv([lambda: make_environment(ENV, {})]), make_environment(ENV, {})
    env = VecNormalize(env, norm_reward=False, norm_obs=bool(settings))
    noise = NormalActionNoise(np.zeros(4), np.full(4, 0.2))  # by default it would not explore at all
    model = DDPG(
        "MultiInputPolicy",
        env,
        replay_buffer_class=HerReplayBuffer,
        action_noise=noise,
        seed=seed,
        device="cpu",
        **settings,
    )

    def succeeds(episode: int) -> bool:
        observation, ended = judge.reset(seed=episode)[0], False
        while not ended:
            action = model.predict(env.normalize_obs(observation), deterministic=True)[0]
            observation, _, _, ended, info = judge.step(action)
        return bool(info["is_success"])

    seconds = 0.0
    for steps in range(CHECK_EVERY, MOST_STEPS + 1, CHECK_EVERY):
        began = time.perf_counter()
        model.learn(CHECK_EVERY, reset_num_timesteps=steps == CHECK_EVERY)
        seconds += time.perf_counter() - began
        if np.mean([succeeds(steps + episode) for episode in range(EPISODES)]) >= SUCCESS:
            return seconds, steps
    return math.inf, math.inf


def ppo_rates(seeds: int) -> Ratio:
    """Both with Stable-Baselines3's default settings, on one CartPole."""
    from stable_baselines3 import PPO

    equal: dict[str, Any] = {
        "batch_size": 64,
        "learning_rate": 3e-4,
        "anneal": False,
        "normalise": False,
        "normalise_values": False,
    }
    ours, theirs = [], []
    for seed in range(seeds):
        ours.append(
            train("ppo", "CartPole-v1", steps=_PPO_STEPS, seed=seed, final_episodes=1, **equal).seconds
        )
        model, began = (
            PPO("MlpPolicy", make_environment("CartPole-v1", {}), seed=seed, device="cpu"),
            time.perf_counter(),
        )
        model.learn(_PPO_STEPS)
        theirs.append(time.perf_counter() - began)
    rates = _PPO_STEPS / median(ours), _PPO_STEPS / median(theirs)
    return Ratio("`ppo` on CartPole", "Stable-Baselines3's", *rates, "steps/s", least=1)


def measure(seeds: int) -> Iterator[Ratio]:
    """Medians over the seeds. The contenders take turns, so that a busy moment hits all alike."""
    try:
        import stable_baselines3  # noqa: F401
    except ImportError:
        raise missing_extra("this benchmark needs Stable-Baselines3", "bench") from None
    yield ppo_rates(seeds)
    rounds = [
        [_ours(seed), *(_theirs(seed, settings) for settings in _RIVALS.values())] for seed in range(seeds)
    ]
    ours, *rivals = (
        [median(figures) for figures in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)
    )
    for name, theirs in zip(_RIVALS, rivals, strict=True):
        yield Ratio("`ddpg-her` to 95%: time", name, ours[0], theirs[0], "s", most=1)
        yield Ratio("`ddpg-her` to 95%: real steps", name, ours[1], theirs[1], "steps")
