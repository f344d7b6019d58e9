"""Valid videos from every encoder that the av wheel has, none of which may be called damaged."""

import contextlib
import io
import itertools

import av
import numpy as np

import isolated_decode as iso

from .videos import keeping_priority

CONTENTS = ("flat", "screen", "natural")
_SIZES = {
    "dvvideo": (720, 576),
    "h261": (176, 144),
    "h263": (176, 144),
    "dnxhd": (256, 120),
    "roqvideo": (256, 128),
}
_OPTIONS = {
    "dnxhd": {"profile": "dnxhr_lb"},
    "libvpx": {"cpu-used": "4"},
    "libvpx-vp9": {"cpu-used": "5"},
    "libsvtav1": {"preset": "11"},
    "libx265": {"x265-params": "log-level=none"},
}
_NEED_A_DEVICE = ("_amf", "_nvenc", "_qsv", "_v4l2m2m")


def encoders():
    names = set()
    for name in av.codecs_available:
        with contextlib.suppress(ValueError):
            codec = av.Codec(name, "w")
            if codec.type == "video" and not codec.name.endswith(_NEED_A_DEVICE):
                names.add(codec.name)
    return sorted(names)


def pictures(content, width, height, count, seed=0):
    draws = np.random.default_rng(seed)
    if content == "flat":
        return [np.full((height, width, 3), n // 3 * 64 % 256, np.uint8) for n in range(count)]
    if content == "screen":
        page = np.full((height + 8 * count, width, 3), 240, np.uint8)
        for top in range(4, len(page) - 8, 24):
            length = draws.integers(width // 2)
            page[top : top + 8, 8 : 8 + length] = draws.integers(0, 2, (8, length, 1)) * 240
        return [page[n // 2 * 8 :][:height] for n in range(count)]
    # Noise whose strength falls with its frequency, as in photographs, panning between black bars.
    shape = height, width + 2 * count
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])) + 0.002
    planes = [np.fft.irfft2(np.fft.rfft2(draws.normal(size=shape)) / frequency, shape) for _ in range(3)]
    scene = np.clip(128 + 50 * np.dstack(planes) / np.std(planes), 0, 255).astype(np.uint8)
    scene[: height // 8] = scene[-height // 8 :] = 0
    return [scene[:, 2 * n : 2 * n + width] for n in range(count)]


def encoded(encoder, container, content, threads, size=(192, 128), count=8, seed=0):
    """Return a file's bytes, or None if the encoder or the container refuses the job."""
    (width, height), file = _SIZES.get(encoder, size), io.BytesIO()
    formats = [each.name for each in av.Codec(encoder, "w").video_formats or ()] or ["yuv420p"]
    special = {"mjpeg": "yuvj420p", "dnxhd": "yuv422p"}.get(encoder)
    pixel_format = next(
        name for name in (special, "yuv420p", "rgb24", "bgr24", "bgr0", *formats) if name in formats
    )
    try:
        with keeping_priority(), av.open(file, "w", format=container) as output:
            stream = output.add_stream(
                encoder, 25, dict(_OPTIONS.get(encoder, {})), width=width, height=height
            )
            stream.pix_fmt, stream.thread_count, stream.gop_size = pixel_format, threads, 5
            for picture in pictures(content, width, height, count, seed):
                output.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture))))
            output.mux(stream.encode())
    except (ValueError, av.FFmpegError):
        return None
    return file.getvalue()


def plain_frames(data):
    """Return what PyAV decodes, or None if it cannot read back what was written."""
    try:
        with av.open(io.BytesIO(data)) as container:
            container.streams.video[0].thread_count = 1  # With AVX-512, v210's slices overwrite one another.
            return [
                frame.to_ndarray(format="rgb24", threads=1) for frame in container.decode(video=0)
            ] or None
    except (ValueError, IndexError, av.FFmpegError):
        return None


def false_alarms(client, encoder, containers, **options):
    """Return how many files were tried, and what went wrong with any of them."""
    tried, alarms = 0, []
    for container, content, threads in itertools.product(containers, CONTENTS, (1, 3)):
        data = encoded(encoder, container, content, threads, **options)
        if data is None or (expected := plain_frames(data)) is None:
            continue
        tried += 1
        try:
            if not np.array_equal(client.read(data).data, expected):
                alarms.append((container, content, threads, "other pixels"))
        except iso.VideoError as error:
            alarms.append((container, content, threads, str(error)))
    return tried, alarms
