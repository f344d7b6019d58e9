"""The direct way through a worker gives what the careful way gives, and ordinary reads take it."""

import contextlib
import io
import itertools
import logging
import struct
import tarfile
from pathlib import Path

import av
import numpy as np
import pytest

import isolated_decode as iso
from isolated_decode.reading import short
from isolated_decode.supervisor.worker import Worker
from isolated_decode_worker.wire import messages

from ..corpus import FILES, MORE, ODD, PLAIN
from ..support.damage import KINDS, damaged_copy
from ..support.encodes import pictures
from ..support.faults import counts, with_fault
from ..support.servers import web_server
from ..support.slow import one_in, slow
from ..support.videos import encode
from .test_shortcuts import PACKED, assert_same_index, remuxed, slow_client  # noqa: F401
from .test_splices import packets_of
from .test_valid_files import PATHS

# ffmpeg -f lavfi -i testsrc2=64x48:25:2 -c:v libxvid -bf 2 -g 12 a.avi
# mkvmerge -o xvid_by_mkvmerge.mkv a.avi
BY_MKVMERGE = Path(__file__).with_name("xvid_by_mkvmerge.mkv")
ORDINARY = [
    PLAIN,
    BY_MKVMERGE,
    PACKED,
    *(FILES / name for name in [
        "av1.mp4", "editlist_trim.mp4", "fragmented.mp4", "h264_bframes.avi", "h264_bframes.mkv",
        "hdr_hlg_10bit.mov", "hevc_open_gop.mp4", "mediarecorder.webm", "rotate_90.mp4", "vfr.mp4",
        "vp9_altref.webm",
    ]),
    *(MORE / name for name in [
        "av1.webm", "browser_h264.webm", "click_aac.mp4", "click_opus.webm", "hevc_cut.mkv",
        "mpeg4_bframes.avi", "opencv_mp4v.mp4", "vp9.mp4", "xvid_packed.mkv",
    ]),
]  # fmt: skip


@contextlib.contextmanager
def only_direct_reads(client):
    before = client.stats()
    yield
    assert client.stats().direct_reads > before.direct_reads
    assert client.stats().careful_reads == before.careful_reads


def with_two_sounds(path):
    """Both are marked as default, and the second has the higher rate."""
    with av.open(path, "w") as output:
        video = output.add_stream("mpeg4", 25, width=16, height=16)
        sounds = [output.add_stream("ac3", rate, layout="mono") for rate in (32000, 48000)]
        for sound in sounds:
            sound.disposition = av.stream.Disposition.default.value
        output.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))) + video.encode())
        for sound in sounds:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 3072), np.int16), layout="mono")
            silence.sample_rate, silence.pts = sound.rate, 0
            output.mux(sound.encode(silence) + sound.encode())
    return path.read_bytes()


def turned(path, a, b, c, d):
    matrix = [a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30]
    return encode(path, pictures("natural", 64, 48, 3), matrix=matrix).read_bytes()


def trimmed(path, start, milliseconds):
    data = path.read_bytes()
    at = data.index(b"elst") + 12
    return data[:at] + struct.pack(">Ii", milliseconds, start) + data[at + 8 :]


def case(name, make, *arguments, is_slow=False):
    """`make` gets a path with the suffix of `name`, and returns the video's bytes."""
    return (slow if is_slow else pytest.param)(name, lambda path: make(path, *arguments), id=name)


def cases():
    for path in [*PATHS, *sorted(ODD.glob("[hv]*")), BY_MKVMERGE]:
        yield case(path.name, lambda _, path: path.read_bytes(), path)
    for suffix in ("mp4", "mkv", "avi"):
        yield case(f"two sounds.{suffix}", with_two_sounds)
    for matrix in [(0, 1, -1, 0), (-1, 0, 0, 1), (0, 1, 1, 0)]:
        yield case(f"turned {matrix}.mkv", turned, *matrix)
    fragments = {"movflags": "frag_keyframe+empty_moov"}
    yield case(
        "vp9 in fragments.mp4", lambda path: remuxed(MORE / "vp9.mp4", path, options=fragments).read_bytes()
    )
    yield case("stray byte.webm", lambda _: (FILES / "mediarecorder.webm").read_bytes() + b"\xa3")
    edits = itertools.product([PLAIN, FILES / "hevc_open_gop.mp4"], [0, 5000, 13312, 13313], [700, 960, 3000])
    for number, edit in enumerate(edits):
        name = f"trimmed {edit[1:]} {edit[0].name}"
        yield case(name, lambda _, edit: trimmed(*edit), edit, is_slow=number % 7 > 0)
    for number, (path, kind, seed) in enumerate(itertools.product(ORDINARY, KINDS, range(3))):
        make = lambda _, path, *damage: damaged_copy(path.read_bytes(), *damage)  # noqa: E731
        yield case(f"damaged: {kind} {seed} {path.name}", make, path, seed, kind, is_slow=number % 19 > 0)


