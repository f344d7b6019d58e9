"""Puts the drop-ins into a real peer that has been imported."""

import importlib
import sys
from collections.abc import Iterable
from types import ModuleType


def _decord(real: ModuleType) -> None:
    from . import decord

    _copy(decord, real, decord.__all__)


def _torchvision(real: ModuleType) -> None:
    from . import torchvision

    _copy(torchvision, real, ["get_video_backend", "set_video_backend"])


def _torchvision_io(real: ModuleType) -> None:
    from .torchvision import io

    _copy(io, real, io.__all__)
    for name in ("video", "video_reader"):
        ours, full_name = getattr(io, name), f"{real.__name__}.{name}"
        try:
            _copy(ours, importlib.import_module(full_name), ours.__all__)
        except ImportError:  # Since 0.26.
            sys.modules[full_name] = vars(real)[name] = ours


def _torchcodec(real: ModuleType) -> None:
    from . import torchcodec

    _copy(torchcodec.decoders, real.decoders, ["AudioDecoder", "SimpleVideoDecoder", "VideoDecoder"])
    _make_subclasses(torchcodec, real, ["AudioSamples", "Frame", "FrameBatch"])
    _make_subclasses(torchcodec.decoders, real.decoders, ["AudioStreamMetadata", "VideoStreamMetadata"])
    if getattr(real, "ffmpeg_major_version", None) is None:  # Clients take that to mean "cannot decode".
        _copy(torchcodec, real, ["ffmpeg_major_version"])


def _copy(ours: ModuleType, real: ModuleType, names: Iterable[str]) -> None:
    vars(real).update({name: getattr(ours, name) for name in names})


def _make_subclasses(ours: ModuleType, real: ModuleType, names: Iterable[str]) -> None:
    """The rest of the real package goes on making its own results, and `isinstance` must accept both."""
    for name in names:
        mine, theirs = getattr(ours, name), getattr(real, name, object)
        if theirs not in mine.__mro__:
            mine.__bases__ += (theirs,)


PATCHES = {
    "decord": _decord,
    "torchcodec": _torchcodec,
    "torchvision": _torchvision,
    "torchvision.io": _torchvision_io,
}
