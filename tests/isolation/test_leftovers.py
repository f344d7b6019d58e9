"""Workers, converters, the arena and results all use memory again. No frame may depend on what it held."""

import random

import av
import numpy as np
import pytest

import isolated_decode as iso

from ..support.slow import one_in
from ..support.uncorrected import written

# The codec, the container, the pixel format and the size. Odd sizes leave converters a last column to forget.
KINDS = [
    ("libx264", "mp4", "yuv420p", (320, 240)),
    ("libvpx-vp9", "webm", "yuv420p", (321, 240)),
    ("mpeg4", "avi", "yuv420p", (322, 241)),
    ("libx265", "mp4", "yuv420p10le", (320, 240)),
    ("mjpeg", "avi", "yuvj422p", (321, 240)),
    ("mpeg2video", "mpegts", "yuv420p", (320, 240)),
]
OPTIONS = [{}, {"size": (201, 99)}, {"pixel_format": "rgb48"}, {"pixel_format": "gray"}]


def video(codec, container, pixel_format, size, channel):
    pictures = np.zeros((4, size[1], size[0], 3), np.uint8)
    pictures[:, ::8, :, channel] = np.random.default_rng(channel).integers(0, 99, (4, 1, size[0]))
    pictures[..., channel] += 150
    frames = [av.VideoFrame.from_ndarray(picture).reformat(format=pixel_format) for picture in pictures]
    options = {"g": "2", "x265-params": "log-level=none", "cpu-used": "8"}
    return written(frames, codec, options, container=container)


@pytest.mark.parametrize("kind", one_in(2, KINDS), ids=lambda kind: kind[0])
@pytest.mark.one_in(3)
def test_a_video_looks_the_same_after_a_red_one_and_after_a_blue_one(client, kind):
    red, green, blue = (video(*kind, channel) for channel in range(3))
    draws = random.Random(0)
    places = [draws.randrange(len(green) // 4, len(green) * 3 // 4) for _ in range(3)]
    copies = [green, *(green[:at] + draws.randbytes(60) + green[at + 60 :] for at in places)]

    def after(earlier, copy, **options):
        client.read(earlier, **options)
        try:
            return client.read(bytearray(copy), **options).data.copy()
        except iso.VideoError as error:
            return type(error)

    for copy, options in [*((green, each) for each in OPTIONS[1:]), *((each, {}) for each in copies)]:
        for on_damage in ("mask",) if copy is green else ("mask", "nearest"):
            one, other = (after(earlier, copy, on_damage=on_damage, **options) for earlier in (red, blue))
            assert np.array_equal(one, other)
