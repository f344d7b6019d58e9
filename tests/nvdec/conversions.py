"""Videos and options on which the conversion by torch must agree with the worker's, here and on a GPU."""

import functools
import itertools

import av
import numpy as np

import isolated_decode as iso

from ..support.encodes import pictures
from ..support.uncorrected import written, yuv_frames

WIDTH, HEIGHT = 320, 256  # NVDEC declines small frames.
MATRICES = (1, 2, 4, 5, 6, 7, 9)
LIMITED, FULL = 1, 2
ORIENTATIONS = [
    (a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)
    for one, other in itertools.product((1, -1), repeat=2)
    for a, b, c, d in ((one, 0, 0, other), (0, one, other, 0))
]
FILTERS = ("bilinear", "bicubic", "area", "lanczos", "nearest")
GEOMETRIES = [
    {},
    {"size": 96},
    {"size": (77, 151)},
    {"size": (400, 500)},
    {"crop": (101, 51)},
    {"size": 128, "crop": (112, 112)},
    {"crop": iso.RandomCrop((99, 121)), "seed": 3},
    {"size": 128, "crop": iso.CropAt((112, 112), 1)},
    {"crop": iso.RandomResizedCrop((112, 112)), "seed": 1},
    {"crop": iso.RandomResizedCrop((224, 224), scale=(0.1, 0.2)), "seed": 2, "flip": 1},
]
OPTIONS = [
    *GEOMETRIES,
    *({"size": size, "interpolation": name} for name in FILTERS[1:] for size in (96, (400, 500))),
    *(
        {"pixel_format": name, "layout": layout, "size": size, "flip": 1}
        for name, layout in (("bgr24", "TCHW"), ("gray", "CTHW"), ("rgb48", "TCHW"))
        for size in (None, 96)
    ),
]


def _written(frames, bits, **keywords):
    if bits == 8:
        return written(frames, "libx264", {"crf": "10", "preset": "veryfast"}, **keywords)
    return written(
        frames, "libx265", {"crf": "10", "preset": "ultrafast", "x265-params": "log-level=none"}, **keywords
    )


@functools.cache
def natural(bits=8, orientation=None):
    frames = yuv_frames(pictures("natural", WIDTH, HEIGHT, 3), "yuv420p" if bits == 8 else "yuv420p10le")
    return _written(frames, bits, matrix=orientation)


def colour_bars(bits, matrix, scope):
    """Saturated colours, on which a wrong matrix shows. Each row of the picture is the same."""
    bars = np.array(list(itertools.product((20, 128, 235), (60, 128, 200), (60, 200))), np.uint16)[1:-1]
    y, u, v = (
        np.repeat(bars[:, plane], width // 16) for plane, width in enumerate((WIDTH, WIDTH // 2, WIDTH // 2))
    )
    frame = av.VideoFrame(WIDTH, HEIGHT, "yuv420p" if bits == 8 else "yuv420p10le")
    for plane, row in zip(frame.planes, (y, u, v), strict=True):
        samples = np.frombuffer(plane, np.uint8 if bits == 8 else np.uint16).reshape(plane.height, -1)
        samples[:, : len(row)] = row << bits - 8
    frame.colorspace, frame.color_range = matrix, scope
    return _written([frame] * 3, bits, colorspace=matrix, color_range=scope)


def check_agreement(client, video, frames=None, **options):
    """Compare with the software path on the scale of 0 to 255. libswscale rounds down, by 1 on average."""
    clip = client.read(video, frames, device="cuda", output="torch", **options)
    found = clip.data.cpu().numpy()
    if options.get("pixel_format") == "bgr24":  # From 10 bits, libswscale's is less exact than its rgb24.
        found = np.flip(found, options.get("layout", "THWC").index("C"))
        options |= {"pixel_format": "rgb24"}
    wanted = client.read(video, frames, **options)
    assert (found.shape, found.dtype, clip.box) == (wanted.data.shape, wanted.data.dtype, wanted.box)
    assert clip.data.is_contiguous()
    errors = np.abs(found - wanted.data.astype(float)) / (257 if found.dtype == np.uint16 else 1)
    assert errors.mean() < 2
    assert errors.max() <= 6
    return clip
