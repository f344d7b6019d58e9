import dataclasses
import json
import os
import shutil
from pathlib import Path

import pytest

import isolated_decode as iso
from isolated_decode.corpus.records import to_line
from isolated_decode.corpus.scan_file import known_bad

from ..corpus import FILES
from .support import (
    MIXED,
    MIXED_STATUSES,
    SOUND,
    ZEROED,
    holds,
    lines_of,
    name_of,
    statuses,
    tar_of,
    write_files,
)

FORMAT_1 = Path(__file__).with_name("format_1.jsonl")  # Never changed: every release has to read it.


@pytest.fixture
def checked(client, output):
    """Scans to `output`, and returns the names of the videos whose records were not reused."""

    def scan(inputs, depth="packets", **options):
        known = iso.load_scan(output) if output.exists() else []
        records = list(iso.scan(inputs, client=client, depth=depth, output=output, **options))
        return sorted(name_of(record) for record in records if record not in known)

    return scan


def test_records_and_names_that_are_not_utf8_survive_the_round_trip(client, mixed, output):
    name = os.fsdecode(b"caf\xe9 \xf0\x9f\x8e\xa5\n\xe2\x80\xa8.mp4")
    shutil.copy(FILES / "h264_bframes.mp4", mixed / name)
    records = sorted(iso.scan(mixed, client=client, output=output), key=lambda record: record.source)
    assert iso.load_scan(output) == records
    assert statuses(records) == MIXED_STATUSES | {name: "ok"}
    assert output.read_bytes().isascii()
    assert [line["format"] for line in lines_of(output)] == [1] * 4


def test_a_file_of_format_1_opens_whole():
    records, lines = iso.load_scan(FORMAT_1), lines_of(FORMAT_1)
    assert {record.status for record in records} == {
        "ok", "damaged", "invalid", "unsupported", "limit_exceeded", "crashed", "timeout", "out_of_memory",
        "unreadable",
    }  # fmt: skip
    for record, line in zip(records, lines, strict=True):
        assert holds({"format": 1, **dataclasses.asdict(record)}, line), line
        assert holds(json.loads(to_line(record)), line), line


def test_a_scan_of_format_1_is_carried_on(checked, tmp_path, output):
    output.write_text(FORMAT_1.read_text().replace('"/data/', f'"{tmp_path}/'))
    records = iso.load_scan(output)
    files = [record for record in records if os.path.isabs(record.source) and record.size is not None]
    files = [record for record in files if record.archive_size is None]
    for record in files:
        Path(record.source).write_bytes(bytes(record.size))
        os.utime(record.source, ns=(0, record.mtime_ns))
    doubtful = [record for record in files if record.status in ("timeout", "out_of_memory", "limit_exceeded")]
    bad = [record for record in files if record.status != "ok" and record not in doubtful]
    assert [record for record in files if known_bad(output)(record.source)] == bad
    failed = [record for record in files if record.status != "ok"]
    assert checked([record.source for record in files]) == [Path(record.source).name for record in failed]
    assert [record for record in records if record not in iso.load_scan(output)] == failed
    assert [known_bad(output)(record.source) for record in files] == [False] + [True] * 7


def test_unknown_keys_are_ignored_and_kept(checked, mixed, output):
    checked(mixed)
    records, lines = iso.load_scan(output), lines_of(output)
    lines[0]["note"] = lines[0]["info"]["hdr"] = {"from": "a later release"}
    output.write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert iso.load_scan(output) == records
    assert checked(mixed) == []
    assert lines_of(output) == lines


def test_a_record_is_reused_only_if_size_and_time_match(checked, client, mixed, output):
    checked(mixed)
    requests = client.stats().requests
    assert checked(mixed) == []
    assert client.stats().requests == requests
    a, b = (mixed / "a.mp4").stat(), (mixed / "b.mp4").stat()
    os.utime(mixed / "a.mp4", ns=(0, a.st_mtime_ns + 1000))
    os.utime(write_files(mixed, {"b.mp4": SOUND}) / "b.mp4", ns=(0, b.st_mtime_ns))
    assert checked(mixed) == ["a.mp4", "b.mp4"]
    assert [line["status"] for line in lines_of(output)] == ["ok", "ok", "invalid"]


