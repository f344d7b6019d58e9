"""Follows the pictures (VOPs) of an MPEG-4 part 2 stream as FFmpeg's decoder does, from their headers alone.

DivX and Xvid pack a B-frame into the packet of the picture before it. The decoder keeps it for the next
packet, which is a placeholder or holds the next B-frame.
"""

import itertools
import operator
import re
from collections.abc import Callable, Iterable, Sequence

from ..packets import B_FRAME, ENTRY, HAS_PARAMETERS, HIDDEN, OPEN
from .syntax import Bits

Picture = tuple[int, int, int]  # Its position, size and flags.

_VOP, _GROUP = b"\0\0\1\xb6", b"\0\0\1\xb3"
_LAYER = re.compile(rb"(?s)\0\0\x01[\x20-\x2f](.*?)\0\0\x01")
_PACKS, _IS_DIVX_OR_XVID = re.compile(rb"DivX\d+(?:b|Build)\d+p"), re.compile(rb"DivX\d+(?:b|Build)\d|XviD\d")
_INTRA, _BIDIRECTIONAL = 0, 2
_SIMPLE_KINDS, _STUDIO_KINDS = (1, 17), (14, 15)
_HEADERS_BYTES, _VOP_HEADER_BYTES = 512, 8
_LONGEST_IGNORED = 7  # The decoder keeps no B-frame that is shorter, counting the stuffing before it.
_LONGEST_UNCODED = 19
_NOTHING = (0, 0, HIDDEN)


def unpack(
    settings: bytes,
    positions: Sequence[int],
    sizes: Sequence[int],
    starts: Sequence[bytes],
    read: Callable[[int, int], bytes],
) -> tuple[list[Picture], bool]:
    """Return what is decoded for each packet, whose size may be 0, and whether it is shown a packet late.

    `starts` has each packet's first bytes. Raises ValueError or IndexError unless the answer is certain.
    """
    headers = read(positions[0], min(sizes[0], _HEADERS_BYTES)).partition(_VOP)[0]
    known = headers + _VOP + settings + _VOP
    pictures: list[Picture] = list(zip(positions, sizes, itertools.repeat(0)))
    kept, clock = None, _Clock(known)
    is_plain, (mask, plain) = not clock.packs and not clock.is_delayed, clock.plain_start()
    others: Iterable[int] = range(len(sizes))
    if is_plain:
        heads = map(int.from_bytes, map(operator.itemgetter(slice(8)), starts))
        others = itertools.compress(others, map(plain.__ne__, map(mask.__and__, heads)))
    for number in others:
        position, size, start = positions[number], sizes[number], starts[number]
        if kept:
            pictures[number] = kept[0], kept[1], clock.take(kept[2], kept[1])
            kept = (position, size, start) if clock.keeps(start, size) else None
        elif size == 1 and _IS_DIVX_OR_XVID.search(known):  # Their mark for a frame that is dropped.
            pictures[number] = _NOTHING
        else:
            if clock.packs or not start.startswith(_VOP):
                start = read(position, size if clock.packs else min(size, _HEADERS_BYTES))
            end = start.find(_VOP, start.index(_VOP) + 4) if clock.packs else -1
            if end > 0:
                if start[end + 4] >> 6 != _BIDIRECTIONAL or size - end < _LONGEST_IGNORED:
                    raise ValueError("a packet holds two pictures, and the second is no B-frame")
                kept, size = (position + end, size - end, start[end : end + 4 + _VOP_HEADER_BYTES]), end
            pictures[number] = position, size, clock.take(start, size)
    return pictures, clock.is_delayed


