"""A training as it is asked for: an algorithm, an environment and settings."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
from pydantic import TypeAdapter, ValidationError

from raycmax.common.errors import InputError
from raycmax.common.settings import SettingError, refusal, unknown_name
from raycmax.common.text import file_error
from raycmax.driver.config_file import configured, with_absolute_paths
from raycmax.driver.references import absolute, require_call, resolve_function
from raycmax.driver.storage.run_folder import HEADER, read_header
from raycmax.driver.storage.trust import references_in, require_trusted, resumed_settings
from raycmax.driver.training.algorithms import ALGORITHMS, settings_class
from raycmax.learner.policies.settings import TrainingSettings
from raycmax.workers.settings import WorkerSettings
from raycmax.worlds.environments import learner_defaults, make_environment, registered_as

Environment = str | gymnasium.Env[Any, Any] | Callable[..., gymnasium.Env[Any, Any]]
"""A Gymnasium id or `file.py:function`, an environment, or a function that builds one."""

CHANGEABLE = {
    *("steps", "episodes_per_cycle", "report_every", "eval_episodes", "final_episodes", "stop_at_success"),
    *("checkpoint_seconds", "device", *WorkerSettings.model_fields),
}
"""The settings that a resumed training may have anew."""
_OF_SKILLS = ("skills", "body_features", "bilinear", "hidden_layers", "recurrent_units", "normalise")


@dataclass(frozen=True)
class TrainingSpec:
    """All fields are JSON values."""

    algorithm: str
    env: str | None
    """None for one that was handed over from Python."""
    env_option: dict[str, Any]
    settings: dict[str, Any]
    """Only those that the user gave."""
    plugins: list[str]
    """References, or the bare names of classes that were handed over from Python."""

    @classmethod
    def describe(
        cls, algorithm: str, env: Environment, flags: Mapping[str, Any], config: Path | None = None
    ) -> "TrainingSpec":
        """`flags` win over the file. `env_option` among them holds the environment's keywords."""
        fields = settings_class(algorithm).model_fields | WorkerSettings.model_fields

        def checked(values: dict[str, Any]) -> "TrainingSpec":
            options, plugins = values.pop("env_option"), _plugin_names(values.pop("plugins", ()))
            if options and isinstance(env, gymnasium.Env):
                raise InputError("env_option is for an environment that is still to be made")
            for name in values.keys() - fields.keys():
                if owners := [
                    other for other, (_, known) in ALGORITHMS.items() if name in known.model_fields
                ]:
                    raise SettingError(
                        name, f"{name} is a setting of {', '.join(owners)}, not of {algorithm}"
                    )
                raise SettingError(
                    name, str(unknown_name("setting", name, [*fields, "env_option", "plugins"]))
                )
            plain = {name: _as_json(name, fields[name], value) for name, value in values.items()}
            named = absolute(env) if isinstance(env, str) else None
            return cls(algorithm, named, options, with_absolute_paths(plain, fields, Path.cwd()), plugins)

        return configured(checked, flags, config, fields, "env_option")

    @classmethod
    def stored_in(cls, folder: Path, header: Mapping[str, Any]) -> "TrainingSpec":
        try:
            return TypeAdapter(cls).validate_python(header["training"])
        except ValidationError:
            raise file_error(folder / HEADER, None, "it is damaged: its training cannot be read") from None

    def continued_as(
        self, later: "TrainingSpec", folder: Path, in_effect: Mapping[str, Any]
    ) -> "TrainingSpec":
        """With the later one's settings, provided that they leave the learner as it is."""
        before = {**in_effect, **self.settings, **vars(self)}
        fixed = {name: value for name, value in later.settings.items() if name not in CHANGEABLE}
        fixed |= {"algorithm": later.algorithm} | ({"plugins": later.plugins} if later.plugins else {})
        if self.env and later.env:
            fixed |= {"env": later.env, "env_option": later.env_option or self.env_option}
        for name, value in fixed.items():
            if before.get(name) != value:
                raise InputError(
                    f"the training in the folder has {name} = {before.get(name)!r}, not {value!r}; "
                    "choose another folder"
                )
        return replace(self, settings=resumed_settings(folder, self.settings, later.settings))

    def references(self) -> list[str]:
        """The code that training may import."""
        return [*references_in([self.env, self.env_option, self.plugins])]

    def require_trusted(self, folder: Path, named: Collection[str]) -> None:
        called = self.env if self.env and self.env_option and _names_code(self.env) else None
        require_trusted(folder, self.references(), named, called)

    def builder(self, env: Environment | None = None) -> Callable[[], Any] | None:
        """What makes the environment in each process, or None if `env` is one already."""
        env = self.env if env is None else env
        if env is None:
            raise InputError("this training's environment came from Python, so it must be passed again")
        if isinstance(env, str) and not _names_code(env):
            limit = self.settings.get("max_episode_steps")
            return partial(make_environment, env, self.env_option, limit, registered_as(env))
        if isinstance(env, str) or callable(env):
            return partial(_built_by, resolve_function(env) if isinstance(env, str) else env, self.env_option)
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"env must be a Gymnasium environment, its id or a function, not {env!r:.80}")
        return None

    def plugin_classes(self, given: Sequence[Any], may_import: bool = True) -> list[Any]:
        names = [name.rpartition(":")[2] for name in self.plugins]
        if not given and may_import and all(":" in name for name in self.plugins):
            given = self.plugins
        if [_name_of(plugin).rpartition(":")[2] for plugin in given] != names:
            raise InputError(f"this training has the plugins {names}, which must be passed again")
        return [resolve_function(plugin) if isinstance(plugin, str) else plugin for plugin in given]

    def learner_settings(self, env: Any, in_effect: Mapping[str, Any] | None = None) -> TrainingSettings:
        """A stored training keeps those `in_effect`, whatever the defaults have become since."""
        kind = settings_class(self.algorithm)
        if in_effect is not None:
            in_effect = {**kind.when_absent, **in_effect}
        elif source := self.settings.get("start_from"):
            earlier = read_header(Path(source), training=True)["settings"]
            if "skills" not in earlier:
                raise file_error(source, None, "it holds no skills; they come from snn4hrl or haar")
            in_effect = {name: earlier[name] for name in _OF_SKILLS}
        values = {**learner_defaults(env), **(in_effect or {}), **self.settings}
        return kind.parse_own(values)

    def worker_settings(self) -> WorkerSettings:
        return WorkerSettings.parse_own(self.settings)


