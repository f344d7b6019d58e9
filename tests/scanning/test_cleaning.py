"""From a scan to a clean list: --where, --unique, --join and from_scan."""

import csv
import gzip
import json
import os
import subprocess
import zipfile

import pyarrow.parquet
import pytest
from PIL import Image

import isolated_decode as iso
from isolated_decode.torch import ClipDataset

from ..support.command import invoke
from .scenes import black, pan, write
from .support import ERROR_PAGE, SOUND, name_of, tar_of, write_files

RULE = "status = 'ok' and duration >= 2 and black < 0.5"


def report(*arguments, exit_code=0):
    return invoke("report", *arguments, exit_code=exit_code)


@pytest.fixture(scope="module")
def corpus(client, tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("corpus"), {"page.mp4": ERROR_PAGE})
    write(folder / "large.mp4", pan(1))
    write(folder / "small.mp4", pan(1), size=(80, 48))
    write(folder / "other.mp4", pan(2))
    write(folder / "short.mp4", pan(3, 10))
    write(folder / "black.mp4", black())
    Image.fromarray(pan(4)[0]).save(folder / "photo.mp4", "JPEG")
    scanning = iso.scan(
        folder, client=client, output=folder / "scan.jsonl", checks="all", frames=0,
        measure=lambda clip: {"mean": clip.data.mean()},
    )  # fmt: skip
    list(scanning)
    return folder


def names(corpus, *options):
    printed = report(corpus / "scan.jsonl", "--list", "ok,invalid", *options).stdout
    return {os.path.basename(line).removesuffix(".mp4") for line in printed.splitlines()}


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (RULE, {"large", "small", "other"}),
        ("duration between 0.1 and 1 and num_cuts = 0", {"short"}),
        ("black = 1 or status = 'invalid' and size > 0", {"black", "page"}),
        ("case when black = 1 and frozen = 1 then 1 end -- and 0", {"black"}),
        ("source like '% and %' or still", {"photo"}),
        ("json_extract(measured, '$.mean') < 1", {"black"}),
        ("width = (select min(width) from videos)", {"small"}),
    ],
)
def test_where_is_sql(corpus, where, expected):
    assert names(corpus, "--where", where) == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("blak < 1", "did you mean black"),
        ('status = "damaged"', "single quotes"),
        ("status = damaged", "'damaged'"),
        ("status = ok", "in quotes"),
        ("cuts < 3", "num_cuts"),
        ("1) then 0 end from videos; drop table videos; --", "cannot be run"),
        ("load_extension('x')", "cannot be run"),
        ("", "cannot be run"),
    ],
)
def test_a_bad_condition_is_refused(corpus, where, message):
    assert message in report(corpus / "scan.jsonl", "--where", where, exit_code=2).stderr


@pytest.mark.parametrize(
    ("options", "check"), [(["--where", "black < 1"], "picture"), (["--unique"], "duplicates")]
)
def test_a_check_that_was_not_made_is_named(client, mixed, output, options, check):
    list(iso.scan(mixed, client=client, output=output))
    assert f"--check {check}" in report(output, *options, exit_code=2).stderr


def test_unique_keeps_the_largest_of_those_that_pass(corpus):
    assert names(corpus) - names(corpus, "--unique") == {"small"}
    assert names(corpus, "--unique", "--where", "width < 100") == {"small"}


def test_the_latest_record_counts(corpus, tmp_path):
    lines = (corpus / "scan.jsonl").read_text().splitlines()
    (later,) = (line.replace('"status":"ok"', '"status":"invalid"') for line in lines if "large.mp4" in line)
    (tmp_path / "scan.jsonl").write_text("\n".join([*lines, later]))
    assert names(tmp_path, "--where", RULE, "--unique") == {"small", "other"}


