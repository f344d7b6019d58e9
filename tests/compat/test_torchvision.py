from fractions import Fraction

import av
import numpy as np
import pytest
import torch

import isolated_decode as iso
from isolated_decode.compat.torchvision.io import VideoReader, read_video, read_video_timestamps

from ..corpus import FILES, PLAIN
from ..support.videos import full_decode, numbers
from .videos import CUT, WITH_AUDIO, ZEROED, frame_times, full_audio, raises_all

LATE = FILES / "start_offset.mp4"


def test_a_whole_file():
    frames, audio, rates = read_video(str(WITH_AUDIO))
    samples, rate = full_audio(WITH_AUDIO)
    assert np.array_equal(frames, full_decode(WITH_AUDIO))
    assert np.array_equal(audio, samples)
    assert rates == {"video_fps": 30000 / 1001, "audio_fps": rate}


def test_a_missing_stream_is_empty():
    frames, audio, rates = read_video(PLAIN, 0, 0, output_format="tchw")
    assert (frames.shape, audio.shape, rates) == ((1, 3, 128, 192), (1, 0), {"video_fps": 25.0})
    frames, audio, rates = read_video(FILES / "cover_art.mp3")
    assert (frames.shape, list(rates)) == ((0, 1, 1, 3), ["audio_fps"])
    assert np.array_equal(audio, full_audio(FILES / "cover_art.mp3")[0])
    assert read_video_timestamps(FILES / "audio_only.mp4") == ([], None)


def test_a_range_holds_its_end_and_the_frame_on_screen_at_its_start():
    ticks, seconds = read_video_timestamps(LATE)[0], read_video_timestamps(LATE, "sec")[0]
    assert seconds == frame_times(LATE)
    assert numbers(read_video(LATE, ticks[4], ticks[7])[0]) == [4, 5, 6, 7]
    assert numbers(read_video(LATE, ticks[4] + 1, ticks[7] - 1)[0]) == [4, 5, 6]
    assert numbers(read_video(LATE, seconds[4], seconds[5], "sec")[0]) == [4, 5]
    assert read_video(LATE, 0, ticks[0] - 1)[0].shape == (0, 1, 1, 3)


def test_audio_covers_the_same_time_in_either_unit():
    samples, rate = full_audio(WITH_AUDIO)
    for arguments in ((Fraction(1, 2), 2, "sec"), (15000, 60000, "pts")):
        assert np.array_equal(read_video(WITH_AUDIO, *arguments)[1], samples[:, rate // 2 : 2 * rate + 1])


@pytest.mark.parametrize("name", ["rotate_90.mp4", "mirrored.mp4"])
def test_frames_are_as_stored(name):
    stored = full_decode(FILES / name)
    assert np.array_equal(read_video(FILES / name)[0], stored)
    assert np.array_equal(next(VideoReader(FILES / name))["data"].permute(1, 2, 0), stored[0])


@pytest.mark.parametrize("arguments", [(2, 1), (0, None, "ms"), (0, None, "sec", "CTHW")])
def test_bad_arguments(arguments):
    with pytest.raises(ValueError, match="should be"):
        read_video(PLAIN, *arguments)


@pytest.mark.parametrize("path", [ZEROED, CUT, FILES / "missing_moov.mp4"])
def test_damage_is_not_swallowed(path):
    for read in (read_video, lambda path: list(VideoReader(path))):
        with raises_all(iso.VideoError, RuntimeError, av.InvalidDataError, match=path.name):
            read(path)


def test_the_sound_part_of_a_cut_file_can_be_read():
    assert numbers(read_video(CUT, 0, 0.05, "sec")[0]) == [0, 1]


def test_iterating_and_seeking():
    times, reader = [float(time) for time in frame_times(LATE)], VideoReader(str(LATE))
    items = list(reader)
    assert [item["pts"] for item in items] == times
    assert np.array_equal(
        torch.stack([item["data"] for item in items]).permute(0, 2, 3, 1), full_decode(LATE)
    )
    assert next(reader.seek(times[30]))["pts"] == times[30]
    assert next(reader.seek(times[30] + 0.01))["pts"] == times[31]
    assert next(reader.seek(times[30], keyframes_only=True))["pts"] == times[24]
    assert next(reader.seek(-1))["pts"] == times[0]
    assert list(reader.seek(1e6)) == []


def test_closing_the_container_closes_the_reader():
    reader = VideoReader(PLAIN)
    next(reader)
    reader.container.close()
    reader.container.close()
    with pytest.raises(ValueError, match="closed"):
        next(reader)


def test_audio_streams_and_metadata():
    samples, rate = full_audio(WITH_AUDIO)
    reader = VideoReader(WITH_AUDIO.read_bytes())
    metadata = reader.get_metadata()
    assert metadata["video"] == {"fps": [30000 / 1001], "duration": [pytest.approx(100.1 / 30)]}
    assert metadata["audio"]["framerate"] == [rate]
    assert reader.set_current_stream("audio:0")
    assert np.array_equal(torch.cat([item["data"] for item in reader]).T, samples)
    item = next(reader.seek(5500 / rate))
    assert item["pts"] == 5120 / rate
    assert np.array_equal(item["data"].T, samples[:, 5120:6144])


def test_a_stream_that_is_not_there_is_an_error_only_when_it_is_read():
    reader = VideoReader(FILES / "audio_only.mp4")
    assert list(reader.get_metadata()) == ["audio"]
    with raises_all(iso.InvalidVideoError, IndexError, RuntimeError, match="no stream 'video:0'"):
        next(reader)
    reader.set_current_stream("audio")
    assert next(reader)["pts"] == 0
