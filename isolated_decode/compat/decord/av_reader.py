from typing import Any

from . import _arguments
from .audio_reader import AudioReader
from .ndarray import DECORDContext, cpu
from .video_reader import VideoReader

__all__ = ["AVReader"]


class AVReader:
    """decord's AVReader: frames, each with the samples that play while it is shown."""

    def __init__(
        self,
        uri: Any,
        ctx: DECORDContext = cpu(0),  # noqa: B008  It is immutable.
        sample_rate: int = 44100,
        mono: bool = True,
        width: int = -1,
        height: int = -1,
        num_threads: int = 0,
        fault_tol: float = -1,
    ) -> None:
        with _arguments.opening():
            container = _arguments.checked_container(uri, ctx)
        # pytorchvideo reaches in for these mangled names.
        self.__audio_reader = AudioReader(container, ctx, sample_rate, mono)
        self.__audio_reader._start_with_video()
        self.__video_reader = VideoReader(container, ctx, width, height, num_threads, fault_tol)

    def __len__(self) -> int:
        return len(self.__video_reader)

    def __getitem__(self, idx: Any) -> tuple[Any, Any]:
        """Return (samples, frame), or what `get_batch` does for a slice."""
        if isinstance(idx, slice):
            return self.get_batch(idx)
        frame = self.__video_reader[idx]
        return self._samples(*self.__video_reader.get_frame_timestamp(idx)), frame

    def get_batch(self, indices: Any) -> tuple[list[Any], Any]:
        """Return a list of each frame's (channels, samples), and the frames."""
        spans = self.__video_reader.get_frame_timestamp(indices)
        return [self._samples(start, end) for start, end in spans], self.__video_reader.get_batch(indices)

    def _samples(self, start: float, end: float) -> Any:
        audio = self.__audio_reader
        return audio[audio._time_to_sample(start) : audio._time_to_sample(end)]
