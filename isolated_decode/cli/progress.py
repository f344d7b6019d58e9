"""A scan's progress on standard error: a bar on a terminal, and a plain line now and then elsewhere."""

import sys
import time

import rich.progress
from rich.console import Console

from ..scanning.report.summary import length_of_time

_SECONDS_BETWEEN_LINES = 10
_SECONDS_BETWEEN_BARS = 0.1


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
