"""The policy learners by name. Their modules, and with them PyTorch, load only when one is made."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from raycmax.common.settings import unknown_name
from raycmax.learner.policies.goal_settings import DqnHerSettings, HerSettings, TdmSettings
from raycmax.learner.policies.reward_settings import (
    DqnSettings,
    EvaSettings,
    HaarSettings,
    PpoSettings,
    Snn4hrlSettings,
    TrpoSettings,
)
from raycmax.learner.policies.settings import TrainingSettings

if TYPE_CHECKING:
    from raycmax.learner.policies.learner import Learner

ALGORITHMS: dict[str, tuple[str, type[TrainingSettings]]] = {
    "ddpg-her": ("hindsight.updates:DdpgHer", HerSettings),
    "dqn-her": ("hindsight.updates:DqnHer", DqnHerSettings),
    "tdm": ("tdm.learner:Tdm", TdmSettings),
    "ppo": ("on_policy.ppo:Ppo", PpoSettings),
    "trpo": ("on_policy.trpo:Trpo", TrpoSettings),
    "dqn": ("deep_q.dqn:Dqn", DqnSettings),
    "eva": ("deep_q.eva:Eva", EvaSettings),
    "snn4hrl": ("skills.snn4hrl:Snn4hrl", Snn4hrlSettings),
    "haar": ("skills.haar:Haar", HaarSettings),
}


def settings_class(algorithm: str) -> type[TrainingSettings]:
    if algorithm not in ALGORITHMS:
        raise unknown_name("algorithm", algorithm, ALGORITHMS)
    return ALGORITHMS[algorithm][1]


def make_learner(
    algorithm: str, env: Any, settings: TrainingSettings, plugins: Sequence[Any] = ()
) -> "Learner":
    from raycmax.learner.policies.task import Task

    place = ALGORITHMS[algorithm][0]
    if algorithm == "ddpg-her" and getattr(settings, "update", None) == "policy-gradient":
        place = "hindsight.policy_gradient:PolicyGradient"
    task = Task(env, settings.max_episode_steps, getattr(settings, "goal_tolerance", None))
    learner: Learner = resolve_name(f"raycmax.learner.policies.{place}")(task, settings, plugins)
    return learner
