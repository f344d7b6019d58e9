"""The `isolated-decode` command. One module for each subcommand."""

import sys

import typer

from .. import DecodeError, WorkerError
from ..common.text import printable
from . import doctor, frames, info, report, run, scan

app = typer.Typer(
    help="Decode video in sandboxed worker processes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(info.info)
app.command()(frames.frames)
app.command()(scan.scan)
app.command()(report.report)
app.command()(doctor.doctor)
app.command(context_settings={"allow_interspersed_args": False, "ignore_unknown_options": True})(run.run)


def main() -> None:
    try:
        app(prog_name="isolated-decode")
    except (DecodeError, OSError) as error:
        details = f"\n{error.stderr}" if isinstance(error, WorkerError) and error.stderr else ""
        sys.exit(printable(f"{type(error).__name__}: {error}{details}", keep="\n"))
