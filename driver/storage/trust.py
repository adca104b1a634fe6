"""A stored folder may be somebody else's, so it does not decide where work goes or what code runs."""

import logging
import os
import shlex
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from raycmax.common.text import file_error
from raycmax.driver.references import absolute, resolve
from raycmax.workers.settings import WorkerSettings

logger = logging.getLogger(__name__)


def resumed_settings(folder: Path, stored: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A run keeps its workers on this machine, but joins a cluster only if `changes` name one."""
    kept = {name: value for name, value in stored.items() if name != "address"}
    if stored.get("address") and not changes.keys() & {"address", "workers"}:
        kept.pop("workers", None)  # a cluster's worth would not fit here
        logger.warning(
            "%s was begun on the cluster at %r, and goes on without workers; to join one, give --address",
            *(folder, stored["address"]),
        )
    if isinstance(shipped := kept.get("ship"), list):  # workers import what is shipped
        kept["ship"] = [path for path in shipped if not _is_inside(Path(str(path)), folder)]
    return WorkerSettings.changed(kept, changes)


def references_in(value: Any) -> Iterator[str]:
    """The texts in a JSON value that may name code, as Gymnasium's `module:Id-v0` does."""
    if isinstance(value, dict | list | tuple):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from references_in(entry)
    elif isinstance(value, str):
        place = value.rpartition(":")[0]
        if place.endswith(".py") or (place and os.sep not in place):
            yield value


def require_trusted(
    folder: Path, stored: Iterable[str], named: Collection[str], called: str | None = None
) -> None:
    """Refuse the `stored` references that lead into the folder, unless they or their files are `named`.

    `called` is one that would get stored keywords, with which many a library function does anything.
    """
    trusted = {_place(name if ":" in name else f"{name}:") for name in named}
    doubts = {}
    for reference in stored:
        if (place := _place(reference)) in trusted:
            continue
        if _leads_into(reference.rpartition(":")[0], folder):
            doubts[place] = f"import {place}, which may be code from inside the folder"
        elif reference == called and _is_library_function(reference):
            doubts[place] = f"call the library's {reference} with keywords of its own"
    if doubts:
        flags = [word for place in doubts for word in ("--trust", place)]
        command = shlex.join(["raycmax", "resume", str(folder), *flags])
        raise file_error(
            folder, None, f"it asks to {', and to '.join(doubts.values())}; if you trust that, run: {command}"
        )


def _place(reference: str) -> str:
    return absolute(reference).rpartition(":")[0]


def _leads_into(place: str, folder: Path) -> bool:
    if place.endswith(".py") and _is_inside(Path(os.path.expanduser(place)), folder):
        return True
    if os.sep in place:
        return False
    for root in (Path.cwd(), *map(Path, sys.path)):
        # Any folder is a package, so `run.world` is run/world.py. A module may just share the folder's name.
        path = root.joinpath(*place.split("."))
        if _is_inside(path.parent, folder) or (_is_inside(path, folder) and any(path.glob("__init__.*"))):
            return True
    return False


def _is_inside(path: Path, folder: Path) -> bool:
    """Through a link into the folder, or through one out of it, too."""
    within, path = os.path.realpath(folder), path.absolute()
    return any(Path(os.path.realpath(part)).is_relative_to(within) for part in (path, *path.parents))


def _is_library_function(reference: str) -> bool:
    place = _place(reference)
    if (package := place.partition(".")[0]) == "raycmax":
        return not getattr(resolve(reference), "__module__", "").startswith("raycmax.worlds.")
    if package in sys.stdlib_module_names:
        return True
    spec = find_spec(package) if package.isidentifier() else None
    places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else [place]
    standard = os.path.realpath(sysconfig.get_path("stdlib"))
    return any(
        {"site-packages", "dist-packages"} & set(path.parts) or path.is_relative_to(standard)
        for path in map(Path, places)
    )
