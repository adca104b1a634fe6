"""Command-line flags made from settings, so that each setting has one name and one description."""

import inspect
from collections.abc import Callable, Mapping, Sequence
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
                others = [
                    f"{own[name]} for {owner}" for owner, own in (defaults or {}).items() if name in own
                ]
                parameters.setdefault(name, _parameter(name, field, title, others))
        command.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
        command.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
        return command

    return decorate


def given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None and value != []}


def _split_at_commas(values: list[str] | None) -> list[str]:
    return [entry.strip() for value in values or () for entry in value.split(",")]


def _is_repeated(field: FieldInfo) -> bool:
    origin = get_origin(field.annotation)
    return origin is dict or (origin is tuple and ... in plain_types(field.annotation))


def _takes_numbers(field: FieldInfo) -> bool:
    return _is_repeated(field) and next(iter(plain_types(field.annotation))) in (int, float)


def describe_field(field: FieldInfo, default: Any, others: Sequence[str] = ()) -> tuple[str | None, str]:
    """The placeholder for a flag's value, and its help. `others` are the defaults that differ."""
    leaves = list(plain_types(field.annotation))
    metavar = _METAVARS.get(leaves[0], "TEXT")
    text = " ".join((field.description or "").split())
    if get_origin(leaves[0]) is Literal:
        metavar, text = "NAME", f"{text} One of: {', '.join(get_args(leaves[0]))}."
    elif leaves[:2] == [float, float]:
        metavar = "X,Y,YAW" if leaves[2:3] == [float] else "X,Y"
    elif get_origin(field.annotation) is dict:
        metavar = "NAME=VALUE"
    defaults = [str(default)] if default not in (None, (), {}) and default is not False else []
    if defaults or others:
        text += f" Default: {'; '.join([*defaults, *others])}."
    if _takes_numbers(field):
        text += " Put commas between the entries."
    elif _is_repeated(field):
        text += " Repeat the flag for each entry."
    text = text.replace("[", r"\[")  # or Rich would take [x, y] for markup, and drop it
    return None if field.annotation is bool else metavar, text


def _parameter(name: str, field: FieldInfo, panel: str, other_defaults: list[str]) -> inspect.Parameter:
    metavar, text = describe_field(field, field.default, other_defaults)
    kind = bool if field.annotation is bool else list[str] if _is_repeated(field) else str
    flag = "--" + name.replace("_", "-")
    option = typer.Option(
        f"{flag}/--no-{flag[2:]}" if kind is bool else flag,
        help=text,
        callback=_split_at_commas if _takes_numbers(field) else None,
        metavar=metavar,
        show_default=False,
        rich_help_panel=panel,
    )
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
