"""What `VideoDecoder(transforms=...)` applies to each frame, after the conversion to RGB."""

from collections.abc import Sequence

__all__ = ["CenterCrop", "DecoderTransform", "RandomCrop", "Resize"]


class DecoderTransform:
    """A step whose result is `size`, as (height, width)."""

    def __init__(self, size: Sequence[int]) -> None:
        if len(size) != 2:
            raise ValueError(
                f"{type(self).__name__} must have a (height, width) pair for the size, not {size}"
            )
        self.size = size

    def __repr__(self) -> str:
        return f"{type(self).__name__}(size={self.size!r})"


class Resize(DecoderTransform):
    """Bilinear, with antialiasing."""


class CenterCrop(DecoderTransform):
    pass


class RandomCrop(DecoderTransform):
    """Its place is drawn from torch's generator, once for each decoder."""
