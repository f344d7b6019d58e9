"""One video's record, and its line in a scan file. Every later release has to read these lines."""

import functools
import json
import os
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, get_args

from .. import AudioInfo, Limits, SourceError, SourceNotFoundError, VideoInfo
from ..errors import Blame
from ..internal import Depth
from ..sources import Location, Stamp, Storage
from . import format1
from .jsonl import FORMAT
from .jsonl import Fields as Fields
from .known_bad import Snapshot

Status = Literal[
    "ok", "damaged", "invalid", "unsupported", "limit_exceeded", "crashed", "timeout", "out_of_memory",
    "unreadable",
]  # fmt: skip
STATUSES: tuple[Status, ...] = get_args(Status)
DEPTHS: tuple[Depth, ...] = get_args(Depth)  # Each finds all that the one before it does.
# These say what a scan with the same settings would find again. The others are of that moment only.
LASTING = (Blame.FILE, Blame.PART, Blame.REQUEST)
_LIMITS = {"timeout", "stall", "max_pixels", "max_frames"}  # Those that a lasting verdict can rest on.
_NUMBER = (int, float)
# Each check's columns, and the types of their values.
CHECKS: dict[str, dict[str, tuple[type, ...]]] = {
    "audio": {"audio_status": (str,), "silent": _NUMBER},
    "picture": {
        **dict.fromkeys(("black", "frozen", "borders"), _NUMBER),
        "cuts": (list,),
        "shots": (list,),
        "frame_log": (str,),
    },
    "duplicates": {"sha256": (str,), "fingerprint": (str,)},
}

_T = TypeVar("_T")


@dataclass(frozen=True, kw_only=True)
class ScanRecord:
    """What a scan found out about one video."""

    source: str
    """An absolute path, or a URL with its secrets masked."""
    member: str | None = None
    """The video's name, if `source` is a tar or a zip."""
    offset: int | None = None
    """Where a member of an uncompressed tar starts: it is `ByteRange(source, offset, size)`."""
    position: int | None = None
    """What tells any other member from one of the same name."""
    column: str | None = None
    row: int | None = None
    """Counted from 0, if `source` is a Parquet file."""
    status: Status
    error: str | None = None
    error_type: str | None = None
    """The name of the error that reading the video raises."""
    blame: str | None = None
    """Whose fault the failure is, as in `VideoError.blame`."""
    limits: dict[str, float] | None = field(default=None, hash=False)
    """The field of `Limits` that the video was over, with its value. A higher one voids the verdict."""
    depth: Depth
    decoder: str = "software"
    """Or "nvdec", which reports no errors in the bitstream and so can miss more."""
    size: int | None = None
    """The video's own bytes."""
    archive_size: int | None = None
    """The bytes of the archive or Parquet file that holds it."""
    mtime_ns: int | None = None
    """When `source` was last modified, in nanoseconds since 1970."""
    etag: str | None = None
    """The version of `source`, if its server names one."""
    ctime_ns: int | None = None
    checksum: int | None = None
    """Of a few parts of a local video. It is compared once `ctime_ns` has moved."""
    info: VideoInfo | None = None
    damaged: tuple[tuple[int, int], ...] = ()
    """Ranges of frames, each [start, stop)."""
    seconds: float = 0.0
    scanned_by: str | None = None
    """The version of this library. The first two did not store it."""
    checks: dict[str, Any] | None = field(default=None, hash=False)
    """The columns of the checks that were made. A value is None where the video gave none."""
    measure: str | None = None
    """The name of the function that `measured` is from."""
    measure_key: str | None = None
    """A digest of that function and of the view that it got."""
    measured: Any = field(default=None, hash=False)

    def _as_source(self) -> str | Location:
        location = location_in(vars(self))._replace(file=vars(self).get(_SIGNED, self.source))
        return location if location.is_inside else location.file


_SIGNED = "_signed_url"  # No field, so that nothing prints, compares or exports it.
_ONLY_IF_SET = (
    "member", "offset", "position", "column", "row", "blame", "archive_size", "etag", "ctime_ns", "checksum",
    "checks", "measure", "measure_key", "measured", "limits", "scanned_by",
)  # fmt: skip
_LATER_KINDS = {
    "blame": str, "limits": dict, "ctime_ns": int, "checksum": int, "scanned_by": str, "measure": str,
    "measure_key": str,
}  # fmt: skip
_CHECK_KINDS = {name: (*kinds, type(None)) for check in CHECKS.values() for name, kinds in check.items()}
_TOO_LARGE = 2.0**64
_REQUIRED = ("source", "status", "depth")
_KINDS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys((*_REQUIRED, "member", "column", "error", "error_type", "decoder", "etag"), str),
    **dict.fromkeys(("offset", "position", "row", "size", "archive_size", "mtime_ns"), int),
    "info": dict,
    "damaged": list,
    "seconds": (int, float),
}


def location_in(fields: Fields) -> Location:
    part = map(fields.get, ("member", "column", "row", "offset", "size", "position"))
    return Location._make((fields["source"], *part, Stamp(*_stamp_in(fields))))


def key_of(fields: Fields) -> bytes:
    return location_in(fields).key


def label_of(record: ScanRecord) -> str:
    return location_in(vars(record)).label


def snapshot_in(fields: Fields) -> Snapshot:
    return Snapshot.stored_in(fields, _stamp_in(fields)[0])


def stamp_in(record: ScanRecord) -> Stamp:
    return Stamp(*_stamp_in(vars(record)))


