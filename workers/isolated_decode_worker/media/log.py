"""FFmpeg's log, which is often the only sign of damage."""

import collections
import contextlib
import logging
import os
import re
from typing import NamedTuple

import av.logging

# Logged as errors for streams whose pictures are sound: cut open GOPs and sloppy metadata.
_HARMLESS = re.compile(
    r"mmco: unref short failure|number of reference frames .* exceeds max|illegal short term buffer state"
    r"|\bSEI\b|\bVUI\b|APP fields|^overread \d$|Invalid NAL unit 0, skipping|Failed to parse header of NALU"
    r"|deprecated pixel format|[Dd]olby|DOVI|\bRPU\b|ICC|EXIF"
)


class Complaint(NamedTuple):
    origin: str  # The name of a demuxer or a decoder.
    text: str


_complaints: collections.deque[Complaint] = collections.deque(maxlen=256)


class _Collector(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        # Concealment is logged as mere information, and sometimes nothing else is.
        if record.levelno < logging.ERROR and not text.startswith("concealing"):
            return
        if "not on whitelist 'none'" in text:  # Our own way of keeping FFmpeg from decoding at open.
            return
        origin = record.name.removeprefix("libav.")
        with contextlib.suppress(OSError):  # The parent shows these lines if the worker goes on to crash.
            os.write(2, f"[{origin}] {text}\n".encode())
        if not _HARMLESS.search(text):
            _complaints.append(Complaint(origin, text))


def start_collecting() -> None:
    logger = logging.getLogger("libav")
    logger.handlers = [_Collector()]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    av.logging.set_skip_repeated(False)
    av.logging.set_level(av.logging.INFO)


def take_complaints() -> list[Complaint]:
    """Return what has been logged since the last call."""
    return [_complaints.popleft() for _ in range(len(_complaints))] if _complaints else []
