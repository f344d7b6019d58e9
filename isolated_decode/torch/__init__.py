"""Training on video: datasets, a loader, and skipping of bad files. This is the one part that needs torch."""

from ..internal import import_extra

import_extra("torch", "torch", "isolated_decode.torch")

# ruff: noqa: E402  The line above says how to install torch before these can fail without it.
from .dataset import ClipDataset
from .loader import ClipLoader
from .skipping import SkipErrors
from .webdataset import WebDatasetDecoder, skip_bad_videos

__all__ = ["ClipDataset", "ClipLoader", "SkipErrors", "WebDatasetDecoder", "skip_bad_videos"]
