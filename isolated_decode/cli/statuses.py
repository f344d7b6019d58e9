"""What `scan` and `report` share: statuses as options and as a summary, and the refusal of bad input."""

import contextlib
import sys
from collections.abc import Iterator

import typer
from rich.console import Console
from rich.text import Text

from ..common.text import byte_count, printable
from ..corpus.records import STATUSES, Status
from ..scanning.report.summary import Summary, length_of_time

_USAGE_ERROR = 2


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
