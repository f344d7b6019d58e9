"""A range far into a file is a slice of a whole read, and costs no more than one at the start."""

import contextlib
import io
import os
import random
import types
import wave

import av
import numpy as np
import pytest

import isolated_decode as iso
from isolated_decode_worker import audio
from isolated_decode_worker.audio import direct
from isolated_decode_worker.audio.pieces import PieceReader
from isolated_decode_worker.audio.video_start import video_start
from isolated_decode_worker.ffmpeg.input import Input
from isolated_decode_worker.wire.messages import ReadAudio, Setup, Window

from ..corpus import FILES, MORE, ODD, VALID
from ..support.audio import FORMATS, SECONDS, encoded
from ..support.slow import one_in

SETUP = Setup(threads=1, memory=None, max_pixels=None, max_frames=None, sandbox=False)
# MP2's decoder carries its rounding error on, AC-3's never restarts its dither, and Opus's converges.
TOLERANCES = {"mp2": 2.5 / 32768, "ac3": 0.05, "libopus": 1e-4}


def assert_slices(client, name, data, starts, rate=None):
    whole = client.read_audio(data, sample_rate=rate)
    for start in starts:
        part = client.read_audio(data, start=start, end=start + 1, sample_rate=rate)
        first = round((part.start - whole.start) * whole.sample_rate)
        assert part.start == pytest.approx(start, abs=1 / whole.sample_rate)
        expected, tolerance = (
            whole.data[:, first : first + whole.sample_rate],
            TOLERANCES.get(FORMATS[name][1], 0),
        )
        np.testing.assert_allclose(part.data, expected, rtol=0, atol=tolerance, strict=True)


@contextlib.contextmanager
def as_input(path):
    with open(path, "rb") as file:
        window = Window("", 0, os.fstat(file.fileno()).st_size)
        yield window, Input(window, file.fileno(), lambda: None)


def no_index(*_):
    raise AssertionError("the video was indexed")


@pytest.mark.parametrize("name", one_in(2, FORMATS))
@pytest.mark.one_in(4)
def test_a_far_range_is_a_slice_of_the_whole(client, name):
    assert_slices(client, name, encoded(name), [2.3, 31.37, SECONDS - 0.6, SECONDS + 5])
    assert_slices(client, name, encoded(name), [32.01, SECONDS - 0.6], rate=12001 if "mp3" in name else 12000)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.one_in(3)
def test_a_far_range_decodes_little_more_than_itself(tmp_path, monkeypatch, name):
    monkeypatch.setattr(direct, "read", lambda *_: None)
    (tmp_path / "audio").write_bytes(encoded(name))
    decode, seconds = PieceReader._decode, []

    def counting(reader, packet):
        frames = decode(reader, packet)
        seconds.extend(frame.samples / frame.sample_rate for frame in frames or ())
        return frames

    monkeypatch.setattr(PieceReader, "_decode", counting)
    with as_input(tmp_path / "audio") as (window, file):
        request, outbox = (
            ReadAudio(window, None, 31, 32, None, None),
            types.SimpleNamespace(put=lambda *_: None),
        )
        audio.read(file, request, audio.Notes(), no_index, SETUP, outbox)
    assert 1 < sum(seconds) < 7  # Matroska's clusters last 5 s.


@pytest.mark.parametrize("name", one_in(3, ["flac", "adts", "vorbis", "opus", "aac ts"]))
@pytest.mark.one_in(2)
def test_ranges_in_joined_recordings_are_slices_too(client, name):
    assert_slices(client, name, encoded(name) + encoded(name, seed=1), [31, SECONDS - 0.5, SECONDS + 4])
    assert_slices(client, name, encoded(name, 8, seed=1) + encoded(name), [3, 33, SECONDS + 4])


@pytest.mark.parametrize("name", ["aac ts", "vorbis"])
@pytest.mark.parametrize("oddity", [{"skipped": (9, 10)}, {"stretch": 1.0001}], ids=["gap", "drift"])
@pytest.mark.one_in(3)
def test_timestamps_that_leave_the_count_do_not_move_a_range(client, name, oddity):
    assert_slices(client, name, encoded(name, **oddity), [33], rate=16000)


