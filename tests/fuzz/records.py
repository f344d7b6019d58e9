"""Lists, quarantine files and scan files. Each is read, or refused with a ValueError that names it."""

import contextlib
import functools
import json
import shutil
import tempfile
from pathlib import Path

import isolated_decode as iso
from isolated_decode import scanning
from isolated_decode.corpus import lists
from isolated_decode.corpus.quarantine import Quarantine
from isolated_decode.corpus.scan_file import Journal, known_bad
from isolated_decode.reading.request import source_screen
from isolated_decode.scanning.report.summary import Summary

from ..corpus import FILES, MORE

_NOT_A_VIDEO = FILES / "html_error.mp4"
_LISTS = (
    "a.mp4\nb c.mkv\n",
    "# a comment\nwalk/a.mp4 3\n'b c.avi' 4\n",
    'Title\npath,label\n"a,b.mp4",walk\nTotal,2\n',
    "label;video\n1;caf\xe9.mp4\n",
    "0\thttps://example.invalid/a.mp4?b=1\t5\n",
    "label path\nwalk a\\b.mp4\n",
    '{"path": "a.mp4", "label": [1, 2]}\n{"path": "\\u00e9.mp4"}\n',
)
_COLUMNS = ({}, {"label_column": False}, {"path_column": 1}, {"path_column": "video", "label_column": 0})
_ODD_VALUES = (None, True, -1, 2**70, 1e999, "", "\0", "\ud800", "a://b", [], [[]], [1, "a"], {}, {"a": 1})


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory()


@contextlib.contextmanager
def _file_holding(data):
    path = Path(_folder().name, "fuzzed")
    path.write_bytes(data)
    try:
        yield path
    except ValueError as error:
        if path.name not in str(error):
            raise


def run_list(data):
    with _file_holding(data[1:]) as path:
        for row in lists.read_rows(path, **_COLUMNS[int.from_bytes(data[:1]) % len(_COLUMNS)]):
            assert row.path
            assert "\0" not in row.path


def list_seeds():
    for text in _LISTS:
        for columns, encoding in enumerate(("utf-8", "utf-16", "cp1252", "utf-8-sig")):
            yield bytes([columns]) + text.encode(encoding)


def run_quarantine(data):
    with _file_holding(data) as path, Quarantine(path).screening(), contextlib.suppress(iso.VideoError):
        source_screen.get()(_NOT_A_VIDEO, "label", True, 20)


def quarantine_seeds():
    with _file_holding(b"") as path:
        Quarantine(path).consider([iso.InvalidVideoError("bad", source=str(_NOT_A_VIDEO))])
        lines = path.read_bytes()
    yield from _with_odd_values(lines)


def run_scan(data):
    with _file_holding(data) as path:
        summary = Summary()
        for record in scanning.load_scan(path):
            summary.add(record)
        summary.groups()
    with _file_holding(data) as path:
        known_bad(path)(_NOT_A_VIDEO)
    with _file_holding(data) as path:
        Journal(path).close()


def scan_seeds():
    with tempfile.TemporaryDirectory() as folder:
        shutil.make_archive(f"{folder}/shard", "tar", FILES, "zeroed_middle.mp4")
        inputs = [_NOT_A_VIDEO, MORE / "click_aac.mp4", f"{folder}/shard.tar"]
        for _ in scanning.scan(inputs, output=f"{folder}/scan.jsonl"):
            pass
        lines = Path(folder, "scan.jsonl").read_bytes()
    yield from _with_odd_values(lines)


def _with_odd_values(lines):
    """A fuzzer that knows no JSON seldom changes a value's type."""

    def variants(record):
        for name, value in record.items():
            inner = variants(value) if isinstance(value, dict) else ()
            yield from ({**record, name: odd} for odd in (*_ODD_VALUES, *inner))

    yield lines
    for line in lines.splitlines():
        for record in variants(json.loads(line)):
            yield json.dumps(record, separators=(",", ":")).encode() + b"\n"
    yield b"[" * 3000 + b"\n"
