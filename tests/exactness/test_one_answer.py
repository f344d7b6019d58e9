"""A video gives the same frames, flags and keyframes however it is reached, and wherever a read begins."""

import io
import struct
import tarfile

import av
import numpy as np
import pytest

import isolated_decode as iso

from ..corpus import FILES, MORE, ODD, PLAIN
from ..remote.conftest import tiny_steps  # noqa: F401
from ..support import uncorrected
from ..support.encodes import pictures
from ..support.servers import sampled_etag, web_server
from ..support.videos import encode, full_decode
from .test_shortcuts import remuxed
from .test_splices import rewritten

CORPUS = sorted(path for folder in (FILES, MORE, ODD) for path in folder.iterdir() if path.suffix != ".json")
B_FRAMES = {
    "libx264": {"x264-params": "b-adapt=0:bframes=3:scenecut=0:keyint=12"},
    "libx265": {"x265-params": "b-adapt=0:bframes=3:scenecut=0:keyint=12:log-level=none:pools=none:info=0"},
    "mpeg4": {"bf": "2", "g": "12"},
    "mpeg2video": {"bf": "2", "g": "12"},
}
pytestmark = pytest.mark.usefixtures("tiny_steps")


@pytest.fixture(scope="module")
def web():
    with web_server({}) as server:
        server.etag = sampled_etag
        yield server


