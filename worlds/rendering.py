"""Names the cause when an environment cannot draw, which shows only once it is reset or stepped."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium
from gymnasium.utils import RecordConstructorArgs

from raycmax.common.errors import InputError


def checked_rendering(env: gymnasium.Env[Any, Any], options: Mapping[str, Any]) -> gymnasium.Env[Any, Any]:
    """`options` are the keywords that `env` was made with."""
    return _CheckedRendering(env) if options.get("render_mode") else env


class _CheckedRendering(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        RecordConstructorArgs.__init__(self)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        with self._drawing():
            return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        with self._drawing():
            return super().step(action)

    @contextmanager
    def _drawing(self) -> Iterator[None]:
        try:
            yield
        except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
            raise InputError(f"render_mode = {self.render_mode!r} cannot be used: {error}") from None
