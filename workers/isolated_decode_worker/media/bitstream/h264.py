"""H.264 (ITU-T H.264, clause 7.3)."""

import contextlib

from ..packets import B_FRAME, BROKEN, DISPOSABLE, ENTRY, HIDDEN, IRREGULAR, OPEN, OTHER_COLOURS
from .nal import NalSyntax, bits_of, unescape, units_between_start_codes
from .syntax import Bits

_SLICE, _IDR_SLICE, _SEI, _SPS, _PPS = 1, 5, 6, 7, 8
_B_SLICE, _I_SLICE = 1, 2
_RECOVERY_POINT = 6
_BASELINE = 66
_UNSPECIFIED_MATRIX = 2
_PROFILES_WITH_CHROMA_FORMAT = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
_OUTPUT_IN_DECODE_ORDER = 2


class H264(NalSyntax):
    def __init__(self, extradata: bytes) -> None:
        super().__init__(extradata, length_size_at=4)
        # Where sequences allow field pictures: the bits of a slice's header before field_pic_flag.
        self._bits_before_field_flag: set[int] = set()
        self._colour_tags: list[tuple[int, int] | None] = []  # The first and the latest.
        sequences = self._header_sequences()
        self.can_reorder = not sequences
        for sequence in sequences:
            self._read_sequence(sequence)

    def carries_picture(self, header: int) -> bool:
        return header & 31 <= _IDR_SLICE

    def judge(self, data: bytes) -> int:
        # Nearly every packet is one ordinary slice, which needs no parsing.
        is_one_unit = self.length_size == 4 and int.from_bytes(data[:4]) == len(data) - 4 > 0
        if is_one_unit and data[4] & 31 == _SLICE and data.find(b"\0\0\0", 4) < 0:
            return 0 if data[4] & 0x60 else DISPOSABLE
        return super().judge(data)

    def _classify(self, data: bytes, marked_key: bool) -> int:
        flags, recovers_at_once = 0, False
        for start, end in self.units(data):
            header = data[start]
            kind = header & 31
            if kind in (_SLICE, _IDR_SLICE):
                bits = bits_of(data[start + 1 : start + 13])
                bits.unsigned()  # first_mb_in_slice
                slice_type = bits.unsigned() % 5
                if self._bits_before_field_flag and self._may_be_field(bits):
                    flags |= IRREGULAR  # Two packets may make one frame.
                if kind == _IDR_SLICE:
                    return flags | ENTRY
                if slice_type == _I_SLICE and recovers_at_once:
                    return flags | ENTRY | OPEN
                if not header & 0x60 and not flags & ~IRREGULAR:
                    flags |= DISPOSABLE
                return flags | B_FRAME if slice_type == _B_SLICE else flags
            if kind == _SEI:
                recovers_at_once |= _recovers_at_once(unescape(data[start + 1 : end]))
            elif kind in (_SPS, _PPS) and end <= len(data):
                flags |= self.parameter_flags(data[start:end], is_sequence=kind == _SPS)
                if kind == _SPS:
                    self._read_sequence(data[start:end])
                    flags |= OTHER_COLOURS if len(set(self._colour_tags)) > 1 else 0
            elif start == end:
                return BROKEN
        return flags | IRREGULAR | HIDDEN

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
            reorders, bits_before_field_flag = _parse_sequence(bits)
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


def _parse_sequence(bits: Bits) -> tuple[bool, int | None]:
    """Return whether a sequence allows reordering, and where its slices have field_pic_flag, if they do."""
    plane_bits = 0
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
        bits.unsigned()
    elif order_type == 1:
        bits.take(1), bits.signed(), bits.signed()
        for _ in range(bits.unsigned()):
            bits.signed()
    bits.unsigned(), bits.take(1), bits.unsigned(), bits.unsigned()  # References, gaps, width and height.
    reorders = order_type != _OUTPUT_IN_DECODE_ORDER and profile != _BASELINE
    return reorders, None if bits.take(1) else plane_bits + frame_number_bits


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


def _recovers_at_once(messages: bytes) -> bool:
    """Whether there is a recovery point with recovery_frame_cnt 0. Intra refresh takes more frames."""
    at = 0

    def number() -> int:
        nonlocal at
        start = at
        while messages[at] == 255:
            at += 1
        at += 1
        return sum(messages[start:at])

    with contextlib.suppress(IndexError):
        while True:
            kind, size = number(), number()
            if kind == _RECOVERY_POINT:
                return bool(messages[at] & 0x80)
            at += size
    return False
