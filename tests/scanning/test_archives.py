import os
import shutil

import pyarrow
import pyarrow.parquet
import pytest

import isolated_decode as iso

from .support import (
    CUT,
    ERROR_PAGE,
    MIXED,
    MIXED_STATUSES,
    SOUND,
    ZEROED,
    lines_of,
    sources,
    statuses,
    tar_of,
    write_files,
)  # fmt: skip

THREE = tar_of(*((f"{number}.mp4", SOUND) for number in range(3)))
SECOND_HEADER = THREE.index(b"1.mp4")


def write_table(path, row_group_size=2, **columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), path, row_group_size=row_group_size)
    return path


def test_tar_members_are_read_in_place(client, tmp_path):
    awkward = "long/" * 40 + os.fsdecode(b"\xff.MKV")
    write_files(tmp_path, {"0.tar": tar_of(*MIXED.items(), ("a.json", b"{}"), (awkward, CUT))})
    records = list(iso.scan(tmp_path, client=client))
    assert statuses(records) == MIXED_STATUSES | {awkward: "damaged"}
    (sound,) = (record for record in records if record.status == "ok")
    assert (sound.size, sound.archive_size) == (len(SOUND), (tmp_path / "0.tar").stat().st_size)
    assert client.probe(iso.ByteRange(sound.source, sound.offset, sound.size)) == sound.info


def test_a_name_that_is_twice_in_a_tar_is_two_videos(client, tmp_path, output):
    write_files(tmp_path, {"0.tar": tar_of(("a.mp4", ZEROED), ("a.mp4", SOUND))})
    list(iso.scan(tmp_path, client=client, output=output))
    assert [record.status for record in iso.load_scan(output)] == ["damaged", "ok"]


@pytest.mark.parametrize(
    ("content", "more"),
    [
        pytest.param(THREE[: SECOND_HEADER + 5000], {"1.mp4": "damaged"}, id="cut in a member"),
        pytest.param(THREE[: SECOND_HEADER + 100], {}, id="cut in a header"),
        pytest.param(THREE[:SECOND_HEADER], {}, id="cut between members"),
        pytest.param(
            THREE[:SECOND_HEADER] + bytes(512) + THREE[SECOND_HEADER + 512 :],
            {"2.mp4": "ok"},
            id="zeroed header",
        ),
        pytest.param(THREE.replace(b"1.mp4", b"X.mp4"), {"2.mp4": "ok"}, id="garbled header"),
    ],
)
def test_a_broken_tar_never_passes_in_silence(client, tmp_path, content, more):
    found = statuses(iso.scan(write_files(tmp_path, {"x.tar": content}), client=client, depth="header"))
    assert found == {"0.mp4": "ok", "x.tar": "damaged", **more}


def test_an_error_page_in_place_of_a_tar(client, tmp_path):
    (record,) = iso.scan(write_files(tmp_path, {"0.tar": ERROR_PAGE}), client=client)
    assert (record.status, record.member) == ("invalid", None)


def test_a_tar_that_is_downloaded_again_leaves_no_old_record(client, tmp_path, output):
    for content in (THREE[: SECOND_HEADER + 5000], tar_of(("1.mp4", SOUND))):
        list(iso.scan(write_files(tmp_path, {"x.tar": content}), client=client, output=output))
    assert statuses(iso.load_scan(output)) == {"1.mp4": "ok"}


@pytest.mark.parametrize("column", ["video", "video.bytes"])
def test_a_parquet_column_of_bytes(client, tmp_path, output, column):
    cells = [*MIXED.values(), None, SOUND]
    if column == "video.bytes":  # As Hugging Face writes it.
        cells = [cell and {"bytes": cell, "path": "x.mp4"} for cell in cells]
    table = write_table(tmp_path / "t.parquet", video=cells, caption=list("abcde"), poster=[b""] * 5)
    found = statuses(iso.scan(table, client=client, output=output))
    assert found == {0: "ok", 1: "damaged", 2: "invalid", 3: "invalid", 4: "ok"}
    line = lines_of(output)[1]
    assert (line["source"], line["column"], line["row"], line["size"]) == (str(table), column, 1, len(ZEROED))


def test_a_resumed_parquet_scan_loads_the_right_rows(client, tmp_path, output):
    table = write_table(tmp_path / "t.parquet", 8, video=[SOUND + bytes(row) for row in range(12)])
    list(iso.scan(table, client=client, depth="header", output=output))
    output.write_bytes(b"".join(output.read_bytes().splitlines(keepends=True)[::2]))
    before = client.stats().requests
    records = list(iso.scan(table, client=client, depth="header", output=output))
    assert sorted((record.row, record.size - len(SOUND)) for record in records) == [(n, n) for n in range(12)]
    assert client.stats().requests - before == 6


def test_shards_share_out_a_parquet_file_and_keep_each_others_records(client, tmp_path, output):
    table = write_table(tmp_path / "t.parquet", 1, video=[SOUND] * 24)
    shards = [
        list(iso.scan(table, client=client, depth="header", shard=(n, 2), output=output)) for n in (0, 1)
    ]
    assert all(shards)
    assert sorted(record.row for shard in shards for record in shard) == list(range(24))
    assert len(iso.load_scan(output)) == 24


def test_a_parquet_column_of_paths(client, mixed):
    table = write_table(mixed / "t.parquet", caption=list("abcd"), file_name=[*MIXED, None])
    assert statuses(iso.scan(table, client=client)) == MIXED_STATUSES


def test_an_unclear_parquet_file_names_its_columns(client, mixed):
    table = write_table(mixed / "t.parquet", left=["a.mp4"], right=["b.mp4"])
    with pytest.raises(ValueError, match=r"unclear which column.*'left', 'right'"):
        sources(client, table)
    with pytest.raises(ValueError, match="no column 'middle'"):
        sources(client, table, column="middle")
    assert sources(client, table, column="right") == [str(mixed / "b.mp4")]


def test_a_broken_parquet_file_is_recorded_and_the_scan_goes_on(client, tmp_path):
    whole = write_table(tmp_path / "whole.parquet", 1, video=[SOUND, SOUND]).read_bytes()
    write_files(tmp_path, {"cut.parquet": whole[:-100], "whole.parquet": b"PAR1" + bytes(40) + whole[44:]})
    found = statuses(iso.scan(tmp_path, client=client, column="video"))
    assert found == {"cut.parquet": "unreadable", 0: "unreadable", 1: "ok"}


def test_a_list_can_name_parquet_files(client, tmp_path):
    write_table(tmp_path / "0.parquet", video=[SOUND, b""])
    (tmp_path / "shards.txt").write_text("0.parquet\n")
    assert statuses(iso.scan(tmp_path / "shards.txt", client=client)) == {0: "ok", 1: "invalid"}


def test_a_parquet_file_that_leads_back_to_itself_is_read_once(client, mixed):
    write_table(mixed / "0.parquet", file=[".", "0.parquet"])
    assert statuses(iso.scan(mixed, client=client, column="file")) == MIXED_STATUSES


def test_a_zips_members_can_be_named_but_not_searched_for(client, mixed, tmp_path):
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "videos")
    (record,) = iso.scan(f"zip://videos/b.mp4::{archive}", client=client)
    assert record.status == "damaged"
    for inside in ("videos", "videos/*.mp4"):
        with pytest.raises(ValueError, match="inside an archive"):
            list(iso.scan(f"zip://{inside}::{archive}", client=client))
