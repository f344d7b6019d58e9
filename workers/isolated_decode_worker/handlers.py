"""What the worker does for each kind of request."""

import itertools
from array import array
from collections.abc import Callable, Iterable

import av

from . import audio
from .cache import Cache
from .containers.opening import list_streams
from .decode.neighbours import NeighbourRead
from .decode.stream import IndexedStream, describe_header
from .ffmpeg import log
from .ffmpeg.input import Input, Missing
from .index.frame_index import FrameIndex
from .index.segments import list_segment
from .output.corrector import send_corrected
from .output.outbox import Item, Outbox
from .output.scaler import Scaler
from .output.watcher import Watcher
from .refusal import Refusal, check_frames
from .wire import messages
from .wire.messages import MAX_SAVED_INDEX_BYTES, Reply, Request, Setup

_AboutFrames = messages.Describe | messages.ListFrames | messages.ReadFrames
_Items = list[dict[int, Item]]  # For each output, where each of its frames goes.
_MEASURED = "the stream was decoded in software to build its index"
_UNLIKE_ITS_TABLES = "has another number of frames than its tables list; download it, and read the copy"


class Handlers:
    def __init__(self, setup: Setup, tick: Callable[[], None]) -> None:
        log.start_collecting()
        self.cache = Cache(setup)
        self._setup = setup
        self._tick = tick
        self._scaler = Scaler()

    def answer(self, request: Request, descriptor: int, outbox: Outbox) -> Reply:
        if isinstance(request, messages.ListStreams):
            return list_streams(Input(request.window, descriptor, self._tick), self._setup)
        if isinstance(request, messages.ReadAudio):
            return self._read_audio(request, Input(request.window, descriptor, self._tick), outbox)
        file = Input(request.video.window, descriptor, self._tick)
        if isinstance(request, messages.Describe) and not request.exact:
            return messages.Described(describe_header(file, request.video.stream, self._setup), False, None)

        try:
            return self._answer_from_stream(request, file, outbox)
        except (Refusal, Missing):
            self.cache.close(request.video.number)  # Its cursor may be anywhere.
            raise

    def _answer_from_stream(self, request: _AboutFrames, file: Input, outbox: Outbox) -> Reply:
        if isinstance(request, messages.ReadFrames) and request.check:
            file.require_all()
        stream = self.cache.stream(request.video, file)
        if isinstance(request, messages.Describe):
            check_frames(len(stream.index), self._setup)  # A saved index may come from a laxer client.
            given = request.video.saved_index
            is_wanted = stream.is_worth_saving and (request.wants_index or given is not None)
            saved = stream.save_index() if is_wanted else None
            news = saved if saved and len(saved) <= MAX_SAVED_INDEX_BYTES and saved != given else None
            return messages.Described(stream.info, stream.index.lost_frames, news, stream.margins)
        if len(stream.index) != request.num_frames:
            stream.doubt()
            cause = "has changed since it was opened" if file.present is None else _UNLIKE_ITS_TABLES
            raise Refusal("source", f"the file {cause}")
        if isinstance(request, messages.ReadFrames):
            return self._read_frames(request, stream, outbox)
        return self._list_frames(request, stream)

    def _list_frames(self, request: messages.ListFrames, stream: IndexedStream) -> Reply:
        if request.keyframes:
            stream.doubt()  # Only keyframes that have been looked at are listed.
        index, with_keyframes = stream.index, request.keyframes or stream.file.present is None
        if request.spans:
            try:
                return list_segment(index, stream.info, request.spans, keyframes=with_keyframes)
            except messages.Unmet as unmet:
                raise Refusal("range", unmet.message) from None
        keyframes = array("q", index.keyframes() if with_keyframes else ())
        return messages.FramesListed(index.timestamps.tobytes(), keyframes.tobytes())

    def _read_frames(self, request: messages.ReadFrames, stream: IndexedStream, outbox: Outbox) -> Reply:
        items = _items_of(request.outputs)
        frames, more = sorted(set().union(*items)), request.more_to_come
        missing, outbox.is_eager = set(frames), request.video.threads > 1
        cursor = self.cache.cursor(request.video, stream)
        try:
            stream.require(cursor, frames, stay_ready=more)
        except Missing as lack:
            if not more:
                raise
            return messages.Needs(lack.ranges.tobytes())  # A loop keeps its place.
        spoilt: list[int] = []
        is_corrected = any(
            output.picture.tone_map or output.picture.deinterlace for output in request.outputs
        )
        takes_nv12 = all(output.picture.nv12 for output in request.outputs)
        cursor.keeps_nv12 = takes_nv12 and not (is_corrected or request.check)
        watcher = Watcher(request.num_frames, stream.info.fps or 0) if request.watch else None
        if request.check:
            wanted: Iterable[int] = range(request.num_frames) if watcher else frames
            decode = request.check == "decode"
            for number, frame in stream.check(cursor, wanted, decode=decode, in_order=request.watch):
                self._scaler.check(frame)
                missing.discard(number)
                self._send(number, frame, request.outputs, items, outbox)
                if watcher:
                    watcher.add(number, frame)
        elif is_corrected:
            read = NeighbourRead(stream, cursor, request)
            missing -= send_corrected(read.frames(frames), request.outputs, items, self._scaler, outbox)
            spoilt = read.beside_damage()
        else:
            salvage, draft = request.salvage, request.draft
            for number, frame in stream.read(cursor, frames, salvage=salvage, stay_ready=more, draft=draft):
                missing.remove(number)
                self._send(number, frame, request.outputs, items, outbox)
        if request.check:
            damaged = stream.damage.ranges()
        else:
            damaged = stream.damage.ranges(frames[0], frames[-1]) if frames else b""
        if damaged:
            stream.doubt()
        if not more:
            if outbox.is_eager:
                outbox.flush()  # The parent can copy while the decoder is torn down.
            self.cache.close(request.video.number)
        return messages.FramesRead(
            array("d", map(stream.index.timestamps.__getitem__, itertools.chain(*items))).tobytes(),
            _with_frames(damaged, spoilt) if spoilt else damaged,
            stream.damage.cause,
            cursor.fallback_reason
            or (_MEASURED if request.check and cursor.gpu and stream.index.is_measured else None),
            array("q", sorted(missing)).tobytes(),
            outbox.take_unsent(),
            watcher.result() if watcher else None,
        )

    def _send(
        self, number: int, frame: av.VideoFrame, outputs: list[messages.Output], items: _Items, outbox: Outbox
    ) -> None:
        for output, wanted in zip(outputs, items, strict=True):
            if number in wanted:
                self._scaler.send(frame, wanted[number], output.picture, outbox)

    def _read_audio(self, request: messages.ReadAudio, file: Input, outbox: Outbox) -> Reply:
        def index_of(stream: int | None) -> FrameIndex:
            return self.cache.stream(messages.VideoHandle(request.window, stream), file).index

        with self.cache.audio_notes(f"{request.window.key} {request.stream} {request.video_stream}") as notes:
            return audio.read(file, request, notes, index_of, self._setup, outbox)


def _items_of(outputs: list[messages.Output]) -> _Items:
    items, plane = [], 0
    for output in outputs:
        items.append({frame: (plane, place) for place, frame in enumerate(array("q", output.frames))})
        plane += len(output.picture.planes())
    return items


def _with_frames(ranges: bytes, frames: list[int]) -> bytes:
    """Add frames that lie outside these ranges."""
    bounds = set(array("q", ranges))
    for frame in frames:
        bounds ^= {frame, frame + 1}  # Where two ranges meet, they become one.
    return array("q", sorted(bounds)).tobytes()
