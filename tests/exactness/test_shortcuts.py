"""Each shortcut to a frame index gives what a pass or a full decode gives, and the usual files take one."""

from fractions import Fraction

import av
import numpy as np
import psutil
import pytest

import isolated_decode as iso
from isolated_decode.supervisor import launch

from ..corpus import FILES, MORE, PLAIN
from ..support.faults import counts
from ..support.slow import one_in
from ..support.videos import encode, full_decode
from .test_splices import packets_of, rewritten, unflagged
from .test_valid_files import PATHS, assert_any_frames_are_right

PACKED = FILES / "xvid_packed.avi"
UNCODED = b"\0\0\1\xb6\x51\x4f"  # The third frame of a second, at 25 fps.


@pytest.fixture(scope="module")
def slow_client():
    with iso.Client(1, threads=1) as made:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(launch, "SERVER_MODULE", "tests.support.worker_without_shortcuts")
            made.probe(PLAIN)
        yield made
        assert made.stats().restarts == 0


def assert_same_index(client, slow_client, source):
    with client.open(source) as video, slow_client.open(source) as expected:
        assert video.info == expected.info
        assert np.array_equal(video.timestamps, expected.timestamps)
        assert np.array_equal(video.keyframes, expected.keyframes)
    assert client.probe(source, exact=False) == slow_client.probe(source, exact=False)


def assert_opens_quickly_and_reads_exactly(counting_client, slow_client, path):
    counts(counting_client)
    counting_client.probe(path)
    assert counts(counting_client)["packets"] <= 10
    assert_same_index(counting_client, slow_client, path)
    expected = full_decode(path)
    counts(counting_client)
    assert np.array_equal(counting_client.read(path.read_bytes(), range(len(expected))).data, expected)
    assert counts(counting_client)["packets"] <= len(expected) + 10  # So nothing looked like damage.
    for frames in (range(1, len(expected), 7), [-2], [-1]):
        assert np.array_equal(counting_client.read(path, frames).data, expected[frames]), frames


@pytest.mark.slow
def test_the_corpus_reads_the_same_from_saved_indexes(slow_client, tmp_path):
    with iso.Client(1, index_cache=tmp_path) as writer:
        for path in PATHS:
            writer.probe(path)
    assert len(list(tmp_path.glob("*/*.index"))) > len(PATHS) / 2
    with iso.Client(1, index_cache=tmp_path) as reader:
        for path in PATHS:
            assert_same_index(reader, slow_client, path)
            assert_any_frames_are_right(reader, path, path)


@pytest.mark.parametrize(
    "path",
    [PACKED, FILES / "h264_bframes.avi", MORE / "mpeg4_bframes.avi",
     FILES / "open_gop_cut.mkv", MORE / "hevc_cut.mkv"],
    ids=lambda path: path.name,
)  # fmt: skip
def test_b_frames_in_an_avi_and_an_open_start_cost_no_full_decode(counting_client, slow_client, path):
    assert_opens_quickly_and_reads_exactly(counting_client, slow_client, path)


def remuxed(original, path, change=lambda packets: packets, options=None):
    """Copy a video stream. An AVI's packets are plain bytes, and None stands for a dropped frame."""
    with (
        av.open(original, metadata_errors="replace") as source,
        av.open(path, "w", options=options or {}) as target,
    ):
        stream = target.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux(video=0) if packet.size]
        if path.suffix != ".avi":
            for packet in change(packets):
                packet.stream = stream
                target.mux(packet)
            return path
        stream.time_base = Fraction(1, 25)
        for number, data in enumerate(change(list(map(bytes, packets)))):
            if data:
                packet = av.Packet(data)
                packet.stream, packet.time_base, packet.pts, packet.dts = (
                    stream,
                    Fraction(1, 25),
                    number,
                    number,
                )
                target.mux(packet)
    return path


def from_second_keyframe(packets):
    return packets[[number for number, packet in enumerate(packets) if packet.is_keyframe][1] :]


@pytest.mark.parametrize(
    ("original", "change"),
    [
        (PACKED, lambda packets: [packets[0], b"\x7f", *packets[1:]]),
        (FILES / "latin1_metadata.avi", lambda packets: [*packets[:2], UNCODED, *packets[3:]]),
        (PACKED, lambda packets: packets[:15]),
        (FILES / "h264_bframes.avi", lambda packets: [*packets[:9], None, None, *packets[9:]]),
    ],
    ids=["a dropped frame as in HMDB51", "an uncoded frame", "a packed end", "a gap"],
)
def test_an_avis_placeholders_are_counted_as_the_decoder_does(
    counting_client, slow_client, tmp_path, original, change
):
    path = remuxed(original, tmp_path / "a.avi", change)
    assert_opens_quickly_and_reads_exactly(counting_client, slow_client, path)


