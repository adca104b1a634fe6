"""The optional members of a model, looked up in one place. `Model` says what each does."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Self

from raycmax.common.errors import ModelError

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
        return cls(*[member(model, name) for name in _NAMES])


def member(model: Any, name: str) -> Any:
    """None if the model lacks it. A property that fails is not one that is missing."""
    try:
        return getattr(model, name)
    except Exception as error:
        if isinstance(error, AttributeError) and error.name in (name, None):
            return None
        raise ModelError(f"model.{name} raised {error!r}") from error


def called(model: Any, name: str, *arguments: Any) -> Any:
    """What an optional method returns. Whatever it raises becomes a `ModelError`."""
    try:
        return getattr(model, name)(*arguments)
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"model.{name} raised {error!r}") from error


_NAMES = [field.name for field in fields(Members)]
