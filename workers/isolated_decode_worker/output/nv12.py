"""Sends frames unconverted, to a parent that converts them on its GPU."""

import av
from av.video.reformatter import VideoReformatter

from ..ffmpeg import swscale
from ..wire.messages import NV12_OF, Nv12Part
from .outbox import Item, Outbox


class Nv12Sender:
    def __init__(self) -> None:
        self._reformatter = VideoReformatter()

    def send(self, frame: av.VideoFrame, item: Item, part: Nv12Part, outbox: Outbox) -> bool:
        """Return False for a frame that is not as the parent expects. A stream may change at any frame."""
        layout = NV12_OF.get(frame.format.name, frame.format.name)
        found = layout, frame.width, frame.height, frame.colorspace, swscale.is_full_range(frame)
        expected = part.layout, part.frame_width, part.frame_height, part.matrix, part.is_full_range
        if found != expected or frame.interlaced_frame:
            return False
        if frame.format.name != layout:
            frame = swscale.repacked(self._reformatter, frame, layout)
        (picture_plane, number), (luma, chroma) = item, frame.planes
        for plane, top, first, count in (
            (luma, part.top, 0, part.height),
            (chroma, part.top // 2, part.height, part.height // 2),
        ):
            rows = memoryview(plane)[top * plane.line_size + part.left * part.sample_bytes :]
            row_bytes = part.width * part.sample_bytes
            outbox.put((picture_plane + 1, number), first, count, row_bytes, rows, plane.line_size)
        return True
