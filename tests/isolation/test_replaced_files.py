"""A file is replaced by another of the same size and modification time, as in a reproducible archive."""

import os
import pickle
import shutil

import pytest

import isolated_decode as iso
from isolated_decode.compat.torchcodec.decoders import VideoDecoder
from isolated_decode.sources import local

from ..corpus import FILES, PLAIN
from ..support.videos import numbers


@pytest.fixture
def twins(tmp_path):
    """A video of 100 frames, and one of 65."""
    files = tmp_path / "a.mp4", tmp_path / "b.mp4"
    for path, original in zip(files, (PLAIN, FILES / "editlist_trim.mp4"), strict=True):
        content = original.read_bytes()
        path.write_bytes((content + (100_000 - len(content)).to_bytes(4) + b"free").ljust(100_000, b"\0"))
        os.utime(path, ns=(10**18, 10**18))
    return files


@pytest.mark.parametrize("replace", [os.replace, shutil.copy2])
def test_an_old_reader_refuses_the_new_file_and_leaves_it_readable(twins, replace):
    path, other = twins
    with iso.Client(1) as client, client.open(path) as video:
        video[0]
        saved = pickle.dumps(video)
        replace(other, path)
        for stale in (video, pickle.loads(saved)):
            with pytest.raises(iso.SourceError, match="changed"):
                stale[30]
        assert len(client.read(path).data) == 65


def test_a_drop_in_refuses_a_file_that_is_written_over(twins):
    path, other = twins
    decoder = VideoDecoder(path)
    shutil.copy2(other, path)
    with pytest.raises(iso.SourceError, match="changed"):
        decoder[30]


def test_a_change_that_the_checksum_misses_does_not_poison_the_worker(twins, monkeypatch):
    monkeypatch.setattr(local, "_SAMPLE_BYTES", 0)
    path, other = twins
    with iso.Client(1) as client, client.open(path) as video:
        video[0]
        shutil.copy2(other, path)
        with pytest.raises(iso.SourceError, match="changed"):
            video[30]
        assert len(client.read(path).data) == 65


def test_a_reader_outlives_chmod_and_link_and_its_pickle_reads_a_copy(client, twins):
    path, other = twins
    with client.open(path) as video:
        path.chmod(0o400)
        os.link(path, path.with_name("link"))
        assert numbers(video[[30]]) == [30]
        saved = pickle.dumps(video)
    os.replace(shutil.copy2(path, other), path)
    assert numbers(pickle.loads(saved)[[31]]) == [31]
