"""What the worker does for each kind of request."""

import contextlib
import itertools
import operator
import time
from array import array
from collections.abc import Callable, Iterable

import av

from . import audio
from .cache import Cache
from .containers.opening import list_streams
from .decode.cursor import Pictures
from .decode.neighbours import NeighbourRead
from .decode.stream import IndexedStream, describe_header
from .ffmpeg import log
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
_UNLIKE_ITS_TABLES = "has another number of frames than its tables list; download it, and read the copy"


class Handlers:
    def __init__(self, setup: Setup, tick: Callable[[], None]) -> None:
        log.start_collecting()
        self.cache = Cache(setup)
        self._setup = setup
        self._tick = tick
        self._scaler = Scaler()
        self._first_read: tuple[messages.ReadFrames, bool] | None = None
        self._begun: tuple[messages.ReadFrames, Pictures] | None = None  # It has decoded its first frame.

    def take_first_read(self) -> tuple[messages.ReadFrames, bool]:
        """Return the read that a description goes on to, and whether the parent should hear first."""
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
            with contextlib.suppress(messages.Unmet):  # The parent will meet the same, and raise its error.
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
        """Make the request that the parent would. Its first frame describes a stream that is new."""
        timeline = Listed(stream.index, listed)
        chosen = [choose(selection, timeline) for selection, _ in read.views]
        is_plain = not self.cache.decoders.need_traits and not any(
            Geometry._make(shape).correct for _, shape in read.views
        )
        pictures = None
        if is_plain and not stream.is_described and 0 < sum(map(len, chosen)) <= MOST_FRAMES_NOTED:
            outbox.note_frames(frames := sorted(set().union(*chosen)))
            frames, cursor = [timeline.first + frame for frame in frames], self.cache.cursor(video, stream)
            if video.threads == 1 or stream.lanes_for(frames, cursor)[1] < 2:
                stream.require(cursor, frames, stay_ready=False)
                pictures = stream.read(
                    cursor, frames, salvage=read.salvage, stay_ready=False, draft=read.draft
                )
                pictures = stream.described_by(cursor, pictures)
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
        # With a core to spare the parent can get ready meanwhile, and a costly index must outlive a crash.
        self._first_read = request, video.threads > 1 or has_news or not pictures
        self._begun = (request, pictures) if pictures else None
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
        items = _items_of(request.outputs)
        frames, more = sorted(set().union(*items)), request.more_to_come
        missing, outbox.is_eager = set(frames), request.video.threads > 1
        cursor, begun, self._begun = self.cache.cursor(request.video, stream), self._begun, None
        pictures = begun[1] if begun and begun[0] is request else None
        if not pictures:
            cursor.mismatch = None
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
            manner = {"salvage": request.salvage, "stay_ready": more, "draft": request.draft}
            for number, frame in pictures or stream.read(cursor, frames, **manner):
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
        decoders = cursor.decoders  # A measured stream was checked when its index was built, in software.
        return messages.FramesRead(
            array("d", map(stream.index.timestamps.__getitem__, itertools.chain(*items))).tobytes(),
            _with_frames(damaged, spoilt) if spoilt else damaged,
            stream.damage.cause,
            (decoders.strict() if request.check and stream.index.is_measured else decoders).fallback_reason,
            array("q", sorted(missing)).tobytes(),
            outbox.take_unsent(),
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
