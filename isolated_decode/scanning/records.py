"""One video's record, and its line in a scan file. Every later release has to read these lines."""

import json
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args

from .. import AudioInfo, VideoInfo
from ..common.blame import may_be_the_machine
from ..internal import Depth
from ..sources import Inside, Stamp

Status = Literal[
    "ok", "damaged", "invalid", "unsupported", "limit_exceeded", "crashed", "timeout", "out_of_memory",
    "unreadable",
]  # fmt: skip
STATUSES: tuple[Status, ...] = get_args(Status)
DEPTHS: tuple[Depth, ...] = get_args(Depth)  # Each finds all that the one before it does.
FORMAT = 1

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

    def _as_source(self) -> str | Inside:
        if self.member is None and self.row is None:
            return self.source
        name = self.member or self.column or ""
        return Inside(self.source, name, self.row, stamp_in(self), self.size or 0, self.offset, self.position)


class NewerFormat(Exception):
    pass


_ONLY_IF_SET = ("member", "offset", "position", "column", "row", "archive_size", "etag")
# Version 0.1 let these keys of "info" hold anything, so whatever is not a bool counts as absent.
_LATER_FLAGS = ("interlaced", "hdr")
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
    return source.label if isinstance(source, Inside) else source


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


def check_fields(fields: Any) -> None:
    """Raise NewerFormat, or a ValueError that says why this JSON value is no record."""
    if not isinstance(fields, dict):
        raise ValueError("it is not a JSON object")
    if type(version := fields.get("format")) is int and version > FORMAT:
        raise NewerFormat(f"has format {version}, which needs a newer isolated_decode")
    for name in ("format", *_REQUIRED):
        if fields.get(name) is None:
            raise ValueError(f'it has no "{name}"')
    if version != FORMAT:
        raise ValueError(f'its "format" is {version!r}')
    for name, kind in _KINDS.items():
        if (value := fields.get(name)) is not None and not isinstance(value, kind):
            raise ValueError(f'its "{name}" is {value!r}')
    _check_described(VideoInfo, fields.get("info") or {})
    for span in fields.get("damaged") or ():
        if not isinstance(span, list) or list(map(type, span)) != [int, int]:
            raise ValueError(f'its "damaged" holds {span!r}')


def _check_described(described: type, fields: dict[str, Any]) -> None:
    for name, kind in described.__annotations__.items():
        if (value := fields.get(name)) is None or name in _LATER_FLAGS:
            continue
        if name == "audio" and isinstance(value, dict):
            _check_described(AudioInfo, value)
            continue
        is_number = type(value) in (int, float)
        # Other tools write 25.0 as 25.
        is_right = isinstance(value, kind) or (is_number and isinstance(0.0, kind))
        if not is_right or (is_number and not abs(value) < 1 << 64):
            raise ValueError(f'its "{name}" is {value!r}')


def from_fields(fields: dict[str, Any]) -> ScanRecord:
    """Keys from a later release are ignored, and those that an earlier one lacked are None."""
    known = {name: fields[name] for name in _KINDS if fields.get(name) is not None}
    if (info := known.get("info")) is not None:
        audio = info.get("audio")
        audio = _built(AudioInfo, audio) if isinstance(audio, dict) else None
        absent = {name: None for name in _LATER_FLAGS if not isinstance(info.get(name), bool)}
        known["info"] = _built(VideoInfo, {**info, **absent, "audio": audio})
    known["damaged"] = tuple(map(tuple, known.get("damaged", ())))
    return ScanRecord(**known)


def _built(kind: type[_T], fields: dict[str, Any]) -> _T:
    return kind(**{name: fields.get(name) for name in kind.__annotations__})
