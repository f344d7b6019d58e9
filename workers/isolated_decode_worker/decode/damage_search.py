"""Finds a video's damaged frames, and salvages what is left of them, one packet at a time."""

from ..ffmpeg.decoder import Output
from ..index.frame_index import NO_FRAME
from ..packets import DISPOSABLE, HEADERS_ONLY, HIDDEN
from .cursor import Cursor, Pictures
from .damage import CORRUPT, Damage
from .plan import Run

_MISSING, _NO_PICTURE = "a frame is missing", "its sample holds no picture"
_SEVERAL_PICTURES = "its sample holds several pictures"


def examine(cursor: Cursor, run: Run, damage: Damage) -> Pictures:
    """Play a run on one thread with nothing skipped, recording damage. Stops at a bad reference."""
    index, wanted = cursor.index, set(run.frames)
    decoder = cursor.enter(run.entry, strict=True)
    owed: dict[int, bool] = {}  # Whether each fed frame that has not come out yet is disposable.
    seen: set[int] = set()

    def judge(output: Output) -> Pictures:
        for number, frame in cursor.numbered(output):
            if number in seen:  # An MP4's tables count each sample as one frame.
                damage.add_frame(number, _SEVERAL_PICTURES)
            seen.add(number)
            disposable = owed.pop(number, False)
            if frame.is_corrupt:
                damage.add(index.packet_of[number], "the decoder found errors", disposable=disposable)
            for overtaken in [other for other in owed if other < number]:
                damage.add(index.packet_of[overtaken], _MISSING, disposable=owed.pop(overtaken))
            if number in wanted and number not in damage:
                yield number, frame

    for number in range(run.entry, run.last_packet + 1):
        packet, flags = cursor.feed.take_checked()
        disposable = bool(flags & DISPOSABLE)
        output = Output([], CORRUPT) if packet is None else decoder.decode(packet, number)
        is_excused = cursor.is_leading(number) or (packet is not None and flags & HEADERS_ONLY)
        complaint = None if is_excused else output.complaint
        if complaint:
            damage.add(number, complaint, disposable=disposable)
        elif (shows := index.frame_of[number]) != NO_FRAME and flags & HIDDEN:
            damage.add_frame(shows, _NO_PICTURE)  # An MP4's tables count even such a sample as a frame.
        elif shows != NO_FRAME and not cursor.is_leading(number):
            owed[shows] = disposable
        yield from judge(output)
        if complaint and not disposable:
            break
    yield from judge(decoder.drain())
    for missing, disposable in owed.items():
        damage.add(index.packet_of[missing], _MISSING, disposable=disposable)


def inspect(cursor: Cursor, damage: Damage) -> None:
    """Record the damage that can be seen without decoding."""
    cursor.rewind()
    for number in range(len(cursor.index.packets)):
        packet, flags = cursor.feed.take_checked()
        if packet is None:
            damage.add(number, CORRUPT, disposable=bool(flags & DISPOSABLE))
        elif flags & HIDDEN and (shows := cursor.index.frame_of[number]) != NO_FRAME:
            damage.add_frame(shows, _NO_PICTURE)


def salvage(cursor: Cursor, run: Run) -> Pictures:
    """Yield whatever picture the decoder makes for the run's frames."""
    decoder, wanted = cursor.enter(run.entry, strict=True), set(run.frames)

    def keep(output: Output) -> Pictures:
        for number, frame in cursor.numbered(output):
            if number in wanted:
                wanted.remove(number)
                yield number, frame

    for number in range(run.entry, run.last_packet + 1):
        if (packet := cursor.feed.take()) is not None:
            yield from keep(decoder.decode(packet, number))
    yield from keep(decoder.drain())
