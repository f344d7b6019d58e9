import re

from ..packets import BROKEN, DISPOSABLE, ENTRY, IRREGULAR

# Start-code formats allow three zero bytes only as stuffing before a start code.
ZEROS_IN_PAYLOAD = re.compile(rb"\0\0\0[^\0\1]")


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
    # Whether a long run of zeros at the end of a packet is out of the ordinary.
    ends_in_data = False

    def __init__(self, extradata: bytes) -> None:
        self.extradata = extradata

    def classify(self, data: bytes, marked_key: bool) -> int:
        """Return the flags of `packets` for a packet.

        The start of a packet is enough, unless the answer for it is BROKEN or IRREGULAR.
        """
        try:
            return self._classify(data, marked_key)
        except IndexError:
            return BROKEN

    def _classify(self, data: bytes, marked_key: bool) -> int:
        return IRREGULAR | (ENTRY if marked_key else 0)

    def judge(self, data: bytes) -> int:
        """Return at least the flags BROKEN, DISPOSABLE and NEW_PARAMETERS of a whole packet."""
        return self.classify(data, False) | (0 if self.is_intact(data) else BROKEN)

    def is_intact(self, data: bytes) -> bool:
        """Return False if the packet holds something no encoder writes, such as a block of zeros."""
        return True


class IntraOnly(Syntax):
    one_frame_per_sample = True

    def _classify(self, data: bytes, marked_key: bool) -> int:
        return ENTRY | DISPOSABLE


class ArithmeticCoded(Syntax):
    """VP8, VP9 and AV1 forbid no byte pattern, but their entropy coders hardly ever write many zeros."""

    _ZEROED_BLOCK = bytes(24)
    needs_only_bytes = True
    ends_in_data = True

    def is_intact(self, data: bytes) -> bool:
        return self._ZEROED_BLOCK not in data.rstrip(b"\0")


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
