import gzip
import io
import json
import os
import subprocess

import pyarrow.parquet
import pytest

import isolated_decode as iso
from isolated_decode.corpus.lists import read_rows

from .support import MIXED, MIXED_STATUSES, SOUND, many_links, sources, statuses, tar_of, write_files


def test_a_folder_is_searched_in_any_letter_case(client, tmp_path, monkeypatch):
    videos = ["A.MP4", "deep/er/b.WebM", ".hidden/c.mkv", "folder.mp4/d.avi"]
    write_files(tmp_path, dict.fromkeys([*videos, "notes.txt", "poster.jpg"], SOUND))
    monkeypatch.chdir(tmp_path)
    assert sources(client, ".") == sorted(str(tmp_path / name) for name in videos)


@pytest.mark.parametrize("pattern", ["", "**", "**/*.mp4"])
def test_links_are_followed_but_never_in_a_circle(client, tmp_path, pattern):
    write_files(tmp_path, dict.fromkeys(["in/a/1.mp4", "in/b/2.mp4", "disk/3.mp4", "beside.mp4"], SOUND))
    links = {
        "in/a/up": "..", "in/a/across": "../b", "in/b/across": "../a", "in/parent": "..", "in/self": "self",
        "in/disk": "../disk", "in/disk_again": "../disk", "disk/back": "../in", "disk/here": ".",
    }  # fmt: skip
    for link, target in links.items():
        (tmp_path / link).symlink_to(target)
    found = sources(client, tmp_path / "in" / pattern)
    assert found == [str(tmp_path / "in" / name) for name in ("a/1.mp4", "b/2.mp4", "disk/3.mp4")]


def test_a_path_through_a_link_and_up_names_the_right_file(client, tmp_path):
    write_files(tmp_path, {"disk/inner/other.mp4": SOUND, "disk/a.mp4": SOUND})
    (tmp_path / "link").symlink_to("disk/inner")
    assert sources(client, f"{tmp_path}/link/../a.mp4") == [str(tmp_path / "disk/a.mp4")]


def test_globs_and_names_that_look_like_them(client, tmp_path):
    write_files(tmp_path, dict.fromkeys(["talk [x1].mp4", "x1.mp4", "x2.mp4", "y.mp4"], SOUND))
    assert sources(client, tmp_path / "x[12].mp4") == [str(tmp_path / "x1.mp4"), str(tmp_path / "x2.mp4")]
    named = [tmp_path / "talk [x1].mp4", tmp_path / "gone [x2].mp4"]
    assert statuses(iso.scan(named, client=client)) == {"talk [x1].mp4": "ok", "gone [x2].mp4": "unreadable"}


@pytest.mark.parametrize("name", ["clip", "clip.dat", "clip.txt", "clip.csv", "clip.tar", "clip.parquet"])
def test_a_named_file_is_scanned_whatever_its_extension(client, tmp_path, name):
    assert statuses(iso.scan(write_files(tmp_path, {name: SOUND}) / name, client=client)) == {name: "ok"}


def test_a_video_that_is_named_in_several_ways_is_scanned_once(client, mixed):
    inputs = [mixed, mixed / "a.mp4", f"{mixed}/./a.mp4", f"file://{mixed}/a.mp4", mixed / "*.mp4"]
    assert statuses(iso.scan(inputs, client=client)) == MIXED_STATUSES


@pytest.mark.parametrize("slip", ["vidoes", "list.txt", "videos/*.mkv"])
def test_a_slip_in_an_input_is_raised_after_the_videos_before_it(client, mixed, slip):
    records = iso.scan([mixed, mixed.parent / slip], client=client)
    assert statuses(next(records) for _ in MIXED) == MIXED_STATUSES
    with pytest.raises(iso.SourceNotFoundError, match=slip.replace("*", r"\*")):
        next(records)


def test_what_cannot_be_read_in_a_folder_is_recorded(client, tmp_path):
    os.mkfifo(tmp_path / "pipe.mp4")
    os.mkfifo(tmp_path / "pipe.tar")
    (tmp_path / "dangling.mp4").symlink_to("nowhere")
    # Even root cannot list a folder whose path is too long.
    subprocess.run(["mkdir", "-p", "/".join(["d" * 200] * 21)], cwd=tmp_path, check=True)
    names = ["pipe.mp4", "pipe.tar", "dangling.mp4", "d" * 200]
    assert statuses(iso.scan(tmp_path, client=client)) == dict.fromkeys(names, "unreadable")


