import re
from collections.abc import Iterable

from ..packets import BROKEN, ENTRY, HEADERS_ONLY, IRREGULAR

# More zeros than any header holds, and not stuffing before a start code.
HOLE = re.compile(rb"\0\0\0\0\0\0\0\0\0{40}[^\0\1]")


class Syntax:
    """What a codec's packets tell without decoding. This base stands for a codec that we cannot read."""

    # Whether the first packet may hold settings that later entry points rely on.
    has_stream_headers = False
    # Whether an MP4 sample is certain to show one frame, whatever is in it.
    one_frame_per_sample = False
    # Whether frames may be shown in another order than they are decoded.
    can_reorder = False
    # Whether a B-frame means that they are. HEVC encoders also use B-frames that only look back.
    b_frames_always_reorder = True
    # A packet of this size or less may be a placeholder without a picture.
    placeholder_bytes = 0
    # Whether the decoder needs only a packet's bytes, and nothing that a demuxer adds, such as a palette.
    needs_only_bytes = False
    # So many zeros at the end of a packet are out of the ordinary. None where they are not.
    odd_padding: int | None = None
    # Every packet starts with one of these. Such a decoder would search a misplaced packet for its start.
    openings: tuple[bytes, ...] = (b"",)
    # A packet that ends in one of these makes the decoder drop the next keyframe's leading frames.
    sequence_ends: tuple[bytes, ...] = ()
    # A packet that ends in one of these bytes holds several frames, and its start does not tell its flags.
    bundle_marks = b""
    # Whether the header has one parameter set of each kind, numbered 0, and so replaces any other such.
    has_plain_header = False
    # The bytes of a packet that `glance` is given.
    sign = slice(0, 1)

    def __init__(self, extradata: bytes, pixels: int = 0) -> None:
        self.extradata = extradata
        self.pixels = pixels

    def classify(self, data: bytes, marked_key: bool) -> int:
        """Return the flags of `packets` for a packet.

        The start of a packet is enough, unless the answer for it is BROKEN, IRREGULAR or HIDDEN, or the
        packet ends in one of the `bundle_marks`.
        """
        try:
            flags = self._classify(data, marked_key)
        except IndexError:
            return BROKEN
        return BROKEN if flags & HEADERS_ONLY and data.endswith(bytes(5)) else flags  # Its picture is zeroed.

    def _classify(self, data: bytes, marked_key: bool) -> int:
        return IRREGULAR | (ENTRY if marked_key else 0)

    def glance(self, sign: bytes) -> int | None:
        """Return the flags of every packet with this `sign`, less DISPOSABLE, or None if they may differ."""
        return None

    def start_of_picture(self, data: bytes) -> bytes | None:
        """Cut a keyframe short after its headers. Return None if that would give no frame."""
        return None

    def judge(self, data: bytes) -> int:
        """Return the flags of a whole packet that matter when feeding it; not ENTRY, say."""
        return self.classify(data, False) | (0 if self.is_intact(data) else BROKEN)

    def is_framed(self, data: bytes) -> bool:
        """Return False if these bytes are not one packet from its start to its end."""
        return not self.classify(data, False) & BROKEN

    def is_intact(self, data: bytes) -> bool:
        """Return False if the packet holds something no encoder writes, such as a block of zeros."""
        return True


class IntraOnly(Syntax):
    one_frame_per_sample = True

    def _classify(self, data: bytes, marked_key: bool) -> int:
        return ENTRY


class ArithmeticCoded(Syntax):
    """VP8, VP9 and AV1 forbid no byte pattern. A flat area can give zeros, and a larger one gives more."""

    needs_only_bytes = True
    odd_padding = 200
    _SHORTEST_HOLE, _PIXELS_PER_ZERO = 48, 8192

    def is_intact(self, data: bytes) -> bool:
        hole = bytes(max(self._SHORTEST_HOLE, self.pixels // self._PIXELS_PER_ZERO))
        try:
            return hole not in data or all(hole not in part.rstrip(b"\0") for part in self._coded_parts(data))
        except IndexError:
            return False

    def _coded_parts(self, data: bytes) -> Iterable[bytes]:
        """Return the parts that the entropy coder wrote. Each may end in padding."""
        return [data]


class Bits:
    """Reads bits, and raises IndexError past the end."""

    def __init__(self, data: bytes) -> None:
        self._value = int.from_bytes(data)
        self._left = 8 * len(data)

    def take(self, count: int) -> int:
        self._left -= count
        if self._left < 0:
            raise IndexError
        taken = self._value >> self._left
        self._value &= (1 << self._left) - 1
        return taken

    def unsigned(self) -> int:
        """An Exp-Golomb code."""
        zeros = self._left - self._value.bit_length()
        return self.take(2 * zeros + 1) - 1

    def signed(self) -> int:
        code = self.unsigned()
        return (code + 1) // 2 if code & 1 else -(code // 2)
