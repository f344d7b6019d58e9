import base64
import csv
import dataclasses
import fcntl
import io
import json
import os
import re

import numpy as np
import pyarrow.parquet
import pytest
from PIL import Image
from typer.testing import CliRunner

import isolated_decode as iso
from isolated_decode.cli import app
from isolated_decode.scanning.report.summary import Summary

from ..support.videos import numbers
from .support import ERROR_PAGE, MIXED, SOUND, ZEROED, tar_of, write_files

AWKWARD = os.fsdecode(b"<img src=x onerror=alert(1)>\x1b[2J\xff\n.mp4")
FORMULA = "=1+1</script>.mp4"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    contents = {**MIXED, AWKWARD: ERROR_PAGE, "0.tar": tar_of((FORMULA, ZEROED))}
    return write_files(tmp_path_factory.mktemp("videos"), contents)


@pytest.fixture(scope="module")
def scan_file(client, folder):
    list(iso.scan(folder, client=client, output=folder / "scan.jsonl"))
    return folder / "scan.jsonl"


def report(*arguments, exit_code=0):
    result = CliRunner().invoke(app, ["report", *map(str, arguments)])
    assert result.exit_code == exit_code, (result.output, result.exception)
    return result


def failures_in(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.read_text())[1])


def test_the_summary_counts_each_video_of_several_files_once(scan_file, tmp_path):
    write_files(tmp_path, {"part.jsonl": b"".join(scan_file.read_bytes().splitlines(keepends=True)[:2])})
    text = report(tmp_path / "part.jsonl", scan_file).stdout
    assert text.startswith("5 videos")
    assert re.search(r"invalid +2 +40.0%\n +2  it is an HTML page", text)


def test_messages_that_differ_in_numbers_or_urls_are_one_cause():
    errors = [("timeout", "not within 610 s"), ("timeout", "not within 640.5 s")]
    errors += [("unreadable", f"{code}, url='http://host/{n}'") for n, code in enumerate([503, 503, 403])]
    summary = Summary()
    for status, error in errors:
        summary.add(iso.ScanRecord(source="/a", status=status, error=error, depth="decode"))
    assert [group.causes for group in summary.groups()] == [[("not within N s", 2)], [("503", 2), ("403", 1)]]


def test_a_list_for_xargs_has_exact_names_and_never_a_members_tar(scan_file, folder):
    names = report(scan_file, "--list", "invalid,damaged", "-0").stdout_bytes.split(b"\0")
    expected = [f"0.tar::{FORMULA}", AWKWARD, "b.mp4", "c.mp4"]
    assert names == [*(os.fsencode(f"{folder}/{name}") for name in expected), b""]


def test_a_list_of_lines_has_one_for_each_video(scan_file, folder):
    result = report(scan_file, "--list", "invalid")
    assert result.stdout.splitlines()[1:] == [str(folder / "c.mp4")]
    assert "only -0" in result.stderr
    assert "no status 'bad'" in report(scan_file, "--list", "bad", exit_code=2).stderr


def test_csv_is_utf8_and_holds_no_formula(scan_file, folder, tmp_path):
    report(scan_file, "--csv", tmp_path / "scan.csv")
    with open(tmp_path / "scan.csv", encoding="utf-8", newline="") as file:
        member, awkward, sound, *_ = csv.DictReader(file)
    assert (member["member"], member["damaged"]) == (f"'{FORMULA}", "[45,72)")
    assert awkward["source"] == str(folder / AWKWARD).replace("\udcff", r"\xff")
    assert (sound["status"], sound["num_frames"], sound["codec"]) == ("ok", "100", "h264")


def test_parquet_has_every_field_and_exact_names(scan_file, folder, tmp_path):
    report(scan_file, "--parquet", tmp_path / "scan.parquet")
    member, awkward, sound, *_ = pyarrow.parquet.read_table(tmp_path / "scan.parquet").to_pylist()
    assert (member["member"], member["damaged"]) == (FORMULA, [{"start": 45, "stop": 72}])
    assert awkward["source_bytes"] == os.fsencode(folder / AWKWARD)
    fields = dataclasses.asdict(iso.load_scan(scan_file)[2]) | {"damaged": []}
    fields |= fields.pop("info")
    assert fields.pop("audio") is fields.pop("checks") is None
    assert {name: sound[name] for name in fields} == fields


