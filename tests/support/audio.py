"""Audio files that are long enough to seek in, and quick to make."""

import functools
import io
from fractions import Fraction

import av
import numpy as np

SECONDS = 36
_WRAP_SECONDS = (1 << 33) // 90000
# The muxer, the codec, the sample rate, and the options of the codec and of the muxer.
FORMATS = {
    "wav": ("wav", "pcm_s16le", 8000, {}, {}),
    "8-bit aiff": ("aiff", "pcm_u8", 11025, {}, {}),
    "flac": ("flac", "flac", 11025, {}, {}),
    "mp3": ("mp3", "libmp3lame", 44100, {"b": "32k", "compression_level": "9"}, {}),
    "vbr mp3": ("mp3", "libmp3lame", 11025, {"flags": "qscale", "global_quality": "472"}, {}),
    "vbr mp3 without xing": ("mp3", "libmp3lame", 8000, {"abr": "1", "b": "24k"}, {"write_xing": "0"}),
    "adts": ("adts", "aac", 8000, {"aac_pns": "0", "aac_coder": "fast"}, {}),
    "vorbis": ("ogg", "vorbis", 8000, {"strict": "experimental"}, {}),
    "opus": ("ogg", "libopus", 48000, {"b": "12k", "application": "voip", "compression_level": "0"}, {}),
    "aac mkv": ("matroska", "aac", 11025, {"aac_pns": "0", "aac_coder": "fast"}, {}),
    "aac ts": ("mpegts", "aac", 11025, {"aac_pns": "0", "aac_coder": "fast"}, {}),
    "mp2 ts": ("mpegts", "mp2", 22050, {"b": "32k"}, {}),
    "ac3 ts": ("mpegts", "ac3", 32000, {"b": "96k"}, {}),
    "wrapping ts": ("mpegts", "mp2", 16000, {"b": "32k"}, {"output_ts_offset": str(_WRAP_SECONDS - 20)}),
}


@functools.cache
def encoded(name, seconds=SECONDS, skipped=(), stretch=1, seed=0):
    """Encode bursts of noise, which vary the size of frames. `skipped` seconds are left out.

    `stretch` makes the timestamps drift from the count of samples.
    """
    muxer, codec, rate, options, muxer_options = FORMATS[name]
    time, layout = np.arange(rate * seconds) / rate, "stereo" if codec == "vorbis" else "mono"
    noise = np.random.default_rng(seed).uniform(-0.2, 0.2, len(time)) * (time * 1.3 % 1) ** 4
    samples = (noise + 0.2 * np.sin(2 * np.pi * (200 + 10 * time) * time)).astype(np.float32)
    file = io.BytesIO()
    with av.open(file, "w", format=muxer, options=muxer_options) as output:
        stream = output.add_stream(codec, rate, options, layout=layout)
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), 0
        for packet in (*stream.encode(frame), *stream.encode()):
            if packet.pts // rate not in skipped:
                packet.pts = packet.dts = round(packet.pts * stretch)
                output.mux(packet)
    return file.getvalue()
