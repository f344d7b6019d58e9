"""The report as one HTML file that loads nothing else. Its thumbnails are decoded in the sandbox."""

import base64
import collections
import contextlib
import hashlib
import io
import math
from collections.abc import Callable, Iterable
from importlib import resources
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ... import Client, Clip, DecodeError, Fit, Uniform
from ...common.text import byte_count, printable
from ...corpus.copies import Copies
from ...corpus.records import ScanRecord, fields_of, location_in, stamp_in
from ...corpus.shots import Shots
from ...extras import import_extra
from ...frames import Frames
from ...internal import capacity_of
from ...sources import without_secrets
from .plots import Plots
from .summary import Summary, flaws_of, length_of_time

_MOST_RANGES, _MOST_EXAMPLES, _MOST_GROUPS, _MOST_SHOTS = 4, 6, 50, 24
_THUMBNAIL, _SECONDS = Fit(max_side=160), 30


class _Card(NamedTuple):
    name: str
    facts: str
    picture: str | None


class _Cards:
    """Makes the cards of one section, the first of which get pictures."""

    def __init__(self, client: Client, pictures: int) -> None:
        self._client, self._pictures = client, pictures

    def of(self, record: ScanRecord) -> _Card:
        self._pictures -= 1
        facts = [f"{record.info.width}x{record.info.height}"] if record.info else []
        facts += [byte_count(record.size or 0)] + [printable(record.status)] * (record.status != "ok")
        picture = _middle_picture(self._client, record) if self._pictures >= 0 else None
        return _Card(_name_of(record), " · ".join(facts), picture)


class _Strip(NamedTuple):
    name: str
    shots: int
    cards: list[_Card]


def write_page(
    records: Callable[[], Iterable[ScanRecord]],
    title: str,
    most_illustrated: int,
    client: Client,
    file: IO[bytes],
) -> None:
    jinja2 = import_extra("jinja2", "report", "writing an HTML report")
    summary, plots, copies = Summary(), Plots(), Copies(client)
    failures: list[dict[str, Any]] = []
    examples: dict[str, list[_Card]] = collections.defaultdict(list)
    strips: list[_Strip] = []
    cards = _Cards(client, most_illustrated)
    for record in records():
        summary.add(record)
        plots.add(record)
        copies.add(fields_of(record))
        if record.status != "ok":
            is_illustrated = record.status == "damaged" and summary.statuses["damaged"] <= most_illustrated
            failures.append(_failure(record, _pictures_of_damage(client, record) if is_illustrated else []))
            continue
        is_edited = len((record.checks or {}).get("shots") or ()) > 1
        if is_edited and len(strips) < min(_MOST_EXAMPLES, most_illustrated):
            strips.append(_strip(client, record))
        for flaw in flaws_of(record):
            if len(examples[flaw]) < _MOST_EXAMPLES:
                examples[flaw].append(cards.of(record))
    best = copies.best(np.arange(summary.videos)).tolist()
    sizes = {number: size for number, size in collections.Counter(best).most_common() if size > 1}
    groups = _groups(records(), best, sizes, _Cards(client, most_illustrated)) if sizes else []
    script = _asset("page.js")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(
        bytes=byte_count, time=length_of_time, printable=printable, thousands="{:,}".format
    )
    page = environment.from_string(_asset("page.html")).render(
        title=title,
        summary=summary,
        plots=plots.by_title(),
        examples=examples,
        strips=strips,
        groups=groups,
        group_sizes=list(sizes.values()),
        failures=failures,
        most_illustrated=most_illustrated,
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    file.write(page.encode())


def _groups(
    records: Iterable[ScanRecord], best: list[int], sizes: dict[int, int], cards: _Cards
) -> list[tuple[int, list[_Card]]]:
    """Return the size and a few cards of each of the largest groups. The best copy is the first."""
    shown: dict[int, list[ScanRecord]] = {number: [] for number in list(sizes)[:_MOST_GROUPS]}
    for number, (record, leader) in enumerate(zip(records, best, strict=False)):  # A scan may be appending.
        if leader == number and leader in shown:
            shown[leader].insert(0, record)
        elif leader in shown and len(shown[leader]) < _MOST_EXAMPLES:
            shown[leader].append(record)
    return [(sizes[leader], list(map(cards.of, group[:_MOST_EXAMPLES]))) for leader, group in shown.items()]


def _strip(client: Client, record: ScanRecord) -> _Strip:
    """Show the middle frame of each of a video's first shots."""
    shots = list(Shots(fields_of(record)).within(None, math.inf))
    shown = shots[:_MOST_SHOTS]
    clip = _read(client, record, [(shot["start_frame"] + shot["end_frame"]) // 2 for shot in shown])
    pictures = [None] * len(shown) if clip is None else map(_data_url, clip.data)
    cards = [
        _Card(f"{shot['start']:.1f} to {shot['end']:.1f} s", f"motion {shot['motion']:.2f}", picture)
        for shot, picture in zip(shown, pictures, strict=True)
    ]
    return _Strip(_name_of(record), len(shots), cards)


def _name_of(record: ScanRecord) -> str:
    return printable(location_in(vars(record)).label)


def _failure(record: ScanRecord, pictures: list[tuple[str, str]]) -> dict[str, Any]:
    ranges = [f"{start}-{stop - 1}" if stop > start + 1 else str(start) for start, stop in record.damaged]
    return {
        "name": _name_of(record),
        "status": record.status,
        "error": printable(without_secrets(record.error or "")),
        "frames": ", ".join(ranges[:_MOST_RANGES] + ["..."] * (len(ranges) > _MOST_RANGES)),
        "pictures": pictures,
    }


def _middle_picture(client: Client, record: ScanRecord) -> str | None:
    """Return a data URL."""
    clip = _read(client, record, Uniform(1))
    return None if clip is None else _data_url(clip.data[0])


def _pictures_of_damage(client: Client, record: ScanRecord) -> list[tuple[str, str]]:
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
            return client.read(record, frames, size=_THUMBNAIL, on_damage="mask", timeout=_SECONDS)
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


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", name).read_text("utf-8")
