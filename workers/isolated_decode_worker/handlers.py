"""What the worker does for each kind of request."""

import contextlib
import itertools
import operator
import time
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator

import av

from . import audio
from .cache import Cache
from .containers.opening import list_streams
from .decode.cursor import Cursor
from .decode.direct import Batch
from .decode.neighbours import NeighbourRead
from .decode.stream import IndexedStream, describe_header
from .ffmpeg import log
from .ffmpeg.decoder import IndexMismatch
from .ffmpeg.input import Input, Missing
from .index.frame_index import FrameIndex
from .index.segments import Listed, list_segment
from .output.corrector import send_corrected
from .output.outbox import Item, Outbox
from .output.scaler import Scaler
from .output.watcher import Watcher
from .refusal import Refusal, check_frames
from .wire import messages
from .wire.arena import MOST_FRAMES_NOTED
from .wire.messages import MAX_SAVED_INDEX_BYTES, PIXEL_BYTES, Reply, Request, Setup
from .wire.placement import Geometry, place
from .wire.selections import choose

_AboutFrames = messages.Describe | messages.ListFrames | messages.ReadFrames
_Items = list[dict[int, Item]]  # For each output, where each of its frames goes.
_corrections = operator.attrgetter("picture.tone_map", "picture.deinterlace")
_UNLIKE_ITS_TABLES = "has another number of frames than its tables list; download it, and read the copy"


