from fractions import Fraction

import numpy as np
import pytest
import torch
import torchcodec as real
from torchvision.transforms import v2

from isolated_decode.compat import torchcodec as ours

from ..compat.videos import noise, wav_file
from .side_by_side import WITH_AUDIO, agree, assert_same, evaluate, expressions, paths, signatures

ORDINARY = paths(
    "h264_bframes.mp4", "hevc_open_gop.mp4", "av1.mp4", "start_offset.mp4", "rotate_90.mp4",
    "bt709_full.webm",
)  # fmt: skip
SAMPLERS = expressions("""
    samplers.clips_at_random_indices(d, num_clips=4, num_frames_per_clip=3, num_indices_between_frames=2)
    samplers.clips_at_regular_indices(d, num_clips=7, num_frames_per_clip=2, sampling_range_start=-30)
    samplers.clips_at_regular_indices(d, num_clips=3, num_frames_per_clip=9, sampling_range_end=999)
    samplers.clips_at_regular_indices(d, num_clips=3, num_frames_per_clip=9, sampling_range_end=-2, policy="wrap")
    samplers.clips_at_regular_indices(d, num_clips=3, num_frames_per_clip=9, sampling_range_end=-2, policy="error")
    samplers.clips_at_random_timestamps(d, num_clips=4, num_frames_per_clip=3, seconds_between_frames=0.3)
    samplers.clips_at_regular_timestamps(d, seconds_between_clip_starts=0.7, num_frames_per_clip=2)
    samplers.clips_at_regular_timestamps(d, seconds_between_clip_starts=1, num_frames_per_clip=20, sampling_range_end=999)
    samplers.clips_at_random_indices(d, num_clips=0)
    samplers.clips_at_random_indices(d, sampling_range_start=99, num_frames_per_clip=5)
    samplers.clips_at_random_timestamps(d, sampling_range_start=-1)
""")  # noqa: E501


@ORDINARY
@expressions("""
    len(d), d.stream_index, d._get_key_frame_indices(), str(d.cpu_fallback), bool(d.cpu_fallback)
    vars(d.metadata) | {"pixel_aspect_ratio": d.metadata.pixel_aspect_ratio or Fraction(1)}
    d[0], d[-1], d[np.uint32(7)], d[3:40:9], d[5:5], d[1000:], d[0].stride(), d[1:3].stride()
    list(d)
    d.get_frame_at(9), tuple(d.get_frame_at(-1)), repr(d.get_frame_at(0))
    d.get_frames_at([35, 2, 35, -1]), d.get_frames_at(np.array([4])), d.get_frames_at(torch.tensor([1.0, 8.0]))
    d.get_frames_in_range(-5, 1000, 2), d.get_frames_in_range(3, None, 30), list(d.get_frames_in_range(0, 2))
    [d.get_frame_played_at(d.get_frame_at(i).pts_seconds + 0.001 * (i % 2)) for i in range(0, 40, 3)]
    d.get_frames_played_at([t + 1.01, t, t + 0.5]), d.get_frames_played_at([])
    d.get_frames_played_in_range(t + 0.05, t + 0.5), d.get_frames_played_in_range(t + 0.05, t + 0.05)
    d.get_frames_played_in_range(t + 0.05, t + 1, fps=7), d.get_frames_played_in_range(t, t + 0.11, fps=100)
    d.get_all_frames(), d.get_all_frames(fps=12.5)
    d[1000]
    d[[0]]
    d[::-1]
    d.get_frame_at(-1000)
    d.get_frames_at([0.5])
    d.get_frames_at([1000])
    d.get_frame_played_at(d.metadata.end_stream_seconds)
    d.get_frames_played_at([t - 1])
    d.get_frames_played_at(["x"])
    d.get_frames_played_in_range(t + 1, t)
    d.get_frames_played_in_range(t, t + 1000)
    d.get_all_frames(fps=0)
""")  # noqa: E501
def test_video_decoder(path, code):
    def call(torchcodec):
        decoder = torchcodec.decoders.VideoDecoder(path)
        return evaluate(code, Fraction=Fraction, d=decoder, t=decoder.metadata.begin_stream_seconds)

    agree(call, real, ours)


