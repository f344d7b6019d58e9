import json
import pickle
from fractions import Fraction

import av
import numpy as np
import pytest
import torch

import isolated_decode as iso
from isolated_decode.compat.torchcodec import Frame, FrameBatch, decoders, samplers
from isolated_decode.compat.torchcodec.decoders import AudioDecoder, VideoDecoder
from isolated_decode.compat.torchcodec.transforms import CenterCrop, RandomCrop, Resize

from ..corpus import FILES, HUGE, PLAIN
from ..support.videos import full_decode, numbers
from .videos import CUT, WITH_AUDIO, ZEROED, frame_times, full_audio, raises_all, wav_file


@pytest.fixture
def decoder():
    return VideoDecoder(PLAIN, dimension_order="NHWC")


def test_frames_are_channels_first_views(plain_frames):
    decoder = VideoDecoder(str(PLAIN), seek_mode="approximate", num_ffmpeg_threads=0, device="cpu")
    expected = torch.from_numpy(plain_frames).permute(0, 3, 1, 2)
    assert torch.equal(decoder[np.uint64(7)], expected[7])
    assert torch.equal(decoder[-30:1000:7], expected[-30::7])
    assert np.array_equal(np.stack(list(decoder)), expected)
    assert decoder[:2].is_contiguous(memory_format=torch.channels_last)
    assert decoder[5:5].shape == (0, 3, 128, 192)
    assert not decoder.cpu_fallback


def test_by_index(decoder):
    data, pts, duration = decoder.get_frame_at(-1)
    assert (numbers([data]), pts, duration) == ([99], 3.96, 0.04)
    batch = decoder.get_frames_at(torch.tensor([35.0, 2, 35, -1]))
    assert numbers(batch.data) == [35, 2, 35, 99]
    assert batch.pts_seconds.tolist() == [1.4, 0.08, 1.4, 3.96]
    assert [numbers([one.data]) for one in batch[1:3]] == [[2], [35]]
    assert numbers(decoder.get_frames_at(torch.tensor([[1], [9]])).data) == [1, 9]
    assert numbers(decoder.get_frames_in_range(-3, None).data) == [97, 98, 99]


def test_by_time(decoder):
    assert decoder.get_frame_played_at(0.079).pts_seconds == 0.04
    assert numbers(decoder.get_frames_played_at([1, 0, 0.99]).data) == [25, 0, 24]
    assert numbers(decoder.get_frames_played_in_range(0.05, 0.16).data) == [1, 2, 3]
    assert len(decoder.get_frames_played_in_range(0.05, 0.05)) == 0
    resampled = decoder.get_frames_played_in_range(0.01, 0.09, fps=50)
    assert numbers(resampled.data) == [0, 0, 1, 1]
    assert resampled.pts_seconds.tolist() == pytest.approx([0.01, 0.03, 0.05, 0.07])
    assert numbers(decoder.get_all_frames(fps=1).data) == [0, 25, 50, 75]


@pytest.mark.parametrize("name", ["h264.ts", "start_offset.mp4", "vfr.mp4", "h264_bframes.mkv"])
def test_times_are_the_containers_own_and_lead_back_to_their_frames(name):
    decoder = VideoDecoder(FILES / name)
    frames = decoder.get_all_frames()
    assert frames.pts_seconds.tolist() == [float(time) for time in frame_times(FILES / name)]
    assert torch.equal(decoder.get_frames_played_at(frames.pts_seconds).data, frames.data)


@pytest.mark.parametrize("name", ["h264_bframes.avi", "xvid_packed.avi"])
def test_an_avi_starts_at_zero_whatever_the_decoders_delay(name):
    frames = VideoDecoder(FILES / name, dimension_order="NHWC").get_frames_played_in_range(0, 0.1)
    assert frames.pts_seconds.tolist() == [0, 0.04, 0.08]
    assert np.array_equal(frames.data, full_decode(FILES / name)[:3])


