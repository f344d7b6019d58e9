"""What videos and columns are usually called."""

import re
from typing import Literal, NamedTuple, TypeAlias

Column: TypeAlias = str | int  # A name in the header, or a position counted from 0.


class Columns(NamedTuple):
    """Which columns to read. A path or a label that is `None` is looked for, and a time is not."""

    path: Column | None = None
    label: Column | Literal[False] | None = None
    start: Column | None = None
    end: Column | None = None
    keep: tuple[Column, ...] = ()
    start_frame: Column | None = None
    end_frame: Column | None = None

    @property
    def times(self) -> list[Column]:
        """The columns that say where a segment lies, in seconds or in frames."""
        bounds = self.start, self.end, self.start_frame, self.end_frame
        return [column for column in bounds if column is not None]


VIDEO_EXTENSIONS = (
    ".264", ".265", ".3g2", ".3gp", ".asf", ".avi", ".divx", ".dv", ".f4v", ".flv", ".gif", ".h264", ".h265",
    ".hevc", ".ivf", ".m2ts", ".m2v", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts",
    ".mxf", ".nut", ".ogv", ".qt", ".rm", ".rmvb", ".ts", ".vob", ".webm", ".wmv", ".y4m",
)  # fmt: skip

# The likeliest come first. They are compared without case, spaces or punctuation.
PATH_NAMES = (
    "path", "videopath", "filepath", "filename", "file", "videofile", "video", "videoname", "clip", "source",
    "url", "videourl", "uri", "paths", "files", "videos", "name", "videoid", "clipid",
)  # fmt: skip
LABEL_NAMES = (
    "label", "labels", "labelid", "class", "classid", "target", "classname", "labelname", "category",
    "action",
)  # fmt: skip
# Columns that hold neither, but show that a line of several is the header.
OTHER_NAME = re.compile(r"(?i:(.*[\s_-])?id|uid|ytid|split|subset|caption|duration)|\w*[a-z]I[Dd]")

# These match a name in its plain form, such as "timestart" or "stoptimestamp".
_BEFORE = "(?:clip|segment|seg|video)?(?:time|timestamp|ts|t|frame)?"
_AFTER = "(?:time|timestamp|ts|t|frame)?(?:s|secs?|seconds?|ms|idx|index)?"
START_NAME = re.compile(rf"{_BEFORE}(?:start|begin|onset|from){_AFTER}|t0")
END_NAME = re.compile(rf"{_BEFORE}(?:end|stop|finish){_AFTER}|to(?:time|timestamp)?|t1")
NOT_IN_SECONDS = re.compile(r"frame(?:start|begin|end|stop)|.*(?:frames?|ms|msec|milliseconds|idx|index)")
TEXT_NAME = re.compile(r".*(?:caption|description|narration|prompt|sentence|transcript).*|te?xts?|cap")

# What `report --shots` writes. Its lists need no arguments, since their meaning is known.
SHOT_HEADER = (
    "path", "start", "end", "start_frame", "end_frame", "duration", "num_frames", "fps", "width", "height",
    "shot", "black", "frozen", "silent", "motion",
)  # fmt: skip
# There, a cell like this has one more apostrophe in front, so that no spreadsheet runs it.
FORMULA = re.compile(r"(?!-[\d.]+$)'* *[-=+@\t\r\n]")

SEPARATORS = "\t,;|"

EXTENSION = rf"(?i:{'|'.join(map(re.escape, VIDEO_EXTENSIONS))})(?:\?[^\s,;|\"]*)?"  # A URL has its query.
ENDS_AS_VIDEO = re.compile(rf"{EXTENSION}$")


def places_of(header: list[str], names: tuple[str, ...]) -> list[int]:
    present = list(map(plain, header))
    return [present.index(name) for name in names if name in present]


def lists_shots(header: list[str]) -> bool:
    return set(SHOT_HEADER).issubset(header)


def names_a_time(name: str) -> bool:
    return bool(START_NAME.fullmatch(plain(name)) or END_NAME.fullmatch(plain(name)))


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
