"""MPEG-1, MPEG-2 and MPEG-4 part 2 (DivX, Xvid), which mark their headers with start codes."""

import re

from ..packets import (
    B_FRAME,
    BROKEN,
    DISPOSABLE,
    ENTRY,
    HAS_PARAMETERS,
    HEADERS_ONLY,
    HIDDEN,
    IRREGULAR,
    NEW_PARAMETERS,
    OPEN,
)
from .nal import units_between_start_codes
from .syntax import HOLE, Syntax

_SMPTE_KEY = b"\x06\x0e\x2b\x34"
_ZEROS = bytes(48)
_WITHOUT_PICTURE = HIDDEN | HEADERS_ONLY | IRREGULAR  # The end of a sequence lets out a held frame.


class _Mpeg(Syntax):
    has_stream_headers = True
    can_reorder = True
    orders_by_type = True
    keeps_parameters = True
    _PICTURE_DATA: bytes

    def is_intact(self, data: bytes) -> bool:
        if _ZEROS not in data:
            return True
        # User data comes first and may hold anything. So may what follows the key of Sony IMX's filler.
        start, end = max(data.find(self._PICTURE_DATA), 0), data.find(_SMPTE_KEY, 1)
        return not HOLE.search(data, start, len(data) if end < 0 else end)


class Mpeg2(_Mpeg):
    _PICTURE_DATA = b"\0\0\1\1"
    _PICTURE, _SEQUENCE_HEADER, _EXTENSION = 0x00, 0xB3, 0xB5
    _PICTURE_CODING, _FRAME_PICTURE = 8, 3
    _INTRA, _BIDIRECTIONAL = 1, 3
    # A sequence's header or end, a group's header, or quantiser matrices: all outlive their picture.
    _LASTING = re.compile(rb"\0\0\x01([\xb3\xb7\xb8]|\xb5[\x30-\x3f])")
    openings = (b"\0\0", _SMPTE_KEY)

    def _classify(self, data: bytes, marked_key: bool) -> int:
        flags, picture_type = 0, None
        for start, _ in units_between_start_codes(data):
            code = data[start]
            if code == self._SEQUENCE_HEADER:
                flags |= HAS_PARAMETERS
            elif code == self._PICTURE:
                picture_type = data[start + 2] >> 3 & 7
            elif code == self._EXTENSION and data[start + 1] >> 4 == self._PICTURE_CODING:
                if data[start + 3] & 3 != self._FRAME_PICTURE:
                    flags |= IRREGULAR
            elif picture_type is not None and code < self._SEQUENCE_HEADER - 1:  # The first slice.
                if picture_type == self._INTRA and flags & HAS_PARAMETERS:
                    return flags | ENTRY | OPEN
                if picture_type != self._BIDIRECTIONAL:
                    return flags
                return flags | B_FRAME | (0 if self._LASTING.search(data) else DISPOSABLE)
        return flags | _WITHOUT_PICTURE if picture_type is None and self._LASTING.match(data) else BROKEN


class Mpeg4(_Mpeg):
    _PICTURE_DATA = b"\0\0\1\xb6"
    _LAYERS, _GROUP, _PICTURE = range(0x20, 0x30), 0xB3, 0xB6
    _INTRA, _BIDIRECTIONAL = 0, 2
    one_frame_per_sample = True
    placeholder_bytes = 8
    needs_only_bytes = True
    openings = (b"\0\0",)
    sign = slice(0, 5)

    def glance(self, sign: bytes) -> int | None:
        if not sign.startswith(self._PICTURE_DATA) or len(sign) < 5:
            return None
        return {self._INTRA: ENTRY | OPEN, self._BIDIRECTIONAL: B_FRAME}.get(sign[4] >> 6, 0)

    def settings_of(self, keyframe: bytes) -> object:
        headers = keyframe.partition(self._PICTURE_DATA)[0].split(b"\0\0\1")
        return [unit for unit in headers if unit and unit[0] != self._GROUP and unit not in self.extradata]

    def start_of_picture(self, data: bytes) -> bytes | None:
        at = data.find(self._PICTURE_DATA)
        return data[: at + 64] if at >= 0 else None

    def judge(self, data: bytes) -> int:
        # Nearly every packet is one picture without a hole, which needs no parsing.
        if not data.startswith(self._PICTURE_DATA) or len(data) <= self.placeholder_bytes or _ZEROS in data:
            return super().judge(data)
        is_alone = data[4] >> 6 == self._BIDIRECTIONAL and data.find(b"\0\0\1", 4) < 0
        return DISPOSABLE if is_alone else 0

    def _classify(self, data: bytes, marked_key: bool) -> int:
        if len(data) <= self.placeholder_bytes:
            return IRREGULAR
        flags = 0
        for start, end in units_between_start_codes(data):
            if data[start] in self._LAYERS:
                flags |= HAS_PARAMETERS | (0 if data[start:end] in self.extradata else NEW_PARAMETERS)
            elif data[start] == self._PICTURE:
                if data.find(self._PICTURE_DATA, start) >= 0:  # Packed B-frames.
                    flags |= IRREGULAR
                picture_type = data[start + 1] >> 6
                if picture_type == self._INTRA:
                    return flags | ENTRY | OPEN
                if picture_type != self._BIDIRECTIONAL:
                    return flags
                return flags | B_FRAME | (DISPOSABLE if data.count(b"\0\0\1") == 1 else 0)
        return flags | _WITHOUT_PICTURE if data.startswith(b"\0\0\1") else BROKEN
