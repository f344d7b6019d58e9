"""H.264 (ITU-T H.264, clause 7.3)."""

import re

from ..packets import B_FRAME, BROKEN, DISPOSABLE, ENTRY, HEADERS_ONLY, HIDDEN, IRREGULAR, OPEN, OTHER_COLOURS
from .nal import NalSyntax, bits_of, is_passing, sei_messages, units_between_start_codes
from .syntax import Bits

_SLICE, _IDR_SLICE, _SEI, _SPS, _PPS = 1, 5, 6, 7, 8
_PASSING_UNITS = (9, 12, 14, 20, 21)  # Delimiters, filler, and the layers that FFmpeg passes over.
_B_SLICE, _I_SLICE = 1, 2
_BUFFERING_PERIOD, _RECOVERY_POINT = 0, 6
_BASELINE = 66
_UNSPECIFIED_MATRIX = 2
_PROFILES_WITH_CHROMA_FORMAT = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
_OUTPUT_IN_DECODE_ORDER = 2
_NO_PAYLOAD = re.compile(rb"\0\0[\0\1]")
_FIRST_SLICE = re.compile(rb"\0\0\x01[\x01\x21\x41\x61\x25\x45\x65]")


class H264(NalSyntax):
    _TELLING_BYTES, _SLICE_START_BYTES = 2, 64

    def __init__(self, extradata: bytes, pixels: int = 0) -> None:
        super().__init__(extradata, length_size_at=4)
        # Where sequences allow field pictures: the bits of a slice's header before field_pic_flag.
        self._bits_before_field_flag: set[int] = set()
        # Of each sequence: the bits of a frame's number and field flag, and of its order count if it has one.
        self.order_fields: set[tuple[int, int | None]] = set()
        self.states_delay = False  # Whether it says how long after decoding each picture is shown.
        self._colour_tags: list[tuple[int, int] | None] = []  # The first and the latest.
        sequences = self._header_sequences()
        self.can_reorder = not sequences
        for sequence in sequences:
            self._read_sequence(sequence)
        if self.length_size == 4 and len(sequences) == 1:
            self.has_plain_header = _is_plain(sequences[0], extradata[8 + len(sequences[0]) :])

    def carries_picture(self, header: int) -> bool:
        return header & 31 <= _IDR_SLICE

    def _glance(self, unit: bytes) -> int | None:
        is_slice = unit[0] & 0x9F in (_SLICE, _IDR_SLICE) and unit[1] & 0x80
        return self._picture_flags(unit, recovers_at_once=False) if is_slice else None

    def _is_keyframe(self, header: int) -> bool:
        return header & 31 == _IDR_SLICE

    def judge(self, data: bytes) -> int:
        # Nearly every packet is one ordinary slice, which needs no parsing.
        if self.length_size:
            is_one_unit = self.length_size == 4 and int.from_bytes(data[:4]) == len(data) - 4 > 0
            is_plain = is_one_unit and data.find(b"\0\0\0", 4) < 0
        else:
            is_plain = data.startswith(b"\0\0\0\1") and len(data) > 4 and not _NO_PAYLOAD.search(data, 4)
        if is_plain and data[4] & 31 in (_SLICE, _IDR_SLICE):
            return 0 if data[4] & 0x60 else DISPOSABLE
        return super().judge(data)

    def _classify(self, data: bytes, marked_key: bool) -> int:
        flags, picture, recovers_at_once, lasts = 0, None, False, False
        for start, end in self.units(data):
            if start == end:
                break
            kind = data[start] & 31
            if kind in (_SLICE, _IDR_SLICE):
                lasts |= bool(data[start] & 0x60)  # nal_ref_idc
                if picture is None:
                    picture = self._picture_flags(data[start : start + 13], recovers_at_once)
            elif kind == _SEI:
                for message, content in sei_messages(data[start + 1 : end]):
                    lasts |= not is_passing(message, content)
                    self.states_delay |= message == _BUFFERING_PERIOD
                    # recovery_frame_cnt is 0. Intra refresh takes more frames.
                    recovers_at_once |= message == _RECOVERY_POINT and content >= b"\x80"
            elif kind not in _PASSING_UNITS:
                lasts = True
                if kind in (_SPS, _PPS) and end <= len(data):
                    flags |= self._read_parameters(data[start:end])
        if picture is None:
            return flags | HIDDEN | HEADERS_ONLY if self.has_units(data) else BROKEN
        return flags | picture | (0 if lasts else DISPOSABLE)

    def _picture_flags(self, unit: bytes, recovers_at_once: bool) -> int:
        bits = bits_of(unit[1:])
        bits.unsigned()  # first_mb_in_slice
        slice_type = bits.unsigned() % 5
        # Two packets with a field each may make one frame.
        flags = IRREGULAR if self._bits_before_field_flag and self._may_be_field(bits) else 0
        if unit[0] & 31 == _IDR_SLICE:
            return flags | ENTRY
        if slice_type == _I_SLICE and recovers_at_once:
            return flags | ENTRY | OPEN
        return flags | B_FRAME if slice_type == _B_SLICE else flags

    def _read_parameters(self, unit: bytes) -> int:
        flags = self.parameter_flags(unit, is_sequence=(is_sequence := unit[0] & 31 == _SPS))
        if is_sequence:
            self._read_sequence(unit)
        return flags | OTHER_COLOURS if is_sequence and len(set(self._colour_tags)) > 1 else flags

    def _header_sequences(self) -> list[bytes]:
        data = self.extradata
        if not self.length_size:
            return [data[a:b] for a, b in units_between_start_codes(data) if data[a] & 31 == _SPS]
        sequences, at = [], 6
        for _ in range(int.from_bytes(data[5:6]) & 31):
            length = int.from_bytes(data[at : at + 2])
            sequences.append(data[at + 2 : at + 2 + length])
            at += 2 + length
        return sequences

    def _read_sequence(self, unit: bytes) -> None:
        try:
            bits = bits_of(unit[1:1024])
            reorders, bits_before_field_flag, order_fields = _parse_sequence(bits)
            self.order_fields.add(order_fields)
            self._colour_tags[1:] = [_parse_colour_tags(bits, has_fields=bits_before_field_flag is not None)]
        except IndexError:
            reorders, bits_before_field_flag = True, 0
        self.can_reorder |= reorders
        if bits_before_field_flag is not None:
            self._bits_before_field_flag.add(bits_before_field_flag)
            self.one_frame_per_sample = False

    def _may_be_field(self, bits: Bits) -> bool:
        skipped, *others = self._bits_before_field_flag
        bits.unsigned()  # pic_parameter_set_id
        return bool(others or not skipped or bits.take(min(skipped, 18) + 1) & 1)


