"""A run as the command line or a TOML file describes it: a world, an agent and settings."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from raycmax.common.errors import InputError
from raycmax.common.settings import SettingError, unknown_name
from raycmax.common.text import file_error
from raycmax.driver.config_file import configured, with_absolute_paths
from raycmax.driver.references import absolute, require_call, resolve
from raycmax.driver.settings import RunSettings
from raycmax.driver.storage.run_folder import HEADER, read_header
from raycmax.driver.storage.trust import references_in, require_trusted, resumed_settings
from raycmax.worlds.options import parse_assignments
from raycmax.worlds.problem import Problem
from raycmax.worlds.registry import WORLDS


@dataclass(frozen=True)
class Experiment:
    """All fields are JSON values, and paths are absolute, so that it can be stored and built again."""

    world: str
    options: dict[str, Any]
    agent: str | None
    """None for the default, or for that of the saved agent which the run starts from."""
    settings: dict[str, Any]
    """Only those that the user gave."""

    @classmethod
    def stored_in(cls, folder: Path, fleet: bool = False) -> "Experiment":
        fields = read_header(folder, fleet=fleet).get("experiment")
        if fields is None:
            calls = (
                "raycmax.Fleet(model, out=...)" if fleet else "raycmax.run(..., resume=True) or Agent.load"
            )
            advice = f"continue it with {calls}"
            raise file_error(folder, None, f"this run was started from Python; {advice}")
        try:
            return TypeAdapter(cls).validate_python(fields)
        except ValidationError:
            raise file_error(folder / HEADER, None, "it is damaged: its experiment cannot be read") from None

    def continued_as(self, later: "Experiment", folder: Path, model_changed: bool) -> "Experiment":
        """With the later one's settings, provided that it is the same task."""
        seeds = (self.settings.get("seed", 0), later.settings.get("seed", 0))
        task = {"world": (self.world, later.world), "seed": seeds}
        for name, (before, now) in (
            task if model_changed else task | {"options": (self.options, later.options)}
        ).items():
            if before != now:
                raise InputError(
                    f"the run in the folder has the {name} {before!r}, not {now!r}; choose another folder"
                )
        settings = resumed_settings(folder, self.settings, later.settings)
        return Experiment(self.world, later.options, later.agent or self.agent, settings)

    def references(self) -> list[str]:
        """The code that running it may import."""
        options = (
            WORLDS[self.world].options.parse(self.options).model_dump() if self.built_in else self.options
        )
        return [*references_in([self.world, self.agent, self.settings.get("network"), options])]

    def require_trusted(self, folder: Path, named: Collection[str]) -> None:
        require_trusted(folder, self.references(), named, self.world if self.options else None)

    @property
    def built_in(self) -> bool:
        return self.world in WORLDS

    def factory(self) -> Any:
        return WORLDS[self.world].factory if self.built_in else resolve(self.world)

    def problem(self, factory: Any = None) -> Problem:
        """`factory` stands in for the world's own where its file is not at hand."""
        seed, factory = self.settings.get("seed", 0), factory or self.factory()
        require_call(
            factory, f"{self.world} cannot be called as factory(seed, **options)", seed, **self.options
        )
        problem = factory(seed, **self.options)
        if not isinstance(problem, Problem):
            raise InputError(f"{self.world} must return a raycmax.Problem, not a {type(problem).__name__}")
        return problem


def describe(world: str, flags: Mapping[str, Any], config: Path | None = None) -> Experiment:
    """Validate what the user gave. `flags` win over the file; `options` among them go to the factory."""
    if world.endswith(".py"):
        raise InputError(f"name the function that builds the world too, as in {world}:factory")
    if world not in WORLDS and ":" not in world:
        raise unknown_name("world", world, [*WORLDS, "your_file.py:factory", "your_module:factory"])
    own = WORLDS[world].options.model_fields if world in WORLDS else {}
    return configured(
        partial(_sort_out, world), flags, config, RunSettings.model_fields | own, "options", own
    )


def parse_options(assignments: list[str], flag: str = "--option") -> dict[str, Any]:
    """The keywords that `--option NAME=VALUE` gives a factory."""
    try:
        return parse_assignments(assignments)
    except InputError as error:
        raise InputError(f"{flag} {error}") from None


def _sort_out(world: str, values: dict[str, Any]) -> Experiment:
    agent, options = values.pop("agent", None), values.pop("options")
    world_fields = WORLDS[world].options.model_fields if world in WORLDS else {}
    for name in list(values):
        if name in world_fields:
            options[name] = values.pop(name)
        elif name not in RunSettings.model_fields:
            owners = [other for other, known in WORLDS.items() if name in known.options.model_fields]
            if owners:
                raise SettingError(name, f"{name} is an option of the world {owners[0]}, not of {world}")
            known = [*RunSettings.model_fields, *world_fields, "agent", "options"]
            raise SettingError(name, str(unknown_name("setting", name, known)))
    settings = RunSettings.parse(values).model_dump(mode="json", exclude_unset=True)
    if settings.get("network"):
        settings["network"] = absolute(settings["network"])
    if world in WORLDS:
        options = WORLDS[world].options.parse(options).model_dump(mode="json", exclude_unset=True)
    settings = with_absolute_paths(settings, RunSettings.model_fields, Path.cwd())
    options = with_absolute_paths(options, world_fields, Path.cwd())
    return Experiment(absolute(world), options, None if agent is None else absolute(str(agent)), settings)
