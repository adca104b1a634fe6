"""The optional members of a model, looked up in one place. `Model` says what each does."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Self

Method = Callable[..., Any] | None


@dataclass(frozen=True)
class Members:
    """Each is None if the model lacks it."""

    snap: Method
    snap_reach: float | None
    is_valid: Method
    features: Method
    achieved_goal: Method
    goal_fault: Method
    workspace: Method
    raster: Method
    crosses: Method
    scenery: Method
    resolution: Any
    fingerprint: Any

    @classmethod
    def of(cls, model: Any) -> Self:
        return cls(*[getattr(model, name, None) for name in _NAMES])


_NAMES = [field.name for field in fields(Members)]
