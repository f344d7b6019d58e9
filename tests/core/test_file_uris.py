import os
import shutil

import pytest

import isolated_decode as iso

from ..corpus import FILES, PLAIN


@pytest.mark.parametrize("name", ["a b.mp4", "100% [é]#?.mp4", "a%20b.mp4", os.fsdecode(b"\xff.mp4")])
@pytest.mark.parametrize("host", ["", "localhost"])
def test_a_paths_uri_names_it(client, tmp_path, name, host):
    (folder := tmp_path / "my videos").mkdir()
    path = shutil.copy(PLAIN, folder / name)
    uri, folder_uri = (p.as_uri().replace("file://", f"file://{host}") for p in (path, folder))
    (listing := tmp_path / "list.txt").write_text(uri + "\n")
    assert client.probe(uri).num_frames == 100
    for given in (uri, folder_uri, f"{folder_uri}/*.mp4", listing):
        assert [(record.source, record.status) for record in iso.scan(given)] == [(str(path), "ok")]


def test_a_file_that_has_the_escaped_name_is_read(client, tmp_path):
    shutil.copy(PLAIN, tmp_path / "a%20b.mp4")
    shutil.copy(FILES / "html_error.mp4", tmp_path / "a b.mp4")
    assert client.probe(f"file://{tmp_path}/a%20b.mp4").num_frames == 100
    assert [record.status for record in iso.scan(f"file://{tmp_path}/a%20*.mp4")] == ["ok"]
