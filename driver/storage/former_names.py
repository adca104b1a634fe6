"""Translates the names of raycmax's own code in a stored file, where that code has moved since.

A file names code as `module:name`, or an environment as `module:Id-v0`. The ids themselves have not changed.
"""

from collections.abc import Callable
from typing import Any

_POLICIES = "raycmax.learner.policies"
_MODULES = {
    # With an environment, for a training's `env`.
    "raycmax.worlds.grid_env": "raycmax.worlds.grid.env",
    **{
        f"raycmax.worlds.{name}": f"raycmax.worlds.toy.{name}"
        for name in ("bit_flip", "cue", "point_maze", "point_push")
    },
    # With a `Bonus` or a `Variant`, for its `plugins`.
    f"{_POLICIES}.bonuses": f"{_POLICIES}.skills.bonuses",
    **{
        f"{_POLICIES}.variants.{name}": f"{_POLICIES}.hindsight.variants.{name}"
        for name in ("blocks", "curious", "demonstrations", "information", "invariances", "priorities")
    },
}
_STRATEGIES = {
    "Memory": "memory",
    "Replan": "replan",
    "Rtaa": "rtaa",
    "Cmax": "cmax",
    "CmaxPP": "cmaxpp",
    "ACmaxPP": "acmaxpp",
    "ModelNn": "model-nn",
    "ModelKnn": "model-knn",
    "QLearning": "qlearning",
    "Strategy": "raycmax:Strategy",
}
"""By class, in whichever module of ours it stood. They get the names that will not change again."""


def update_names(content: dict[str, Any]) -> None:
    """Translate a run.json or a checkpoint in place. What is damaged is left for its reader to refuse."""
    _update(content, "agent", _agent)
    _update(content.get("experiment"), "agent", _agent)
    _update(content.get("training"), "env", _reference)
    _update(content.get("training"), "plugins", _reference)


def _update(entries: Any, key: str, translate: Callable[[str], str]) -> None:
    match entries.get(key) if isinstance(entries, dict) else None:
        case str(name):
            entries[key] = translate(name)
        case list(names):
            entries[key] = [translate(name) if isinstance(name, str) else name for name in names]


def _agent(reference: str) -> str:
    module, _, name = reference.partition(":")
    return _STRATEGIES.get(name, reference) if module.startswith("raycmax.") else reference


def _reference(reference: str) -> str:
    module, colon, name = reference.partition(":")
    return _MODULES.get(module, module) + colon + name