class Handlers:
    def __init__(self, setup: Setup, tick: Callable[[], None]) -> None:
        log.start_collecting()
        self.cache = Cache(setup)
        self._setup = setup
        self._tick = tick
        self._scaler = Scaler()
        self._first_read: tuple[messages.ReadFrames, bool] | None = None
        # A read whose first batch `_begin` has decoded, and its batches from that one on.
        self._begun: tuple[messages.ReadFrames, Iterator[Batch]] | None = None

    def take_first_read(self) -> tuple[messages.ReadFrames, bool]:
        """Return the read that `_begin` made, and whether to send `Described` before running it."""
        assert self._first_read
        found, self._first_read = self._first_read, None
        return found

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
        started, stream = time.perf_counter(), self.cache.stream(request.video, file)
        if isinstance(request, messages.Describe):
            return self._describe(request, stream, outbox, time.perf_counter() - started)
        if len(stream.index) != request.num_frames:
            stream.doubt()
            cause = "has changed since it was opened" if file.present is None else _UNLIKE_ITS_TABLES
            raise Refusal("source", f"the file {cause}")
        if isinstance(request, messages.ReadFrames):
            return self._read_frames(request, stream, outbox)
        return self._list_frames(request, stream)

    def _describe(
        self, request: messages.Describe, stream: IndexedStream, outbox: Outbox, seconds: float
    ) -> Reply:
        check_frames(len(stream.index), self._setup)  # A saved index may come from a laxer client.
        read, given, reading = request.read, request.video.saved_index, None
        is_wanted = stream.is_worth_saving and (request.wants_index or given is not None)
        saved = stream.save_index() if is_wanted else None
        news = saved if saved and len(saved) <= MAX_SAVED_INDEX_BYTES and saved != given else None
        listed = self._list_frames(read, stream) if read and read.lists else None
        if read:
            with contextlib.suppress(messages.Unmet):  # The parent then chooses, and raises if it must.
                reading = self._begin(request.video, read, stream, listed, outbox, has_news=bool(news))
        first = stream.first
        return messages.Described(
            first.info, stream.index.lost_frames, news, first.margins, listed, reading, seconds
        )

    def _begin(
        self,
        video: messages.VideoHandle,
        read: messages.FirstRead,
        stream: IndexedStream,
        listed: messages.FramesListed | None,
        outbox: Outbox,
        *,
        has_news: bool,
    ) -> bytes | None:
        """Make the `ReadFrames` that the parent would send next, and return its frame numbers.

        Describing a new stream takes a picture, so the direct way starts the read here to get one. The
        result is None if the frames would take more than `most_bytes`.
        """
        timeline = Listed(stream.index, listed)
        chosen = [choose(selection, timeline, _leave_long_selections) for selection, _ in read.views]
        is_plain = not any(Geometry._make(shape).correct for _, shape in read.views)
        batches = None
        if is_plain and not stream.is_described and sum(map(len, chosen)) <= MOST_FRAMES_NOTED:
            outbox.note_frames(frames := sorted(set().union(*chosen)))
            frames, cursor = list(map(timeline.first.__add__, frames)), self.cache.cursor(video, stream)
            stream.require(cursor, frames, stay_ready=False)
            if batches := stream.read_directly(cursor, frames, stay_ready=False, draft=read.draft):
                batches = stream.described_by(cursor, batches)
        info, margins = stream.first.info, stream.first.margins
        places = [place(shape, info, margins) for _, shape in read.views]
        sizes = (at.height * at.width * PIXEL_BYTES[at.picture.pixel_format] for at in places)
        if sum(map(operator.mul, sizes, map(len, chosen))) > read.most_bytes:
            return None
        outputs = [
            messages.Output(
                array("q", map(timeline.first.__add__, sorted(set(frames)))).tobytes(), at.picture
            )
            for frames, at in zip(chosen, places, strict=True)
        ]
        request = messages.ReadFrames(video, len(stream.index), outputs, read.salvage, False, read.draft)
        # `Described` goes out at once if the parent has a core to get ready on, or if a crash in the read
        # would lose something: a costly index, or which frames were chosen.
        self._first_read = request, video.threads > 1 or has_news or not batches
        self._begun = (request, batches) if batches else None
        return b"".join(output.frames for output in outputs)

    def _list_frames(
        self, request: messages.ListFrames | messages.FirstRead, stream: IndexedStream
    ) -> messages.FramesListed:
        if request.keyframes:
            stream.doubt()  # Only keyframes that have been looked at are listed.
        index, with_keyframes = stream.index, request.keyframes or stream.file.present is None
        if request.spans:
            try:
                return list_segment(index, stream.header.audio, request.spans, keyframes=with_keyframes)
            except messages.Unmet as unmet:
                raise Refusal("range", unmet.message) from None
        keyframes = array("q", index.keyframes() if with_keyframes else ())
        return messages.FramesListed(index.timestamps.tobytes(), keyframes.tobytes())

    def _read_frames(self, request: messages.ReadFrames, stream: IndexedStream, outbox: Outbox) -> Reply:
        wanted = [array("q", output.frames).tolist() for output in request.outputs]
        frames = wanted[0] if len(wanted) == 1 else sorted(set().union(*wanted))
        cursor, more = self.cache.cursor(request.video, stream), request.more_to_come
        outbox.is_eager, begun, self._begun = request.video.threads > 1, self._begun, None
        try:
            stream.require(cursor, frames, stay_ready=more)
        except Missing as lack:
            if not more:
                raise
            return messages.Needs(lack.ranges.tobytes())  # A loop keeps its place.
        is_corrected = any(map(any, map(_corrections, request.outputs)))
        batches = begun[1] if begun and begun[0] is request else None
        if not (batches or is_corrected or request.check):
            batches = stream.read_directly(cursor, frames, stay_ready=more, draft=request.draft)
        sent = self._send_batches(batches, request.outputs, wanted, outbox) if batches else 0
        if batches and sent == len(frames):
            reply = messages.FramesRead(b"", b"", None)
        else:
            cursor.mismatch = "its frames were not as its tables say" if batches else None
            reply = self._read_carefully(
                request, stream, cursor, frames[sent:], outbox, is_corrected=is_corrected
            )
        if not more:
            if outbox.is_eager:
                outbox.flush()  # The parent can copy while the decoder is torn down.
            self.cache.close(request.video.number)
        reply.timestamps = stream.index.timestamps.tobytes(itertools.chain(*wanted))
        reply.rows = outbox.take_unsent()
        return reply

    def _send_batches(
        self,
        batches: Iterator[Batch],
        outputs: list[messages.Output],
        wanted: list[list[int]],
        outbox: Outbox,
    ) -> int:
        """Return how many frames the direct way gave before its end, or before a doubt."""
        sent = 0
        try:
            for batch in filter(None, batches):
                sent, plane = sent + len(batch), 0
                for output, frames in zip(outputs, wanted, strict=True):
                    first, stop = bisect_left(frames, batch[0][0]), bisect_right(frames, batch[-1][0])
                    pictures = list(map(dict(batch).__getitem__, frames[first:stop]))
                    self._scaler.send_all(pictures, (plane, first), output.picture, outbox)
                    plane += 2 if output.picture.nv12 else 1
        except IndexMismatch:
            pass
        return sent

    def _read_carefully(
        self,
        request: messages.ReadFrames,
        stream: IndexedStream,
        cursor: Cursor,
        frames: list[int],
        outbox: Outbox,
        *,
        is_corrected: bool,
    ) -> messages.FramesRead:
        """Send the `frames` that are still due. The reply lacks its times and its last rows."""
        items, missing, spoilt = _items_of(request.outputs), set(frames), list[int]()
        takes_nv12 = all(output.picture.nv12 for output in request.outputs)
        cursor.keeps_nv12 = takes_nv12 and not (is_corrected or request.check)
        watcher = (
            Watcher(stream.index.timestamps.tobytes(), stream.first.info.fps or 0) if request.watch else None
        )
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
            more = request.more_to_come
            for number, frame in stream.read(
                cursor, frames, salvage=request.salvage, stay_ready=more, draft=request.draft
            ):
                missing.remove(number)
                self._send(number, frame, request.outputs, items, outbox)
        asked = (0, -1) if request.check else (min(itertools.chain(*items)), frames[-1]) if frames else None
        if damaged := stream.damage.ranges(*asked) if asked else b"":
            stream.doubt()
        if cursor.kept:
            self.cache.note_kept_frames(cursor)
        decoders = cursor.decoders  # A measured stream was checked when its index was built, in software.
        return messages.FramesRead(
            b"",
            _with_frames(damaged, spoilt) if spoilt else damaged,
            stream.damage.cause,
            (decoders.strict() if request.check and stream.index.is_measured else decoders).fallback_reason,
            array("q", sorted(missing)).tobytes(),
            [],
            watcher.result() if watcher else None,
            stream.why_careful or cursor.mismatch or (stream.damage.cause if damaged else None),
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


def _leave_long_selections(length: int) -> None:
    """Working one out shows no progress, so it would pass for a stall that is the file's fault."""
    raise messages.Unmet("max_output", f"the parent chooses these {length} frames")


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