class _Clock:
    """Reads each picture's time. The decoder drops a B-frame that does not lie between its two references."""

    def __init__(self, headers: bytes) -> None:
        if not (layer := _LAYER.search(headers)):
            raise ValueError("the stream has no header")
        self._layer = layer[1]
        self.packs, self._has_dropped = bool(_PACKS.search(headers)), False
        self._ticks, self.is_delayed = _timing(Bits(self._layer))
        self._width = max((self._ticks - 1).bit_length(), 1)
        self._second = self._second_before = 0
        self._usual_headers: bytes | None = None  # Each keyframe repeats them.
        self._references: tuple[int | None, int | None] = None, None

    def plain_start(self) -> tuple[int, int]:
        """Return the bits of a packet's first 64 that tell a plain, coded P-frame, and their values."""
        code, tail = int.from_bytes(_VOP) << 32, 0b11 << 26 - self._width
        return 0xFFFFFFFFF << 28 | tail, code | 0b0101 << 28 | tail

    def keeps(self, start: bytes, size: int) -> bool:
        """Whether the decoder keeps a packet that comes while it holds a B-frame. Otherwise it drops it."""
        if not start.startswith(_VOP):
            raise ValueError("the decoder may drop the B-frame instead")
        kind, _, _, is_coded = self._parse(start[4:])
        if size <= _LONGEST_IGNORED:
            self._has_dropped = kind == _BIDIRECTIONAL
            return False
        if kind == _INTRA or (kind != _BIDIRECTIONAL and is_coded):
            raise ValueError("a picture stands where a placeholder should")
        return kind == _BIDIRECTIONAL

    def take(self, data: bytes, size: int) -> int:
        """Return a picture's flags. Raises ValueError if the decoder might not show it."""
        flags, at = 0, data.index(_VOP)
        if at:
            flags = self._take_headers(data[: at + 4])
        kind, seconds, ticks, is_coded = self._parse(data[at + 4 : at + 4 + _VOP_HEADER_BYTES])
        earlier, later = self._references
        if kind == _BIDIRECTIONAL:
            time = (self._second_before + seconds) * self._ticks + ticks
            is_between = earlier is None or (later is not None and earlier < time < later)
            if not is_between or not is_coded or not self.is_delayed:
                raise ValueError("a B-frame may be dropped")
            return flags | B_FRAME
        self._second_before, self._second = self._second, self._second + seconds
        self._references = later, self._second * self._ticks + ticks
        if is_coded:
            return flags | ENTRY | OPEN if kind == _INTRA else flags
        # A placeholder repeats the time of the picture before it. Without a B-frame to show, one is lost.
        if size > _LONGEST_UNCODED or (self.packs and self._references[1] == later and not self._has_dropped):
            raise ValueError("a picture may be damaged")
        return HIDDEN

    def _take_headers(self, headers: bytes) -> int:
        if (at := headers.find(_GROUP)) >= 0:
            bits = Bits(headers[at + 4 : at + 7])
            hours, minutes, _, seconds = bits.take(5), bits.take(6), bits.take(1), bits.take(6)
            self._second = (hours * 60 + minutes) * 60 + seconds
            headers = headers[: at + 3] if at + 11 == len(headers) else headers
        if headers == self._usual_headers:
            return HAS_PARAMETERS
        layers = _LAYER.findall(headers)
        if set(layers) - {self._layer} or (b"DivX" in headers and bool(_PACKS.search(headers)) != self.packs):
            raise ValueError("the stream's settings change")
        self._usual_headers = headers if layers else self._usual_headers
        return HAS_PARAMETERS if layers else 0

    def _parse(self, header: bytes) -> tuple[int, int, int, bool]:
        """Return a picture's kind, the seconds that it adds, its ticks, and whether it is coded."""
        value = int.from_bytes(header[:_VOP_HEADER_BYTES].ljust(_VOP_HEADER_BYTES, b"\0"))
        left = (~value & (1 << 62) - 1).bit_length()  # After the kind, and a one for each second.
        fields = value >> (left - self._width - 4)  # A zero, a marker, the ticks, a marker and vop_coded.
        if not fields & 2 or not fields >> self._width + 2 & 1:
            raise ValueError("a marker is missing")
        return value >> 62, 62 - left, fields >> 2 & (1 << self._width) - 1, bool(fields & 1)


def _timing(layer: Bits) -> tuple[int, bool]:
    """Return the ticks in a second, and whether the decoder holds a frame back, as B-frames need."""
    kind = layer.take(9) & 0xFF
    layer.take(7 * layer.take(1))  # The version.
    layer.take(16 * (layer.take(4) == 15))  # The aspect ratio.
    if layer.take(1):  # vol_control_parameters
        is_delayed = not layer.take(3) & 1
        layer.take(79 * layer.take(1))
    elif kind:
        is_delayed = kind not in _SIMPLE_KINDS
    else:
        raise ValueError("FFmpeg guesses whether there are B-frames")
    if (
        layer.take(3) != 1 or kind in _STUDIO_KINDS or not (ticks := layer.take(16))
    ):  # A rectangle, and a marker.
        raise ValueError("the layer is unusual")
    return ticks, is_delayed
