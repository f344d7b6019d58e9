"""One video stream: its index, its known damage, and how to get frames out of it."""

import contextlib
import dataclasses
import functools
import itertools
from array import array
from collections.abc import Iterable, Iterator, Sequence

import av

from ..bitstream import syntax_for
from ..containers.demuxer import Demuxer, DirectDemuxer
from ..containers.header import Doubt, Header
from ..ffmpeg.decoder import IndexMismatch
from ..ffmpeg.filters import Chain
from ..ffmpeg.input import Input
from ..index import build, saved
from ..index.checks import OrderCheck
from ..index.first_picture import FirstPicture, counted, first_frame, first_picture, from_header
from ..packets import IRREGULAR
from ..wire.info import VideoInfo
from ..wire.messages import Setup
from . import damage_search, direct, fetching, lanes
from .cursor import Cursor, Pictures
from .damage import Damage
from .decoders import Decoders
from .plan import Run, plan

# Each damaged spot costs a new plan, which must not be as long as the video.
_FRAMES_PER_PLAN = 1024
# Within a plan, frames come in any order. A caller that holds some until others come may hold them all.
_MOST_HELD_FRAMES, _MOST_HELD_BYTES, _HELD_SHARE, _HELD_BYTES_PER_PIXEL = 96, 256 << 20, 16, 4
_FRAMES_TO_TELL_FILM = 8
_MOST_KEPT_BYTES, _KEPT_BYTES_PER_PIXEL = 96 << 20, 3
_HAVE_DRAFTS = ("h264", "hevc")
_DECODER_BYTES, _REFERENCE_FRAMES = 1 << 20, 11
_FIXED_BYTES = 64 << 10  # The objects around an index, and the codec's parameters.


def describe_header(file: Input, number: int | None, setup: Setup) -> VideoInfo:
    """Return what the header claims about a stream, without indexing it."""
    with contextlib.closing(Demuxer(file, number, setup)) as demuxer:
        return first_picture(demuxer, syntax_for(demuxer.stream.codec_context)).info


def open_stream(
    file: Input, number: int | None, setup: Setup, saved_index: build.SavedIndex
) -> "tuple[IndexedStream, Demuxer | None]":
    """Index a stream, the direct way if that has no doubt. The caller must close any demuxer."""
    try:
        return IndexedStream(build.directly(file, number, setup, saved_index)), None
    except Doubt as doubt:
        reason = str(doubt)
    with contextlib.ExitStack() as cleanup:
        demuxer = cleanup.enter_context(contextlib.closing(Demuxer(file, number, setup)))
        stream = IndexedStream(*build.carefully(demuxer, saved_index), reason)
        cleanup.pop_all()
    return stream, demuxer


