import re
from pathlib import Path
from typing import Annotated

import typer

from .. import AtRate, AtTimes, Client, Keyframes, Uniform
from ..common import arguments
from ..common.text import printable
from ..corpus.lists import VIDEO_EXTENSIONS
from ..frames import Frames
from ..geometry import Size
from ..options import OnDamage
from .pictures import save_animation, save_array, save_pictures, save_sheet
from .terminal import StorageOption, StreamOption, VideoArgument, option, source_from, storage_options

_DEFAULT_COUNT = 16
_SHEET_SIZE = 180
_SHEET_SUFFIXES = (".png", ".jpg", ".jpeg")
_SAVERS = {".npy": save_array, ".gif": save_animation, **dict.fromkeys(_SHEET_SUFFIXES, save_sheet)}
_NOT_OF_FOLDERS = (*VIDEO_EXTENSIONS, ".avif", ".bmp", ".npz", ".pdf", ".pt", ".tif", ".tiff", ".webp")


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
            saved = save_pictures(reader, selection, output, force)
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
