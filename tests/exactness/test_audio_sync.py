"""Sound stays with its picture: a beep is heard when its flash is seen."""

import functools
import io
import itertools
import random
from fractions import Fraction

import av
import numpy as np
import pytest
from av.stream import Disposition

import isolated_decode as iso

from ..support.slow import one_in, slow

RATE, FPS = 48000, 25
MILLISECOND = 0.001001  # Matroska's timestamps can be off by a whole one.
# The muxer, the codecs of picture and sound, and the muxer's options.
FORMATS = {
    "aac ts": ("mpegts", "libx264", "aac", {}),
    "mp2 ts": ("mpegts", "mpeg2video", "mp2", {}),
    "ac3 ps": ("vob", "mpeg2video", "ac3", {}),
    "aac mkv": ("matroska", "libx264", "aac", {}),
    "opus webm": ("webm", "libvpx", "libopus", {}),
    "fragmented mp4": (
        "mp4",
        "libx264",
        "aac",
        {"movflags": "delay_moov+default_base_moof", "frag_duration": "300000"},
    ),
    "mp4": ("mp4", "libx264", "aac", {}),
    "flac mkv": ("matroska", "mpeg4", "flac", {}),
    "aac flv": ("flv", "libx264", "aac", {}),
    "pcm nut": ("nut", "mpeg4", "pcm_s16le", {}),
    "opus ogg": ("ogg", "libvpx", "libopus", {}),
}
MUXERS = ["mp4", "matroska", "flv"]
JOINED_BY_CAT = ["aac ts", "mp2 ts", "ac3 ps", "fragmented mp4"]


def sound_frame(samples, layout="mono", pts=0, rate=RATE):
    frame = av.AudioFrame("flt", layout, len(samples))
    frame.planes[0].update(np.asarray(samples, np.float32).tobytes())
    frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), pts
    return frame


@functools.cache
def recording(name, sound=(0, 1), start=0, seconds=1, flash=10):
    """Write a picture with a flash, and sound from and until the given times, with a beep at the flash."""
    (muxer, video_codec, audio_codec, options), file = FORMATS[name], io.BytesIO()
    time = np.arange(round(sound[0] * RATE), round(sound[1] * RATE)) / RATE - flash / FPS
    beep = 0.8 * np.cos(2 * np.pi * 2000 * time) * np.exp(-((time / 0.0005) ** 2))
    with av.open(file, "w", format=muxer, options=options) as output:
        video = output.add_stream(video_codec, FPS, width=32, height=32)
        audio = output.add_stream(audio_codec, RATE, layout="mono")
        packets = [*audio.encode(sound_frame(beep, pts=round((start + sound[0]) * RATE))), *audio.encode()]
        for number in range(seconds * FPS):
            frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), 255 * (number == flash), np.uint8))
            frame.pts = round(start * FPS) + number
            packets += video.encode(frame)
        output.mux(sorted([*packets, *video.encode()], key=lambda packet: packet.dts * packet.time_base))
    return file.getvalue()


def repeated(name, data):
    """A live MP4 whose clock starts again has only one movie box."""
    return data + 3 * data[data.index(b"moof") - 4 if "mp4" in name else 0 :]


def beeps(audio):
    loud = np.flatnonzero(audio.data[0] > 0.4)
    groups = np.split(loud, np.flatnonzero(np.diff(loud) > RATE / 50) + 1) if len(loud) else []
    return [audio.start + group[audio.data[0, group].argmax()] / audio.sample_rate for group in groups]


def assert_in_step(client, data, count, ranges=slice(None)):
    clip = client.read(data, size=8)
    flashes = np.flatnonzero(clip.data.mean((1, 2, 3)) > 128)
    assert len(flashes) == count
    for frame in flashes[ranges]:
        time, copy = clip.timestamps[frame], bytearray(data)  # A worker has no notes on a new source.
        assert beeps(client.read_audio(copy, start=time - 0.1, end=time + 0.1)) == pytest.approx(
            [time], abs=MILLISECOND
        )
        heard = client.read(data, [frame - 1, frame], size=8, audio=iso.WithAudio()).audio
        assert beeps(heard) == pytest.approx([time], abs=MILLISECOND)
    assert beeps(client.read_audio(data)) == pytest.approx(clip.timestamps[flashes], abs=MILLISECOND)


