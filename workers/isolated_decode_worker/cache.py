"""All that a worker keeps between requests: indexed streams, cursors, and notes on audio.

A video that the parent has open holds its stream and a cursor. They are bounded apart, so that a video that
loses its cursor to others has to open a decoder again, but not to build an index.
"""

import collections
import contextlib
import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

from .audio import Notes
from .decode.cursor import Cursor
from .decode.decoders import Decoders
from .decode.stream import IndexedStream, open_stream
from .ffmpeg.input import Input
from .wire.messages import Setup, VideoHandle

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_StreamKey = tuple[str, int | None]

# Open streams and cursors are each also held to one part in `_SHARE` of the worker's memory.
_OPEN_STREAM_BYTES, _CURSOR_BYTES, _SHARE = 192 << 20, 256 << 20, 16
_OTHER_STREAM_BYTES = 16 << 20
_NOTE_BYTES, _BYTES_PER_NOTE = 8 << 20, 8 << 10
_FIRST_BOXES = (b"ftyp", b"styp", b"moov", b"mdat", b"free", b"wide")


class IndexWanted(Exception):
    """The parent may have a saved index, which would spare this worker a pass over the file."""


class Cache:
    def __init__(self, setup: Setup) -> None:
        self.decoders = Decoders(setup)
        self._setup = setup
        share = (setup.memory or 1 << 62) // _SHARE
        self._streams = weakref.WeakValueDictionary[_StreamKey, IndexedStream]()
        self._latest = _Recent[_StreamKey, IndexedStream](min(_OTHER_STREAM_BYTES, share))
        # These two go by the video's number.
        self._open = _Recent[int, tuple[_StreamKey, IndexedStream]](min(_OPEN_STREAM_BYTES, share))
        self._cursors = _Recent[int, Cursor](min(_CURSOR_BYTES, share))
        self._keeper: Cursor | None = None
        self._notes = _Recent[str, Notes](_NOTE_BYTES)

    def stream(self, video: VideoHandle, file: Input) -> IndexedStream:
        """Return the stream, ready to read from `file`. It is indexed only if it is not known."""
        key = video.window.key, video.stream
        if video.number is not None and (held := self._open.use(video.number)):
            if held[0] == key and _is_usable(held[1], file):
                return held[1]
            self.close(video.number)  # The file may have changed.
        demuxer = None
        if (stream := self._streams.get(key)) is None or not _is_usable(stream, file):

            def saved_index() -> bytes | None:
                if video.may_ask_for_index:
                    raise IndexWanted
                return video.saved_index

            # Asking ends the request, so it comes before any work. Only an MP4's tables seldom need it.
            if video.may_ask_for_index and file.read_at(4, 4) not in _FIRST_BOXES:
                raise IndexWanted
            stream, demuxer = open_stream(file, video.stream, self._setup, saved_index)
            self._streams[key] = stream
        self._latest.put(key, stream, size := stream.size_in_bytes)
        if video.number is not None:
            for number, _ in self._open.put(video.number, (key, stream), size):
                self.close(number)
        if demuxer:
            self._keep(video, stream, stream.cursor(self.decoders, demuxer))
        return stream

    def cursor(self, video: VideoHandle, stream: IndexedStream) -> Cursor:
        assert video.number is not None
        if (cursor := self._cursors.use(video.number)) is None:
            self._keep(video, stream, cursor := stream.cursor(self.decoders))
        cursor.threads = video.threads
        return cursor

    def note_kept_frames(self, cursor: Cursor) -> None:
        """Only one cursor at a time may hold frames for a backward loop, since they take much memory."""
        if self._keeper and self._keeper is not cursor:
            self._keeper.kept.clear()
        self._keeper = cursor

    @contextlib.contextmanager
    def audio_notes(self, key: str) -> Iterator[Notes]:
        notes = self._notes.pop(key) or Notes()
        yield notes
        self._notes.put(key, notes, _BYTES_PER_NOTE + 8 * len(notes.frame_positions))

    def close(self, number: int | None) -> None:
        """Let go of a video. Its stream stays for a while, among the latest."""
        if number is not None:
            self._open.pop(number)
            if cursor := self._cursors.pop(number):
                cursor.close()

    def _keep(self, video: VideoHandle, stream: IndexedStream, cursor: Cursor) -> None:
        if video.number is None:
            cursor.close()
            return
        size = max(stream.cursor_bytes(video.threads), self.decoders.least_bytes)
        for _, evicted in self._cursors.put(video.number, cursor, size):
            evicted.close()


def _is_usable(stream: IndexedStream, file: Input) -> bool:
    stream.file.renew(file)
    return not stream.is_outdated


class _Recent(Generic[_Key, _Value]):
    """Keeps what was used last, up to a total size. The newest stays whatever its size."""

    def __init__(self, most_bytes: int) -> None:
        self._bytes_left = most_bytes
        self._items = collections.OrderedDict[_Key, tuple[_Value, int]]()

    def use(self, key: _Key) -> _Value | None:
        if key not in self._items:
            return None
        self._items.move_to_end(key)
        return self._items[key][0]

    def pop(self, key: _Key) -> _Value | None:
        value, size = self._items.pop(key, (None, 0))
        self._bytes_left += size
        return value

    def put(self, key: _Key, value: _Value, size: int) -> list[tuple[_Key, _Value]]:
        """Return what had to go."""
        self.pop(key)
        self._items[key] = value, size
        self._bytes_left -= size
        evicted = []
        while len(self._items) > 1 and self._bytes_left < 0:
            oldest, (value, size) = self._items.popitem(last=False)
            self._bytes_left += size
            evicted.append((oldest, value))
        return evicted
