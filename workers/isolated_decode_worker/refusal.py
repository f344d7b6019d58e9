from typing import Literal

from .wire.messages import Culprit, Failure, FailureKind, Setup


class Refusal(Exception):
    """The request cannot be met, and the worker is none the worse for it."""

    def __init__(
        self,
        kind: FailureKind,
        message: str,
        limit: Literal["max_pixels", "max_frames"] | None = None,
        *,
        blame: Culprit | None = None,
    ) -> None:
        super().__init__(message)
        self.failure = Failure(kind, message, limit, blame)


def check_pixels(width: int, height: int, setup: Setup) -> None:
    if setup.max_pixels is not None and width * height > setup.max_pixels:
        message = f"its {width}x{height} frames are over the limit of {setup.max_pixels:,} pixels"
        raise Refusal("limit", message, "max_pixels")


def check_frames(count: int, setup: Setup) -> None:
    if setup.max_frames is not None and count > setup.max_frames:
        raise Refusal("limit", f"it has more than the limit of {setup.max_frames:,} frames", "max_frames")
