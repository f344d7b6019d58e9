"""FFmpeg's video filters."""

import contextlib
import gc
import itertools
from collections.abc import Iterator, Sequence

import av
import av.filter

from ..refusal import Refusal


class Chain:
    """Filters in a row, on one thread, for frames of the same kind as `first`.

    A `table` goes to the filter that has a second input, and holds for all frames.
    """

    def __init__(
        self, first: av.VideoFrame, filters: Sequence[str], table: av.VideoFrame | None = None
    ) -> None:
        self._graph = graph = av.filter.Graph()
        graph.threads = 1
        self._times = itertools.count()
        filters = f"buffer={kind_of(first)}", *filters, "buffersink"
        nodes = [graph.add(*each.split("=", 1)) for each in filters]
        graph.link_nodes(*nodes)
        self._source, self._sink = nodes[0], nodes[-1]
        if table is not None:
            side = graph.add("buffer", kind_of(table))
            side.link_to(next(node for node in nodes if len(node.inputs) == 2), input_idx=1)
            table.pts = 0
            side.push(table)
            side.push(None)

    def push(self, frame: av.VideoFrame) -> None:
        frame.pts = next(self._times)
        self._source.push(frame)

    def pull(self) -> av.VideoFrame:
        frame = self._sink.pull()
        assert isinstance(frame, av.VideoFrame)
        return frame

    def __del__(self) -> None:
        # PyAV's graph and filters refer to one another. In that cycle, their frames would pile up.
        for part in gc.get_referents(self._graph):
            if isinstance(part, dict | list):
                part.clear()


def kind_of(frame: av.VideoFrame) -> str:
    """Return all that the frames of one chain must have in common."""
    colours = f"colorspace={frame.colorspace}:range={frame.color_range}"
    return f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:{colours}:time_base=1"


@contextlib.contextmanager
def refusing(job: str, frame: av.VideoFrame) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except av.FFmpegError as error:
        what = f"{frame.width}x{frame.height} {frame.format.name}"
        cause = f"FFmpeg cannot {job} its {what} frames: {error.strerror}"
        raise Refusal("unsupported", cause, blame="request") from None
