"""Lists the pictures of MPEG-4 part 2 as an AVI stores it, and so too a Matroska file that was made from one.

There a packet may hold two pictures or none, and its time says only when it is decoded.
"""

import itertools
from array import array

from ..bitstream.vops import unpack
from ..ffmpeg.input import Input
from ..packets import B_FRAME, HIDDEN, PacketTable

HEAD_BYTES = 32


def pictures(
    chunks: PacketTable, starts: list[bytes], file: Input, settings: bytes, *, step: int | None
) -> PacketTable | None:
    """Replace each chunk with the picture that the decoder takes when it is fed that chunk.

    The times become those that FFmpeg makes up, if a frame lasts a `step`. Without one, a muxer has already
    made them up, and they are only put in order.
    """
    found, is_delayed = unpack(settings, chunks.position, chunks.size, starts, file.read_at)
    position, size, flags = zip(*found, strict=True)
    times = list(chunks.pts)
    if is_delayed and step:  # A picture that is no B-frame is shown when the next such one is decoded.
        following = times[-1] + step
        for number in reversed(range(len(times))):
            if not flags[number] & B_FRAME:
                times[number], following = following, times[number]
        # If the stream was cut at an open GOP, FFmpeg does not count the B-frame packed with the keyframe.
        if size[0] < chunks.size[0]:
            leading = len(list(itertools.takewhile(B_FRAME.__and__, flags[1:])))
            times[: leading + 1] = [time - step for time in times[: leading + 1]]
    if next(itertools.compress(reversed(flags), reversed(size))) & HIDDEN:
        return None  # After a last picture that is not coded, FFmpeg shows one again or moves it in time.
    columns = position, size, flags, times
    position_of, size_of, flags_of, time_of = (
        columns if min(size) else map(itertools.compress, columns, [size] * 4)
    )
    packets = PacketTable.direct(array("q", position_of), array("i", size_of), times := list(time_of))
    packets.flags = array("H", flags_of)
    if not step:
        if size[0] < chunks.size[0] or packets.has(HIDDEN):
            return None
        order = sorted(range(len(times)), key=packets.ranks_by_type().__getitem__)
        for number, time in zip(order, sorted(times), strict=True):
            times[number] = time
    return packets
