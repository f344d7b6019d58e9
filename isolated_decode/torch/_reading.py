"""What to read from every video, and with which client."""

import torch

from .. import Client, internal
from ..internal import Frames, OptionKeywords, SourceLike


class Reading:
    """It checks its arguments when it is made, so that a mistake shows there and not in a worker."""

    def __init__(self, frames: Frames, client: Client | None, options: OptionKeywords) -> None:
        if client is not None and not isinstance(client, Client):
            raise TypeError(f"client must be a Client, not {type(client).__name__}")
        if options.get("output", "torch") != "torch":
            raise ValueError(f"videos are tensors here, so output cannot be {options['output']!r}")
        self.options: OptionKeywords = {**options, "output": "torch"}
        self.frames = internal.check_request(frames, self.options)
        self._client = client

    @property
    def client(self) -> Client:
        return self._client or internal.default_client()

    def video_of(self, source: SourceLike) -> torch.Tensor:
        video: torch.Tensor = self.client.read(source, self.frames, **self.options).data
        return video
