"""`correct=` gives pictures as a person sees them, and leaves alone those that need nothing.

On one frame of 1080p HEVC, the HLG and PQ corrections were within 0.2 and 0.5 levels, on average, of
FFmpeg 5.1 with these filters. Uncorrected frames were 16 and 31 levels off.

    zscale=t=linear:npl=203:agamma=0,format=gbrpf32le,zscale=p=bt709,
    tonemap=mobius:param=0.5:peak=4.926:desat=0,zscale=t=bt709:agamma=0,format=gbrp
"""

import functools
import io
import random

import av
import numpy as np
import pytest

import isolated_decode as iso
from isolated_decode.supervisor import launch

from ..corpus import FILES, PLAIN
from ..support import faults
from ..support import uncorrected as make
from ..support.command import command
from ..support.encodes import pictures
from ..support.slow import slow
from ..support.uncorrected import BT2020, HLG, PQ, X264_INTERLACED

BWDIF = "bwdif=mode=send_frame:deint=interlaced"
TURNED = [0, 65536, 0, -65536, 0, 0, 0, 0, 1 << 30]


def difference(frames, others):
    assert frames.shape == others.shape
    return np.abs(frames.astype(float) - others).mean()


@pytest.fixture(scope="module")
def splitting_client():
    with pytest.MonkeyPatch.context() as patch, iso.Client(1, threads=3) as made:
        patch.setattr(launch, "SERVER_MODULE", faults.MODULE)
        made.probe(PLAIN)
        yield made


@pytest.mark.parametrize(
    ("name", "needs"),
    [
        ("h264_bframes.mp4", None),
        slow("zeroed_middle.mp4", None),
        ("hdr_hlg_10bit.mov", "hdr"),
        ("mpeg2_interlaced.mpg", "interlacing"),
    ],
)
def test_each_correction_leaves_other_videos_alone(client, name, needs):
    for exact in (True, False):
        info = client.probe(FILES / name, exact=exact)
        assert (info.hdr, info.interlaced) == (needs == "hdr", needs == "interlacing")
    others = [each for each in ("hdr", "interlacing") if each != needs]
    for options in ({}, {"size": 50, "crop": (40, 41)}):
        read = functools.partial(client.read, FILES / name, slice(30, 50, 4), on_damage="mask", **options)
        plain, corrected = read(), read(correct=others if needs else "all")
        assert np.array_equal(plain.data, corrected.data)
        assert np.array_equal(plain.damaged, corrected.damaged)


@pytest.mark.slow
def test_the_info_command_names_what_could_be_corrected():
    assert "(HDR)" in command("info", FILES / "hdr_hlg_10bit.mov").stdout
    assert ", interlaced" in command("info", FILES / "mpeg2_interlaced.mpg").stdout


# HDR


@functools.cache
def scene():
    """Return smooth pictures that are dark enough for tone mapping to give them back."""
    y, x = np.indices((64, 96)) / 20
    return np.stack(
        [np.dstack([115 + 70 * np.sin(x + k * y + n + 2 * k) for k in range(3)]) for n in range(3)]
    )


@functools.cache
def hdr_video(transfer, *, is_turned=False):
    frames = make.hdr_frames((scene() / 255) ** 2.4, transfer)
    options = {"x265-params": "log-level=none:lossless=1:pools=none", "preset": "ultrafast"}
    tags = {"color_trc": transfer, "color_primaries": BT2020, "colorspace": BT2020}
    return make.written(
        frames, "libx265", options, container="mov", matrix=TURNED if is_turned else None, **tags
    )


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_tone_mapping_gives_back_the_picture_that_was_made_hdr(client, transfer):
    assert difference(client.read(hdr_video(transfer)).data, scene()) > 10
    assert difference(client.read(hdr_video(transfer), correct="hdr").data, scene()) < 2


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_greys_stay_grey_and_highlights_keep_their_order(client, transfer):
    whites = [0, 0.01, 0.18, 0.5, 1, 2, 1000 / 203]
    frames = make.hdr_frames([np.full((16, 16, 3), light) for light in whites], transfer)
    video = make.written(frames, "ffv1", container="matroska", color_trc=transfer)  # With no other tag.
    greys = client.read(video, correct="all").data[:, 8, 8]
    assert np.abs(greys - np.array([0, 37, 125, 191, 228, 246, 255])[:, None]).max() <= 2


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"size": 33},
        {"size": (101, 75), "interpolation": "bicubic"},
        {"crop": iso.CropAt((31, 17), 0.3)},
        {"size": 48, "crop": iso.RandomCrop((33, 35)), "seed": 1},
        {"crop": iso.RandomResizedCrop((24, 24)), "flip": 1, "seed": 2},
    ],
    ids=str,
)
def test_a_phones_video_is_tone_mapped_at_every_size_and_in_every_format(client, options):
    plain = make.yuv_frames(scene().round().astype(np.uint8), "rgb24")
    original = make.written(plain, "png", container="mov", matrix=TURNED)
    read = functools.partial(client.read, hdr_video(HLG, is_turned=True), correct="all", **options)
    rgb = read().data
    assert difference(rgb, client.read(original, **options).data) < 2.5
    assert np.array_equal(read(pixel_format="bgr24").data, rgb[..., ::-1])
    assert np.abs(read(pixel_format="rgb48").data / 256 - rgb).max() < 1
    assert np.abs(read(pixel_format="gray").data.squeeze() - rgb @ [0.2126, 0.7152, 0.0722]).max() <= 1.1


