"""Tars, zips and Parquet files as people and their programs make them, and with hostile headers."""

import gzip
import lzma
import os
import random
import struct
import tarfile
import threading
import tracemalloc
import zipfile
import zlib

import pytest

import isolated_decode as iso
from isolated_decode import sources
from isolated_decode.sources.archives import listings
from isolated_decode.sources.archives.tars import Tar
from isolated_decode.sources.remote.calls import check_wanted

from ..fuzz.targets import load
from ..support.archives import (
    END,
    altered,
    header,
    member,
    padded,
    sparse_members,
    table_of,
    zip_link,
    zip_of,
)
from ..support.videos import numbers
from .support import SOUND, ZEROED, statuses, tar_of, write_files

A, B = random.Random(0).randbytes(700), random.Random(1).randbytes(150_000)
LONG = "folder/" * 20 + "é.mp4"
STORAGE = sources.Storage({}, 60, 16 << 20)
HARD, SOFT = tarfile.LNKTYPE, tarfile.SYMTYPE


def content_of(source):
    with sources.to_source(source, STORAGE).open() as (descriptor, window):
        return os.pread(descriptor, window.size, window.offset)


def contents(path):
    """Return each member's bytes or the class of its error, and under None the archive's own fault."""
    found = {}
    try:
        with sources.opened_archive(STORAGE, str(path)) as archive:
            for name, *_ in sources.with_links_followed(archive.entries(), STORAGE.max_input):
                try:
                    found[name] = content_of(f"{path}::{name}")
                except iso.VideoError as error:
                    found[name] = type(error)
    except iso.VideoError as error:
        found[None] = type(error)
    return found


def saved(folder, name, content):
    return write_files(folder, {name: content}) / name


def signed_sum(block):
    return sum(byte - 256 * (byte > 127) for byte in block)


HOLED = b"".join(bytes(900) + A[:100] for _ in range(6)) + bytes(50)
TARS = {
    "v7": (altered(header("PK", 700, b"\0"), {257: bytes(8)}) + padded(A), {"PK": A}),
    "labelled": (altered(header("disk", 0, b"V"), {257: bytes(8)}) + member("a", A), {"a": A}),
    "signed checksum": (altered(header("é", 700), {}, signed_sum) + padded(A), {"é": A}),
    "binary size": (altered(header("a"), {124: b"\x80" + (700).to_bytes(11)}) + padded(A), {"a": A}),
    "pax size": (member("x", b"12 size=700\n", b"x") + header("a") + padded(A), {"a": A}),
    "global header": (member("g", b"13 comment=x\n", b"g") + member("a", A), {"a": A}),
    "folders": (header("d", 4096, b"5") + header("e/", 0, b"\0") + member("d/a", A, b"7"), {"d/a": A}),
    "joined": (tar_of(("a", A)) + member("b", B) + END + member("c", A), {"a": A, "b": B, "c": A}),
    "empty": (bytes(9216), {}),
    "repeated name": (
        member("a", A) + header("b", 0, HARD, "a") + member("./a", B), {"a": B, "./a": B, "b": A}
    ),
    "links": (
        header("d/ahead", 0, SOFT, f"../{LONG}") + member(f"./{LONG}", B) + header("hard", 0, HARD, LONG)
        + header("e", 0, SOFT, "d") + header("chain", 0, SOFT, "e/ahead") + header("f", 0, HARD, "chain"),
        dict.fromkeys(["d/ahead", f"./{LONG}", "hard", "chain", "f"], B) | {"e": iso.SourceNotFoundError},
    ),
    "links that lead nowhere": (
        member("a", A) + header("out", 0, SOFT, "../a") + header("root", 0, SOFT, "/a")
        + header("loop", 0, SOFT, "loop") + header("lost", 0, HARD, "b") + header("pipe", 0, b"6"),
        dict.fromkeys(["out", "root", "loop", "lost"], iso.SourceNotFoundError)
        | {"a": A, "pipe": iso.UnsupportedVideoError},
    ),
    **{f"long name {form}": (member(LONG, A, form=form), {LONG: A}) for form in range(3)},
    **{
        f"sparse {form}": (sparse + member("a", A), {"s": HOLED, "a": A})
        for form, sparse in sparse_members("s", HOLED, [(at, 100) for at in range(900, 6000, 1000)]).items()
    },
}  # fmt: skip
BROKEN_HEADERS = {
    "garbled": b"X" + member("b", B)[1:],
    "zeroed": bytes(len(member("b", B))),
    "negative size": header("b", -512),
    "vast size": header("b", 1 << 70),
    "vast name": header("b", 1 << 45, b"L"),
    "endless long names": header("b", 0, b"L") * 3000 + A[:512],
    "vast pax header": header("b", 1 << 45, b"x"),
    "empty pax record": member("b", b"0 a=b\n", b"x"),
    "sparse map of words": member("b", b"22 GNU.sparse.map=x,y\n", b"x") + header("b"),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", TARS)
def test_every_kind_of_tar_gives_what_unpacking_would(tmp_path, kind, pack):
    content, expected = TARS[kind]
    assert contents(saved(tmp_path, "a.tar", pack(content + END))) == expected


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", BROKEN_HEADERS)
def test_a_broken_header_costs_only_its_member(tmp_path, kind, pack):
    path = saved(tmp_path, "a.tar", pack(member("a", A) + BROKEN_HEADERS[kind] + member("c", B) + END))
    assert contents(path) == {"a": A, "c": B, None: iso.DamagedVideoError}
    with pytest.raises(iso.DamagedVideoError, match="members may be missing"):
        content_of(f"{path}::b")


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress])
def test_compressed_tars_that_were_joined(tmp_path, pack):
    joined = pack(tar_of(("a", B))) + bytes(8) + pack(tar_of(("b", A))) + bytes(100)
    assert contents(saved(tmp_path, "a.tgz", joined)) == {"a": B, "b": A}


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("method", [0, 8, 12, 14])
def test_every_method_of_zip_is_unpacked_and_checked(tmp_path, method, is_streamed):
    members = ("d/", b""), ("d/b", B), ("empty", b""), zip_link("link", "d/a"), ("d/a", A)
    content = bytearray(zip_of(*members, method=method, is_streamed=is_streamed, comment=b"PK, a comment"))
    expected = {"d/b": B, "empty": b"", "d/a": A, "link": A}
    assert contents(saved(tmp_path, "a.zip", content)) == expected
    content[5000] ^= 1
    assert contents(saved(tmp_path, "b.zip", content)) == expected | {"d/b": iso.DamagedVideoError}


