import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
import torch

import isolated_decode as iso

from ..corpus import FILES, MORE, PLAIN
from ..corpus.make_more import CLICK_FRAME

TONE = FILES / "audio_only.mp4"


def write_audio(path, pieces, codec="pcm_s16le", rate=8000):
    """Write stereo int16 pieces, each at its own time in seconds."""
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, rate, layout="stereo")
        for time, samples in pieces:
            frame = av.AudioFrame.from_ndarray(np.array(samples, np.int16).reshape(1, -1), "s16", "stereo")
            frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), round(time * rate)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path


@pytest.mark.parametrize("name", ["click_aac.mp4", "click_opus.webm", "click_aac.ts"])
@pytest.mark.parametrize("options", [{}, {"start": 1.0, "end": 1.5}, {"start": 0.7, "sample_rate": 16000}])
def test_a_click_comes_back_at_its_frames_time(client, name, options):
    audio = client.read_audio(MORE / name, **options)
    heard = audio.start + np.abs(audio.data[0]).argmax() / audio.sample_rate
    assert heard == pytest.approx(client.read(MORE / name, CLICK_FRAME).timestamps[0], abs=0.001)


@pytest.mark.parametrize(
    ("suffix", "video", "audio"), [(".webm", "libvpx", "libopus"), (".mkv", "libx264", "aac")]
)
def test_a_click_written_by_todays_ffmpeg(client, tmp_path, suffix, video, audio):
    samples = np.zeros((1, 48000), np.float32)
    samples[0, 19200] = 0.9
    with av.open(tmp_path / f"click{suffix}", "w") as output:
        pictures, sound = (
            output.add_stream(video, 25, width=64, height=64),
            output.add_stream(audio, 48000, layout="mono"),
        )
        for _ in range(25):
            output.mux(pictures.encode(av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))))
        frame = av.AudioFrame.from_ndarray(samples, "flt", "mono")
        frame.sample_rate, frame.pts = 48000, 0
        output.mux([*sound.encode(frame), *sound.encode(), *pictures.encode()])
    heard = client.read_audio(tmp_path / f"click{suffix}")
    assert heard.start + np.abs(heard.data[0]).argmax() / 48000 == pytest.approx(0.4, abs=0.001)


def test_the_whole_stream_is_what_pyav_decodes(client):
    with av.open(TONE) as container:
        expected = np.concatenate([frame.to_ndarray() for frame in container.decode(audio=0)], axis=1)
    audio = client.read_audio(TONE.read_bytes())
    assert (audio.sample_rate, audio.start, audio.data.dtype) == (48000, 0, np.float32)
    assert np.array_equal(audio.data, expected)


@pytest.mark.parametrize("rate", [48000, 22050])
def test_a_range_is_a_slice_of_the_whole(client, rate):
    whole, part = (
        client.read_audio(TONE, sample_rate=rate, **span) for span in ({}, {"start": 1, "end": 2.5})
    )
    assert part.start == 1
    assert np.array_equal(part.data, whole.data[:, rate : rate * 5 // 2])
    assert np.fft.rfftfreq(part.data.shape[1], 1 / rate)[np.abs(np.fft.rfft(part.data[0])).argmax()] == 440


def test_a_range_is_clamped_and_may_be_empty(client):
    assert client.read_audio(TONE, start=-5, end=1).data.shape == (1, 48000)
    assert client.read_audio(TONE, start=100).data.shape == (1, 0)
    assert client.read_audio(TONE, start=2, end=1).data.shape == (1, 0)


@pytest.mark.parametrize("suffix", [".mov", ".mkv"])
def test_a_range_far_into_a_file_is_sought_exactly(client, tmp_path, suffix):
    ramp = np.arange(8000 * 40).repeat(2) % 30011
    path = write_audio(
        tmp_path / f"long{suffix}", [(n / 2, part) for n, part in enumerate(np.split(ramp, 80))]
    )
    audio = client.read_audio(path, start=35.25, end=36)
    assert np.array_equal(audio.data[0] * 32768, ramp[::2][282_000:288_000])


def test_channels_are_mixed_and_gaps_are_silence(client, tmp_path):
    piece = [8192, 0] * 800
    path = write_audio(tmp_path / "gap.mkv", [(0, piece), (0.5, piece)])
    stereo = client.read_audio(path, output="torch").data
    assert isinstance(stereo, torch.Tensor)
    assert stereo.tolist() == [[0.25] * 800 + [0] * 3200 + [0.25] * 800, [0] * 4800]
    mono = client.read_audio(path, channels=1).data
    assert mono.shape == (1, 4800)
    assert mono[0, 0] == pytest.approx(0.125)
    assert client.read_audio(path, start=0.2, end=0.3).data.tolist() == [[0] * 800] * 2
    left, right = client.read_audio(TONE, channels=2).data
    assert left.any()
    assert np.array_equal(left, right)


def test_no_audio_is_invalid_and_too_much_is_over_the_limit(client):
    with pytest.raises(iso.NoAudioError, match="no audio stream"):
        client.read_audio(PLAIN)
    with iso.Client(1, limits=iso.Limits(max_output=200_000)) as tight:
        with pytest.raises(iso.LimitExceededError, match="shorter range"):
            tight.read_audio(TONE)
        assert tight.read_audio(TONE, end=1).data.nbytes == 192_000


def test_damaged_audio_is_a_typed_error_only_where_it_is_read(client):
    data = TONE.read_bytes()
    damaged = data[:8000] + b"\xff" * 500 + data[8500:]
    with pytest.raises(iso.DamagedVideoError, match="audio is damaged"):
        client.read_audio(damaged)
    assert client.read_audio(damaged, end=1).data.shape == (1, 48000)


@pytest.mark.parametrize("narrow", [np.float32, np.float16, torch.tensor])
@pytest.mark.parametrize(("start", "end"), [(0.1, 0.3), (1.1, 2.7), (0.5, 2)])
def test_a_range_in_a_narrow_type_means_the_same_samples(client, narrow, start, end):
    expected = client.read_audio(TONE, start=start, end=end)
    audio = client.read_audio(TONE, start=narrow(start), end=narrow(end))
    assert audio.start == expected.start
    assert np.array_equal(audio.data, expected.data)


def test_float32_frame_times_cut_the_sound_between_frames(client):
    for frame in range(20):
        audio = client.read_audio(TONE, start=np.float32(frame / 30), end=np.float32((frame + 1) / 30))
        assert (round(audio.start * 48000), audio.data.shape[1]) == (frame * 1600, 1600)


@pytest.mark.slow
def test_a_long_read_takes_little_more_memory_than_its_result(tmp_path):
    path = write_audio(tmp_path / "long.wav", [(0, np.ones(2 * 8000 * 900, np.int16))])
    program = """if True:
        import re, sys, isolated_decode as iso
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        iso.read_audio(sys.argv[1], end=100)
        before, data = peak(), iso.read_audio(sys.argv[1]).data
        assert data.shape == (2, 8000 * 900) and data.flags.c_contiguous and data.flags.writeable
        print((peak() - before) / data.nbytes)
        assert (data == 2**-15).all()
    """
    assert float(subprocess.check_output([sys.executable, "-c", program, path])) < 1.35
