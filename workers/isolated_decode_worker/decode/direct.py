"""The direct way's loop: from a run's packets to its frames, a batch at a time.

It makes the checks that `Cursor.play` makes: of each packet, of FFmpeg's log, and of the frames' order. But
it keeps no place for a later read and explains nothing, so each step can work on a whole batch in C. At any
surprise it raises `IndexMismatch`, and the careful way plays the run again.
"""

import functools
import itertools
import operator
from bisect import bisect_left
from collections.abc import Iterable, Iterator

import av

from ..containers import integrity
from ..ffmpeg.decoder import IndexMismatch, packet_of
from ..packets import BROKEN, DISPOSABLE, NEW_PARAMETERS
from .cursor import Cursor
from .plan import Run

Batch = list[tuple[int, av.VideoFrame]]  # Wanted frames, with their rising numbers.
_MOST_BATCH_BYTES = 16 << 20
_oddities = operator.attrgetter("is_corrupt", "interlaced_frame")


def play(cursor: Cursor, runs: Iterable[Run]) -> Iterator[Batch]:
    index, container, syntax = cursor.index, cursor.demuxer.container, cursor.syntax
    table, read = index.packets, container.file.read_whole
    for run in runs:
        decoder, earliest = cursor.start(run)
        wanted, owed, stop = set(run.frames), list[int](), run.last_packet + 1
        step = decoder.batch_length
        for start in (*range(run.entry, stop, step), None):
            if start is None:
                output = decoder.drain()
            else:
                end = min(start + step, stop)
                sizes, known = table.size[start:end], functools.reduce(operator.or_, table.flags[start:end])
                if end - start > 1 and sum(sizes) > _MOST_BATCH_BYTES:
                    raise IndexMismatch
                data = read(table.position[start:end], sizes)
                found, shown = (
                    integrity.judge_all(data, start, table, syntax, container),
                    index.frame_of[start:end],
                )
                flags = functools.reduce(operator.or_, found)
                if (known | flags) & NEW_PARAMETERS:
                    cursor.feed.has_new_parameters = True
                if flags & BROKEN:
                    raise IndexMismatch
                if flags & DISPOSABLE:
                    needed = [
                        n in wanted or not kind & DISPOSABLE for n, kind in zip(shown, found, strict=True)
                    ]
                    data, shown = (
                        list(itertools.compress(data, needed)),
                        list(itertools.compress(shown, needed)),
                    )
                # Packets carry their frames' numbers. Those below `earliest` are hidden or leading frames.
                output = decoder.decode_all(list(map(packet_of, data)), shown)
                owed += shown
                owed.sort()
                del owed[: bisect_left(owed, earliest)]
            if output.complaint:
                raise IndexMismatch
            if not output.frames:
                continue
            numbers, frames = zip(*output.frames, strict=True)
            if cursor.opening == []:
                cursor.opening = [(run.entry, frames[0], decoder.codec)]
            due = list(filter(earliest.__le__, numbers))
            is_corrupt, is_interlaced = map(any, zip(*map(_oddities, frames), strict=True))
            if (
                due != owed[: len(due)]
                or is_corrupt
                or (is_interlaced and run.entry and syntax.inherits_interlacing)
            ):
                raise IndexMismatch
            del owed[: len(due)]
            yield list(itertools.compress(output.frames, map(wanted.__contains__, numbers)))
            if due and due[-1] >= run.frames[-1]:
                break
        else:
            raise IndexMismatch
