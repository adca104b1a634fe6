"""What the manual shows keeps working. released_interface.toml lists that, and nothing more."""

import inspect
import re
import tomllib
from operator import attrgetter
from pathlib import Path
from pkgutil import resolve_name
from typing import Unpack, get_args, get_origin

import gymnasium
import numpy as np
import pytest
import typer

import raycmax
from raycmax.driver.agents import AGENTS
from raycmax.driver.cli.app import make_app
from raycmax.driver.settings import RunSettings
from raycmax.driver.training.algorithms import ALGORITHMS
from raycmax.workers.pool import open_pool
from raycmax.workers.settings import WorkerSettings
from raycmax.worlds.grid import make_grid
from raycmax.worlds.registry import WORLDS

ROOT = Path(__file__).parents[1]
RECORD = tomllib.loads((ROOT / "tests/released_interface.toml").read_text())
MANUAL = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")]


def promised(section):
    return {name: words.split() for name, words in RECORD[section].items()}


def missing(section, today):
    gone = {
        name: [word for word in words if word not in today[name]] for name, words in promised(section).items()
    }
    return {name: words for name, words in gone.items() if words}


def test_the_import_paths_lead_somewhere():
    assert all(resolve_name(f"raycmax.{path}") is not None for path in RECORD["paths"])


@pytest.mark.parametrize(("path", "words"), promised("calls").items(), ids=list(RECORD["calls"]))
def test_a_call_takes_its_arguments(path, words):
    signature = inspect.signature(resolve_name(f"raycmax.{path}"))
    parameters = [p for p in signature.parameters.values() if p.name != "self"]
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    keywords = {p.name for p in named}
    for options in (p.annotation for p in parameters if get_origin(p.annotation) is Unpack):
        keywords |= get_args(options)[0].__optional_keys__
    ordered, given = [word for word in words if "=" not in word], {word.rstrip("=") for word in words}
    assert [p.name for p in named if p.kind != p.KEYWORD_ONLY][: len(ordered)] == ordered
    assert {p.name for p in named if p.default is p.empty} <= given <= keywords


@pytest.fixture(scope="module")
def objects():
    """Those whose members a class does not show."""
    seen = {}

    class Looking(raycmax.Strategy):
        def learn(self, mind, step):
            seen.update(mind=mind, step=step)

        def revise(self, edges):
            seen.update(edges=edges)

    line, grid = (
        raycmax.StepModel(lambda state, action: state + 1, 1),
        raycmax.GridModel(np.ones((2, 2), bool)),
    )
    world = make_grid(0, size=8).env
    world.reset(seed=0)
    with raycmax.Agent(line, Looking, values="table") as agent, open_pool(line, WorkerSettings()) as pool:
        agent.observe([0], agent.act([0], [2]), 1.0, [1])
        yield seen | {
            "agent": agent,
            "cached model": raycmax.CachedModel(grid),
            "grid model": grid,
            "grid world": world,
            "pool": pool,
            "primitives": raycmax.MotionPrimitives(gymnasium.make("Pendulum-v1")),
            "step model": line,
        }


@pytest.mark.parametrize(("name", "members"), promised("members").items(), ids=list(RECORD["members"]))
def test_an_object_has_its_members(name, members, objects):
    thing = objects[name] if name.islower() else getattr(raycmax, name)
    fields = getattr(thing, "__dataclass_fields__", ())
    for member in members:
        owner, _, last = member.rpartition(".")
        assert member in fields or hasattr(attrgetter(owner)(thing) if owner else thing, last), member


def test_the_names_and_the_settings_are_there():
    today = {
        "names": [name for name in raycmax.__all__ if hasattr(raycmax, name)],
        "agents": AGENTS,
        "worlds": WORLDS,
        "environments": gymnasium.registry,
        "settings": RunSettings.model_fields,
        **{f"settings of {name}": settings.model_fields for name, (_, settings) in ALGORITHMS.items()},
    }
    assert missing("choices", today) == {}


def flags(command, name):
    yield name, [flag for parameter in command.params for flag in parameter.opts]
    for word, inner in getattr(command, "commands", {}).items():
        yield from flags(inner, f"{name} {word}")


def test_the_commands_have_their_flags():
    assert missing("flags", dict(flags(typer.main.get_command(make_app()), "raycmax"))) == {}


def test_each_import_that_the_manual_shows_is_in_the_record():
    text = "".join(page.read_text() for page in MANUAL)
    shown = {
        f"{module}.{name}"
        for module, names in re.findall(r"^from raycmax\.([\w.]+) import ([\w, ]+)", text, re.MULTILINE)
        for name in names.replace(",", " ").split()
    }
    assert shown
    assert shown <= {*RECORD["paths"], *RECORD["calls"]}
