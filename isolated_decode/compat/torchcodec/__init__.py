"""torchcodec 1.0's video and audio decoders, with their transforms and samplers."""

from ...default_client import default_client
from ...internal import worker_report
from . import decoders, samplers, transforms
from ._frames import AudioSamples, Frame, FrameBatch

# Clients that see 0.16 or later ask torchcodec for its image decoders too, and there are none here.
__version__ = "0.15.0"

__all__ = ["AudioSamples", "Frame", "FrameBatch", "decoders", "samplers", "transforms"]


def __getattr__(name: str) -> int:
    if name != "ffmpeg_major_version":
        raise AttributeError(f"the drop-in for torchcodec has no {name!r}")
    # Only a worker loads FFmpeg, so only a worker knows.
    return int(worker_report(default_client()).ffmpeg_version.lstrip("n").partition(".")[0])
