"""Plays the runs of a sparse read side by side, each on a thread with a cursor of its own.

FFmpeg's frame threads gain little there, because nearly every frame that is decoded waits for the one before.
On a GPU, one decoder uses only one of the NVDEC engines.
"""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator, Sequence

import av

from ..ffmpeg import log
from ..ffmpeg.decoder import IndexMismatch
from ..ffmpeg.input import Missing
from ..gpu.nvdec import DeviceFault
from ..refusal import Refusal
from .cursor import Cursor, Pictures
from .plan import Run

# Less work than this does not pay for opening the file again.
LEAST_PIXELS_TO_DECODE = 1 << 21
# A decoder's pictures and tables, twice over, so that lanes leave half of the memory limit alone.
_BYTES_PER_PIXEL = 128


def count_for(runs: Sequence[Run], most: int, pixels: int, memory: int | None) -> int:
    """Return how many lanes these runs can keep busy."""
    lengths = [run.length for run in runs]
    if sum(lengths) * pixels < LEAST_PIXELS_TO_DECODE:
        return 1
    affordable = most if memory is None else memory // (_BYTES_PER_PIXEL * pixels)
    return min(most, affordable, round(sum(lengths) / max(lengths)))


def play(runs: Sequence[Run], count: int, new_cursor: Callable[[], Cursor]) -> Pictures:
    """Yield the runs' frames in any order, but stop early at any sign of damage.

    The log does not say which lane a complaint is about, so the caller must read the rest with one cursor.
    """
    waiting = iter(sorted(runs, key=lambda run: -run.length))
    results: queue.Queue[tuple[int, av.VideoFrame] | None] = queue.Queue(count)
    is_over, complaints, failures = threading.Event(), log.complaints_so_far(), list[BaseException]()

    def lane() -> None:
        try:
            with contextlib.closing(new_cursor()) as cursor:
                for picture in _played(cursor, waiting):
                    if is_over.is_set():
                        break
                    results.put(picture)
        except (IndexMismatch, Refusal, Missing, MemoryError):
            pass  # A single cursor needs less memory, and tells the cause if it meets the same.
        except (Exception, DeviceFault) as failure:  # noqa: BLE001  The caller's thread raises it.
            failures.append(failure)
        finally:
            results.put(None)

    running = 0
    try:
        with contextlib.suppress(RuntimeError):  # There is no room for another thread.
            while running < count:
                threading.Thread(target=lane, daemon=True).start()
                running += 1
        while running:
            if (picture := results.get()) is None:
                running -= 1
            elif log.complaints_so_far() == complaints:
                yield picture
            else:
                break
    finally:
        is_over.set()
        while running:
            running -= results.get() is None
        log.take_complaints()
    if failures:
        raise failures[0]


def _played(cursor: Cursor, runs: Iterator[Run]) -> Pictures:
    for run in runs:
        yield from cursor.play(run, stay_ready=False)
        if cursor.feed.has_new_parameters and not cursor.decoders.are_cheap:  # Each run would need a new one.
            return