def test_metadata():
    metadata = VideoDecoder(FILES / "rotate_90.mp4").metadata
    assert (metadata.height, metadata.width, metadata.rotation) == (128, 192, -90.0)
    metadata = VideoDecoder(WITH_AUDIO).metadata
    metadata.path = "set by a client"
    assert (metadata.num_frames, metadata.codec, metadata.time_base) == (100, "h264", Fraction(1, 30000))
    assert (metadata.average_fps, metadata.end_stream_seconds) == pytest.approx((30000 / 1001, 100.1 / 30))
    assert repr(metadata).startswith("VideoStreamMetadata:\n  duration_seconds_from_header: 3.33")


@pytest.mark.parametrize(
    ("call", "theirs", "message"),
    [
        (lambda d: d[100], IndexError, "Invalid frame index=100; must be less than 100"),
        (lambda d: d.get_frames_at([0, -101]), IndexError, "negative indices must have an absolute value"),
        (lambda d: d.get_frame_played_at(4), IndexError, "Invalid pts in seconds"),
        (lambda d: d.get_frames_played_at([-1]), RuntimeError, "must be greater than or equal to"),
        (lambda d: d.get_frames_played_at([float("nan")]), RuntimeError, "must be less than"),
        (lambda d: d.get_frames_played_in_range(4, 5), ValueError, "Invalid start seconds"),
        (lambda d: d.get_frames_played_in_range(0, 5), ValueError, "Invalid stop seconds"),
    ],
)
def test_out_of_range(decoder, call, theirs, message):
    with raises_all(theirs, iso.FrameOutOfRangeError, match=message):
        call(decoder)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda d: d[[0]], TypeError, "Unsupported key type"),
        (lambda d: d[::-1], RuntimeError, "Step must be greater than 0"),
        (lambda d: d.get_frames_at([0.3]), RuntimeError, "Long but found Float"),
        (lambda d: d.get_frames_played_at(["x"]), ValueError, "Couldn't convert timestamps"),
        (lambda d: d.get_all_frames(fps=0), RuntimeError, "fps must be positive"),
        (lambda d: d.get_all_frames(fps=1e12), iso.LimitExceededError, "max_output"),
        (lambda d: VideoDecoder(bytearray(1)), TypeError, "Unknown source type"),
        (lambda d: VideoDecoder(b""), ValueError, "empty"),
        (lambda d: VideoDecoder(PLAIN, seek_mode="fast"), ValueError, "Invalid seek mode"),
        (lambda d: VideoDecoder(PLAIN, stream_index=40), ValueError, "40 is not a valid stream"),
        (lambda d: VideoDecoder(WITH_AUDIO, stream_index=1), ValueError, "not a video stream"),
        (lambda d: VideoDecoder(PLAIN, transforms=[torch.nn.ReLU()]), ValueError, "Unsupported transform"),
        (
            lambda d: VideoDecoder(PLAIN, transforms=[RandomCrop((129, 1))]),
            ValueError,
            "smaller than the crop",
        ),
        (lambda d: VideoDecoder(PLAIN, custom_frame_mappings="{}"), ValueError, "required 'frames' key"),
        (lambda d: AudioDecoder(PLAIN), ValueError, "best audio stream is unknown"),
        (lambda d: AudioDecoder(WITH_AUDIO, num_channels=0), RuntimeError, "num_channels must be > 0"),
        (lambda d: Frame(torch.zeros(1), 0, 0), ValueError, "data must be 3-dimensional"),
        (lambda d: FrameBatch(d[:2], torch.zeros(2), torch.zeros(1)), ValueError, "leading dimensions"),
        (lambda d: samplers.clips_at_random_indices(d, num_clips=0), ValueError, r"num_clips \(0\)"),
        (
            lambda d: samplers.clips_at_random_timestamps(d, sampling_range_start=4),
            ValueError,
            "smaller than",
        ),
    ],
)
def test_bad_arguments(decoder, call, kind, message):
    with pytest.raises(kind, match=message):
        call(decoder)


