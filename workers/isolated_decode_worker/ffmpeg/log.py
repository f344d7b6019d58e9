"""FFmpeg's log, which is often the only sign of damage."""

import collections
import contextlib
import logging
import os
import re
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import av.logging

# Logged as errors for streams whose pictures are intact: cut open GOPs and sloppy metadata.
_HARMLESS = re.compile(
    r"mmco: unref short failure|number of reference frames .* exceeds max|illegal short term buffer state"
    r"|\bSEI\b|\bVUI\b|APP fields|^overread \d$|Invalid NAL unit 0, skipping|Failed to parse header of NALU"
    r"|deprecated pixel format|[Dd]olby|DOVI|\bRPU\b|ICC|EXIF|APP2|[Mm]etadata|[Cc]losed [Cc]aption"
    r"|buffering period|picture_timing|sei_recovery_frame_cnt|active_parameter_set_id|num_sps_ids_minus1"
    r"|time_scale/num_units_in_tick|num_reorder_frames|cpb_count|display window|aspect ratio"
    r"|frame_rate_index|low_delay flag"
)


class Complaint(NamedTuple):
    origin: str  # The name of a demuxer or a decoder.
    text: str
    thread: int


_complaints: collections.deque[Complaint] = collections.deque(maxlen=256)
_latest: dict[str, str] = {}  # Of each origin.
_count = 0
_ignored_thread: int | None = None


class _Collector(logging.Logger):
    """PyAV calls `log` on a logger for each origin. A handler would cost a LogRecord for each line."""

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        global _count
        if _ignored_thread == threading.get_ident():
            return
        text = str(msg)
        # Concealment is logged as mere information, and sometimes nothing else is.
        if level < logging.ERROR and not text.startswith("concealing"):
            return
        if "not on whitelist 'none'" in text:  # Our own way of keeping FFmpeg from decoding at open.
            return
        origin = self.name.removeprefix("libav.")
        if not _HARMLESS.search(text):
            _count += 1
            _latest[origin] = text
            _complaints.append(Complaint(origin, text, threading.get_ident()))
        with contextlib.suppress(OSError):  # The parent shows these lines if the worker goes on to crash.
            os.write(2, f"[{origin}] {text}\n".encode())


def start_collecting() -> None:
    logging.setLoggerClass(_Collector)
    av.logging.set_skip_repeated(False)
    av.logging.set_level(av.logging.INFO)


@contextlib.contextmanager
def ignored() -> Iterator[None]:
    """Pass over what this thread logs, which would make other decoders suspect damage."""
    global _ignored_thread
    _ignored_thread = threading.get_ident()
    try:
        yield
    finally:
        _ignored_thread = None


def complaints_so_far() -> int:
    """Count them all, taken or not."""
    return _count


def take_complaints() -> list[Complaint]:
    """Return what has been logged since the last call."""
    return [_complaints.popleft() for _ in range(len(_complaints))] if _complaints else []


def take_latest(origin: str) -> str | None:
    """Return this origin's last complaint since the last call, even if `take_complaints` has had it."""
    return _latest.pop(origin, None)
