"""Reading several streams of one source."""

import dataclasses
import functools
from typing import Any, cast

from isolated_decode_worker.wire.messages import StreamsListed

from ..client import Client
from ..errors import naming
from ..limits import check_size
from ..options import OptionKeywords, Options
from ..reader import VideoReader
from ..reading.audio import AudioRequest
from ..reading.video import Session, Video
from ..results import Audio
from ..sources import SourceLike


class Container:
    """A source that is taken once, so that a pipe can serve twice and a buffer is not sent again."""

    def __init__(self, client: Client, source: SourceLike) -> None:
        self._video = client._video(source, Options())
        self.label = self._video.source.label

    @functools.cached_property
    def header(self) -> StreamsListed:
        return self._video.run(Session.list_streams)

    @property
    def max_output(self) -> float:
        return self._video.service.runtime.max_output

    def check_output(self, what: str, size: int) -> None:
        """Hold a result that a tool puts together to the client's limit."""
        with naming(self.label):
            check_size(f"{what} would take", size, "max_output", self.max_output, "ask for less")

    def open(self, *, bicubic_chroma: bool = False, **keywords: Any) -> VideoReader:
        options = Options.checked(cast(OptionKeywords, keywords))
        return VideoReader(self._with(dataclasses.replace(options, bicubic_chroma=bicubic_chroma)))

    def read_audio(
        self, stream: int, start: float | None, end: float | None, rate: int | None, channels: int | None
    ) -> Audio:
        # The peers mix channels as swresample does by default, which can leave [-1, 1].
        request = dataclasses.replace(AudioRequest.checked(start, end, rate, channels), keep_level=False)
        return self._with(Options.checked({"stream": stream})).run(request.read)

    def _with(self, options: Options) -> Video:
        return Video(self._video.service, self._video.source, options)