def test_two_commands_make_a_clean_list(corpus, tmp_path):
    rows = ["other", "small", "page", "short", "black", "large", "large"]
    own = tmp_path / "train.csv"
    own.write_text("label,path\n" + "".join(f"=c{n},{corpus / name}.mp4\n" for n, name in enumerate(rows)))
    invoke("scan", own, "--workers", 1, "--check", "all", "-o", tmp_path / "scan.jsonl")
    with own.open("a") as file:
        file.write("new,new.mp4\n")
    out = tmp_path / "clean.csv"
    said = report(tmp_path / "scan.jsonl", "--where", RULE, "--unique", "--join", own, "--out", out)
    assert out.read_text().splitlines() == [own.read_text().splitlines()[line] for line in (0, 1, 6, 7)]
    assert said.stderr.splitlines()[1:] == [
        "8 rows", "1 removed: the scan has not seen them", "1 removed by status = 'ok'",
        "1 removed by duration >= 2", "1 removed by black < 0.5", "1 removed by --unique", "3 kept",
    ]  # fmt: skip


# What stands in « » is removed.
LISTS = {
    "spaces": "# note\n«page.mp4 0\n»small.mp4 1\n\n«black.mp4 2»",
    "windows": '\ufeff«page.mp4;"a"\r\n»small.mp4 ; "é;b"\r\n',
    "captions": 'path,caption\n«page.mp4,"one\n\n# two"\n»small.mp4,"three\nblack.mp4"\n',
    "lines": '{"video": "./small.mp4",  "n": 1.50}\n«{"video": "page.mp4"}\n»',
    "array": '[\n  «{"video": "page.mp4"},\n  »{\n    "video": "small.mp4"\n  }\n]\n',
    "names": '["small.mp4"«, "black.mp4"»]',
    "several": '{"videos": ["small.mp4", "other.mp4"]}\n«{"videos": ["large.mp4", "page.mp4"]}\n»',
}


@pytest.mark.parametrize("saved", ["utf-8", "utf-16", "cp1252", "gzip"])
@pytest.mark.parametrize("text", LISTS.values(), ids=LISTS)
@pytest.mark.one_in(2)
def test_a_list_keeps_its_form(corpus, tmp_path, text, saved):
    def encoded(text):
        return text.encode() if saved in ("utf-8", "gzip") else text.lstrip("\ufeff").encode(saved)

    parts, is_packed = text.replace("»", "«").split("«"), saved == "gzip"
    own, out = tmp_path / "own", tmp_path / ("out.gz" if is_packed else "out")
    own.write_bytes((gzip.compress if is_packed else bytes)(encoded("".join(parts))))
    report(corpus / "scan.jsonl", "--where", RULE, "--unique", "--join", own, "--out", out, "--root", corpus)
    assert (gzip.decompress if is_packed else bytes)(out.read_bytes()) == encoded("".join(parts[::2]))


def test_join_loses_nothing(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"own.txt": b"elsewhere.mp4\n"}))
    for out, message in (("own.txt", "named twice"), ("out.txt", "none of its"), ("s3://b/o.txt", "s3://")):
        assert message in report(corpus / "scan.jsonl", "--join", "own.txt", "--out", out, exit_code=2).stderr
    assert os.listdir() == ["own.txt"]


def test_the_exports_and_the_summary_have_the_checks(corpus, tmp_path):
    report(
        corpus / "scan.jsonl", "--where", "black = 1", "--csv", tmp_path / "c", "--parquet", tmp_path / "p"
    )
    (text,) = csv.DictReader((tmp_path / "c").read_text().splitlines())
    (typed,) = pyarrow.parquet.read_table(tmp_path / "p").to_pylist()
    assert (text["frozen"], text["cuts"], text["audio_status"]) == ("1.0", "[]", "none")
    assert (typed["frozen"], typed["cuts"], json.loads(typed["measured"])) == (1, [], {"mean": 0})
    summary = report(corpus / "scan.jsonl").stdout
    assert "1  a still image" in summary
    assert "1  black for half" in summary