LISTED = ["clips/a b.mp4", "clips/é.mp4"]
LISTS = {
    "plain.txt": "clips/a b.mp4\n\nclips/é.mp4".encode(),
    "labels.txt": "clips/a b.mp4 3\r\nclips/é.mp4 7\r\n".encode(),
    "excel.CSV": "\ufefflabel;path\r\nrun;clips/a b.mp4\r\n;\r\nsit;clips/é.mp4\r\n".encode(),
    "powershell.txt": "clips\\a b.mp4\r\nclips\\é.mp4\r\n".encode("utf-16"),
    "windows.csv": "path,label\nclips/a b.mp4,1\nclips/é.mp4,2\n".encode("cp1252"),
    "rows.jsonl": "".join(json.dumps({"id": 1, "video": path}) + "\n" for path in LISTED).encode(),
}


@pytest.mark.parametrize("name", LISTS)
def test_lists_as_people_save_them(client, tmp_path, name):
    write_files(tmp_path, {**dict.fromkeys(LISTED, SOUND), name: LISTS[name]})
    assert sources(client, tmp_path / name) == [str(tmp_path / path) for path in LISTED]


def test_where_a_lists_relative_paths_start(client, tmp_path, monkeypatch):
    write_files(tmp_path, {"work/a.mp4": SOUND, "lists/train.txt": b"a.mp4\n"})
    monkeypatch.chdir(tmp_path / "work")
    assert sources(client, "../lists/train.txt") == [str(tmp_path / "work/a.mp4")]
    assert sources(client, "../lists/train.txt", root="/data") == ["/data/a.mp4"]
    write_files(tmp_path, {"lists/a.mp4": SOUND})
    assert sources(client, "../lists/train.txt") == [str(tmp_path / "lists/a.mp4")]


def test_an_unclear_list_names_the_cause_and_a_column_settles_it(client, mixed):
    pairs = write_files(mixed, {"pairs.csv": b"before,after\na.mp4,b.mp4\n"}) / "pairs.csv"
    with pytest.raises(ValueError, match=r"pairs.csv, line 2: it is unclear"):
        sources(client, pairs)
    assert sources(client, pairs, column="after") == [str(mixed / "b.mp4")]


@pytest.mark.parametrize(("separator", "name"), [("\n", "b.mp4"), ("\0", "line\nbreak.mp4 5")])
def test_a_list_on_standard_input(client, tmp_path, monkeypatch, separator, name):
    monkeypatch.chdir(write_files(tmp_path, {"a.mp4": SOUND, name: SOUND}))
    piped = io.BytesIO(f"a.mp4{separator}{name}{separator}gone.mp4".encode())
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(piped)))
    assert statuses(iso.scan("-", client=client)) == {"a.mp4": "ok", name: "ok", "gone.mp4": "unreadable"}


def test_a_list_can_name_folders_and_tars(client, mixed, tmp_path):
    write_files(tmp_path, {"0.tar": tar_of(("d.mp4", SOUND)), "all.txt": b"./videos\n0.tar\n"})
    assert statuses(iso.scan(tmp_path / "all.txt", client=client)) == MIXED_STATUSES | {"d.mp4": "ok"}


def test_shards_are_stable_disjoint_and_complete(client, tmp_path):
    everything = sources(client, many_links(tmp_path, 60))
    shards = [sources(client, tmp_path, shard=(index, 3)) for index in range(3)]
    assert sorted(source for shard in shards for source in shard) == everything
    assert all(shards)
    assert sources(client, everything[:20:-1], shard=(1, 3)) == sorted(set(shards[1]) & set(everything[21:]))


def test_a_video_keeps_its_shard_in_every_release(client):
    paths = [f"/absent/{number}.mp4" for number in range(8)]
    assert sources(client, paths, shard=(0, 2)) == [paths[number] for number in (2, 3, 4, 7)]


@pytest.mark.parametrize("encoding", ["cp949", "utf-16-be"])
def test_a_lists_encoding_can_be_named(client, tmp_path, encoding):
    write_files(tmp_path, {"춤.mp4": SOUND, "list.txt": "춤.mp4\n".encode(encoding)})
    assert statuses(iso.scan(tmp_path / "list.txt", client=client, encoding=encoding)) == {"춤.mp4": "ok"}
    with pytest.raises(ValueError, match="encoding must be"):
        iso.scan(tmp_path, encoding="klingon")


