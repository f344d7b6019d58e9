"""HEVC (ITU-T H.265, clause 7.3)."""

from ..packets import B_FRAME, BROKEN, DISPOSABLE, ENTRY, HIDDEN, IRREGULAR, OPEN
from .nal import NalSyntax, bits_of, units_between_start_codes

_LAST_SUB_LAYER_NON_REFERENCE = 14
_FIRST_BLA, _FIRST_IDR, _CRA, _LAST_SLICE = 16, 19, 21, 31
_VPS, _SPS, _PPS = 32, 33, 34
_END_OF_SEQUENCE = (b"\0\0\1\x48\x01", b"\0\0\0\2\x48\x01")
_B_SLICE = 0


class Hevc(NalSyntax):
    b_frames_always_reorder = False

    def __init__(self, extradata: bytes) -> None:
        super().__init__(extradata, length_size_at=21)
        # A "non-reference" picture may still be used by a higher temporal layer.
        self._top_layer: int | None = None
        self._extra_slice_bits = 0
        self._pictures_may_be_withheld = False
        for unit in self._header_units():
            self._read_parameters(unit)

    def carries_picture(self, header: int) -> bool:
        return header >> 1 <= _LAST_SLICE

    def _classify(self, data: bytes, marked_key: bool) -> int:
        flags = 0
        for start, end in self.units(data):
            kind, layer = data[start] >> 1, data[start + 1] & 7
            if start == end or not layer:
                return BROKEN
            if _VPS <= kind <= _PPS and end <= len(data):
                flags |= self.parameter_flags(data[start:end], is_sequence=kind == _SPS)
                self._read_parameters(data[start:end])
            elif kind <= _LAST_SLICE:
                # A splice (a broken link, or the end of a sequence) drops pictures.
                if _FIRST_BLA <= kind < _FIRST_IDR or data.endswith(_END_OF_SEQUENCE):
                    flags |= IRREGULAR
                if self._pictures_may_be_withheld:
                    flags |= IRREGULAR
                if _FIRST_BLA <= kind <= _CRA:
                    return flags | ENTRY | (OPEN if kind == _CRA else 0)
                unreferenced = kind <= _LAST_SUB_LAYER_NON_REFERENCE and kind % 2 == 0
                if unreferenced and layer == self._top_layer and not flags:
                    flags = DISPOSABLE
                bits = bits_of(data[start + 2 : start + 8])
                bits.take(1), bits.unsigned(), bits.take(self._extra_slice_bits)
                return flags | B_FRAME if bits.unsigned() == _B_SLICE else flags
        return flags | IRREGULAR | HIDDEN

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
            self._top_layer = max(self._top_layer or 0, (unit[2] >> 1 & 7) + 1)
        elif unit[0] >> 1 == _PPS:
            bits = bits_of(unit[2:8])
            try:
                bits.unsigned(), bits.unsigned(), bits.take(1)  # Two ids, and dependent slices.
                self._pictures_may_be_withheld |= bool(bits.take(1))  # output_flag_present_flag
                self._extra_slice_bits = bits.take(3)
            except IndexError:
                self._pictures_may_be_withheld = True
