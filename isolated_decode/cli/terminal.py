"""What the subcommands share: the video argument, and output in which users' text stays text."""

import functools
import json
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

from ..common.text import printable
from ..sources import SourceLike


def argument(name: str) -> Any:
    """The subcommand's docstring explains it, because typer would add the name of its Python type."""
    return typer.Argument(metavar=name, hidden=True)


def option(metavar: str | None, text: str, *names: str, **more: Any) -> Any:
    """A flag has no `metavar`."""
    return typer.Option(*names, metavar=metavar, help=text, **more)


ColumnOption = Annotated[str | None, option("NAME", "The column that holds the videos.")]
RootOption = Annotated[str | None, option("FOLDER", "Where relative paths start.")]
EncodingOption = Annotated[str | None, option("NAME", "The encoding. By default it is detected.")]
VideoArgument = Annotated[str, argument("VIDEO")]
StreamOption = Annotated[
    int | None, typer.Option(min=0, metavar="N", help="A container stream index; by default the best.")
]
StorageOption = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="An option for fsspec, such as anon=true. It may be repeated."),
]


def storage_options(pairs: list[str] | None) -> dict[str, Any]:
    """A dotted key is a place in nested dicts. A value is text, but for JSON's words, lists and objects."""
    options: dict[str, Any] = {}
    for pair in pairs or ():
        key, is_pair, text = pair.partition("=")
        *outer, name = key.split(".")
        try:
            if not is_pair:
                raise ValueError
            value = json.loads(text) if text in ("true", "false", "null") or text[:1] in ("{", "[") else text
            functools.reduce(lambda place, part: place.setdefault(part, {}), outer, options)[name] = value
        except (ValueError, TypeError, AttributeError):  # The text is not shown, since it may be a secret.
            raise typer.BadParameter(
                "it takes KEY=VALUE, such as anon=true", param_hint="--storage-option"
            ) from None
    return options


def source_from(argument: str) -> SourceLike:
    return sys.stdin.buffer if argument == "-" else argument


def print_fields(fields: Sequence[tuple[str, str]]) -> None:
    console, width = Console(soft_wrap=True), max(len(name) for name, _ in fields) + 2
    for name, value in fields:
        console.print(Text.assemble((name.ljust(width), "bold"), printable(value)))
