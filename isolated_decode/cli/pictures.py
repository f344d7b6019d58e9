"""The files that `frames` writes. Each function returns how many frames it saved."""

import math
from pathlib import Path

import numpy as np
import typer
from PIL import Image, ImageDraw

from .. import Clip, VideoReader, internal
from ..frames import Frames

_FRAMES_AT_A_TIME = 8
_GIF_MILLISECONDS = (
    20,
    600_000,
)  # Browsers slow down shorter frames, and the format cannot hold much longer ones.
_GAP, _CAPTION_HEIGHT = 4, 16
_BACKGROUND, _CAPTION, _WARNING = "#181818", "#dddddd", "#ff7060"


def save_array(clip: Clip, path: Path, force: bool) -> int:
    _make_room([path], force)
    with path.open("wb") as file:
        np.save(file, clip.data)
    return len(clip.indices)


def save_pictures(reader: VideoReader, selection: Frames, folder: Path, force: bool) -> int:
    """Save a PNG for each distinct frame, named by its number, a few at a time so that any count fits."""
    indices = np.unique(internal.indices_of(reader, selection))
    paths = [folder / f"frame_{index:06d}.png" for index in indices]
    _make_room(paths, force)
    for start in range(0, len(paths), _FRAMES_AT_A_TIME):
        some = slice(start, start + _FRAMES_AT_A_TIME)
        for frame, path in zip(reader[indices[some]], paths[some], strict=True):
            Image.fromarray(frame).save(path)
    return len(paths)


def save_sheet(clip: Clip, path: Path, force: bool) -> int:
    count, height, width, _ = clip.data.shape
    if not count:
        raise typer.BadParameter("no frame is selected, so there is nothing to put on a sheet")
    _make_room([path], force)
    columns = math.ceil(math.sqrt(count))
    cell_width, cell_height = width + _GAP, height + _CAPTION_HEIGHT + _GAP
    sheet_size = columns * cell_width + _GAP, math.ceil(count / columns) * cell_height + _GAP
    sheet = Image.new("RGB", sheet_size, _BACKGROUND)
    pen = ImageDraw.Draw(sheet)
    for place, frame in enumerate(clip.data):
        left, top = _GAP + place % columns * cell_width, _GAP + place // columns * cell_height
        sheet.paste(Image.fromarray(frame), (left, top))
        caption = f"#{clip.indices[place]}   {clip.timestamps[place]:.2f} s"
        if clip.damaged[place]:
            caption += "   damaged"
        pen.text((left, top + height + 2), caption, _WARNING if clip.damaged[place] else _CAPTION)
    sheet.save(path)
    return len(clip.indices)


def save_animation(clip: Clip, path: Path, force: bool) -> int:
    """It runs at the video's own speed."""
    if not len(clip.indices):
        raise typer.BadParameter("no frame is selected, so there is nothing to animate")
    _make_room([path], force)
    first, *others = map(Image.fromarray, clip.data)
    milliseconds = np.clip(1000 * np.abs(np.diff(clip.timestamps)), *_GIF_MILLISECONDS).tolist() or [0]
    durations = [*milliseconds, milliseconds[-1]] if others else 0
    first.save(path, save_all=True, append_images=others, duration=durations, loop=0)
    return len(clip.indices)


def _make_room(paths: list[Path], force: bool) -> None:
    for path in paths:
        if not force and path.exists():
            raise FileExistsError(f"{path} exists; pass --force to replace it")
    if paths:
        paths[0].parent.mkdir(parents=True, exist_ok=True)
