"""A short `--help` for the commands that have a flag for every setting."""

import copy
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from raycmax.common.arrays import Function
from raycmax.common.settings import Settings
from raycmax.driver.cli.flags import describe_field

_WORDS, _EVERYTHING = "raycmax.words", "raycmax.everything"


@dataclass(frozen=True)
class Brief:
    """What `--help` shows beside the options that the command declares itself."""

    common: Collection[str]
    """The settings that most people need."""
    topics: Mapping[str, type[Settings]]
    """The settings to add if this word, a world's or an algorithm's name, is on the command line."""
    hint: str
    """How to see those."""


def with_brief_help(brief: Brief) -> Callable[[Function], Function]:
    """Marks a command for `BriefCommand`. It should have a parameter `help_all: HelpAll`."""

    def decorate(command: Function) -> Function:
        command.brief = brief  # type: ignore[attr-defined]
        return command

    return decorate


def _show_everything(context: typer.Context, wanted: bool) -> None:
    if wanted:
        context.meta[_EVERYTHING] = True
        typer.echo(context.get_help())
        raise typer.Exit


HelpAll = Annotated[
    bool,
    typer.Option("--help-all", callback=_show_everything, is_eager=True, help="Show every option and exit."),
]


class BriefCommand(TyperCommand):
    """Takes every flag, but lists only some."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta[_WORDS] = list(args)  # help comes before the arguments have their values
        return super().parse_args(ctx, args)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        shown = self if ctx.meta.get(_EVERYTHING) else self._shortened(ctx.meta.get(_WORDS, []))
        TyperCommand.format_help(shown, ctx, formatter)

    def _shortened(self, words: list[str]) -> TyperCommand:
        brief: Brief = self.callback.brief  # type: ignore[union-attr]
        topic = next((word for word in words if word in brief.topics), "")
        fields = brief.topics[topic].model_fields if topic else {}
        defaults = getattr(brief.topics.get(topic), "defaults", {})
        shown = copy.copy(self)
        shown.params = []
        shown.epilog = f"{'' if topic else brief.hint} --help-all shows every option.".strip()
        parameter: Any
        for parameter in map(copy.copy, self.params):
            name, generated = parameter.name, parameter.rich_help_panel is not None
            if generated and name in fields:
                # Worlds share flags such as --slip, and each has its own meaning and default for them.
                default = defaults.get(name, fields[name].default)
                parameter.metavar, parameter.help = describe_field(fields[name], default)
                if default is False:
                    parameter.secondary_opts = []  # a column of --no-flags leaves little room for the text
            elif generated and name not in brief.common:
                continue
            if generated:
                parameter.rich_help_panel = "Common settings" if name in brief.common else f"For {topic}"
            shown.params.append(parameter)
        return shown
