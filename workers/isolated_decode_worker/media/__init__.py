"""Everything that touches a video's bytes. docs/architecture.md follows a request through it."""

# PyAV imports these at the first open, when the sandbox no longer allows it.
import av.subtitles.codeccontext
import av.subtitles.stream  # noqa: F401

from .library import Library
from .refusal import Refusal

__all__ = ["Library", "Refusal"]
