"""Decode video in sandboxed worker processes: the frames you asked for, or a typed error.

The names in `__all__` are public. The modules that define them are not.
"""

from .client import Client
from .default_client import open, probe, read, read_audio, set_default_client
from .errors import (
    DamagedVideoError,
    DecodeError,
    DeviceUnavailableError,
    FrameOutOfRangeError,
    InvalidVideoError,
    LimitExceededError,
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
from .geometry import Fit
from .limits import Limits
from .reader import VideoReader
from .results import Audio, AudioInfo, Clip, Stats, VideoInfo
from .selections import AtRate, AtTimes, Between, Keyframes, RandomClip, Uniform
from .sources import ByteRange

__version__ = "0.1.0"

__all__ = [
    "AtRate", "AtTimes", "Audio", "AudioInfo", "Between", "ByteRange", "Client", "Clip", "DamagedVideoError",
    "DecodeError", "DeviceUnavailableError", "Fit", "FrameOutOfRangeError", "InvalidVideoError", "Keyframes",
    "LimitExceededError", "Limits", "RandomClip", "SandboxUnavailableError", "SetupError", "SourceError",
    "SourceNotFoundError", "Stats", "TooManyFailuresError", "Uniform", "UnsupportedVideoError", "VideoError",
    "VideoInfo", "VideoReader", "WorkerCrashedError", "WorkerError", "WorkerMemoryError", "WorkerStartError",
    "WorkerTimeoutError", "open", "probe", "read", "read_audio", "set_default_client",
]  # fmt: skip
