"""The measurements of learners.toml."""

import cmath
import math
import tempfile
import time
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium
import numpy as np

import raycmax
from raycmax.driver.bench.drive import Trip
from raycmax.worlds.environments import make_environment
from raycmax.worlds.grid import make_grid
from raycmax.worlds.toy.point_maze import FENCE, GOAL, GOAL_RADIUS, TOP_SPEED, moved
from raycmax.worlds.toy.point_push import CONTACT, STEP, TOLERANCE

Env = gymnasium.Env[Any, Any]


def first_module_success(result: raycmax.Training, env: Env) -> float:
    episodes = [result.policy.rollout(env, index, choice=0) for index in range(100)]
    return fmean(
        math.dist(one["next_achieved"][-1, :2], one["goal"][-1, :2]) <= TOLERANCE for one in episodes
    )


def contact(result: raycmax.Training, env: Env) -> float:
    """The share of steps that move the block. Without training, those of uniformly random actions."""
    episodes = [result.policy.rollout(env, index, explore=not result.steps) for index in range(100)]
    return fmean((one["achieved"] != one["next_achieved"]).any(axis=1).mean() for one in episodes)


SCORES: dict[str, Callable[[raycmax.Training, Env], float]] = {
    "final_success": lambda result, env: result.success_rate or 0,
    "final_return": lambda result, env: result.mean_return,
    # Over the whole training, so it is higher for a learner that gets there sooner.
    "mean_success": lambda result, env: fmean(record.eval_success_rate or 0 for record in result.progress),
    "training_return": lambda result, env: fmean(record.mean_return for record in result.progress),
    "recognised": lambda result, env: result.findings["skills_recognised"],
    "first_module_success": first_module_success,
    "contact": contact,
}


def training(
    seed: int,
    score: str = "final_success",
    tested_in: dict[str, Any] | None = None,
    acting: str | None = None,
    scripted: float | None = None,
    planned: bool = False,
    pretrained: dict[str, Any] | None = None,
    config: str | None = None,
    **flags: Any,
) -> list[Trip]:
    """One training.

    Args:
        tested_in, acting: Score the success under these other options, or with this way of acting.
        scripted, planned: Learn from scripted pushes with that share of random actions, or from a planner.
        pretrained: Start from the training with these flags, made no longer than this one.
    """
    flags = (tomllib.loads(Path(config).read_text()) if config else {}) | flags
    options, began = flags.get("env_option", {}), time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        if scripted is not None:
            flags["demonstrations"] = scripted_pushes(
                gymnasium.make(flags["env"], **options), scripted, seed, Path(folder)
            )
        if planned:
            flags["demonstrations"] = planned_trips(options, seed, Path(folder))
        if pretrained:
            raycmax.train(
                seed=seed, out=folder, **pretrained | {"steps": min(pretrained["steps"], flags["steps"])}
            )
            flags["start_from"] = folder
        result = raycmax.train(seed=seed, **flags)
    minutes, env = (
        (time.process_time() - began) / 60,
        make_environment(flags["env"], options | (tested_in or {})),
    )
    if tested_in or acting:
        policy = result.policy.acting(acting=acting) if acting else result.policy
        figure = policy.evaluate(env, 20 if acting else 100).success_rate or 0
    else:
        figure = SCORES[score](result, env)
    steps = {"steps": flags["steps"], "real_steps": result.steps}
    return [{"score": float(figure), "cpu_minutes": minutes, **steps}]


def scripted_pushes(env: Env, share_random: float, seed: int, folder: Path) -> Path:
    """50 episodes of going behind the block and pushing, with that share of random actions."""
    rng, seen, actions = np.random.default_rng(seed), [], []
    for episode in range(50):
        seen.append([env.reset(seed=2**31 + 50 * seed + episode)[0]])
        actions.append([])
        for _ in range(25):
            now = seen[-1][-1]
            push = _towards_goal(
                *(
                    complex(*pair)
                    for pair in (now["observation"][1:3], now["achieved_goal"], now["desired_goal"])
                )
            )
            actions[-1].append(
                rng.uniform(-1, 1, 2) if rng.random() < share_random else np.array([push.real, push.imag])
            )
            seen[-1].append(env.step(actions[-1][-1])[0])
    arrays: dict[str, Any] = {key: [[now[key] for now in episode] for episode in seen] for key in seen[0][0]}
    np.savez(folder / "shown.npz", action=actions, **arrays)
    return folder / "shown.npz"


def _towards_goal(point: complex, block: complex, goal: complex) -> complex:
    way = goal - block
    if abs(way) < TOLERANCE / 2:
        return 0j
    offset = point - block
    turn = cmath.phase(-way / offset) if offset else 0.0
    if abs(turn) < 1.2:
        move = way if abs(offset) < CONTACT else -offset * (1 - CONTACT / 2 / abs(offset))
    else:  # round the block, and first out of its reach
        angle = math.copysign(0.6, turn) * (abs(offset) >= CONTACT)
        move = cmath.rect(1.2 * CONTACT, cmath.phase(offset) + angle) - offset
    return move / max(STEP, abs(move))


def planned_trips(options: dict[str, Any], seed: int, folder: Path) -> Path:
    """40 trips of the default agent, whose map lacks the hidden walls."""
    raycmax.run(make_grid(0, **options), repetitions=40, values="table", seed=2**31 + seed, out=folder)
    raycmax.export_demonstrations(folder, folder / "shown.npz")
    return folder / "shown.npz"


class _Blind:
    """A map's model without its heuristic."""

    def __init__(self, model: Any) -> None:
        self.successors, self.is_goal = model.successors, model.is_goal

    def heuristic(self, states: Any, goals: Any) -> Any:
        return np.zeros(len(states))


def guided_search(seed: int, **tdm: Any) -> list[Trip]:
    """For 100 tasks: the mean expansions without a heuristic and with the TDM, and the cost of the TDM's
    routes over that of the others, which are the best."""
    problem = make_grid(0, **tdm["env_option"])
    tasks = [problem.env.reset(seed=2**31 + index)[0] for index in range(100)]
    blind, figures = _Blind(problem.model), []
    for model in (blind, raycmax.train(seed=seed, **tdm).policy.guide(blind, tolerance=0.5)):
        with raycmax.Agent(model, "rtaa", values="table", expansions=100_000) as agent:
            found = agent.lookahead(
                *([task[key] for task in tasks] for key in ("observation", "desired_goal"))
            )
            figures += [found.expansions.mean(), found.values.sum()]
    return [{"blind": figures[0], "guided": figures[2], "cost": figures[3] / figures[1]}]


def planned_with_skills(seed: int, **skills: Any) -> list[Trip]:
    """10 repetitions in the maze whose partition the model lacks."""
    policy = raycmax.train(seed=seed, **skills).policy
    env = raycmax.SkillActions(gymnasium.make(skills["env"], start_noise=0), policy, steps=5)
    model = env.step_model(
        partial(moved, walls=FENCE),
        heuristic=lambda state, goal: max(0.0, math.dist(state[2:], goal) - GOAL_RADIUS) / TOP_SPEED,
        is_goal=lambda state, goal: math.dist(state[2:], goal) <= GOAL_RADIUS,
        achieved_goal=lambda state: state[2:],
        resolution=[1, 1, 0.2, 0.2],
    )
    result = raycmax.run(env, model, goal=GOAL, repetitions=10, values="table", max_steps=200)
    costs = zip(result.repetitions, result.charged_costs(), strict=True)
    return [{"outcome": done.outcome, "cost": cost} for done, cost in costs]
