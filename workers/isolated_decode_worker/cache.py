"""All that a worker keeps between requests: indexed streams, each reader's cursor, and notes on audio."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from .audio import Notes
from .decode.cursor import Cursor
from .decode.stream import IndexedStream, open_stream
from .ffmpeg.input import Input
from .ffmpeg.nvdec import Gpu
from .refusal import Refusal
from .wire.messages import Setup, VideoHandle

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

_MAX_STREAMS, _MAX_INDEXED_PACKETS = 128, 200_000
_MAX_CURSORS, _MAX_CURSOR_PIXELS = 8, 4 * 1920 * 1080
_MAX_NOTES, _MAX_NOTED_POSITIONS = 1024, 1 << 20


class Cache:
    def __init__(self, setup: Setup) -> None:
        self.gpu: Gpu | None = None
        self._setup = setup
        self._streams = _Recent[tuple[str, int | None], IndexedStream](_MAX_STREAMS, _MAX_INDEXED_PACKETS)
        # Each with the key of the bytes that it stands in, and with its stream.
        self._cursors = _Recent[int, tuple[str, IndexedStream, Cursor]](_MAX_CURSORS, _MAX_CURSOR_PIXELS)
        self._notes = _Recent[str, Notes](_MAX_NOTES, _MAX_NOTED_POSITIONS)

    def stream(
        self, wanted: VideoHandle, file: Input, saved_index: Callable[[], bytes | None]
    ) -> IndexedStream:
        """Return the stream, ready to read from `file`. It is indexed only if it is not known."""
        key = wanted.window.key, wanted.stream
        stream = self._streams.pop(key)
        if wanted.reader is not None and (kept := self._cursors.get(wanted.reader)):
            if kept[0] == wanted.window.key:
                stream = kept[1]
            else:  # The file may have changed, so the old index must not be stored under its new key.
                self.close_reader(wanted.reader)
        if stream is None:
            stream, cursor = open_stream(
                file,
                wanted.stream,
                self._setup,
                self.gpu,
                threads=wanted.threads,
                reads_on=wanted.reads_on,
                saved_index=saved_index(),
                first_frame=wanted.first_frame,
            )
            self._keep(wanted, stream, cursor)
        stream.file.descriptor = file.descriptor
        self._streams.put(key, stream, len(stream.index.packets))
        return stream

    @contextlib.contextmanager
    def cursor(self, wanted: VideoHandle, stream: IndexedStream, *, keep: bool) -> Iterator[Cursor]:
        assert wanted.reader is not None
        kept = self._cursors.get(wanted.reader)
        cursor = kept[2] if kept else stream.cursor(self.gpu)
        cursor.threads = wanted.threads
        self._keep(wanted, stream, cursor)
        try:
            yield cursor
        except Refusal:
            keep = False
            raise
        finally:
            if not keep:
                self.close_reader(wanted.reader)

    @contextlib.contextmanager
    def audio_notes(self, key: str) -> Iterator[Notes]:
        notes = self._notes.pop(key) or Notes()
        yield notes
        self._notes.put(key, notes, len(notes.frame_positions))

    def close_reader(self, reader: int) -> None:
        if kept := self._cursors.pop(reader):
            kept[2].close()

    def _keep(self, wanted: VideoHandle, stream: IndexedStream, cursor: Cursor) -> None:
        if wanted.reader is None:
            cursor.close()
            return
        pixels = stream.info.width * stream.info.height
        for _, _, evicted in self._cursors.put(wanted.reader, (wanted.window.key, stream, cursor), pixels):
            evicted.close()


class _Recent(Generic[_Key, _Value]):
    """Keeps what was put last, up to a count and a total weight. The newest stays whatever it weighs."""

    def __init__(self, most_items: int, most_weight: int) -> None:
        self._most_items, self._weight_left = most_items, most_weight
        self._items: dict[_Key, tuple[_Value, int]] = {}

    def get(self, key: _Key) -> _Value | None:
        return self._items.get(key, (None, 0))[0]

    def pop(self, key: _Key) -> _Value | None:
        value, weight = self._items.pop(key, (None, 0))
        self._weight_left += weight
        return value

    def put(self, key: _Key, value: _Value, weight: int) -> list[_Value]:
        """Return what had to go."""
        self.pop(key)
        self._items[key] = value, weight
        self._weight_left -= weight
        evicted = []
        while len(self._items) > 1 and (len(self._items) > self._most_items or self._weight_left < 0):
            oldest = next(iter(self._items))
            evicted.append(self._items[oldest][0])
            self.pop(oldest)
        return evicted