def test_zip64(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 500)
    monkeypatch.setattr(zipfile.ZipFile, "_writecheck", lambda *_: None)
    assert b"PK\6\6" in (content := zip_of(("a", A), ("b", B)))
    assert contents(saved(tmp_path, "a.zip", content)) == {"a": A, "b": B}


def test_a_zips_names_in_each_encoding(tmp_path):
    with_field = zipfile.ZipInfo("??")
    with_field.extra = struct.pack("<HHBI", 0x7075, 11, 1, zlib.crc32(b"??")) + "视频".encode()
    content = zip_of(("flagged é", A), ("bare XXXX", A), ("DOS YYYY", A), (with_field, A))
    content = content.replace(b"XXXX", "éé".encode()).replace(b"YYYY", "üben".encode("cp437"))
    assert list(contents(saved(tmp_path, "a.zip", content))) == ["flagged é", "bare éé", "DOS üben", "视频"]


def test_a_broken_directory_keeps_the_members_before_it(tmp_path):
    before, _, after = zip_of(("a", A), ("b", A)).rpartition(b"PK\1\2")
    path = saved(tmp_path, "a.zip", before + b"junk" + after)
    assert contents(path) == {"a": A, None: iso.DamagedVideoError}


def test_a_bomb_takes_no_memory(tmp_path):
    size = 4 << 20
    stated = struct.pack("<I", size), struct.pack("<I", 1000)
    bombs = {
        f"{method}.zip": zip_of(("a", bytes(size)), method=method).replace(*stated) for method in (8, 12)
    }
    bombs["name.tgz"] = gzip.compress(member("x", b"n" * size, b"L") + END, 1)
    write_files(tmp_path, bombs)
    tracemalloc.start()
    try:
        for name in bombs:
            with pytest.raises(iso.DamagedVideoError):
                content_of(f"{tmp_path / name}::a")
        assert tracemalloc.get_traced_memory()[1] < size / 2
    finally:
        tracemalloc.stop()


def test_endless_members_and_vast_pages_meet_the_limit(tmp_path, monkeypatch):
    for module in ("members", "parquet"):
        monkeypatch.setattr(f"isolated_decode.sources.archives.{module}.LEAST_MEMORY", 0)
    monkeypatch.setattr(STORAGE, "max_input", 100_000)
    table = table_of(video=[b"a", bytes(200_000)], compression="zstd")
    write_files(tmp_path, {"a.tgz": gzip.compress(header("a") * 1000), "a.parquet": table})
    for name in ("a.tgz::a", "a.parquet::video[0]"):
        with pytest.raises(iso.LimitExceededError, match="max_input"):
            content_of(tmp_path / name)


def test_a_scan_reports_links_and_passes_over_the_attributes_of_macos(client, tmp_path):
    links = header("b.mp4", 0, HARD, "./a.mp4") + header("c.mp4", 0, SOFT, "/elsewhere.mp4")
    path = saved(tmp_path, "a.tar", member("./._a.mp4", A) + member("./a.mp4", SOUND) + links + END)
    records = list(iso.scan(path, client=client, depth="header"))
    assert statuses(records) == {"./a.mp4": "ok", "b.mp4": "ok", "c.mp4": "unreadable"}
    assert statuses(iso.scan(f"{path}::a.mp4", client=client, depth="header")) == {"./a.mp4": "ok"}
    (record,) = (record for record in records if record.member == "./a.mp4")
    for spelling in (f"{path}::a.mp4", iso.ByteRange(path, record.offset, record.size)):
        assert sources.placed(sources.Location.of(spelling)).key in sources.Location.of(record).keys
        assert numbers(client.read(spelling, [3]).data) == [3]


