"""What a container says of its video stream, when we read that ourselves and not through FFmpeg."""

import math
import operator
import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction

from ..wire.info import AudioInfo

MPEG4_TAGS = (b"XVID", b"DIVX", b"DX50", b"FMP4", b"MP4V")
_PRIMARIES, _TRANSFERS, _MATRICES = {*range(1, 13), 22}, range(1, 19), range(15)  # Of ITU-T H.273.


class Doubt(ValueError):
    """The direct way cannot vouch for this file, which may well be sound. The message says why."""


# The parsers do not test for each way in which bytes can be too few or absurd. Any of these is a doubt.
UNUSUAL = (LookupError, ValueError, ArithmeticError, struct.error)


@dataclass(slots=True)
class Header:
    """Each field has the value that FFmpeg's demuxer would give it, so both ways describe a video alike."""

    stream: int  # Its index among the file's streams.
    codec: str
    width: int
    height: int
    time_base: Fraction
    rate: Fraction | None
    extradata: bytes = b""
    tag: str = ""  # Decoders of MPEG-4 copy the bugs of the encoder that it names.
    colours: dict[str, str] = field(default_factory=dict)  # Decoder options. The bitstream's tags win.
    aspect: float | None = None
    orientation: tuple[int, bool] = 0, False
    audio: AudioInfo | None = None


def main_audio(tracks: Iterable[AudioInfo]) -> AudioInfo:
    """Choose as `opening.best_audio_stream` does, among tracks that are all marked as default or all not."""
    return max(tracks, key=operator.attrgetter("sample_rate"))


def colour_tags(primaries: int, transfer: int, matrix: int) -> dict[str, str]:
    if primaries not in _PRIMARIES or transfer not in _TRANSFERS or matrix not in _MATRICES:
        raise Doubt("its colour tags are unknown")
    if 3 in (primaries, transfer, matrix):
        raise Doubt("a colour tag is reserved")
    return {"color_primaries": str(primaries), "color_trc": str(transfer), "colorspace": str(matrix)}


def orientation_of(a: int, b: int, c: int, d: int) -> tuple[int, bool]:
    """From a display matrix, return the clockwise turn that follows an optional left-right flip."""
    if mirrored := a * d < b * c:
        a, b = -a, -b
    return round(math.atan2(b, a) / (math.pi / 2)) % 4 * 90, mirrored
