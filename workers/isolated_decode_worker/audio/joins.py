"""Keeps the sound of joined recordings with their pictures.

Where a video's clock goes back, the index lets the next frame follow the last one. A recording's sound is
rarely just as long as its picture, so it cannot be joined by the same rule. It is moved by as much as its own
picture, and it ends where the next recording's picture begins.

Only the index knows the joins, and building it can cost far more than a range of sound. So a read goes
without, until the sound's own clock steps. If the index then has joins, the read is made again.
"""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import av
from av.container import InputContainer

from ..containers import opening
from ..containers.base import AudioPacket
from ..ffmpeg.versions import set_discarded
from ..index.frame_index import FrameIndex
from .pieces import LEAST_GAP_SECONDS, Piece

_INTERLEAVING_SECONDS = 1.0  # How far sound may lie from its picture in a file.
_LONGEST_TAIL_SECONDS = 30.0  # By which a recording's sound is expected to outlast its picture.


class HasJoins(Exception):
    """The samples so far were placed without regard to the joins."""


class Splice(NamedTuple):
    position: int  # Of the recording's first audio packet.
    shift: float  # What is added to its times.
    cut: float  # Where the sound before it ends, with that sound's own shift.


class _Join(NamedTuple):
    last_position: int  # Of the earlier recording's last frame.
    is_last_placed: bool  # Otherwise that frame lies somewhere after `last_position`.
    position: int
    time: float  # Of the later recording's first frame, with its shift.
    shift: float


def splices(index: FrameIndex, packets: Iterable[AudioPacket]) -> list[Splice]:
    """Find the audio packet at which each later recording begins."""
    if not index.timestamps.joins:
        return []
    # A packet that shares a unit of the container with the one before has no position of its own.
    positions, order = list(itertools.accumulate(index.packets.position, max)), index.packet_of
    joins = [
        _Join(
            positions[order[at - 1]],
            index.packets.position[order[at - 1]] >= 0,
            positions[order[at]],
            index.start_time + index.timestamps[at],
            shift,
        )
        for at, shift in sorted(index.timestamps.joins.items(), reverse=True)
    ]
    found, shift = list[Splice](), 0.0
    for last_position, position, expected, time in _steps(packets):
        # The sound ran on unbroken past these, so they are flaws of the video alone.
        while (
            joins
            and joins[-1].position < last_position
            and joins[-1].time + _INTERLEAVING_SECONDS < expected + shift
        ):
            joins.pop()
        passed = list[_Join]()
        while joins and _has_passed(
            joins[-1], position, -math.inf if passed else expected + shift, time + shift, shift
        ):
            passed.append(joins.pop())
            if joins and position < joins[-1].position and not joins[-1].is_last_placed:
                break
        if passed:
            found.append(Splice(position, shift := passed[-1].shift, passed[0].time))
    return found


def _has_passed(join: _Join, position: int, expected: float, time: float, shift: float) -> bool:
    """Tell whether sound that steps from the time `expected` to `time` has entered the later recording."""
    if position >= join.position:
        return True
    fits_better = abs(time - shift + join.shift - join.time) < abs(time - join.time)
    if position > join.last_position:
        return fits_better or time < expected
    return fits_better and abs(expected - join.time) < _INTERLEAVING_SECONDS


def _steps(packets: Iterable[AudioPacket]) -> Iterator[tuple[int, int, float, float]]:
    """For each step of the sound's clock, yield the positions and the times before and after it."""
    expected, last_position, last_time, usual = None, 0, math.inf, None
    for packet in packets:
        if packet.pts is not None and packet.time_base:
            time = float(packet.pts * packet.time_base)
            if packet.pos is not None:
                if expected is not None and abs(time - expected) > LEAST_GAP_SECONDS:
                    yield last_position, packet.pos, expected, time
                last_position = packet.pos
            # Before FFmpeg 8, an MP4's packets may come without a duration. The first gap then stands for it.
            usual, last_time = usual or (time - last_time if time > last_time else None), time
            duration = float(packet.duration * packet.time_base) if packet.duration else usual
            expected = None if duration is None else time + duration


def spliced(pieces: Iterable[Piece], splices: list[Splice]) -> Iterator[Piece]:
    """Move each recording's pieces to their picture, and leave out what outlasts it."""
    waiting, shift = splices[::-1], 0.0
    for piece in pieces:
        begins = False
        while waiting and piece.position is not None and piece.position >= waiting[-1].position:
            begins, shift = True, waiting.pop().shift
        if piece.time is None:
            yield piece
            continue
        time, frame = piece.time + shift, piece.frame
        if waiting and time + piece.duration > waiting[-1].cut:
            if (kept := round((waiting[-1].cut - time) * frame.sample_rate)) <= 0:
                continue
            frame = _first_samples(frame, kept)
        is_placed, duration = begins or piece.is_placed, frame.samples / frame.sample_rate
        yield piece._replace(frame=frame, time=time, duration=duration, is_placed=is_placed)


def _first_samples(frame: av.AudioFrame, count: int) -> av.AudioFrame:
    fifo, frame.pts = av.AudioFifo(), None
    fifo.write(frame)
    return fifo.read(count) or frame


def may_be_tail(
    opened: InputContainer, sound: av.AudioStream, video: av.VideoStream, last: float, ahead: Iterable[Piece]
) -> bool:
    """Tell whether the sound's clock goes back before the picture has reached the `last` time that was read.

    Then that sound may belong to no picture, and another recording's may have its place.
    """
    set_discarded(video, False)
    latest = last
    decoded = ((sound.index, piece.time) for piece in ahead if piece.time is not None)
    unread = (
        (packet.stream_index, float(packet.pts * packet.time_base))
        for packet in opening.packets(opened, sound, video)
        if packet.pts is not None and packet.time_base
    )
    with contextlib.suppress(av.FFmpegError):
        for stream, time in itertools.chain(decoded, unread):
            if time >= last + (_LONGEST_TAIL_SECONDS if stream == sound.index else 0):
                break
            if stream == sound.index:
                if time < latest - LEAST_GAP_SECONDS:
                    return True
                latest = time
    return False
