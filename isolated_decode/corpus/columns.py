"""A record as one flat row: the columns of the exports, and of `--where`."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from .records import Fields, checks_in


class Column(NamedTuple):
    kind: str  # As Arrow names it, or "spans", "numbers" or "json".
    of: Callable[[Fields], Any]


def _own(fields: Fields) -> Fields:
    return fields


def _info(fields: Fields) -> Fields:
    return fields.get("info") or {}


def _audio(fields: Fields) -> Fields:
    return _info(fields).get("audio") or {}


def _from(part: Callable[[Fields], Fields], prefix: str = "", /, **kinds: str) -> dict[str, Column]:
    def column(name: str) -> Column:
        return Column(kinds[name], lambda fields: part(fields).get(name))

    return {prefix + name: column(name) for name in kinds}


def _num_cuts(fields: Fields) -> int | None:
    return None if (cuts := checks_in(fields).get("cuts")) is None else len(cuts)


def is_still(num_frames: int | None, container: str | None) -> bool:
    """At depth "header" the frames are not counted, but FFmpeg names its readers of images alike."""
    return num_frames == 1 if num_frames else (container or "").endswith("_pipe")


def _still(fields: Fields) -> bool | None:
    return is_still(info.get("num_frames"), info.get("container")) if (info := _info(fields)) else None


# New columns go last, so that those of earlier releases keep their places.
COLUMNS = {
    **_from(
        _own, source="string", member="string", offset="int64", column="string", row="int64", status="string",
        error="string", error_type="string", depth="string", size="int64", archive_size="int64",
        mtime_ns="int64", seconds="float64", decoder="string",
    ),
    **_from(
        _info, num_frames="int64", fps="float64", duration="float64", start_time="float64", width="int64",
        height="int64", rotation="int64", mirrored="bool", sample_aspect_ratio="float64", codec="string",
        container="string", pixel_format="string", bit_rate="int64", color_space="string",
        color_range="string", color_primaries="string", color_transfer="string", truncated="bool",
        stream="int64",
    ),
    **_from(
        _audio, "audio_", stream="int64", codec="string", sample_rate="int64", channels="int64",
        duration="float64",
    ),
    "damaged": Column("spans", lambda fields: fields.get("damaged") or ()),
    **_from(_info, interlaced="bool", hdr="bool"),
    "still": Column("bool", _still),
    **_from(
        checks_in, audio_status="string", silent="float64", black="float64", frozen="float64",
        borders="float64", cuts="numbers",
    ),
    "num_cuts": Column("int64", _num_cuts),
    **_from(checks_in, sha256="string", fingerprint="string"),
    **_from(_own, position="int64", etag="string", measure="string", measured="json"),
}  # fmt: skip


def as_scalar(value: Any) -> Any:
    """Return a number, UTF-8 text or None. Lists and objects become JSON."""
    if isinstance(value, str):
        return (
            value
            if value.isascii()
            else value.encode(errors="surrogateescape").decode(errors="backslashreplace")
        )
    return json.dumps(value) if isinstance(value, list | tuple | dict) else value
