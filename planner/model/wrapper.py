"""The base of models that change one thing about another."""

from typing import Any


class ModelWrapper:
    """Has every member of `model` that it does not define itself, optional ones included."""

    model: Any

    def __getattr__(self, name: str) -> Any:
        if name == "model" or name.startswith("__"):  # pickle asks before `model` is set
            raise AttributeError(name)
        return getattr(self.model, name)
