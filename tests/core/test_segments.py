import io
import pickle

import av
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
        (iso.Segment(PLAIN, frames=slice(30, 41)), range(30, 41)),
        (iso.Segment(PLAIN, frames=slice(-3, 10**30)), range(97, 100)),
        (iso.Segment(iso.Segment(PLAIN, 1), frames=slice(np.int8(2))), range(25, 27)),
        (iso.Segment(iso.Segment(PLAIN, frames=range(10, 60)), 1, 9), range(35, 60)),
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


@pytest.mark.parametrize("name", [*VALID, "zeroed_middle.mp4", "truncated.mkv", "truncated_faststart.mp4"])
@pytest.mark.one_in(2)
def test_a_segment_has_the_frames_flags_and_keyframes_of_the_whole(client, name):
    with client.open(FILES / name, size=16, on_damage="mask") as whole:
        first = len(whole) // 3
        expected, keyframes = whole.read(slice(first, None)), whole.keyframes - first
    with client.open(iso.Segment(FILES / name, frames=slice(first, None)), size=16, on_damage="mask") as part:
        clip = part.read()
        assert part.keyframes.tolist() == [0, *keyframes[keyframes > 0]]
    assert np.array_equal(clip.damaged, expected.damaged)
    assert np.array_equal(clip.data[~clip.damaged], expected.data[~clip.damaged])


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


def test_a_segment_by_frames_is_a_plain_value_and_is_checked(client):
    segment = iso.Segment(PLAIN, frames=slice(200, 300))
    assert {segment, pickle.loads(pickle.dumps(segment))} == {iso.Segment(PLAIN, frames=range(200, 300))}
    with pytest.raises(iso.FrameOutOfRangeError, match=r"\.mp4\[200:300\]: .* the video has 100"):
        client.read(segment)
    for wrong in {"frames": slice(0, 9, 2)}, {"frames": slice(9), "end": 1}:
        with pytest.raises(ValueError, match="frames"):
            iso.Segment(PLAIN, **wrong)
    for frames in [1, 2], slice(0.5, 2):
        with pytest.raises(TypeError, match="must be"):
            iso.Segment(PLAIN, frames=frames)


def recording(path, frames, *, seconds_of_sound=0, **options):
    """Write these frames at 30 fps. Each is as bright as its number, and each sample as its time."""
    with av.open(str(path), "w", options=options) as file:
        video = file.add_stream("libx264", 30, width=16, height=16, options={"g": "30", "bf": "0", "qp": "0"})
        if seconds_of_sound:
            sound = file.add_stream("pcm_f32le", 8000, layout="mono")
            ramp = np.arange(8000 * seconds_of_sound, dtype=np.float32)[None] / 80_000
            samples = av.AudioFrame.from_ndarray(ramp, "flt", "mono")
            samples.pts, samples.sample_rate = 0, 8000
            file.mux(sound.encode(samples))
        for number in frames:
            frame = av.VideoFrame.from_ndarray(np.full((16, 16, 3), number, np.uint8))
            frame.pts = number
            file.mux(video.encode(frame))
        file.mux(video.encode())
    return path


@pytest.fixture(scope="module")
def screen(tmp_path_factory):
    """The picture moves from 0 to 0.5 s and from 4 to 4.5 s. The sound lasts 8 s."""
    return recording(
        tmp_path_factory.mktemp("screen") / "a.mov", [*range(15), *range(120, 135)], seconds_of_sound=8
    )


@pytest.mark.parametrize(
    ("start", "end", "frames"),
    [(1, 3, [14]), (1, 4.1, [14, 15, 16, 17]), (0.4, 2, [12, 13, 14]), (4.4, 6, [27, 28, 29]), (6, 7, [29]),
     (7, None, [29])],
)  # fmt: skip
def test_a_segment_is_a_range_of_time_where_the_picture_stands_still(client, screen, start, end, frames):
    segment, seconds = iso.Segment(screen, start, end), (end or 8) - start
    clip = client.read(segment)
    assert np.array_equal(clip.data, client.read(screen, frames).data)
    assert (clip.info.start_time, clip.info.duration) == pytest.approx((start, seconds))
    expected = client.read(screen, iso.AtTimes(np.minimum(start + np.arange(0, seconds - 0.01, 0.1), 4.49)))
    assert np.array_equal(client.read(segment, iso.AtRate(10)).data, expected.data)
    sound = client.read_audio(screen, start=start, end=end).data
    assert np.array_equal(client.read_audio(segment).data, sound)
    assert np.array_equal(client.read(segment, audio=iso.WithAudio()).audio.data, sound)
    assert client.probe(iso.Segment(segment, 0.5, 0.8)).start_time == pytest.approx(start + 0.5)


def test_printed_times_bound_a_segment_at_their_own_frames(client, screen):
    for decimals in 3, 6:
        for first in range(1, 4):
            start, end = (round(frame / 30, decimals) for frame in (first, first + 7))
            info = client.probe(iso.Segment(screen, start, end))
            assert (info.start_time, info.num_frames) == (pytest.approx(first / 30), 7)


def test_a_segment_has_lost_frames_only_if_they_lay_within_it(client, tmp_path):
    data = recording(tmp_path / "a.mkv", range(180), cluster_time_limit="990").read_bytes()
    clusters = [at for at in range(len(data)) if data.startswith(b"\x1f\x43\xb6\x75", at)]
    holed = data[: clusters[2]] + bytes(clusters[3] - clusters[2]) + data[clusters[3] :]  # From 2 to 3 s.
    for source in holed, holed[: clusters[5] + 100]:
        for bounds in (1, 4), (1, 2.5), (2.3, 2.6), (2.95, 4):
            with pytest.raises(iso.DamagedVideoError):
                client.read(iso.Segment(source, *bounds))
        with pytest.raises(iso.DamagedVideoError):
            client.read(iso.Segment(source, frames=slice(50, 70)))
        for start in 0, 1, 3:
            assert len(client.read(iso.Segment(source, start, start + 1)).data) == 30
        assert len(client.read(iso.Segment(source, frames=slice(30, 60))).data) == 30
