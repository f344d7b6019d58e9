"""The report as one HTML file that loads nothing else."""

import base64
import hashlib
from collections.abc import Iterable
from importlib import resources
from typing import IO, Any

from .. import Client
from ..common.text import byte_count, printable
from ..extras import import_extra
from ..sources import StorageOptions, without_secrets
from .plots import Plots
from .records import ScanRecord, label_of
from .summary import Summary, length_of_time
from .thumbnails import thumbnails

_MOST_RANGES = 4


def write_page(
    records: Iterable[ScanRecord],
    file: IO[bytes],
    *,
    title: str,
    most_illustrated: int,
    storage_options: StorageOptions | None = None,
) -> None:
    jinja2 = import_extra("jinja2", "report", "writing an HTML report")
    summary, plots = Summary(), Plots()
    failures: list[dict[str, Any]] = []
    with Client(1, storage_options=storage_options) as client:
        for record in records:
            summary.add(record)
            plots.add(record)
            if record.status != "ok":
                is_illustrated = (
                    record.status == "damaged" and summary.statuses["damaged"] <= most_illustrated
                )
                failures.append(_failure(record, thumbnails(client, record) if is_illustrated else []))
    script = _asset("page.js")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(
        bytes=byte_count, time=length_of_time, printable=printable, thousands="{:,}".format
    )
    page = environment.from_string(_asset("page.html")).render(
        title=title,
        summary=summary,
        plots=plots.by_title(),
        failures=failures,
        most_illustrated=most_illustrated,
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    file.write(page.encode())


def _failure(record: ScanRecord, pictures: list[tuple[str, str]]) -> dict[str, Any]:
    ranges = [f"{start}-{stop - 1}" if stop > start + 1 else str(start) for start, stop in record.damaged]
    return {
        "name": printable(without_secrets(label_of(record))),
        "status": record.status,
        "error": printable(record.error or ""),
        "frames": ", ".join(ranges[:_MOST_RANGES] + ["..."] * (len(ranges) > _MOST_RANGES)),
        "pictures": pictures,
    }


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", name).read_text("utf-8")
