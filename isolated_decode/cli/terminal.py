"""What the subcommands share: arguments, summaries, refusals, and output in which users' text stays text."""

import contextlib
import functools
import json
import sys
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

from ..common.text import byte_count, printable
from ..corpus.records import STATUSES, Status
from ..scanning.report.summary import Summary, length_of_time
from ..sources import SourceLike

_USAGE_ERROR = 2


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


def statuses_in(options: list[str] | None) -> list[Status]:
    words = [word.strip() for option in options or () for word in option.split(",")]
    for word in words:
        if word not in STATUSES:
            raise ValueError(f"there is no status {word!r}; the statuses are {', '.join(STATUSES)}")
    return [status for status in STATUSES if status in words]


def print_summary(summary: Summary) -> None:
    console = Console(soft_wrap=True, highlight=False)
    amounts = f"{byte_count(summary.bytes)}, {length_of_time(summary.seconds)} of video"
    console.print(Text(f"{summary.videos:,} video{'s' * (summary.videos != 1)} ({amounts})", "bold"))
    width = len(f"{summary.videos:,}")
    for status, count, causes in summary.groups():
        name = (f"{printable(status):<15}", "green" if status == "ok" else "red")
        console.print(Text.assemble(name, f"{count:>{width},}  {count / summary.videos:6.1%}"))
        for cause, times in causes:
            console.print(Text(f"{'':<15}{times:>{width},}  {printable(cause)}", "dim"))
        for flaw, times in summary.flaws.most_common() if status == "ok" else ():
            console.print(Text(f"{'':<15}{times:>{width},}  {flaw}", "yellow"))


@contextlib.contextmanager
def refusing_bad_input() -> Iterator[None]:
    """One line that names the cause, without the usage that typer would add."""
    try:
        yield
    except (ValueError, FileNotFoundError) as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        raise typer.Exit(_USAGE_ERROR) from None
