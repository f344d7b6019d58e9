"""Sends the pictures of a request that asks for corrections."""

from collections.abc import Iterable, Mapping, Sequence

from ..decode.neighbours import Neighbourhood
from ..wire.messages import Output
from .deinterlacer import Deinterlacer
from .outbox import Item, Outbox
from .scaler import Scaler
from .tone_mapper import ToneMapper, is_hdr


def send_corrected(
    frames: Iterable[Neighbourhood],
    outputs: Sequence[Output],
    items: Sequence[Mapping[int, Item]],
    scaler: Scaler,
    outbox: Outbox,
) -> set[int]:
    """Return the frames that were sent. Each output's `items` say where the frames that it wants go."""
    # They last for one request, so that an idle worker holds none of their frames.
    deinterlacer, tone_mappers = Deinterlacer(), [ToneMapper(output.picture) for output in outputs]
    sent = set()
    for number, decoded, before, after in frames:
        sent.add(number)
        whole = None if decoded.interlaced_frame else decoded
        for output, wanted, tone_mapper in zip(outputs, items, tone_mappers, strict=True):
            if number not in wanted:
                continue
            frame, item = decoded, wanted[number]
            if output.picture.deinterlace:
                frame = whole = whole or deinterlacer.picture(before, decoded, after)
            if output.picture.tone_map and is_hdr(frame):
                tone_mapper.send(frame, item, outbox)
            else:
                scaler.send(frame, item, output.picture, outbox)
    return sent