@pytest.mark.parametrize(
    ("original", "change"),
    [
        (MORE / "mpeg4_bframes.avi", lambda packets: [*packets[:5], packets[2], *packets[5:]]),
        (PACKED, lambda packets: [*packets[:17], packets[16]]),
    ],
    ids=["a B-frame that the decoder drops", "an uncoded end"],
)
def test_an_odd_avi_is_counted_by_decoding_it(counting_client, slow_client, tmp_path, original, change):
    path = remuxed(original, tmp_path / "a.avi", change)
    assert counting_client.probe(path).num_frames == len(full_decode(path))
    assert_same_index(counting_client, slow_client, path)


@pytest.mark.parametrize("name", ["h264_open_gop.mp4", "hevc_open_gop.mp4"])
def test_a_quicktime_file_may_begin_with_an_open_gop(counting_client, slow_client, tmp_path, name):
    path = remuxed(FILES / name, tmp_path / "a.mov", from_second_keyframe, {"use_editlist": "0"})
    assert_opens_quickly_and_reads_exactly(counting_client, slow_client, path)


@pytest.mark.parametrize("name", ["h264_open_gop.mp4", "hevc_open_gop.mp4"])
@pytest.mark.parametrize("frames", [1.5, 5.5])
def test_leading_frames_are_lost_whatever_their_times_say(
    counting_client, slow_client, tmp_path, name, frames
):
    def with_an_early_first_frame(packets):
        """FFmpeg does this to start a fragmented MP4 at zero."""
        first, *rest = from_second_keyframe(packets)
        first.pts, first.dts = (time - int(frames * first.duration) for time in (first.pts, first.dts))
        return [first, *rest]

    options = {"movflags": "frag_keyframe+empty_moov"}
    path = remuxed(FILES / name, tmp_path / "a.mp4", with_an_early_first_frame, options)
    assert len(full_decode(path)) < len(packets_of(path))
    assert_opens_quickly_and_reads_exactly(counting_client, slow_client, path)


def test_a_packed_avi_may_begin_with_an_open_gop(counting_client, slow_client, tmp_path):
    def from_packed_keyframe(packets):
        kinds = ([picture[0] >> 6 for picture in data.split(b"\0\0\1\xb6")[1:]] for data in packets)
        return packets[list(kinds).index([0, 2]) :]  # An I-frame and a B-frame.

    path = remuxed(PACKED, tmp_path / "a.avi", from_packed_keyframe)
    assert_opens_quickly_and_reads_exactly(counting_client, slow_client, path)


@pytest.mark.parametrize("settings", ["interlaced=1", "nal-hrd=vbr:vbv-maxrate=500:vbv-bufsize=500"])
def test_broadcast_h264_in_an_avi_costs_no_full_decode(counting_client, slow_client, tmp_path, settings):
    original = encode(tmp_path / "a.h264", range(24), options={"x264-params": f"{settings}:b-adapt=0"})
    path = remuxed(original, tmp_path / "a.avi")
    assert_opens_quickly_and_reads_exactly(counting_client, slow_client, path)


@pytest.mark.parametrize(
    "flags",
    ["frag_keyframe", "frag_every_frame+empty_moov", "dash+global_sidx+frag_keyframe", "cmaf+frag_keyframe"],
)
def test_each_layout_of_fragments(counting_client, slow_client, tmp_path, flags):
    path = remuxed(PLAIN, tmp_path / "a.mp4", options={"movflags": flags})
    assert_opens_quickly_and_reads_exactly(counting_client, slow_client, path)


@pytest.mark.parametrize(
    ("name", "settings", "muxing"),
    [
        ("a.mp4", {}, {}),
        ("a.mp4", {"g": "2"}, {}),
        ("a.mp4", {}, {"movflags": "frag_keyframe+empty_moov"}),
        ("a.mkv", {}, {}),
        ("a.avi", {}, {}),
    ],
    ids=["mp4", "mp4 without B-frames", "fragments", "matroska", "avi"],
)
def test_opening_reads_little_of_a_file(counting_client, tmp_path, name, settings, muxing):
    noise = np.random.default_rng(0).integers(0, 256, (40, 128, 192, 3), np.uint8)
    options = {"preset": "superfast", "crf": "5", **settings}
    path = encode(tmp_path / name, list(noise), options=options)
    if muxing:
        path = remuxed(path, tmp_path / "fragmented.mp4", options=muxing)
    counts(counting_client)
    worker = psutil.Process(counting_client.stats().worker_pids[0])
    before = worker.io_counters().read_chars
    assert counting_client.probe(path).num_frames == 40
    assert worker.io_counters().read_chars - before < path.stat().st_size / 2


