"""The experiments of benchmarks/learners.py. A trial is a function of the seed that gives one number."""

import cmath
import math
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium
import numpy as np

import raycmax
from raycmax.worlds.grid import make_grid
from raycmax.worlds.toy.point_maze import FENCE, GOAL, GOAL_RADIUS, TOP_SPEED, moved
from raycmax.worlds.toy.point_push import CONTACT, STEP, TOLERANCE

PUSH, BITS, MAZE, CUE, GRID = (
    f"raycmax/{name}-v0" for name in ("PointPush", "BitFlip", "PointMaze", "Cue", "Grid")
)
Measure = Callable[[raycmax.Training, "Trial", int], float]


def final_success(result: raycmax.Training, trial: "Trial", seed: int) -> float:
    return float(result.success_rate or 0)


def final_return(result: raycmax.Training, trial: "Trial", seed: int) -> float:
    return result.mean_return


def mean_success(result: raycmax.Training, trial: "Trial", seed: int) -> float:
    """Over the whole training, so it is higher for a learner that gets there sooner."""
    return fmean(record.eval_success_rate or 0 for record in result.progress)


def training_return(result: raycmax.Training, trial: "Trial", seed: int) -> float:
    return fmean(record.mean_return for record in result.progress)


def recognised(result: raycmax.Training, trial: "Trial", seed: int) -> float:
    return float(result.findings["skills_recognised"])


def success_in(options: dict[str, Any], result: raycmax.Training, trial: "Trial", seed: int) -> float:
    return (
        result.policy.evaluate(gymnasium.make(trial.env, **trial.options | options), 100).success_rate or 0.0
    )


def success_by(acting: dict[str, Any], result: raycmax.Training, trial: "Trial", seed: int) -> float:
    return (
        result.policy.acting(**acting).evaluate(gymnasium.make(trial.env, **trial.options), 20).success_rate
        or 0.0
    )


def first_module_success(result: raycmax.Training, trial: "Trial", seed: int) -> float:
    env = gymnasium.make(trial.env, **trial.options)
    episodes = [result.policy.rollout(env, index, choice=0) for index in range(100)]
    return fmean(
        math.dist(one["next_achieved"][-1, :2], one["goal"][-1, :2]) <= TOLERANCE for one in episodes
    )


def contact(result: raycmax.Training, trial: "Trial", seed: int) -> float:
    """The share of steps that move the block. Without training, those of uniformly random actions."""
    env = gymnasium.make(trial.env, **trial.options)
    episodes = [result.policy.rollout(env, index, explore=not result.steps) for index in range(100)]
    return fmean((one["achieved"] != one["next_achieved"]).any(axis=1).mean() for one in episodes)


@dataclass(frozen=True)
class Trial:
    algorithm: str
    env: str
    settings: dict[str, Any]
    options: dict[str, Any] = field(default_factory=dict)
    measure: Measure = final_success
    prepare: Callable[["Trial", int, Path], dict[str, Any]] | None = None
    """Makes files in a folder, and gives the settings that name them."""

    def but(self, **settings: Any) -> "Trial":
        return replace(self, settings=self.settings | settings)

    def train(self, seed: int, **more: Any) -> raycmax.Training:
        with tempfile.TemporaryDirectory() as folder:
            more |= self.prepare(self, seed, Path(folder)) if self.prepare else {}
            return raycmax.train(
                self.algorithm, self.env, env_option=self.options, seed=seed, **self.settings, **more
            )

    def __call__(self, seed: int) -> float:
        return self.measure(self.train(seed), self, seed)


def until_good_enough(trial: Trial, seed: int) -> list[float]:
    """For a trial that stops early: its real steps, its final success, and its seconds of CPU."""
    began = time.process_time()
    result = trial.train(seed)
    return [result.steps, final_success(result, trial, seed), time.process_time() - began]


def scripted_pushes(share_random: float, trial: Trial, seed: int, folder: Path) -> dict[str, Any]:
    """50 episodes of going behind the block and pushing, with that share of random actions."""
    env, rng, seen, actions = gymnasium.make(trial.env, **trial.options), np.random.default_rng(seed), [], []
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
    return {"demonstrations": folder / "shown.npz"}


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


def planned_trips(trial: Trial, seed: int, folder: Path) -> dict[str, Any]:
    """40 trips of the default agent, whose map lacks the hidden walls."""
    raycmax.run(make_grid(0, **trial.options), repetitions=40, values="table", seed=2**31 + seed, out=folder)
    raycmax.export_demonstrations(folder, folder / "shown.npz")
    return {"demonstrations": folder / "shown.npz"}


def pretrained(skills: Trial, trial: Trial, seed: int, folder: Path) -> dict[str, Any]:
    skills.train(seed, out=folder)
    return {"start_from": folder}


class _Blind:
    """A map's model without its heuristic."""

    def __init__(self, model: Any) -> None:
        self.successors, self.is_goal = model.successors, model.is_goal

    def heuristic(self, states: Any, goals: Any) -> Any:
        return np.zeros(len(states))


def guided_search(tdm: Trial, seed: int) -> list[float]:
    """For 100 tasks: the mean expansions without a heuristic and with the TDM, and the cost of the TDM's
    routes over that of the others, which are the best."""
    problem = make_grid(0, **tdm.options)
    tasks = [problem.env.reset(seed=2**31 + index)[0] for index in range(100)]
    blind, figures = _Blind(problem.model), []
    for model in (blind, tdm.train(seed).policy.guide(blind, tolerance=0.5)):
        with raycmax.Agent(model, "rtaa", values="table", expansions=100_000) as agent:
            found = agent.lookahead(
                *([task[key] for task in tasks] for key in ("observation", "desired_goal"))
            )
            figures += [found.expansions.mean(), found.values.sum()]
    return [figures[0], figures[2], figures[3] / figures[1]]


def planned_with_skills(skills: Trial, seed: int) -> list[float]:
    """Of 10 repetitions in the maze whose partition the model lacks: how many arrive, and the real steps
    of the first and the last."""
    env = raycmax.SkillActions(gymnasium.make(MAZE, start_noise=0), skills.train(seed).policy, steps=5)
    model = env.step_model(
        partial(moved, walls=FENCE),
        heuristic=lambda state, goal: max(0.0, math.dist(state[2:], goal) - GOAL_RADIUS) / TOP_SPEED,
        is_goal=lambda state, goal: math.dist(state[2:], goal) <= GOAL_RADIUS,
        achieved_goal=lambda state: state[2:],
        resolution=[1, 1, 0.2, 0.2],
    )
    result = raycmax.run(env, model, goal=GOAL, repetitions=10, values="table", max_steps=200)
    costs = result.charged_costs()
    return [sum(done.outcome == "goal" for done in result.repetitions), costs[0], costs[-1]]
