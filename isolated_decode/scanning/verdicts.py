"""Checks one video, and gives its record: a status, and the columns of the checks that were asked for.

All of that comes from one decode. If a worker is lost in it, a fresh one decodes the video plainly, which
alone decides the status, and then once more with the checks.
"""

import contextlib
import functools
import time
from array import array
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .. import (
    ByteRange,
    Client,
    Clip,
    DamagedVideoError,
    LimitExceededError,
    Limits,
    NoAudioError,
    SourceError,
    UnsupportedVideoError,
    VideoError,
    VideoInfo,
    WorkerError,
    WorkerMemoryError,
    WorkerTimeoutError,
    __version__,
    internal,
)
from ..common import arguments
from ..corpus import fingerprints, format1
from ..corpus.known_bad import Snapshot
from ..corpus.records import (
    CHECKS,
    DEPTHS,
    ScanRecord,
    Status,
    is_lasting,
    is_outgrown,
    is_verdict,
    snapshot_in,
)
from ..corpus.shots import FrameLog
from ..errors import Blame, blame_of, cause_of, is_an_archive, name_source
from ..internal import Depth, Extras, Findings
from ..sources import Location, SourceLike, Stamp
from .measures import Measure, measured
from .unpacking import Entry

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
_DIGITS = 4
_SMALL_FILE_BYTES = 16 << 20
_LONGEST_CREDIBLE_SECONDS = 24 * 3600  # A false duration must not switch the deadline off.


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
        return measured(self.record, self.clip, method.measure)


def can_stand(record: ScanRecord, method: Method, limits: Limits) -> bool:
    """Say whether an earlier record answers all that this scan asks, provided the file is unchanged."""
    if is_outgrown(vars(record), limits) or not format1.is_reusable(vars(record)):
        return False
    is_deep_enough = record.depth in DEPTHS[DEPTHS.index(method.depth) :]
    # A GPU's check holds for the packets. It misses errors in the bitstream, and has crashes of its own.
    holds_for_packets = method.depth != "decode" and record.info is not None
    is_trusted = record.decoder == "software" or method.device != "cpu" or holds_for_packets
    has_checks = _blank(method.checks).keys() <= format1.reusable_checks(vars(record)).keys()
    is_measured = method.measure is None or method.measure.key == (record.measure_key or "")
    is_complete = is_deep_enough and has_checks and is_measured
    return is_verdict(record) and is_complete and is_trusted


def judge(
    client: Client, job: Job, method: Method, is_cancelled: Callable[[], bool], downloading: Gate = _OPEN
) -> Verdict:
    """Check one video, unless its earlier record stands. A remote one is fetched inside `downloading`."""
    entry, location, started = job.entry, job.entry.location, time.perf_counter()
    snapshot, clip = Snapshot(location.stamp or Stamp()), None
    found: dict[str, Any] = {"status": "ok", "checks": _blank(method.checks) or None}
    if method.measure:
        found.update(measure=method.measure.name, measure_key=method.measure.key)
    try:
        if entry.failure:
            raise entry.failure
        stamp = snapshot.stamp
        if entry.content is None:
            with downloading if location.is_remote else _OPEN:
                stamp = internal.capacity_of(client).storage.stamp_of(location.file, is_cancelled)
        snapshot = Snapshot(stamp)
        if location.stamp and stamp.differs_from(location.stamp):
            raise SourceError("the tar has changed since it was listed")
        if job.earlier and snapshot_in(vars(job.earlier)).holds(location, stamp):
            return Verdict(None)
        if (local := Snapshot.of(location)) and local.stamp == stamp:
            snapshot = local.sealed(location)
        size = location.size or snapshot.stamp.size or 0
        check = functools.partial(
            internal.check,
            source=_source_of(entry),
            stated_size=stamp.size,
            depth=method.depth,
            device=method.device,
            is_cancelled=is_cancelled,
            downloading=downloading,
        )
        findings, has_extras = _confirmed(client, check, size, _extras_for(method.checks, method.measure))
        if has_extras:
            found["checks"] = _columns_of(method.checks, findings) or None
            clip = findings.clips[-1] if method.measure else None
        else:  # The next scan tries again.
            found.update(checks=None, measure=None, measure_key=None)
        found.update(info=findings.info, damaged=tuple(findings.damaged), decoder=findings.decoder)
        if findings.cause or findings.damaged:
            raise DamagedVideoError(findings.cause or "frames are damaged")
    except VideoError as error:
        name_source(error, location.label)
        found.update(_described(error, internal.capacity_of(client).limits))
        if isinstance(error, WorkerError) and method.device != "cpu":  # The driver may be to blame.
            found["decoder"] = "nvdec"
    seconds = round(time.perf_counter() - started, 4)
    return Verdict(_record(location, snapshot, depth=method.depth, seconds=seconds, **found), clip)


def _source_of(entry: Entry) -> SourceLike:
    if entry.content is not None:
        return entry.content
    location = entry.location
    if location.offset is None:
        return location.file
    return ByteRange(location.file, location.offset, location.size or 0)


