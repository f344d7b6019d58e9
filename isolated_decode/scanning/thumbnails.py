"""Small pictures of a damaged video, decoded in the sandbox like any other frame."""

import base64
import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .. import Client, DecodeError, Fit
from ..internal import capacity_of
from .records import ScanRecord, stamp_in

_SIZE = Fit(max_side=160)
_SECONDS = 30


def thumbnails(client: Client, record: ScanRecord) -> list[tuple[str, str]]:
    """Return captions and data URLs; none if the video has changed or is out of reach from here."""
    if not (captions := _captions(record)):
        return []
    try:
        if not capacity_of(client).storage.stamp_of(record.source).vouches_for(stamp_in(record)):
            return []
        clip = client.read(record, [*captions], size=_SIZE, on_damage="mask", timeout=_SECONDS)
    except DecodeError:
        return []
    return [
        (f"{frame}: {caption if picture.any() or not is_damaged else 'no picture'}", _data_url(picture))
        for (frame, caption), picture, is_damaged in zip(
            captions.items(), clip.data, clip.damaged, strict=True
        )
    ]


def _captions(record: ScanRecord) -> dict[int, str]:
    if not record.damaged:
        count = record.info and record.info.num_frames
        return {count - 1: "last found"} if count else {}
    start, stop = record.damaged[0]
    before = {start - 1: "last sound"} if start else {}
    return before | dict.fromkeys((start, (start + stop) // 2), "damaged")


def _data_url(picture: NDArray[np.uint8]) -> str:
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