def answer(client, source):
    """Return the frames' count, the keyframes, and the pixels and flags of two frames that need a seek."""
    try:
        with client.open(source, on_damage="mask") as video:
            clip = video.read([len(video) * 2 // 3, -1])
            return len(video), video.keyframes.tolist(), clip.data.tobytes(), clip.damaged.tolist()
    except iso.VideoError as error:
        return type(error)


@pytest.mark.parametrize("path", CORPUS, ids=lambda path: path.name)
@pytest.mark.one_in(5)
def test_every_way_to_a_corpus_file_gives_one_answer(client, web, tmp_path, path):
    web.files[path.name] = data = path.read_bytes()
    with tarfile.open(tmp_path / "all.tar", "w") as tar:
        tar.add(path, path.name)
    expected = answer(client, path)
    ways = {
        "bytes": data,
        "file object": iso.OnDemand(io.BytesIO(data)),
        "URL": f"{web.url}/{path.name}",
        "member": f"{tmp_path}/all.tar::{path.name}",
        "segment": iso.Segment(path, 0, None),
    }
    assert [way for way, source in ways.items() if answer(client, source) != expected] == []
    if isinstance(expected, tuple):
        whole, frames = client.read(data, on_damage="mask"), [expected[0] * 2 // 3, -1]
        assert (whole.data[frames].tobytes(), whole.damaged[frames].tolist()) == expected[2:]


def assert_reads_as_a_full_decode(client, path, frames=None, original=None):
    """Each read gets a source of its own, so that none profits from what an earlier one found."""
    expected, data = full_decode(original or path), path.read_bytes()
    for frame in frames or range(len(expected)):
        assert np.array_equal(client.read(data, frame).data[0], expected[frame]), frame
    assert np.array_equal(client.read(data).data, expected)
    assert np.array_equal(client.read(data, range(1, len(expected), 3)).data, expected[1::3])
    with client.open(data) as video:
        assert np.array_equal(list(video), expected)
    for frame in (len(expected) // 2, -1):
        assert np.array_equal(client.read(iso.OnDemand(io.BytesIO(data)), frame).data[0], expected[frame])
    assert answer(client, iso.OnDemand(io.BytesIO(data))) == answer(client, path)


def small_video(path, codec, count=26, **options):
    return encode(path, pictures("natural", 64, 48, count), codec=codec, options=options or B_FRAMES[codec])


def late_but_for_two(packets):
    """FFmpeg 5.0 moved all packets but the first two."""
    for packet in packets[2:]:
        shift = round(0.046 / packet.time_base)
        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
    return packets


def swapped(*frames):
    def change(packets):
        one, other = (sorted(packets, key=lambda packet: packet.pts)[frame] for frame in frames)
        one.pts, other.pts = other.pts, one.pts
        for number, packet in enumerate(packets):
            packet.dts = packets[0].pts + (number - 6) * packets[0].duration
        return packets

    return change


@pytest.mark.parametrize(
    ("codec", "suffix", "change"),
    [
        ("libx264", ".mp4", late_but_for_two),
        ("libx264", ".mkv", late_but_for_two),
        ("libx264", ".mp4", swapped(13, 15)),
        ("libx264", ".ts", swapped(1, 3)),
        ("libx264", ".flv", swapped(3, 4)),
        ("libx265", ".mp4", late_but_for_two),
        ("libx265", ".mkv", swapped(11, 12)),
        ("libx265", ".ts", swapped(13, 15)),
        ("mpeg4", ".mp4", swapped(2, 3)),
        ("mpeg4", ".mkv", swapped(13, 14)),
        ("mpeg2video", ".ts", swapped(11, 12)),
    ],
)
@pytest.mark.one_in(3)
def test_times_out_of_order_move_no_frame(client, tmp_path, codec, suffix, change):
    original = small_video(tmp_path / f"original{suffix}", codec)
    path = remuxed(original, tmp_path / f"a{suffix}", change)
    assert_reads_as_a_full_decode(client, path, [1, 2, 3, 4, 11, 12, 13, 14, 15], original)
    assert (np.diff(client.read(path).timestamps) > 0).all()


def note(header, length):
    """An SEI message of user data."""
    unit = header + b"\x05" + b"\xff" * (length // 255) + bytes([length % 255]) + b"x" * length + b"\x80"
    return len(unit).to_bytes(4) + unit


@pytest.mark.parametrize(
    ("codec", "options", "container", "sample"),
    [
        ("libx264", {"bf": "0", "g": "12"}, "mp4", note(b"\x06", 24)),
        ("libx264", {"bf": "0", "g": "12"}, "matroska", note(b"\x06", 24)),
        ("libx264", {"bf": "0", "g": "3"}, "mp4", note(b"\x06", 200)),
        ("libx264", {}, "mp4", note(b"\x06", 3000)),
        ("libx264", {"bf": "0", "g": "3"}, "mp4", note(b"\x06", 3000)),
        ("libx265", {}, "mp4", note(b"\x4e\x01", 600)),
        ("libsvtav1", {"g": "12"}, "mp4", b"\x7a\x14" + b"\x80" * 20),
    ],
    ids=["a note", "Matroska", "many GOPs", "a long note", "both", "HEVC", "AV1's padding"],
)
@pytest.mark.one_in(4)
def test_a_sample_without_a_picture_is_no_frame(client, tmp_path, codec, options, container, sample):
    original = encode(tmp_path / "a.mp4", range(30), codec=codec, options=options or B_FRAMES[codec])
    data = rewritten(original, lambda number, data: [data, sample] if number == 7 else [data], container)
    (path := tmp_path / "b").write_bytes(data)
    assert_reads_as_a_full_decode(client, path, [6, 7, 8, 9, 13], original)


@pytest.mark.parametrize("early", [0, 1], ids=["with a keyframe", "with another picture"])
def test_parameter_sets_from_an_earlier_gop_reach_a_read(client, tmp_path, early):
    """The quantiser is in the PPS, which the second recording brings once."""
    first, second = (
        small_video(tmp_path / f"{qp}.mp4", "libx264", 60, preset="ultrafast", g="5", qp=qp)
        for qp in ("9", "16")
    )
    headers = {}
    for recording in (first, second):
        with av.open(recording) as source:
            record = source.streams.video[0].codec_context.extradata
            later = list(map(bytes, source.demux(video=0)))
        sps, pps = record[6:], record[9 + int.from_bytes(record[6:8]) :]
        headers[recording] = [bytes(2) + unit[: 2 + int.from_bytes(unit[:2])] for unit in (sps, pps)]
    # A stream that was copied from a camera begins with its parameter sets.
    brought = {0: b"".join(headers[first]) * early, 10 + early: headers[second][1]}
    (path := tmp_path / "a.mp4").write_bytes(
        rewritten(first, lambda n, data: [brought.get(n, b"") + (data if n < 10 + early else later[n])])
    )
    assert np.array_equal(full_decode(path)[15:], full_decode(second)[15:])
    assert_reads_as_a_full_decode(client, path, [40])


@pytest.mark.parametrize("settings", ["bframes=0", "bframes=2:fake-interlaced=1"])
def test_film_with_pulldown_has_the_same_colours_after_a_seek(client, tmp_path, settings):
    options = {"x264-params": f"pic-struct=1:keyint=5:scenecut=0:{settings}"}
    frames = uncorrected.yuv_frames(pictures("natural", 64, 48, 21))
    (path := tmp_path / "a").write_bytes(
        uncorrected.with_pulldown(uncorrected.written(frames, "libx264", options))
    )
    assert_reads_as_a_full_decode(client, path, [0, 5, 10, 15, 20])


def box(name, content=b""):
    return struct.pack(">I4s", 8 + len(content), name) + content


def before_each_fragment(data, extra):
    first, *rest = data.split(b"moof")
    return b"moof".join([*(part[:-4] + extra + part[-4:] for part in [first, *rest[:-1]]), rest[-1]])


def numbered(data, numbers):
    first, *rest = data.split(b"mfhd")
    parts = (part[:4] + number.to_bytes(4) + part[8:] for part, number in zip(rest, numbers, strict=False))
    return b"mfhd".join([first, *parts])


EMPTY_FRAGMENT = box(b"moof", box(b"mfhd", bytes(8)) + box(b"free", b"padding"))
LAYOUTS = {
    "numbers that skip": lambda data: numbered(data, [1, 2, 3, 7, 8, 9]),
    "an empty fragment": lambda data: numbered(before_each_fragment(data, EMPTY_FRAGMENT), range(1, 99)),
    "many boxes between fragments": lambda data: before_each_fragment(data, 300 * box(b"free")),
    "many boxes before the movie": lambda data: data.replace(
        at := data[data.index(b"moov") - 4 :][:8], 300 * box(b"free") + at
    ),
    "a last box without a size": lambda data: data + b"\0\0\0\0free" + b"x" * 200,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_legal_layout_of_fragments_is_no_damage(client, tmp_path, layout):
    options = {"movflags": "frag_keyframe+empty_moov+default_base_moof+skip_trailer"}
    path = remuxed(PLAIN, tmp_path / "a.mp4", options=options)
    path.write_bytes(LAYOUTS[layout](path.read_bytes()))
    assert np.array_equal(client.read(path).data, full_decode(PLAIN))


def test_a_fragment_may_hold_hundreds_of_runs(client, tmp_path):
    options = {"movflags": "frag_custom+empty_moov", "frag_interleave": "1"}
    with av.open(path := tmp_path / "a.mp4", "w", options=options) as output:
        streams = [output.add_stream("mpeg4", 25, width=16, height=16) for _ in range(2)]
        for shade in range(300):
            for stream in streams:
                output.mux(
                    stream.encode(av.VideoFrame.from_ndarray(np.full((16, 16, 3), shade // 2, np.uint8)))
                )
    assert path.read_bytes().count(b"trun") > 2 * 256 * path.read_bytes().count(b"moof")
    assert np.array_equal(client.read(path, stream=1).data, full_decode(path, 1))


@pytest.mark.parametrize("suffix", [".mp4", ".ismv"])
def test_a_fragment_that_is_gone_whole_is_missed(client, tmp_path, suffix):
    options = {"movflags": "frag_keyframe+empty_moov+default_base_moof+skip_trailer"}
    parts = remuxed(PLAIN, tmp_path / f"a{suffix}", options=options).read_bytes().split(b"moof")
    with pytest.raises(iso.DamagedVideoError):
        client.read(b"moof".join([*parts[:1], parts[1][:-4] + parts[2][-4:], *parts[3:]]))


@pytest.mark.parametrize("flags", ["", "+default_base_moof"])
@pytest.mark.parametrize("second", [PLAIN, FILES / "hevc_open_gop.mp4"], ids=["alike", "another codec"])
@pytest.mark.one_in(2)
def test_fragmented_recordings_that_were_joined_lose_no_frame_in_silence(
    client, plain_frames, tmp_path, flags, second
):
    options = {"movflags": f"frag_keyframe+empty_moov{flags}"}
    data = b"".join(
        remuxed(path, tmp_path / "a.mp4", options=options).read_bytes() for path in (PLAIN, second)
    )
    with pytest.raises(iso.DamagedVideoError):
        client.read(data)
    clip = client.read(data, on_damage="mask")
    assert np.array_equal(clip.data[:100], plain_frames)
    assert not clip.damaged[:96].any()
    assert clip.damaged[100:].all()
