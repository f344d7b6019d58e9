"""`isolated-decode frames`. Each function that saves a kind of file returns how many frames it saved."""

import math
import re
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from PIL import Image, ImageDraw

from .. import AtRate, AtTimes, Client, Clip, Keyframes, Uniform, VideoReader, internal
from ..common import arguments
from ..common.text import printable
from ..corpus.lists import VIDEO_EXTENSIONS
from ..frames import Frames
from ..geometry import Size
from ..options import OnDamage
from .terminal import StorageOption, StreamOption, VideoArgument, option, source_from, storage_options

_DEFAULT_COUNT = 16
_SHEET_SIZE = 180
_SHEET_SUFFIXES = (".png", ".jpg", ".jpeg")
_NOT_OF_FOLDERS = (*VIDEO_EXTENSIONS, ".avif", ".bmp", ".npz", ".pdf", ".pt", ".tif", ".tiff", ".webp")
_FRAMES_AT_A_TIME = 8
# Browsers slow down shorter frames, and the format cannot hold much longer ones.
_GIF_MILLISECONDS = 20, 600_000
_GAP, _CAPTION_HEIGHT = 4, 16
_BACKGROUND, _CAPTION, _WARNING = "#181818", "#dddddd", "#ff7060"


def frames(
    video: VideoArgument,
    output: Annotated[
        Path,
        option(
            "PATH",
            "A folder for PNG files, a .png or .jpg sheet, a .gif, or a .npy array.",
            "--output",
            "-o",
        ),
    ],
    count: Annotated[
        int | None, option("N", "So many frames, evenly spread.", "--count", "-n", min=1)
    ] = None,
    fps: Annotated[float | None, option("RATE", "Frames at this rate.")] = None,
    indices: Annotated[str | None, option("LIST", "Frame numbers (0,5,-1) or a slice (10:50:2).")] = None,
    times: Annotated[str | None, option("LIST", "The frames on screen at these seconds (0,1.5).")] = None,
    keyframes: Annotated[bool, option(None, "The keyframes.", "--keyframes")] = False,
    size: Annotated[str | None, option("SIZE", "The short side (256), or HEIGHTxWIDTH.")] = None,
    on_damage: Annotated[OnDamage, option("WAY", "For damaged frames: raise, mask or nearest.")] = "raise",
    stream: StreamOption = None,
    storage_option: StorageOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
) -> None:
    """Save frames of a video; by default 16, evenly spread.

    VIDEO is a path, a URL, or - for standard input.
    """
    suffix = "" if output.is_dir() else output.suffix.lower()
    client = Client(storage_options=storage_options(storage_option))
    try:
        arguments.local_path("frames", output)
        if suffix in _NOT_OF_FOLDERS and suffix not in _SAVERS:
            raise ValueError(f"-o takes a folder or one of {', '.join(_SAVERS)}, not {suffix}")
        selection = _selection(count, fps, indices, times, keyframes)
        scaled = _size(size) if size else _SHEET_SIZE if suffix in _SHEET_SUFFIXES else None
        reader = client.open(source_from(video), size=scaled, on_damage=on_damage, stream=stream)
    except ValueError as error:
        raise typer.BadParameter(printable(str(error))) from None
    with client, reader:
        if suffix in _SAVERS:
            saved = _SAVERS[suffix](reader.read(selection), output, force)
        else:
            saved = _save_pictures(reader, selection, output, force)
    print(printable(f"Saved {saved} frame{'s' * (saved != 1)} to {output}"))


def _selection(
    count: int | None, fps: float | None, indices: str | None, times: str | None, keyframes: bool
) -> Frames:
    if sum(choice is not None for choice in (count, fps, indices, times)) + keyframes > 1:
        raise ValueError("give only one of --count, --fps, --indices, --times and --keyframes")
    if indices is not None:
        return _indices(indices)
    if times is not None:
        return AtTimes([float(time) for time in times.split(",")])
    if fps is not None:
        return AtRate(fps)
    return Keyframes() if keyframes else Uniform(count or _DEFAULT_COUNT)


def _indices(text: str) -> Frames:
    if match := re.fullmatch(r"(-?\d+)?:(-?\d+)?(?::(-?[1-9]\d*)?)?", text):
        return slice(*(part and int(part) for part in match.groups()))
    if not re.fullmatch(r" *-?\d+( *, *-?\d+)* *", text):
        raise ValueError(f"--indices takes numbers such as 0,5,-1 or a slice such as 10:50:2, not {text!r}")
    return [int(part) for part in text.split(",")]


def _size(text: str) -> Size:
    if not (match := re.fullmatch(r"(\d+)(?:x(\d+))?", text)):
        raise ValueError(f"--size takes a short side such as 256, or HEIGHTxWIDTH, not {text!r}")
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])


def _save_array(clip: Clip, path: Path, force: bool) -> int:
    _make_room([path], force)
    with path.open("wb") as file:
        np.save(file, clip.data)
    return len(clip.indices)


def _save_pictures(reader: VideoReader, selection: Frames, folder: Path, force: bool) -> int:
    """Save a PNG for each distinct frame, named by its number, a few at a time so that any count fits."""
    indices = np.unique(internal.indices_of(reader, selection))
    paths = [folder / f"frame_{index:06d}.png" for index in indices]
    _make_room(paths, force)
    for start in range(0, len(paths), _FRAMES_AT_A_TIME):
        some = slice(start, start + _FRAMES_AT_A_TIME)
        for frame, path in zip(reader[indices[some]], paths[some], strict=True):
            Image.fromarray(frame).save(path)
    return len(paths)


def _save_sheet(clip: Clip, path: Path, force: bool) -> int:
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


def _save_animation(clip: Clip, path: Path, force: bool) -> int:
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


_SAVERS = {".npy": _save_array, ".gif": _save_animation, **dict.fromkeys(_SHEET_SUFFIXES, _save_sheet)}
