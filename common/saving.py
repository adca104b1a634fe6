"""Objects as plain trees of arrays and JSON values, which can be stored without pickle."""

from typing import Any, ClassVar, TypeVar

import numpy as np
from pydantic import TypeAdapter

Record = TypeVar("Record")


class Saved:
    """Saves the attributes named in `saved`. Those names are part of the checkpoint format.

    Each is an array, a JSON value, a NumPy generator, an object with `state_dict` and
    `load_state_dict`, or a dictionary of such objects whose keys are fixed.
    """

    saved: ClassVar[tuple[str, ...]] = ()

    def state_dict(self) -> dict[str, Any]:
        return {name: _capture(getattr(self, name)) for name in self.saved}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in self.saved:
            setattr(self, name, _restore(getattr(self, name, None), state[name]))


def revived(kind: type[Record], stored: Any) -> Record:
    """A record without arrays, from the JSON values that it was stored as."""
    return TypeAdapter(kind).validate_python(stored)


def _capture(value: Any) -> Any:
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, dict):
        return {name: _capture(item) for name, item in value.items()}
    return value.state_dict() if hasattr(value, "state_dict") else value


def _restore(value: Any, state: Any) -> Any:
    if isinstance(value, np.random.Generator):
        value.bit_generator.state = state
    elif hasattr(value, "load_state_dict"):
        value.load_state_dict(state)
    elif isinstance(value, dict) and isinstance(state, dict):
        return {name: _restore(value.get(name), item) for name, item in state.items()}
    else:
        return state
    return value
