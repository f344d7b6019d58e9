"""Drop-ins for `decord`, `torchvision` and `torchcodec`. Import one for its peer, or `install` them all."""

import os
from pathlib import Path

from ..common import arguments
from ._redirect import RESIZE_VARIABLE, redirect_imports

__all__ = ["install"]


def install(*, resize: bool | None = None) -> None:
    """Make `decord`, `torchvision.io` and `torchcodec.decoders` give the drop-ins, installed or not.

    qwen-vl-utils, transformers, datasets, LeRobot, vLLM and SGLang then decode in workers too. With
    `resize=True`, the worker also scales frames to the size that qwen-vl-utils or a transformers processor
    chooses. That takes less time and memory, and gives slightly different pixels. None keeps the setting of
    an earlier call, or of `isolated-decode run`.

    It reaches the Python processes that this one starts, through PYTHONPATH. A name that a module has already
    imported from a peer is bound to the drop-in. Any other use of the peer's decoders raises `SetupError`.
    """
    if resize is not None:
        os.environ[RESIZE_VARIABLE] = "1" if arguments.flag("resize", resize) else "0"
    redirect_imports()
    site = str(Path(__file__).with_name("_site"))
    inherited = os.environ.get("PYTHONPATH")
    others = [entry for entry in inherited.split(os.pathsep) if entry != site] if inherited else []
    os.environ["PYTHONPATH"] = os.pathsep.join([site, *others])
