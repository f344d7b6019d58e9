"""Decoding the video members of WebDataset samples. It needs nothing from the webdataset package."""

import logging
from collections.abc import Callable
from typing import Any, Unpack

import torch

from .. import Client, VideoError
from ..common.text import printable
from ..corpus.lists import VIDEO_EXTENSIONS
from ..options import OptionKeywords
from ._reading import FramesOrViews, Reading

_log = logging.getLogger(__package__)


class WebDatasetDecoder:
    """A decoder for `WebDataset.decode`: members with a video's extension become tensors.

    `frames`, `transform`, `client` and the options are those of `ClipDataset`, except that `audio` is
    refused. With `seed`, a video's draws depend on its content. Other members are left to the other decoders.
    """

    def __init__(
        self,
        frames: FramesOrViews,
        *,
        transform: Callable[[torch.Tensor], Any] | None = None,
        client: Client | None = None,
        **options: Unpack[OptionKeywords],
    ) -> None:
        self._reading = Reading(frames, transform, client, options)
        if self._reading.buckets:
            raise TypeError("Buckets need a ClipDataset, which knows its videos in advance")
        if self._reading.has_audio:
            raise ValueError("a member becomes one tensor of frames, so audio cannot be read with it")

    def __call__(self, key: str, data: bytes) -> Any:
        return self._reading.video_of(data) if f".{key.lower()}".endswith(VIDEO_EXTENSIONS) else None


def skip_bad_videos(error: Exception) -> bool:
    """A WebDataset error handler that logs and skips a sample whose video is bad, and raises all else.

    `warn_and_continue` would also skip every sample of a machine on which no worker can start.
    """
    is_wrapped = type(error).__name__ == "DecodingError" and error.__cause__ is not None
    cause = error.__cause__ if is_wrapped else error
    if not isinstance(cause, VideoError):
        raise cause or error
    member = "{key}.{k} in {url}".format_map(vars(error)) if is_wrapped else "a sample"
    _log.warning("skipped %s: %s: %s", printable(member), type(cause).__name__, printable(str(cause)))
    return True
