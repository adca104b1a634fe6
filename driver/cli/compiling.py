"""`compile`, which fills Numba's cache ahead of the first run."""

import logging
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from typing import Annotated

import typer

from raycmax.cluster.hardware import usable_cores
from raycmax.common.extras import MissingExtra

_KINDS = {"actions": ("grid", "rover", "track", "lift"), "controls": ("race",), "arms": ("arm",)}
"""The worlds that take an agent through each kind of robot's code."""


def compile_ahead(
    kinds: Annotated[
        list[str] | None,
        typer.Argument(help=f"Some of {', '.join(_KINDS)}. Default: all.", show_default=False),
    ] = None,
) -> None:
    """Compile now what the first runs would otherwise wait for."""
    from raycmax.common.settings import unknown_name

    for kind in set(kinds or ()) - {*_KINDS}:
        raise unknown_name("kind", kind, _KINDS)
    wanted = [*dict.fromkeys(kinds or _KINDS)]
    print("Compiling. This takes about a minute the first time.", file=sys.stderr)
    with ProcessPoolExecutor(min(len(wanted), usable_cores()), get_context("spawn")) as processes:
        for kind, left_out in zip(wanted, processes.map(_compile, wanted), strict=True):
            print(f"{kind}: done{left_out}", flush=True)


def _compile(kind: str) -> str:
    """Returns what was left out, and why."""
    from raycmax.driver.bench.drive import Drive, experiment_of

    logging.disable(logging.WARNING)
    left_out = ""
    for world in _KINDS[kind]:
        try:
            drive = Drive.of(experiment_of(0, world, max_steps=30, repetitions=1))
        except MissingExtra as error:
            left_out += f", without {world} ({error})"
            continue
        with closing(drive), closing(drive.robot.env):
            drive.trips()
    return left_out
