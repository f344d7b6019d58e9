import collections
import contextlib
import pickle
import re
import signal
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Annotated

import typer

from .. import Client, Limits
from ..common.text import printable
from ..internal import Depth
from ..scanning.entries import Entry
from ..scanning.run import Scan
from ..scanning.summary import Summary
from .progress import Progress
from .statuses import print_summary, refusing_bad_input, statuses_in
from .terminal import StorageOption, storage_options

_DEFAULTS = Limits()
_MOST_EXTENSIONS_SHOWN = 5


def scan(
    inputs: Annotated[
        list[str],
        typer.Argument(
            help="Files, folders, globs, lists, tars, Parquet files, URLs; - is a list on standard input.",
            show_default=False,
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The scan file. If it exists, the scan resumes.")
    ] = Path("scan.jsonl"),
    depth: Annotated[Depth, typer.Option(help="How much of each video to check.")] = "decode",
    device: Annotated[str, typer.Option(help="Where to decode: cpu, cuda or cuda:N.")] = "cpu",
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if any video is not ok.")] = False,
    retry: Annotated[
        list[str] | None, typer.Option(metavar="STATUS", help="Check again the videos with this status.")
    ] = None,
    column: Annotated[str | None, typer.Option(help="The column of videos in Parquet, CSV or JSONL.")] = None,
    root: Annotated[str | None, typer.Option(help="Where the relative paths in a list start.")] = None,
    encoding: Annotated[
        str | None, typer.Option(help="The encoding of lists. By default it is detected.")
    ] = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Only part I of N, from 0.")] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = None,
    downloads: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many remote videos to fetch at once.")
    ] = None,
    storage_option: StorageOption = None,
    workers: Annotated[int | None, typer.Option(min=1, help="By default one for each CPU.")] = None,
    timeout: Annotated[
        float, typer.Option(help="Seconds allowed for each video, plus that many for each minute of it.")
    ] = _DEFAULTS.timeout,
    stall: Annotated[float, typer.Option(help="Seconds allowed without progress.")] = _DEFAULTS.stall,
    memory: Annotated[str, typer.Option(help="Memory for each worker.")] = str(_DEFAULTS.memory),
    max_pixels: Annotated[int, typer.Option(help="The most pixels in a frame.")] = int(_DEFAULTS.max_pixels),
    max_frames: Annotated[int, typer.Option(help="The most frames in a video.")] = int(_DEFAULTS.max_frames),
) -> None:
    """Find the bad videos in a corpus. If a scan is interrupted, the same command resumes it."""
    with refusing_bad_input(), contextlib.ExitStack() as stack:
        limits = Limits(
            timeout=timeout, stall=stall, memory=memory, max_pixels=max_pixels, max_frames=max_frames
        )
        client = stack.enter_context(
            Client(workers, threads=1, limits=limits, storage_options=storage_options(storage_option))
        )
        again, part = statuses_in(retry), _shard(shard)
        run = Scan(
            client,
            depth,
            device,
            output=output,
            retry=again,
            column=column,
            root=root,
            encoding=encoding,
            shard=part,
            ray=ray,
            downloads=downloads,
        )
        stack.enter_context(_explaining_interruption(output))
        stack.enter_context(run)
        summary = _follow(run, inputs, may_be_empty=shard is not None)
    print_summary(summary)
    if run.lister.passed_over:
        print(_passed_over(run.lister.passed_over))
    reused = f" ({run.reused:,} reused)" if run.reused else ""
    print(printable(f"The records are in {output}{reused}."))
    if strict and summary.bad:
        raise typer.Exit(1)


def _follow(run: Scan, inputs: list[str], *, may_be_empty: bool) -> Summary:
    """List everything first: that gives the time left, and a mistake in an input shows at once."""
    summary, total = Summary(), 0
    with tempfile.TemporaryFile() as spool, contextlib.closing(Progress()) as progress:
        for entry in run.entries(inputs):
            pickle.dump(entry, spool)
            total += 1
            progress.listed(total)
        if not total and not may_be_empty:
            raise ValueError(f"no videos were found. {_passed_over(run.lister.passed_over)}".strip())
        progress.start_checking(total)
        for record in run.records(_unspooled(spool, total)):
            summary.add(record)
            progress.checked(summary.videos, reused=run.reused, bad=summary.bad)
    return summary


def _unspooled(spool: IO[bytes], count: int) -> Iterable[Entry]:
    spool.seek(0)
    return (pickle.load(spool) for _ in range(count))


def _shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise ValueError(f"--shard takes an index from 0 and a count, such as 3/16, not {text!r}")
    return int(match[1]), int(match[2])


def _passed_over(extensions: collections.Counter[str]) -> str:
    main = extensions.most_common(_MOST_EXTENSIONS_SHOWN)
    parts = [f"{count:,} {extension or 'without an extension'}" for extension, count in main]
    parts += ["..."] * (len(extensions) > len(main))
    return printable(f"Passed over, as not named like videos: {', '.join(parts)}.") if parts else ""


@contextlib.contextmanager
def _explaining_interruption(output: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print(printable(f"Interrupted. The same command carries on from {output}."), file=sys.stderr)
        raise typer.Exit(128 + signal.SIGINT) from None
