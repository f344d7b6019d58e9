"""A place in a video: a demuxer and a decoder that can play the runs of a plan."""

import collections
import heapq
from bisect import bisect_right
from collections.abc import Callable, Iterator

import av

from . import integrity
from .bitstream import Syntax
from .checksum import checksum
from .decoder import Decoder, Output, Trouble
from .demuxer import Demuxer, Packet
from .description import HeadStart
from .fresh_codec import fresh_codec
from .index import NO_FRAME, FrameIndex
from .nvdec import HardwareDecoder
from .packets import BROKEN, DISPOSABLE, NEW_PARAMETERS, OPEN
from .plan import Run

Pictures = Iterator[tuple[int, av.VideoFrame]]

# Packets are read and checked many at a time: between two decodes, the code for that finds its caches cold.
_BATCH_PACKETS, _BATCH_BYTES = 64, 4 << 20


class Cursor:
    """`play` is the fast way through a run. The module `careful` has the slow ways."""

    def __init__(self, demuxer: Demuxer, index: FrameIndex, syntax: Syntax) -> None:
        self.index = index
        self.threads = 1  # For the next decoder that it opens.
        self.hardware: Callable[[Demuxer], HardwareDecoder] | None = None
        self.fallback_reason: str | None = None
        self._demuxer = demuxer
        self._syntax = syntax
        self._decoder: Decoder | None = None
        self._head_start: HeadStart | None = None
        self._has_new_parameters = False
        self._entry = self._first_frame = self._next_packet = 0
        self._last_frame = NO_FRAME
        self._queued: collections.deque[tuple[int, Packet | None]] = collections.deque()
        self._expected: list[int] = []  # A heap of the frames that the decoder still owes.
        self._ready: collections.deque[tuple[int, av.VideoFrame]] = collections.deque()
        self._resumes_from: int | None = None  # No frame from here on has been dropped or handed out.

    def take_over(self, head_start: HeadStart) -> None:
        """Go on from where reading the first picture left off, rather than decode it twice."""
        self._decoder, self._head_start = head_start.decoder, head_start
        self._has_new_parameters = bool(self.index.packets.flags[0] & NEW_PARAMETERS)

    def leave_hardware(self, reason: str) -> None:
        if self.hardware:
            self.hardware, self.fallback_reason = None, reason
            self._decoder = self._resumes_from = None

    def close(self) -> None:
        self._ready.clear()
        self._decoder = self._head_start = None
        self._demuxer.close()

    def can_resume(self, run: Run) -> bool:
        """Whether the run lies just ahead, so that playing it needs no seek."""
        is_ahead = self._resumes_from is not None and self._resumes_from <= run.frames[0]
        farthest = min(self._next_packet, self.index.next_restart(self._entry) - 1)
        return is_ahead and self._entry <= run.entry <= farthest

    def play(self, run: Run, *, stay_ready: bool) -> Pictures:
        """Yield the run's frames, decoding as little as possible. Raises Trouble at anything unexpected.

        To `stay_ready` for the frames that follow, it feeds a few more packets instead of draining.
        """
        index, wanted, last = self.index, set(run.frames), run.frames[-1]
        decoder = self._decoder if self.can_resume(run) else self._start(run, stay_ready)
        assert decoder is not None
        self._resumes_from = None
        # In a measured stream, a frame may need packets after its own.
        stop = index.next_restart(run.entry) if stay_ready or index.is_measured else run.last_packet + 1
        has_checksums = index.is_measured and len(index.entries) > 1
        for target in run.frames:
            while (frame := self._take_ready(target)) is None:
                if self._queued:
                    number, packet = self._queued.popleft()
                    self._collect(number, None if packet is None else decoder.decode(packet, number))
                elif self._next_packet < stop:
                    self._queue(
                        run.last_packet, lambda shows: shows in wanted or (stay_ready and shows > last)
                    )
                elif self._next_packet <= len(index.packets):
                    self._collect(None, decoder.drain())
                    self._next_packet = len(index.packets) + 1
                else:
                    raise Trouble
            frame = decoder.on_host(frame)
            if has_checksums and checksum(frame) != index.checksums[target]:
                raise Trouble
            yield target, frame
        if stay_ready:
            self._resumes_from = last + 1

    def _start(self, run: Run, stay_ready: bool) -> Decoder:
        head = self._head_start
        if head is None or run.entry or (head.is_drained and (stay_ready or run.last_packet)):
            return self.enter(run.entry, careful=self.index.is_measured and len(self.index.entries) == 1)
        self._demuxer.rewind()  # After a scan. A seek would flush the decoder.
        self._reset(0)
        for number, output in enumerate(head.outputs):
            packet, _ = self.fetch_checked()
            self._collect(number, None if packet is None else output)
        return head.decoder

    def _queue(self, last_packet: int, is_needed: Callable[[int], bool]) -> None:
        """Read at least one packet, and leave out those that nothing wanted depends on."""
        first, size, frame_of = self._next_packet, 0, self.index.frame_of
        for number in range(first, min(max(last_packet, first) + 1, first + _BATCH_PACKETS)):
            packet, flags = (self.fetch(), 0) if self.index.is_measured else self.fetch_checked()
            if not flags & DISPOSABLE or is_needed(frame_of[number]):
                self._queued.append((number, packet))
                size += self.index.packets.size[number]
                if size > _BATCH_BYTES:
                    return

    def _collect(self, fed: int | None, output: Output | None) -> None:
        """Take what feeding a packet, or draining, gave. There is no output for a bad packet."""
        # A measured stream's damage is known, and checksums guard the rest.
        is_checked = not self.index.is_measured
        if is_checked and (fed is None or not self.is_leading(fed)):
            if output is None or output.complaint:
                raise Trouble((output and output.complaint) or "")
            if fed is not None and (shows := self.index.frame_of[fed]) != NO_FRAME:
                heapq.heappush(self._expected, shows)
        for number, frame in self.numbered(output) if output and output.frames else ():
            if is_checked and (
                frame.is_corrupt or not self._expected or heapq.heappop(self._expected) != number
            ):
                raise Trouble
            self._ready.append((number, frame))

    def _take_ready(self, target: int) -> av.VideoFrame | None:
        while self._ready:
            number, frame = self._ready.popleft()
            if number == target:
                return frame
            if number > target:
                raise Trouble
        return None

    def enter(self, entry: int, *, careful: bool) -> Decoder:
        """Stand before an entry point, and return a decoder that holds nothing from elsewhere."""
        packets = self.index.packets
        if careful:
            self.leave_hardware("only the software decoder can vouch for a damaged or irregular stream")
        # A flush leaves a decoder its parameter sets and colour tags, and whatever a damaged packet did.
        is_tainted = self._has_new_parameters or self.index.restarts
        if self._decoder is None or careful or self._decoder.careful or is_tainted:
            self._decoder, self._has_new_parameters = None, False
            codec = None
            if self._demuxer.stream.codec_context.is_open:
                codec = fresh_codec(self._demuxer, is_measured=self.index.is_measured)
                if codec is None:
                    self._demuxer.reopen()
            if self.hardware:
                self._decoder = self.hardware(self._demuxer)
            else:
                self._decoder = Decoder(self._demuxer, threads=self.threads, careful=careful, codec=codec)
            if entry and self._syntax.has_stream_headers and (first := self._demuxer.fetch(packets, 0)):
                self._decoder.read_headers(first)
        else:
            self._decoder.flush()
        self._reset(entry)
        return self._decoder

    def _reset(self, entry: int) -> None:
        self._entry = self._next_packet = entry
        self._first_frame = self.index.first_frame_from(entry)
        self._last_frame, self._resumes_from, self._head_start = NO_FRAME, None, None
        self._queued.clear()
        self._expected.clear()
        self._ready.clear()

    def rewind(self) -> None:
        """Stand before the first packet, to read packets without decoding them."""
        self._reset(0)

    def fetch(self) -> "Packet | None":
        number = self._next_packet
        self._next_packet += 1
        if self.index.packets.flags[number] & NEW_PARAMETERS:
            self._has_new_parameters = True
        return self._demuxer.fetch(self.index.packets, number)

    def fetch_checked(self) -> "tuple[Packet | None, int]":
        """Return the next packet, or None if it is bad, and its flags.

        An index made from an MP4's tables has not seen most packets, so each is looked at here.
        """
        number, table = self._next_packet, self.index.packets
        packet = self.fetch()
        if packet is None or table.flags[number] & BROKEN:
            return None, table.flags[number]
        flags = integrity.judge(bytes(packet), number, table, self._syntax, self._demuxer)
        if flags & NEW_PARAMETERS:
            self._has_new_parameters = True
        return None if flags & BROKEN else packet, flags

    def is_leading(self, number: int) -> bool:
        """Whether this packet's frame needs packets from before the entry point, and so is bound to fail."""
        index = self.index
        if index.frame_of[number] != NO_FRAME:
            return index.frame_of[number] < self._first_frame
        # An edit list may jump to an open GOP, whose leading frames it then hides.
        entry = index.entries[bisect_right(index.entries, number) - 1]
        return (
            bool(index.packets.flags[entry] & OPEN) and index.packets.pts[number] < index.packets.pts[entry]
        )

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
