"""Puts the drop-ins into a real peer that has been imported."""

import importlib
import sys
import warnings
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from .. import VideoError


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