def test_frame_mappings_must_describe_this_video():
    def mappings(count):
        return json.dumps({"frames": [{"pts": 0, "pkt_duration": 1, "key_frame": 1}] * count})

    assert len(VideoDecoder(PLAIN, custom_frame_mappings=mappings(100))) == 100
    with pytest.raises(ValueError, match="99 frames of 100"):
        VideoDecoder(PLAIN, custom_frame_mappings=mappings(99))


def test_a_source_with_only_read_and_seek_is_taken_from_its_start():
    with PLAIN.open("rb") as file:
        file.read(10)
        source = type("Source", (), {"read": file.read, "seek": file.seek})()
        decoder = VideoDecoder(source, dimension_order="NHWC")
    assert numbers([pickle.loads(pickle.dumps(decoder))[3]]) == [3]


def test_damage_is_a_runtime_error_too():
    for call in (lambda: VideoDecoder(ZEROED)[:], VideoDecoder(CUT).get_all_frames):
        with raises_all(RuntimeError, iso.DamagedVideoError):
            call()


def test_transforms_apply_in_order_to_rgb(plain_frames):
    torch.manual_seed(3)
    decoder = VideoDecoder(PLAIN, transforms=[CenterCrop((101, 99)), Resize((64, 48)), RandomCrop((20, 30))])
    torch.manual_seed(3)
    top, left = int(torch.randint(45, ())), int(torch.randint(19, ()))
    cropped = torch.from_numpy(plain_frames[[9, 2, 9], 14:115, 46:145]).permute(0, 3, 1, 2)
    resized = torch.nn.functional.interpolate(cropped, (64, 48), mode="bilinear", antialias=True)
    assert torch.equal(decoder.get_frames_at([9, 2, 9]).data, resized[..., top : top + 20, left : left + 30])
    assert torch.equal(decoder[2], decoder[2:3][0])


def test_the_output_limit_is_on_what_is_returned():
    with iso.Client(1, limits=iso.Limits(max_output="1MB")) as small:
        iso.set_default_client(small)
        assert VideoDecoder(PLAIN, transforms=[Resize((8, 8))])[:].shape == (100, 3, 8, 8)
        assert len(list(VideoDecoder(PLAIN))) == 100
        with raises_all(iso.LimitExceededError, RuntimeError):
            VideoDecoder(HUGE, transforms=[Resize((224, 224))])[:]


def test_deep_video_keeps_its_depth():
    path = FILES / "hdr_hlg_10bit.mov"
    frames = VideoDecoder(path, output_dtype="auto", dimension_order="NHWC")[:2]
    assert frames.dtype == torch.float32
    assert len(frames.unique()) > 1024
    assert (
        np.abs(frames.numpy() - iso.read(path, [0, 1], pixel_format="rgb48").data / 65535).mean() < 1.5 / 255
    )
    assert np.array_equal(VideoDecoder(PLAIN, output_dtype="auto")[0].permute(1, 2, 0), full_decode(PLAIN)[0])


def test_the_nvdec_cache_capacity_is_checked_and_remembered():
    assert decoders.get_nvdec_cache_capacity() == 20
    decoders.set_nvdec_cache_capacity(0)
    with pytest.raises(RuntimeError, match="must be non-negative"):
        decoders.set_nvdec_cache_capacity(-1)
    assert decoders.get_nvdec_cache_capacity() == 0
    decoders.set_nvdec_cache_capacity(capacity=20)


def test_the_wav_decoder_takes_only_uncompressed_audio(tmp_path):
    samples = np.arange(-900, 900, dtype=np.int16).reshape(-1, 2)
    decoded = decoders.WavDecoder(wav_file(tmp_path, samples)).get_all_samples()
    assert np.array_equal(decoded.data * 32768, samples.T)
    with raises_all(iso.InvalidVideoError, RuntimeError, match="not an uncompressed WAV"):
        decoders.WavDecoder(WITH_AUDIO)


