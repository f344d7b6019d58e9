"""Lost sound is an error where it is asked for, and harms no other range."""

import functools
import io
import random
from fractions import Fraction

import av
import numpy as np
import pytest

import isolated_decode as iso

from ..support.slow import one_in

RATE, SECONDS = 48000, 8
ERROR_PAGE = b"<html><head><title>502 Bad Gateway</title></head><body>502 Bad Gateway</body></html>\r\n" * 7
KINDS = {
    "cut": lambda data, at: data[:at],
    "zeroed": lambda data, at: data[:at] + bytes(4000) + data[at + 4000 :],
    "missing": lambda data, at: data[:at] + data[at + 4000 :],
    "repeated": lambda data, at: data[:at] + data[at - 4001 :],
    "inserted": lambda data, at: data[:at] + random.Random(0).randbytes(4000) + data[at:],
    "error page": lambda data, at: data[:at] + ERROR_PAGE + data[at:],
}
# The muxer, the codec, and the muxer's options.
FORMATS = {
    "mp4": ("mp4", "aac", {"movflags": "faststart"}),
    "opus mp4": ("mp4", "libopus", {"movflags": "faststart"}),
    "fragmented mp4": ("mp4", "aac", {"movflags": "empty_moov", "frag_duration": "500000"}),
    "mkv": ("matroska", "aac", {"cluster_time_limit": "500"}),
    "webm": ("webm", "libopus", {"cluster_time_limit": "500"}),
    "live webm": ("webm", "libopus", {"cluster_time_limit": "500", "live": "1"}),
    "ts": ("mpegts", "aac", {}),
    "flv": ("flv", "aac", {}),
    "avi": ("avi", "libmp3lame", {}),
    "ogg": ("ogg", "libopus", {"page_duration": "300000"}),
    "flac": ("flac", "flac", {}),
    "mp3": ("mp3", "libmp3lame", {}),
    "adts": ("adts", "aac", {}),
    "wav": ("wav", "pcm_s16le", {}),
}
OTHERS = {"aiff": ("aiff", "pcm_s16be", {}), "w64": ("w64", "pcm_s16le", {}), "ac3": ("ac3", "ac3", {})}
TIMED = ["mkv", "webm", "live webm", "ts", "flv", "ogg", "flac"]


