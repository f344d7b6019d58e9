import io
import pickle

import numpy as np
import pytest

import isolated_decode as iso
from isolated_decode.compat.decord import VideoReader

from ..corpus import FILES, MORE, PLAIN, VALID
from ..support import audio
from ..support.videos import numbers

CLICK = MORE / "click_aac.mp4"


@pytest.mark.parametrize(
    ("segment", "frames"),
    [
        (iso.Segment(PLAIN), range(100)),
        (iso.Segment(PLAIN, 1, 2), range(25, 50)),
        (iso.Segment(PLAIN, 0.95, 1.01), range(24, 26)),
        (iso.Segment(PLAIN, -5, 0.01), range(1)),
        (iso.Segment(PLAIN, 3.9, 1e30), range(98, 100)),
        (iso.Segment(PLAIN, np.float32(2.2), np.float32(2.44)), range(55, 61)),
        (iso.Segment(PLAIN.read_bytes(), 3), range(75, 100)),
        (iso.Segment(iso.Segment(PLAIN, 0.99, 2), 0.8, 5), range(45, 50)),
    ],
)
def test_a_segment_is_a_video_of_its_own(client, segment, frames):
    clip, count = client.read(segment), len(frames)
    assert (numbers(clip.data), clip.indices.tolist()) == (list(frames), list(range(count)))
    assert clip.timestamps == pytest.approx(np.arange(count) / 25)
    assert clip.info == client.probe(segment) == client.probe(segment, exact=False)
    assert [clip.info.num_frames, clip.info.duration, clip.info.fps] == pytest.approx([count, count / 25, 25])
    assert numbers(client.read(segment, iso.Uniform(2)).data) == [frames[0], frames[-1]]
    assert numbers(client.read(segment, [-1, 0]).data) == [frames[-1], frames[0]]
    with pytest.raises(iso.FrameOutOfRangeError):
        client.read(segment, count)


@pytest.mark.parametrize("name", VALID)
def test_a_segment_of_any_video_is_a_slice_of_it(client, name):
    with client.open(FILES / name, size=16) as whole:
        start, end = whole.info.duration / 3, whole.info.duration / 2
        expected = whole.read(iso.Between(start, end))
    clip = client.read(iso.Segment(FILES / name, start, end), size=16)
    assert np.array_equal(clip.data, expected.data)
    assert np.array_equal(clip.timestamps, expected.timestamps - expected.timestamps[0])


def test_a_segment_works_wherever_a_source_does(client):
    segment = iso.Segment(PLAIN, 0.8, 2.4)
    with client.open(segment) as opened:
        video = pickle.loads(pickle.dumps(opened))
        assert numbers(video) == list(range(20, 60))
        assert (video.keyframes.tolist(), video.timestamps.flags.writeable) == ([0, 4, 28], False)
        assert numbers(video.read(iso.AtTimes([0, 1])).data) == [20, 45]
    assert numbers(next(client.map([segment], lambda video: len(video) - 1)).data) == [59]
    assert numbers(client.read(iso.Segment(io.BytesIO(PLAIN.read_bytes()), 1), 0).data) == [25]
    assert numbers([VideoReader(segment)[3].asnumpy()]) == [23]


@pytest.mark.parametrize(("start", "end"), [(4, None), (1.01, 1.03), (2, 1), (-2, -1), (2, 2)])
def test_a_segment_without_a_frame_is_out_of_range(client, start, end):
    with pytest.raises(
        iso.FrameOutOfRangeError, match=rf"\.mp4\[{start}s:.*there is no frame from {start} s"
    ):
        client.read(iso.Segment(PLAIN, start, end))


def test_damage_is_numbered_from_the_segments_start_and_stand_ins_come_from_within(client):
    path = FILES / "zeroed_middle.mp4"
    whole = client.read(path, on_damage="mask")
    first, last = np.flatnonzero(whole.damaged)[[0, -1]]
    times = whole.timestamps
    assert not client.read(iso.Segment(path, 0, times[first])).damaged.any()
    segment = iso.Segment(path, times[first - 2], times[last])
    masked = client.read(segment, on_damage="mask")
    assert np.array_equal(masked.data, whole.data[first - 2 : last])
    assert np.array_equal(masked.damaged, whole.damaged[first - 2 : last])
    with pytest.raises(iso.DamagedVideoError) as caught:
        client.read(segment)
    assert caught.value.indices == np.flatnonzero(masked.damaged).tolist()
    assert numbers(client.read(segment, -1, on_damage="nearest").data) == [first - 1]


def test_a_cut_concerns_only_a_segment_that_reaches_it(client):
    path = FILES / "truncated.mkv"
    assert client.read(iso.Segment(path, 0, 0.5)).info.truncated is False
    with pytest.raises(iso.DamagedVideoError):
        client.read(iso.Segment(path, 0.5, 100))


def test_a_segments_audio_counts_from_its_first_frame(client):
    whole = client.read_audio(CLICK, start=0)
    with client.open(CLICK) as video:
        start, end = video.timestamps[[10, 30]]
    first, stop = round(start * whole.sample_rate), round(end * whole.sample_rate)
    segment = iso.Segment(CLICK, start - 0.01, end - 0.01)
    sound = client.read_audio(segment)
    assert np.array_equal(sound.data, whole.data[:, first:stop])
    assert sound.start == pytest.approx(0)
    later = client.read_audio(segment, start=0.25, end=100)
    assert np.array_equal(later.data, whole.data[:, first + whole.sample_rate // 4 : stop])
    assert later.start == pytest.approx(0.25)


def test_a_segment_of_sound_alone_goes_by_its_times(client):
    wav = audio.encoded("wav", seconds=4)
    whole = client.read_audio(wav).data
    assert np.array_equal(client.read_audio(iso.Segment(wav, 1, 2)).data, whole[:, 8000:16000])
    assert np.array_equal(client.read_audio(iso.Segment(wav, 3), start=0.5).data, whole[:, 28000:])
    assert np.array_equal(
        client.read_audio(iso.Segment(iso.Segment(wav, 1, 3), 1, 9)).data, whole[:, 16000:24000]
    )