def outcome(client, source, frames=None):
    try:
        return client.read(source, frames, on_damage="mask")
    except iso.VideoError as error:
        return type(error)


@pytest.mark.parametrize(("name", "make"), list(cases()))
@pytest.mark.one_in(5)
def test_both_ways_give_the_same(counting_client, slow_client, tmp_path, name, make):  # noqa: F811
    data, is_damaged = make(tmp_path / f"a{Path(name).suffix}"), name.startswith("damaged")
    expected = outcome(slow_client, data)
    # In a read from a later GOP, another keyframe stands in for the first picture.
    for frames in (None, iso.ClipAt(0.8, 3, 2)):
        clip = outcome(counting_client, data, frames)
        if isinstance(expected, type):
            assert clip is expected
        elif is_damaged:  # Tables know more of lost frames than a pass does, but what both vouch for agrees.
            for frame, pixels in zip(clip.indices[~clip.damaged], clip.data[~clip.damaged], strict=True):
                assert frame < len(expected.data)
                assert expected.damaged[frame] or np.array_equal(pixels, expected.data[frame]), frame
            assert frames or clip.damaged.any() == expected.damaged.any()
        else:
            assert clip.info == expected.info
            assert not clip.damaged.any()
            assert np.array_equal(clip.timestamps, expected.timestamps[clip.indices])
            assert np.array_equal(clip.data, expected.data[clip.indices])
    if not is_damaged:
        assert_same_index(counting_client, slow_client, data)


@pytest.fixture
def sent(monkeypatch):
    """The requests that go to workers."""
    requests, send = [], Worker.send

    def noting(worker, request_id, message, *others):
        if isinstance(message, messages.Request):
            requests.append(message)
        send(worker, request_id, message, *others)

    monkeypatch.setattr(Worker, "send", noting)
    return requests


@pytest.mark.parametrize("path", ORDINARY, ids=lambda path: path.name)
def test_an_ordinary_read_takes_one_message_and_opens_no_demuxer(counting_client, sent, path):
    counts(counting_client)
    sent.clear()
    with only_direct_reads(counting_client):
        counting_client.read(path.read_bytes(), iso.ClipAt(0.7, 3, 2))
    assert len(sent) == 1
    assert counts(counting_client)["demuxers"] == 0


def test_a_browser_may_leave_a_stray_byte(client):
    with only_direct_reads(client):
        client.read((FILES / "mediarecorder.webm").read_bytes() + b"\xa3", -1)


@pytest.mark.parametrize("frame", [0, 48])
def test_a_read_decodes_no_first_picture(counting_client, frame):
    counts(counting_client)
    counting_client.read(PLAIN.read_bytes() + b"\0\0\0\x08free", frame)
    assert counts(counting_client)["bytes"] == packets_of(PLAIN)[frame][1]


def test_every_selection_shape_and_segment_takes_one_direct_message(client, sent):
    selections = [
        None, 3, [9, 2, 2], slice(5, 60, 7), iso.Uniform(3), iso.Uniform(3, start=1, snap=True),
        iso.Uniform(3, jitter=True), iso.AtRate(2), iso.AtTimes([0.5, 2]), iso.Between(1, 1.2),
        iso.Keyframes(), iso.ClipAt(0.5, 3, fps=10), iso.RandomClip(3, 2),
    ]  # fmt: skip
    shapes = [
        {}, {"size": 32}, {"size": (20, 30), "pixel_format": "gray"}, {"size": iso.Fit(max_side=40)},
        {"size": iso.Cover(16, 16), "crop": (16, 16)}, {"crop": iso.RandomCrop((8, 8)), "flip": 0.5},
        {"crop": iso.RandomResizedCrop((8, 8)), "layout": "CTHW"}, {"crop": iso.CropAt((8, 8), 0.25)},
    ]  # fmt: skip
    data = PLAIN.read_bytes()
    with only_direct_reads(client):
        for frames, shape in zip(selections, itertools.cycle(shapes)):
            client.read(data, frames, **shape)
        client.read_views(data, [iso.View(iso.Uniform(2), size=16), iso.View(iso.RandomClip(2), crop=(8, 8))])
        client.read(iso.Segment(data, 1, 2), iso.Uniform(2))
        client.read(iso.Segment(data, frames=range(30, 50)), iso.Uniform(2))
    assert len(sent) == len(selections) + 3


