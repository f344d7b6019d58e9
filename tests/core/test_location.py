"""One video has one key, however it is spelled, and one file one stamp."""

import os
import zlib

import pytest

import isolated_decode as iso
from isolated_decode.corpus.lists.labels import of_folder
from isolated_decode.sources import Location, Stamp, absolute


def test_every_spelling_of_a_file_has_one_key(tmp_path, monkeypatch):
    (path := tmp_path / "a b.mp4").write_bytes(b"video")
    monkeypatch.chdir(tmp_path)
    with path.open("rb") as file:
        spellings = [path, "a b.mp4", ".//a b.mp4", path.as_uri(), iso.Segment(path, 1), {"path": path}, file]
        assert {Location.of(spelling).key for spelling in spellings} == {Location(str(path)).key}
    assert Location.of(b"video") is None


@pytest.mark.parametrize(
    "part", ["a.tar::d::e.mp4", "a.parquet::video[3]", "a.parquet::videos[3][0]", "a::b.mp4"]
)
@pytest.mark.parametrize("folder", ["/data", "https://user:secret@host.invalid"])
def test_a_name_can_be_read_back_and_a_label_has_no_secret(folder, part):
    location = Location.named(name := f"{folder}/{part}")
    assert (location.name, location.is_inside) == (name, part != "a::b.mp4")
    assert "secret" not in f"{location.label} {location.key} {location!r}"


def test_members_of_one_name_differ_and_sort_in_their_order():
    first, second = (Location("/a.zip", "b.mp4", position=position) for position in (0, 4096))
    named = Location.named("/a.zip::./b.mp4")
    assert named.key != first.key < second.key
    assert [other.key in first.keys for other in (named, second)] == [True, False]


def test_dots_follow_a_symbolic_link(tmp_path):
    (tmp_path / "real/inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to("real/inner")
    assert absolute(f"{tmp_path}/link/../a.mp4") == f"{tmp_path}/real/a.mp4"
    assert absolute(f"{tmp_path}/link/./a.mp4") == f"{tmp_path}/link/a.mp4"


def test_a_checksum_notices_what_a_stamp_cannot(tmp_path):
    (path := tmp_path / "a.mp4").write_bytes(b"video")
    stamp, checksum = Stamp.of_path(path), Location.of(path).checksum()
    assert checksum == zlib.crc32(b"video")  # Scan files store it.
    path.write_bytes(bytes(5))
    os.utime(path, ns=(0, stamp.mtime_ns))
    assert Stamp.of_path(path).vouches_for(stamp)
    assert Location.of(path).checksum() != checksum


def test_class_folders_are_walked_in_order_and_through_links(tmp_path):
    for name in ("a/b/1.mp4", "a/a.mp4", "a/c.mp4", "a/.store/2.mp4", "a/._a.mp4"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/shown").symlink_to(".store")
    (tmp_path / "a/up").symlink_to("..")
    found = [os.path.relpath(path, tmp_path) for path in of_folder(str(tmp_path), None).sources]
    assert found == ["a/a.mp4", "a/b/1.mp4", "a/c.mp4", "a/shown/2.mp4"]
