"""What the first releases stored opens whole, and a verdict that they may have got wrong proves nothing."""

import dataclasses
import json
import os
from pathlib import Path

import pytest

import isolated_decode as iso
from isolated_decode.corpus.quarantine import Quarantine
from isolated_decode.corpus.records import label_of, to_line
from isolated_decode.corpus.scan_file import known_bad

from .support import SOUND, holds, lines_of, tar_of, write_files

# Version 0.2 wrote these, and only their folder and host were renamed. They are never changed.
SCAN = Path(__file__).with_name("version_0_2.jsonl")
QUARANTINE = SCAN.parents[1] / "training/version_0_2.jsonl"


def test_a_scan_of_version_0_2_opens_whole():
    records = iso.load_scan(SCAN)
    for record, line in zip(records, lines_of(SCAN), strict=True):
        assert holds({"format": 1, **dataclasses.asdict(record)}, line), line
        assert holds(json.loads(to_line(record)), line), line
    assert len(records[0].checks["fingerprint"]) > 100
    assert records[0].measured["mean"] > 0
    assert {label_of(record): record.blame for record in records if record.status != "ok"} == {
        "/data/b.tar::page.mp4": "file",
        "/data/c.zip::page.mp4": "file",
        "/data/c.zip::large.mp4": "machine",
        "/data/d.parquet::video[1]": "file",
        "/data/fragments.mp4": None,
        "/data/page.mp4": "file",
        "/data/zeroed.mp4": "part",
        "https://videos.example/page.mp4": None,
    }


def restored(stored, folder):
    """Return a copy of a stored file whose videos exist again, as zeros of the same size and time."""
    copy = folder / stored.name
    copy.write_text(stored.read_text().replace('"/data/', f'"{folder}/'))
    for line in lines_of(copy):
        if os.path.isabs(line["source"]):
            Path(line["source"]).write_bytes(bytes(line.get("archive_size") or line["size"]))
            os.utime(line["source"], ns=(0, line["mtime_ns"]))
    return copy


def test_a_scan_of_version_0_2_still_excludes_its_bad_videos(client, tmp_path):
    copy = restored(SCAN, tmp_path)
    bad = [label_of(record) for record in filter(known_bad(copy, client), iso.load_scan(copy))]
    names = ["b.tar::page.mp4", "c.zip::page.mp4", "d.parquet::video[1]", "page.mp4", "zeroed.mp4"]
    assert bad == [f"{tmp_path}/{name}" for name in names]


def test_a_quarantine_of_version_0_2_opens_whole(faulty, tmp_path):
    copy, refused = restored(QUARANTINE, tmp_path), {}
    client = faulty(stall=0.5)  # The limit under which it was written.
    for line in lines_of(copy):
        source = iso.ByteRange(line["source"], *line["byte_range"]) if line["byte_range"] else line["source"]
        with Quarantine(copy).screening(), pytest.raises(iso.VideoError) as caught:
            client.probe(source)
        is_refused = f"{line['message']} (quarantined in" in str(caught.value)
        refused[os.path.basename(line["source"])] = is_refused and type(caught.value)
    assert refused == {
        "page.mp4": iso.InvalidVideoError,
        "b.tar": iso.InvalidVideoError,
        "encrypted.mp4": iso.UnsupportedVideoError,
        "crash.mp4": iso.WorkerCrashedError,
        "hang.mp4": iso.WorkerTimeoutError,
        "exit.mp4": False,
    }


@pytest.mark.parametrize(
    ("status", "error"),
    [
        ("crashed", "the worker was killed by SIGKILL, perhaps because the machine ran out of memory"),
        ("crashed", "the worker was killed by SIGHUP"),
        ("crashed", "the worker was killed by SIGSEGV; the GPU or its driver may be at fault"),
        ("crashed", "the worker died or hung up, with no exit status to tell why"),
        ("crashed", "the worker exited with code 1"),
        ("timeout", "the worker made no progress for 20 s (the limit `stall`)"),
        ("timeout", "the worker did not finish within 610 s (the limit `timeout`)"),
        (
            "timeout",
            "the worker made no progress for 2 s (the limit `stall`), because the machine held it up",
        ),
        ("out_of_memory", "the worker ran out of memory"),
        ("limit_exceeded", "copying it takes 2 GiB, over the limit of 1 GiB (the limit `max_input`)"),
        ("limit_exceeded", "copying it takes 2 GiB; pass a local path, or raise Limits(max_input=...)"),
        ("invalid", "it is an archive; unpack the video first"),
        ("damaged", "its sample holds no picture"),
        ("damaged", "frames before it are lost"),
    ],
)
def test_a_doubtful_verdict_is_checked_again(client, tmp_path, output, status, error):
    path = write_files(tmp_path, {"a.mp4": SOUND}) / "a.mp4"
    list(iso.scan(path, client=client, output=output, depth="header"))
    output.write_text(json.dumps(lines_of(output)[0] | {"status": status, "error": error}) + "\n")
    assert not known_bad(output, client)(path)
    list(iso.scan(path, client=client, output=output, depth="header"))
    assert [(line["format"], line["status"]) for line in lines_of(output)] == [(1, "ok")]


@pytest.mark.parametrize(
    "found",
    [
        {"status": "invalid", "error": "it is an HTML page, probably an error page"},
        {"status": "damaged", "error": "the file is cut off"},
        {"checks": {"audio_status": "damaged", "silent": None}},
    ],
)
def test_a_scan_checks_every_old_failure_again(client, tmp_path, output, found):
    path = write_files(tmp_path, {"a.mp4": SOUND}) / "a.mp4"
    list(iso.scan(path, client=client, output=output, depth="header"))
    output.write_text(json.dumps(lines_of(output)[0] | found | {"depth": "decode", "scanned_by": None}))
    (record,) = iso.scan(path, client=client, output=output, checks="audio")
    assert (record.status, record.checks["audio_status"]) == ("ok", "none")


def test_records_that_a_listing_of_the_archive_no_longer_gives_are_dropped(client, tmp_path, output):
    archive = write_files(tmp_path, {"a.tar": tar_of(("a.mp4", SOUND))}) / "a.tar"
    list(iso.scan(archive, client=client, output=output, depth="header"))
    (line,) = lines_of(output)
    of_the_tar = {"member": None, "offset": None, "size": line["archive_size"], "status": "damaged"}
    changes = [{}, of_the_tar, {"member": "garbled.mp4"}, {"member": "scanned by name.dat"}]
    output.write_text("".join(json.dumps(line | change) + "\n" for change in changes))
    list(iso.scan(archive, client=client, output=output, depth="header"))
    assert [line["member"] for line in lines_of(output)] == ["a.mp4", "scanned by name.dat"]
