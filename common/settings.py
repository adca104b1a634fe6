"""The base of every folder's settings: frozen, validated, and clear about mistakes."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from reprlib import repr as brief
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, ValidationError
from pydantic.fields import FieldInfo

from raycmax.common.errors import InputError
from raycmax.common.text import shortened
from raycmax.common.toml import require_within_limits

_LONGEST_VALUE = 200


class SettingError(InputError):
    """A fault in the setting `name`, for callers that know which file it came from."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(name, message)
        self.name = name

    def __str__(self) -> str:
        return str(self.args[1])


def unknown_name(kind: str, name: object, known: Iterable[str], read_as: str | None = None) -> InputError:
    """The error for a misspelt name, with the nearest right one or else all of them.

    `read_as` is another spelling of it, to look for in its place.
    """
    choices, name = sorted(known), shortened(name, _LONGEST_VALUE) if isinstance(name, str) else name
    close = get_close_matches((read_as or str(name)).lower(), choices, n=1)
    close = close or get_close_matches(str(name), choices, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"the choices are: {', '.join(choices) or 'none'}"
    return InputError(f"unknown {kind} {name!r}; {hint}")


def refusal(error: ValidationError, name: str, values: Mapping[str, Any]) -> SettingError:
    given = f" = {values[name]!r}" if name in values else ""
    given = given if len(given) <= _LONGEST_VALUE else f"{given[:_LONGEST_VALUE]}..."
    return SettingError(name, f"setting {name}{given}: {_cause(error)}")


def _cause(error: ValidationError) -> str:
    return error.errors()[0]["msg"].removeprefix("Value error, ").replace("Input should", "it should")


def require_plain(name: str, field: FieldInfo, value: Any, in_python: bool = False) -> None:
    """Refuse what pydantic lets through: what cannot be stored, and a written `true` as a number."""
    try:
        require_within_limits(value)
    except InputError as error:
        raise SettingError(name, f"setting {name}: {error}") from None
    entries = value if isinstance(value, list | tuple) else [value]
    if not in_python and any(isinstance(entry, bool) for entry in entries):
        kinds = list(plain_types(field.annotation))
        if (int in kinds or float in kinds) and bool not in kinds:
            raise SettingError(
                name, f"setting {name} = {brief(value)}: it should be a number, not true or false"
            )


def holds_paths(field: FieldInfo) -> bool:
    return Path in plain_types(field.annotation)


def plain_types(annotation: Any) -> Iterator[Any]:
    """The plain types and the literal choices within an annotation."""
    arguments = get_args(annotation)
    if not arguments or get_origin(annotation) is Literal:
        yield annotation
        return
    for argument in arguments[:1] if get_origin(annotation) is Annotated else arguments:
        yield from plain_types(argument)


def _stop_at_first_fault(schema: Any) -> None:
    """Only the first is reported, and pydantic would describe each of a long list's."""
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "tuple"):
            schema["fail_fast"] = True
        schema = [part for key, part in schema.items() if key != "default"]
    for part in schema if isinstance(schema, list) else ():
        _stop_at_first_fault(part)


class Settings(BaseModel):
    """A group of settings. A field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> Any:
        _stop_at_first_fault(schema := handler(source))
        return schema

    def __getitem__(self, name: str) -> Any:
        """As in the `settings` of a result."""
        return vars(self)[name]

    @classmethod
    def parse_own(cls, values: Mapping[str, Any]) -> Self:
        """`parse` those of the `values` that belong to this group."""
        return cls.parse({name: value for name, value in values.items() if name in cls.model_fields})

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, raising an `InputError` that names the first wrong setting."""
        for name in values:
            if name not in cls.model_fields:
                raise SettingError(name, str(unknown_name("setting", name, cls.model_fields)))
            require_plain(name, cls.model_fields[name], values[name], in_python=True)
        try:
            return cls(**values)
        except ValidationError as error:
            if isinstance(named := error.errors()[0].get("ctx", {}).get("error"), SettingError):
                raise named from None
            place = error.errors()[0]["loc"]
            raise (refusal(error, str(place[0]), values) if place else InputError(_cause(error))) from None
