import random

import av
import numpy as np
import pytest

import isolated_decode as iso
from isolated_decode import internal

from ..corpus import DAMAGED, FILES, MORE, PLAIN
from ..support.damage import Score, surviving_frames
from ..support.slow import one_in, slow
from ..support.videos import encode, full_decode, numbers

ZEROED = FILES / "zeroed_middle.mp4"


def zeroed_in_frame(path, frame, start=0.4, stop=0.7):
    """Return an MP4 with zeros in part of one frame's packet."""
    with av.open(path) as container:
        packets = sorted((packet for packet in container.demux(video=0) if packet.size), key=lambda p: p.pts)
        first, last = (packets[frame].pos + int(packets[frame].size * part) for part in (start, stop))
    data = path.read_bytes()
    return data[:first] + bytes(last - first) + data[last:]


def damaged_frames(client, source):
    return np.flatnonzero(client.read(source, on_damage="mask").damaged).tolist()


@pytest.mark.parametrize("name", DAMAGED)
def test_the_corpus_keeps_its_sound_frames_and_flags_the_rest(client, name):
    with pytest.raises(iso.DamagedVideoError):
        client.read(FILES / name)
    original = full_decode(FILES / "start_offset.mp4")  # The same encode, undamaged.
    sound = {frame.tobytes() for frame in surviving_frames((FILES / name).read_bytes())}
    sound &= {frame.tobytes() for frame in original}
    clip = client.read(FILES / name, on_damage="mask")
    kept = clip.indices[~clip.damaged]
    assert np.array_equal(clip.data[kept], original[kept])
    assert len(kept) >= 0.9 * len(sound)
    assert np.array_equal(client.read(FILES / name, kept).data, original[kept])


def test_raise_names_the_requested_frames_that_are_damaged(client):
    with pytest.raises(iso.DamagedVideoError, match="frames 50, 60 are damaged") as caught:
        client.read(ZEROED.read_bytes(), [60, 3, 50, 90])
    assert caught.value.indices == [50, 60]


def test_a_cut_mp4_keeps_its_length_and_masks_with_zeros(client):
    clip = client.read(FILES / "truncated_faststart.mp4", [0, 99], on_damage="mask")
    assert (clip.info.num_frames, clip.info.truncated, clip.damaged.tolist()) == (100, True, [False, True])
    assert clip.timestamps[1] == pytest.approx(3.96)
    assert not clip.data[1].any()


def test_mask_gives_the_decoders_best_effort(client):
    clip = client.read(ZEROED, [60], on_damage="mask")
    assert clip.damaged.all()
    assert clip.data.any()


def test_nearest_takes_the_earlier_frame_on_a_tie(client):
    clip = client.read(ZEROED.read_bytes(), [10, 46, 58, 59], on_damage="nearest")
    assert clip.indices.tolist() == numbers(clip.data) == [10, 44, 44, 72]
    assert clip.damaged.tolist() == [False, True, True, True]
    assert clip.timestamps == pytest.approx(clip.indices / 25)


def test_nearest_raises_if_no_frame_is_sound(client, tmp_path):
    data = zeroed_in_frame(encode(tmp_path / "short.mp4", range(5)), 0, 0.7, 0.8)
    with pytest.raises(iso.DamagedVideoError, match="every other frame"):
        client.read(data, 2, on_damage="nearest")


def test_iteration_gives_every_sound_frame_before_it_raises(client):
    for name, count in (("zeroed_middle.mp4", 45), ("truncated.mkv", 57)):
        seen = []
        with pytest.raises(iso.DamagedVideoError):
            seen.extend(numbers([frame])[0] for frame in client.open(FILES / name))
        assert seen == list(range(count))


@pytest.mark.parametrize(
    ("path", "frame", "reached"),
    [
        (PLAIN, 29, [29]),  # Nothing refers to this B-frame.
        (PLAIN, 32, range(29, 48)),
        (PLAIN, 0, range(24)),
        (FILES / "h264_open_gop.mp4", 38, range(35, 44)),  # Frame 43 leads the next keyframe.
        (FILES / "hevc_open_gop.mp4", 44, range(40, 48)),
        (MORE / "vp9.mp4", 24, range(24, 48)),
    ],
)
def test_how_far_damage_reaches(client, path, frame, reached):
    assert damaged_frames(client, zeroed_in_frame(path, frame)) == list(reached)


@pytest.mark.parametrize(
    "path", [PLAIN, FILES / "hevc_open_gop.mp4", MORE / "vp9.mp4"], ids=lambda path: path.name
)
@pytest.mark.parametrize("part", [(0, 1), (0.5, 1)], ids=["all", "tail"])
@pytest.mark.parametrize("frame", [0, 24])
@pytest.mark.one_in(2)
def test_a_zeroed_keyframe_renumbers_nothing(client, path, part, frame):
    original, clip = full_decode(path), client.read(zeroed_in_frame(path, frame, *part), on_damage="mask")
    assert len(clip.data) == len(original)
    assert clip.damaged[frame : frame + 24].all()
    assert not clip.damaged[frame + 24 :].any()
    assert np.array_equal(clip.data[~clip.damaged], original[~clip.damaged])


