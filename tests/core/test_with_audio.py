import av
import numpy as np
import pytest
import torch

import isolated_decode as iso
from isolated_decode.errors import Blame, blame_of

from ..corpus import MORE, PLAIN, barcode


def with_ramp(path, start, seconds):
    """Write 2 s at 25 fps, with 8 kHz sound in which each sample is its own number on the video's clock."""
    with av.open(str(path), "w") as output:
        video = output.add_stream("mpeg4", 25, width=192, height=128)
        sound = output.add_stream("pcm_f32le", 8000, layout="mono")
        for number in range(50):
            output.mux(video.encode(av.VideoFrame.from_ndarray(barcode.draw(number))))
        for first in range(round(8000 * start), round(8000 * (start + seconds)), 800):
            frame = av.AudioFrame.from_ndarray(np.arange(first, first + 800, dtype="f")[None], "flt", "mono")
            frame.sample_rate, frame.pts = 8000, first
            output.mux(sound.encode(frame))
        output.mux(video.encode())
    return path


@pytest.fixture(scope="module")
def ramp(tmp_path_factory):
    return with_ramp(tmp_path_factory.mktemp("ramp") / "ramp.mkv", 0, 2)


@pytest.mark.parametrize(
    ("frames", "first", "stop"),
    [([5, 7, 9], 1600, 3200), ([9, 5], 1600, 3200), (0, 0, 320), (-1, 15680, 16000), ([], 0, 0)],
)
def test_the_sound_runs_from_the_first_frame_to_the_end_of_the_last(client, ramp, frames, first, stop):
    sound = client.read(ramp, frames, audio=iso.WithAudio()).audio
    assert (sound.data.tolist(), sound.sample_rate) == ([list(range(first, stop))], 8000)
    assert sound.start == pytest.approx(first / 8000)
    assert client.read(ramp, frames).audio is None


def test_it_is_padded_or_cut_to_a_length(client, ramp):
    views = [iso.View(5, audio=iso.WithAudio(length=length)) for length in (100, 400)]
    short, long = client.read_views(ramp, views, output="torch")
    assert torch.equal(short.audio.data[0], torch.arange(1600.0, 1700))
    assert long.audio.data[0].tolist() == [*range(1600, 1920), *[0] * 80]


def test_no_more_than_the_length_is_decoded(ramp):
    with iso.Client(1, limits=iso.Limits(max_output=20_000)) as tight:  # The whole sound takes 64 kB.
        for rate in None, 4000:
            sound = tight.read(ramp, [0, 49], size=8, audio=iso.WithAudio(rate, length=100)).audio
            assert sound.data[0, -1] == pytest.approx(99 * 8000 / sound.sample_rate, abs=0.1)


def test_a_track_that_starts_late_and_ends_early_stays_in_step(client, tmp_path):
    path = with_ramp(tmp_path / "late.mkv", 0.5, 1)
    sound = client.read(path, audio=iso.WithAudio()).audio
    assert (sound.start, sound.data[0].tolist()) == (0, [*[0] * 4000, *range(4000, 12000), *[0] * 4000])
    for frame in 0, -1:
        assert client.read(path, frame, audio=iso.WithAudio()).audio.data.tolist() == [[0] * 320]


def test_the_sound_of_a_segment(client, ramp):
    with client.open(iso.Segment(ramp, 0.99, 1.5), audio=iso.WithAudio()) as video:
        sound = video.read(slice(2, None)).audio
    assert (sound.start, sound.data[0].tolist()) == (pytest.approx(0.08), list(range(8640, 12160)))


@pytest.mark.parametrize("name", ["click_aac.mp4", "click_aac.ts", "click_opus.webm"])
def test_it_equals_that_range_of_the_track(client, name):
    clip = client.read(MORE / name, slice(10, 40), audio=iso.WithAudio(16000, 1))
    start, end = client.read(MORE / name, [10, 40]).timestamps
    expected = client.read_audio(MORE / name, start=start, end=end, sample_rate=16000, channels=1).data
    assert np.array_equal(clip.audio.data, expected)
    assert expected.any()


def test_a_video_without_sound_raises_or_gives_silence(client):
    with pytest.raises(iso.NoAudioError, match='missing="silence"') as caught:
        client.read(PLAIN, 0, audio=iso.WithAudio())
    assert blame_of(caught.value) is Blame.PART
    sound = client.read(PLAIN, [25, 49], audio=iso.WithAudio(16000, 1, missing="silence")).audio
    assert (sound.data.shape, sound.data.any(), sound.start) == ((1, 16000), False, 1)
    with pytest.raises(iso.LimitExceededError):
        client.read(PLAIN, 0, audio=iso.WithAudio(length=1 << 40, missing="silence"))