def _confirmed(
    client: Client, check: Callable[..., Findings], size: int, extras: Extras
) -> tuple[Findings, bool]:
    """Run the check, and return its findings and whether they include the extras.

    A worker may die of what an earlier file did to it, so a fresh one has to confirm a death. A failure in
    the extras must not change the status, so the fresh worker first checks without them.
    """
    timeout = internal.capacity_of(client).limits.timeout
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


def _described(error: VideoError, limits: Limits) -> dict[str, Any]:
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    limit = error.limit if isinstance(error, LimitExceededError) else None
    return {
        "status": "unsupported" if is_an_archive(error) else status,  # It may still hold good videos.
        "error": cause_of(error) + (f" (the limit `{limit}`)" if limit else ""),
        "error_type": type(error).__name__,
        "blame": str(blame_of(error)),
        "limits": (name := _limit_behind(error)) and {name: float(getattr(limits, name))},
    }


def _limit_behind(error: VideoError) -> str | None:
    """Return the limit on which a lasting verdict rests."""
    if not is_lasting(blame := blame_of(error)):
        return None
    if isinstance(error, WorkerTimeoutError):
        return "stall" if blame is Blame.FILE else "timeout"
    return error.limit if isinstance(error, LimitExceededError) else None


def _record(location: Location, snapshot: Snapshot, **found: Any) -> ScanRecord:
    stamp = snapshot.stamp
    return ScanRecord(
        source=Location(location.file).label,
        member=location.member,
        offset=location.offset,
        position=location.position,
        column=location.column,
        row=location.row,
        size=location.size if location.is_inside else stamp.size,
        archive_size=stamp.size if location.is_inside else None,
        mtime_ns=stamp.mtime_ns,
        etag=stamp.etag,
        ctime_ns=snapshot.ctime_ns,
        checksum=snapshot.checksum,
        scanned_by=__version__,
        **found,
    )


def checked_names(checks: str | Iterable[str]) -> tuple[str, ...]:
    names = [name.strip() for name in checks.split(",")] if isinstance(checks, str) else list(checks)
    for name in names:
        arguments.choice("a check", name, ("all", *CHECKS))
    return tuple(name for name in CHECKS if name in names or "all" in names)


def _extras_for(checks: tuple[str, ...], measure: Measure | None) -> Extras:
    """The fingerprint's view is the first, and the measure's the last."""
    views = [fingerprints.VIEW] * ("duplicates" in checks) + ([measure.view] if measure else [])
    listens = "audio" in checks or "picture" in checks  # Each shot has its share of silence.
    return Extras(tuple(views), "picture" in checks, listens, "duplicates" in checks)


def _blank(checks: tuple[str, ...]) -> dict[str, Any]:
    return {column: None for name in checks for column in CHECKS[name]}


def _columns_of(checks: tuple[str, ...], findings: Findings) -> dict[str, Any]:
    columns = _blank(tuple(name for name in checks if name != "audio"))
    if "audio" in checks:
        columns |= _of_audio(findings)
    if seen := findings.watched:
        shares = {"black": seen.black, "frozen": seen.frozen, "borders": seen.borders}
        columns |= {name: round(share, _DIGITS) for name, share in shares.items()}
        columns |= _of_shots(findings)
        if _is_doubtful(findings.heard):
            del columns["shots"]  # So the next scan tries again.
    if "duplicates" in checks:
        columns["sha256"] = findings.sha256
        if isinstance(clip := findings.clips[0], Clip):
            columns["fingerprint"] = fingerprints.fingerprint(clip)
    return columns


def _of_shots(findings: Findings) -> dict[str, Any]:
    seen, heard = findings.watched, findings.heard
    assert seen is not None
    sounds = None if heard is None or isinstance(heard, VideoError) else heard.sounds
    log = FrameLog.of(seen.timestamps, findings.info.duration or 0, seen.marks, seen.steps, sounds or b"")
    bounds = array("q", seen.shots)
    spans = zip(bounds[::2], bounds[1::2], strict=True)
    after_damage = {stop for _, stop in findings.damaged}
    return {
        "cuts": [start for start in bounds[2::2] if start not in after_damage],
        "shots": [log.shot(*span, sounds is not None) for span in spans],
        "frame_log": log.packed(),
    }


def _is_doubtful(heard: object) -> bool:
    if not isinstance(heard, VideoError) or isinstance(heard, NoAudioError):
        return False
    return blame_of(heard) not in (Blame.FILE, Blame.PART)


def _of_audio(findings: Findings) -> dict[str, Any]:
    heard = findings.heard
    if heard is None or isinstance(heard, NoAudioError):
        return {"audio_status": "none", "silent": None}
    if not isinstance(heard, VideoError):
        seconds = max(findings.info.duration or 0, heard.length / heard.sample_rate)
        times = array("d", heard.sounds)
        sound = sum(times[1::2]) - sum(times[::2])
        return {"audio_status": "ok", "silent": round(max(1 - sound / seconds, 0), _DIGITS)}
    if _is_doubtful(heard):
        return {}  # So the next scan tries again.
    return {"audio_status": None if isinstance(heard, UnsupportedVideoError) else "damaged", "silent": None}
