"""What videos and columns are usually called."""

import re
from typing import TypeAlias

Column: TypeAlias = str | int  # A name in the header, or a position counted from 0.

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

SEPARATORS = "\t,;|"

EXTENSION = rf"(?i:{'|'.join(map(re.escape, VIDEO_EXTENSIONS))})(?:\?[^\s,;|\"]*)?"  # A URL has its query.
ENDS_AS_VIDEO = re.compile(rf"{EXTENSION}$")


def places_of(header: list[str], names: tuple[str, ...]) -> list[int]:
    present = list(map(plain, header))
    return [present.index(name) for name in names if name in present]


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
