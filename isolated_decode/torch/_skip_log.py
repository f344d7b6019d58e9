"""The file that lists every skip: JSON lines, from any number of processes."""

import datetime
import json
import logging
import os
from collections.abc import Hashable

import torch.distributed

from .. import VideoError
from ..common import arguments
from ..common.interruptions import raise_if_interruption
from ..errors import cause_of
from ._sharing import appending

_log = logging.getLogger(__package__)
_LINE_START = b'{"time": '


class SkipLog:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.path.join(os.getcwd(), arguments.local_path("the log", path))
        self._has_failed = False
        os.makedirs(os.path.dirname(self._path), exist_ok=True)
        with open(self._path, "a+b") as file:  # So that a path that cannot be written fails now.
            file.seek(0)
            if not _LINE_START.startswith(file.read(len(_LINE_START)).strip(b"\0")):
                raise ValueError(f"{self._path!r} has other content, and is not a log of skips")

    def write(self, index: Hashable, error: VideoError) -> None:
        record = {
            "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds"),
            "rank": _rank(),
            "pid": os.getpid(),
            "index": index,
            "source": error.source,
            "error": type(error).__name__,
            "message": cause_of(error),
        }
        line = json.dumps(record, default=_plain).encode()
        try:
            with appending(self._path) as file:
                file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
                is_torn = file.read(1) not in (b"", b"\n")
                file.write(b"\n" * is_torn + line + b"\n")
        except OSError as failure:  # A full disk is no reason to stop the run.
            raise_if_interruption(failure)
            if not self._has_failed:
                _log.warning("a skip could not be logged in %r: %s", self._path, failure)
            self._has_failed = True


def _plain(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _rank() -> int:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank()
    rank = os.environ.get("RANK", "")  # A spawned DataLoader worker has no process group.
    return int(rank) if rank.isdecimal() else 0
