"""decord's rules for sources, devices and indices."""

import contextlib
import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import FrameOutOfRangeError
from ...internal import MediaFile
from .._errors import also_raising, failure
from .._streams import container_of
from .ndarray import DECORDContext


def require(condition: bool, message: str) -> None:
    """decord checks its arguments with `assert`."""
    if not condition:
        raise AssertionError(message)


def opening() -> contextlib.AbstractContextManager[None]:
    """decord fails to open a file with either class, depending on how far it got."""
    return also_raising("RuntimeError", "DECORDError")


def checked_container(uri: Any, ctx: DECORDContext) -> MediaFile:
    require(hasattr(ctx, "device_type"), f"ctx must be cpu(n) or gpu(n), not {ctx!r}")
    if isinstance(uri, MediaFile):
        return uri
    # The video is what one `read()` gives. Where the core takes the same bytes, it can hold them to a limit.
    is_the_same = isinstance(uri, io.IOBase) and (not uri.seekable() or uri.tell() == 0)
    if hasattr(uri, "read") and not is_the_same:
        uri = io.BytesIO(uri.read())
    return container_of(uri)


def own_context(ctx: DECORDContext) -> DECORDContext:
    """A program that changed one import may still pass the real `decord.cpu()`."""
    return DECORDContext(ctx.device_type, ctx.device_id)


def checked_indices(indices: Any, length: int, source: str) -> NDArray[np.int64]:
    """Return an index, a slice or a list as an array without negatives. Floats are cut to whole numbers."""
    if isinstance(indices, slice):
        return np.arange(*indices.indices(length))
    chosen = np.asarray(indices).astype(np.int64)
    outside = chosen[(chosen < -length) | (chosen >= length)]
    if outside.size:
        raise out_of_bound(int(outside[0]), length, source)
    return np.where(chosen < 0, chosen + length, chosen)


def checked_index(index: Any, length: int, source: str) -> int:
    if not -length <= index < length:
        raise out_of_bound(index, length, source)
    return int(index) % length


def out_of_bound(index: int, length: int, source: str, *theirs: str) -> Exception:
    return failure(FrameOutOfRangeError, source, f"Index: {index} out of bound: {length}", *theirs)