def test_a_record_is_reused_only_if_it_is_deep_enough(checked, mixed, output):
    assert checked(mixed, "header") == checked(mixed, "decode") == list(MIXED)
    assert checked(mixed, "packets") == []
    assert [line["depth"] for line in lines_of(output)] == ["decode"] * 3


def test_retry_checks_a_status_again(checked, mixed, output):
    checked(mixed)
    assert checked(mixed) == []
    assert checked(mixed, retry=["ok", "damaged"]) == ["a.mp4", "b.mp4"]


def test_the_last_record_of_a_video_wins(checked, mixed, output):
    checked(mixed)
    with output.open("a") as file:
        print(json.dumps(lines_of(output)[0] | {"status": "timeout"}), file=file)
    assert statuses(iso.load_scan(output))["a.mp4"] == "timeout"
    assert checked(mixed) == []
    assert [line["status"] for line in lines_of(output)] == ["timeout", "damaged", "invalid"]


@pytest.mark.parametrize(
    ("whole_lines", "more_bytes", "tail"),
    [
        (0, 1, b""),
        (0, 60, b""),
        (1, 1, b""),
        (1, 200, b""),
        (2, -1, b""),
        (2, 30, bytes(99)),
        (2, 0, bytes(99)),
    ],
)
def test_a_torn_last_line_costs_only_its_own_video(checked, mixed, output, whole_lines, more_bytes, tail):
    checked(mixed)
    content = output.read_bytes()
    end = sum(map(len, content.splitlines(keepends=True)[:whole_lines])) + more_bytes
    output.write_bytes(content[:end] + tail)
    assert len(iso.load_scan(output)) == whole_lines
    assert checked(mixed) == list(MIXED)[whole_lines:]
    assert len(lines_of(output)) == 3


def test_records_are_in_the_file_before_they_are_yielded(client, mixed, output):
    records = iso.scan(mixed, client=client, output=output)
    first = next(records)
    assert iso.load_scan(output) == [first]
    records.close()


@pytest.mark.parametrize(
    "content",
    [
        b"a.mp4\nb.mp4\n", b"notes", b'{"path": "a.mp4"}\n', b'{"path": "a.mp4"}', b'{\n  "a": 1\n}\n', b"{}",
        b"null\n", b'{"format":1,"source":"/a","status":"ok","depth":"decode"}\nmy own notes\n',
        b'{"format":1,"source":"/a","status":"ok","depth":"decode","size":"big"}\n',
        b'{"format":"mp4","source":"/a","status":"ok","depth":"decode"}\n',
        pytest.param(SOUND, id="a video"), pytest.param(bytes(4096), id="zeros"),
    ],
)  # fmt: skip
def test_a_file_that_is_not_a_scan_is_left_alone(client, mixed, output, content):
    output.write_bytes(content)
    with pytest.raises(ValueError, match=r"scan\.jsonl is not a scan file: line \d"):
        list(iso.scan(mixed, client=client, output=output))
    assert output.read_bytes() == content


def test_a_second_scan_cannot_write_to_the_same_file(checked, client, mixed, output, tmp_path):
    first = iso.scan(mixed, client=client, output=output)
    next(first)
    (tmp_path / "alias").symlink_to(output)
    with pytest.raises(OSError, match="another scan is writing"):
        list(iso.scan(mixed, client=client, output=tmp_path / "alias"))
    assert len(list(first)) == 2
    assert checked(mixed) == []


def test_compaction_keeps_a_link_and_the_mode_and_clears_up(checked, mixed, output, tmp_path):
    store = write_files(tmp_path / "store", {"real": b"", ".real.unfinished": b"from a killed scan"})
    (store / "real").chmod(0o640)
    output.symlink_to(store / "real")
    checked(mixed)
    assert (output.is_symlink(), output.stat().st_mode & 0o777) == (True, 0o640)
    assert (os.listdir(store), len(lines_of(store / "real"))) == (["real"], 3)


