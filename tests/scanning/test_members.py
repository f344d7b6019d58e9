"""Videos inside zips and compressed tars, and reading any video by what a scan calls it."""

import asyncio
import bz2
import gzip
import io
import json
import lzma
import pickle
import zipfile

import pyarrow
import pyarrow.parquet
import pytest

import isolated_decode as iso
from isolated_decode.corpus.records import label_of
from isolated_decode.torch import ClipDataset

from ..support.archives import zip_of
from ..support.servers import web_server
from ..support.slow import slow
from ..support.videos import numbers
from .support import MIXED, MIXED_STATUSES, SOUND, ZEROED, lines_of, statuses, tar_of, write_files


def parquet_of(*members):
    cells = [{"bytes": content, "path": name} for name, content in members]
    pyarrow.parquet.write_table(pyarrow.table({"video": cells}), file := io.BytesIO(), row_group_size=2)
    return file.getvalue()


PACKERS = {
    "a.tar": tar_of,
    "a.tar.gz": lambda *members: gzip.compress(tar_of(*members), 1),
    "a.TGZ": lambda *members: gzip.compress(tar_of(*members), 1),
    "a.tar.bz2": lambda *members: bz2.compress(tar_of(*members)),
    "a.tar.xz": lambda *members: lzma.compress(tar_of(*members), preset=0),
    "compressed.tar": lambda *members: gzip.compress(tar_of(*members), 1),
    "a.zip": zip_of,
    "stored.zip": lambda *members: zip_of(*members, method=zipfile.ZIP_STORED),
}


@pytest.mark.parametrize("name", PACKERS)
def test_members_are_scanned_and_reused(client, tmp_path, output, name):
    folder = write_files(tmp_path / "in", {name: PACKERS[name](*MIXED.items(), ("notes.txt", b"text"))})
    assert statuses(iso.scan(folder, client=client, output=output)) == MIXED_STATUSES
    before = output.read_bytes()
    assert statuses(iso.scan(folder / name, client=client, output=output)) == MIXED_STATUSES
    assert output.read_bytes() == before


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.zip", "a.parquet"])
@pytest.mark.parametrize("is_remote", [slow(False), True])
@pytest.mark.one_in(4)
def test_every_name_and_every_record_can_be_read(client, tmp_path, output, name, is_remote):
    content = (PACKERS | {"a.parquet": parquet_of})[name](
        ("x::bad.mp4", ZEROED), ("d/b, c.mp4", SOUND), ("e.mp4", SOUND)
    )
    write_files(tmp_path, {name: content})
    with web_server({name: content}) as web:
        list(iso.scan(f"{web.url if is_remote else tmp_path}/{name}", client=client, output=output))
        bad, *good = records = iso.load_scan(output)
        names = list(map(label_of, records))
        for source in (*good, *names[1:]):
            assert numbers(client.read(source, [50]).data) == [50]
        assert numbers(asyncio.run(client.aread(iso.Segment(names[1], 1), 0)).data) == [25]
        assert numbers(pickle.loads(pickle.dumps(client.open(names[2])))[[5]]) == [5]
        with pytest.raises(iso.DamagedVideoError) as caught:
            client.read(bad)
        assert name in caught.value.source
        assert [(label_of(again), again.status) for again in iso.scan(names[0], client=client)] == [
            (names[0], "damaged")
        ]
        (listed := tmp_path / "names.txt").write_text("\n".join(names))
        assert sorted(map(label_of, iso.scan(listed, client=client))) == sorted(names)
        clips = ClipDataset.from_list(listed, [4], client=client, scan=output)
        assert [numbers(sample["video"]) for sample in clips] == [[4], [4]]
        absent = names[2].replace("e.mp4", "f.mp4").replace("[2]", "[3]")
        with pytest.raises(iso.SourceNotFoundError):
            client.probe(absent)
        assert [record.status for record in iso.scan(absent, client=client)] == ["unreadable"]