def zeroed(data, at, count):
    return data[:at] + bytes(count) + data[at + count :]


def test_zeros_in_the_header_of_a_packed_b_frame_renumber_nothing(client):
    data, (position, _) = PACKED.read_bytes(), packets_of(PACKED)[4]
    clip = unflagged(client, zeroed(data, data.index(b"\0\0\1\xb6", position + 4), 64), PACKED)
    assert clip.damaged.any()


@pytest.mark.parametrize("chunk", [26, 46, 65])
def test_a_packed_avi_recovers_exactly_after_lost_chunks(client, chunk):
    clip = unflagged(client, zeroed(PACKED.read_bytes(), packets_of(PACKED)[chunk][0] + 40, 4096), PACKED)
    assert not clip.damaged[-10:].any()


@pytest.mark.parametrize("offset", one_in(3, [5, 6, 7]))
def test_zeros_in_an_order_count_renumber_nothing(client, offset):
    path = FILES / "h264_bframes.avi"
    for position, _ in [packet for packet in packets_of(path) if packet[1] > 40][1:9]:
        assert unflagged(client, zeroed(path.read_bytes(), position + offset, 24), path).damaged.any()


@pytest.mark.parametrize("path", [FILES / "latin1_metadata.avi", PACKED], ids=lambda path: path.name)
@pytest.mark.parametrize("size", [bytes(4), b"\xff" * 4])
def test_a_damaged_entry_of_an_avis_index_is_no_dropped_frame(client, path, size):
    data, expected = path.read_bytes(), full_decode(path)
    for entry in (5, 6, 7):
        at = data.rindex(b"idx1") + 8 + 16 * entry + 12
        assert len(unflagged(client, data[:at] + size + data[at + 4 :], path).data) == len(expected)


def with_two_frames_in_a_packet(container):
    """A VP9 stream with spatial layers can show several frames from one superframe."""
    with av.open(MORE / "vp9.mp4") as source:
        pair = [bytes(packet) for packet in source.demux(video=0)][5:7]
    sizes = b"".join(len(frame).to_bytes(2, "little") for frame in pair)
    changes = {5: [b"".join(pair) + b"\xc9" + sizes + b"\xc9"], 6: []}
    return rewritten(MORE / "vp9.mp4", lambda number, data: changes.get(number, [data]), container)


def test_both_frames_of_a_matroska_block_count(client):
    clip = client.read(with_two_frames_in_a_packet("matroska"))
    assert np.array_equal(clip.data, full_decode(MORE / "vp9.mp4"))


def test_an_mp4_sample_with_two_frames_is_flagged(client):
    with pytest.raises(iso.DamagedVideoError, match="several pictures") as caught:
        client.read(with_two_frames_in_a_packet("mp4"))
    assert caught.value.indices == [5]


def test_a_block_whose_track_number_is_zeroed_is_not_passed_over(client):
    path = FILES / "h264_bframes.mkv"
    position, size = min(packets_of(path)[:20], key=lambda packet: packet[1])  # No other frame needs it.
    with pytest.raises(iso.DamagedVideoError):
        client.read(zeroed(path.read_bytes(), position, size))


@pytest.mark.parametrize("container", ["matroska", "mp4"])
def test_the_leading_frames_after_an_end_of_sequence_are_not_counted(client, tmp_path, container):
    original = FILES / "hevc_open_gop.mp4"
    with av.open(original) as source:
        before = [n for n, packet in enumerate(source.demux(video=0)) if packet.is_keyframe][1] - 1
    end = b"\0\0\0\2\x48\1"
    (path := tmp_path / "a").write_bytes(
        rewritten(original, lambda n, data: [data + end * (n == before)], container)
    )
    expected = full_decode(path)
    assert len(expected) < 100
    assert np.array_equal(client.read(path).data, expected)


@pytest.mark.parametrize(
    "path",
    [PLAIN, FILES / "hevc_open_gop.mp4", FILES / "h264_bframes.mkv", PACKED],
    ids=lambda path: path.name,
)
def test_opening_decodes_no_whole_first_picture(counting_client, path):
    counts(counting_client)
    counting_client.probe(path, exact=False)
    assert 0 < counts(counting_client)["bytes"] < packets_of(path)[0][1] - 500
