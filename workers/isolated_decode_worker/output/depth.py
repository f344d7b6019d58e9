"""`pixel_format="gray16"`: the stored values of the first plane, which in a depth video are distances.

libswscale would stretch them to fill 16 bits, and would expand a limited range. So they are copied.
"""

import re
import sys

import av

from ..refusal import Refusal

# The first plane holds one component alone, in the low bits of one byte or two.
_PLANAR = re.compile(r"(gray|yuv[aj]?4\d\dp|nv\d\d$)(\d+(?P<order>[lb]e))?")
_NATIVE = "le" if sys.byteorder == "little" else "be"
FORMAT = "gray16" + _NATIVE


def stored_values(frame: av.VideoFrame) -> av.VideoFrame:
    """Return a frame of 16-bit grey, which can be scaled and cropped without changing what a value means."""
    if not (match := _PLANAR.fullmatch(name := frame.format.name)):
        cause = f"its {name} frames have no plane of grey values to give as gray16"
        raise Refusal("unsupported", cause, blame="request")
    result = av.VideoFrame(frame.width, frame.height, FORMAT)
    result.color_range = 2  # AVCOL_RANGE_JPEG, which scaling leaves alone.
    source, target = frame.planes[0], result.planes[0]
    stored, wide, step = memoryview(source), memoryview(target), target.line_size
    starts = range(0, len(stored), abs(source.line_size))[:: 1 if source.line_size > 0 else -1]
    length, row = 2 * frame.width, bytearray(2 * frame.width)
    for number, start in enumerate(starts):
        if not match["order"]:
            row[_NATIVE == "be" :: 2] = stored[start : start + frame.width]
        else:
            row[:] = stored[start : start + length]
            if match["order"] != _NATIVE:
                row[::2], row[1::2] = row[1::2], row[::2]
        wide[number * step : number * step + length] = row
    return result
