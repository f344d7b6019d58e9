"""Reading ahead saves round trips, and must change nothing else."""

import types

import numpy as np
import pytest

import isolated_decode as iso
from isolated_decode.compat import decord, torchcodec, torchvision
from isolated_decode.reader import ReadAhead

from ..corpus import FILES, PLAIN
from ..support.faults import with_fault
from .videos import raises_all

LOOPS = {
    "decord": lambda source: iter(decord.VideoReader(source)),
    "torchcodec": lambda source: iter(torchcodec.decoders.VideoDecoder(source)),
    "torchvision": torchvision.io.VideoReader,
}


def reads_for(indices):
    def read(wanted):
        reads.append(frames := range(1000)[wanted])
        return types.SimpleNamespace(data=frames, damaged=np.zeros(len(frames), bool))

    reads, ahead = [], ReadAhead(read, 1, 1000)
    assert [ahead.frame(index)[0] for index in indices] == list(indices)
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


@pytest.mark.parametrize("layout", ["THWC", "TCHW", "CTHW"])
def test_a_kept_frame_holds_no_memory_but_its_own(client, layout):
    with client.open(PLAIN, layout=layout) as video:
        frames = list(video)
    assert len(frames) == 100
    assert all(frame.base is None and frame.flags.c_contiguous for frame in frames)


def test_a_drop_ins_kept_frame_holds_no_memory_but_its_own():
    frames = [frame.asnumpy() for frame in decord.VideoReader(PLAIN)]
    assert {(frame if frame.base is None else frame.base).nbytes for frame in frames} == {128 * 192 * 3}


@pytest.mark.parametrize(
    ("name", "theirs"),
    [("decord", decord.DECORDError), ("torchcodec", RuntimeError), ("torchvision", RuntimeError)],
)
@pytest.mark.one_in(3)
def test_a_crash_is_the_peers_error_too_and_the_next_video_is_read(faulty, name, theirs):
    iso.set_default_client(faulty())
    with raises_all(iso.WorkerCrashedError, theirs) as caught:
        next(LOOPS[name](with_fault("segfault")))
    assert (caught.value.signal, "about to fail" in caught.value.stderr) == (11, True)
    assert len(list(LOOPS[name](PLAIN))) == 100


def test_iteration_raises_a_crash_at_once(faulty):
    client = faulty()
    with pytest.raises(iso.WorkerCrashedError):
        next(iter(client.open(with_fault("segfault"))))
    assert client.stats().crashes == 1


def test_iteration_gives_the_frames_before_damage_and_names_all_that_it_read_ahead(client):
    path, frames = FILES / "zeroed_middle.mp4", []
    damaged = np.flatnonzero(client.read(path, on_damage="mask").damaged).tolist()
    with pytest.raises(iso.DamagedVideoError) as caught:
        frames.extend(client.open(path))
    assert len(frames) == damaged[0]
    assert caught.value.indices == [frame for frame in damaged if frame // 32 == damaged[0] // 32]
