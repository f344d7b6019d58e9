import re
from collections.abc import Iterable
from typing import NamedTuple

from ..packets import BROKEN, ENTRY, HEADERS_ONLY, IRREGULAR

# More zeros than any header holds, and not stuffing before a start code.
HOLE = re.compile(rb"\0\0\0\0\0\0\0\0\0{40}[^\0\1]")


class OrderCount(NamedTuple):
    """The low bits of the number by which a decoder puts a picture in order."""

    low_bits: int
    modulus: int
    usual_step: int  # From one frame to the next.
    restarts: bool  # The count begins anew.
    is_anchor: bool  # Later pictures take their high bits from this one.


class Syntax:
    """What a codec's packets tell without decoding. This base stands for a codec that we cannot read."""

    # Whether the first packet may hold settings that later entry points rely on.
    has_stream_headers = False
    # Whether an MP4 sample is certain to show one frame, whatever is in it.
    one_frame_per_sample = False
    # Whether frames may be shown in another order than they are decoded.
    can_reorder = False
    # Whether a B-frame is known to mean that they are. HEVC encoders also use B-frames that only look back.
    b_frames_always_reorder = True
    # Whether the pictures' types give their order: a B-frame is shown at once, any other at the next such.
    orders_by_type = False
    # Whether `order_count` can read the pictures of the latest sequence.
    has_order_counts = False
    # Whether a keyframe may need settings that an earlier one brought.
    keeps_parameters = False
    # Whether FFmpeg may mark a whole frame as interlaced because the one before it was, or after a seek.
    inherits_interlacing = False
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

    def order_count(self, data: bytes) -> OrderCount | None:
        """Return None unless the start of a packet holds the header of a picture with such a count."""
        return None

    def start_of_picture(self, data: bytes) -> bytes | None:
        """Cut a keyframe short after its headers. Return None if that would give no frame."""
        return None

    def settings_of(self, keyframe: bytes) -> object:
        """Return what decides this keyframe's size, format and tags, besides the stream's header.

        Two keyframes with equal settings describe a video alike. None stands for settings that are unknown.
        """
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


class DisplayOrder:
    """Restores the high bits of order counts (H.264, clause 8.2.1.1; H.265, clause 8.3.1)."""

    SEQUENCE = 1 << 32  # Ranks leap by about this much where the counts restart.

    def __init__(self) -> None:
        self._base = self._anchor = 0

    def rank(self, count: OrderCount) -> int:
        """Take the next picture in decode order, and return a number that rises in display order."""
        if count.restarts:
            self._base, self._anchor = self._base + self.SEQUENCE, 0
        half = count.modulus // 2  # The count is the one nearest to the anchor's that ends in these bits.
        whole = self._anchor + half - (self._anchor + half - count.low_bits) % count.modulus
        if count.is_anchor:
            self._anchor = whole
        return self._base + whole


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