def _as_json(name: str, field: Any, value: Any) -> Any:
    """Each alone, since the checks across settings must wait for the environment's defaults."""
    adapter: TypeAdapter[Any] = TypeAdapter(field.rebuild_annotation(), config={"allow_inf_nan": False})
    try:
        return adapter.dump_python(adapter.validate_python(value), mode="json")
    except ValidationError as error:
        raise refusal(error, name, {name: value}) from None


def _plugin_names(given: Any) -> list[str]:
    if not isinstance(given, str | list | tuple):
        raise SettingError("plugins", f"setting plugins = {given!r}: it should be a list")
    return list(map(_name_of, [given] if isinstance(given, str) else given))


def _name_of(plugin: Any) -> str:
    return absolute(plugin) if isinstance(plugin, str) else getattr(plugin, "__name__", repr(plugin))


def _names_code(env: str) -> bool:
    """Gymnasium's own `module:Id-v0` ends in no identifier."""
    place, _, name = env.rpartition(":")
    return bool(place) and name.isidentifier()


def _built_by(function: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    require_call(function, "the environment's function cannot be called with env_option alone", **options)
    if not isinstance(env := function(**options), gymnasium.Env):
        raise InputError(f"the function must return a Gymnasium environment, not a {type(env).__name__}")
    return env