# Interlacing


@functools.cache
def interlaced_video(codec="libx264", order="tff", container="mp4"):
    frames = make.woven(
        pictures("natural", 64, 48, 64), order, "yuv422p10le" if codec == "prores_ks" else "yuv420p"
    )
    options = {
        "libx264": X264_INTERLACED,
        "mpeg2video": {"flags": "+ildct+ilme", "g": "9", "bf": "2"},
        "prores_ks": {"flags": "+ildct", "qscale": "4"},
    }
    return make.written(frames, codec, options[codec], container=container)


@functools.cache
def by_ffmpeg(video):
    return make.as_rgb(make.filtered(make.decoded(video), BWDIF))


@pytest.mark.parametrize(
    ("codec", "order", "container"),
    [
        ("libx264", "tff", "mp4"),
        ("mpeg2video", "bff", "mpegts"),
        slow("libx264", "bff", "mpegts"),
        slow("prores_ks", "tff", "mov"),
    ],
)
def test_deinterlaced_frames_are_ffmpegs_however_they_are_read(
    client, splitting_client, codec, order, container
):
    video, draws = interlaced_video(codec, order, container), random.Random(0)
    expected = by_ffmpeg(video)
    assert difference(client.read(video).data, expected) > 0.5
    for reading in (client, splitting_client):
        assert np.array_equal(reading.read(video, correct="interlacing").data, expected)
        for frames in ([0], [31], [7, 8], [8, 16, 24], *(draws.sample(range(32), 5) for _ in range(3))):
            assert np.array_equal(reading.read(video, frames, correct="interlacing").data, expected[frames])
    with client.open(video, correct="interlacing") as reader:
        assert np.array_equal(list(reader), expected)
        for frame in (5, 6, 7, 9, 9, 8, 30, 31):
            assert np.array_equal(reader[frame], expected[frame])


@pytest.mark.parametrize("order", ["tff", "bff"])
def test_a_frame_shows_the_moment_of_its_first_field(client, order):
    moments = np.stack(pictures("natural", 64, 48, 64))
    frames = client.read(interlaced_video(order=order), correct="all").data
    assert difference(frames, moments[::2]) < 0.8 * difference(frames, moments[1::2])


def test_lanes_deinterlace_and_a_loop_decodes_each_packet_once(splitting_client, counting_client):
    video = interlaced_video()
    faults.counts(splitting_client)
    assert np.array_equal(
        splitting_client.read(video, [8, 16, 24], correct="all").data, by_ffmpeg(video)[8::8]
    )
    assert faults.counts(splitting_client)["lanes"] > 1
    with counting_client.open(video, correct="all") as reader:
        faults.counts(counting_client)
        for frame in range(32):
            reader.read([frame])
        assert faults.counts(counting_client)["packets"] <= 32 + 8


@pytest.mark.slow
def test_a_long_video_is_deinterlaced_in_little_memory():
    frames = make.woven(pictures("natural", 640, 480, 16), "tff") * 50  # They would take 184 MB.
    video = make.written(frames, "libx264", {**X264_INTERLACED, "preset": "ultrafast", "bf": "2"})
    with iso.Client(1, threads=3, limits=iso.Limits(memory="128MiB")) as client:
        whole = client.read(video, correct="all", size=16)
        assert whole.info.interlaced
        for stride in (2, 8):
            some = client.read(video, slice(0, None, stride), correct="all", size=16)
            assert np.array_equal(some.data, whole.data[::stride])


def test_a_progressive_video_costs_no_neighbours(counting_client):
    def packets(**options):
        faults.counts(counting_client)
        counting_client.read(PLAIN, iso.Keyframes(), **options)
        return faults.counts(counting_client)["packets"]

    packets()
    assert packets(correct="all") == packets()


def test_only_the_interlaced_frames_of_a_mixed_video_change(client):
    frames = make.woven(pictures("natural", 64, 48, 24), "tff")
    progressive = [0, 1, 2, 6, 8]
    for number in progressive:
        (frames[number],) = make.filtered([frames[number]], "setfield=prog")
    video = make.written(frames, "ffv1", container="nut")
    assert not client.probe(video).interlaced
    singles = np.concatenate([client.read(video, [number], correct="all").data for number in range(12)])
    whole = client.read(video, correct="all").data
    assert np.array_equal(whole, singles)
    assert np.array_equal(whole[progressive], client.read(video, progressive).data)
    assert np.array_equal(whole[4:], by_ffmpeg(video)[4:])  # FFmpeg makes its first from one field alone.


