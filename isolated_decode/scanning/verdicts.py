"""Checks one video, and says what is wrong with it in a record."""

import contextlib
import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import (
    ByteRange,
    Client,
    Clip,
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
from ..corpus.entries import Entry
from ..corpus.records import DEPTHS, ScanRecord, Status, is_lasting, stamp_in
from ..errors import cause_of
from ..internal import Depth, Extras, Findings
from ..sources import SourceLike, Stamp, is_url
from . import checks
from .checks import Measure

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
    checks: tuple[str, ...] = ()
    measure: Measure | None = None


class Verdict(NamedTuple):
    record: ScanRecord | None  # None if the earlier record stands.
    clip: Clip | VideoError | None = None  # For the measure, which the runner calls where it sees fit.

    def measured(self, method: Method) -> ScanRecord | None:
        if self.record is None or self.clip is None or method.measure is None:
            return self.record
        return checks.measured(self.record, self.clip, method.measure)


def can_stand(record: ScanRecord, method: Method) -> bool:
    is_deep_enough = record.depth in DEPTHS[DEPTHS.index(method.depth) :]
    # A GPU's check holds for the packets. It misses errors in the bitstream, and has crashes of its own.
    holds_for_packets = method.depth != "decode" and record.info is not None
    is_trusted = record.decoder == "software" or method.device != "cpu" or holds_for_packets
    has_checks = checks.blank(method.checks).keys() <= (record.checks or {}).keys()
    is_measured = method.measure is None or method.measure.name == record.measure
    is_complete = is_deep_enough and has_checks and is_measured
    is_mistaken = record.status == "invalid" and _is_archive(record.error)  # By version 0.1.
    return is_lasting(record.status, record.error) and is_complete and is_trusted and not is_mistaken


def judge(
    client: Client, job: Job, method: Method, is_cancelled: Callable[[], bool], downloading: Gate = _OPEN
) -> Verdict:
    """What is remote is fetched inside `downloading`."""
    entry, started = job.entry, time.perf_counter()
    stamp = entry.archive
    found: dict[str, Any] = {"status": "ok", "checks": checks.blank(method.checks) or None}
    found["measure"], clip = method.measure and method.measure.name, None
    try:
        if entry.failure:
            raise entry.failure
        if entry.content is None:
            with downloading if is_url(entry.source) else _OPEN:
                stamp = internal.capacity_of(client).storage.stamp_of(entry.source)
        if entry.archive not in (None, stamp):
            raise SourceError("the tar has changed since it was listed")
        if stamp and job.earlier and stamp.vouches_for(stamp_in(job.earlier)):
            return Verdict(None)
        size = entry.size or (stamp and stamp.size) or 0
        check = functools.partial(
            internal.check,
            source=_source_of(entry),
            depth=method.depth,
            device=method.device,
            is_cancelled=is_cancelled,
            downloading=downloading,
        )
        findings, has_extras = _confirmed(
            client, check, size, checks.extras_for(method.checks, method.measure)
        )
        if has_extras:
            found["checks"] = checks.columns_of(method.checks, findings) or None
            clip = findings.clips[-1] if method.measure else None
        else:  # The next scan tries again.
            found.update(checks=None, measure=None)
        found.update(info=findings.info, damaged=tuple(findings.damaged), decoder=findings.decoder)
        if findings.cause or findings.damaged:
            raise DamagedVideoError(findings.cause or "frames are damaged")
    except VideoError as error:
        found.update(_described(error))
        if isinstance(error, WorkerError) and method.device != "cpu":  # The driver may be to blame.
            found["decoder"] = "nvdec"
    seconds = round(time.perf_counter() - started, 4)
    return Verdict(_record(entry, stamp, depth=method.depth, seconds=seconds, **found), clip)


def _source_of(entry: Entry) -> SourceLike:
    if entry.content is not None:
        return entry.content
    return entry.source if entry.offset is None else ByteRange(entry.source, entry.offset, entry.size or 0)


def _confirmed(
    client: Client, check: Callable[..., Findings], size: int, extras: Extras
) -> tuple[Findings, bool]:
    """A worker may die of what an earlier file did to it, so only a fresh one's death counts.

    Nor may a failure in the extras change the status. So this also says whether the findings include them.
    """
    timeout = internal.capacity_of(client).timeout
    doubtful = (WorkerError, UnsupportedVideoError) if any(extras) else (WorkerError,)

    def deadline(header: VideoInfo) -> float:
        seconds = max(header.duration or size / _LOW_BYTES_PER_SECOND, 0)
        return timeout * (1 + min(seconds, _LONGEST_CREDIBLE_SECONDS) / 60)

    # Asking a file's length means opening it twice, so a small one first gets the shortest deadline.
    with contextlib.suppress(*doubtful):
        findings = check(client, extras=extras, timeout_for=deadline if size > _SMALL_FILE_BYTES else None)
        if not any(isinstance(part, WorkerError) for part in (findings.heard, *findings.clips)):
            return findings, True
    with internal.lone_client(client) as fresh:
        plain = check(fresh, timeout_for=deadline)
        with contextlib.suppress(*doubtful):
            return check(fresh, extras=extras, timeout_for=deadline) if any(extras) else plain, True
        return plain, False


def _described(error: VideoError) -> dict[str, str]:
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    limit = error.limit if isinstance(error, LimitExceededError) else None
    return {
        "status": "unsupported" if _is_archive(cause_of(error)) else status,
        "error": cause_of(error) + (f" (the limit `{limit}`)" if limit else ""),
        "error_type": type(error).__name__,
    }


def _is_archive(cause: str | None) -> bool:
    """One that is named like a video may still hold good ones."""
    return (cause or "").startswith("it is an archive;")


def _record(entry: Entry, stamp: Stamp | None, **found: Any) -> ScanRecord:
    size, mtime_ns, etag, _ = stamp or Stamp(None, None)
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
