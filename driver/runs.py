"""Whole runs, from Python."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium

from raycmax.driver.agent import Agent
from raycmax.driver.agents import DEFAULT_AGENT, AgentChoice
from raycmax.driver.loop import Loop, Watcher
from raycmax.driver.records import RunResult
from raycmax.driver.robot import Robot
from raycmax.driver.settings import LoopSettings, RunSettings
from raycmax.planner.errors import InputError
from raycmax.worlds.problem import Problem


def run(
    env: gymnasium.Env[Any, Any] | Problem,
    model: Any = None,
    agent: AgentChoice = DEFAULT_AGENT,
    *,
    state: Callable[[Any], Any] | None = None,
    goal: Any = None,
    cost: Callable[[float], float] | None = None,
    optimal_cost: float | None = None,
    watcher: Watcher | None = None,
    **settings: Any,
) -> RunResult:
    """Repeat a task in a Gymnasium environment. A failed repetition is recorded, and the run goes on.

    Args:
        env: The real world, or a `Problem`, which brings its model and converters.
        state, goal, cost, optimal_cost: As in `Problem`. `goal` may also be the goal itself.
        **settings: `repetitions`, `max_steps`, `stop_on_failure`, and those of `Agent`.
    """
    if isinstance(env, Problem):
        if any(given is not None for given in (model, state, goal, cost, optimal_cost)):
            raise InputError("a Problem brings its own model and converters; name the agent with agent=...")
        problem = env
    elif model is None:
        raise InputError("run needs a model to plan with: run(env, model)")
    else:
        read_goal = goal if goal is None or callable(goal) else lambda _: goal
        problem = Problem(env, model, state, read_goal, cost, optimal_cost)
    loop_settings, agent_settings = split_settings({**problem.settings, **settings})
    with Agent(problem.model, agent, **agent_settings) as runner:
        return Loop(Robot(problem, runner.model), runner, loop_settings, watcher or Watcher()).run()


def split_settings(settings: Mapping[str, Any]) -> tuple[LoopSettings, dict[str, Any]]:
    """The loop's settings, and the keywords that are left for the agent."""
    RunSettings.parse(settings)
    of_loop = {name: value for name, value in settings.items() if name in LoopSettings.model_fields}
    return LoopSettings.parse(of_loop), {
        name: value for name, value in settings.items() if name not in of_loop
    }
