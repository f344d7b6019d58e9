"""`isolated-decode scan`, and its progress on standard error: a bar on a terminal, or else plain lines."""

import collections
import contextlib
import pickle
import re
import signal
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Annotated

import rich.progress
import typer
from rich.console import Console

from .. import Client, Limits
from ..common.text import printable
from ..internal import Depth
from ..scanning.report.summary import Summary, length_of_time
from ..scanning.run import Scan
from ..scanning.unpacking import Entry
from .terminal import (
    ColumnOption,
    EncodingOption,
    RootOption,
    StorageOption,
    argument,
    option,
    print_summary,
    refusing_bad_input,
    statuses_in,
    storage_options,
)

_DEFAULTS = Limits()
_MOST_EXTENSIONS_SHOWN = 5
_AFTER_LIMITS = "To check videos over --max-pixels or --max-frames, raise that and scan again."
_SECONDS_BETWEEN_LINES = 10
_SECONDS_BETWEEN_BARS = 0.1


def scan(
    inputs: Annotated[
        list[str],
        argument("INPUT"),
    ],
    output: Annotated[
        Path, option("FILE", "The scan file. If it exists, the scan resumes.", "--output", "-o")
    ] = Path("scan.jsonl"),
    check: Annotated[
        list[str] | None, option("NAME,...", "Also check audio, picture or duplicates, or all of them.")
    ] = None,
    depth: Annotated[
        Depth, option("DEPTH", "How much of each video to check: header, packets or decode.")
    ] = "decode",
    strict: Annotated[bool, option(None, "Exit with 1 if any video is not ok.", "--strict")] = False,
    retry: Annotated[list[str] | None, option("STATUS", "Check again the videos with this status.")] = None,
    storage_option: StorageOption = None,
    column: ColumnOption = None,
    root: RootOption = None,
    encoding: EncodingOption = None,
    workers: Annotated[int | None, option("N", "By default one for each CPU.", min=1)] = None,
    device: Annotated[str, option("DEVICE", "Where to decode: cpu, cuda or cuda:N.")] = "cpu",
    shard: Annotated[str | None, option("I/N", "Only part I of N, from 0.")] = None,
    ray: Annotated[str | None, option("ADDRESS", "Run on this Ray cluster.")] = None,
    downloads: Annotated[int | None, option("N", "How many remote videos to fetch at once.", min=1)] = None,
    timeout: Annotated[
        float, option("SECONDS", "For each video, and as much again for each minute of it.")
    ] = _DEFAULTS.timeout,
    stall: Annotated[float, option("SECONDS", "Without any progress.")] = _DEFAULTS.stall,
    memory: Annotated[str, option("SIZE", "For each worker, such as 4GiB.")] = str(_DEFAULTS.memory),
    max_pixels: Annotated[int, option("N", "The most pixels in a frame.")] = int(_DEFAULTS.max_pixels),
    max_frames: Annotated[int, option("N", "The most frames in a video.")] = int(_DEFAULTS.max_frames),
) -> None:
    """Find the bad videos in a corpus. If a scan is interrupted, the same command resumes it.

    An INPUT is a file, a folder, a pattern, a list, an archive, a Parquet file, a URL, or - for a list on
    standard input.
    """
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
            checks=",".join(check) if check else (),
        )
        stack.enter_context(_explaining_interruption(output))
        stack.enter_context(run)
        summary = _follow(run, inputs, may_be_empty=shard is not None)
    print_summary(summary)
    if run.lister.passed_over:
        print(_passed_over(run.lister.passed_over))
    if summary.statuses["limit_exceeded"]:
        print(_AFTER_LIMITS)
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


class Progress:
    def __init__(self) -> None:
        self._bar = None
        self._total = 0
        self._started = self._last_shown = time.monotonic()
        console = Console(stderr=True)
        if sys.stderr.isatty() and console.is_interactive:
            columns = rich.progress.BarColumn(24), rich.progress.TextColumn("{task.description}")
            self._bar = rich.progress.Progress(*columns, console=console, transient=True)
            self._task = self._bar.add_task("Listing", total=None)
            self._bar.start()

    def listed(self, count: int) -> None:
        if self._is_due():
            self._show(f"Listing: {count:,} found", 0)

    def start_checking(self, total: int) -> None:
        self._total, self._started = total, time.monotonic()
        self._show(f"Scanning {total:,} video{'s' * (total != 1)}", 0)

    def checked(self, done: int, *, reused: int, bad: int) -> None:
        if done == reused:  # Catching up with an earlier scan says nothing about the pace.
            self._started = time.monotonic()
        if done < self._total and not self._is_due():
            return
        text = f"{done:,}/{self._total:,}, {bad:,} bad"
        if done > reused:
            rate = (done - reused) / (time.monotonic() - self._started)
            text += (
                f", {rate:,.{1 if rate >= 1 else 3}f}/s, {length_of_time((self._total - done) / rate)} left"
            )
        self._show(text, done)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def _is_due(self) -> bool:
        pause = _SECONDS_BETWEEN_BARS if self._bar else _SECONDS_BETWEEN_LINES
        return time.monotonic() >= self._last_shown + pause

    def _show(self, text: str, done: int) -> None:
        self._last_shown = time.monotonic()
        if self._bar:
            self._bar.update(self._task, description=text, completed=done, total=self._total or None)
        else:
            print(text, file=sys.stderr, flush=True)