@pytest.mark.parametrize("name", [name for name in FORMATS if "ogg" not in name])
@pytest.mark.one_in(5)
def test_sound_that_starts_early_late_or_before_zero(client, name):
    for sound, start in [((0, 1), 0), ((-0.4, 1), 1), ((0.1, 0.7), 3), ((-0.12, 1), -0.08)]:
        assert_in_step(client, recording(name, sound, start), 1)


@pytest.mark.parametrize("name", JOINED_BY_CAT)
@pytest.mark.one_in(3)
def test_joined_recordings_stay_in_step(client, name):
    assert_in_step(client, repeated(name, recording(name)), 4, slice(1, None, 2))


@pytest.mark.parametrize("name", one_in(2, JOINED_BY_CAT[:-1]))  # An MP4's first edit list holds for all.
@pytest.mark.one_in(2)
def test_each_recording_is_heard_while_its_own_picture_shows(client, name):
    long, short, early = (recording(name, sound, 1) for sound in [(0, 2.5), (0, 0.5), (-0.9, 1)])
    assert_in_step(client, long + short + early + early + recording(name, start=0), 5)


@pytest.mark.parametrize("name", one_in(2, ["ac3 ps", "mp2 ts", "fragmented mp4"]))
@pytest.mark.one_in(2)
def test_a_far_range_of_joined_recordings(client, name):
    data = repeated(name, recording(name, (0, 11.3), seconds=11, flash=250))
    assert_in_step(client, data, 4, slice(2, None))


@pytest.mark.parametrize("name", ["opus ogg", "fragmented mp4"])
def test_the_sound_of_joined_files_that_ffmpeg_mistimes_is_refused(client, name):
    assert_in_step(client, one := recording(name), 1)
    for data in (one * 2, one + recording(name, flash=5)):
        for start in (None, 1.1, 32):
            with pytest.raises(iso.UnsupportedVideoError, match="several videos in a row"):
                client.read_audio(bytearray(data), start=start)


