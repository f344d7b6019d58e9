"""Drop-ins for `decord`, `torchvision` and `torchcodec`. Import one for its peer, or `install` them all."""

import os
from pathlib import Path

from ._redirect import redirect_imports

__all__ = ["install"]


def install() -> None:
    """Make `decord`, `torchvision.io` and `torchcodec.decoders` give the drop-ins, installed or not.

    It reaches the Python processes that this one starts, through PYTHONPATH. A name that a module has already
    imported from a peer is bound to the drop-in. Any other use of the peer's decoders raises `SetupError`.
    """
    redirect_imports()
    site = str(Path(__file__).with_name("_site"))
    inherited = os.environ.get("PYTHONPATH")
    others = [entry for entry in inherited.split(os.pathsep) if entry != site] if inherited else []
    os.environ["PYTHONPATH"] = os.pathsep.join([site, *others])
