"""An archive or a table is parsed in the caller's process, so it may cost neither endless time nor memory."""

import bz2
import gzip
import os
import tarfile
from unittest import mock

import pyarrow
import pyarrow.parquet
import pytest

import isolated_decode as iso

from .support import SOUND, tar_of, write_files


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    """Its one member is 64 GiB of zeros."""
    header = tarfile.TarInfo("a.mp4")
    header.size = 1 << 36
    path = tmp_path_factory.mktemp("endless") / "a.tar.bz2"
    path.write_bytes(bz2.compress(header.tobuf()) + bz2.compress(bytes(1 << 22)) * (1 << 14))
    return path


def test_a_scan_gives_up_on_a_listing_that_gets_no_further(endless):
    with iso.Client(1, limits=iso.Limits(timeout=0.1)) as hasty:
        *_, record = sorted(iso.scan(endless, client=hasty), key=lambda record: record.member is None)
    assert (record.member, record.status, record.blame) == (None, "unreadable", "storage")
    assert "`timeout`" in record.error


def test_a_listing_that_outlasts_the_timeout_names_the_ways_out(endless):
    advice = r"still being listed.*Limits\(timeout=.*records"
    with iso.Client(1, limits=iso.Limits(timeout=0.2)) as hasty, pytest.raises(iso.SourceError, match=advice):
        hasty.probe(f"{endless}::a.mp4")


def repeating(value, count):
    return pyarrow.DictionaryArray.from_arrays(pyarrow.array([0] * count, "int32"), [value])


def test_a_column_that_repeats_a_huge_text_is_refused(client, tmp_path):
    table = pyarrow.table({"path": repeating("a" * (1 << 20), 4096)})
    pyarrow.parquet.write_table(
        table, tmp_path / "a.parquet", store_schema=False, dictionary_pagesize_limit=1 << 23
    )
    with pytest.raises(ValueError, match="which is no path"):
        list(iso.scan(tmp_path / "a.parquet", client=client))


def test_a_cell_that_repeats_a_huge_video_is_refused(client, tmp_path):
    cell = pyarrow.ListArray.from_arrays([0, 1 << 15], repeating(bytes(1 << 19), 1 << 15))
    pyarrow.parquet.write_table(pyarrow.table({"videos": cell}), tmp_path / "a.parquet", store_schema=False)
    (record,) = iso.scan(tmp_path / "a.parquet", client=client)
    assert (record.status, record.blame) == ("limit_exceeded", "machine")


def test_a_lack_of_memory_in_unpacking_is_not_held_against_an_archive(client, endless, monkeypatch):
    hungry = mock.Mock(eof=False, unconsumed_tail=b"", **{"decompress.side_effect": MemoryError})
    monkeypatch.setattr(bz2, "BZ2Decompressor", lambda: hungry)
    assert [record.blame for record in iso.scan(endless, client=client)] == ["machine"]


def test_a_cell_may_name_a_member_but_nothing_waits_for_a_pipe(client, tmp_path):
    tar = tar_of(("a.mp4", SOUND))
    write_files(tmp_path, {"a.tar": tar, "a.tgz": gzip.compress(tar)})
    os.mkfifo(tmp_path / "pipe.tar")
    paths = ["a.tar::a.mp4", "a.tgz::a.mp4", "pipe.tar", "pipe.tar::a.mp4"]
    table = pyarrow.table({"video": [{"bytes": b"", "path": ""}] + [{"path": path} for path in paths]})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    cells = [f"{tmp_path}/a.parquet::video[{row}]" for row in range(1, 5)]
    records = sorted(iso.scan(cells, client=client), key=lambda record: record.row)
    assert [record.error for record in records] == [None] * 2 + ["it is not a regular file"] * 2
    assert client.probe(cells[0]) == client.probe(cells[1]) == records[0].info
