"""Released names, parameters and flags stay. `python -m tests.test_released_interface` adds today's."""

import dataclasses
import inspect
import json
from pathlib import Path

import gymnasium
import typer

import raycmax
from raycmax.driver.agents import AGENTS
from raycmax.driver.cli.app import make_app
from raycmax.driver.settings import RunSettings
from raycmax.driver.training.algorithms import ALGORITHMS

RECORD = Path(__file__).with_name("released_interface.json")


def parameters(function):
    """One that can be given by position carries its place."""
    named = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    return [f"{p.name}@{place}" if p.kind < p.VAR_POSITIONAL else p.name for place, p in enumerate(named)]


def python_names():
    for name in raycmax.__all__:
        thing = getattr(raycmax, name)
        if not inspect.isclass(thing):
            yield name, parameters(thing)
            continue
        members = [member for member in dir(thing) if not member.startswith("_")]
        members = [
            member
            for member in members
            if not any(hasattr(base, member) for base in (OSError, gymnasium.Wrapper))
            or member in vars(thing)
        ]
        fields = (
            [field.name for field in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
        )
        yield name, [*members, *fields]
        for member in ("__init__", *members):
            function = getattr(thing, member)
            if inspect.isroutine(function) and getattr(function, "__module__", "").startswith("raycmax"):
                yield f"{name}.{member}", parameters(function)


def flags(command, name):
    yield name, [flag for parameter in command.params for flag in parameter.opts if flag.startswith("-")]
    for word, inner in getattr(command, "commands", {}).items():
        yield from flags(inner, f"{name} {word}")


def interface():
    found = {**dict(python_names()), **dict(flags(typer.main.get_command(make_app()), "raycmax"))}
    found |= {"agents": AGENTS, "settings": RunSettings.model_fields}
    found |= {f"settings of {name}": settings.model_fields for name, (_, settings) in ALGORITHMS.items()}
    return {name: set(parts) for name, parts in found.items()}


def released():
    return {name: set(parts.split()) for name, parts in json.loads(RECORD.read_text()).items()}


def test_nothing_that_was_released_is_gone():
    today, promised = interface(), released()
    assert promised.keys() - today.keys() == set()
    assert {name: gone for name, parts in promised.items() if (gone := parts - today[name])} == {}


if __name__ == "__main__":
    record = released()
    for name, parts in interface().items():
        record[name] = record.get(name, set()) | parts
    lines = {name: " ".join(sorted(parts)) for name, parts in record.items()}
    RECORD.write_text(json.dumps(lines, indent=1, sort_keys=True) + "\n")
