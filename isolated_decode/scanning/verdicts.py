"""Checks one video, and says what is wrong with it in a record."""

import contextlib
import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import (
    ByteRange,
    Client,
    DamagedVideoError,
    LimitExceededError,
    SourceError,
    UnsupportedVideoError,
    VideoError,
    VideoInfo,
    WorkerError,
    WorkerMemoryError,
    WorkerTimeoutError,
    internal,
)
from ..common.text import printable
from ..internal import Depth, Findings
from ..sources import SourceLike, Stamp, is_url
from .entries import Entry
from .records import DEPTHS, ScanRecord, Status, is_lasting, stamp_in

Gate = contextlib.AbstractContextManager[Any]
_OPEN = contextlib.nullcontext()
_STATUSES: dict[type[VideoError], Status] = {
    SourceError: "unreadable",
    DamagedVideoError: "damaged",
    UnsupportedVideoError: "unsupported",
    LimitExceededError: "limit_exceeded",
    WorkerTimeoutError: "timeout",
    WorkerMemoryError: "out_of_memory",
    WorkerError: "crashed",
    VideoError: "invalid",
}
_LOW_BYTES_PER_SECOND = 12_500  # For guessing the length of a video whose header does not tell.
_SMALL_FILE_BYTES = 16 << 20
_LONGEST_CREDIBLE_SECONDS = 24 * 3600  # A header's word must not switch the deadline off.


class Job(NamedTuple):
    entry: Entry
    earlier: ScanRecord | None  # It stands, if the file proves unchanged.


class Method(NamedTuple):
    depth: Depth
    device: str


def can_stand(record: ScanRecord, method: Method) -> bool:
    is_deep_enough = record.depth in DEPTHS[DEPTHS.index(method.depth) :]
    # A GPU's check holds for the packets. It misses errors in the bitstream, and has crashes of its own.
    holds_for_packets = method.depth != "decode" and record.info is not None
    is_trusted = record.decoder == "software" or method.device != "cpu" or holds_for_packets
    return is_lasting(record.status, record.error) and is_deep_enough and is_trusted


def judge(
    client: Client, job: Job, method: Method, is_cancelled: Callable[[], bool], downloading: Gate = _OPEN
) -> ScanRecord | None:
    """Return None if the earlier record stands. What is remote is fetched inside `downloading`."""
    entry, started = job.entry, time.perf_counter()
    stamp = entry.archive
    found: dict[str, Any] = {"status": "ok"}
    try:
        if entry.failure:
            raise entry.failure
        if entry.content is None:
            with downloading if is_url(entry.source) else _OPEN:
                stamp = internal.capacity_of(client).storage.stamp_of(entry.source)
        if entry.archive not in (None, stamp):
            raise SourceError("the tar has changed since it was listed")
        if stamp and job.earlier and stamp.vouches_for(stamp_in(job.earlier)):
            return None
        size = entry.size or (stamp and stamp.size) or 0
        check = functools.partial(
            internal.check,
            source=_source_of(entry),
            depth=method.depth,
            device=method.device,
            is_cancelled=is_cancelled,
            downloading=downloading,
        )
        findings = _confirmed(client, check, size)
        found.update(info=findings.info, damaged=tuple(findings.damaged), decoder=findings.decoder)
        if findings.cause or findings.damaged:
            raise DamagedVideoError(findings.cause or "frames are damaged")
    except VideoError as error:
        found.update(_described(error))
        if isinstance(error, WorkerError) and method.device != "cpu":  # The driver may be to blame.
            found["decoder"] = "nvdec"
    return _record(entry, stamp, depth=method.depth, seconds=round(time.perf_counter() - started, 4), **found)


def _source_of(entry: Entry) -> SourceLike:
    if entry.content is not None:
        return entry.content
    return entry.source if entry.offset is None else ByteRange(entry.source, entry.offset, entry.size or 0)


def _confirmed(client: Client, check: Callable[..., Findings], size: int) -> Findings:
    """A worker may die of what an earlier file did to it, so only a fresh one's death counts."""
    timeout = internal.capacity_of(client).timeout

    def deadline(header: VideoInfo) -> float:
        seconds = max(header.duration or size / _LOW_BYTES_PER_SECOND, 0)
        return timeout * (1 + min(seconds, _LONGEST_CREDIBLE_SECONDS) / 60)

    # Asking a file's length means opening it twice, so a small one first gets the shortest deadline.
    with contextlib.suppress(WorkerError):
        return check(client, timeout_for=deadline if size > _SMALL_FILE_BYTES else None)
    with internal.lone_client(client) as fresh:
        return check(fresh, timeout_for=deadline)


def _described(error: VideoError) -> dict[str, str]:
    return {
        "status": next(status for kind, status in _STATUSES.items() if isinstance(error, kind)),
        "error": str(error).removeprefix(f"{printable(error.source or '')}: "),
        "error_type": type(error).__name__,
    }


def _record(entry: Entry, stamp: Stamp | None, **found: Any) -> ScanRecord:
    size, mtime_ns, etag = stamp or Stamp(None, None)
    is_inside = entry.member is not None or entry.row is not None
    return ScanRecord(
        source=entry.public_source,
        member=entry.member,
        offset=entry.offset,
        position=entry.position,
        column=entry.column,
        row=entry.row,
        size=entry.size if is_inside else size,
        archive_size=size if is_inside else None,
        mtime_ns=mtime_ns,
        etag=etag,
        **found,
    )
