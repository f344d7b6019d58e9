"""HEVC (ITU-T H.265, clause 7.3)."""

import contextlib
import functools
import itertools

from ..packets import B_FRAME, BROKEN, DISPOSABLE, ENTRY, HEADERS_ONLY, HIDDEN, IRREGULAR, OPEN
from .nal import NalSyntax, bits_of, is_passing, sei_messages, units_between_start_codes
from .syntax import OrderCount

_LEADING_KINDS, _LAST_SUB_LAYER_NON_REFERENCE = range(6, 10), 14
_FIRST_BLA, _FIRST_IDR, _CRA, _LAST_SLICE = 16, 19, 21, 31
_VPS, _SPS, _PPS = 32, 33, 34
_ENDS, _SEI = (36, 37), (39, 40)
_PASSING_UNITS = (35, 38, 62, 63)  # Delimiters, filler and Dolby Vision's.
_B_SLICE = 0
_SEQUENCE_START_BYTES = 160


class Hevc(NalSyntax):
    b_frames_always_reorder = False
    has_order_counts = True
    odd_padding = 200  # Unlike H.264's, this decoder takes a slice whose end is zeroed without a word.
    sequence_ends = (b"\2\x48\1", b"\2\x4a\1", b"\1\x48\1", b"\1\x4a\1")  # After a length or a start code.
    _TELLING_BYTES, _SLICE_START_BYTES = 3, 256  # A slice's header may list where each row starts.

    def __init__(self, extradata: bytes, pixels: int = 0) -> None:
        super().__init__(extradata, length_size_at=21)
        # A "non-reference" picture may still be used by a higher temporal layer.
        self._top_layer: int | None = None
        self._extra_slice_bits = 0
        self._sequence = b""  # The latest.
        self._pictures_may_be_withheld = False
        for unit in self._header_units():
            self._read_parameters(unit)
            self._sequences_in_header += self._sequence == unit[:_SEQUENCE_START_BYTES]

    def carries_picture(self, header: int) -> bool:
        return header >> 1 <= _LAST_SLICE

    def _glance(self, unit: bytes) -> int | None:
        is_slice = unit[0] >> 1 <= _CRA and unit[1] & 7 and unit[2] & 0x80
        return self._picture_flags(unit) if is_slice else None

    def _order_count(self, unit: bytes) -> OrderCount | None:
        bits, kind = bits_of(unit[2:]), unit[0] >> 1
        if kind > _CRA or not bits.take(1):  # first_slice_segment_in_pic_flag
            return None
        plane_bits, width, _ = _read_sequence(self._sequence)
        if _FIRST_IDR <= kind < _CRA:
            return OrderCount(0, 1 << width, 1, True, True)
        bits.take(kind >= _FIRST_BLA), bits.unsigned(), bits.take(self._extra_slice_bits)
        bits.unsigned(), bits.take(plane_bits)  # The slice's type and colour plane.
        is_reference = kind > _LAST_SUB_LAYER_NON_REFERENCE or kind % 2 == 1
        is_anchor = is_reference and unit[1] & 7 == 1 and kind not in _LEADING_KINDS
        return OrderCount(bits.take(width), 1 << width, 1, False, is_anchor)

    def _messages_in(self, unit: bytes) -> bytes | None:
        return unit[2:] if unit[0] >> 1 in _SEI else None

    def _is_keyframe(self, header: int) -> bool:
        return _FIRST_IDR <= header >> 1 <= _CRA

    def _classify(self, data: bytes, marked_key: bool) -> int:
        flags, picture, lasts = 0, None, False
        for start, end in self.units(data):
            if start == end or (picture is not None and start + 1 == len(data)):
                break
            kind, layer = data[start] >> 1, data[start + 1] & 7
            if not layer:
                return BROKEN
            if kind <= _LAST_SLICE:
                lasts |= kind > _LAST_SUB_LAYER_NON_REFERENCE or kind % 2 == 1 or layer != self._top_layer
                if picture is None:
                    picture = self._picture_flags(data[start : start + 8])
            elif kind in _SEI:
                lasts |= not all(itertools.starmap(is_passing, sei_messages(data[start + 2 : end])))
            elif kind not in _PASSING_UNITS:
                lasts = True
                if kind in _ENDS:  # The next sequence drops its leading pictures.
                    flags |= IRREGULAR
                elif _VPS <= kind <= _PPS and end <= len(data):
                    flags |= self.parameter_flags(data[start:end], is_sequence=kind == _SPS)
                    self._read_parameters(data[start:end])
        if picture is None:
            return flags | HIDDEN | HEADERS_ONLY if self.has_units(data) else BROKEN
        return flags | picture | (0 if lasts else DISPOSABLE)

    def _picture_flags(self, unit: bytes) -> int:
        kind = unit[0] >> 1
        # A broken link drops its leading pictures.
        flags = IRREGULAR if _FIRST_BLA <= kind < _FIRST_IDR or self._pictures_may_be_withheld else 0
        if _FIRST_BLA <= kind <= _CRA:
            return flags | ENTRY | (OPEN if kind == _CRA else 0)
        bits = bits_of(unit[2:])
        bits.take(1), bits.unsigned(), bits.take(self._extra_slice_bits)
        return flags | B_FRAME if bits.unsigned() == _B_SLICE else flags

    def _header_units(self) -> list[bytes]:
        data = self.extradata
        if not self.length_size:
            return [data[start:end] for start, end in units_between_start_codes(data)]
        units, at = [], 23
        for _ in range(int.from_bytes(data[22:23])):
            count, at = int.from_bytes(data[at + 1 : at + 3]), at + 3
            for _ in range(min(count, len(data) - at)):
                length = int.from_bytes(data[at : at + 2])
                units.append(data[at + 2 : at + 2 + length])
                at += 2 + length
        return units

    def _read_parameters(self, unit: bytes) -> None:
        if len(unit) < 6 or unit[0] & 1 or unit[1] >> 3:  # Alpha or a second view, which FFmpeg passes over.
            return
        if unit[0] >> 1 == _SPS:
            self._sequence = unit[:_SEQUENCE_START_BYTES]
            with contextlib.suppress(IndexError):
                self.b_frames_always_reorder |= _read_sequence(self._sequence)[2]
            self._top_layer = max(self._top_layer or 0, (unit[2] >> 1 & 7) + 1)
        elif unit[0] >> 1 == _PPS:
            bits = bits_of(unit[2:8])
            try:
                bits.unsigned(), bits.unsigned(), bits.take(1)  # Two ids, and dependent slices.
                self._pictures_may_be_withheld |= bool(bits.take(1))  # output_flag_present_flag
                self._extra_slice_bits = bits.take(3)
            except IndexError:
                self._pictures_may_be_withheld = True


@functools.lru_cache(maxsize=16)
def _read_sequence(sequence: bytes) -> tuple[int, int, bool]:
    """Return the bits of a slice's colour plane and of its order count, and whether frames are reordered.

    Raises IndexError at garbage.
    """
    bits = bits_of(sequence[2:])
    sub_layers = bits.take(8) >> 1 & 7
    bits.take(96)  # The profile, tier and level.
    present = [bits.take(2) for _ in range(8 if sub_layers else 0)][:sub_layers]
    bits.take(sum(88 * (each >> 1) + 8 * (each & 1) for each in present))  # Those of each sub-layer.
    bits.unsigned()  # sps_seq_parameter_set_id
    plane_bits = 2 * bits.take(bits.unsigned() == 3)  # separate_colour_plane_flag
    bits.unsigned(), bits.unsigned()  # The size.
    for _ in range(4 * bits.take(1) + 2):  # Cropping and bit depths.
        bits.unsigned()
    count_bits = min(bits.unsigned(), 12) + 4
    for _ in range(1 + sub_layers * bits.take(1)):  # The highest layer's limits come last.
        _, held_back, _ = bits.unsigned(), bits.unsigned(), bits.unsigned()
    return plane_bits, count_bits, held_back > 0
