"""Writes the tables of settings.md from the settings' fields. `make docs` calls it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from raycmax.common.settings import plain_types
from raycmax.driver.cli.running import RUN_FLAGS
from raycmax.driver.settings import RunSettings
from raycmax.planner.settings import AGENT_DEFAULTS

PAGE = Path(__file__).with_name("settings.md")
_MARK = "<!-- The rest is written by `make docs`, from the settings' docstrings. -->\n"


def page() -> str:
    return PAGE.read_text().partition(_MARK)[0] + _MARK + "".join(f"{line}\n" for line in _lines())


def _lines() -> Iterator[str]:
    left = dict(RunSettings.model_fields)
    for title, settings in RUN_FLAGS.items():
        if fields := {name: left.pop(name) for name in settings.model_fields if name in left}:
            yield from ("", f"## {title}", "", "| Setting | Default | Meaning |", "|---|---|---|")
        for name, field in fields.items():
            others = [
                f"`{agent}` {_spelt(own[name])}" for agent, own in AGENT_DEFAULTS.items() if name in own
            ]
            text, kind = (
                " ".join((field.description or "").split()),
                next(iter(plain_types(field.annotation))),
            )
            if get_origin(kind) is Literal:
                some = "Any" if get_origin(field.annotation) is tuple else "One"
                text += f" {some} of {', '.join(f'`{value}`' for value in get_args(kind))}."
            yield f"| `{name}` | {'; '.join([_spelt(field.default), *others])} | {text} |"


def _spelt(value: Any) -> str:
    return "–" if value in (None, ()) else json.dumps(value).strip('"')


if __name__ == "__main__":
    PAGE.write_text(page())
