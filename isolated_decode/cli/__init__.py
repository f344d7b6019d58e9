"""The `isolated-decode` command. One module for each subcommand."""

import sys
from typing import Annotated

import typer

from .. import DecodeError, WorkerError, __version__
from ..common.text import printable
from . import doctor, frames, info, report, run, scan
from .advice import message_of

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


def main() -> None:
    try:
        app(prog_name="isolated-decode")
    except (DecodeError, OSError) as error:
        details = f"\n{error.stderr}" if isinstance(error, WorkerError) and error.stderr else ""
        sys.exit(printable(f"{type(error).__name__}: {message_of(error)}{details}", keep="\n"))
