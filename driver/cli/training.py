"""`train`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from raycmax.common.settings import Settings
from raycmax.driver.cli.brief_help import Brief, HelpAll, with_brief_help
from raycmax.driver.cli.flags import given, with_flags
from raycmax.driver.cli.shared import Config, Json, Out, Resume, conclude_training
from raycmax.driver.training.algorithms import ALGORITHMS
from raycmax.learner.policies.goal_settings import GoalSettings, TdmOwnSettings, VariantSettings
from raycmax.learner.policies.reward_settings import (
    BonusSettings,
    ClippingSettings,
    EvaOwnSettings,
    GradientSettings,
    HierarchySettings,
    RecurrenceSettings,
    SkillSettings,
    TrustRegionSettings,
    WindowSettings,
)
from raycmax.learner.policies.settings import ReplaySettings, TrainingSettings
from raycmax.workers.settings import WorkerSettings

TRAIN_FLAGS: dict[str, type[Settings]] = {
    "Training": TrainingSettings,
    "Workers": WorkerSettings,
    "Replay": ReplaySettings,
    "Goals": GoalSettings,
    "Variants of hindsight replay": VariantSettings,
    "Temporal difference models": TdmOwnSettings,
    "Recurrence": RecurrenceSettings,
    "On-policy learners": GradientSettings,
    "PPO": ClippingSettings,
    "TRPO and skills": TrustRegionSettings,
    "DQN": WindowSettings,
    "EVA": EvaOwnSettings,
    "Skills": SkillSettings,
    "SNN4HRL": BonusSettings,
    "HAAR": HierarchySettings,
}
_BRIEF = Brief(
    ("steps", "seed", "max_episode_steps", "eval_episodes", "device", "workers", "address"),
    {name: settings for name, (_, settings) in ALGORITHMS.items()},
    "Put an algorithm before --help to see its settings.",
)


@with_brief_help(_BRIEF)
@with_flags(TRAIN_FLAGS, {name: settings.defaults for name, (_, settings) in ALGORITHMS.items()})
def train(
    algorithm: Annotated[str, typer.Argument(help=f"One of: {', '.join(ALGORITHMS)}.")],
    env: Annotated[str, typer.Argument(metavar="ENV_ID", help="A Gymnasium id, or your_file.py:function.")],
    env_option: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A keyword for the environment.")
    ] = None,
    plugin: Annotated[
        list[str] | None,
        typer.Option(
            "--plugin", "--plugins", metavar="FILE.py:CLASS", help="A Variant or a Bonus of your own."
        ),
    ] = None,
    config: Config = None,
    out: Out = None,
    resume: Resume = False,
    as_json: Json = False,
    help_all: HelpAll = False,
    **flags: Any,
) -> None:
    """Learn a policy without a model."""
    from raycmax.driver.cli.progress import print_progress
    from raycmax.driver.experiment import parse_options
    from raycmax.driver.training.spec import TrainingSpec

    flags |= {"env_option": parse_options(env_option or [], "--env-option"), "plugins": plugin}
    spec = TrainingSpec.describe(algorithm, env, given(flags), config)
    from raycmax.driver.training.runs import follow  # loads PyTorch, which a wrong setting need not wait for

    with redirect_stdout(sys.stderr):
        training = follow(spec, None, (), out, resume, print_progress)
    conclude_training(training, as_json)
