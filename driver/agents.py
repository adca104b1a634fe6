"""The agents by name."""

from pkgutil import resolve_name
from typing import Any

from raycmax.common.errors import InputError
from raycmax.common.settings import unknown_name
from raycmax.driver.references import absolute, resolve
from raycmax.planner.agents.strategy import Strategy
from raycmax.planner.model.controls import bounds_of

AGENTS = {
    "memory": "raycmax.planner.agents.memory.agent:Memory",
    "replan": "raycmax.planner.agents.replan:Replan",
    "rtaa": "raycmax.planner.agents.papers:Rtaa",
    "cmax": "raycmax.planner.agents.papers:Cmax",
    "cmaxpp": "raycmax.planner.agents.papers:CmaxPP",
    "acmaxpp": "raycmax.planner.agents.papers:ACmaxPP",
    "model-nn": "raycmax.learner.dynamics:ModelNn",
    "model-knn": "raycmax.planner.agents.corrections:ModelKnn",
    "qlearning": "raycmax.learner.qlearning:QLearning",
}
DEFAULT_AGENT = "memory"

AgentChoice = str | Strategy | type[Strategy]
"""A name, `file.py:Class` or `module:Class`, or a strategy or its class."""


def make_strategy(choice: AgentChoice) -> Strategy:
    found: object = choice
    if isinstance(choice, str):
        if choice not in AGENTS and ":" not in choice:
            raise unknown_name("agent", choice, AGENTS, read_as=choice.replace("+", "p"))  # CMAX++
        found = resolve_name(AGENTS[choice]) if choice in AGENTS else resolve(choice)
    if isinstance(found, type) and issubclass(found, Strategy):
        return found()
    if not isinstance(found, Strategy):
        raise InputError(f"the agent must be a name or a raycmax.Strategy, but {choice!r} is neither")
    return found


def require_suited(strategy: Strategy, model: Any) -> None:
    """Only an agent that fits what its actions do has a solver for continuous controls."""
    if bounds_of(model) and strategy.outcome_model != "fitted":
        raise InputError(
            f"the agent {name_of(strategy)} needs a finite list of actions, but the model has continuous "
            f"controls; use the agent {DEFAULT_AGENT}, or make a list of them with raycmax.MotionPrimitives"
        )


def name_of(strategy: Strategy | type[Strategy]) -> str:
    """A built-in agent's name, or `module:Class`."""
    kind = strategy if isinstance(strategy, type) else type(strategy)
    reference = f"{kind.__module__}:{kind.__name__}"
    return next((name for name, known in AGENTS.items() if known == reference), reference)


def name_of_choice(choice: AgentChoice) -> str:
    return absolute(choice) if isinstance(choice, str) else name_of(choice)