def test_damage_in_packets_that_a_read_does_not_need_is_not_its_concern(client, plain_frames):
    frames = [20, 28, 30, 60]
    assert np.array_equal(client.read(zeroed_in_frame(PLAIN, 29), frames).data, plain_frames[frames])
    with client.open(zeroed_in_frame(PLAIN, 32)) as video:
        assert np.array_equal([video[frame] for frame in range(29)], plain_frames[:29])


@pytest.mark.parametrize("threads", [1, slow(3)])
def test_seeded_cuts_and_zeroed_blocks(threads):
    paths = [
        MORE / "dash_segments.mp4",
        FILES / "h264_bframes.mkv",
        FILES / "h264.ts",
        FILES / "vp9_altref.webm",
    ]
    paths += [MORE / "hevc_temporal_layers.mp4", FILES / "hevc_open_gop.mp4", MORE / "vp9.mp4"]
    score = Score()
    with iso.Client(1, threads=threads) as client:
        for path in paths:
            score.add(client, path, range(100 * threads, 100 * threads + 9))
    assert score.silently_wrong <= 0.02 * score.copies
    assert score.kept >= 0.9 * score.sound


def garbled_in_frame(path, seed):
    """Return an MP4 with random bytes in an early packet. Often only the decoder's log tells of them."""
    draws = random.Random(seed)
    with av.open(path) as container:
        packet = draws.choice([packet for packet in container.demux(video=0) if packet.size > 100][1:6])
        at = packet.pos + draws.randrange(8, 60)
    data = path.read_bytes()
    return data[:at] + draws.randbytes(32) + data[at + 32 :]


@pytest.mark.parametrize(
    "path",
    one_in(3, [PLAIN, FILES / "hevc_open_gop.mp4", MORE / "av1_hierarchy.mp4"]),
    ids=lambda path: path.name,
)
@pytest.mark.slow
def test_damage_that_a_decoders_threads_find_between_requests_is_not_lost(client, path):
    def flags(reading, source):
        with reading.open(source, on_damage="mask") as video:
            for frame in range(12):
                yield bool(video.read(frame).damaged[0])
                reading.probe(PLAIN, exact=False)  # It empties the worker's log.

    with iso.Client(1, threads=4) as threaded:
        for seed in range(10):
            source = garbled_in_frame(path, seed)
            assert list(flags(threaded, source)) == list(flags(client, source)), seed


def test_an_avi_keeps_the_places_of_chunks_that_are_lost(client):
    path = FILES / "latin1_metadata.avi"
    data = path.read_bytes()
    clip = client.read(data[:60_000] + bytes(4096) + data[64_096:], on_damage="mask")
    kept = clip.indices[~clip.damaged].tolist()
    assert numbers(clip.data[kept]) == kept
    assert 76 <= len(kept) < len(clip.data) == 100
    assert clip.timestamps == pytest.approx(clip.indices / 25)


@pytest.mark.parametrize("name", ["sorenson.flv", "divx3.avi", "camcorder_interlaced.m2ts", "av1.webm"])
def test_a_cut_file_is_known_as_cut(client, name):
    data = (MORE / name).read_bytes()
    assert client.probe(data[: len(data) * 2 // 3 + 1]).truncated


def test_each_depth_of_checking(client):
    data = ZEROED.read_bytes()
    found = [internal.check(client, data, depth).damaged for depth in ("header", "packets", "decode")]
    assert found == [[], [(45, 72)], [(45, 72)]]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (FILES / "empty.mp4", "empty"),
        (FILES / "html_error.mp4", "HTML"),
        (FILES / "lfs_pointer.mp4", "Git LFS pointer"),
        (FILES / "audio_only.mp4", "audio only"),
        (FILES / "cover_art.mp3", "audio only and cover art"),
        (FILES / "missing_moov.mp4", "index .* is missing: an unfinished recording"),
        (b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>', "XML"),
        (b'{"error": "not found"}', "JSON"),
        (bytes(5000), "zero bytes"),
        (b"Some notes.\n" * 500, "text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_video_names_the_cause(client, source, cause):
    with pytest.raises(iso.InvalidVideoError, match=f": it .*{cause}"):
        client.probe(source)


def test_an_encrypted_stream_and_an_unknown_codec_are_unsupported(client):
    with pytest.raises(iso.UnsupportedVideoError, match="is encrypted"):
        client.probe(MORE / "encrypted.mp4")
    with pytest.raises(iso.UnsupportedVideoError, match="no decoder"):
        client.probe((MORE / "divx3.avi").read_bytes().replace(b"MP43", b"ZZZZ"))


def test_a_last_frame_that_lasts_long_is_no_cut(client):
    assert numbers(client.read(MORE / "slide_show.flv").data) == [0, 1, 2]