def test_the_page_shows_the_frames_around_the_damage_and_names_as_text(scan_file, tmp_path):
    report(scan_file, "--html", tmp_path / "scan.html", "--thumbnails", 1)
    text = (tmp_path / "scan.html").read_text()
    assert ("<img" not in text, text.count("</script>"), "://" in text) == (True, 2, False)
    member, _, over_the_cap, _ = failures_in(tmp_path / "scan.html")
    assert (member["frames"], over_the_cap["pictures"]) == ("45-71", [])
    (caption, url), *_ = member["pictures"]
    picture = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).resize((192, 128))
    assert (caption, numbers([np.array(picture)])) == ("44: last intact", [44])


def test_a_video_that_has_changed_is_not_on_the_page(client, mixed, output, tmp_path):
    list(iso.scan(mixed / "b.mp4", client=client, output=output))
    write_files(mixed, {"b.mp4": SOUND})
    report(output, "--html", tmp_path / "scan.html")
    assert failures_in(tmp_path / "scan.html") == []


def test_an_empty_scan_can_be_exported(output, tmp_path):
    output.touch()
    report(output, *(word for kind in ("html", "csv", "parquet") for word in (f"--{kind}", tmp_path / kind)))
    assert failures_in(tmp_path / "html") == []
    assert pyarrow.parquet.read_table(tmp_path / "parquet").num_rows == 0


def test_an_export_replaces_nothing_by_accident(scan_file, tmp_path):
    target = write_files(tmp_path, {"old.csv": b"mine"}) / "old.csv"
    assert "--force" in str(report(scan_file, "--csv", target, exit_code=1).exception)
    assert "overwritten" in report(scan_file, "--csv", scan_file, "--force", exit_code=2).stderr
    assert "not a scan file" in report(__file__, "--csv", target, "--force", exit_code=2).stderr
    assert (os.listdir(tmp_path), target.read_bytes()) == (["old.csv"], b"mine")
    report(scan_file, "--csv", target, "--force")
    assert target.read_text().startswith('"source"')


def test_an_export_keeps_the_mode_and_removes_a_killed_runs_draft(scan_file, tmp_path):
    target = write_files(tmp_path, {"r.csv": b"", ".r.csv.unfinished": b"half"}) / "r.csv"
    target.chmod(0o640)
    with (tmp_path / ".r.csv.unfinished").open() as draft:
        fcntl.flock(draft, fcntl.LOCK_EX)
        assert "another process" in str(report(scan_file, "--csv", target, "--force", exit_code=1).exception)
    report(scan_file, "--csv", target, "--force")
    assert (os.listdir(tmp_path), target.stat().st_mode & 0o777) == (["r.csv"], 0o640)


@pytest.mark.parametrize("options", [[], ["--force"]])
def test_an_open_stream_is_written_where_it_stands(scan_file, tmp_path, options):
    with (tmp_path / "log").open("w", buffering=1) as log:
        log.write("before\n")
        os.symlink(f"/dev/fd/{log.fileno()}", tmp_path / "stream")
        report(scan_file, "--csv", tmp_path / "stream", *options)
        log.write("after\n")
    lines = (tmp_path / "log").read_text().splitlines()
    assert (lines[0], lines[1][:8], lines[-1]) == ("before", '"source"', "after")


def test_no_report_holds_a_signature_that_an_earlier_scan_stored(output, tmp_path):
    url = "store://user:s3cr3t@host/a.mp4?Signature=s3cr3t"
    record = {"format": 1, "source": url, "status": "invalid", "error": f"at {url}", "depth": "decode"}
    output.write_text(json.dumps(record) + "\n")
    exports = [word for kind in ("html", "csv", "parquet") for word in (f"--{kind}", tmp_path / kind)]
    texts = [report(output, "--list", "invalid", *exports).stdout, report(output).stdout]
    texts += [(tmp_path / kind).read_text() for kind in ("html", "csv")]
    texts.append(str(pyarrow.parquet.read_table(tmp_path / "parquet").to_pylist()))
    assert [("s3cr3t" in text) for text in texts].count(True) == 0
    assert "host/a.mp4" in texts[0]
