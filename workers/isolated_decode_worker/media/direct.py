"""Converts the commonest frames to RGB straight into the arena.

PyAV can only convert into a frame of its own, and copying that costs a tenth of reading every frame. This
calls the same converter of the same libswscale, through its stable C interface, so the pixels are the same.
"""

import ctypes

import av
import av.video.reformatter

from ..wire.messages import PictureFormat
from ..wire.outbox import Outbox

# Symbols are found through the libraries that this module of PyAV's is linked to.
_swscale = ctypes.CDLL(av.video.reformatter.__file__)
_Pointers, _Strides = ctypes.c_void_p * 4, ctypes.c_int * 4
_swscale.sws_getContext.restype = _swscale.sws_getCoefficients.restype = ctypes.c_void_p

# AVPixelFormat, AVColorSpace and AVColorRange
_YUV420P, _TARGETS = 0, {"rgb24": 2, "bgr24": 3}
_SOURCES = ("yuv420p", "yuvj420p")
_PLAIN_MATRICES, _FULL_RANGE = (1, 2, 5, 6, 9), 2
_BILINEAR, _ONE = 2, 1 << 16


class DirectConverter:
    def __init__(self) -> None:
        self._context = ctypes.c_void_p()
        self._settings: tuple[int, int, int, bool, int] | None = None

    def send(self, frame: av.VideoFrame, item: int, picture: PictureFormat, outbox: Outbox) -> bool:
        """Return False, having sent nothing, for a frame that needs more than a change of colour space."""
        width, height, source = frame.width, frame.height, frame.format.name
        if (
            (picture.scaled_width, picture.scaled_height, picture.width, picture.height)
            != (width, height) * 2
            or source not in _SOURCES
            or picture.pixel_format not in _TARGETS
            or frame.colorspace not in _PLAIN_MATRICES
            or (width | height) & 1
            or frame.interlaced_frame
        ):
            return False
        is_full_range = frame.color_range == _FULL_RANGE or source == "yuvj420p"
        self._configure((width, height, frame.colorspace, is_full_range, _TARGETS[picture.pixel_format]))
        y, u, v = frame.planes
        source_strides = _Strides(y.line_size, u.line_size, v.line_size)
        stride = 3 * (-width // 32 * -32)  # The converter writes whole blocks of pixels.
        row = 0
        while row < height:
            address, count = outbox.reserve(item, row, height - row, 3 * width, stride, multiple=2)
            planes = _Pointers(
                y.buffer_ptr + row * y.line_size,
                u.buffer_ptr + row // 2 * u.line_size,
                v.buffer_ptr + row // 2 * v.line_size,
            )
            # A slice's source pointers are its own, but the target's are those of the whole picture.
            target = _Pointers(address - row * stride)
            done = _swscale.sws_scale(
                self._context, planes, source_strides, row, count, target, _Strides(stride)
            )
            assert done == count
            row += count
        return True

    def _configure(self, settings: tuple[int, int, int, bool, int]) -> None:
        if settings == self._settings:
            return
        width, height, matrix, is_full_range, target = settings
        _swscale.sws_freeContext(self._context)
        self._context = ctypes.c_void_p(
            _swscale.sws_getContext(
                width, height, _YUV420P, width, height, target, _BILINEAR, None, None, None
            )
        )
        if not self._context:
            raise MemoryError
        table = ctypes.c_void_p(_swscale.sws_getCoefficients(matrix))
        _swscale.sws_setColorspaceDetails(self._context, table, int(is_full_range), table, 1, 0, _ONE, _ONE)
        self._settings = settings
