import os
import sys
from typing import Annotated

import typer

from .. import compat
from .terminal import argument, option


def run(
    program: Annotated[list[str], argument("PROGRAM")],
    resize: Annotated[
        bool, option(None, "Scale frames in the worker, to the size that the model takes.", "--resize")
    ] = False,
) -> None:
    """Run an unchanged program with its decoding isolated.

    It covers decord, torchvision, torchcodec, qwen-vl-utils, transformers, datasets, LeRobot, vLLM and
    SGLang. PROGRAM is what you would write after `python`: a script or -m MODULE, and its arguments.
    """
    if program[0].startswith("-") and not program[0].startswith(("-m", "-c")):
        # Some of Python's own options (-E, -I, -S) would turn the protection off without a word.
        raise typer.BadParameter(f"expected a script or -m MODULE, not the option {program[0]}")
    compat.install(resize=resize or None)
    # A new interpreter inherits the drop-ins, and its arguments, signals and exit status are Python's own.
    os.execv(sys.executable, [sys.executable, *program])