def _stamp_in(fields: Fields) -> tuple[int | None, int | None, str | None]:
    is_inside = fields.get("member") is not None or fields.get("row") is not None
    return fields.get("archive_size" if is_inside else "size"), fields.get("mtime_ns"), fields.get("etag")


def is_lasting(blame: str | None) -> bool:
    return blame in LASTING


def is_verdict(record: ScanRecord) -> bool:
    """Say whether a record is about the video, and not about the machine or the network at that time."""
    return record.status == "ok" or is_lasting(record.blame)


def is_outgrown(fields: Fields, limits: Limits) -> bool:
    """Say whether the video failed at a limit that is higher now."""
    then = fields.get("limits") or {}
    return any(
        type(then[name]) not in _NUMBER or getattr(limits, name) > then[name]
        for name in _LIMITS & then.keys()
    )


def is_stale(fields: Fields, storage: Storage | None = None) -> bool:
    """Say whether a video is known to have changed or gone. Without a storage, no server is asked."""
    location, snapshot = location_in(fields), snapshot_in(fields)
    if snapshot.stamp.size is None:
        return False
    if not location.is_remote:
        if stamp := Stamp.of_path(location.file):
            return not snapshot.holds(location, stamp)
        # Without its folder, a file may be on a disk that is not mounted.
        return os.path.isdir(os.path.dirname(location.file) + "/.")
    try:
        stamp = storage.stamp_of(location.file) if storage else None
    except SourceError as error:
        return isinstance(error, SourceNotFoundError)
    if stamp is None or stamp.vouches_for(snapshot.stamp):
        return False
    # A server that names neither a true time nor a version can show a change only by the size.
    if stamp.is_just_now and not stamp.etag:
        return stamp.size != snapshot.stamp.size
    return stamp[:3] != snapshot.stamp[:3]


def readable_at(record: ScanRecord, url: str) -> ScanRecord:
    """Keep a record usable as a source in this process and its children, though its URL is masked."""
    if url != record.source:
        vars(record)[_SIGNED] = url
    return record


def to_line(record: ScanRecord) -> bytes:
    """The line is ASCII: a byte of a name that is not UTF-8 is written as its surrogate's escape."""
    fields = {"format": FORMAT, **fields_of(record)}
    for name in _ONLY_IF_SET:
        if fields[name] is None:
            del fields[name]
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"


def fields_of(record: ScanRecord) -> Fields:
    info = record.info and vars(record.info) | {"audio": record.info.audio and vars(record.info.audio)}
    fields = vars(record) | {"info": info}
    fields.pop(_SIGNED, None)
    return fields


def checks_in(fields: Fields) -> dict[str, Any]:
    return fields.get("checks") or {}


def check_fields(fields: Fields) -> None:
    """Raise a ValueError that says why these fields are no record, or else bring them up to date.

    Users may have added keys of their own. So a wrong value under a later release's key is dropped instead.
    """
    for name in _REQUIRED:
        if fields.get(name) is None:
            raise ValueError(f'it has no "{name}"')
    _check_values(ScanRecord, fields)
    _check_values(VideoInfo, info := fields.get("info") or {})
    _check_values(AudioInfo, info.get("audio") or {})
    for span in fields.get("damaged") or ():
        if not isinstance(span, list) or list(map(type, span)) != [int, int]:
            raise ValueError(f'its "damaged" holds {span!r}')
    if checks := fields.pop("checks", None):
        given = checks.items() if isinstance(checks, dict) else ()
        fields["checks"] = {name: value for name, value in given if type(value) in _CHECK_KINDS.get(name, ())}
    for name, kind in _LATER_KINDS.items():
        if type(fields.get(name)) is not kind:
            fields[name] = None
    format1.upgrade_record(fields)


def _check_values(described: type, fields: dict[str, Any]) -> None:
    wrong, numbers = _sorted_by_type(described, tuple(fields), tuple(map(type, fields.values())))
    for name in numbers:
        if not -_TOO_LARGE < fields[name] < _TOO_LARGE:
            wrong = [name]
    if wrong:
        raise ValueError(f'its "{wrong[0]}" is {fields[wrong[0]]!r}')


@functools.lru_cache(256)
def _sorted_by_type(
    described: type, names: tuple[str, ...], types: tuple[type, ...]
) -> tuple[list[str], list[str]]:
    """Return the names of the values of a wrong type, and of the numbers. Most records are alike in this."""
    kinds = _KINDS if described is ScanRecord else described.__annotations__ | {"audio": dict}
    wrong, numbers = [], []
    for name, found in zip(names, types, strict=True):
        if name not in kinds or name in format1.LATER_FLAGS or found is type(None):
            continue
        # Other tools write 25.0 as 25.
        if not (issubclass(found, kinds[name]) or (found is int and issubclass(float, kinds[name]))):
            wrong.append(name)
        elif found in (int, float) and described is not ScanRecord:
            numbers.append(name)
    return wrong, numbers


def from_fields(fields: Fields) -> ScanRecord:
    """Keys from a later release are ignored, and those that an earlier one lacked are None."""
    known = {name: fields[name] for name in ScanRecord.__annotations__ if fields.get(name) is not None}
    if (info := known.get("info")) is not None:
        audio = info.get("audio")
        audio = _built(AudioInfo, audio) if isinstance(audio, dict) else None
        known["info"] = _built(VideoInfo, {**info, "audio": audio})
    known["damaged"] = tuple(map(tuple, known.get("damaged", ())))
    return ScanRecord(**known)


def _built(kind: type[_T], fields: dict[str, Any]) -> _T:
    return kind(**{name: fields.get(name) for name in kind.__annotations__})
