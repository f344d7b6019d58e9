"""The `isolated-decode` command. One module for each subcommand."""

import sys
from typing import Annotated

import typer

from .. import DamagedVideoError, DecodeError, LimitExceededError, VideoError, WorkerError, __version__
from ..common.text import printable
from ..errors import without_advice
from . import doctor, frames, info, report, run, scan

_FOR_LIMITS = {"max_output": "ask for fewer frames or a smaller --size, or give -o a folder"}

app = typer.Typer(
    help="Decode video in sandboxed worker processes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Its boxes show the names of Python's types, and break long paths in two.
)
app.command()(info.info)
app.command()(frames.frames)
app.command()(scan.scan)
app.command()(report.report)
app.command()(doctor.doctor)
app.command(context_settings={"allow_interspersed_args": False, "ignore_unknown_options": True})(run.run)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"isolated-decode {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


def _message_of(error: DecodeError | OSError) -> str:
    """Give an error's advice in the flags of `frames`, the only subcommand that can meet such an error."""
    if not isinstance(error, VideoError) or (message := without_advice(error)) == str(error):
        return str(error)
    if isinstance(error, DamagedVideoError):
        return f"{message}; pass --on-damage mask or nearest to read on"
    advice = _FOR_LIMITS.get(error.limit or "") if isinstance(error, LimitExceededError) else None
    return f"{message}; {advice}" if advice else message


def main() -> None:
    try:
        app(prog_name="isolated-decode")
    except (DecodeError, OSError) as error:
        details = f"\n{error.stderr}" if isinstance(error, WorkerError) and error.stderr else ""
        sys.exit(printable(f"{type(error).__name__}: {_message_of(error)}{details}", keep="\n"))
