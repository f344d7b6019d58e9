"""Plays the samples to FFmpeg's detector of silence, instead of sending them."""

from array import array
from fractions import Fraction

import av
import av.filter

from ..output.outbox import Item

_SHORTEST_SILENCE_SECONDS = 0.25
_PART_SECONDS = 0.2  # Shorter than a silence, since a frame can carry the notes of only one.


class Listener:
    def __init__(self, layout: av.AudioLayout, rate: int) -> None:
        self._layout, self._rate = layout, rate
        self._graph = graph = av.filter.Graph()
        graph.threads = 1
        graph.link_nodes(
            graph.add_abuffer(format="flt", layout=layout, sample_rate=rate, time_base=Fraction(1, rate)),
            graph.add("silencedetect", duration=str(_SHORTEST_SILENCE_SECONDS)),
            graph.add("abuffersink"),
        )
        self._samples = 0
        self._turns = [0.0]  # When a sound starts and ends, in turn. All is sound until a silence is noted.

    def sounds(self, offset: float) -> bytes:
        self._turn(self._samples / self._rate, to_sound=False)
        return array("d", (offset + time for time in self._turns)).tobytes()

    def put(self, item: Item, first: int, count: int, row_bytes: int, data: memoryview, stride: int) -> None:
        """As `Outbox.put`. A gap has no sound."""
        if first > self._samples and len(self._turns) % 2:
            self._turn(self._samples / self._rate, to_sound=False)
            self._turn(first / self._rate, to_sound=True)
        self._samples = max(self._samples, first)
        step = max(int(_PART_SECONDS * self._rate), 1)
        for start in range(0, count, step):
            frame = av.AudioFrame("flt", self._layout, min(step, count - start))
            frame.planes[0].update(bytes(data[start * row_bytes : (start + frame.samples) * row_bytes]))
            frame.sample_rate, frame.pts = self._rate, self._samples
            self._samples += frame.samples
            self._graph.push(frame)
            notes = self._graph.pull().metadata
            if since := notes.get("lavfi.silence_start"):
                self._turn(float(since), to_sound=False)
            if until := notes.get("lavfi.silence_end"):
                self._turn(float(until), to_sound=True)

    def _turn(self, time: float, *, to_sound: bool) -> None:
        if len(self._turns) % 2 != to_sound:
            self._turns.append(max(time, self._turns[-1]))