@paths("h264_bframes.mp4", "rotate_90.mp4")
@expressions("""
    Decoder(path, dimension_order="NHWC", seek_mode="approximate", num_ffmpeg_threads=0, device="cpu")[2:4]
    Decoder(Path(path))[1], Decoder(Path(path).read_bytes())[1], Decoder(io.BytesIO(Path(path).read_bytes()))[1]
    Decoder(torch.from_numpy(np.fromfile(path, np.uint8)))[1]
    Decoder(path, output_dtype=torch.float32)[3], Decoder(path, output_dtype="auto")[3:5]
    Decoder(path, transforms=[T.CenterCrop((51, 77))])[3:9], Decoder(path, transforms=[v2.CenterCrop(53)])[0]
    Decoder(path, transforms=[T.RandomCrop((51, 77)), v2.RandomCrop(20)]).get_frames_at([9, 2, 9])
    Decoder(path, transforms=[T.CenterCrop((999, 10))])[0]
    Decoder(path, transforms=[T.RandomCrop((999, 10))])
    Decoder(path, transforms=[T.Resize((0, 10))])
    Decoder(path, transforms=[v2.Resize(100)])
    Decoder(path, transforms=[v2.Resize((9, 9), antialias=False)])
    Decoder(path, transforms=[v2.RandomHorizontalFlip()])
    Decoder(bytearray(b"x"))
    Decoder(b"not a video")
    Decoder(b"")
    Decoder(path).get_frames_at(torch.tensor([[1], [9]]))
    Decoder("absent.mp4")
    Decoder(FILES / "audio_only.mp4")
    Decoder(path, stream_index=40)
    Decoder(path, seek_mode="fast")
    Decoder(path, output_dtype=torch.int32)
    Decoder(path, custom_frame_mappings="{}")
""")  # noqa: E501
def test_video_decoder_arguments(path, code):
    def call(module):
        return evaluate(code, Decoder=module.decoders.VideoDecoder, T=module.transforms, v2=v2, path=path)

    agree(call, real, ours)


def assert_same_pixels(path, **options):
    for dtype in (torch.uint8, torch.float32):
        mine, theirs = (
            module.decoders.VideoDecoder(path, output_dtype=dtype, **options)[:2] for module in (ours, real)
        )
        assert torch.equal(mine, theirs), dtype


@paths("hdr_hlg_10bit.mov", "odd_size.webm", "../more/h264_422_10bit.mp4", "../more/prores.mov")
def test_deep_and_odd_sized_files_have_the_same_pixels(path):
    assert_same_pixels(path)
    assert_same_pixels(path, transforms=[v2.CenterCrop(51)])
    agree(lambda module: module.decoders.VideoDecoder(path, output_dtype="auto")[3:9], real, ours)


# The peer converts a width that is a multiple of 32 by one route, and any other or a turned frame by another.
@pytest.mark.parametrize("rotation", [0, 90])
@pytest.mark.parametrize("is_full_range", [False, True])
@pytest.mark.parametrize("size", [(48, 64), (48, 70), (47, 64), (48, 65), (47, 65)], ids=str)
@pytest.mark.parametrize("depth", ["", "10le", "12le"])
@pytest.mark.parametrize("chroma", ["420", "422", "444"])
def test_every_yuv_format_has_the_same_pixels(tmp_path, chroma, depth, size, is_full_range, rotation):
    tags = {"is_full_range": is_full_range, "options": {"chroma_sample_location": "left"}}
    path = noise(tmp_path / "noise.mkv", f"yuv{chroma}p{depth}", size, rotation=rotation, **tags)
    if size != (48, 65) or depth or chroma == "444":
        assert_same_pixels(path)
        return
    agree(lambda module: module.decoders.VideoDecoder(path)[:], real, ours)
    # The peer leaves the last column of these frames unwritten in float32.
    written = np.s_[..., 1:, :] if rotation else np.s_[..., :-1]
    agree(
        lambda module: module.decoders.VideoDecoder(path, output_dtype=torch.float32)[:][written], real, ours
    )


@pytest.mark.parametrize("width", [64, 70])
@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv420p10le"])
def test_interlaced_video_has_the_same_pixels(tmp_path, pixel_format, width):
    options = {"flags": "+ildct+ilme"}
    assert_same_pixels(
        noise(tmp_path / "fields.mp4", pixel_format, (48, width), codec="libx264", options=options)
    )


@paths("h264_bframes.mp4", "start_offset.mp4", "av1.mp4")
@expressions("""
    d.get_frames_played_at(times), d.get_frames_played_at(times.numpy()), d.get_frames_played_at(list(times))
    [d.get_frame_played_at(time).pts_seconds for time in times]
    [d.get_frames_played_in_range(time, time + 0.1).pts_seconds for time in times[:20]]
""")
def test_float32_times_give_the_same_frames(path, code):
    def call(module):
        decoder = module.decoders.VideoDecoder(path)
        return evaluate(code, d=decoder, times=decoder.get_frames_in_range(1, 40).pts_seconds.float())

    agree(call, real, ours)


@paths("vfr.mp4", "h264_bframes.mkv")
def test_float32_times_give_the_same_frames_where_durations_differ(path):
    def call(module):
        decoder = module.decoders.VideoDecoder(path)
        frames = decoder.get_frames_played_at(decoder.get_frames_in_range(1, 40).pts_seconds.float())
        return frames.data, frames.pts_seconds

    agree(call, real, ours)


