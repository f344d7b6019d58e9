"""One video's record, and its line in a scan file. Every later release has to read these lines."""

import functools
import json
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar, get_args

from .. import AudioInfo, VideoInfo
from ..common.blame import may_be_the_machine
from ..internal import Depth
from ..sources import Location, Stamp

Status = Literal[
    "ok", "damaged", "invalid", "unsupported", "limit_exceeded", "crashed", "timeout", "out_of_memory",
    "unreadable",
]  # fmt: skip
STATUSES: tuple[Status, ...] = get_args(Status)
DEPTHS: tuple[Depth, ...] = get_args(Depth)  # Each finds all that the one before it does.
FORMAT = 1
_SHARE = (int, float)
# Each check's columns, and the types of their values.
CHECKS: dict[str, dict[str, tuple[type, ...]]] = {
    "audio": {"audio_status": (str,), "silent": _SHARE},
    "picture": {"black": _SHARE, "frozen": _SHARE, "borders": _SHARE, "cuts": (list,)},
    "duplicates": {"sha256": (str,), "fingerprint": (str,)},
}
Fields: TypeAlias = dict[str, Any]  # A record as its line has it.

_T = TypeVar("_T")


@dataclass(frozen=True, kw_only=True)
class ScanRecord:
    """What a scan found out about one video."""

    source: str
    """An absolute path, or a URL without its password."""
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
    info: VideoInfo | None = None
    damaged: tuple[tuple[int, int], ...] = ()
    """Ranges of frames, each [start, stop)."""
    seconds: float = 0.0
    checks: dict[str, Any] | None = field(default=None, hash=False)
    """The columns of the checks that were made. A value is None where the video gave none."""
    measure: str | None = None
    """The name of the function that `measured` is from."""
    measured: Any = field(default=None, hash=False)

    def _as_source(self) -> str | Location:
        if self.member is None and self.row is None:
            return self.source
        part = self.member, self.column, self.row, self.offset, self.size, self.position
        return Location(self.source, *part, stamp_in(self))


class NewerFormat(Exception):
    pass


_ONLY_IF_SET = (
    "member",
    "offset",
    "position",
    "column",
    "row",
    "archive_size",
    "etag",
    "checks",
    "measure",
    "measured",
)
_LATER_FLAGS = ("interlaced", "hdr")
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


def label_of(record: ScanRecord) -> str:
    source = record._as_source()
    return source.name if isinstance(source, Location) else source


def stamp_in(record: ScanRecord) -> Stamp:
    is_inside = record.member is not None or record.row is not None
    return Stamp(record.archive_size if is_inside else record.size, record.mtime_ns, record.etag)


def is_lasting(status: str, error: str | None) -> bool:
    """Say whether a record is a verdict on the video, and not on the machine or the network at that time."""
    return status not in ("unreadable", "out_of_memory") and not (error and may_be_the_machine(error))


def to_line(record: ScanRecord) -> bytes:
    """The line is ASCII: a byte of a name that is not UTF-8 is written as its surrogate's escape."""
    fields = {"format": FORMAT, **vars(record)}
    for name in _ONLY_IF_SET:
        if fields[name] is None:
            del fields[name]
    return json.dumps(fields, default=vars, separators=(",", ":")).encode() + b"\n"


def fields_of(record: ScanRecord) -> Fields:
    info = record.info and vars(record.info) | {"audio": record.info.audio and vars(record.info.audio)}
    return vars(record) | {"info": info}


def checks_in(fields: Fields) -> dict[str, Any]:
    return fields.get("checks") or {}


def check_fields(fields: Any) -> None:
    """Raise NewerFormat, or a ValueError that says why this JSON value is no record.

    Version 0.1 let the keys that it did not know hold anything. So a wrong value there is dropped instead.
    """
    if not isinstance(fields, dict):
        raise ValueError("it is not a JSON object")
    if type(version := fields.get("format")) is int and version > FORMAT:
        raise NewerFormat(f"has format {version}, which needs a newer isolated_decode")
    for name in ("format", *_REQUIRED):
        if fields.get(name) is None:
            raise ValueError(f'it has no "{name}"')
    if version != FORMAT:
        raise ValueError(f'its "format" is {version!r}')
    _check_values(ScanRecord, fields)
    _check_values(VideoInfo, info := fields.get("info") or {})
    _check_values(AudioInfo, info.get("audio") or {})
    for span in fields.get("damaged") or ():
        if not isinstance(span, list) or list(map(type, span)) != [int, int]:
            raise ValueError(f'its "damaged" holds {span!r}')
    if checks := fields.pop("checks", None):
        given = checks.items() if isinstance(checks, dict) else ()
        fields["checks"] = {name: value for name, value in given if type(value) in _CHECK_KINDS.get(name, ())}
    if not isinstance(fields.get("measure"), str):
        fields["measure"] = None
    for name in _LATER_FLAGS if info else ():
        if not isinstance(info.get(name), bool):
            info[name] = None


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
        if name not in kinds or name in _LATER_FLAGS or found is type(None):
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
