import re

import pytest
import typer

from raycmax.driver.cli.app import make_app
from raycmax.driver.training.algorithms import ALGORITHMS
from raycmax.worlds.registry import WORLDS

LONG_COMMANDS = ("run", "compare", "check", "train")


@pytest.fixture
def help_of(cli, monkeypatch):
    def show(*words, width=200):
        monkeypatch.setattr("typer.rich_utils.MAX_WIDTH", width)
        status, out, _ = cli(*words)
        assert status == 0
        return re.sub(r"\x1b\[[\d;]*m", "", out)

    return show


def listed(text):
    return set(re.findall(r"^│[ *]+(--[\w-]+)", text, re.MULTILINE))


def flags_of(settings):
    return {"--" + name.replace("_", "-") for name in settings.model_fields}


@pytest.mark.parametrize("name", LONG_COMMANDS)
def test_help_fits_two_screens_and_says_where_the_rest_is(help_of, name):
    text = help_of(name, "--help", width=80)
    assert len(text.splitlines()) <= 64
    assert {"--help-all", "--config"} <= listed(text)


@pytest.mark.parametrize("name", LONG_COMMANDS)
def test_help_all_lists_every_flag(help_of, name):
    command = typer.main.get_command(make_app(name)).commands[name]
    flags = {parameter.opts[0] for parameter in command.params if parameter.opts[0].startswith("--")}
    assert flags <= listed(help_of(name, "--help-all"))


@pytest.mark.parametrize("world", WORLDS)
def test_a_world_adds_its_own_options_and_no_others(help_of, world):
    general = listed(help_of("check", "--help"))
    assert listed(help_of("check", world, "--help")) == general | flags_of(WORLDS[world].options)


def test_a_flag_that_worlds_share_is_described_as_the_named_world_means_it(help_of):
    rover, grid = (help_of("run", world, "-h") for world in ("rover", "grid"))
    assert re.search(r"--slip .*wheels lose. Default: 0.15", rover)
    assert re.search(r"--slip .*veer 90 degrees", grid)
    assert "[[x, y], ...]" in rover


def test_an_algorithm_adds_its_settings_with_its_own_defaults(help_of):
    text, settings = help_of("train", "ppo", "--help"), ALGORITHMS["ppo"][1]
    assert flags_of(settings) <= listed(text)
    assert not (flags_of(ALGORITHMS["tdm"][1]) - flags_of(settings)) & listed(text)
    assert re.search(rf"--report-every .*Default: {settings.defaults['report_every']}\.", text)
