"""Decode video in sandboxed worker processes: the frames you asked for, or a typed error.

The names in `__all__` are public. The modules that define them are not.
"""

from typing import TYPE_CHECKING

from .client import Client
from .default_client import open, probe, read, read_audio, read_views, set_default_client
from .errors import (
    DamagedVideoError,
    DecodeError,
    DeviceUnavailableError,
    FrameOutOfRangeError,
    FrameTooSmallError,
    InvalidVideoError,
    LimitExceededError,
    NoAudioError,
    OverloadedError,
    SandboxUnavailableError,
    SetupError,
    SourceError,
    SourceNotFoundError,
    TooManyFailuresError,
    UnsupportedVideoError,
    VideoError,
    WorkerCrashedError,
    WorkerError,
    WorkerMemoryError,
    WorkerStartError,
    WorkerTimeoutError,
)
from .frames import View
from .fresh_clients import FreshClients
from .geometry import Cover, CropAt, Fit, RandomCrop, RandomResizedCrop
from .limits import Limits
from .options import WithAudio
from .reader import VideoReader
from .results import Audio, AudioInfo, Clip, Stats, VideoInfo
from .selections import AtRate, AtTimes, Between, ClipAt, Keyframes, RandomClip, Uniform
from .sources import ByteRange, OnDemand, Segment

__version__ = "0.2.0"

__all__ = [
    "AtRate", "AtTimes", "Audio", "AudioInfo", "Between", "ByteRange", "Client", "Clip", "ClipAt", "Cover",
    "CropAt", "DamagedVideoError", "DecodeError", "DeviceUnavailableError", "Fit", "FrameOutOfRangeError",
    "FrameTooSmallError", "FreshClients", "InvalidVideoError", "Keyframes", "LimitExceededError", "Limits",
    "NoAudioError",
    "OnDemand", "OverloadedError", "RandomClip", "RandomCrop", "RandomResizedCrop", "SandboxUnavailableError",
    "ScanRecord", "Segment", "SetupError", "SourceError", "SourceNotFoundError", "Stats",
    "TooManyFailuresError", "Uniform", "UnsupportedVideoError", "VideoError", "VideoInfo", "VideoReader",
    "View", "WithAudio", "WorkerCrashedError", "WorkerError", "WorkerMemoryError", "WorkerStartError",
    "WorkerTimeoutError",
    "load_scan", "open", "probe", "read", "read_audio", "read_views", "scan", "set_default_client",
]  # fmt: skip

if TYPE_CHECKING:
    from .scanning import ScanRecord, load_scan, scan
else:

    def __getattr__(name):
        """Scanning is imported when it is first used: every DataLoader worker would pay for it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import scanning

        return getattr(scanning, name)

    def __dir__():
        return sorted({*globals(), *__all__})