class IndexedStream:
    """What is worth remembering between requests. It holds no decoder and no container; a `Cursor` does."""

    def __init__(
        self, built: build.Built, first: FirstPicture | None = None, why_careful: str | None = None
    ) -> None:
        demuxer, syntax, index, self._identity, self._unchecked = built
        self.file, self.index, self.why_careful = demuxer.file, index, why_careful
        self.damage = Damage(index)
        self.has_interlaced_frames = False  # Whether a read has met any.
        self.is_worth_saving = self._identity is not None
        self._setup, self._syntax = demuxer.setup, syntax
        self._direct = demuxer if isinstance(demuxer, DirectDemuxer) else None
        self._first = first and first._replace(info=dataclasses.replace(first.info, **counted(index)))
        # What can be known without a picture.
        self.header: Header | VideoInfo = self._direct.header if self._direct else self.first.info
        self._order = (
            OrderCheck(index, demuxer.container, syntax) if OrderCheck.is_needed(index, syntax) else None
        )

    @property
    def is_described(self) -> bool:
        return self._first is not None

    @property
    def first(self) -> FirstPicture:
        """The picture that describes the stream. It is decoded here only if no read has supplied it."""
        if self._first is None:
            assert self._direct
            packet = self._direct.fetch(self.index.packets, 0)
            frame, decoder = first_frame(self._direct, self._syntax, packet)
            self._first = from_header(self._direct, self.index, frame, decoder.codec) if frame else None
        if self._first is None:
            with contextlib.closing(Demuxer(self.file, self.header.stream, self._setup)) as demuxer:
                first = first_picture(demuxer, self._syntax)
            self._first = first._replace(info=dataclasses.replace(first.info, **counted(self.index)))
            self.why_careful = "its first picture is unusual"
        return self._first

    def read_directly(
        self, cursor: Cursor, frames: Sequence[int], *, stay_ready: bool, draft: bool
    ) -> Iterator[direct.Batch] | None:
        """Return None where `read` does better: for a loop, in lanes, on a GPU, or with known damage."""
        if self.why_careful or self.damage.cause or cursor.decoders.need_traits or cursor.kept or not frames:
            return None
        if self._order:
            self._order.confirm(frames)
        runs = list(plan(self.index, frames))
        is_loop = cursor.keeps_place(runs[-1], stay_ready=stay_ready) or (
            runs[1:] and cursor.can_resume(runs[0])
        )
        if is_loop or (cursor.threads > 1 and self._lanes(runs, cursor) > 1):
            return None
        if draft or cursor.is_draft:
            cursor.set_draft(draft and self.header.codec in _HAVE_DRAFTS)
        return direct.play(cursor, runs)

    def described_by(self, cursor: Cursor, batches: Iterator[direct.Batch]) -> Iterator[direct.Batch]:
        """Begin a read. The first frame that it decodes stands for the video's first, if they are alike."""
        cursor.opening = []
        try:
            taken = [next(batches)]
        except IndexMismatch:
            return iter(())
        finally:
            opening, cursor.opening = cursor.opening, None
        if opening and self._direct and not cursor.feed.has_new_parameters:
            entry, frame, codec = opening[0]
            if not entry or self._starts_alike(entry):
                self._first = from_header(self._direct, self.index, frame, codec)
        return itertools.chain(taken, batches)

    def _starts_alike(self, entry: int) -> bool:
        table = self.index.packets
        with contextlib.suppress(LookupError):
            first, other = (
                self._syntax.settings_of(self.file.read_at(table.position[n], table.size[n]))
                for n in (0, entry)
            )
            return first is not None and first == other
        return False

    @property
    def size_in_bytes(self) -> int:
        return self.index.size_in_bytes + len(self.index) + _FIXED_BYTES

    def cursor_bytes(self, threads: int) -> int:
        """Guess the memory of a decoder with its reference frames, and of FFmpeg's own index."""
        frames_bytes = (_REFERENCE_FRAMES + threads) * 2 * self.header.width * self.header.height
        return threads * _DECODER_BYTES + frames_bytes + (0 if self._direct else 64 * len(self.index.packets))

    def save_index(self) -> bytes:
        return saved.save(self.index, self._identity or b"")

    @property
    def is_outdated(self) -> bool:
        """Whether it has unchecked keyframes that could now be looked at."""
        return bool(self._unchecked and self.file.has(self._unchecked.evidence()))

    def doubt(self) -> None:
        """Raise `Missing` for the bytes of any unchecked keyframes. With them, the index is built again."""
        if self._unchecked:
            self.file.require(self._unchecked.evidence())

    def require(self, cursor: Cursor, frames: Sequence[int], *, stay_ready: bool) -> None:
        """Raise `Missing` now rather than in the middle of `read`. The cursor stays where it is."""
        if self.file.present is not None:
            first = next(plan(self.index, frames[:1]), None)
            reads_on = first is not None and cursor.can_resume(first)
            fetching.require_frames(
                self.index, frames, self.file, self._unchecked, stay_ready=stay_ready, reads_on=reads_on
            )

    def cursor(self, decoders: Decoders, demuxer: Demuxer | None = None) -> Cursor:
        packets = self._direct or demuxer or Demuxer(self.file, self.header.stream, self._setup)
        traits = self.first.traits if decoders.need_traits else None
        pixels = self.header.width * self.header.height
        cursor = Cursor(packets, self.index, self._syntax, traits, decoders, pixels)
        room = min((self._setup.memory or 1 << 62) // _HELD_SHARE, _MOST_KEPT_BYTES)
        cursor.room_to_keep = room // (_KEPT_BYTES_PER_PIXEL * pixels or 1)
        return cursor

    def read(
        self,
        cursor: Cursor,
        frames: Sequence[int],
        *,
        salvage: bool,
        stay_ready: bool,
        draft: bool = False,
        is_held: bool = False,
        in_order: bool = False,
    ) -> Pictures:
        """Yield those of the rising `frames` that are intact, and with `salvage` what there is of the others.

        A frame may turn out to be damaged after it was yielded, so ask `damage` at the end. If a frame
        `is_held` until its neighbours come, intact frames are yielded less far out of order.
        """
        sent: set[int] = set()
        # The frames of a measured stream must match their checksums.
        cursor.set_draft(
            draft
            and self.header.codec in _HAVE_DRAFTS
            and cursor.decoders.have_drafts
            and not self.index.is_measured
        )
        for picture in cursor.take_kept(frames) if cursor.kept and frames else ():
            if picture[0] not in self.damage:
                sent.add(picture[0])
                yield self._rightly_marked(picture)
        per_plan = self._most_held_frames() if is_held else _FRAMES_PER_PLAN
        for start in range(0, len(frames), per_plan):
            some, more = frames[start : start + per_plan], stay_ready or start + per_plan < len(frames)
            if self._order:
                self._order.confirm(some)
            if (cursor.threads > 1 or not cursor.decoders.have_frame_threads) and not (
                self.index.is_measured or in_order
            ):
                yield from map(self._rightly_marked, self._read_in_lanes(some, cursor, sent, stay_ready))
            yield from map(self._rightly_marked, self._read_intact(cursor, some, sent, more))
        if salvage:
            for run in plan(self.index, [frame for frame in frames if frame not in sent]):
                yield from damage_search.salvage(cursor, run)

    def _rightly_marked(self, picture: tuple[int, av.VideoFrame]) -> tuple[int, av.VideoFrame]:
        """After a seek, FFmpeg takes film with pulldown for interlaced, which would change its colours."""
        number, frame = picture
        is_in_doubt = (
            frame.interlaced_frame and self._syntax.inherits_interlacing and frame.format.name != "cuda"
        )
        if not (is_in_doubt and self.index.entry_for(number) and self._is_film):
            return picture
        chain = Chain(frame, ["setfield=prog"])
        chain.push(frame)
        return number, chain.pull()

    @functools.cached_property
    def _is_film(self) -> bool:
        """Whether a full decode soon stops marking frames. Without field pictures, it never starts again."""
        if self.index.packets.has(IRREGULAR):
            return False
        with (
            contextlib.closing(self.cursor(Decoders(self._setup))) as cursor,
            contextlib.suppress(IndexMismatch),
        ):
            for run in plan(self.index, range(min(len(self.index), _FRAMES_TO_TELL_FILM))):
                if not all(frame.interlaced_frame for _, frame in cursor.play(run, stay_ready=False)):
                    return True
        return False

    def _most_held_frames(self) -> int:
        room = min((self._setup.memory or 1 << 62) // _HELD_SHARE, _MOST_HELD_BYTES)
        fitting = room // (_HELD_BYTES_PER_PIXEL * self.first.info.width * self.first.info.height)
        return min(max(fitting, 1), _MOST_HELD_FRAMES)

    def _lanes(self, runs: list[Run], like: Cursor) -> int:
        """Return how many of these runs to play side by side."""
        most = like.decoders.most_lanes(self.index, runs, like.traits, like.threads)
        return lanes.count_for(runs, most, self.header.width * self.header.height, self._setup.memory)

    def _read_in_lanes(
        self, frames: Sequence[int], like: Cursor, sent: set[int], stay_ready: bool
    ) -> Pictures:
        # Without frame threads, each GOP is a run, unless a loop has to keep its place.
        has_long_runs = like.decoders.have_frame_threads or stay_ready
        intact = [frame for frame in frames if frame not in self.damage and frame not in sent]
        runs = list(plan(self.index, intact, self.damage.barriers if has_long_runs else self.index.entries))
        count = self._lanes(runs, like) if runs else 0

        def new_cursor() -> Cursor:
            cursor = self.cursor(like.decoders)
            cursor.threads = max(like.threads // count, 1)
            cursor.is_draft, cursor.keeps_nv12 = like.is_draft, like.keeps_nv12
            return cursor

        for number, frame in lanes.play(runs, count, new_cursor) if count > 1 else ():
            sent.add(number)
            yield number, frame

    def _read_intact(
        self, cursor: Cursor, frames: Sequence[int], sent: set[int], stay_ready: bool
    ) -> Pictures:
        while remaining := [frame for frame in frames if frame not in sent and frame not in self.damage]:
            for run in plan(cursor.index, remaining, self.damage.barriers):
                reads_on = stay_ready and (run.frames[-1] == remaining[-1] or cursor.can_resume(run))
                try:
                    for number, frame in cursor.play(run, stay_ready=reads_on):
                        sent.add(number)
                        yield number, frame
                except IndexMismatch as mismatch:
                    reason = str(mismatch) or "frames not as expected"
                    break
            else:
                break
            if self._order and self._order.mend_around(range(run.entry, run.last_packet + 1)):
                continue
            if cursor.change_decoders(f"{self.header.codec}: {reason}"):
                continue
            cursor.mismatch = reason
            unsent = [frame for frame in run.frames if frame not in sent]
            yield from self._look_again(cursor, unsent, sent)

    def check(self, cursor: Cursor, wanted: Iterable[int], *, decode: bool, in_order: bool) -> Pictures:
        """Record all the damage that the packets show, or that decoding does, and yield what is decoded.

        With `decode`, that includes the `wanted` frames that are intact.
        """
        if not decode and not self.index.is_measured:
            damage_search.inspect(cursor, self.damage)
        elif decode:
            frames: Sequence[int] = range(len(self.index))
            if self.index.is_measured:  # Measuring was a full decode.
                intact = [frame for frame in self.index.keyframes() if frame not in self.damage]
                frames = sorted({*intact[:1], *wanted})
            yield from self.read(cursor, frames, salvage=False, stay_ready=False, in_order=in_order)

    def _look_again(self, cursor: Cursor, frames: list[int], sent: set[int]) -> Pictures:
        """After a mismatch, make progress: yield a frame, mark one as damaged, or change the next plan."""
        index = cursor.index
        if not index.is_measured:
            run = next(plan(index, frames, self.damage.barriers))
            for number, frame in damage_search.examine(cursor, run, self.damage):
                sent.add(number)
                yield number, frame
        elif len(index.entries) > 1:
            # A keyframe did not reproduce the measured frames, so from now on only the start is trusted.
            only_start = array("I", [0])
            cursor.index = dataclasses.replace(index, entries=only_start, first_frames=only_start)
            return
        if not any(frame in sent or frame in self.damage for frame in frames):
            self.damage.add_frame(frames[0], "it could not be decoded")
