"""MPEG-1, MPEG-2 and MPEG-4 part 2 (DivX, Xvid), which mark their headers with start codes."""

from ..packets import B_FRAME, BROKEN, DISPOSABLE, ENTRY, HAS_PARAMETERS, IRREGULAR, NEW_PARAMETERS, OPEN
from .nal import units_between_start_codes
from .syntax import ZEROS_IN_PAYLOAD, Syntax


class _Mpeg(Syntax):
    has_stream_headers = True
    can_reorder = True

    def is_intact(self, data: bytes) -> bool:
        # Headers and user data, which come first, are not free of zeros.
        return not ZEROS_IN_PAYLOAD.search(data, max(data.find(self._PICTURE_DATA), 0))

    _PICTURE_DATA: bytes


class Mpeg2(_Mpeg):
    _PICTURE_DATA = b"\0\0\1\1"
    _PICTURE, _SEQUENCE_HEADER, _EXTENSION = 0x00, 0xB3, 0xB5
    _PICTURE_CODING, _FRAME_PICTURE = 8, 3
    _INTRA, _BIDIRECTIONAL = 1, 3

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
                return flags | B_FRAME | DISPOSABLE if picture_type == self._BIDIRECTIONAL else flags
        return BROKEN


class Mpeg4(_Mpeg):
    _PICTURE_DATA = b"\0\0\1\xb6"
    _LAYERS, _PICTURE = range(0x20, 0x30), 0xB6
    _INTRA, _BIDIRECTIONAL = 0, 2
    one_frame_per_sample = True
    placeholder_bytes = 8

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
                return flags | B_FRAME | DISPOSABLE if picture_type == self._BIDIRECTIONAL else flags
        return BROKEN