def test_a_file_that_really_has_the_name_wins(client, tmp_path):
    write_files(tmp_path, {"a.tar": tar_of(("b.mp4", b"not a video")), "a.tar::b.mp4": SOUND})
    assert client.probe(f"{tmp_path}/a.tar::b.mp4").num_frames == 100
    assert statuses(iso.scan(f"{tmp_path}/a.tar::b.mp4", client=client)) == {"a.tar::b.mp4": "ok"}


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.zip"])
def test_a_record_knows_its_member_from_a_namesake_and_finds_it_after_a_change(
    client, tmp_path, output, name
):
    write_files(tmp_path, {name: PACKERS[name](("v.mp4", SOUND), ("v.mp4", b"not a video"))})
    list(iso.scan(tmp_path / name, client=client, output=output))
    first, _ = iso.load_scan(output)
    assert client.probe(first).num_frames == 100
    write_files(tmp_path, {name: PACKERS[name](("new.mp4", ZEROED), ("v.mp4", SOUND))})
    assert numbers(client.read(first, [50]).data) == [50]


def test_hugging_faces_dicts_are_sources(client, tmp_path):
    path = str(write_files(tmp_path, MIXED) / "a.mp4")
    for source in ({"bytes": SOUND, "path": "only-a-name.mp4"}, {"bytes": None, "path": path}):
        assert numbers(client.read(source, [2]).data) == [2]
    with pytest.raises(TypeError, match="bytes"):
        client.read({"bytes": None, "path": None})


def test_what_cannot_be_looked_into_is_not_called_a_bad_video(client, tmp_path):
    encrypted = bytearray(zip_of(("locked.mp4", SOUND)))
    encrypted[encrypted.rindex(b"PK\1\2") + 8] |= 1
    files = {
        "a.7z": b"7z\xbc\xaf\x27\x1c" + bytes(600),
        "a.rar": b"Rar!\x1a\x07\1\0" + bytes(600),
        "a.tar.zst": b"\x28\xb5\x2f\xfd" + bytes(600),
        "a.mp4.gz": gzip.compress(SOUND),
        "locked.zip": bytes(encrypted),
        "cut.zip": zip_of(("a.mp4", SOUND))[:-200],
    }
    found = statuses(iso.scan([write_files(tmp_path, files) / name for name in files], client=client))
    assert found.pop("cut.zip") == "unreadable"
    assert found == dict.fromkeys(["a.7z", "a.rar", "a.tar.zst", "a.mp4.gz", "locked.mp4"], "unsupported")


def test_nor_is_an_archive_that_is_named_like_a_video(client, tmp_path):
    tar = tar_of(("a.mp4", SOUND))
    packed = {f"{kind.__name__}.mp4": kind.compress(tar) for kind in (gzip, bz2, lzma)}
    assert statuses(iso.scan(write_files(tmp_path, packed), client=client)) == dict.fromkeys(
        packed, "unsupported"
    )


def test_a_broken_archive_keeps_its_good_members(client, tmp_path):
    members = ("a.mp4", SOUND), ("b.mp4", ZEROED[::-1])
    packed, zipped = PACKERS["a.tar.gz"](*members), bytearray(PACKERS["stored.zip"](*members))
    zipped[-2000] ^= 1
    write_files(tmp_path, {"cut.tar.gz": packed[:-5000], "a.zip": bytes(zipped)})
    expected = {"a.mp4": "ok", "b.mp4": "damaged"}
    assert statuses(iso.scan(tmp_path / "cut.tar.gz", client=client)) == expected | {"cut.tar.gz": "damaged"}
    assert statuses(iso.scan(tmp_path / "a.zip", client=client)) == expected
    assert client.probe(f"{tmp_path}/cut.tar.gz::a.mp4").num_frames == 100


def test_the_first_releases_verdict_on_a_compressed_tar_is_dropped(client, tmp_path, output):
    path = write_files(tmp_path, {"a.tar.gz": PACKERS["a.tar.gz"](("a.mp4", SOUND))}) / "a.tar.gz"
    old = {"format": 1, "source": str(path), "status": "invalid", "depth": "decode", "error": "not a video"}
    output.write_text(
        json.dumps(old | {"size": path.stat().st_size, "mtime_ns": path.stat().st_mtime_ns}) + "\n"
    )
    list(iso.scan(path, client=client, output=output))
    assert [(line["member"], line["status"]) for line in lines_of(output)] == [("a.mp4", "ok")]
