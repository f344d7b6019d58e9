"""libswscale's stable C interface, from the copy that PyAV has loaded.

PyAV converts only into a frame of its own, and copying that costs a tenth of reading every frame.
"""

import ctypes
import functools
import struct
import weakref
from collections.abc import Iterable
from typing import NamedTuple, SupportsInt, cast

import av.video.reformatter
from av.video.reformatter import ColorRange, VideoReformatter

# Symbols are found through the libraries that this module of PyAV's is linked to.
_library = ctypes.CDLL(av.video.reformatter.__file__)
_library.sws_alloc_context.restype = _library.sws_getCoefficients.restype = ctypes.c_void_p

YUV420P, RGB24, BGR24, YUV422P = 0, 2, 3, 4  # AVPixelFormat
PLAIN_MATRICES = (0, 1, 2, 3, 4, 5, 6, 7, 9)  # AVColorSpace. It would take any other for BT.601.
_BICUBIC, _ONE = 4, 1 << 16
_OPTIONS = b"srcw srch src_format dstw dsth dst_format sws_flags src_h_chr_pos src_v_chr_pos".split()
USUAL_SITING = -513
_MOST_KEPT = 32  # The views of one read take turns, and each may need its own.
_pack_addresses, _pack_strides = struct.Struct("4P").pack, struct.Struct("4i").pack


class Shape(NamedTuple):
    width: int
    height: int
    pixel_format: int


# Where a picture's planes start, and how far apart their rows are.
Planes = tuple[bytes, bytes]


def planar(addresses: tuple[int, int, int], strides: tuple[int, int, int]) -> Planes:
    return _pack_addresses(*addresses, 0), _pack_strides(*strides, 0)


def format_of(frame: av.VideoFrame) -> int:
    return int(cast(SupportsInt, frame.format))  # PyAV's stubs leave this out.


def is_full_range(frame: av.VideoFrame) -> bool:
    return frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")


def repacked(reformatter: VideoReformatter, frame: av.VideoFrame, layout: str) -> av.VideoFrame:
    """Return the same samples, with the same colour tags, in host memory and another pixel format."""
    scope = ColorRange.JPEG if is_full_range(frame) else frame.color_range
    return reformatter.reformat(frame, format=layout, src_color_range=scope, dst_color_range=scope, threads=1)


def planes_of(frame: av.VideoFrame) -> Planes:
    planes = frame.planes
    return planes_at([plane.buffer_ptr for plane in planes], [plane.line_size for plane in planes])


def planes_at(addresses: list[int], strides: list[int]) -> Planes:
    unused = (0,) * (4 - len(addresses))
    return _pack_addresses(*addresses, *unused), _pack_strides(*strides, *unused)


def packed(address: int, stride: int) -> Planes:
    return _pack_addresses(address, 0, 0, 0), _pack_strides(stride, 0, 0, 0)


class Declined(Exception):
    """The ratio is too extreme for its filters, or there is no memory."""


def siting(start: int, subsampling: int) -> int:
    """Return where the first chroma sample lies, in 256ths of a pixel, in a box that starts within it."""
    return 128 * (subsampling - 1) - 256 * (start % subsampling) if start % subsampling else USUAL_SITING


class Conversion:
    def __init__(
        self, origin: Shape, target: Shape, flags: int, across: int = USUAL_SITING, down: int = USUAL_SITING
    ) -> None:
        """`across` and `down` are the origin's `siting`."""
        self._context = ctypes.c_void_p(_library.sws_alloc_context())
        if not self._context:
            raise Declined
        weakref.finalize(self, _library.sws_freeContext, self._context)
        for name, value in zip(_OPTIONS, (*origin, *target, flags, across, down), strict=True):
            _library.av_opt_set_int(self._context, name, ctypes.c_int64(value), 0)
        if _library.sws_init_context(self._context, None, None) < 0:
            raise Declined

    def set_colours(self, matrix: int, is_full_range: bool, to_full_range: bool = True) -> None:
        table = ctypes.c_void_p(_library.sws_getCoefficients(matrix))
        _library.sws_setColorspaceDetails(
            self._context, table, int(is_full_range), table, int(to_full_range), 0, _ONE, _ONE
        )

    def run(self, origin: Planes, rows: int, target: Planes) -> None:
        """Nothing is checked: both pictures must have the room, and rows padded to 32 pixels."""
        done = _library.sws_scale(self._context, *origin, 0, rows, *target)
        assert done > 0

    def run_all(self, frames: Iterable[av.VideoFrame], rows: int, address: int, stride: int) -> None:
        """Like `run`, from frames of three planes to packed pictures that lie one after another."""
        strides = _pack_strides(stride, 0, 0, 0)
        for frame in frames:
            y, u, v = frame.planes
            origin = _pack_addresses(y.buffer_ptr, u.buffer_ptr, v.buffer_ptr, 0)
            lines, target = (
                _pack_strides(y.line_size, u.line_size, v.line_size, 0),
                _pack_addresses(address, 0, 0, 0),
            )
            done = _library.sws_scale(self._context, origin, lines, 0, rows, target, strides)
            assert done > 0
            address += rows * stride


@functools.lru_cache(_MOST_KEPT)
def to_rgb(origin: Shape, target_format: int, matrix: int, is_full_range: bool) -> Conversion:
    """Where it interpolates chroma, it is bicubic and knows nothing of the siting.

    8-bit 4:2:0 and 4:2:2 of an even size are not interpolated. They get the converter that PyAV picks, which
    can be run on any even number of rows.
    """
    conversion = Conversion(origin, origin._replace(pixel_format=target_format), _BICUBIC)
    conversion.set_colours(matrix, is_full_range)
    return conversion


resizing = functools.lru_cache(_MOST_KEPT)(Conversion)
