"""A place in a video: a demuxer and a decoder that can play the runs of a plan."""

import collections
import heapq
from collections.abc import Callable, Iterator

import av

from . import integrity
from .bitstream import Syntax
from .checksum import checksum
from .damage import CORRUPT, Damage
from .decoder import Decoder, Output, Trouble
from .demuxer import Demuxer, Packet
from .index import NO_FRAME, FrameIndex
from .nvdec import HardwareDecoder
from .packets import BROKEN, DISPOSABLE, HAS_PARAMETERS, NEW_PARAMETERS
from .plan import Run

Frames = Iterator[tuple[int, av.VideoFrame]]


class Cursor:
    """`play` is the fast way through a run, `examine` finds damage, and `salvage` ignores it."""

    def __init__(
        self,
        demuxer: Demuxer,
        decoder: Decoder | None,
        index: FrameIndex,
        syntax: Syntax,
        hardware: Callable[[Demuxer], HardwareDecoder] | None,
    ) -> None:
        """A decoder that is passed in has seen the first packet and nothing else."""
        self.hardware = hardware
        self.fallback_reason: str | None = None
        self._demuxer = demuxer
        self._decoder = decoder
        self.index = index
        self._syntax = syntax
        self._has_new_parameters = False
        self._entry = 0
        self._next_packet = 0
        self._last_frame = NO_FRAME
        self._expected: list[int] = []  # A heap of the frames that the decoder still owes.
        self._ready: collections.deque[tuple[int, av.VideoFrame]] = collections.deque()
        self._resumes_from: int | None = None  # No frame from here on has been dropped or handed out.

    def close(self) -> None:
        self._ready.clear()
        self._decoder = None
        self._demuxer.close()

    def leave_hardware(self, reason: str) -> None:
        if self.hardware:
            self.hardware, self.fallback_reason = None, reason
            self._decoder = self._resumes_from = None

    def can_resume(self, run: Run) -> bool:
        """Whether the run lies just ahead, so that playing it needs no seek."""
        is_ahead = self._resumes_from is not None and self._resumes_from <= run.frames[0]
        return is_ahead and self._entry <= run.entry <= self._next_packet

    def play(self, run: Run, *, stay_ready: bool) -> Frames:
        """Yield the run's frames, decoding as little as possible. Raises Trouble at anything unexpected.

        To `stay_ready` for the frames that follow, it feeds a few more packets instead of draining.
        """
        index = self.index
        if not self.can_resume(run):
            self._enter(run.entry, careful=index.is_measured and len(index.entries) == 1)
        self._resumes_from = None
        wanted, last = set(run.frames), run.frames[-1]
        # In a measured stream, a frame may need packets after its own.
        stop = len(index.packets) if stay_ready or index.is_measured else run.last_packet + 1
        for target in run.frames:
            while (frame := self._take_ready(target)) is None:
                if self._next_packet < stop:
                    shows = index.frame_of[self._next_packet]
                    self._feed(is_needed=shows in wanted or (stay_ready and shows > last))
                elif self._next_packet <= len(index.packets):
                    self._collect(self._live_decoder.drain())
                    self._next_packet = len(index.packets) + 1
                else:
                    raise Trouble
            frame = self._live_decoder.on_host(frame)
            if index.is_measured and len(index.entries) > 1 and checksum(frame) != index.checksums[target]:
                raise Trouble
            yield target, frame
        if stay_ready:
            self._resumes_from = last + 1

    def _take_ready(self, target: int) -> av.VideoFrame | None:
        while self._ready:
            number, frame = self._ready.popleft()
            if number == target:
                return frame
            if number > target:
                raise Trouble
        return None

    def _feed(self, *, is_needed: bool) -> None:
        index, number = self.index, self._next_packet
        if index.is_measured:  # Its damage is known, and checksums guard the rest.
            if (packet := self._fetch()) is not None:
                self._collect(self._live_decoder.decode(packet, number))
            return
        packet, flags = self._fetch_checked()
        if (flags & DISPOSABLE and not is_needed) or (packet is None and self._is_leading(number)):
            return
        if packet is None:
            raise Trouble
        output = self._live_decoder.decode(packet, number)
        if self._is_leading(number):
            output = output._replace(complaint=None)
        elif index.frame_of[number] != NO_FRAME:
            heapq.heappush(self._expected, index.frame_of[number])
        self._collect(output)

    def _collect(self, output: Output) -> None:
        is_checked = not self.index.is_measured
        if is_checked and output.complaint:
            raise Trouble(f"{self._live_decoder.codec.name}: {output.complaint}")
        for number, frame in self._numbered(output):
            if is_checked and (
                frame.is_corrupt or not self._expected or heapq.heappop(self._expected) != number
            ):
                raise Trouble
            self._ready.append((number, frame))

    def examine(self, run: Run, damage: Damage) -> Frames:
        """Play a run on one thread with nothing skipped, recording damage. Stops at a bad reference."""
        index, wanted = self.index, set(run.frames)
        self._enter(run.entry, careful=True)
        owed: dict[int, bool] = {}  # Whether each fed frame that has not come out yet is disposable.

        def judge(output: Output) -> Frames:
            for number, frame in self._numbered(output):
                disposable = owed.pop(number, False)
                if frame.is_corrupt:
                    damage.add(index.packet_of[number], "the decoder found errors", disposable=disposable)
                for overtaken in [other for other in owed if other < number]:
                    damage.add(index.packet_of[overtaken], "a frame is missing", disposable=owed[overtaken])
                if number in wanted and number not in damage:
                    yield number, frame

        for number in range(run.entry, run.last_packet + 1):
            packet, flags = self._fetch_checked()
            disposable = bool(flags & DISPOSABLE)
            output = Output([], CORRUPT) if packet is None else self._live_decoder.decode(packet, number)
            if not self._is_leading(number):
                if output.complaint:
                    damage.add(number, output.complaint, disposable=disposable)
                elif index.frame_of[number] != NO_FRAME:
                    owed[index.frame_of[number]] = disposable
            yield from judge(output)
            if output.complaint and not disposable and not self._is_leading(number):
                break
        yield from judge(self._live_decoder.drain())
        for missing, disposable in owed.items():
            damage.add(index.packet_of[missing], "a frame is missing", disposable=disposable)

    def inspect(self, damage: Damage) -> None:
        """Record the damage that can be seen without decoding."""
        self._next_packet, self._resumes_from = 0, None
        for number in range(len(self.index.packets)):
            packet, flags = self._fetch_checked()
            if packet is None:
                damage.add(number, CORRUPT, disposable=bool(flags & DISPOSABLE))

    def salvage(self, run: Run) -> Frames:
        """Yield whatever picture the decoder makes for the run's frames."""
        wanted = set(run.frames)
        self._enter(run.entry, careful=True)
        for number in range(run.entry, run.last_packet + 2):
            if number > run.last_packet:
                output = self._live_decoder.drain()
            elif (packet := self._fetch()) is not None:
                output = self._live_decoder.decode(packet, number)
            else:
                continue
            for shown, frame in self._numbered(output):
                if shown in wanted:
                    wanted.remove(shown)
                    yield shown, frame

    def _enter(self, entry: int, *, careful: bool) -> None:
        packets = self.index.packets
        if careful:
            self.leave_hardware("only the software decoder can vouch for a damaged or irregular stream")
        # A flush does not make a decoder forget parameter sets, nor whatever a damaged packet left behind.
        is_tainted = self._has_new_parameters and not packets.flags[entry] & HAS_PARAMETERS
        if self._decoder is None or careful or self._decoder.careful or is_tainted:
            if self._demuxer.stream.codec_context.is_open:
                self._decoder = None
                self._demuxer.reopen()
            self._decoder = (
                self.hardware(self._demuxer) if self.hardware else Decoder(self._demuxer, careful=careful)
            )
            self._has_new_parameters = False
            if entry and self._syntax.has_stream_headers and (first := self._demuxer.fetch(packets, 0)):
                self._decoder.read_headers(first)
        else:
            self._decoder.flush()
        self._entry = self._next_packet = entry
        self._last_frame, self._resumes_from = NO_FRAME, None
        self._expected.clear()
        self._ready.clear()

    @property
    def _live_decoder(self) -> Decoder:
        assert self._decoder is not None
        return self._decoder

    def _fetch(self) -> "Packet | None":
        number = self._next_packet
        self._next_packet += 1
        self._has_new_parameters |= bool(self.index.packets.flags[number] & NEW_PARAMETERS)
        return self._demuxer.fetch(self.index.packets, number)

    def _fetch_checked(self) -> "tuple[Packet | None, int]":
        """Return the next packet, or None if it is bad, and its flags.

        An index made from an MP4's tables has not seen most packets, so each is looked at here.
        """
        number, table = self._next_packet, self.index.packets
        packet = self._fetch()
        if packet is None or table.flags[number] & BROKEN:
            return None, table.flags[number]
        data = bytes(packet)
        flags = self._syntax.classify(data, False)
        self._has_new_parameters |= bool(flags & NEW_PARAMETERS)
        is_sound = not flags & BROKEN and integrity.is_intact(
            data, number, table, self._syntax, self._demuxer
        )
        return packet if is_sound else None, flags

    def _is_leading(self, number: int) -> bool:
        """Whether this packet's frame needs packets from before the entry point, and so is bound to fail."""
        return NO_FRAME < self.index.frame_of[number] < self.index.first_frame_from(self._entry)

    def _numbered(self, output: Output) -> Frames:
        index = self.index
        for packet, frame in output.frames:
            if not 0 <= packet < len(index.packets):
                continue
            following = self._last_frame + 1  # One packet may show several frames.
            is_following = following < len(index) and index.packet_of[following] == packet
            number = following if is_following else index.frame_of[packet]
            if number >= index.first_frame_from(self._entry):
                self._last_frame = number
                yield number, frame