@pytest.mark.parametrize(
    "capacity", [0, 5, True, np.int64(3), -1, 1 << 31, 1 << 70, 2.0, "2", None], ids=repr
)
def test_nvdec_cache_capacity(capacity):
    def call(module):
        default = module.decoders.get_nvdec_cache_capacity()
        try:
            result = module.decoders.set_nvdec_cache_capacity(capacity=capacity)
            return default, result, module.decoders.get_nvdec_cache_capacity()
        finally:
            module.decoders.set_nvdec_cache_capacity(default)

    agree(call, real, ours)


@expressions("""
    Decoder(path).metadata, Decoder(path).stream_index
    Decoder(path).get_all_samples(), Decoder(path.read_bytes()).get_samples_played_in_range(0.01234, 0.1)
    Decoder(path).get_samples_played_in_range(-1, 999), Decoder(path).get_samples_played_in_range(0.1, 0.1)
    Decoder(path).get_samples_played_in_range(999)
    Decoder(path).get_samples_played_in_range(2, 1)
    Decoder(FILES / "audio_only.mp4")
""")
def test_wav_decoder(tmp_path, code):
    path = wav_file(tmp_path, np.arange(-2000, 2000, dtype=np.int16).reshape(-1, 2))
    agree(lambda module: evaluate(code, Decoder=module.decoders.WavDecoder, path=path), real, ours)


@paths("h264_bframes.mp4", "rotate_90.mp4")
@pytest.mark.parametrize("size", [(60, 100), (224, 224)])
def test_resizing_takes_the_real_transforms_too(path, size):
    def call(torchcodec):
        transforms = [real.transforms.Resize(size), v2.CenterCrop(50)]
        return torchcodec.decoders.VideoDecoder(path, transforms=transforms)[5:9]

    agree(call, real, ours, tolerance=0.5)


@paths("h264_bframes.avi", "../more/mpeg4_bframes.avi")
def test_an_avi_covers_the_same_time(path):
    agree(lambda module: module.decoders.VideoDecoder(path).metadata.end_stream_seconds, real, ours)
    agree(lambda module: len(module.decoders.VideoDecoder(path).get_frames_played_in_range(0, 1)), real, ours)


@paths("../more/click_opus.webm")
def test_opus_starts_at_the_same_time(path):
    agree(lambda module: module.decoders.AudioDecoder(path).get_all_samples(), real, ours, 1e-4)


@paths("h264_bframes.mp4", "audio_only.mp4", "cover_art.mp3")
@expressions("""
    Decoder(path).metadata, Decoder(path).stream_index
    Decoder(path).get_all_samples()
    Decoder(path).get_samples_played_in_range(0.51234, 1.7), Decoder(path).get_samples_played_in_range(-5, 1)
    Decoder(path).get_samples_played_in_range(1, 1), Decoder(path).get_samples_played_in_range(1, 999)
    Decoder(path, sample_rate=8000, num_channels=2).get_all_samples()
    Decoder(path, sample_rate=22050, num_channels=1).get_samples_played_in_range(1, 2)
    Decoder(path).get_samples_played_in_range(999)
    Decoder(path).get_samples_played_in_range(2, 1)
    Decoder(path, num_channels=0)
    Decoder(path, num_channels=15).get_all_samples()
    Decoder(FILES / "bt709_limited.mp4")
""")
def test_audio_decoder(path, code):
    agree(lambda module: evaluate(code, Decoder=module.decoders.AudioDecoder, path=path), real, ours, 1e-4)


@paths("h264_bframes.mp4", "start_offset.mp4")
@SAMPLERS
def test_samplers(path, code):
    def call(module):
        return evaluate(code, samplers=module.samplers, d=module.decoders.VideoDecoder(path))

    agree(call, real, ours)


@SAMPLERS
def test_the_real_samplers_accept_our_decoder(code):
    def call(module):
        return evaluate(code, samplers=real.samplers, d=module.decoders.VideoDecoder(WITH_AUDIO))

    agree(call, real, ours)


@paths("h264_bframes.mkv", "vp9_altref.webm", "vfr.mp4", "fragmented.mp4")
def test_other_containers_have_the_same_frames_at_the_same_times(path):
    mine, theirs = (module.decoders.VideoDecoder(path).get_all_frames() for module in (ours, real))
    assert_same((mine.data, mine.pts_seconds), (theirs.data, theirs.pts_seconds))


@expressions(
    "\n".join(["decoders.VideoDecoder", "decoders.AudioDecoder", "Frame", "FrameBatch", "AudioSamples"])
)
def test_signatures_of_classes(code):
    mine, theirs = (evaluate(code, **vars(module)) for module in (ours, real))
    assert signatures(mine, like=theirs) == signatures(theirs, like=theirs)


@pytest.mark.parametrize("name", ours.samplers.__all__)
def test_signatures_of_samplers(name):
    assert signatures(getattr(ours.samplers, name), None) == signatures(getattr(real.samplers, name), None)
