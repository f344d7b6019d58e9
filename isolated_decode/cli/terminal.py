"""What the subcommands share: the video argument, and output in which users' text stays text."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

from ..common.text import printable
from ..sources import SourceLike

VideoArgument = Annotated[
    str, typer.Argument(help="A path, a URL, or - for standard input.", show_default=False)
]
StreamOption = Annotated[
    int | None, typer.Option(min=0, help="A container stream index; by default the best.")
]


def source_from(argument: str) -> SourceLike:
    return sys.stdin.buffer if argument == "-" else argument


def print_fields(fields: Sequence[tuple[str, str]]) -> None:
    console, width = Console(soft_wrap=True), max(len(name) for name, _ in fields) + 2
    for name, value in fields:
        console.print(Text.assemble((name.ljust(width), "bold"), printable(value)))
