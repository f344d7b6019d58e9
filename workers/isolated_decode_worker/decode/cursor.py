"""A place in a video: a demuxer and a decoder that can play the runs of a plan."""

import collections
import heapq
import itertools
from collections.abc import Iterator, Sequence

import av

from ..bitstream import Syntax
from ..containers.demuxer import AnyDemuxer
from ..ffmpeg.checksum import checksum
from ..ffmpeg.decoder import Decoder, IndexMismatch, Output, Packet
from ..gpu.nvdec import Traits
from ..index.frame_index import NO_FRAME, FrameIndex
from ..packets import DEEPEST_REORDERING, LEADING
from .decoders import Decoders, Kind
from .feed import Feed
from .plan import Run

Pictures = Iterator[tuple[int, av.VideoFrame]]
_SHORT_RUN, _STEP_BACK = 4, 16
_LEAST_PIXELS_FOR_THREADS = 1 << 21  # In a short run with fewer, handing over to threads costs 10 to 25%.


class Cursor:
    """`play` is the careful way's loop. `direct.play` and `damage_search` borrow the cursor's decoder."""

    def __init__(
        self,
        demuxer: AnyDemuxer,
        index: FrameIndex,
        syntax: Syntax,
        traits: Traits | None,
        decoders: Decoders,
        pixels: int,
    ) -> None:
        self.index = index
        self.threads = 1  # For the next decoder that is opened.
        self._pixels = pixels  # Of a frame.
        self.is_draft = False
        self.decoders = decoders
        self.keeps_nv12 = False  # Whether a GPU's frames may stay in its own layout.
        self.mismatch: str | None = None  # Why it last had to look at a run again.
        self.feed = Feed(demuxer, index, syntax)
        self.demuxer = demuxer
        self.syntax = syntax
        self.traits = traits and traits._replace(has_plain_header=syntax.has_plain_header)
        self._decoder: Decoder | None = None
        # Once this is a list, it gets the direct way's next frame, with its entry point and its codec.
        self.opening: list[tuple[int, av.VideoFrame, av.VideoCodecContext]] | None = None
        self._order = index.packet_of  # The order by which the decoder's frames were numbered.
        self._entry = self._first_frame = 0
        self._last_frame = self._last_wanted = NO_FRAME
        self._queued: collections.deque[tuple[int, Packet | None]] = collections.deque()
        self._expected: list[int] = []  # A heap of the frames that the decoder still owes.
        self._ready: collections.deque[tuple[int, av.VideoFrame]] = collections.deque()
        self._resumes_from: int | None = None  # No frame from here on has been dropped or handed out.
        self._has_played = False  # Its latest run came to its end, so nothing went wrong in its decoder.
        self._is_regular = not (index.is_measured or index.restarts)
        self.kept: dict[int, av.VideoFrame] = {}  # Checked frames that a backward loop will ask for.
        self.room_to_keep, self._keeps = 0, range(0)

    @property
    def _may_keep(self) -> bool:
        return self.room_to_keep > 0 and self._is_regular and self.decoders.are_cheap

    def take_kept(self, frames: Sequence[int]) -> list[tuple[int, av.VideoFrame]]:
        found = [(frame, self.kept.pop(frame)) for frame in frames if frame in self.kept]
        self._last_wanted = found[-1][0] if len(found) == len(frames) else self._last_wanted
        return found

    def close(self) -> None:
        self._ready.clear()
        self.kept.clear()
        is_sound = self._has_played and not self.feed.has_new_parameters
        if self._decoder and is_sound and self._is_regular:
            self.decoders.give_back(self._decoder)
        self._decoder = None
        self.demuxer.close()

    def set_draft(self, is_draft: bool) -> None:
        """Exact and inexact pictures must not refer to one another, so a change costs a new decoder."""
        if is_draft != self.is_draft:
            self.is_draft, self._decoder, self._resumes_from = is_draft, None, None
            self.kept.clear()

    def change_decoders(self, problem: str) -> bool:
        """After a mismatch, turn to other decoders if these could be its cause."""
        if others := self.decoders.instead_of(self._decoder, problem):
            self.decoders, self._decoder = others, None
        return others is not None

    def can_resume(self, run: Run) -> bool:
        """Whether the run lies just ahead, so that playing it needs no seek."""
        is_ahead = self._resumes_from is not None and self._resumes_from <= run.frames[0]
        farthest = min(self.feed.position, self.index.next_restart(self._entry) - 1)
        return is_ahead and self._entry <= run.entry <= farthest and self._order is self.index.packet_of

    def keeps_place(self, run: Run, *, stay_ready: bool) -> bool:
        """Whether playing this run goes on from the last one, or leaves the decoder ready to go on.

        After a jump, the next read is likely to jump too. Then the packets that push the frames out of the
        decoder are wasted, and a wrong guess only repeats a short run.
        """
        if self._resumes_from is not None and self.can_resume(run):
            return True
        is_near = 0 < abs(run.frames[0] - self._last_wanted) <= _SHORT_RUN
        return stay_ready and (run.last_packet - run.entry >= _SHORT_RUN or is_near)

    def start(self, run: Run) -> tuple[Decoder, int]:
        """For the direct way, return a decoder for this run and the first frame that it can give."""
        self._last_wanted = run.frames[-1]
        return self.enter(run.entry, strict=False, is_brief=self._is_brief(run)), self._first_frame

    def _is_brief(self, run: Run) -> bool:
        return run.length <= _SHORT_RUN and run.length * self._pixels < _LEAST_PIXELS_FOR_THREADS

    def play(self, run: Run, *, stay_ready: bool) -> Pictures:
        """Yield the run's frames, decoding as little as possible. Raises IndexMismatch at any surprise.

        To `stay_ready` for the frames that follow, it feeds a few more packets instead of draining.
        """
        index, feed, wanted, last = self.index, self.feed, set(run.frames), run.frames[-1]
        resumes = self.can_resume(run)
        goes_back = stay_ready and -_STEP_BACK <= last - self._last_wanted < 0 and self._may_keep
        stay_ready = stay_ready and not goes_back and self.keeps_place(run, stay_ready=True)
        # A loop that runs backwards would decode a GOP again for each frame.
        self._keeps = range(0)
        if goes_back:
            self._keeps = range(max(last - self.room_to_keep, 0), last)
            # The frames just before the last may be decoded after it.
            packets = map(index.packet_of.__getitem__, self._keeps[-DEEPEST_REORDERING:])
            run = Run(run.entry, max([run.last_packet, *packets]), run.frames)
        self.kept.clear()
        self._last_wanted, self._has_played = last, False
        is_strict = index.is_measured and len(index.entries) == 1
        is_brief = not stay_ready and self._is_brief(run)
        decoder = self._decoder if resumes else self.enter(run.entry, strict=is_strict, is_brief=is_brief)
        assert decoder is not None
        self._resumes_from = None
        # In a measured stream, a frame may need packets after its own.
        stop = index.next_restart(run.entry) if stay_ready or index.is_measured else run.last_packet + 1
        has_checksums = index.is_measured and len(index.entries) > 1

        def is_wanted(frame: int) -> bool:
            return frame in wanted or frame in self._keeps or (stay_ready and frame > last)

        for target in run.frames:
            while (frame := self._take_ready(target)) is None:
                if self._queued:
                    self._decode_some(decoder)
                elif feed.position < stop:
                    self._queued.extend(feed.take_needed(run.last_packet, is_wanted))
                elif feed.position <= len(index.packets):
                    self._collect(decoder.drain())
                    feed.position = len(index.packets) + 1
                else:
                    raise IndexMismatch
            frame = decoder.on_host(frame, keeps_nv12=self.keeps_nv12 and not has_checksums)
            if has_checksums and checksum(frame) != index.checksums[target]:
                raise IndexMismatch
            yield target, frame
        self._has_played = True
        if stay_ready:
            self._resumes_from = last + 1

    def _decode_some(self, decoder: Decoder) -> None:
        """Feed the next packet, and with it more where none of them may fail."""
        queued, frame_of = self._queued, self.index.frame_of
        room = 1 if self.index.is_measured else decoder.batch_length
        numbers, packets = [], []
        for number, packet in itertools.islice(queued, room):
            if packet is None or frame_of[number] < self._first_frame:
                break
            numbers.append(number)
            packets.append(packet)
        if numbers:
            for _ in numbers:
                queued.popleft()
            self._collect(decoder.decode_all(packets, numbers), numbers)
        else:
            number, packet = queued.popleft()
            self._collect(None if packet is None else decoder.decode(packet, number), [number])

    def _collect(self, output: Output | None, fed: Sequence[int] = ()) -> None:
        """Take what feeding packets, or draining, gave. There is no output for a bad packet."""
        # A measured stream's damage is known, and checksums guard the rest.
        is_checked, expected = not self.index.is_measured, self._expected
        if is_checked and fed and self.is_leading(fed[0]):
            # On several threads a complaint comes late, and may be about an earlier packet.
            if output and output.complaint and self._decoder and self._decoder.is_threaded:
                raise IndexMismatch
        elif is_checked:
            if output is None or output.complaint:
                raise IndexMismatch((output and output.complaint) or "")
            for shows in map(self.index.frame_of.__getitem__, fed):
                if shows != NO_FRAME:
                    heapq.heappush(expected, shows)
        for number, frame in self.numbered(output) if output and output.frames else ():
            if is_checked and (frame.is_corrupt or not expected or heapq.heappop(expected) != number):
                raise IndexMismatch
            self._ready.append((number, frame))

    def _take_ready(self, target: int) -> av.VideoFrame | None:
        while self._ready:
            number, frame = self._ready.popleft()
            if number == target:
                return frame
            if number > target:
                raise IndexMismatch
            if number in self._keeps:
                self.kept[number] = frame
        return None

    def enter(self, entry: int, *, strict: bool, is_brief: bool = False) -> Decoder:
        """Stand before an entry point, and return a decoder that holds nothing from elsewhere."""
        if strict:
            self.decoders = self.decoders.strict()
        # A flush leaves a decoder its parameter sets and colour tags, and whatever a damaged packet did.
        is_tainted = self.feed.has_new_parameters or self.index.restarts
        threads = 1 if is_brief or not self.decoders.have_frame_threads else self.threads
        is_fit = self._decoder and not self._decoder.is_strict and self._decoder.is_threaded == (threads > 1)
        if self._decoder and is_fit and not (strict or is_tainted):
            self._decoder.flush()
        else:
            self._decoder = None  # Its memory goes before the next one's comes.
            codec = self.demuxer.unused_codec(may_change=self.index.is_measured)
            self._decoder = self.decoders.take(
                Kind(codec, self.demuxer.file, self.index, self.traits, threads, strict, self.is_draft)
            )
            needs_headers = entry and self.syntax.has_stream_headers
            if needs_headers and (first := self.demuxer.fetch(self.index.packets, 0)):
                self._decoder.read_headers(first)
        self.feed.has_new_parameters = False
        self._reset(entry)
        return self._decoder

    def _reset(self, entry: int) -> None:
        self._entry = self.feed.position = entry
        self._order = self.index.packet_of
        self._first_frame = self.index.first_frame_from(entry)
        self._last_frame, self._resumes_from = NO_FRAME, None
        self._queued.clear()
        self._expected.clear()
        self._ready.clear()

    def rewind(self) -> None:
        """Stand before the first packet, to read packets without decoding them."""
        self._reset(0)

    def is_leading(self, number: int) -> bool:
        """Whether this packet's frame needs packets from before the entry point, and so is bound to fail."""
        index = self.index
        if index.frame_of[number] != NO_FRAME:
            return index.frame_of[number] < self._first_frame
        return bool(index.packets.flags[number] & LEADING)

    def numbered(self, output: Output) -> Pictures:
        """Give frames their numbers, leaving out those that are hidden or leading."""
        packet_of, frame_of = self.index.packet_of, self.index.frame_of
        for packet, frame in output.frames:
            following = self._last_frame + 1  # One packet may show several frames.
            if following < len(packet_of) and packet_of[following] == packet:
                number = following
            else:
                number = frame_of[packet] if 0 <= packet < len(frame_of) else NO_FRAME
            if number >= self._first_frame:
                self._last_frame = number
                yield number, frame
