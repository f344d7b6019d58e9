import io
import pickle
import threading

import numpy as np
import pytest
import torch

import isolated_decode as iso
from isolated_decode.compat import decord
from isolated_decode.compat.decord import DECORDError, DECORDLimitReachedError, VideoReader

from ..corpus import FILES, PLAIN
from ..support.videos import numbers
from .videos import CUT, WITH_AUDIO, ZEROED, full_audio, raises_all


def shown(*frames):
    return numbers(frame.asnumpy() for frame in frames)


@pytest.fixture(scope="module")
def damaged(client):
    return np.flatnonzero(client.read(ZEROED, on_damage="mask").damaged).tolist()


def test_indexing_and_batches(plain_frames):
    reader = VideoReader(str(PLAIN), ctx=decord.cpu(0), num_threads=-1)
    assert (len(reader), reader.get_avg_fps(), reader.get_key_indices()) == (100, 25.0, [0, 24, 48, 72, 96])
    assert np.array_equal(reader[-1].asnumpy(), plain_frames[-1])
    assert np.array_equal(reader[9:2:-3].asnumpy(), plain_frames[9:2:-3])
    assert np.array_equal(reader.get_batch([5, 0.9, 5, -2]).asnumpy(), plain_frames[[5, 0, 5, -2]])
    assert numbers(reader.get_batch(torch.tensor([7, 3])).asnumpy()) == [7, 3]
    assert reader.get_batch([]).shape == (0, 128, 192, 3)
    assert shown(*reader) == list(range(100))
    for outside in (lambda: reader[100], lambda: reader[-101], lambda: reader.get_batch([0, 100])):
        with raises_all(IndexError, iso.FrameOutOfRangeError):
            outside()


def test_the_cursor():
    reader = VideoReader(PLAIN)
    assert shown(reader.next(), next(reader)) == [0, 1]
    reader.skip_frames(10)
    assert shown(reader.next(), reader[50], reader.next()) == [12, 50, 51]
    reader.get_batch([3, 9, 3])
    assert shown(reader.next()) == [10]
    reader.seek_accurate(99)
    assert shown(reader.next()) == [99]
    with pytest.raises(StopIteration):
        reader.next()
    with raises_all(AssertionError, iso.FrameOutOfRangeError):
        reader.seek(100)


@pytest.mark.parametrize(("origin", "target", "landing"), [(0, 1, 24), (0, 99, 96), (80, 30, 24), (7, 7, 7)])
def test_seek_lands_on_a_keyframe_and_does_not_shift_the_numbering(origin, target, landing):
    reader = VideoReader(PLAIN)
    reader.seek_accurate(origin)
    reader.seek(target)
    assert shown(reader.next(), reader[target]) == [landing, target]


def test_timestamps_count_from_the_first_frame():
    reader = VideoReader(FILES / "start_offset.mp4")
    spans, step = reader.get_frame_timestamp([0, -1]), 1 / reader.get_avg_fps()
    assert spans.dtype == np.float32
    assert np.allclose(spans, np.array([[0, 1], [len(reader) - 1, len(reader)]]) * step)
    assert reader.get_frame_timestamp(3).shape == (2,)


@pytest.mark.parametrize(
    ("size", "shape"),
    [({"width": 80}, (128, 80)), ({"height": 64}, (64, 192)), ({"width": 20, "height": 30}, (30, 20))],
)
def test_a_side_that_is_not_given_is_kept(size, shape):
    assert VideoReader(PLAIN, **size)[0].shape == (*shape, 3)


def test_a_file_object_is_read_from_where_it_stands_and_only_once():
    class ReadOnce:
        def __init__(self):
            self.parts = [WITH_AUDIO.read_bytes()]

        def read(self):
            return self.parts.pop()

    assert len(decord.AVReader(ReadOnce())) == 100
    with_prefix = io.BytesIO(b"prefix" + PLAIN.read_bytes())
    with_prefix.seek(6)
    assert shown(VideoReader(with_prefix)[5]) == [5]


def test_a_stream_is_not_read_past_the_limit_on_input():
    class Endless(io.RawIOBase):
        def readable(self):
            return True

        def read(self, size):
            return bytes(size)

    with iso.Client(1, limits=iso.Limits(max_input="1MB")) as small:
        iso.set_default_client(small)
        with raises_all(iso.LimitExceededError, DECORDError, match="max_input"):
            VideoReader(Endless())


def test_an_ndarray_gives_copies(plain_frames):
    frame = VideoReader(PLAIN)[0]
    frame.asnumpy()[:] = 0
    assert np.array_equal(frame, plain_frames[0])
    assert (frame.dtype, len(frame), repr(frame.ctx)) == ("uint8", plain_frames[0].size, "cpu(0)")
    assert torch.equal(torch.from_dlpack(frame.to_dlpack()), torch.from_numpy(plain_frames[0]))
    target = decord.nd.empty(frame.shape, "uint8")
    assert np.array_equal(frame.copyto(target), frame)
    with pytest.raises(ValueError, match="does not match"):
        target[:] = np.zeros(3)