@pytest.mark.parametrize("path", [PLAIN, FILES / "h264_bframes.mkv", PACKED], ids=lambda path: path.name)
def test_every_kind_of_source_goes_the_direct_way(client, tmp_path, path):
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.add(path, "video")
    with web_server({"video": (data := path.read_bytes())}) as server:
        for source in (
            path,
            iso.OnDemand(io.BytesIO(data)),
            f"{tmp_path}/a.tar::video",
            f"{server.url}/video",
        ):
            with only_direct_reads(client):
                client.read(source, iso.Uniform(3))
                with client.open(source) as video:
                    video.read(40), video.read(41), video.read([3, 50])


def test_datasets_loaders_and_drop_ins_go_the_direct_way(client):
    from isolated_decode.compat import decord, torchcodec, torchvision
    from isolated_decode.default_client import default_client
    from isolated_decode.torch import ClipDataset, ClipLoader

    dataset = ClipDataset([PLAIN, PACKED], iso.RandomClip(2), size=(16, 16), client=client)
    reads = [
        lambda: dataset[0],
        lambda: list(ClipLoader(dataset, batch_size=2)),
        lambda: decord.VideoReader(str(PLAIN)).get_batch([3, 40]),
        lambda: torchcodec.decoders.VideoDecoder(PLAIN).get_frames_at([3, 40]),
        lambda: torchvision.io.read_video(str(PLAIN), 1, 1.2, pts_unit="sec"),
    ]
    previous = default_client()
    iso.set_default_client(client)
    try:
        for read in reads:
            with only_direct_reads(client):
                read()
    finally:
        iso.set_default_client(previous)


@pytest.mark.parametrize(
    ("name", "reason"),
    [("h264.ts", "its format has no tables"), ("editlist_two_spans.mp4", "its edit list has several parts")],
)
def test_the_log_says_why_a_read_took_the_careful_way(client, caplog, name, reason):
    before = client.stats().careful_reads
    with caplog.at_level(logging.DEBUG, "isolated_decode"):
        client.read(FILES / name, 0)
    assert f"the careful way, since {reason}" in caplog.text
    assert client.stats().careful_reads == before + 1


def test_a_crash_in_the_first_frame_names_the_frames(faulty):
    with pytest.raises(iso.WorkerCrashedError, match="asked for frames 30, 70") as caught:
        faulty().read(with_fault("describe_and_crash_in_decoding"), [70, 30])
    assert caught.value.indices == [30, 70]


@pytest.mark.parametrize("path", one_in(2, [FILES / "rotate_90.mp4", PACKED, FILES / "zeroed_middle.mp4"]))
def test_the_short_path_gives_what_the_long_one_does(client, monkeypatch, path):
    def read_all():
        with client.open(
            path, size=24, crop=(16, 20), flip=True, layout="CTHW", on_damage="nearest"
        ) as video:
            wanted = [0, 1, [2, 9], slice(4, 12, 3), np.array([5, 6]), len(video) // 2, len(video) - 1]
            return [
                {name: (np.shape(value), np.asarray(value).tolist()) for name, value in vars(clip).items()}
                for clip in map(video.read, wanted)
            ]

    served, read = [], short.read
    monkeypatch.setattr(short, "read", lambda *arguments: served.append(read(*arguments)) or served[-1])
    found = read_all()
    assert sum(clip is not None for clip in served) >= 5
    monkeypatch.setattr(short, "serves", lambda *arguments: False)
    assert found == read_all()


def test_a_backward_loop_decodes_each_gop_about_once(counting_client, plain_frames):
    with counting_client.open(PLAIN) as video:
        counts(counting_client)
        frames = [video.read(frame).data[0] for frame in reversed(range(100))]
    assert counts(counting_client)["packets"] <= 110
    assert np.array_equal(frames, plain_frames[::-1])
