"""H.264 (ITU-T H.264, clause 7.3)."""

import re

from ..packets import B_FRAME, BROKEN, DISPOSABLE, ENTRY, HEADERS_ONLY, HIDDEN, IRREGULAR, OPEN, OTHER_COLOURS
from .nal import NalSyntax, bits_of, is_passing, sei_messages, units_between_start_codes
from .syntax import Bits, OrderCount

_SLICE, _IDR_SLICE, _SEI, _SPS, _PPS = 1, 5, 6, 7, 8
_PASSING_UNITS = (9, 12, 14, 20, 21)  # Delimiters, filler, and the layers that FFmpeg passes over.
_B_SLICE, _I_SLICE = 1, 2
_BUFFERING_PERIOD, _RECOVERY_POINT = 0, 6
_BASELINE = 66
_UNSPECIFIED_MATRIX = 2
_PROFILES_WITH_CHROMA_FORMAT = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
_OUTPUT_IN_DECODE_ORDER = 2
_NO_PAYLOAD = re.compile(rb"\0\0[\0\1]")
_WIDEST_FIELD = 18

# A slice's order count: the bits between the parameter set's id and it, its own bits, and its usual step.
_CountLayout = tuple[int, int, int]


class H264(NalSyntax):
    inherits_interlacing = True
    _TELLING_BYTES, _SLICE_START_BYTES = 2, 64

    def __init__(self, extradata: bytes, pixels: int = 0) -> None:
        super().__init__(extradata, length_size_at=4)
        # Where sequences allow field pictures: the bits of a slice's header before field_pic_flag.
        self._bits_before_field_flag: set[int] = set()
        self._count_layout: _CountLayout | None = None  # Of the latest sequence.
        self.states_delay = False  # Whether it says how long after decoding each picture is shown.
        self._colour_tags: list[tuple[int, int] | None] = []  # The first and the latest.
        sequences = self._header_sequences()
        self.can_reorder, self._sequences_in_header = not sequences, len(sequences)
        for sequence in sequences:
            self._read_sequence(sequence)
        if self.length_size == 4 and len(sequences) == 1:
            self.has_plain_header = _is_plain(sequences[0], extradata[8 + len(sequences[0]) :])

    def carries_picture(self, header: int) -> bool:
        return header & 31 <= _IDR_SLICE

    def _glance(self, unit: bytes) -> int | None:
        is_slice = unit[0] & 0x9F in (_SLICE, _IDR_SLICE) and unit[1] & 0x80
        return self._picture_flags(unit, recovers_at_once=False) if is_slice else None

    def _order_count(self, unit: bytes) -> OrderCount | None:
        """An AVI needs this for every packet, so it does without `Bits`."""
        kind, data = unit[0] & 0x9F, unit[1:].replace(b"\0\0\3", b"\0\0")
        if not self._count_layout or kind not in (_SLICE, _IDR_SLICE) or data[0] < 0x80:  # The first slice.
            return None
        skipped, width, step = self._count_layout
        value, left = int.from_bytes(data), 8 * len(data) - 1
        try:
            # Passing an Exp-Golomb code takes twice its zeros, and one. These are the type and parameter set.
            left = 2 * (value & (1 << left) - 1).bit_length() - left - 1
            left = 2 * (value & (1 << left) - 1).bit_length() - left - 1 - skipped
            if kind == _IDR_SLICE and step == 2:
                left = 2 * (value & (1 << left) - 1).bit_length() - left - 1  # idr_pic_id
            low_bits = value >> left - width & (1 << width) - 1
        except ValueError:  # A shift is negative, since the header is cut short.
            return None
        return OrderCount(low_bits, 1 << width, step, kind == _IDR_SLICE, unit[0] >= 0x20)

    def _messages_in(self, unit: bytes) -> bytes | None:
        return unit[1:] if unit[0] & 31 == _SEI else None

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
            reorders, bits_before_field_flag, self._count_layout = _parse_sequence(bits)
            self.has_order_counts = self._count_layout is not None
            if bits_before_field_flag is not None and bits.take(1):  # mb_adaptive_frame_field_flag
                self.inherits_interlacing = False
            self._colour_tags[1:] = [_parse_colour_tags(bits)]
        except IndexError:
            reorders, bits_before_field_flag = True, 0
        self.can_reorder |= reorders
        if bits_before_field_flag is not None:
            self._bits_before_field_flag.add(bits_before_field_flag)
            self.one_frame_per_sample = False

    def _may_be_field(self, bits: Bits) -> bool:
        skipped, *others = self._bits_before_field_flag
        bits.unsigned()  # pic_parameter_set_id
        return bool(others or not skipped or bits.take(min(skipped, _WIDEST_FIELD) + 1) & 1)


def _is_plain(sequence: bytes, rest: bytes) -> bool:
    """After the SPS, the header has the count of PPSs, a length and the first PPS."""
    sequence_id, picture_id, zero = sequence[4:5], rest[4:5], b"\x80"  # A set bit is the code of 0.
    return rest[:1] == b"\1" and sequence_id >= zero and picture_id >= zero


def _parse_sequence(bits: Bits) -> tuple[bool, int | None, _CountLayout | None]:
    """Return whether a sequence may reorder, where its slices have field_pic_flag, and its counts' layout."""
    plane_bits = order_bits = 0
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
    # A sequence that cannot reorder has no order counts, but the frames' numbers serve as well.
    layouts = {
        0: (before + has_fields, order_bits, 2),
        _OUTPUT_IN_DECODE_ORDER: (plane_bits, frame_number_bits, 1),
    }
    layout = layouts.get(order_type) if max(before, order_bits) <= _WIDEST_FIELD else None
    return reorders, before if has_fields else None, layout


def _parse_colour_tags(bits: Bits) -> tuple[int, int] | None:
    """Read the rest of a sequence's header, and return the range and the matrix."""
    bits.take(1)  # direct_8x8_inference_flag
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
