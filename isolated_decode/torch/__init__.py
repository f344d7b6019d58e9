"""Training on video: datasets, a loader, and skipping of bad files. This is the one part that needs torch."""

from ..extras import import_extra as _import_extra

_import_extra("torch", "torch", "isolated_decode.torch")

# ruff: noqa: E402  The line above says how to install torch before these can fail without it.
from ._buckets import Buckets
from ._dataset import ClipDataset
from ._loader import ClipLoader
from ._skipping import SkipErrors
from ._streams import WebDatasetDecoder, skip_bad_videos

__all__ = ["Buckets", "ClipDataset", "ClipLoader", "SkipErrors", "WebDatasetDecoder", "skip_bad_videos"]