@pytest.fixture(scope="module")
def encoded(tmp_path_factory):
    """Encode a rising tone, in which no two moments are alike. `skipped` are tenths of a second left out."""

    @functools.cache
    def encode(name, seconds=SECONDS, skipped=(), video_seconds=0):
        (muxer, codec, options), path = (FORMATS | OTHERS)[name], tmp_path_factory.mktemp("audio") / "sound"
        time = np.arange(RATE * seconds) / RATE
        tone = (0.4 * np.sin(2 * np.pi * (200 + 20 * time) * time)).astype(np.float32)
        with av.open(str(path), "w", format=muxer, options=options) as output:
            if video_seconds:
                video = output.add_stream("libvpx" if muxer == "webm" else "libx264", 5, width=32, height=32)
                video.codec_context.max_b_frames = 0
            stream = output.add_stream(codec, RATE, layout="mono")
            if video_seconds:
                frames = (av.VideoFrame(32, 32, "yuv420p") for _ in range(5 * video_seconds))
                output.mux([packet for frame in (*frames, None) for packet in video.encode(frame)])
            frame = av.AudioFrame.from_ndarray(tone[None], "flt", "mono")
            frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), 0
            packets = [*stream.encode(frame), *stream.encode()]
            output.mux([packet for packet in packets if packet.pts * 10 // RATE not in skipped])
        return path.read_bytes()

    return encode


def assert_right(client, copy, whole, start, end):
    part = client.read_audio(copy, start=start, end=end)
    first = round((part.start - whole.start) * RATE)
    assert part.start == pytest.approx(start, abs=1 / RATE)
    np.testing.assert_allclose(
        part.data, whole.data[:, first : first + round((end - start) * RATE)], atol=0.02
    )


def assert_second_is_in_place(client, copy, start):
    """Tell the time by the pitch, to the millisecond that Matroska's timestamps give."""
    power = (
        np.abs(np.fft.rfft(client.read_audio(copy, start=start, end=start + 1).data[0] * np.hanning(RATE)))
        ** 2
    )
    pitch = np.average(np.arange(len(power)), weights=power**2)
    assert (pitch - 200) / 40 == pytest.approx(start + 0.5, abs=0.002)


@pytest.mark.parametrize("name", one_in(3, FORMATS))
@pytest.mark.one_in(3)
def test_lost_data_is_an_error_and_other_ranges_are_right(client, encoded, name):
    data = encoded(name)
    whole = client.read_audio(data)
    for kind, damage in KINDS.items():
        if (name, kind) == ("wav", "zeroed"):  # That is a valid file with a pause in it.
            continue
        copy = damage(data, len(data) // 2 + 1)
        with pytest.raises(iso.DamagedVideoError, match="audio is damaged"):
            client.read_audio(copy)
        if name == "wav" or (name, kind) == ("avi", "missing"):  # Nothing shows where: no range is trusted.
            with pytest.raises(iso.DamagedVideoError, match="contradicts its header"):
                client.read_audio(copy, start=0.5, end=2.5)
            if name == "wav":
                continue
            first = data.index(b"00wb", len(data) // 2)
            assert data[first + 4000 :].startswith(b"00wb")  # The loss was as long as whole chunks.
            copy = data[: first + 50] + data[first + 4000 :]  # This one breaks their chain.
        assert_right(client, copy, whole, 0.5, 2.5)
        if (name in TIMED and kind != "cut") or (name in ("mp4", "opus mp4", "avi") and kind == "zeroed"):
            assert_right(client, copy, whole, 6, 7.5)
        elif name != "fragmented mp4":
            with pytest.raises(iso.DamagedVideoError):
                client.read_audio(copy, start=6, end=7.5)


@pytest.mark.parametrize("name", ["mp4", "mkv", "flv", "avi", "mp3", "adts"])
def test_one_bad_packet_does_not_block_the_sound_after_it(client, encoded, name):
    data = encoded(name)
    with av.open(io.BytesIO(data)) as container:
        packet = next(bytes(p) for p in container.demux(audio=0) if p.pts * p.time_base > 3)
    header = {"adts": 7, "avi": 4, "mp3": 4}.get(name, 0)
    copy = data.replace(packet, packet[:header].ljust(len(packet), b"\xfe" if header == 4 else b"\x55"))
    with pytest.raises(iso.DamagedVideoError, match=r"from 2\.\d+ s to 3\.\d+ s"):
        client.read_audio(copy, start=2, end=4)
    assert_right(client, copy, client.read_audio(data), 4, 5)


@pytest.mark.parametrize("count", [4, 5, 20])
def test_whole_transport_packets_that_are_missing_are_noticed(client, encoded, count):
    data = encoded("ts")
    at = len(data) // 376 * 188
    with pytest.raises(iso.DamagedVideoError):
        client.read_audio(data[:at] + data[at + count * 188 :])


def test_whole_avi_chunks_that_are_repeated_are_noticed(client, encoded):
    data = encoded("avi")
    first, last = (data.index(b"00wb", len(data) // part) for part in (3, 2))
    with pytest.raises(iso.DamagedVideoError):
        client.read_audio(data[:last] + data[first:])


@pytest.mark.parametrize("name", ["avi", "mp3", "aiff", "w64"])
def test_a_loss_that_leaves_no_mark_cannot_shift_a_range(client, encoded, name):
    data = encoded(name)
    with av.open(io.BytesIO(data)) as container:
        positions = [packet.pos - 8 * (name == "avi") for packet in container.demux() if packet.size]
    with pytest.raises(iso.DamagedVideoError, match="contradicts its header"):
        client.read_audio(data[: positions[10]] + data[positions[13] :], start=4, end=5)


ID3V1 = b"TAG" + b"A title".ljust(125, b"\0")
APE = b"\5\0\0\0\0\0\0\0Title\0Hello" + b"APETAGEX\xd0\7\0\0\x33\0\0\0\1".ljust(32, b"\0")


@pytest.mark.parametrize("name", ["flac", "mp3", "adts", "ac3"])
def test_a_tag_at_the_end_is_no_damage(client, encoded, name):
    data = encoded(name, 1)
    for tag in ID3V1, APE, APE + ID3V1:
        assert np.array_equal(client.read_audio(data + tag).data, client.read_audio(data).data)


def test_an_mp3_without_any_header_is_whole(client):
    file = io.BytesIO()
    with av.open(file, "w", format="mp3", options={"write_xing": "0", "id3v2_version": "0"}) as output:
        stream = output.add_stream(
            "libmp3lame", RATE, {"flags": "qscale", "global_quality": "472"}, layout="mono"
        )
        # It begins quietly, so FFmpeg overestimates its length.
        noise = np.random.default_rng(0).uniform(-0.3, 0.3, (1, 3 * RATE)) * (np.arange(3 * RATE) > RATE)
        frame = av.AudioFrame.from_ndarray(noise.astype(np.float32), "flt", "mono")
        frame.sample_rate = RATE
        output.mux([*stream.encode(frame), *stream.encode()])
    assert client.read_audio(file.getvalue()).data.shape[1] >= 3 * RATE


def test_a_loss_at_the_start_does_not_move_the_rest(client, encoded):
    data = encoded("webm")
    at = data.index(b"\x1f\x43\xb6\x75")  # The first cluster.
    copy = data[: at + 6] + bytes(1000) + data[at + 1006 :]
    with pytest.raises(iso.DamagedVideoError):
        client.read_audio(copy)
    assert_second_is_in_place(client, copy, 2)


def test_a_far_range_is_found_though_damage_has_moved_it(client, encoded):
    data = encoded("webm", 34)
    for kind in ("missing", "inserted"):
        assert_second_is_in_place(client, KINDS[kind](data, len(data) // 2), 32)
    with pytest.raises(iso.DamagedVideoError):
        client.read_audio(data[: len(data) // 2], start=32, end=33)


@pytest.mark.parametrize("name", ["mp4", "fragmented mp4", "mkv", "webm", "live webm", "ts", "flv"])
def test_a_true_gap_is_silence(client, encoded, name):
    audio = client.read_audio(encoded(name, 2, skipped=(8, 9, 10, 11, 12)))
    assert audio.data.shape[1] == pytest.approx(2 * RATE, abs=0.05 * RATE)
    assert not audio.data[0, RATE : RATE * 12 // 10].any()


@pytest.mark.parametrize("name", FORMATS)
def test_a_stray_last_byte_is_no_damage(client, encoded, name):
    data = encoded(name)
    assert np.array_equal(client.read_audio(data + b"\xa3").data, client.read_audio(data).data)


@pytest.mark.parametrize("name", ["ts", "ogg", "adts"])
def test_recordings_that_are_joined_follow_each_other(client, encoded, name):
    once = client.read_audio(encoded(name)).data.shape[1]
    assert client.read_audio(encoded(name) * 2).data.shape[1] == pytest.approx(2 * once, abs=0.03 * RATE)


def test_a_joined_recording_that_ffmpeg_does_not_reach_is_a_loss(client, encoded):
    with pytest.raises(iso.DamagedVideoError):
        client.read_audio(encoded("flv") * 2)


@pytest.mark.parametrize(
    ("name", "duration"),
    [("mkv", 2), ("webm", 2), ("mp4", 2), ("fragmented mp4", 2), ("ts", 2), ("avi", 2), ("flv", None),
     ("live webm", None)],
)  # fmt: skip
def test_a_short_track_is_whole_and_has_its_own_duration(client, encoded, name, duration):
    data = encoded(name, 2, video_seconds=5)
    assert client.probe(data).audio.duration == (duration and pytest.approx(duration, abs=0.25))
    assert client.read_audio(data).data.shape[1] == pytest.approx(2 * RATE, abs=0.1 * RATE)
