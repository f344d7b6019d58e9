"""H.264 (ITU-T H.264, clause 7.3)."""

import contextlib

from ..packets import B_FRAME, BROKEN, DISPOSABLE, ENTRY, HIDDEN, IRREGULAR, OPEN
from .nal import NalSyntax, bits_of, unescape, units_between_start_codes
from .syntax import Bits

_SLICE, _IDR_SLICE, _SEI, _SPS, _PPS = 1, 5, 6, 7, 8
_B_SLICE, _I_SLICE = 1, 2
_RECOVERY_POINT = 6
_BASELINE = 66
_PROFILES_WITH_CHROMA_FORMAT = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
_OUTPUT_IN_DECODE_ORDER = 2


class H264(NalSyntax):
    def __init__(self, extradata: bytes) -> None:
        super().__init__(extradata, length_size_at=4)
        # With field pictures, two packets may make one frame.
        self._may_have_fields = False
        sequences = self._header_sequences()
        self.can_reorder = not sequences
        for sequence in sequences:
            self._read_sequence(sequence)

    def carries_picture(self, header: int) -> bool:
        return header & 31 <= _IDR_SLICE

    def _classify(self, data: bytes, marked_key: bool) -> int:
        flags, recovers_at_once = 0, False
        for start, end in self.units(data):
            header = data[start]
            kind = header & 31
            if kind in (_SLICE, _IDR_SLICE):
                if self._may_have_fields:
                    flags |= IRREGULAR
                if kind == _IDR_SLICE:
                    return flags | ENTRY
                bits = Bits(data[start + 1 : start + 7])
                bits.unsigned()  # first_mb_in_slice
                slice_type = bits.unsigned() % 5
                if slice_type == _I_SLICE and recovers_at_once:
                    return flags | ENTRY | OPEN
                if not header & 0x60 and not flags & ~IRREGULAR:
                    flags |= DISPOSABLE
                return flags | B_FRAME if slice_type == _B_SLICE else flags
            if kind == _SEI:
                recovers_at_once |= _recovers_at_once(unescape(data[start + 1 : end]))
            elif kind in (_SPS, _PPS):
                flags |= self.parameter_flags(data[start:end], is_sequence=kind == _SPS)
                if kind == _SPS:
                    self._read_sequence(data[start:end])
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
        reorders = has_fields = True
        with contextlib.suppress(IndexError):
            reorders, has_fields = _parse_sequence(bits_of(unit[1:1024]))
        self.can_reorder |= reorders
        self._may_have_fields |= has_fields
        self.one_frame_per_sample = not self._may_have_fields


def _parse_sequence(bits: Bits) -> tuple[bool, bool]:
    """Return whether a sequence parameter set allows reordering, and whether it allows fields."""
    profile = bits.take(24) >> 16
    bits.unsigned()  # seq_parameter_set_id
    if profile in _PROFILES_WITH_CHROMA_FORMAT:
        is_444 = bits.unsigned() == 3
        bits.take(is_444)  # separate_colour_plane_flag
        bits.unsigned(), bits.unsigned(), bits.take(1)  # Bit depths and transform bypass.
        if bits.take(1):
            for matrix in range(12 if is_444 else 8):
                if bits.take(1):
                    _skip_scaling_list(bits, 16 if matrix < 6 else 64)
    bits.unsigned()  # log2_max_frame_num_minus4
    order_type = bits.unsigned()
    if order_type == 0:
        bits.unsigned()
    elif order_type == 1:
        bits.take(1), bits.signed(), bits.signed()
        for _ in range(bits.unsigned()):
            bits.signed()
    bits.unsigned(), bits.take(1), bits.unsigned(), bits.unsigned()  # References, gaps, width and height.
    return order_type != _OUTPUT_IN_DECODE_ORDER and profile != _BASELINE, not bits.take(1)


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