def test_film_that_is_marked_for_pulldown_is_left_alone(client):
    options = {"x264-params": "pic-struct=1:keyint=5:bframes=0:scenecut=0"}
    video = make.with_pulldown(
        make.written(make.yuv_frames(pictures("natural", 64, 48, 16)), "libx264", options)
    )
    singles = [client.read(video, [frame], correct="all").data for frame in range(16)]
    assert np.array_equal(np.concatenate(singles), make.as_rgb(make.decoded(video)))


def test_views_with_and_without_corrections_share_a_read(client):
    video = interlaced_video()
    views = [
        iso.View([3, 4, 20], correct="all"),
        iso.View([4, 5, 12]),
        iso.View([4, 30], correct="all", size=20),
    ]
    corrected, plain, small = client.read_views(video, views)
    assert np.array_equal(corrected.data, by_ffmpeg(video)[[3, 4, 20]])
    assert np.array_equal(plain.data, client.read(video, [4, 5, 12]).data)
    assert np.array_equal(small.data, client.read(video, [4, 30], correct="all", size=20).data)


def test_a_frame_beside_a_damaged_one_is_flagged(client, splitting_client):
    video, beside = interlaced_video(), 0
    with av.open(io.BytesIO(video)) as container:
        places = [packet.pos for packet in container.demux(video=0) if packet.size]
    for place in places[5:24:6]:
        copy = video[:place] + bytes(8) + video[place + 8 :]
        damaged = client.read(copy, on_damage="mask").damaged
        flagged = np.convolve(damaged, [1, 1, 1], "same") > 0
        beside += (flagged & ~damaged).sum()
        for reading, frames in ((client, slice(None)), (splitting_client, slice(1, None, 3))):
            clip = reading.read(copy, frames, correct="all", on_damage="mask")
            assert np.array_equal(clip.damaged, flagged[frames])
            assert np.array_equal(clip.data[~clip.damaged], by_ffmpeg(video)[frames][~clip.damaged])
        with pytest.raises(iso.DamagedVideoError):
            client.read(copy, flagged.argmax(), correct="all")
        clip = client.read(copy, correct="all", on_damage="nearest")
        assert not flagged[clip.indices].any()
        assert np.array_equal(clip.data, by_ffmpeg(video)[clip.indices])
    assert beside >= 8


# Aspect


def square_of_noise():
    return make.yuv_frames([np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)] * 2)


ORIENTATIONS = [
    [a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30]
    for one in (1, -1)
    for other in (1, -1)
    for a, b, c, d in ((one, 0, 0, other), (0, one, other, 0))
]


def upright(stored, info):
    return np.rot90(stored[:, :, ::-1] if info.mirrored else stored, -info.rotation // 90, (1, 2))


@pytest.mark.parametrize("matrix", ORIENTATIONS, ids=lambda matrix: str(np.sign(matrix[:5])))
def test_the_containers_crop_is_taken_before_the_turn(client, matrix):
    plain = make.written(square_of_noise(), "libx264", matrix=matrix)
    stored = make.as_rgb(make.decoded(plain))
    mp4 = make.with_clean_aperture(plain, 50, 36, rightwards=3, downwards=-4)
    for video in (mp4, make.remuxed(mp4, "matroska")):
        clip = client.read(video, correct="aspect")
        assert np.array_equal(clip.data, upright(stored[:, 2:38, 10:60], clip.info))
        assert np.array_equal(client.read(video, correct="hdr").data, upright(stored, clip.info))


@pytest.mark.parametrize("matrix", ORIENTATIONS, ids=lambda matrix: str(np.sign(matrix[:5])))
def test_a_circle_of_wide_pixels_comes_out_round(client, matrix):
    y, x = np.indices((48, 64)) + 0.5
    disc = np.hypot(2 * (x - 30), y - 20) < 14
    picture = np.dstack([(255 * disc).astype(np.uint8)] * 3)
    plain = make.written(
        make.yuv_frames([picture]), "libx264", {"qp": "0"}, matrix=matrix, sample_aspect_ratio=2
    )
    clip = client.read(make.with_clean_aperture(plain, 50, 36, rightwards=3, downwards=-4), correct="aspect")
    y, x = np.indices((36, 100)) + 0.5
    expected = upright(np.hypot(x - 40, y - 18)[None, ..., None] < 14, clip.info)
    assert difference(clip.data[..., :1] > 127, expected) < 0.01


@pytest.mark.parametrize(
    "aperture",
    [(0, 0), (64, 0), (-8, 20), (65, 48), (1 << 30, 1 << 30), (20, 20, 1 << 30, 0), (20, 20, 0, -99)],
    ids=str,
)
def test_an_absurd_crop_is_ignored(client, aperture):
    plain = make.written(square_of_noise(), "libx264")
    clip = client.read(make.with_clean_aperture(plain, *aperture), correct="all")
    assert np.array_equal(clip.data, client.read(plain).data)