def test_sixteen_bits_for_a_whole_pixel_are_not_deep(tmp_path):
    with av.open(tmp_path / "screen.avi", "w") as output:
        stream = output.add_stream("msvideo1", 25, width=16, height=16, pix_fmt="rgb555le")
        output.mux([*stream.encode(av.VideoFrame(16, 16, "rgb555le")), *stream.encode()])
    assert VideoDecoder(tmp_path / "screen.avi", output_dtype="auto")[0].dtype == torch.uint8


def test_opus_keeps_the_containers_time_where_the_video_starts_late():
    path = FILES.with_name("more") / "click_opus.webm"
    samples, rate = full_audio(path)
    decoder = AudioDecoder(path)
    assert decoder.get_all_samples().pts_seconds == 0
    assert np.array_equal(decoder.get_samples_played_in_range(0.5, 1).data, samples[:, rate // 2 : rate])


@pytest.mark.parametrize("path", [WITH_AUDIO, FILES / "cover_art.mp3"])
def test_audio_ranges_join_up_to_the_whole(path):
    samples, rate = full_audio(path)
    decoder = AudioDecoder(path)
    whole = decoder.get_all_samples()
    assert np.array_equal(whole.data, samples)
    assert (whole.sample_rate, whole.duration_seconds) == (rate, samples.shape[1] / rate)
    assert whole.pts_seconds == decoder.metadata.begin_stream_seconds_from_header
    cut = whole.pts_seconds + 6000.5 / rate
    parts = decoder.get_samples_played_in_range(-5, cut), decoder.get_samples_played_in_range(cut, 999)
    assert torch.equal(torch.cat([part.data for part in parts], dim=1), whole.data)
    assert parts[1].pts_seconds == cut
    assert decoder.get_samples_played_in_range(0, 0).data.shape == (len(samples), 0)
    with raises_all(RuntimeError, iso.FrameOutOfRangeError, match="No audio frames were decoded"):
        decoder.get_samples_played_in_range(999)


def test_audio_is_converted():
    samples = AudioDecoder(WITH_AUDIO, sample_rate=8000, num_channels=2).get_samples_played_in_range(1, 2)
    assert (samples.data.shape, samples.sample_rate) == ((2, 8000), 8000)


@pytest.mark.parametrize(
    ("policy", "last"), [("repeat_last", [95, 97, 99, 99, 99]), ("wrap", [95, 97, 99, 95, 97])]
)
def test_regular_samplers(decoder, policy, last):
    shared = {"num_frames_per_clip": 5, "policy": policy}
    by_index = samplers.clips_at_regular_indices(
        decoder, num_clips=2, num_indices_between_frames=2, sampling_range_end=-4, **shared
    )
    by_time = samplers.clips_at_regular_timestamps(
        decoder,
        seconds_between_clip_starts=3.81,
        seconds_between_frames=0.081,
        sampling_range_end=9,
        **shared,
    )
    for clips in (by_index, by_time):
        assert [numbers(clip.data) for clip in clips] == [[0, 2, 4, 6, 8], last]
        assert clips.pts_seconds.shape == (2, 5)
    with pytest.raises(ValueError, match="beyond the number of frames"):
        samplers.clips_at_regular_indices(decoder, num_frames_per_clip=101, policy="error")


def test_random_samplers_draw_from_torch(decoder):
    torch.manual_seed(1)
    indices, times = torch.randint(0, 98, (4,)), torch.rand(4, dtype=torch.float64) * 4
    torch.manual_seed(1)
    by_index = samplers.clips_at_random_indices(decoder, num_clips=4, num_frames_per_clip=3)
    by_time = samplers.clips_at_random_timestamps(decoder, num_clips=4)
    assert numbers(by_index.data[:, 2]) == (indices + 2).tolist()
    assert numbers(by_time.data[:, 0]) == (times * 25).long().tolist()
