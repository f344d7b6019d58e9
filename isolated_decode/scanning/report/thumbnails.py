"""Small pictures of a video, decoded in the sandbox like any other frame."""

import base64
import contextlib
import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ... import Client, Clip, DecodeError, Fit, Uniform
from ...corpus.records import ScanRecord, stamp_in
from ...frames import Frames
from ...internal import capacity_of

_SIZE = Fit(max_side=160)
_SECONDS = 30


def of_middle(client: Client, record: ScanRecord) -> str | None:
    """Return a data URL."""
    clip = _read(client, record, Uniform(1))
    return None if clip is None else _data_url(clip.data[0])


def of_damage(client: Client, record: ScanRecord) -> list[tuple[str, str]]:
    """Return captions and data URLs."""
    if not (captions := _captions(record)) or not (clip := _read(client, record, [*captions])):
        return []
    return [
        (f"{frame}: {caption if picture.any() or not is_damaged else 'no picture'}", _data_url(picture))
        for (frame, caption), picture, is_damaged in zip(
            captions.items(), clip.data, clip.damaged, strict=True
        )
    ]


def _read(client: Client, record: ScanRecord, frames: Frames) -> Clip | None:
    """Return None if the video has changed, or is out of reach from here."""
    with contextlib.suppress(DecodeError):
        if capacity_of(client).storage.stamp_of(record.source).vouches_for(stamp_in(record)):
            return client.read(record, frames, size=_SIZE, on_damage="mask", timeout=_SECONDS)
    return None


def _captions(record: ScanRecord) -> dict[int, str]:
    if not record.damaged:
        count = record.info and record.info.num_frames
        return {count - 1: "last found"} if count else {}
    start, stop = record.damaged[0]
    before = {start - 1: "last intact"} if start else {}
    return before | dict.fromkeys((start, (start + stop) // 2), "damaged")


def _data_url(picture: NDArray[np.uint8]) -> str:
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
