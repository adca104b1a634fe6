"""Gymnasium environments by id, for the policy learners."""

from collections.abc import Mapping, Sequence
from contextlib import redirect_stderr, suppress
from importlib import import_module
from io import StringIO
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

import raycmax.worlds.registry  # noqa: F401  (registers the environments)
from raycmax.common.errors import InputError
from raycmax.common.extras import missing_extra
from raycmax.common.import_path import let_import_from_working_folder
from raycmax.worlds.rendering import checked_rendering

MAKING_ERRORS = (gymnasium.error.Error, ImportError, OSError, LookupError, TypeError, ValueError)
"""What a wrong id or keyword makes `gymnasium.make` raise."""
_ROBOTICS = ("Fetch", "Hand", "PointMaze", "AntMaze", "Adroit", "Franka")
_FETCH = {"mirror_base": (0.695, 0.75), "goal_radius": 0.05}
_FETCH_REACH = _FETCH | {"mirror_points": (0,), "mirror_vectors": (5,)}
_FETCH_OBJECT = _FETCH | {
    "mirror_points": (0, 3),
    "mirror_vectors": (6, 14, 20),
    "mirror_orientations": (11,),
    "mirror_spins": (17,),
}
_LAYOUTS: dict[str, dict[str, Any]] = {
    "FetchReach": _FETCH_REACH,
    "FetchPickAndPlace": _FETCH_OBJECT,
    "FetchPush": _FETCH_OBJECT | {"goal_axes": 2},
    "FetchSlide": _FETCH_OBJECT | {"goal_axes": 2, "mirror_angle": 0.0697},
}


def registered_as(env_id: str) -> list[EnvSpec]:
    """What the id stands for in this process, with or without its version."""
    return [spec for spec in gymnasium.registry.values() if env_id in (spec.id, spec.id.rpartition("-v")[0])]


def make_environment(
    env_id: str, options: Mapping[str, Any], limit: int | None = None, specs: Sequence[EnvSpec] = ()
) -> gymnasium.Env[Any, Any]:
    """`limit` replaces the registered time limit. `specs` are the driver's: a worker has not run the user's
    call of `gymnasium.register`."""
    let_import_from_working_folder(env_id)
    gymnasium.registry.update({spec.id: spec for spec in specs})
    if env_id.startswith(_ROBOTICS) and env_id not in gymnasium.registry:
        try:
            with redirect_stderr(StringIO()):  # it prints release notes
                import_module("gymnasium_robotics")
        except ImportError:
            raise missing_extra(f"{env_id} needs Gymnasium-Robotics", "robotics") from None
    try:
        env = gymnasium.make(env_id, **{"max_episode_steps": limit, "disable_env_checker": True, **options})
        return checked_rendering(env, options)
    except MAKING_ERRORS as error:
        raise unusable("the environment", env_id, options, error) from None


def unusable(what: str, env_id: str, options: Mapping[str, Any], error: Exception) -> InputError:
    cause = str(error).partition(" was raised from the environment creator")[0]
    given = f" with {dict(options)}" if options else ""
    return InputError(f"{what} {env_id!r}{given} cannot be used: {cause}")


def learner_defaults(env: gymnasium.Env[Any, Any]) -> Mapping[str, Any]:
    """The settings that describe an environment's layout, from its attribute of this name."""
    with suppress(AttributeError):
        return dict(env.get_wrapper_attr("learner_defaults"))
    return _LAYOUTS.get(env.spec.name.removesuffix("Dense"), {}) if env.spec else {}
