"""The command line's entry point, and its exit statuses."""

import atexit
import gc
import logging
import sys
import traceback
from pkgutil import resolve_name
from typing import Annotated

import typer

import raycmax
from raycmax.common.errors import InputError, RaycmaxError
from raycmax.driver.cli.brief_help import BriefCommand
from raycmax.driver.cli.signals import Interrupted, interruptible

BAD_INPUT, BROKE = 2, 3
_OBJECTS_PER_COLLECTION = 50_000
_COMMANDS = {
    "run": "running:run",
    "resume": "running:resume_run",
    "fleet": "running:fleet",
    "compare": "running:compare",
    "check": "running:check",
    "train": "training:train",
    "plan": "planning:plan",
    "learn": "learning:learn",
    "report": "reading:report",
    "export": "reading:export",
    "compile": "compiling:compile_ahead",
    "bench": "bench:bench",
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"raycmax {raycmax.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show it and exit.")
    ] = False,
) -> None:
    """Get a repeated task done with a model that is wrong in unknown places."""


def make_app(wanted: str | None = None) -> typer.Typer:
    """With only the `wanted` command if that is one, since building hundreds of flags takes its time."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(context_settings={"help_option_names": ["-h", "--help"]})(_root)
    for name in [wanted] if wanted and wanted in _COMMANDS else _COMMANDS:
        command = resolve_name(f"raycmax.driver.cli.{_COMMANDS[name]}")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, cls=BriefCommand if hasattr(command, "brief") else None)(command)
    return app


def main() -> None:
    logging.basicConfig(format="%(message)s")
    # The libraries make several hundred thousand lasting objects. Collecting among them while they load,
    # and again at exit, is a quarter of a short run.
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    try:
        with interruptible():
            make_app(*sys.argv[1:2])()
    except Interrupted as interruption:
        print("interrupted", file=sys.stderr)
        sys.exit(128 + interruption.args[0])
    except RaycmaxError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else BROKE)
    except MemoryError as error:
        print(f"error: out of memory. {error}".strip(), file=sys.stderr)
        sys.exit(BROKE)
    except Exception:
        traceback.print_exc()
        sys.exit(BROKE)
    finally:
        gc.set_threshold(*thresholds)
