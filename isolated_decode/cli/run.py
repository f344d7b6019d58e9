import os
import sys
from typing import Annotated

import typer

from .. import compat


def run(
    program: Annotated[
        list[str],
        typer.Argument(
            metavar="(SCRIPT | -m MODULE) [ARGUMENTS]...",
            help="What you would write after `python`.",
            show_default=False,
        ),
    ],
) -> None:
    """Run an unchanged program with its decord, torchvision and torchcodec decoding isolated."""
    if program[0].startswith("-") and not program[0].startswith(("-m", "-c")):
        # Some of Python's own options (-E, -I, -S) would turn the protection off without a word.
        raise typer.BadParameter(f"expected a script or -m MODULE, not the option {program[0]}")
    compat.install()
    # A new interpreter inherits the drop-ins, and its arguments, signals and exit status are Python's own.
    os.execv(sys.executable, [sys.executable, *program])
