"""Names the cause when FFmpeg says no more than "Invalid data"."""

import ctypes
import os
import re
from collections.abc import Iterable

import av

from ..refusal import Refusal, check_pixels
from ..wire.messages import Setup
from .input import Input
from .log import Complaint

_ARCHIVE = rb"PK\x03\x04|\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd|(?s:.{257})ustar"
_SIGNATURES = [
    (rb"version https://git-lfs", "it is a Git LFS pointer, not the video; run `git lfs pull`"),
    (rb"(?is).{0,200}<(!doctype html|html|head|body)\b", "it is an HTML page, probably an error page"),
    (rb"(?s).{0,3}(#EXTM3U|ffconcat)|.{0,200}<MPD\b", "it is a playlist, and references are not followed"),
    (rb"\s*<\?xml", "it is an XML document, probably a download's error message"),
    (rb'\s*[\[{]\s*["{]', "it is JSON text, probably a download's error message"),
    (rb"\0+\Z", "it starts with nothing but zero bytes, like an unfinished download"),
    (rb"[\t\n\r -~]+\Z", "it is text, not a video"),
]  # fmt: skip
_TOO_LARGE = re.compile(r"Picture size (\d+)x(\d+) exceeds")
_LEAST_HEADROOM = 16 << 20

_libc = ctypes.CDLL(None)
_libc.malloc.restype = ctypes.c_void_p


def why_unreadable(file: Input, error: av.FFmpegError, complaints: list[Complaint]) -> Refusal:
    head = file.read_at(0, 1024)
    if re.match(_ARCHIVE, head):
        return Refusal("archive", "it is an archive; unpack the video first", blame="file")
    return Refusal("invalid", _cause(head, error, complaints), blame="file")


def _cause(head: bytes, error: av.FFmpegError, complaints: list[Complaint]) -> str:
    if not head:
        return "it is empty (0 bytes)"
    for pattern, cause in _SIGNATURES:
        if re.match(pattern, head):
            return cause
    if any("moov atom not found" in complaint.text for complaint in complaints):
        return "it is an MP4 whose index (moov atom) is missing: an unfinished recording or download"
    detail = complaints[-1].text if complaints else error.strerror
    return f"it is not a video in any known format, or its header is broken ({detail})"


def rule_out_limits(complaints: Iterable[Complaint], setup: Setup, pixels: int = 0) -> None:
    """Raise if a failure is down to a limit. FFmpeg often reports those as invalid data."""
    for complaint in complaints:
        if size := _TOO_LARGE.search(complaint.text):
            check_pixels(int(size[1]), int(size[2]), setup)
    require_headroom(_LEAST_HEADROOM + 4 * pixels)


def require_headroom(size: int = _LEAST_HEADROOM) -> None:
    """Raise MemoryError unless so many bytes can be had. No page is touched, so asking costs little."""
    if not (block := _libc.malloc(ctypes.c_size_t(size))):
        raise MemoryError
    _libc.free(ctypes.c_void_p(block))


def warn_unless_headroom(size: int) -> None:
    """Python crashes if a decoder's thread logs when no memory is left. This line tells the parent why."""
    try:
        require_headroom(size)
    except MemoryError:
        os.write(2, b"Cannot allocate memory for all the frames that the decoder's threads may need\n")