def test_a_clean_list_holds_only_ok_videos_unless_the_condition_names_the_status(corpus, tmp_path):
    own = write_files(tmp_path, {"own": b"page.mp4\nsmall.mp4\n"}) / "own"
    options = ["--join", own, "--out", tmp_path / "out", "--root", corpus, "--force"]
    for where, kept in (("size > 0 or black", "small.mp4\n"), ("status = 'invalid'", "page.mp4\n")):
        report(corpus / "scan.jsonl", "--where", where, *options)
        assert (tmp_path / "out").read_text() == kept


def test_a_video_that_has_changed_since_the_scan_is_in_no_result(client, tmp_path, output, caplog):
    contents = {"same.mp4": SOUND, "spoilt.mp4": SOUND, "mended.mp4": ERROR_PAGE}
    folder = write_files(tmp_path / "v", contents | {"own": "\n".join(contents).encode()})
    list(iso.scan(folder, client=client, output=output, depth="header"))
    write_files(folder, {"spoilt.mp4": ERROR_PAGE, "mended.mp4": SOUND})
    assert report(output, "--list", "ok,invalid").stdout == f"{folder}/same.mp4\n"
    assert "left out 2 of" in caplog.text
    assert report(output).stdout.startswith("1 video ")
    assert len(ClipDataset.from_scan(output, 0, client=client)) == 1
    said = report(output, "--join", folder / "own", "--out", tmp_path / "out").stderr
    assert ((tmp_path / "out").read_text(), "2 removed: they have changed" in said) == ("same.mp4\n", True)


def test_join_knows_a_video_by_any_of_its_names(client, tmp_path, output):
    folder = write_files(tmp_path / "v", {"a b.mp4": SOUND, "a.tar": tar_of(("./m.mp4", SOUND))})
    os.symlink(folder, tmp_path / "link")
    list(iso.scan(tmp_path / "link", client=client, output=output, depth="header"))
    spellings = ["v/a b.mp4", "link/./a b.mp4", (folder / "a b.mp4").as_uri(), "v/a.tar::m.mp4"]
    own = write_files(tmp_path, {"own": "\n".join(spellings).encode()}) / "own"
    report(output, "--join", own, "--out", tmp_path / "out")
    assert (tmp_path / "out").read_text().splitlines() == spellings


def test_from_scan(client, corpus):
    clips = ClipDataset.from_scan(corpus / "scan.jsonl", 0, where=RULE, unique=True, client=client)
    assert list(map(os.path.basename, clips.sources)) == ["large.mp4", "other.mp4"]
    assert len(ClipDataset.from_scan(corpus / "scan.jsonl", 0)) == 6
    with pytest.raises(ValueError, match="passes where"):
        ClipDataset.from_scan(corpus / "scan.jsonl", 0, where="status = 'invalid'")


