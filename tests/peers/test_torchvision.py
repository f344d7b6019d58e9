import itertools
from fractions import Fraction

import pytest

from isolated_decode.compat.torchvision import io as ours

from .side_by_side import WITH_AUDIO, agree, evaluate, expressions, old_torchvision_io, paths, signatures

real = old_torchvision_io()
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@paths("h264_bframes.mp4", "h264_bframes.mkv", "start_offset.mp4", "rotate_90.mp4", "mirrored.mp4", "vfr.mp4")
@expressions("""
    tv.read_video(path)[::2]
    tv.read_video(path, pts_unit="sec", output_format="tchw")[0]
    tv.read_video(path, t[10], t[20], "sec")[0], tv.read_video(path, float(t[10]) + 0.01, float(t[20]), "sec")[0]
    tv.read_video(path, ticks[30], ticks[30])[0], tv.read_video(path, ticks[30] + 1, ticks[33] - 1)[0]
    tv.read_video(path, 1000, pts_unit="sec")[0]
    tv.read_video(path, 2, 1)
    tv.read_video(path, output_format="CTHW")
    tv.read_video_timestamps(path), tv.read_video_timestamps(path, "sec")
    list(tv.VideoReader(path))
    list(islice(tv.VideoReader(Path(path).read_bytes(), "video:0"), 2, 5))
    next(tv.VideoReader(path).seek(float(t[50]), keyframes_only=True)), next(tv.VideoReader(path).seek(-1))
""")  # noqa: E501
def test_video(path, code):
    names = {"t": real.read_video_timestamps(path, "sec")[0], "ticks": real.read_video_timestamps(path)[0]}
    agree(lambda tv: evaluate(code, tv=tv, path=path, islice=itertools.islice, **names), real, ours)


@expressions("""
    tv.read_video(path, pts_unit="sec")
    tv.read_video(str(FILES / "audio_only.mp4"), pts_unit="sec")
    tv.read_video(str(FILES / "bt709_limited.mp4"))[1]
    tv.read_video_timestamps(str(FILES / "audio_only.mp4"))
    tv.VideoReader(path).get_metadata()
    list(tv.VideoReader(path, "audio"))
    (reader := tv.VideoReader(path)).set_current_stream("audio:0"), next(reader)
    tv.VideoReader(path).container.close(), tv.VideoReader(path, "audio").container.close()
    tv.VideoReader(str(FILES / "audio_only.mp4")).get_metadata()
    next(tv.VideoReader(path, "audio:1"))
    tv.VideoReader("")
    tv.VideoReader(5)
    tv.VideoReader(b"not a video")
""")
def test_audio_metadata_and_errors(code):
    # The peer's read_video skips the packet that primes an AAC decoder, which spoils the first samples.
    agree(lambda tv: evaluate(code, tv=tv, path=WITH_AUDIO), real, ours, tolerance=1e-3)


def test_a_range_of_audio_is_within_a_codec_frame_of_the_peers():
    mine, theirs = (tv.read_video(WITH_AUDIO, Fraction(1, 2), 2, "sec")[1] for tv in (ours, real))
    assert abs(mine.shape[1] - theirs.shape[1]) <= 1024


@pytest.mark.parametrize("name", ours.__all__)
def test_signatures(name):
    theirs = getattr(real, name)
    assert signatures(getattr(ours, name), like=theirs) == signatures(theirs, like=theirs)
