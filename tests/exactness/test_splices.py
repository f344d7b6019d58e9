"""Bytes that are missing, repeated or inserted move all that follows them. No frame may move with them."""

import contextlib
import io

import av
import numpy as np
import pytest

import isolated_decode as iso

from ..corpus import FILES, MORE, PLAIN
from ..support.damage import ERROR_PAGE, KINDS, Score, lists_its_frames
from ..support.slow import one_in
from ..support.videos import encode, full_decode

FRAGMENTED, AVI = FILES / "fragmented.mp4", FILES / "h264_bframes.avi"
SAMPLES = [
    MORE / "hevc_temporal_layers.mp4", MORE / "vp9.mp4", MORE / "dash_segments.mp4", AVI,
    MORE / "mpeg4_bframes.avi", MORE / "hevc_cut.mkv", MORE / "stream_longer_audio.flv",
    MORE / "click_aac.ts",
]  # fmt: skip


def packets_of(path):
    with av.open(path) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


def unflagged(client, data, original):
    """Return the clip, having checked that each unflagged frame is the original's of that index."""
    clip = client.read(data, on_damage="mask")
    assert np.array_equal(clip.data[~clip.damaged], full_decode(original)[clip.indices[~clip.damaged]])
    return clip


@pytest.mark.parametrize("path", one_in(2, SAMPLES), ids=lambda path: path.name)
@pytest.mark.one_in(2)
def test_seeded_damage_of_every_kind(client, path):
    score = Score()
    for number, kind in enumerate(KINDS):
        score.add(client, path, range(3 * number, 3 * number + 3), kind)
    assert score.misplaced == 0 or not lists_its_frames(path)
    assert score.silently_wrong <= 1
    assert score.kept >= 0.8 * score.sound


@pytest.mark.parametrize("percent", [30, 50, 70])
def test_no_frame_after_a_page_in_an_mp4_is_given(client, percent):
    data = (MORE / "hevc_temporal_layers.mp4").read_bytes()
    at = len(data) * percent // 100
    with client.open(data[:at] + ERROR_PAGE + data[at:]) as video:
        assert len(video) == 50
        with pytest.raises(iso.DamagedVideoError) as caught:
            video.read(range(45, 50))
    assert caught.value.indices == list(range(45, 50))


@pytest.mark.parametrize(
    "path", [AVI, FILES / "xvid_packed.avi", MORE / "divx3.avi"], ids=lambda path: path.name
)
@pytest.mark.parametrize("change", ["zeroed", "missing", "repeated"])
def test_an_avis_index_numbers_the_frames_after_whole_chunks_go_or_come(client, path, change):
    data, packets = path.read_bytes(), packets_of(path)
    start, stop = packets[15][0] - 8, packets[19][0] - 8
    middle = {"zeroed": bytes(stop - start), "missing": b"", "repeated": 2 * data[start:stop]}[change]
    clip = unflagged(client, data[:start] + middle + data[stop:], path)
    assert len(clip.data) == len(full_decode(path))
    assert not clip.damaged[:10].any()
    assert not clip.damaged[-10:].any()


