"""An index that is costly to build is built once. The test worker counts the packets that it decodes."""

import logging
import os
import pickle
import shutil

import numpy as np
import psutil
import pytest

import isolated_decode as iso
from isolated_decode.reading import index_cache
from isolated_decode.reading.exchange import Exchange
from isolated_decode.supervisor import launch

from ..corpus import FILES, MORE, PLAIN
from ..support import faults
from ..support.videos import full_decode

MEASURED, OTHER = FILES / "starts_mid_gop.ts", MORE / "open_gop_joined_late.ts"
FRAMES = 76


@pytest.fixture(autouse=True)
def counting(monkeypatch):
    monkeypatch.setattr(launch, "SERVER_MODULE", faults.MODULE)


@pytest.fixture(scope="module")
def last_frame():
    return full_decode(MEASURED)[-1]


@pytest.fixture
def is_built(last_frame):
    """Reads the last frame with a new client, and says whether that cost a full decode."""

    def read(source=MEASURED, **settings):
        with iso.Client(1, threads=1, **settings) as client:
            assert np.array_equal(client.read(source, -1).data[0], last_frame)
            return faults.counts(client)["packets"] >= FRAMES

    return read


def entries(folder):
    return sorted(path for path in folder.rglob("*") if not path.is_dir())


@pytest.mark.parametrize("source", [MEASURED, MEASURED.read_bytes()], ids=["path", "bytes"])
@pytest.mark.one_in(2)
def test_a_second_client_builds_no_index(is_built, tmp_path, monkeypatch, source):
    assert is_built(source, index_cache=tmp_path / "new")
    [entry] = entries(tmp_path)
    written = entry.stat().st_ino
    monkeypatch.setenv("ISOLATED_DECODE_INDEX_CACHE", str(tmp_path / "new"))
    assert not is_built(source)
    assert entry.stat().st_ino == written


def test_a_scan_fills_the_cache(is_built, tmp_path):
    with iso.Client(1, index_cache=tmp_path) as client:
        assert [record.status for record in iso.scan(MEASURED, client=client)] == ["ok"]
    assert not is_built(index_cache=tmp_path)


@pytest.mark.slow
def test_a_torn_foreign_or_odd_entry_is_a_miss_and_is_replaced(is_built, tmp_path):
    with iso.Client(1, index_cache=tmp_path / "other") as client:
        client.probe(OTHER)
    assert is_built(index_cache=tmp_path / "ours")
    [foreign], [entry] = entries(tmp_path / "other"), entries(tmp_path / "ours")
    whole = entry.read_bytes()
    for spoil in (
        lambda: entry.write_bytes(whole[:-9]),
        lambda: shutil.copy(foreign, entry),
        lambda: (entry.unlink(), os.mkfifo(entry)),
    ):
        spoil()
        assert is_built(index_cache=tmp_path / "ours")
        assert entry.read_bytes() == whole


def test_a_file_that_is_written_again_with_its_old_size_and_time_is_a_miss(is_built, tmp_path):
    path = shutil.copy2(MEASURED, tmp_path)
    assert is_built(path, index_cache=tmp_path / "cache")
    shutil.copy2(MEASURED, path)
    assert is_built(path, index_cache=tmp_path / "cache")


def test_a_cached_index_is_held_to_the_limits(tmp_path):
    with iso.Client(1, index_cache=tmp_path) as client:
        client.probe(MEASURED)
    strict = iso.Client(1, index_cache=tmp_path, limits=iso.Limits(max_frames=50))
    with strict, pytest.raises(iso.LimitExceededError, match="max_frames"):
        strict.probe(MEASURED)


def test_a_folder_that_cannot_be_written_is_logged_once(tmp_path, caplog):
    (tmp_path / "file").touch()
    with iso.Client(1, index_cache=tmp_path / "file") as client, caplog.at_level(logging.WARNING):
        assert [client.probe(path).num_frames for path in (MEASURED, OTHER)] == [FRAMES, 35]
    assert ["cannot be written" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(("folder", "error"), [(3, TypeError), ("", ValueError), ("s3://b/c", ValueError)])
def test_a_bad_folder_is_refused(folder, error):
    with pytest.raises(error, match="index_cache must be the path of a folder"):
        iso.Client(index_cache=folder)


@pytest.mark.parametrize("source", [MEASURED, MEASURED.read_bytes()], ids=["path", "bytes"])
@pytest.mark.one_in(2)
def test_a_pickled_reader_brings_its_index(last_frame, source):
    with iso.Client(1, threads=1) as client, client.open(source) as video:
        pickled = pickle.dumps(video)
    copy = pickle.loads(pickled)
    with iso.Client() as successor:
        successor._core = copy._core
        assert np.array_equal(copy[-1], last_frame)
        assert faults.counts(successor)["packets"] < FRAMES


def test_the_index_of_half_a_file_is_not_kept_for_the_whole(tmp_path, monkeypatch):
    path, whole, answer = tmp_path / "growing.ts", MEASURED.read_bytes(), Exchange._saved_index
    path.write_bytes(whole[: 188 * 200])

    def finish_then_answer(*arguments):
        path.write_bytes(whole)
        return answer(*arguments)

    with iso.Client(1, index_cache=tmp_path / "cache") as client:
        with monkeypatch.context() as patch:
            patch.setattr(Exchange, "_saved_index", finish_then_answer)
            with pytest.raises(iso.SourceError, match="has changed"):
                client.probe(path)
        assert client.probe(path).num_frames == FRAMES


@pytest.mark.slow
def test_an_entry_that_no_worker_understands_is_a_miss(is_built, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        store = index_cache.store
        patch.setattr(index_cache, "store", lambda folder, name, index: store(folder, name, index[::-1]))
        assert is_built(index_cache=tmp_path)
    assert is_built(index_cache=tmp_path)
    assert not is_built(index_cache=tmp_path)


def test_an_open_reader_keeps_its_index_among_many_others(last_frame):
    with iso.Client(1, threads=1, limits=iso.Limits(memory="256MiB")) as client:
        first = client.open(MEASURED)
        first._video.saved_index.clear()  # So that only the worker's own copy can serve.
        others = [client.open(PLAIN.read_bytes()) for _ in range(40)]
        assert len({other[5].tobytes() for other in others}) == 1
        faults.counts(client)
        assert np.array_equal(first[-1], last_frame)
        assert faults.counts(client)["packets"] < FRAMES


def test_readers_that_are_dropped_unclosed_leave_nothing_in_the_worker():
    with iso.Client(1, threads=1) as client:

        def memory_after(count):
            for _ in range(count):
                client.open(PLAIN)[5]
            return psutil.Process(client.stats().worker_pids[0]).memory_info().rss

        before = memory_after(5)
        assert memory_after(60) - before < 8 << 20
