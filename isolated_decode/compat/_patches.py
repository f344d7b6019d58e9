"""Puts the drop-ins into a real peer that has been imported."""

import importlib
import re
import sys
import warnings
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from .. import VideoError

_DECODER = re.compile(r"(Reader|Loader|Decoder)$|^read_video")


def _decord(real: ModuleType) -> None:
    from . import decord

    _copy(decord, real, decord.__all__)


def _torchvision(real: ModuleType) -> None:
    from . import torchvision

    _copy(torchvision, real, ["get_video_backend", "set_video_backend"])
    video_utils = sys.modules.get("torchvision.datasets.video_utils")
    if video_utils and hasattr(video_utils, "_VideoTimestampsDataset"):
        # Up to 0.25 it takes these by name, which it may have done before `install`.
        _copy(torchvision.io, video_utils, vars(video_utils).keys() & torchvision.io.__all__)
        _pass_over_unreadable_files(video_utils._VideoTimestampsDataset)


def _pass_over_unreadable_files(dataset: Any) -> None:
    """`VideoClips`, and so `Kinetics` and its kin, get each file's timestamps and rate from this class."""
    read_timestamps = dataset.__getitem__

    def timestamps_or_none(self: Any, index: int) -> Any:
        try:
            return read_timestamps(self, index)
        except VideoError as error:
            warnings.warn(f"{error}; this file gives no clips", RuntimeWarning, stacklevel=1)
            return [], None

    dataset.__getitem__ = timestamps_or_none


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
    """Put our values under these names, and wherever a module has imported the peer's."""
    replacements, package = {}, real.__name__.partition(".")[0]
    for name in names:
        theirs, mine = vars(real).get(name), getattr(ours, name)
        vars(real)[name] = mine
        if isinstance(theirs, type | FunctionType) and theirs.__module__.partition(".")[0] == package:
            replacements[id(theirs)] = theirs, mine
            if _DECODER.search(name):
                _disarm(theirs)
    for module in list(sys.modules.values()) if replacements else ():
        if issubclass(type(module), ModuleType):  # Asking a lazy module for anything would load it.
            held = object.__getattribute__(module, "__dict__")
            held |= {name: replacements[id(v)][1] for name, v in list(held.items()) if id(v) in replacements}


def _disarm(decoder: Any) -> None:
    """A subclass, a default argument or a local variable may still hold it, and would decode unprotected."""
    if isinstance(decoder, type):
        setattr(decoder, "__new__", staticmethod(_refuse))  # noqa: B010
    else:  # The code must have as many free variables as the function has cells.
        decoder.__code__ = _refuse.__code__.replace(co_freevars=decoder.__code__.co_freevars)


def _refuse(*_: object, **__: object) -> None:
    from isolated_decode import SetupError  # This code may run with a peer's globals.

    raise SetupError("this decoder was imported before compat.install() and is not isolated; install first")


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