@pytest.mark.parametrize("muxer", ["mp4", "matroska"])
def test_a_far_range_of_drifting_timestamps_lies_within_a_millisecond_of_the_whole(client, muxer):
    data, _ = restamped(muxer, "aac", 40, lambda number: number // 8)
    whole = client.read_audio(data).data[0]
    for start in range(31, 39):
        part = client.read_audio(data, start=start, end=start + 0.01).data[0]
        assert any(np.array_equal(whole[start * 8000 + off :][:40], part[:40]) for off in range(-8, 9))


def half_of(values):
    """Pair each value with each muxer. `make test` still has every muxer and every value."""
    pairs = enumerate(itertools.product(MUXERS, values))
    return [slow(*pair) if number % 2 else pair for number, pair in pairs]


def restamped(muxer, codec, seconds, offset_of, rate=8000):
    """Return a rising tone in which each packet is stamped so many samples late, and its plain decode."""
    time, file = np.arange(rate * seconds) / rate, io.BytesIO()
    with av.open(file, "w", format=muxer) as output:
        stream = output.add_stream(codec, rate, {"aac_pns": "0", "aac_coder": "fast"}, layout="mono")
        tone = sound_frame(0.4 * np.sin(2 * np.pi * (200 + 20 * time) * time), rate=rate)
        for number, packet in enumerate([*stream.encode(tone), *stream.encode()]):
            packet.pts = packet.dts = packet.pts + offset_of(number)
            output.mux(packet)
    with av.open(io.BytesIO(file.getvalue())) as container:
        frames = list(container.decode())
    return file.getvalue(), frames


@pytest.mark.parametrize(("muxer", "wobble"), half_of(["one packet", "a run", "all"]))
@pytest.mark.one_in(2)
def test_wobbling_timestamps_change_no_sample(client, muxer, wobble):
    draw = random.Random(0).randrange
    offset_of = {
        "one packet": lambda number: 900 * (number % 9 == 8),
        "a run": lambda number: 800 * (number % 20 > 15),
        "all": lambda number: draw(-400, 400) * (number > 2),
    }[wobble]
    data, frames = restamped(muxer, "aac", 35, offset_of)
    plain, whole = np.concatenate([frame.to_ndarray() for frame in frames], 1), client.read_audio(data).data
    assert np.array_equal(whole[:, :270_000], plain[:, :270_000])
    for start in (5, 31, 31.5, 32, 32.5, 33):
        part = client.read_audio(data, start=start, end=start + 0.5).data
        assert np.array_equal(part, whole[:, round(start * 8000) :][:, :4000])


@pytest.mark.parametrize(("muxer", "step"), half_of([40, -40, -600]))
@pytest.mark.one_in(2)
def test_small_steps_that_last_do_not_add_up(client, muxer, step):
    """Joining files without encoding them again leaves such a step at each join."""
    data, frames = restamped(muxer, "aac", 34, lambda number: number // 20 * step)
    whole = client.read_audio(data).data[0]
    for frame in frames[10::20]:
        at, expected = round((frame.time - frames[0].time) * 8000), frame.to_ndarray()[0, 100:900]
        assert any(np.array_equal(whole[at + 100 + off :][:800], expected) for off in range(-8, 9))


def broadcast(tracks):
    """Each track is its pitch, its bit rate and its disposition."""
    file = io.BytesIO()
    with av.open(file, "w", format="mpegts") as output:
        video = output.add_stream("mpeg2video", FPS, width=32, height=32)
        streams = [output.add_stream("mp2", RATE, {"b": bits}, layout="mono") for _, bits, _ in tracks]
        for stream, (_, _, disposition) in zip(streams, tracks, strict=True):
            stream.disposition, stream.metadata["language"] = disposition, "eng"
        for stream, (pitch, _, _) in zip(streams, tracks, strict=True):
            output.mux(
                stream.encode(sound_frame(np.sin(np.arange(RATE // 2) * 2 * np.pi * pitch / RATE) / 2))
            )
        for _ in range(10):
            output.mux(video.encode(av.VideoFrame(32, 32, "yuv420p")))
    return file.getvalue()


def pitch_of(audio):
    return round(np.abs(np.fft.rfft(audio.data[0])).argmax() * audio.sample_rate / audio.data.shape[1], -2)


def test_the_main_track_is_the_first_that_describes_nothing(client):
    plain, described = Disposition(0), Disposition.visual_impaired
    data = broadcast([(300, "192k", described), (500, "64k", plain), (700, "128k", plain)])
    assert (client.probe(data).audio.stream, pitch_of(client.read_audio(data))) == (2, 500)


def test_the_track_belongs_to_the_programme_of_the_video(client):
    """ffmpeg -f lavfi -i color=s=48x32 -f lavfi -i sine=300 -f lavfi -i color=s=32x32 -f lavfi -i sine=500
    -map 0 -map 1 -map 2 -map 3 -map 2 -t 0.2 -b:a:0 32k -b:a:1 48k
    -program st=0:st=1 -program st=2:st=3 -program st=4 programmes.ts
    """
    path = __file__.replace("test_audio_sync.py", "programmes.ts")
    for stream, track, pitch in [(None, 1, 300), (2, 3, 500)]:
        clip = client.read(path, stream=stream, audio=iso.WithAudio())
        assert (clip.info.audio.stream, pitch_of(clip.audio)) == (track, pitch)
    assert client.probe(path, stream=4).audio is None
    with pytest.raises(iso.NoAudioError, match="programme"):
        client.read(path, stream=4, audio=iso.WithAudio())


@pytest.mark.parametrize(
    ("layout", "mono"),
    [("ambisonic 1", 1), ("3 channels", 2), ("9 channels", 5), ("16 channels", 8.5), ("BL+BR", 1.5)],
)
def test_any_layout_can_be_mixed_down(client, layout, mono):
    count, file = av.AudioLayout(layout).nb_channels, io.BytesIO()
    with av.open(file, "w", format="mp4" if "ambi" in layout else "wav") as output:
        if "ambi" in layout:
            stream = output.add_stream("libopus", RATE, {"mapping_family": "2"}, layout=layout)
        else:
            stream = output.add_stream("pcm_f32le", RATE, layout=layout)
        tone = np.sin(np.arange(9600) * 2 * np.pi * 500 / RATE)
        output.mux(
            [
                *stream.encode(sound_frame(np.outer(tone, np.arange(1, count + 1) / 20), layout)),
                *stream.encode(),
            ]
        )
    for channels in {1, 2} - {count}:
        mixed = client.read_audio(file.getvalue(), channels=channels, sample_rate=16000).data
        level = mono / 20 / np.sqrt(channels)
        assert np.abs(mixed[:, 1000:2000]).max(1) == pytest.approx([level] * channels, rel=0.05)
