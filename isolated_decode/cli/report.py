import functools
import os
import sys
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Annotated

import typer

from ..common.text import printable
from ..scanning.page import write_page
from ..scanning.records import ScanRecord, label_of
from ..scanning.scan_file import latest_records
from ..scanning.summary import Summary
from ..scanning.tables import write_csv, write_parquet
from .statuses import print_summary, refusing_bad_input, statuses_in
from .terminal import StorageOption, storage_options

Writer = Callable[[Iterable[ScanRecord], IO[bytes]], None]


def report(
    scans: Annotated[list[Path], typer.Argument(help="Scan files, such as all shards.", show_default=False)],
    listed: Annotated[
        list[str] | None,
        typer.Option("--list", metavar="STATUS", help="Print the videos with this status, or these: a,b."),
    ] = None,
    null: Annotated[bool, typer.Option("--null", "-0", help="End each name with NUL, for xargs -0.")] = False,
    html: Annotated[Path | None, typer.Option(help="Write a page with plots and the failures.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write every record as CSV.")] = None,
    parquet: Annotated[Path | None, typer.Option(help="Write every record as Parquet.")] = None,
    thumbnails: Annotated[int, typer.Option(min=0, help="How many damaged videos get pictures.")] = 200,
    storage_option: StorageOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
) -> None:
    """Sum up a scan, list its videos, or export it."""
    title = scans[0].name + (f" and {len(scans) - 1} more" if scans[1:] else "")
    page = functools.partial(
        write_page, title=title, most_illustrated=thumbnails, storage_options=storage_options(storage_option)
    )
    choices: list[tuple[Path | None, Writer]] = [(csv, write_csv), (parquet, write_parquet), (html, page)]
    exports = [(path, writer) for path, writer in choices if path]
    with refusing_bad_input():
        statuses = statuses_in(listed)
        if null and not statuses:
            raise ValueError("-0 goes with --list")
        _check_targets([path for path, _ in exports], scans, force)
        for path, writer in exports:
            _export(latest_records(scans), writer, path)
        if statuses:
            _print_names((record for record in latest_records(scans) if record.status in statuses), null)
        elif not exports:
            summary = Summary()
            for record in latest_records(scans):
                summary.add(record)
            print_summary(summary)


def _check_targets(targets: list[Path], scans: list[Path], force: bool) -> None:
    taken = set(map(os.path.realpath, scans))
    for path in targets:
        if (real := os.path.realpath(path)) in taken:
            raise ValueError(f"{path} is named twice, and would be overwritten")
        taken.add(real)
        if path.is_file() and not force:
            raise FileExistsError(f"{path} exists; pass --force to replace it")


def _export(records: Iterable[ScanRecord], write: Writer, path: Path) -> None:
    """A file appears whole or not at all."""
    if path.exists() and not path.is_file():  # Such as /dev/stdout.
        with path.open("wb") as file:
            write(records, file)
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.unfinished")
    try:
        with draft.open("xb") as file:
            write(records, file)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    print(printable(f"Wrote {path}"), file=sys.stderr)


def _print_names(records: Iterable[ScanRecord], null: bool) -> None:
    """A pipe gets a name's own bytes, unless they would pass for two lines."""
    is_terminal = sys.stdout.isatty()
    for name in map(label_of, records):
        if is_terminal:
            name = printable(name)
        elif not null and "\n" in name:
            name = printable(name)
            print(f"{name} has a line break, which only -0 can pass on", file=sys.stderr)
        sys.stdout.buffer.write(os.fsencode(name) + (b"\0" if null else b"\n"))
    sys.stdout.buffer.flush()