@pytest.mark.parametrize(
    "odd",
    [
        "a,b.mp4",
        "a; 3.mp4",
        "a.mp4 7",
        "a\tb.mp4",
        'a".mp4',
        "#é.mp4",
        "a.mp4,b.mp4",
        "{1,2}[3].mp4",
        "\udcff.mp4",
    ],
)
@pytest.mark.one_in(4)
def test_every_name_that_is_printed_can_be_read(client, tmp_path, output, odd):
    member = odd if odd.endswith(".mp4") and odd.isprintable() else "a.mp4"
    folder = write_files(tmp_path / "v", {odd: SOUND, "a.tar.gz": gzip.compress(tar_of((member, SOUND)))})
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.writestr(member, SOUND)
    pyarrow.parquet.write_table(pyarrow.table({"video": [SOUND]}), folder / "a.parquet")
    scanned = sorted(iso.scan(folder.iterdir(), client=client, output=output, depth="header"), key=repr)
    (listed := tmp_path / "listed.txt").write_bytes(report(output, "--list", "ok").stdout_bytes)
    printed = list(map(os.fsdecode, listed.read_bytes().splitlines()))
    for inputs in (listed, printed):
        again = sorted(iso.scan(inputs, client=client, depth="header"), key=repr)
        assert [(name_of(r), r.status) for r in again] == [(name_of(r), "ok") for r in scanned]
    options = {"client": client, "keep": ["source"]}
    for clips in (ClipDataset.from_list(listed, 0, **options), ClipDataset.from_scan(output, 0, **options)):
        assert [clips[index]["source"] for index in range(len(clips))] == printed
    report(output, "--join", listed, "--out", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == listed.read_bytes()


def test_a_scan_of_other_files_is_warned_of(corpus, tmp_path, caplog):
    os.symlink(corpus, tmp_path / "link")
    ClipDataset([tmp_path / "link/large.mp4"], 0, scan=corpus / "scan.jsonl")
    assert not caplog.text
    write_files(tmp_path, {"large.mp4": SOUND})
    ClipDataset([tmp_path / "large.mp4"], 0, scan=corpus / "scan.jsonl")
    assert "matches none of the 1 videos" in caplog.text


@pytest.mark.parametrize(
    ("encoding", "mark", "options"), [("utf-16-be", "\ufeff", []), ("utf-8", "", ["--encoding", "utf-8-sig"])]
)
def test_join_keeps_the_byte_order_and_its_mark(corpus, tmp_path, encoding, mark, options):
    own, out = tmp_path / "own", tmp_path / "out"
    own.write_text(f"{mark}page.mp4\nsmall.mp4\n", encoding)
    report(corpus / "scan.jsonl", "--join", own, "--out", out, "--root", corpus, *options)
    assert out.read_bytes() == f"{mark}small.mp4\n".encode(encoding)


def test_the_root_of_a_join_may_be_a_url(corpus, tmp_path):
    scan = (corpus / "scan.jsonl").read_text().replace(str(corpus), "store://b")
    write_files(tmp_path, {"scan": scan.encode(), "own": b"page.mp4\nsmall.mp4\n"})
    report(tmp_path / "scan", "--join", tmp_path / "own", "--out", tmp_path / "out", "--root", "store://b")
    assert (tmp_path / "out").read_text() == "small.mp4\n"


@pytest.mark.parametrize(
    ("content", "message"), [(b"path,label\n", "names no video"), (b'["small.mp4"]\x1a', "written again")]
)
def test_a_list_that_cannot_be_joined_is_explained(corpus, tmp_path, content, message):
    options = ["--join", write_files(tmp_path, {"own": content}) / "own", "--out", tmp_path / "out"]
    assert message in report(corpus / "scan.jsonl", *options, "--root", corpus, exit_code=2).stderr


def test_a_pipe_is_not_taken_for_empty_the_second_time(corpus, tmp_path):
    os.mkfifo(pipe := tmp_path / "scan.jsonl")
    refused = report(corpus / "scan.jsonl", "--join", pipe, "--out", tmp_path / "out", exit_code=2)
    assert "regular file" in refused.stderr
    with subprocess.Popen(["cat", corpus / "scan.jsonl"], stdout=subprocess.PIPE) as cat:
        printed = report(f"/dev/fd/{cat.stdout.fileno()}", "--where", "black = 1", "--list", "ok").stdout
    assert printed == f"{corpus}/black.mp4\n"


@pytest.mark.parametrize(
    ("where", "keys", "advice"),
    [
        ("not hdr", ["hdr", "interlaced"], "--retry ok"),
        ("measured > ''", ["measure", "measured"], "measure="),
    ],
)
def test_what_an_earlier_scan_did_not_record_is_named(corpus, tmp_path, caplog, where, keys, advice):
    lines = (corpus / "scan.jsonl").read_text()
    assert names(corpus, "--where", where)
    assert not caplog.text
    for key in keys:
        lines = lines.replace(f'"{key}":', f'"other_{key}":')
    (tmp_path / "scan.jsonl").write_text(lines)
    assert advice in report(tmp_path / "scan.jsonl", "--where", where, exit_code=2).stderr