def test_names_in_a_list_keep_bytes_that_are_no_text(client, tmp_path):
    names = [b"\xcc\xf8\xce\xe8.mp4", "é.mp4".encode(), b"\xff\x81\xfe.mp4"]
    write_files(tmp_path, {**dict.fromkeys(map(os.fsdecode, names), SOUND), "list.txt": b"\n".join(names)})
    assert list(statuses(iso.scan(tmp_path / "list.txt", client=client)).values()) == ["ok"] * 3


def test_braces_are_expanded_unless_a_file_has_that_name(client, tmp_path):
    write_files(tmp_path, dict.fromkeys(("08.mp4", "09.mp4", "10.mp4", "{a,b}.mp4", "{c.mp4"), SOUND))
    found = sources(client, [f"{tmp_path}/{name}.mp4" for name in ("{09..11}", "{a,b}", "{c", "{08,x}")])
    expected = ["08", "09", "10", "11", "x", "{a,b}", "{c"]
    assert found == [f"{tmp_path}/{name}.mp4" for name in expected]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", b'["a.mp4", "b.mp4"]'),
        ("a.json", b'[\n {"id": 1, "video": "a.mp4"},\n {"id": 2, "video": "b.mp4"}\n]'),
        ("a.json.gz", gzip.compress(b'[{"cameras": ["a.mp4", "b.mp4"]}]')),
        ("a.csv.gz", gzip.compress(b"path,label\na.mp4,0\nb.mp4,1\n")),
        ("a.csv", b"clips,label\n\"['a.mp4', 'b.mp4']\",0\n"),
        ("a.csv", b"clips,label\n['a.mp4' 'b.mp4'],0\n"),
        ("a.csv", b"videos,label\na.mp4; b.mp4,0\n"),
        ("a.parquet", {"id": ["x"], "videos": [["a.mp4", "b.mp4"]]}),
        ("a.parquet", {"video": [[{"path": "a.mp4"}], None, [{"path": "b.mp4"}]]}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_arrays_gzipped_lists_and_cells_of_several_paths(client, tmp_path, name, content):
    write_files(tmp_path, {"a.mp4": SOUND, "b.mp4": SOUND})
    if isinstance(content, dict):
        pyarrow.parquet.write_table(pyarrow.table(content), tmp_path / name)
    else:
        (tmp_path / name).write_bytes(content)
    assert sources(client, tmp_path / name) == [f"{tmp_path}/a.mp4", f"{tmp_path}/b.mp4"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"a.mp4\n" * 99)[:-9], "cut off"),
        (b'[\n"a.mp4",\n"b', "line 3: it is not a whole JSON array"),
        (b'["a.mp4", 0]\n["b.mp4", 1]', "neither a path"),
        (b'["a.mp4"]\n["b.mp4"]', "more follows"),
    ],
    ids=["gzip", "cut", "pairs", "lines"],
)
def test_a_broken_list_is_an_error(client, tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        sources(client, write_files(tmp_path, {"a.json": content}) / "a.json")


def test_a_pattern_that_asks_for_json_finds_lists(client, tmp_path):
    write_files(tmp_path, {"a.mp4": SOUND, "part-0.json": b'["a.mp4"]'})
    assert sources(client, f"{tmp_path}/part-*.json") == [f"{tmp_path}/a.mp4"]


def test_an_archive_that_the_release_called_invalid_is_judged_again(client, tmp_path, output):
    packed = write_files(tmp_path, {"a.tar.zst": b"\x28\xb5\x2f\xfd" + bytes(20)}) / "a.tar.zst"
    list(iso.scan(packed, client=client, output=output))
    earlier = json.loads(output.read_text()) | {"status": "invalid", "error_type": "InvalidVideoError"}
    output.write_text(json.dumps(earlier) + "\n")
    list(iso.scan(packed, client=client, output=output))
    assert [record.status for record in iso.load_scan(output)] == ["unsupported"]


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [("iso-8859-2", "piłka nożna,łyżwiarstwo,ściana"), ("euc-jp", "水泳,走る,自転車,野球")],
)
def test_a_guess_of_a_code_page_that_has_a_rival_is_refused(tmp_path, encoding, labels):
    (file := tmp_path / "a.csv").write_text("".join(f"a.mp4,{x}\n" for x in labels.split(",")), encoding)
    with pytest.raises(ValueError, match="encoding="):
        list(read_rows(file))
