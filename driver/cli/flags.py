"""Command-line flags made from settings, so that each setting has one name and one description."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from raycmax.common.arrays import Function
from raycmax.common.settings import Settings, plain_types

_METAVARS: dict[Any, str] = {int: "N", float: "X", Path: "PATH"}


def with_flags(
    panels: dict[str, type[Settings]], defaults: Mapping[str, Mapping[str, Any]] | None = None
) -> Callable[[Function], Function]:
    """Give a command's `**flags` one flag for each field, under the panels' titles.

    Values arrive as text, for the settings to validate; `given` picks out those that the user typed.
    `defaults` holds, by their owner's name, those that differ from the fields'.
    """

    def decorate(command: Function) -> Function:
        signature = inspect.signature(command)
        parameters = {name: p for name, p in signature.parameters.items() if p.kind != p.VAR_KEYWORD}
        for title, settings in panels.items():
            for name, field in settings.model_fields.items():
                others = [f"{owner} {own[name]}" for owner, own in (defaults or {}).items() if name in own]
                parameters.setdefault(name, _parameter(name, field, title, others))
        command.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
        command.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
        return command

    return decorate


def given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None and value != []}


def _split_at_commas(values: list[str] | None) -> list[str]:
    return [entry.strip() for value in values or () for entry in value.split(",")]


def _parameter(name: str, field: FieldInfo, panel: str, other_defaults: list[str]) -> inspect.Parameter:
    leaves = list(plain_types(field.annotation))
    repeated = get_origin(field.annotation) is tuple and ... in leaves
    metavar = _METAVARS.get(leaves[0], "TEXT")
    text = " ".join((field.description or "").split())
    if get_origin(leaves[0]) is Literal:
        metavar, text = "NAME", f"{text} One of: {', '.join(get_args(leaves[0]))}."
    elif leaves[:2] == [float, float]:
        metavar = "X,Y"
    elif get_origin(field.annotation) is dict:
        metavar, repeated = "NAME=VALUE", True
    if field.default not in (None, (), {}) and field.default is not False:
        text += f" Default: {field.default}."
    if other_defaults:
        text += f" Of their own: {', '.join(other_defaults)}."
    numbers = repeated and leaves[0] in (int, float)
    if repeated:
        text += " Put commas between the entries." if numbers else " Repeat the flag for each entry."
    kind = bool if field.annotation is bool else list[str] if repeated else str
    flag = "--" + name.replace("_", "-")
    option = typer.Option(
        f"{flag}/--no-{flag[2:]}" if kind is bool else flag,
        help=text,
        callback=_split_at_commas if numbers else None,
        metavar=None if kind is bool else metavar,
        show_default=False,
        rich_help_panel=panel,
    )
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
