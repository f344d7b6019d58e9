"""What to read from every video, and with which client."""

import torch

from .. import Client, Clip, View
from ..default_client import default_client
from ..frames import Frames
from ..options import OptionKeywords, Options
from ..sources import SourceLike


class Reading:
    """It checks its arguments when it is made, so that a mistake shows there and not in a worker."""

    def __init__(self, frames: Frames, client: Client | None, options: OptionKeywords) -> None:
        if client is not None and not isinstance(client, Client):
            raise TypeError(f"client must be a Client, not {type(client).__name__}")
        if options.get("output", "torch") != "torch":
            raise ValueError(f"videos are tensors here, so output cannot be {options['output']!r}")
        self.options: OptionKeywords = {**options, "output": "torch"}
        Options.checked(self.options)
        self.views, self.has_view_axis = [View(frames)], False
        self._client = client

    @property
    def client(self) -> Client:
        return self._client or default_client()

    def clips_of(self, source: SourceLike) -> list[Clip]:
        return self.client.read_views(source, self.views, **self.options)

    def video_of(self, source: SourceLike) -> torch.Tensor:
        video: torch.Tensor = self.clips_of(source)[0].data
        return video