def test_only_videos_that_are_provably_gone_leave_the_file(checked, mixed, output, tmp_path):
    write_files(tmp_path, {"other/d.mp4": SOUND, "videos/mounted/e.mp4": SOUND, "videos/f.dat": SOUND})
    checked([tmp_path / "other", mixed, mixed / "f.dat"])
    (mixed / "c.mp4").unlink()
    shutil.rmtree(mixed / "mounted")
    assert checked(mixed) == []
    assert sorted(statuses(iso.load_scan(output))) == ["a.mp4", "b.mp4", "d.mp4", "e.mp4", "f.dat"]


def test_known_bad_sources_however_they_are_spelled(checked, mixed, output, monkeypatch):
    write_files(mixed, {"0.tar": tar_of(*MIXED.items()), "elsewhere/b.mp4": SOUND})
    checked([mixed, mixed / "late.mp4"])
    write_files(mixed, {"late.mp4": SOUND})
    (mixed.parent / "link").symlink_to(mixed)
    monkeypatch.chdir(mixed)
    is_bad = known_bad(output)
    assert all(map(is_bad, ["b.mp4", mixed / "c.mp4", "../link/b.mp4", f"file://{mixed}/b.mp4"]))
    assert not any(map(is_bad, ["a.mp4", "elsewhere/b.mp4", "late.mp4", "unknown.mp4", "0.tar", ZEROED]))
    members = [record for record in iso.load_scan(output) if record.member]
    assert [is_bad(iso.ByteRange("0.tar", member.offset, member.size)) for member in members] == [0, 1, 1]


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_a_stale_or_superseded_record_is_not_known_bad(checked, mixed, output, separators):
    checked(mixed)
    write_files(mixed, {"b.mp4": SOUND})
    with output.open("a") as file:
        print(json.dumps(lines_of(output)[2] | {"status": "ok"}, separators=separators), file=file)
    assert not any(map(known_bad(output), mixed.iterdir()))


@pytest.mark.parametrize("torn", [b'{"form', b'{"format":1,"source":"/a.mp4","sta', bytes(9)])
@pytest.mark.parametrize("place", [0, 1])
def test_joining_a_torn_shard_does_not_cost_the_next_ones_first_record(checked, mixed, output, torn, place):
    checked(mixed)
    records, lines = iso.load_scan(output), output.read_bytes().splitlines(keepends=True)
    output.write_bytes(b"".join([*lines[:place], torn, *lines[place:]]))
    assert iso.load_scan(output) == records
    assert known_bad(output)(mixed / "b.mp4")
    assert checked(mixed) == []
    assert output.read_bytes() == b"".join(lines)


def test_a_disk_that_is_not_mounted_wipes_out_no_verdict(checked, client, mixed, output):
    listed = sorted(mixed.iterdir())
    checked(listed)
    away = mixed.rename(mixed.with_name("away"))
    assert {record.status for record in iso.scan(listed, client=client, output=output)} == {"unreadable"}
    away.rename(mixed)
    listed[0].unlink()
    assert checked(listed) == ["a.mp4"]
    assert statuses(iso.load_scan(output)) == MIXED_STATUSES | {"a.mp4": "unreadable"}


@pytest.mark.parametrize(
    "line", [b'{"format":2}\n', b'{"format":2,"source":"/a","status":"ok","depth":"decode"}']
)
def test_a_newer_format_asks_for_a_newer_release(checked, client, mixed, output, line):
    checked(mixed)
    output.write_bytes(content := output.read_bytes() + line)
    for use in (iso.load_scan, known_bad, lambda path: list(iso.scan(mixed, client=client, output=path))):
        with pytest.raises(
            ValueError, match=r"scan\.jsonl has format 2, which needs a newer isolated_decode"
        ):
            use(output)
    assert output.read_bytes() == content
