import functools
import gzip
import http.server
import io
import os
import pickle
import shutil
import tarfile
import threading

import fsspec
import numpy as np
import pytest
import torch

import isolated_decode as iso

from ..corpus import FILES, PLAIN
from ..support.videos import numbers

DATA = PLAIN.read_bytes()


class Unseekable:
    def __init__(self, data):
        self.read = io.BytesIO(data).read


@pytest.mark.parametrize(
    "make",
    [
        lambda: str(PLAIN),
        lambda: f"file://{PLAIN}",
        lambda: DATA,
        lambda: bytearray(DATA),
        lambda: memoryview(DATA),
        lambda: np.frombuffer(DATA, np.uint8),
        lambda: np.repeat(np.frombuffer(DATA, np.uint8), 2)[::2],
        lambda: torch.frombuffer(bytearray(DATA), dtype=torch.uint8),
        lambda: io.BytesIO(DATA),
        lambda: Unseekable(DATA),
    ],
)
def test_every_kind_of_source(client, make):
    assert numbers(client.read(make(), [0, 99]).data) == [0, 99]


@pytest.mark.parametrize(
    "source", [None, 5, [1], np.zeros(4), np.zeros((2, 2), np.uint8), torch.zeros(4), io.StringIO("x")]
)
def test_a_wrong_kind_of_source_is_a_type_error(client, source):
    with pytest.raises(TypeError):
        client.probe(source)


def test_a_file_object_is_read_from_the_start_and_left_as_it_was(client):
    with PLAIN.open("rb") as file:
        file.seek(123)
        assert client.probe(file).num_frames == 100
        assert file.tell() == 123


def test_a_buffer_is_copied_before_the_call_returns(client):
    buffer = bytearray(DATA)
    future = client.submit(buffer, [9])
    buffer[:] = b""
    assert numbers(future.result().data) == [9]


def test_members_of_a_tar_are_read_in_place(client, tmp_path):
    path = tmp_path / "shard.tar"
    with tarfile.open(path, "w") as tar:
        for name in ("editlist_trim.mp4", "raw.h264", "starts_mid_gop.ts"):
            tar.add(FILES / name, name)
    with tarfile.open(path) as tar:
        ranges = [iso.ByteRange(path, member.offset_data, member.size) for member in tar]
    assert [client.probe(member).num_frames for member in ranges] == [65, 100, 76]
    with pytest.raises(iso.SourceError, match="past the end"):
        client.probe(iso.ByteRange(path, 512, 1 << 30))


def test_unreadable_paths_name_the_cause(client, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, error, cause in [
        ("absent", iso.SourceNotFoundError, "no such file"),
        ("", iso.SourceError, "folder"),
        ("pipe", iso.SourceError, "not a regular file"),
    ]:
        with pytest.raises(error, match=cause) as caught:
            client.read(tmp_path / name)
        assert caught.value.source == str(tmp_path / name)
        assert isinstance(client.submit(tmp_path / name).exception(), error)


def test_odd_names_are_read_and_stay_text_in_messages(client, tmp_path):
    path = tmp_path / os.fsdecode(b"concat:\xff\x1b[2J\n.mp4")
    path.write_bytes(DATA)
    with pytest.raises(iso.FrameOutOfRangeError) as caught:
        client.read(path, 100)
    assert str(caught.value).isprintable()
    assert caught.value.source == str(path)


def test_a_reader_keeps_its_file_across_chdir_and_notices_a_change(client, tmp_path, monkeypatch):
    path = shutil.copy(PLAIN, tmp_path / "clip.mp4")
    monkeypatch.chdir(tmp_path)
    video = client.open("clip.mp4")
    monkeypatch.chdir("/")
    assert numbers(video[[3]]) == [3]
    saved = pickle.dumps(video)
    assert len(saved) < 2000
    shutil.copy(FILES / "editlist_trim.mp4", path)
    for stale in (video, pickle.loads(saved)):
        with pytest.raises(iso.SourceError, match="changed"):
            stale[3]
    assert client.probe(path).num_frames == 65


def test_a_url_is_fetched_by_fsspec(client):
    fsspec.filesystem("memory").pipe("/clip.mp4", DATA)
    video = pickle.loads(pickle.dumps(client.open("memory://clip.mp4")))
    fsspec.filesystem("memory").rm("/clip.mp4")
    assert numbers(video[[3]]) == [3]
    with pytest.raises(iso.SourceNotFoundError):
        client.probe("memory://clip.mp4")


class Handler(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        return self.send_error(503) if "busy" in self.path else super().send_head()

    def log_message(self, *arguments):
        pass


def test_http_failures_are_source_errors_without_the_password(client):
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=FILES)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        host = f"127.0.0.1:{server.server_port}"
        try:
            assert numbers(client.read(f"http://{host}/{PLAIN.name}", [3]).data) == [3]
            with pytest.raises(iso.SourceNotFoundError):
                client.probe(f"http://{host}/absent.mp4")
            with pytest.raises(iso.SourceError, match="503") as caught:
                client.probe(f"http://me:hunter2@{host}/busy.mp4")
        finally:
            server.shutdown()
    assert not isinstance(caught.value, FileNotFoundError)
    assert "hunter2" not in str(caught.value)


def test_a_file_objects_own_failure_is_a_source_error(client):
    with pytest.raises(iso.SourceError, match="EOFError"):
        client.probe(gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(DATA)[:-100])))


def test_an_archive_that_fsspec_cannot_open_is_a_source_error(client, tmp_path):
    for protocol in ("zip", "tar"):
        with pytest.raises(iso.SourceError):
            client.probe(f"{protocol}://clip.mp4::{PLAIN}")
        with pytest.raises(iso.SourceNotFoundError):
            client.probe(f"{protocol}://clip.mp4::{tmp_path}/absent")
