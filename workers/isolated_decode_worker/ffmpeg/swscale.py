"""libswscale's stable C interface, from the copy that PyAV has loaded.

PyAV converts only into a frame of its own, and copying that costs a tenth of reading every frame.
"""

import ctypes
import functools
import struct
import weakref
from typing import NamedTuple, SupportsInt, cast

import av.video.reformatter

# Symbols are found through the libraries that this module of PyAV's is linked to.
_library = ctypes.CDLL(av.video.reformatter.__file__)
_library.sws_getContext.restype = _library.sws_getCoefficients.restype = ctypes.c_void_p

YUV420P, RGB24, BGR24, YUV422P = 0, 2, 3, 4  # AVPixelFormat
_BICUBIC, _ONE = 4, 1 << 16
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


def planes_of(frame: av.VideoFrame) -> Planes:
    planes = frame.planes
    unused = (0,) * (4 - len(planes))
    addresses, strides = (plane.buffer_ptr for plane in planes), (plane.line_size for plane in planes)
    return _pack_addresses(*addresses, *unused), _pack_strides(*strides, *unused)


def packed(address: int, stride: int) -> Planes:
    return _pack_addresses(address, 0, 0, 0), _pack_strides(stride, 0, 0, 0)


class Declined(Exception):
    """The ratio is too extreme for its filters, or there is no memory."""


class Conversion:
    def __init__(self, origin: Shape, target: Shape, flags: int) -> None:
        self._context = ctypes.c_void_p(_library.sws_getContext(*origin, *target, flags, None, None, None))
        if not self._context:
            raise Declined
        weakref.finalize(self, _library.sws_freeContext, self._context)

    def set_colours(self, matrix: int, is_full_range: bool) -> None:
        table = ctypes.c_void_p(_library.sws_getCoefficients(matrix))
        _library.sws_setColorspaceDetails(self._context, table, int(is_full_range), table, 1, 0, _ONE, _ONE)

    def run(self, origin: Planes, rows: int, target: Planes) -> None:
        """Nothing is checked: both pictures must have the room, and rows padded to 32 pixels."""
        done = _library.sws_scale(self._context, *origin, 0, rows, *target)
        assert done > 0


@functools.lru_cache(maxsize=4)
def to_rgb(origin: Shape, target_format: int, matrix: int, is_full_range: bool) -> Conversion:
    """Where it interpolates chroma, it is bicubic and knows nothing of the siting.

    8-bit 4:2:0 and 4:2:2 of an even size are not interpolated. They get the converter that PyAV picks, which
    can be run on any even number of rows.
    """
    conversion = Conversion(origin, origin._replace(pixel_format=target_format), _BICUBIC)
    conversion.set_colours(matrix, is_full_range)
    return conversion


resizing = functools.lru_cache(maxsize=4)(Conversion)