def test_an_avi_that_has_lost_its_index_too_flags_all_after_a_loss(client):
    data, packets = AVI.read_bytes(), packets_of(AVI)
    clip = unflagged(
        client, data[: packets[15][0] + 3] + data[packets[19][0] + 9 : data.rindex(b"idx1")], AVI
    )
    assert clip.damaged[15:].all()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data, at: data[:at] + ERROR_PAGE + data[at:],
        lambda data, at: data[:at] + bytes(1024) + data[at + 1024 :],
        lambda data, at: data[:at] + bytes(len(data) - at),
        lambda data, at: data[:at] + data[data.index(b"moof", at + 8) - 4 :],
        lambda data, at: data[: at + 20],
    ],
    ids=["page", "hole", "zeroed tail", "a whole fragment missing", "cut"],
)
def test_a_fragmented_mp4_does_not_lose_fragments_in_silence(client, tmp_path, spoil):
    data = FRAGMENTED.read_bytes()
    (path := tmp_path / "a.mp4").write_bytes(spoil(data, data.index(b"moof", len(data) // 3) - 4))
    with pytest.raises(iso.DamagedVideoError):
        client.read(path)
    assert [record.status for record in iso.scan(path, client=client)] == ["damaged"]
    assert not unflagged(client, path, FRAGMENTED).damaged[:20].any()


@pytest.mark.parametrize(
    "path",
    [
        FILES / "vp8_altref.webm",
        MORE / "stream_longer_audio.flv",
        FILES / "h264.ts",
        MORE / "vp9.mp4",
        FRAGMENTED,
    ],
    ids=lambda path: path.name,
)
def test_the_packet_that_holds_a_splice_is_not_trusted(client, path):
    data, known = path.read_bytes(), {frame.tobytes() for frame in full_decode(path)}
    for position, size in [packet for packet in packets_of(path) if packet[1] > 60][1:7]:
        spliced = data[: position + size - 20] + ERROR_PAGE + data[position + size - 20 :]
        clip = client.read(spliced, on_damage="mask")
        assert {frame.tobytes() for frame in clip.data[~clip.damaged]} <= known
        with pytest.raises(iso.DamagedVideoError):
            client.read(spliced)


@pytest.mark.parametrize(
    ("path", "table", "offset", "spoil"),
    [
        (PLAIN, b"stsz", 100, lambda tail: bytes(16) + tail[16:]),
        (FRAGMENTED, b"trun", 8, lambda tail: bytes(16) + tail[16:]),
        (FRAGMENTED, b"trun", 45, lambda tail: bytes(16) + tail[16:]),
        (FRAGMENTED, b"moof", 1, lambda tail: bytes(64) + tail[64:]),
        (AVI, b"idx1", 8 + 16 * 20, lambda tail: tail[:64] + tail),
    ],
)
def test_damage_in_the_list_of_frames_renumbers_none(client, path, table, offset, spoil):
    data = path.read_bytes()
    at = data.index(table, data.index(table) + 1 if path == FRAGMENTED else 0) + offset
    with contextlib.suppress(iso.InvalidVideoError):
        unflagged(client, data[:at] + spoil(data[at:]), path)
    with pytest.raises((iso.DamagedVideoError, iso.InvalidVideoError)):
        client.read(data[:at] + spoil(data[at:]))


def rewritten(path, change, container="mp4"):
    """Return the file with each packet's bytes replaced by the list `change(number, packet)`."""
    file = io.BytesIO()
    with av.open(path) as source, av.open(file, "w", format=container) as target:
        stream = target.add_stream_from_template(source.streams.video[0], opaque=True)
        for number, packet in enumerate(packet for packet in source.demux(video=0) if packet.size):
            for tick, data in enumerate(change(number, bytes(packet))):
                new = av.Packet(data)
                new.stream, new.time_base, new.duration = stream, packet.time_base, packet.duration
                later = tick * packet.duration // 2
                new.pts, new.dts, new.is_keyframe = (
                    packet.pts + later,
                    packet.dts + later,
                    packet.is_keyframe and not tick,
                )
                target.mux(new)
    return file.getvalue()


def assert_each_frame_alone_is_as_in_a_full_decode(client, data, tmp_path):
    (path := tmp_path / "video").write_bytes(data)
    for index, frame in enumerate(full_decode(path)):
        assert np.array_equal(client.read(path, index).data[0], frame), index


def test_a_b_frame_that_brings_quantiser_matrices_is_decoded(client, tmp_path):
    path = encode(tmp_path / "a.mov", range(12), codec="mpeg2video", options={"bf": "2", "g": "12"})
    # A quant_matrix_extension that loads 64 steps of 40 for inter blocks.
    extension = b"\0\0\1\xb5" + (int("001101" + "00101000" * 64 + "00", 2)).to_bytes(65)

    def change(number, data):
        return [data.replace(b"\0\0\1\1", extension + b"\0\0\1\1", 1) if number == 2 else data]

    assert_each_frame_alone_is_as_in_a_full_decode(client, rewritten(path, change, "mov"), tmp_path)
    assert not np.array_equal(full_decode(tmp_path / "video")[-1], full_decode(path)[-1])


def test_a_jpeg_without_tables_gets_those_of_the_last_one_with_them(client, tmp_path):
    options = {"huffman": "default", "qmin": "2", "b": "20k"}  # So that the quantisers change.
    path = encode(tmp_path / "a.mov", range(8), codec="mjpeg", options=options, pix_fmt="yuvj420p")

    def change(number, data):
        at = data.index(b"\xff\xdb")
        return [data[:at] + data[at + 2 + int.from_bytes(data[at + 2 : at + 4]) :] if number > 4 else data]

    assert_each_frame_alone_is_as_in_a_full_decode(client, rewritten(path, change, "mov"), tmp_path)


def test_one_packet_padded_with_zeros_is_not_damaged(client, plain_frames):
    def change(number, data):
        return [(len(data) + 296).to_bytes(4) + data[4:] + bytes(300) if number == 5 else data]

    assert np.array_equal(client.read(rewritten(PLAIN, change)).data, plain_frames)


@pytest.mark.parametrize("kind", ["zeroed", "missing"])
def test_an_avi_that_lost_its_first_chunks_is_not_renumbered(client, kind):
    score = Score().add(client, MORE / "mpeg4_bframes.avi", [14, 18, 21], kind)
    assert (score.copies, score.silently_wrong) == (3, 0)


def test_frames_keep_their_times_in_a_file_that_has_a_hole_and_seems_cut(client):
    assert Score().add(client, MORE / "hevc_cut.mkv", [10], "missing").silently_wrong == 0