@pytest.fixture
def held_listings(monkeypatch):
    """A tar is listed only once the event is set. The list gains an event for each try, set at its end."""
    entries, may_go_on, tries = Tar.entries, threading.Event(), []

    def held(tar):
        tries.append(ended := threading.Event())
        try:
            while not may_go_on.wait(0.01):
                check_wanted()
            yield from entries(tar)
        finally:
            ended.set()

    monkeypatch.setattr(Tar, "entries", held)
    yield may_go_on, tries
    may_go_on.set()


def test_a_listing_ends_with_its_read_and_is_shared(client, tmp_path, held_listings):
    may_go_on, tries = held_listings
    name = f"{saved(tmp_path, 'a.tar', tar_of(('a.mp4', SOUND)))}::a.mp4"
    with pytest.raises(iso.SourceError, match="timeout") as caught:
        client.read(name, [0], timeout=0.2)
    assert caught.value.source == name
    assert tries[0].wait(10)
    futures = [client.submit(name, [frame]) for frame in range(4)]
    threading.Timer(0.1, may_go_on.set).start()
    assert [numbers(future.result().data) for future in futures] == [[0], [1], [2], [3]]
    assert numbers(client.read(name, [5]).data) == [5]
    assert len(tries) == 2


def test_a_listing_is_dropped_with_its_file_or_for_room(tmp_path, monkeypatch, held_listings):
    may_go_on, tries = held_listings
    may_go_on.set()
    path = saved(tmp_path, "a.tar", tar_of(("a", A), ("b", A[::-1])))
    other = saved(tmp_path, "b.tar", tar_of(("b", A[::-1]), ("a", A)))
    os.utime(other, ns=(0, path.stat().st_mtime_ns))
    monkeypatch.setattr(listings, "_MOST_BYTES_KEPT", 1)
    assert [content_of(f"{each}::a") for each in (path, other, other, path)] == [A] * 4
    assert len(tries) == 3
    other.rename(path)
    assert content_of(f"{path}::a") == A


def test_hugging_faces_columns(client, tmp_path):
    held, bad = ({"bytes": video, "path": "old name.mp4"} for video in (SOUND, ZEROED))
    named = {"bytes": None, "path": "a.mp4"}
    one = saved(tmp_path, "one.parquet", table_of(video=[held, bad, named, held], compression="zstd"))
    many = saved(tmp_path, "many.parquet", table_of(videos=[[bad, held], [], None, [named], [held]]))
    write_files(tmp_path, {"a.mp4": SOUND + bytes(8)})
    assert statuses(iso.scan(one, client=client)) == {0: "ok", 1: "damaged", "a.mp4": "ok", 3: "ok"}
    assert [content_of(f"{one}::video[{row}]") for row in (1, 2)] == [ZEROED, SOUND + bytes(8)]
    found = {sources.Location.of(record).name: record.status for record in iso.scan(many, client=client)}
    assert found.pop(str(tmp_path / "a.mp4")) == "ok"
    assert found == {f"{many}::videos{cell}": "ok" for cell in ("[0][1]", "[4][0]")} | {
        f"{many}::videos[0][0]": "damaged"
    }
    assert [content_of(f"{many}::videos{cell}") for cell in ("[0][0]", "[0][1]", "[4]")] == [
        ZEROED,
        SOUND,
        SOUND,
    ]
    assert statuses(iso.scan(f"{many}::videos[0][1]", client=client, depth="header")) == {0: "ok"}
    for absent in ("videos[0]", "videos[0][2]", "videos[1]", "videos[5]", "films[0]"):
        with pytest.raises(iso.SourceNotFoundError):
            content_of(f"{many}::{absent}")


@pytest.mark.parametrize("target", ["tars", "zips"])
def test_mutated_archives_give_only_typed_errors(target):
    (run, seeds), draws = load(target), random.Random(0)
    for seed in list(seeds()) * 30:
        data = bytearray(seed)
        for _ in range(draws.choice([1, 2, 8])):
            data[draws.randrange(len(data))] = draws.choice([0, 255, *b"0179", draws.randrange(256)])
        run(bytes(data))


def test_a_list_with_a_null_byte_is_not_taken_for_a_video(client, mixed):
    write_files(
        mixed, {"a.csv": b"path,label\na.mp4,running\0\n", "found.txt": bytes(mixed / "a.mp4") + b"\0"}
    )
    with pytest.raises(ValueError, match=r"a\.csv"):
        list(iso.scan(mixed / "a.csv", client=client))
    assert statuses(iso.scan(mixed / "found.txt", client=client, depth="header")) == {"a.mp4": "ok"}
