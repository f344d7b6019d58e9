"""The one place where a worker's word is checked. Nothing it says is used before it has passed here."""

import math
from bisect import bisect_right
from collections.abc import Iterable

import numpy as np

from isolated_decode_worker.wire import messages
from isolated_decode_worker.wire.arena import ARENA_BYTES, HEADER_BYTES
from isolated_decode_worker.wire.encoding import ProtocolError, decode
from isolated_decode_worker.wire.messages import PIXEL_BYTES, SAMPLE_BYTES, Message, Request, Setup

from ..common.text import printable

_SMALL_MESSAGE_BYTES = 1 << 18
_MOST_FRAMES = 1 << 31
_MOST_CHANNELS = 64
_SENTENCES, _LONGEST_SENTENCE = ("message", "cause", "fallback_reason"), 500


class ReplyChecker:
    """Follows the replies to one request."""

    def __init__(self, request_id: int, request: Request | Setup, setup: Setup) -> None:
        self._request_id = request_id
        self._request = request
        self._setup = setup
        self._rows_received: dict[int, int] = {}
        self._sample_bytes: int | None = None

    @property
    def longest_message(self) -> int:
        match self._request:
            case messages.Describe():
                return _SMALL_MESSAGE_BYTES + messages.MAX_SAVED_INDEX_BYTES
            case messages.ListFrames() | messages.ReadFrames() | messages.CheckFrames():
                return _SMALL_MESSAGE_BYTES + 24 * self._request.num_frames
        return _SMALL_MESSAGE_BYTES

    def check(self, payload: bytearray) -> Message:
        """Return the message, or raise ProtocolError."""
        request_id, reply = decode(payload)
        _require(request_id == self._request_id, "the answer to another request")
        match self._request, reply:
            case Setup(), messages.Ready():
                pass
            case Setup(), _:
                raise ProtocolError("an answer before any request")
            case request, messages.Failure(kind="argument"):  # It is raised as the caller's own mistake.
                _require(
                    getattr(request, "channels", None), "a complaint about an argument that it never got"
                )
            case _, messages.Failure():
                pass
            case request, messages.NeedsIndex() if video := getattr(request, "video", None):
                is_owed = video.has_saved_index and video.saved_index is None and not self._rows_received
                _require(is_owed, "a call for an index that it cannot need")
            case messages.Describe(exact=exact), messages.Described(info=info):
                self._check_info(info, exact)
            case messages.ListFrames(num_frames=count), messages.FramesListed():
                _check_timestamps(reply.timestamps, count)
                _check_rising(reply.keyframes, count - 1)
                _require(bool(reply.keyframes), "no keyframes")
            case messages.ReadFrames() as request, messages.Chunk():
                for rows in reply.rows:
                    self._check_picture_rows(rows, request)
            case messages.ReadFrames() as request, messages.FramesRead():
                self._check_complete(reply, request)
            case messages.CheckFrames(num_frames=count), messages.FramesChecked():
                _check_ranges(reply.damaged, count)
            case messages.ListStreams(), messages.StreamsListed():
                _check_streams(reply)
            case messages.ReadAudio(), messages.Chunk():
                for rows in reply.rows:
                    self._check_samples(rows)
            case messages.ReadAudio() as request, messages.AudioRead(sample_rate=rate, channels=channels):
                as_asked = request.sample_rate in (None, rate) and request.channels in (None, channels)
                as_sent = self._sample_bytes in (None, channels * SAMPLE_BYTES)
                _require(reply.length >= self._rows_received.get(0, 0), "too short a length")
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

    def _check_info(self, info: messages.Info, exact: bool) -> None:
        pixels = info.width * info.height
        _require(
            info.width > 0 and 0 < pixels <= (self._setup.max_pixels or math.inf), "an impossible frame size"
        )
        _require(info.rotation in (0, 90, 180, 270), "an impossible rotation")
        names = [info.codec, info.container, info.pixel_format, info.audio and info.audio.codec]
        names += [info.color_space, info.color_range, info.color_primaries, info.color_transfer]
        _check_names(names)
        if exact:
            most = min(self._setup.max_frames or _MOST_FRAMES, _MOST_FRAMES)
            _require(0 < (info.num_frames or 0) <= most, "an impossible frame count")
            _require((info.duration or 0) > 0 and (info.fps or 0) > 0, "an impossible duration")
            _require(None not in (info.start_time, info.truncated), "an incomplete description")

    def _check_picture_rows(self, rows: messages.Rows, request: messages.ReadFrames) -> None:
        _check_in_arena(rows)
        picture = request.picture
        _require(0 <= rows.item <= len(request.frames) // 8 - rows.items, "a frame that was not asked for")
        _require(
            rows.row_bytes == picture.width * PIXEL_BYTES[picture.pixel_format], "rows of the wrong width"
        )
        _require(rows.first + rows.count <= picture.height, "too many rows")
        for item in range(rows.item, rows.item + rows.items):
            _require(rows.first == self._rows_received.get(item, 0), "rows out of order")
            self._rows_received[item] = rows.first + rows.count

    def _check_complete(self, reply: messages.FramesRead, request: messages.ReadFrames) -> None:
        frames = memoryview(request.frames).cast("q")
        _check_timestamps(reply.timestamps, len(frames))
        _check_ranges(reply.damaged, request.num_frames)
        bounds = memoryview(reply.damaged).cast("q")
        for item, frame in enumerate(frames):
            received, may_be_missing = self._rows_received.get(item, 0), bisect_right(bounds, frame) % 2
            _require(received == request.picture.height or (may_be_missing and not received), "too few rows")

    def _check_samples(self, rows: messages.Rows) -> None:
        _check_in_arena(rows)
        self._sample_bytes = self._sample_bytes or rows.row_bytes
        _require(
            rows.row_bytes == self._sample_bytes and rows.row_bytes % SAMPLE_BYTES == 0, "uneven samples"
        )
        _require((rows.item, rows.items) == (0, 1), "samples of another sound")
        _require(rows.first >= self._rows_received.get(0, 0), "samples out of order")
        self._rows_received[0] = rows.first + rows.count


def _check_in_arena(rows: messages.Rows) -> None:
    _require(rows.items > 0 and rows.count > 0, "no rows")
    _require(0 < rows.row_bytes <= rows.stride <= ARENA_BYTES, "impossible rows")
    end = rows.offset + (rows.items * rows.count - 1) * rows.stride + rows.row_bytes
    _require(rows.offset >= HEADER_BYTES and end <= ARENA_BYTES, "rows outside the arena")


def _check_streams(reply: messages.StreamsListed) -> None:
    indices = [stream.index for stream in reply.streams]
    _require(indices == list(range(len(indices))), "streams out of order")
    _require({reply.best_video, reply.best_audio} <= {None, *indices}, "a stream that is not there")
    for stream in reply.streams:
        _require(
            stream.time_base_numerator > 0 and stream.time_base_denominator > 0, "an impossible time base"
        )
        _check_names([stream.kind, stream.codec, stream.sample_format])


def _check_names(names: Iterable[object]) -> None:
    _require(all(len(name) < 100 and name.isprintable() for name in map(str, names)), "an unprintable name")


def _check_ranges(data: bytes, num_frames: int) -> None:
    _require(len(data) % 16 == 0, "half a range of frames")
    _check_rising(data, num_frames)


def _check_timestamps(data: bytes, count: int) -> None:
    _require(len(data) == 8 * count, "the wrong number of timestamps")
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
