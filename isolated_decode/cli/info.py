import dataclasses
import json
from collections.abc import Iterator
from typing import Annotated

import typer

from .. import Client, VideoInfo
from ..sources import Location, is_url
from .terminal import StorageOption, StreamOption, VideoArgument, print_fields, source_from, storage_options


def info(
    video: VideoArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print every field as JSON.")] = False,
    stream: StreamOption = None,
    storage_option: StorageOption = None,
) -> None:
    """Describe a video.

    VIDEO is a path, a URL, or - for standard input.
    """
    with Client(storage_options=storage_options(storage_option)) as client:
        described = client.probe(source_from(video), stream=stream)
    if as_json:
        print(json.dumps(dataclasses.asdict(described), indent=2))
    else:
        print_fields(
            [("source", Location.named(video).label if is_url(video) else video), *_fields(described)]
        )


def _fields(video: VideoInfo) -> Iterator[tuple[str, str]]:
    yield "frames", f"{video.num_frames} at {video.fps:.5g} fps"
    yield "duration", f"{video.duration:.3f} s" + (" (the file is cut off)" if video.truncated else "")
    notes = ["mirrored"] * video.mirrored + [f"turned {video.rotation} degrees"] * bool(video.rotation)
    notes += [f"pixel aspect {video.sample_aspect_ratio:.4g}"] * (video.sample_aspect_ratio != 1)
    notes += ["interlaced"] * video.interlaced
    yield "size", ", ".join([f"{video.width}x{video.height}", *notes])
    rate = (video.bit_rate or 0) / 1000
    yield "video", f"{video.codec}, {video.pixel_format}, {rate:.0f} kb/s (stream {video.stream})"
    tags = {
        "matrix": video.color_space,
        "range": video.color_range,
        "primaries": video.color_primaries,
        "transfer": video.color_transfer,
    }
    colour = ", ".join(f"{name} {value}" for name, value in tags.items() if value) or "not tagged"
    yield "colour", colour + " (HDR)" * video.hdr
    if audio := video.audio:
        yield "audio", f"{audio.codec}, {audio.sample_rate} Hz, {audio.channels} ch (stream {audio.stream})"
    else:
        yield "audio", "none"
    yield "container", video.container
