"""Finds a place in an MP3 or ADTS file by counting its frames. These formats store no times.

The table in an MP3's Xing header is only approximate, so it is not used.
"""

import math
from array import array
from bisect import bisect_right

from ..ffmpeg.input import Input

MPEG_HEADER_BYTES, ADTS_HEADER_BYTES = 3, 7  # As many as it takes to tell a frame's size.
_STRIDE = 8  # The position of one frame in so many is kept.
_READ_BYTES, _QUICK_TO_COUNT = 1 << 18, 1024
# An MP3 frame may begin in the 511 bytes of audio before it, which at the lowest rates lie this far back.
_RESERVOIR_BYTES = 2560
_RATES = (44100, 48000, 32000)
_MPEG_1, _LAYER_2, _LAYER_3 = 3, 2, 1
_KILOBITS = {
    _LAYER_2: (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    _LAYER_3: (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
}
_KILOBITS_AFTER_MPEG_1 = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)


def last_before(file: Input, length: int, positions: "array[int]", frame: int) -> tuple[int, int]:
    """Return the number and the position of a frame from which this one can be decoded.

    It lies before any break. `length` is that of a header. `positions` starts with that of frame 0, and grows
    to serve later calls.
    """
    wanted = frame // _STRIDE
    sizes, known, stride = _Sizes(file.read_at(positions[0], length)), 0, range(_STRIDE)
    while known < len(positions) <= wanted + 1:
        known, start, at = len(positions), positions[-1], 0
        data = file.read_at(start, _READ_BYTES)
        for _ in range(wanted + 2 - known):
            for _ in stride:
                at += (size := sizes[data[at : at + length]])
            if not size or at > len(data):
                break
            positions.append(start + at)
    wanted = max(min(wanted, len(positions) - 2), 0)
    if length == MPEG_HEADER_BYTES:
        wanted = max(bisect_right(positions, positions[wanted] - _RESERVOIR_BYTES) - 1, 0)
    return wanted * _STRIDE, positions[wanted]


def count_frames(file: Input, start: int) -> tuple[int, int]:
    """Return how many whole MP3 frames follow each other from here, and where they end."""
    length, count = MPEG_HEADER_BYTES, 0
    sizes = _Sizes(file.read_at(start, length))
    while True:
        data, at = file.read_at(start, _READ_BYTES), 0
        while 0 < (size := sizes[data[at : at + length]]) <= len(data) - at:
            at, count = at + size, count + 1
        if not at:
            return count, start
        start += at


def at_constant_rate(file: Input, start: int, frames: int, frame: int) -> tuple[int, int, int] | None:
    """Like `last_before`, but by arithmetic, if an MP3 has `frames` frames at the rate of the first.

    The third number is where the last of them ends.
    """
    model = file.read_at(start, MPEG_HEADER_BYTES)
    if min(frame, frames) < _QUICK_TO_COUNT or not (sizes := _Sizes(model))[model]:
        return None
    average = _mean_mpeg_size(model, model)

    def place(number: int) -> int | None:
        near = start + round(number * average)  # A frame is padded by a byte now and then.
        headers = ((at, file.read_at(at, len(model))) for at in (near, near - 1, near + 1))
        return next((at for at, header in headers if sizes[header] and header[2] >> 4 == model[2] >> 4), None)

    frame = min(frame, frames) - math.ceil(_RESERVOIR_BYTES / average)
    position, last = place(frame), place(frames - 1)
    if position is None or last is None:
        return None
    return frame, position, last + sizes[file.read_at(last, len(model))]


class _Sizes(dict[bytes, int]):
    """The size of the frame that has each header, or 0 unless it is of the same kind as the model."""

    def __init__(self, model: bytes) -> None:
        self._model = model

    def __missing__(self, header: bytes) -> int:
        if len(header) != len(self._model) or not header.startswith(b"\xff"):
            size = 0
        elif len(header) == MPEG_HEADER_BYTES:
            mean = _mean_mpeg_size(header, self._model)
            size = int(mean) + (header[2] >> 1 & 1) if mean else 0
        else:
            size = _adts_size(header, self._model) if len(header) == ADTS_HEADER_BYTES else 0
        if len(self) < 1 << 14:
            self[header] = size
        return size


def _mean_mpeg_size(header: bytes, model: bytes) -> float:
    """ISO/IEC 11172-3, section 2.4.2.3, with the lower sample rates of MPEG-2 and MPEG-2.5."""
    version, layer, bit_rate, rate = (
        header[1] >> 3 & 3,
        header[1] >> 1 & 3,
        header[2] >> 4,
        header[2] >> 2 & 3,
    )
    is_alike = header[1] | 1 == model[1] | 1 >= 0xE0 and rate == model[2] >> 2 & 3
    if not is_alike or version == 1 or layer not in _KILOBITS or bit_rate in (0, 15) or rate == 3:
        return 0
    kilobits = (_KILOBITS[layer] if version == _MPEG_1 else _KILOBITS_AFTER_MPEG_1)[bit_rate - 1]
    samples = 1152 if version == _MPEG_1 or layer == _LAYER_2 else 576
    return samples * kilobits * 125 / (_RATES[rate] >> min(_MPEG_1 - version, 2))


def _adts_size(header: bytes, model: bytes) -> int:
    """ISO/IEC 13818-7, section 6.2. A frame with several blocks would be counted wrongly."""
    is_alike = header[1] & 0xF6 == 0xF0 and header[2] == model[2] and not header[6] & 3
    size = int.from_bytes(header[3:6]) >> 5 & 0x1FFF
    return size if is_alike and size >= len(header) else 0
