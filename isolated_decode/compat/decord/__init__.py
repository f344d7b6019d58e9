"""decord 0.6's interface. It needs torch only for the torch bridge."""

from . import _ffi, base, bridge, logging, ndarray
from . import ndarray as nd
from ._ffi.base import DECORDError, DECORDLimitReachedError
from .audio_reader import AudioReader
from .av_reader import AVReader
from .ndarray import cpu, gpu
from .video_loader import VideoLoader
from .video_reader import VideoReader

__version__ = "0.6.0"

__all__ = [
    "AVReader", "AudioReader", "DECORDError", "DECORDLimitReachedError", "VideoLoader", "VideoReader", "_ffi",
    "base", "bridge", "cpu", "gpu", "logging", "nd", "ndarray",
]  # fmt: skip