class DisplayOrder:
    """Ranks the pictures of a stream without field pictures by their order counts (clause 8.2.1.1)."""

    def __init__(self, syntax: H264) -> None:
        self._syntax = syntax
        self._sequence = self._reference = 0

    def rank(self, data: bytes) -> tuple[int, int] | None:
        """Take the next packet's first bytes. Return None if they do not tell, so that more can be tried."""
        if len(self._syntax.order_fields) != 1:
            return None
        ((skipped, width),) = self._syntax.order_fields
        start = self._first_slice(data)
        if start is None or width is None or max(skipped, width) > 18:
            return None
        bits, is_idr = bits_of(data[start + 1 : start + 16]), data[start] & 31 == _IDR_SLICE
        try:
            if not bits.take(1):  # first_mb_in_slice
                return None
            bits.unsigned(), bits.unsigned()  # The slice's type and parameter set.
            if is_idr:
                bits.take(skipped), bits.unsigned()
            low_bits = bits.take(width if is_idr else skipped + width) & (1 << width) - 1
        except IndexError:
            return None
        if is_idr:
            self._sequence, self._reference = self._sequence + 1, 0
        half = 1 << width - 1  # The count is the one nearest to the last reference's that ends in these bits.
        count = self._reference + half - (self._reference + half - low_bits) % (2 * half)
        if data[start] & 0x60:
            self._reference = count
        return self._sequence, count

    def _first_slice(self, data: bytes) -> int | None:
        if not self._syntax.length_size:
            return found.end() - 1 if (found := _FIRST_SLICE.search(data)) else None
        return next((at for at, _ in self._syntax.units(data) if data[at] & 31 in (_SLICE, _IDR_SLICE)), None)


def _is_plain(sequence: bytes, rest: bytes) -> bool:
    """After the SPS, the header has the count of PPSs, a length and the first PPS."""
    sequence_id, picture_id, zero = sequence[4:5], rest[4:5], b"\x80"  # A set bit is the code of 0.
    return rest[:1] == b"\1" and sequence_id >= zero and picture_id >= zero


def _parse_sequence(bits: Bits) -> tuple[bool, int | None, tuple[int, int | None]]:
    """Return whether a sequence may reorder, where its slices have field_pic_flag, and `order_fields`."""
    plane_bits, order_bits = 0, None
    profile = bits.take(24) >> 16
    bits.unsigned()  # seq_parameter_set_id
    if profile in _PROFILES_WITH_CHROMA_FORMAT:
        is_444 = bits.unsigned() == 3
        plane_bits = 2 * bits.take(is_444)  # separate_colour_plane_flag
        bits.unsigned(), bits.unsigned(), bits.take(1)  # Bit depths and transform bypass.
        if bits.take(1):
            for matrix in range(12 if is_444 else 8):
                if bits.take(1):
                    _skip_scaling_list(bits, 16 if matrix < 6 else 64)
    frame_number_bits = bits.unsigned() + 4
    order_type = bits.unsigned()
    if order_type == 0:
        order_bits = bits.unsigned() + 4
    elif order_type == 1:
        bits.take(1), bits.signed(), bits.signed()
        for _ in range(bits.unsigned()):
            bits.signed()
    bits.unsigned(), bits.take(1), bits.unsigned(), bits.unsigned()  # References, gaps, width and height.
    reorders = order_type != _OUTPUT_IN_DECODE_ORDER and profile != _BASELINE
    before = plane_bits + frame_number_bits
    has_fields = not bits.take(1)
    return reorders, before if has_fields else None, (before + has_fields, order_bits)


def _parse_colour_tags(bits: Bits, *, has_fields: bool) -> tuple[int, int] | None:
    """Go on from `_parse_sequence`, and return the range and the matrix."""
    bits.take(has_fields + 1)  # mb_adaptive_frame_field_flag and direct_8x8_inference_flag
    for _ in range(4 * bits.take(1)):  # Cropping.
        bits.unsigned()
    if not bits.take(1):  # vui_parameters_present_flag
        return None
    if bits.take(1) and bits.take(8) == 255:  # The aspect ratio.
        bits.take(32)
    bits.take(bits.take(1))  # Overscan.
    if not bits.take(1):
        return None
    return bits.take(4) & 1, bits.take(24) & 255 if bits.take(1) else _UNSPECIFIED_MATRIX


def _skip_scaling_list(bits: Bits, size: int) -> None:
    scale = 8
    for _ in range(size):
        scale = (scale + bits.signed()) % 256
        if not scale:
            return