@pytest.mark.parametrize("name", ["flac", "mp3", "vbr mp3", "adts", "vorbis", "opus", "aac ts"])
def test_damage_in_a_far_range_is_an_error(client, name):
    data = encoded(name)
    with av.open(io.BytesIO(data)) as container:
        at = 9 + next(p.pos for p in container.demux() if p.pos and p.pts * p.time_base > 33)
    for copy in (data[:at], data[:at] + bytes(900) + data[at + 900 :], data[:at] + data[at + 901 :]):
        with pytest.raises(iso.DamagedVideoError):
            client.read_audio(copy, start=31, end=35)


@pytest.mark.parametrize("name", ["flac", "mp3", "vbr mp3", "adts", "vorbis", "aac ts"])
def test_earlier_damage_does_not_move_a_far_range(client, name):
    data, at = encoded(name), len(encoded(name)) // 2
    expected = client.read_audio(data, start=33, end=34).data
    for copy in (data[:at] + data[at + 1001 :], data[:at] + data[at - 1001 :]):
        if FORMATS[name][0] in ("mp3", "adts"):  # Nothing tells how many frames are lost.
            with pytest.raises(iso.DamagedVideoError):
                client.read_audio(copy, start=33, end=34)
        else:
            assert np.array_equal(client.read_audio(copy, start=33, end=34).data, expected)


def test_the_direct_way_reads_a_plain_flac_as_the_careful_way_does(client, tmp_path):
    data, draws = encoded("flac"), random.Random(0)
    (tmp_path / "audio").write_bytes(data)
    for rate, channels in (None, None), (16000, 2), (4000, 1):
        whole = client.read_audio(data, sample_rate=rate, channels=channels)
        for start in 0, *(draws.uniform(0, 33) for _ in range(6)):
            part = client.read_audio(data, start=start, end=start + 1, sample_rate=rate, channels=channels)
            first = round(part.start * part.sample_rate)
            assert np.array_equal(part.data, whole.data[:, first : first + part.sample_rate])
            with as_input(tmp_path / "audio") as (window, file):
                request = ReadAudio(window, None, start, start + 1, rate, channels)
                assert direct.read(file, request, types.SimpleNamespace(put=lambda *_: None))


def test_dts_after_silence_in_a_wav_is_not_taken_for_pcm(client):
    """The frames have only their headers right, so as DTS they cannot be decoded."""
    frame = bytes.fromhex("7ffe8001fc3c7ff0a2c001380003ef7f") + np.random.default_rng(0).bytes(2032)
    words = np.frombuffer(bytes(1 << 16) + frame * 200, ">i2")
    file = io.BytesIO()
    with wave.open(file, "wb") as output:
        output.setparams((2, 2, 44100, 0, "NONE", ""))
        output.writeframes(words.astype("<i2").tobytes())
    with pytest.raises(iso.InvalidVideoError, match="no sample"):
        client.read_audio(file.getvalue())


def test_the_video_starts_where_its_index_says(client):
    for path in [*(FILES / name for name in VALID), *MORE.iterdir(), *ODD.iterdir()]:
        if path.name not in ("encrypted.mp4", "animated.webp"):
            with client.open(path) as video, as_input(path) as (_, file):
                assert video_start(file, None, SETUP, no_index) == video.info.start_time, path.name


@pytest.mark.parametrize("name", ["click_aac.mp4", "click_opus.webm"])
def test_audio_is_read_where_the_video_is_broken(client, name):
    data = copy = (MORE / name).read_bytes()
    with av.open(MORE / name) as container:
        for packet in container.demux(video=0):
            copy = copy.replace(bytes(packet), bytes(packet.size), 1)
    with pytest.raises(iso.InvalidVideoError):
        client.read(copy)
    expected, found = client.read_audio(data), client.read_audio(copy)
    assert found.start == expected.start
    assert np.array_equal(found.data, expected.data)
