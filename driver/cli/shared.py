"""The arguments and endings that several commands have."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raycmax.common.settings import Settings
from raycmax.driver.settings import DriverSettings, LoopSettings
from raycmax.learner.settings import LearnerSettings
from raycmax.planner.settings import PlannerSettings
from raycmax.workers.settings import WorkerSettings
from raycmax.worlds.registry import WORLDS

if TYPE_CHECKING:
    from raycmax.driver.training.runs import Training

FAILED = 1

World = Annotated[
    str,
    typer.Argument(help=f"{', '.join(WORLDS)}, your_file.py:factory or your_module:factory."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file of settings. Flags win over it.")]
Options = Annotated[
    list[str] | None,
    typer.Option("--option", "--options", metavar="NAME=VALUE", help="A keyword for your factory."),
]
Out = Annotated[Path | None, typer.Option(help="A new folder for the records and checkpoints.")]
Resume = Annotated[bool, typer.Option("--resume", help="Continue what is in --out, if there is something.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show every step.")]
ModelChanged = Annotated[
    bool,
    typer.Option("--model-changed", help="The model was edited: keep the real experience, relearn the rest."),
]

WORLD_OPTIONS = {name: world.options for name, world in WORLDS.items()}
WORLD_FLAGS = {f"The {name} world": options for name, options in WORLD_OPTIONS.items()}
RUN_FLAGS: dict[str, type[Settings]] = {
    "Run": LoopSettings,
    "Search": PlannerSettings,
    "Workers": WorkerSettings,
    "Learning": LearnerSettings,
    "Driver": DriverSettings,
    **WORLD_FLAGS,
}


def conclude_training(training: "Training", as_json: bool) -> None:
    from raycmax.driver.cli.progress import training_summary

    print(training_summary(training), file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(training.to_json()))