def test_the_bridge_is_set_for_one_thread(plain_frames):
    reader, elsewhere = VideoReader(PLAIN), []
    with decord.bridge.use_torch():
        batch = reader[:2]
        assert isinstance(decord.bridge.bridge_in(batch), decord.nd.NDArray)
        thread = threading.Thread(target=lambda: elsewhere.append(reader[0]))
        thread.start()
        thread.join()
    assert torch.equal(batch, torch.from_numpy(plain_frames[:2]))
    assert type(elsewhere[0]) is type(reader[0]) is decord.nd.NDArray
    with pytest.raises(AssertionError, match="'native' and 'torch'"):
        decord.bridge.set_bridge("mxnet")


@pytest.mark.parametrize(
    ("name", "ours"), [("absent.mp4", iso.SourceNotFoundError), ("missing_moov.mp4", iso.InvalidVideoError)]
)
def test_failing_to_open(name, ours):
    with raises_all(ours, RuntimeError, DECORDError, match=name):
        VideoReader(FILES / name)


def test_damage_is_an_error_that_costs_no_other_frame(damaged):
    reader, failed = VideoReader(ZEROED), []
    for index in range(len(reader)):
        try:
            assert shown(reader.next()) == [index]
        except DECORDError as error:
            failed += error.indices
    assert failed == damaged != []


def test_fault_tol_counts_each_damaged_frame_that_was_asked_for_once(damaged):
    reader = VideoReader(ZEROED, fault_tol=2)
    assert shown(*(reader[index] for index in range(damaged[0] + 1)))[-1] == damaged[0] - 1
    reader.get_batch(damaged[:2] * 2)
    with raises_all(DECORDLimitReachedError, iso.DamagedVideoError) as caught:
        reader[damaged[2]]
    assert not isinstance(caught.value, DECORDError)
    assert shown(reader[0]) == [0]


def test_fault_tol_below_one_is_a_share(damaged):
    assert VideoReader(ZEROED, fault_tol=(len(damaged) + 0.5) / 100)[:].shape[0] == 100
    with pytest.raises(DECORDLimitReachedError):
        VideoReader(ZEROED, fault_tol=(len(damaged) - 0.5) / 100)[:]


def test_a_loop_over_a_cut_file_does_not_end_quietly():
    with raises_all(DECORDError, iso.DamagedVideoError):
        list(VideoReader(CUT))


def test_a_reader_pickles_with_its_cursor_and_without_frames():
    reader = VideoReader(PLAIN)
    assert shown(*(reader.next() for _ in range(20))) == list(range(20))
    pickled = pickle.dumps(reader)
    assert len(pickled) < 10_000
    assert shown(pickle.loads(pickled).next()) == [20]


def test_audio():
    samples, rate = full_audio(WITH_AUDIO)
    reader = decord.AudioReader(WITH_AUDIO, mono=False)
    assert (reader.shape, len(reader)) == (samples.shape, len(samples))
    assert reader.duration() == samples.shape[1] / rate
    assert np.array_equal(reader[:], samples)
    assert np.array_equal(reader[-5], samples[:, -5])
    assert np.array_equal(reader.get_batch([9, -1]), samples[:, [9, -1]])
    assert decord.AudioReader(WITH_AUDIO, sample_rate=rate // 2).shape == (1, samples.shape[1] // 2)
    with raises_all(DECORDError, iso.InvalidVideoError, match="no audio"):
        decord.AudioReader(PLAIN)


def test_padding_goes_back_to_time_zero():
    reader = decord.AudioReader(FILES / "cover_art.mp3")
    before = reader[:].asnumpy()
    count = reader.add_padding()
    assert count > 0
    assert np.array_equal(reader[:], np.pad(before, [(0, 0), (count, 0)]))


def test_each_frame_comes_with_its_own_samples():
    samples, rate = full_audio(WITH_AUDIO)
    reader = decord.AVReader(WITH_AUDIO, sample_rate=rate, mono=False)
    sounds, frames = reader[:30]
    joined = np.concatenate(sounds, axis=1)
    assert numbers(frames.asnumpy()) == list(range(30))
    assert joined.shape[1] == pytest.approx(1.001 * rate, abs=1.5)
    assert np.array_equal(joined, samples[:, : joined.shape[1]])
    assert np.array_equal(reader[7][0], sounds[7])
    assert reader._AVReader__video_reader._num_frame == 100
    assert reader._AVReader__audio_reader._num_samples_per_channel == samples.shape[1]


@pytest.mark.parametrize("shuffle", [0, 1, 2])
def test_video_loader(shuffle):
    loader = decord.VideoLoader([PLAIN, WITH_AUDIO], [decord.cpu()], (2, 128, 192, 3), 1, 17, shuffle)
    next(loader)
    loader.reset()
    batches = [(indices.asnumpy().tolist(), numbers(frames.asnumpy())) for frames, indices in loader]
    starts = [(video, start) for video in (0, 1) for start in range(0, 100, 20)]
    expected = [([[video, start], [video, start + 2]], [start, start + 2]) for video, start in starts]
    order = [lambda _: 0, lambda batch: batch[0][0][0], lambda batch: batch][shuffle]
    assert (len(loader), sorted(batches, key=order)) == (10, expected)
