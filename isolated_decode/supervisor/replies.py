"""The one place where a worker's word is checked. Nothing it says is used before it has passed here."""

import functools
import math
from bisect import bisect_right
from collections.abc import Collection
from typing import Any

import numpy as np

from isolated_decode_worker.wire import messages
from isolated_decode_worker.wire.arena import ARENA_BYTES, BUFFER_BYTES, HEADER_BYTES
from isolated_decode_worker.wire.encoding import ProtocolError, build, encode, unpack
from isolated_decode_worker.wire.info import VideoInfo
from isolated_decode_worker.wire.messages import SAMPLE_BYTES, Message, Request, Setup
from isolated_decode_worker.wire.ranges import Ranges
from isolated_decode_worker.wire.timeline import TOLERANCE_SECONDS

from ..common.text import printable

_SMALL_MESSAGE_BYTES = 1 << 18
_MOST_FRAMES = 1 << 31
_MOST_CHANNELS = 64
_MOST_BYTES_OF_SOUNDS = 1 << 24  # A pause takes 16, so this is days of the shortest ones.
_FEW = 64  # So many numbers are checked faster in Python than in numpy.
_SENTENCES, _LONGEST_SENTENCE = ("message", "cause", "fallback_reason", "why_careful"), 500


class ReplyChecker:
    """Follows the replies to one request."""

    _samples_received = 0
    _sample_bytes: int | None = None

    def __init__(self, request_id: int, request: Request | Setup, setup: Setup) -> None:
        self._request_id, self._request, self._setup = request_id, request, setup
        self.longest_message = _SMALL_MESSAGE_BYTES + 24 * getattr(request, "num_frames", 0)
        self._is_first = True
        if isinstance(request, messages.ReadFrames):
            self.longest_message += 8 * request.num_frames * len(request.outputs)
        elif isinstance(request, messages.Describe):
            self.longest_message += messages.MAX_SAVED_INDEX_BYTES
            if request.read:  # Its listing and its frames.
                self.longest_message += 8 * (2 + len(request.read.views)) * (setup.max_frames or _MOST_FRAMES)
        elif isinstance(request, messages.ReadAudio) and request.only_listen:
            self.longest_message += _MOST_BYTES_OF_SOUNDS

    def _expect_rows(self, outputs: list[messages.Output]) -> None:
        # For each plane: its output, its rows, the bytes in a row, and the rows received of each item.
        self._planes: list[tuple[messages.Output, int, int, dict[int, int]]] = [
            (output, *plane, {}) for output in outputs for plane in output.picture.planes()
        ]
        # The items that have come whole, in any plane.
        self._whole = {output: set[int]() for output in outputs}
        self._begun: tuple[int, int] | None = (
            None  # The plane and the item of which only some rows have come.
        )

    def _as_usual(self, outputs: list[messages.Output], fields: Any) -> messages.FramesRead | None:
        """Nearly all small reads get one reply that is known in advance but for its times. So compare it."""
        if len(outputs) != 1 or type(fields) is not list:
            return None
        count = len(outputs[0].frames) // 8
        rows, rest = _usual_reply(count, *outputs[0].picture.planes()[0])
        if fields[1:] != rest or type(fields[0]) is not bytes:
            return None
        _check_timestamps(fields[0], count)
        return messages.FramesRead(fields[0], b"", None, None, b"", rows)

    def check_foreseen(self, frames: bytes) -> None:
        """The worker has made this request up itself, from a `FirstRead`."""
        outputs = self._request.outputs if isinstance(self._request, messages.ReadFrames) else None
        _require(outputs and frames == b"".join(output.frames for output in outputs), "other frames")

    def check(self, payload: bytes | bytearray) -> Message:
        """Return the message, or raise ProtocolError."""
        request_id, name, fields = unpack(payload)
        _require(request_id == self._request_id, "the answer to another request")
        if self._is_first and isinstance(self._request, messages.ReadFrames):
            self._is_first = False
            if name == "FramesRead" and (usual := self._as_usual(self._request.outputs, fields)):
                return usual
            self._expect_rows(self._request.outputs)
        reply = build(name, fields)
        match self._request, reply:
            case messages.ReadFrames() as request, messages.FramesRead() | messages.Chunk():
                for rows in reply.rows:
                    self._check_picture_rows(rows)
                if isinstance(reply, messages.FramesRead):
                    self._check_complete(reply, request)
            case messages.Describe(exact=exact, read=read), messages.Described(info=info):
                self._check_info(info, exact)
                _check_margins(reply.margins, info)
                _require(bool(reply.listed) == bool(read and read.lists), "another listing")
                _require(read or reply.reading is None, "a read that was not asked for")
                if read and reply.listed:
                    _check_listing(reply.listed, read, info.num_frames or 0)
            case Setup(), messages.Ready():
                pass
            case Setup(), _:
                raise ProtocolError("an answer before any request")
            case request, messages.Failure(kind="argument"):  # It is raised as the caller's own mistake.
                _require(
                    getattr(request, "channels", None), "a complaint about an argument that it never got"
                )
            case request, messages.Failure():
                _require(reply.blame != "file" or reply.kind in ("invalid", "archive"), "an impossible blame")
                _require(reply.blame != "request" or hasattr(request, "outputs"), "an impossible blame")
                spans = getattr(getattr(request, "read", request), "spans", None)
                _require(reply.kind != "range" or spans, "a range that it never got")
            case request, messages.Needs(index=True):
                may_ask = getattr(getattr(request, "video", None), "may_ask_for_index", False)
                _require(may_ask and not reply.ranges, "a call for an index that it cannot need")
            case request, messages.Needs():
                _check_needs(reply.ranges, messages.window_of(request))
            case messages.ListFrames() as request, messages.FramesListed():
                _check_listing(reply, request, request.num_frames)
            case messages.ListStreams(), messages.StreamsListed():
                _check_streams(reply)
            case messages.ReadAudio(only_listen=False), messages.Chunk():
                for rows in reply.rows:
                    self._check_samples(rows)
            case messages.ReadAudio() as request, messages.AudioRead(sample_rate=rate, channels=channels):
                as_asked = request.sample_rate in (None, rate) and request.channels in (None, channels)
                as_sent = self._sample_bytes in (None, channels * SAMPLE_BYTES)
                _require(reply.length >= self._samples_received, "too short a length")
                _check_timestamps(reply.sounds, len(reply.sounds) // 16 * 2)
                _require(abs(sum(memoryview(reply.sounds).cast("d"))) < math.inf, "endless sound")
                _require(
                    as_asked and as_sent and rate > 0 and 0 < channels <= _MOST_CHANNELS,
                    "a wrong audio format",
                )
            case _:
                raise ProtocolError(f"an unexpected {type(reply).__name__}")
        for name in _SENTENCES:
            if sentence := getattr(reply, name, None):
                setattr(reply, name, printable(sentence[:_LONGEST_SENTENCE]))
        return reply

    def _check_info(self, info: VideoInfo, exact: bool) -> None:
        pixels = info.width * info.height
        _require(
            info.width > 0 and 0 < pixels <= (self._setup.max_pixels or math.inf), "an impossible frame size"
        )
        _require(info.rotation in (0, 90, 180, 270), "an impossible rotation")
        names = [info.codec, info.container, info.pixel_format, info.audio.codec if info.audio else None]
        names += [info.color_space, info.color_range, info.color_primaries, info.color_transfer]
        _check_names(names)
        if exact:
            most = min(self._setup.max_frames or _MOST_FRAMES, _MOST_FRAMES)
            _require(0 < (info.num_frames or 0) <= most, "an impossible frame count")
            _require((info.duration or 0) > 0 and (info.fps or 0) > 0, "an impossible duration")
            _require(None not in (info.start_time, info.truncated), "an incomplete description")

    def _check_picture_rows(self, rows: messages.Rows) -> None:
        _check_in_arena(rows)
        _require(0 <= rows.plane < len(self._planes), "a plane that was not asked for")
        output, height, row_bytes, received = self._planes[rows.plane]
        _require(0 <= rows.item <= len(output.frames) // 8 - rows.items, "a frame that was not asked for")
        _require(rows.row_bytes == row_bytes, "rows of the wrong width")
        _require(rows.first + rows.count <= height, "too many rows")
        for item in range(rows.item, rows.item + rows.items):
            _require(rows.first == received.get(item, 0), "rows out of order")
            received[item] = rows.first + rows.count
        # A GPU's destination has room for one frame that is not yet whole.
        _require(self._begun in (None, (rows.plane, rows.item)), "a frame in the middle of another")
        _require(rows.items == 1 or rows.count == height, "parts of several frames")
        self._begun = rows.plane, rows.item
        if rows.first + rows.count == height:
            self._begun = None
            self._whole[output].update(range(rows.item, rows.item + rows.items))

    def _check_complete(self, reply: messages.FramesRead, request: messages.ReadFrames) -> None:
        rest = reply.timestamps
        missing: Collection[int] = ()
        for output in request.outputs:
            _check_timestamps(rest[: len(output.frames)], len(output.frames) // 8)
            rest = rest[len(output.frames) :]
        _require(not rest, "the wrong number of timestamps")
        if reply.damaged or reply.missing:
            _check_ranges(reply.damaged, request.num_frames)
            _check_rising(reply.missing, request.num_frames - 1)
            bounds, missing = memoryview(reply.damaged).cast("q"), set(memoryview(reply.missing).cast("q"))
            _require(
                all(bisect_right(bounds, frame) % 2 for frame in missing), "no picture for an intact frame"
            )
        for output, whole in self._whole.items():
            frames = enumerate(memoryview(output.frames).cast("q"))
            _require(whole == {item for item, frame in frames if frame not in missing}, "too few rows")
        begun = sum(len(received) for *_, received in self._planes)
        _require(begun == sum(map(len, self._whole.values())), "rows besides the whole frames")
        if watched := reply.watched:
            shares = watched.black, watched.frozen, watched.borders
            _require(all(0 <= share <= 1 for share in shares), "an impossible share")
            count = request.num_frames
            _check_timestamps(watched.timestamps, count)
            _require(len(watched.marks) == len(watched.steps) == count, "notes on other frames")
            _require(len(watched.shots) % 16 == 0, "half a shot")
            starts, stops = np.frombuffer(watched.shots, np.int64).reshape(-1, 2).T
            are_in_order = (np.append(0, stops) <= np.append(starts, count)).all() and (starts < stops).all()
            _require(are_in_order, "impossible shots")

    def _check_samples(self, rows: messages.Rows) -> None:
        _check_in_arena(rows)
        self._sample_bytes = self._sample_bytes or rows.row_bytes
        _require(
            rows.row_bytes == self._sample_bytes and rows.row_bytes % SAMPLE_BYTES == 0, "uneven samples"
        )
        _require(rows.row_bytes <= _MOST_CHANNELS * SAMPLE_BYTES, "too many channels")
        _require((rows.plane, rows.item, rows.items) == (0, 0, 1), "samples of other audio")
        _require(rows.first >= self._samples_received, "samples out of order")
        self._samples_received = rows.first + rows.count


@functools.lru_cache(64)
def _usual_reply(count: int, height: int, row_bytes: int) -> tuple[list[messages.Rows], list[Any] | None]:
    """Return where whole, intact frames lie if they need no `Chunk`, and the later fields of such a reply."""
    rows = [
        messages.Rows(0, 0, 0, height, row_bytes, HEADER_BYTES, messages.rgb_stride(row_bytes // 3), count)
    ]
    fits = count and row_bytes <= rows[0].stride and count * height * rows[0].stride <= BUFFER_BYTES
    return rows, unpack(encode(0, messages.FramesRead(b"", b"", None, rows=rows)))[2][1:] if fits else None


def _check_in_arena(rows: messages.Rows) -> None:
    _require(rows.items > 0 and rows.count > 0, "no rows")
    _require(0 < rows.row_bytes <= rows.stride <= ARENA_BYTES, "impossible rows")
    end = rows.offset + (rows.items * rows.count - 1) * rows.stride + rows.row_bytes
    _require(rows.offset >= HEADER_BYTES and end <= ARENA_BYTES, "rows outside the arena")


def _check_margins(margins: list[int], info: VideoInfo) -> None:
    height, width = (info.width, info.height) if info.rotation % 180 else (info.height, info.width)
    leave_a_picture = sum(margins[:2]) < height and sum(margins[2:]) < width
    _require(
        len(margins) in (0, 4) and min(margins, default=0) >= 0 and leave_a_picture, "impossible margins"
    )


def _check_listing(
    reply: messages.FramesListed, request: messages.ListFrames | messages.FirstRead, num_frames: int
) -> None:
    count = len(reply.timestamps) // 8 if request.spans else num_frames
    _check_timestamps(reply.timestamps, count)
    _check_rising(reply.keyframes, count - 1)
    _require(reply.keyframes or not request.keyframes, "no keyframes")
    _require(bool(reply.part) == bool(request.spans), "another part of the video")
    if part := reply.part:
        _require(count and 0 <= part.first <= num_frames - count, "frames that are not there")
        _require(part.start >= 0 and part.duration >= TOLERANCE_SECONDS, "an impossible segment")


def _check_needs(data: bytes, window: messages.Window) -> None:
    """Each call must be for something new, so that a request cannot go round for ever."""
    _require(window.present is not None, "a call for bytes of a source that it has whole")
    _require(0 < len(data) <= 16 * messages.MAX_RANGES and len(data) % 16 == 0, "a call for no ranges")
    bounds = memoryview(data).cast("q").tolist()
    _require(
        bounds == sorted(set(bounds)) and bounds[0] >= 0 and bounds[-1] <= window.size, "impossible ranges"
    )
    _require(
        Ranges.frombytes(data).without(Ranges.frombytes(window.present or b"")),
        "a call for bytes that it has",
    )


def _check_streams(reply: messages.StreamsListed) -> None:
    indices = [stream.index for stream in reply.streams]
    _require(indices == list(range(len(indices))), "streams out of order")
    _require({reply.best_video, reply.best_audio} <= {None, *indices}, "a stream that is not there")
    for stream in reply.streams:
        _require(
            stream.time_base_numerator > 0 and stream.time_base_denominator > 0, "an impossible time base"
        )
        _check_names([stream.kind, stream.codec, stream.sample_format])


def _check_names(names: list[str | None]) -> None:
    given = ["", *filter(None, names)]
    _require(max(map(len, given)) < 100 and "".join(given).isprintable(), "an unprintable name")


def _check_ranges(data: bytes, num_frames: int) -> None:
    _require(len(data) % 16 == 0, "half a range of frames")
    _check_rising(data, num_frames)


def _check_timestamps(data: bytes, count: int) -> None:
    _require(len(data) == 8 * count, "the wrong number of timestamps")
    if count <= _FEW:
        few = memoryview(data).cast("d").tolist()
        _require(all(map(math.isfinite, few)) and few == sorted(few), "impossible timestamps")
        return
    times = np.frombuffer(data, np.float64)
    _require(bool(np.isfinite(times).all() and (times[:-1] <= times[1:]).all()), "impossible timestamps")


def _check_rising(data: bytes, most: int) -> None:
    _require(len(data) % 8 == 0, "half a frame number")
    if data:
        numbers = np.frombuffer(data, np.int64)
        _require(
            numbers[0] >= 0 and numbers[-1] <= most and (numbers[:-1] < numbers[1:]).all(),
            "impossible frames",
        )


def _require(condition: object, lie: str) -> None:
    if not condition:
        raise ProtocolError(lie)
