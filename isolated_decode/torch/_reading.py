"""What to read from every video, and with which client."""

import zlib
from collections.abc import Sequence
from typing import Any, TypeAlias, cast

import torch

from .. import Client, Clip, VideoError, View, internal
from ..common import draws
from ..default_client import default_client
from ..frames import Frames
from ..options import OptionKeywords, Options, checked_values
from ..sources import SourceLike
from ..views import checked_views
from ._stacking import stacked

FramesOrViews: TypeAlias = Frames | Sequence[View]


class Reading:
    """It checks its arguments when it is made, so that a mistake shows there and not in a worker."""

    def __init__(self, frames: FramesOrViews, client: Client | None, options: OptionKeywords) -> None:
        if client is not None and not isinstance(client, Client):
            raise TypeError(f"client must be a Client, not {type(client).__name__}")
        if options.get("output", "torch") != "torch":
            raise ValueError(f"videos are tensors here, so output cannot be {options['output']!r}")
        # The checked values are kept, because the caller's may be an iterator, or a list that changes.
        self.options = cast(OptionKeywords, checked_values(options, OptionKeywords) | {"output": "torch"})
        Options.checked(self.options)
        if isinstance(frames, View):
            raise TypeError("frames must be a selection or a list of views, not one View")
        self.has_view_axis = isinstance(frames, list | tuple) and any(isinstance(f, View) for f in frames)
        self.views = checked_views(cast(Any, frames)) if self.has_view_axis else [View(cast(Frames, frames))]
        if any(view.options.get("seed") is not None for view in self.views):
            raise ValueError(
                "a View's seed would give every video the same draws; pass seed= beside the views"
            )
        with_audio = {view.options.get("audio", options.get("audio")) is not None for view in self.views}
        if len(with_audio) > 1:
            raise ValueError("either all views must have audio, or none")
        (self.has_audio,) = with_audio
        self._client = client

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "frames" in state:  # From a version that had no views.
            state = {
                "views": [View(state.pop("frames"))],
                "has_view_axis": False,
                "has_audio": False,
                **state,
            }
        vars(self).update(state)

    @property
    def client(self) -> Client:
        return self._client or default_client()

    @property
    def gpu(self) -> torch.device | None:
        device = torch.device(self.options.get("device", "cpu"))
        return None if device.type == "cpu" else device

    def options_of(self, sample: int) -> OptionKeywords:
        """With one seed for all samples, every video would get the same start, crop and flip."""
        if (seed := self.options.get("seed")) is None:
            return self.options
        return {**self.options, "seed": draws.derived(int(seed), f"sample {sample}")}

    def clips_of(self, source: SourceLike, sample: int) -> list[Clip]:
        if len(self.views) == 1 or self.gpu:
            return self.client.read_views(source, self.views, **self.options_of(sample))
        block = internal.Block(len(self.views))  # So that stacking the views needs no copy.
        request = internal.prepare_read(self.client, source, self.views, self.options_of(sample), block.empty)
        (clips,) = internal.read_in_order(self.client, iter([request]), ahead=0)
        if isinstance(clips, VideoError):
            raise clips
        return clips

    def joined(self, key: str, views: list[Any]) -> Any:
        return stacked(key, views) if self.has_view_axis else views[0]

    def video_of(self, data: bytes) -> torch.Tensor:
        """For a stream of videos, which have no index. Their content takes its place."""
        clips = self.clips_of(data, 0 if self.options.get("seed") is None else zlib.crc32(data))
        video: torch.Tensor = self.joined("video", [clip.data for clip in clips])
        return video
