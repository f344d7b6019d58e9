"""Small corpora, and ways to look at what a scan made of them."""

import dataclasses
import io
import json
import os
import subprocess
import sys
import tarfile

import isolated_decode as iso

from ..corpus import FILES, PLAIN

SOUND = PLAIN.read_bytes()
ZEROED = (FILES / "zeroed_middle.mp4").read_bytes()
CUT = (FILES / "truncated.mkv").read_bytes()
ERROR_PAGE = (FILES / "html_error.mp4").read_bytes()
MIXED = {"a.mp4": SOUND, "b.mp4": ZEROED, "c.mp4": ERROR_PAGE}
MIXED_STATUSES = {"a.mp4": "ok", "b.mp4": "damaged", "c.mp4": "invalid"}


def write_files(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def many_links(folder, count):
    write_files(folder, {"0000.mp4": SOUND})
    for number in range(1, count):
        os.link(folder / "0000.mp4", folder / f"{number:04d}.mp4")
    return folder


def tar_of(*members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as tar:
        for name, content in members:
            header = tarfile.TarInfo(name)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))
    return file.getvalue()


def statuses(records):
    """Map each video's own name, or its row, to its status."""
    pairs = [(name_of(record), record.status) for record in records]
    assert len(dict(pairs)) == len(pairs), pairs
    return dict(pairs)


def name_of(record):
    return record.member or os.path.basename(record.source) if record.row is None else record.row


def sources(client, inputs, **options):
    return sorted(record.source for record in iso.scan(inputs, client=client, depth="header", **options))


def start_scan(*arguments, **popen):
    return subprocess.Popen([sys.executable, "-m", "isolated_decode", "scan", *map(str, arguments)], **popen)


def lines_of(scan_file):
    return [json.loads(line) for line in scan_file.read_bytes().splitlines()]


def untimed(records):
    return sorted((dataclasses.replace(record, seconds=0) for record in records), key=repr)


def holds(found, written):
    """Later releases may add keys, but may not drop or change one."""
    if isinstance(written, dict):
        return all(name in found and holds(found[name], value) for name, value in written.items())
    return json.dumps(found) == json.dumps(written)
