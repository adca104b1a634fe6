"""The `gym` world: a Gymnasium environment with a transition table, and a table as its model."""

from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from raycmax.common.arrays import Floats
from raycmax.common.errors import InputError
from raycmax.common.import_path import let_import_from_working_folder
from raycmax.planner.model.adapters.table_model import TableModel
from raycmax.planner.model.adapters.transitions import Transitions
from raycmax.worlds.environments import MAKING_ERRORS, unusable
from raycmax.worlds.options import GymOptions
from raycmax.worlds.problem import Problem
from raycmax.worlds.rendering import checked_rendering

_NO_TIME_LIMIT = -1


def make_gym(seed: int, **options: Any) -> Problem:
    """See `GymOptions`. The seed draws nothing here: the loop seeds the environment."""
    chosen = GymOptions.parse(options)
    assert chosen.env is not None
    env, real = _make("env", chosen.env, chosen.env_option, chosen.successes or None)
    successes = np.flatnonzero(real.successes).tolist()
    model_env = env
    if chosen.model_env or chosen.model_option:
        keywords = chosen.model_option if chosen.model_env else chosen.env_option | chosen.model_option
        # Only its size is compared, so any success will do.
        model_env, planned = _make("model_env", chosen.model_env or chosen.env, keywords, [0])
        if (planned.states, planned.actions) != (real.states, real.actions):
            raise InputError(
                f"the model {chosen.model_env or chosen.env} has {planned.states} states and "
                f"{planned.actions} actions, but the environment {chosen.env} has {real.states} and "
                f"{real.actions}; they must be of one size"
            )
    model = TableModel(model_env, successes)

    # Where a reward says nothing, the loop charges the model's cost.
    optima = real.least_expected_costs(np.where(np.isfinite(model.costs), model.costs, 1.0))
    if getattr(env.unwrapped, "fickle_passenger", False):  # Taxi leaves that out of its table
        optima[:] = np.nan
    starts = getattr(env.unwrapped, "initial_state_distrib", None)
    mean = None if starts is None else _if_finite(optima[starts > 0] @ starts[starts > 0])
    limit = env.spec and (env.spec.max_episode_steps or gymnasium.spec(env.spec.id).max_episode_steps)
    settings = {"max_steps": limit} if limit else {}
    return Problem(KnownOptima(env, optima), model, optimal_cost=mean, settings=settings)


class KnownOptima(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Tells the loop the optimum from wherever an episode has started, given those (S,) of all states."""

    def __init__(self, env: gymnasium.Env[Any, Any], optima: Floats) -> None:
        super().__init__(env)
        RecordConstructorArgs.__init__(self, optima=optima)
        self.optima = optima
        self._start: int | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._start, info = super().reset(seed=seed, options=options)
        return self._start, info

    def optimal_cost(self) -> float | None:
        return None if self._start is None else _if_finite(self.optima[self._start])


def _make(
    setting: str, env_id: str, keywords: Mapping[str, Any], successes: Iterable[int] | None
) -> tuple[gymnasium.Env[Any, Any], Transitions]:
    let_import_from_working_folder(env_id)
    try:
        # The registered time limit becomes the default of max_steps, so that the user can raise it.
        env = gymnasium.make(env_id, **{"max_episode_steps": _NO_TIME_LIMIT, **keywords})
        return checked_rendering(env, keywords), Transitions(env, successes)
    except MAKING_ERRORS as error:
        raise unusable(setting, env_id, keywords, error) from None


def _if_finite(cost: Any) -> float | None:
    return float(cost) if np.isfinite(cost) else None
