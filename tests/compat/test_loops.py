"""Reading ahead saves round trips, and must change nothing else."""

import weakref

import numpy as np
import pytest

import isolated_decode as iso
from isolated_decode.compat import _read_ahead, decord, torchcodec, torchvision
from isolated_decode.compat._read_ahead import ReadAhead

from ..corpus import PLAIN
from ..support.faults import with_fault
from .videos import raises_all

LOOPS = {
    "decord": lambda source: iter(decord.VideoReader(source)),
    "torchcodec": lambda source: iter(torchcodec.decoders.VideoDecoder(source)),
    "torchvision": torchvision.io.VideoReader,
}


def reads_for(indices):
    reads, ahead = [], ReadAhead(1000, 1, 1000)

    def read(wanted):
        reads.append(wanted)
        return np.array(wanted).reshape(-1, 1)

    frames = [ahead.frame(index, read) for index in indices]
    assert [frame[0] for frame in frames] == list(indices)
    return reads


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_makes_few_requests(client, name):
    before = client.stats().requests
    assert len(list(LOOPS[name](PLAIN))) == 100
    assert client.stats().requests - before < 20


@pytest.mark.parametrize("stride", [1, 7])
def test_only_the_frames_of_a_steady_stride_are_read(stride):
    reads = reads_for(range(3, 1000, stride))
    assert [index for read in reads for index in read] == list(range(3, 1000, stride))
    assert max(map(len, reads)) == 32


@pytest.mark.parametrize("length", [8, 16, 32, 64, 200])
def test_a_loop_that_stops_early_wastes_little(length):
    assert sum(map(len, reads_for(range(50, 50 + length)))) <= 1.5 * length


def test_other_access_reads_nothing_extra():
    indices = [500, 3, 3, 3, 4, 90, 80, 70, 60]
    assert [list(read) for read in reads_for(indices)] == [[index] for index in indices]


def test_a_frame_shares_memory_with_no_other(plain_frames):
    decoder = torchcodec.decoders.VideoDecoder(PLAIN, dimension_order="NHWC")
    for index in range(20):
        decoder[index].zero_()
    assert np.array_equal(decoder[19], plain_frames[19])
    for index, frame in enumerate(decoder):
        assert np.array_equal(frame, plain_frames[index])
        frame.untyped_storage().fill_(0)


def test_kept_frames_hold_only_a_few_chunks_in_the_whole_process(monkeypatch):
    monkeypatch.setattr(_read_ahead, "_lent", weakref.WeakValueDictionary())
    chunks = []

    def read(wanted):
        chunk = np.zeros((len(wanted), 1))
        chunks.append(weakref.ref(chunk))
        return chunk

    def every_fiftieth():
        ahead = ReadAhead(500, 1, 1000)
        return [
            frame for index in range(500) if (frame := ahead.frame(index, read)).size and index % 50 == 49
        ]

    kept = [every_fiftieth() for _ in range(3)]
    assert sum(chunk() is not None for chunk in chunks) == 4
    del kept
    ahead = ReadAhead(500, 1, 1000)
    assert not any(ahead.frame(index, read).flags.owndata for index in range(500))


@pytest.mark.parametrize(
    ("name", "theirs"),
    [("decord", decord.DECORDError), ("torchcodec", RuntimeError), ("torchvision", RuntimeError)],
)
def test_a_crash_is_the_peers_error_too_and_the_next_video_is_read(faulty, name, theirs):
    iso.set_default_client(faulty())
    with raises_all(iso.WorkerCrashedError, theirs) as caught:
        next(LOOPS[name](with_fault("segfault")))
    assert (caught.value.signal, "about to fail" in caught.value.stderr) == (11, True)
    assert len(list(LOOPS[name](PLAIN))) == 100
