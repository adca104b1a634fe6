"""Each policy learner against published figures, and each variant against its control. Writes
docs/learner-results.md. It can be interrupted."""

import argparse
import re
import sys
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import learner_trials as trials
import numpy as np
from learner_trials import BITS, CUE, GRID, MAZE, PUSH, Trial

from common import DOCS, markdown, parser
from raycmax.driver.bench.timing import hardware
from raycmax.driver.sweep import run_all
from raycmax.workers.settings import WorkerSettings

QUICK = {
    "hidden_layers": (64, 64),
    "batch_size": 128,
    "learning_rate": 0.003,
    "discount": 0.9,
    "action_penalty": 0.1,
    "relative_goals": True,
}
"""Of `ddpg-her` on the small tables."""


def curve(steps: int, episodes: int = 30) -> dict[str, int]:
    return {"steps": steps, "report_every": steps // 10, "eval_episodes": episodes}


PUSHING = Trial("ddpg-her", PUSH, QUICK | curve(30_000), {"spread": 0.35}, trials.mean_success)
SHOWN = replace(PUSHING.but(**curve(15_000)), prepare=partial(trials.scripted_pushes, 0.1))
BADLY_SHOWN = replace(
    PUSHING.but(**curve(25_000)), prepare=partial(trials.scripted_pushes, 0.7), measure=trials.final_success
)
HALF = Trial(
    "ddpg-her",
    PUSH,
    QUICK | {"steps": 25_000},
    {"spread": 0.3, "side": "left"},
    partial(trials.success_in, {"side": "right"}),
)
REACH = Trial(
    "ddpg-her", PUSH, {"hidden_layers": (64, 64), "steps": 40_000}, {"task": "reach", "dense": True}
)
INFORMED = {"agent_features": (1, 2), "surroundings_features": (3, 4)}
MODULES = Trial(
    "ddpg-her",
    PUSH,
    QUICK | {"steps": 4000, "modules": (2,) * 8, "competence_share": 0.3},
    {"task": "modules", "specks": 6},
    trials.first_module_success,
)
BLOCKS = Trial(
    "ddpg-her",
    PUSH,
    QUICK | {"steps": 8000, "relative_goals": False},
    {"task": "beside", "blocks": 3, "fewest_blocks": 1, "slots": 4},
    partial(trials.success_in, {"blocks": 4, "fewest_blocks": 4}),
)
FLIPS = Trial("dqn-her", BITS, {"steps": 15_000})
ROOMS = {"size": 16, "random_tasks": True}
TRIPS = Trial(
    "dqn-her",
    GRID,
    {"hidden_layers": (64, 64), "max_episode_steps": 40, "goal_tolerance": 0, **curve(10_000)},
    ROOMS | {"hidden_walls": 0.05},
    trials.mean_success,
)
TDM = Trial("tdm", PUSH, {"steps": 3000, "max_tau": 4, "probe": False}, {"task": "reach"})
TDM_ON_ROOMS = Trial(
    "tdm", GRID, {"steps": 20_000, "max_episode_steps": 40, "max_tau": 15, "probe": False}, ROOMS
)
MEMORY = Trial("ppo", CUE, {"steps": 10_000, "update_interval": 512, "final_episodes": 200})
SPARSE = Trial(
    "dqn",
    "FrozenLake-v1",
    {"steps": 5000, "warm_up": 3000, "exploration_steps": 0, "report_every": 250},
    {"is_slippery": False},
    trials.training_return,
)
SKILLS = Trial(
    "snn4hrl",
    MAZE,
    {"steps": 40_000, "skills": 4, "final_episodes": 200},
    {"task": "speed"},
    trials.recognised,
)
MANAGED = Trial("haar", MAZE, {"steps": 200_000}, {}, trials.final_return, partial(trials.pretrained, SKILLS))


@dataclass(frozen=True)
class Effect:
    """More is better."""

    variant: str
    control: str
    measure: str
    with_it: Trial
    without: Trial


def switched(variant: str, control: str, measure: str, trial: Trial, **settings: Any) -> Effect:
    return Effect(variant, control, measure, trial.but(**settings), trial)


ALONE = replace(PUSHING.but(steps=10_000, eval_episodes=0), measure=trials.contact)
GOAL_EFFECTS = [
    Effect("Hindsight, future", "none", "15 bits: success", FLIPS, FLIPS.but(relabel="none")),
    Effect(
        "Hindsight, final", "none", "15 bits: success", FLIPS.but(relabel="final"), FLIPS.but(relabel="none")
    ),
    Effect("Demonstrations", "none", "push: mean success", SHOWN, replace(SHOWN, prepare=None)),
    Effect(
        "Q-filter",
        "no filter",
        "push, 70% random demonstrations: success",
        BADLY_SHOWN,
        BADLY_SHOWN.but(q_filter=False),
    ),
    Effect(
        "A planner's demonstrations",
        "none",
        "grid: mean success",
        replace(TRIPS, prepare=trials.planned_trips),
        TRIPS,
    ),
    switched("Energy priority", "uniform", "push: mean success", PUSHING, priority="energy"),
    switched("TD-error priority", "uniform", "push: mean success", PUSHING, priority="td-error"),
    switched("KER", "none", "push, trained on the left: success on the right", HALF, reflections=8),
    Effect(
        "GER, 128 rows × 3",
        "384 rows",
        "push: mean success",
        PUSHING.but(goal_copies=2),
        PUSHING.but(batch_size=384),
    ),
    Effect(
        "CURIOUS",
        "random modules",
        "8 modules, 6 beyond control: success at the point's",
        MODULES,
        MODULES.but(curriculum="random"),
    ),
    Effect(
        "CURIOUS",
        "flat",
        "8 modules, 6 beyond control: success at the point's",
        MODULES,
        MODULES.but(curriculum="flat"),
    ),
    Effect(
        "CURIOUS",
        "experts",
        "8 modules, 6 beyond control: success at the point's",
        MODULES,
        MODULES.but(curriculum="experts"),
    ),
    Effect(
        "Information reward alone",
        "random actions",
        "push: share of steps that move the block",
        ALONE.but(task_weight=0, relabel="none", **INFORMED),
        ALONE.but(steps=0, random_actions=1),
    ),
    switched(
        "Information priority",
        "uniform",
        "push: mean success",
        PUSHING,
        priority="information",
        information_steps=0,
        **INFORMED,
    ),
    switched(
        "Block encoder",
        "a plain network",
        "trained on 1 to 3 blocks: success on 4",
        BLOCKS,
        entries_per_block=5,
    ),
    Effect(
        "Policy gradient",
        "untrained",
        "reach: success",
        REACH.but(update="policy-gradient", episodes_per_cycle=4),
        REACH.but(steps=0),
    ),
    *(
        Effect(f"TDM, {form} form", "untrained", "reach: success", TDM.but(form=form), TDM.but(steps=0))
        for form in ("vector", "scalar", "cumulative")
    ),
    *(
        Effect(
            f"TDM, by {way}",
            "untrained",
            "reach: success",
            replace(TDM, measure=partial(trials.success_by, {"acting": way})),
            TDM.but(steps=0),
        )
        for way in ("shooting", "collocation")
    ),
]
REWARD_EFFECTS = [
    switched("Recurrent `ppo`", "feed-forward", "cue: success", MEMORY, recurrent_units=16),
    Effect("`eva`", "`dqn`", "FrozenLake: return while training", replace(SPARSE, algorithm="eva"), SPARSE),
    Effect("`snn4hrl`, visitation", "no bonus", "skills recognised", SKILLS, SKILLS.but(visitation_weight=0)),
    Effect(
        "`snn4hrl`, regressor",
        "no bonus",
        "skills recognised",
        SKILLS.but(visitation_weight=0, regressor_weight=0.05),
        SKILLS.but(visitation_weight=0),
    ),
    Effect(
        "`haar`", "frozen skills", "maze: return (minus steps)", MANAGED, MANAGED.but(skill_reward="frozen")
    ),
]


@dataclass(frozen=True)
class Baseline:
    trial: Trial
    published: str = ""
    seed_offset: int = 0


FRESH = 300
"""The seeds below it have had a part in the design of the rows that start here."""
BASELINES = [
    Baseline(
        Trial("ddpg-her", "FetchReach-v4", {"steps": 10_000}), "1.0 within 5,000 steps (OpenAI Baselines)"
    ),
    Baseline(Trial("tdm", "FetchReach-v4", {"steps": 20_000})),
    Baseline(FLIPS),
    *(
        Baseline(Trial(algorithm, env, {"steps": steps}, measure=trials.final_return), figure, offset)
        for env, steps, offset, published in (
            ("CartPole-v1", 100_000, 0, ("500 at 100,000", "500 at 100,000")),
            ("Acrobot-v1", 100_000, 0, ("−73.5 at 1,000,000", "−83.1 at 100,000")),
            ("Pendulum-v1", 300_000, FRESH, ("−172.2 at 100,000", "−174.6 at 100,000")),
        )
        for algorithm, figure in zip(("ppo", "trpo"), published, strict=True)
    ),
]
FETCH_PUSH = Trial(
    "ddpg-her", "FetchPush-v4", tomllib.loads(Path(__file__).with_name("fetch_push.toml").read_text())
)


def seeds_of(arguments: argparse.Namespace, offset: int = 0) -> range:
    return range(arguments.first_seed + offset, arguments.first_seed + offset + arguments.seeds)


def measured(
    arguments: argparse.Namespace, experiment: Callable[[int], Any], seeds: range | None = None
) -> Any:
    """(seeds, ...)"""
    name = re.sub(r" at 0x\w+", "", repr(experiment))
    works = [([name, seed], partial(experiment, seed)) for seed in seeds or seeds_of(arguments)]
    jobs = WorkerSettings(workers=arguments.jobs)
    return np.array(
        run_all(works, arguments.out, jobs, lambda index, figure: print(name, figure, file=sys.stderr))
    )


def spelt(figures: Any) -> str:
    """The median and the range."""
    middle, least, most = (
        f"{figure:.{2 if abs(figures).max() < 5 else 0}f}".replace("-", "−")
        for figure in np.percentile(figures, (50, 0, 100))
    )
    return middle if least == most else f"{middle} ({least} to {most})"


def effects_table(arguments: argparse.Namespace, effects: Sequence[Effect]) -> str:
    rows = []
    for effect in effects:
        ours, control = measured(arguments, effect.with_it), measured(arguments, effect.without)
        wins = int((ours > control).sum())
        verdict = (
            "**no**"
            if np.median(ours) <= np.median(control)
            else "yes"
            if wins >= 0.8 * len(ours)
            else "**unclear**"
        )
        steps = f"{effect.with_it.settings['steps']:,}"
        rows.append(
            [
                effect.variant,
                effect.control,
                effect.measure,
                steps,
                spelt(ours),
                spelt(control),
                f"{verdict} ({wins})",
            ]
        )
    return markdown(["Variant", "Control", "Measure", "Steps", "With it", "Control's", "Effect"], rows)


def baselines_table(arguments: argparse.Namespace) -> str:
    rows = []
    for baseline in BASELINES:
        trial, seeds = baseline.trial, seeds_of(arguments, baseline.seed_offset)
        figures, steps = spelt(measured(arguments, trial, seeds)), f"{trial.settings['steps']:,}"
        rows.append([f"`{trial.algorithm}`", trial.env, steps, seeds[0], figures, baseline.published])
    return markdown(["Algorithm", "Environment", "Steps", "First seed", "Ours", "Published"], rows)


def fetch_push_table(arguments: argparse.Namespace) -> str:
    seeds = seeds_of(arguments, FRESH)[:2]
    runs = measured(arguments, partial(trials.until_good_enough, FETCH_PUSH), seeds)
    rows = [
        [seed, f"{steps:,.0f}", f"{success:.2f}", f"{seconds / 60:.0f}"]
        for seed, (steps, success, seconds) in zip(seeds, runs, strict=True)
    ]
    return markdown(["Seed", "Real steps", "Success", "Minutes of CPU"], rows)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--first-seed", type=int, default=0)
    options.add_argument("--seeds", type=int, default=5)
    arguments = options.parse_args()
    content = {
        "baselines": baselines_table(arguments),
        "fetch_push": fetch_push_table(arguments),
        "goal_effects": effects_table(arguments, GOAL_EFFECTS),
        "reward_effects": effects_table(arguments, REWARD_EFFECTS),
        "guided": list(map(spelt, measured(arguments, partial(trials.guided_search, TDM_ON_ROOMS)).T)),
        "skilled": list(map(spelt, measured(arguments, partial(trials.planned_with_skills, SKILLS)).T)),
    }
    template = jinja2.Template(
        Path(__file__).with_suffix(".md.jinja").read_text(), keep_trailing_newline=True
    )
    page = template.render(hardware=hardware(), seeds=seeds_of(arguments), quick=QUICK, **content)
    (DOCS / "learner-results.md").write_text(page)


if __name__ == "__main__":
    main()
