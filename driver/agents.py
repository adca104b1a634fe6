"""The agents by name."""

from pkgutil import resolve_name

from raycmax.driver.references import resolve
from raycmax.planner.errors import InputError
from raycmax.planner.settings import unknown_name
from raycmax.planner.strategy import Strategy

AGENTS = {
    "memory": "raycmax.planner.memory:Memory",
    "replan": "raycmax.planner.replan:Replan",
    "rtaa": "raycmax.planner.papers:Rtaa",
    "cmax": "raycmax.planner.papers:Cmax",
    "cmaxpp": "raycmax.planner.papers:CmaxPP",
    "acmaxpp": "raycmax.planner.papers:ACmaxPP",
}
DEFAULT_AGENT = "memory"

AgentChoice = str | Strategy | type[Strategy]
"""A name, `file.py:Class` or `module:Class`, or a strategy or its class."""


def make_strategy(choice: AgentChoice) -> Strategy:
    found: object = choice
    if isinstance(choice, str):
        if choice not in AGENTS and ":" not in choice:
            raise unknown_name("agent", choice, AGENTS)
        found = resolve_name(AGENTS[choice]) if choice in AGENTS else resolve(choice)
    if isinstance(found, type) and issubclass(found, Strategy):
        return found()
    if not isinstance(found, Strategy):
        raise InputError(f"the agent must be a name or a raycmax.Strategy, but {choice!r} is neither")
    return found


def name_of(strategy: Strategy) -> str:
    """A built-in agent's name, or `module:Class`."""
    reference = f"{type(strategy).__module__}:{type(strategy).__name__}"
    return next((name for name, known in AGENTS.items() if known == reference), reference)
