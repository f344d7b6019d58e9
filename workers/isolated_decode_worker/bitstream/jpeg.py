"""Motion JPEG (ITU-T T.81, annex B). A picture that leaves out its tables uses those of an earlier one."""

from ..packets import BROKEN, ENTRY, HAS_PARAMETERS, NEW_PARAMETERS
from .syntax import IntraOnly

_START, _HUFFMAN_TABLES, _QUANTISERS, _PICTURE_DATA = b"\xff\xd8", 0xC4, 0xDB, 0xDA


class Jpeg(IntraOnly):
    keeps_parameters = True
    openings = (_START,)

    def _classify(self, data: bytes, marked_key: bool) -> int:
        at, markers = data.find(_START) + len(_START), set()
        if at < len(_START):
            return BROKEN
        while (at := data.find(b"\xff", at)) >= 0 and (marker := data[at + 1]) != _PICTURE_DATA:
            markers.add(marker)
            at += 1 if marker in (0, 0xFF) else 2 + int.from_bytes(data[at + 2 : at + 4])
        if at < 0:
            return BROKEN
        if _HUFFMAN_TABLES not in markers:  # Usual in AVI, where the standard's own are meant.
            return ENTRY if _QUANTISERS in markers else 0
        return NEW_PARAMETERS | (ENTRY | HAS_PARAMETERS if _QUANTISERS in markers else 0)
