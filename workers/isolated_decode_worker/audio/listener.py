"""Plays the samples to FFmpeg's detector of silence, instead of sending them."""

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
        self._samples, self._silent_seconds = 0, 0.0
        self._silent_since: float | None = None

    @property
    def seconds_of_sound(self) -> float:
        end = self._samples / self._rate if self._silent_since is None else self._silent_since
        return max(end - self._silent_seconds, 0.0)

    def put(self, item: Item, first: int, count: int, row_bytes: int, data: memoryview, stride: int) -> None:
        """As `Outbox.put`. A gap has no sound, so it is simply left out."""
        step = max(int(_PART_SECONDS * self._rate), 1)
        for start in range(0, count, step):
            frame = av.AudioFrame("flt", self._layout, min(step, count - start))
            frame.planes[0].update(bytes(data[start * row_bytes : (start + frame.samples) * row_bytes]))
            frame.sample_rate, frame.pts = self._rate, self._samples
            self._samples += frame.samples
            self._graph.push(frame)
            notes = self._graph.pull().metadata
            if since := notes.get("lavfi.silence_start"):
                self._silent_since = float(since)
            if seconds := notes.get("lavfi.silence_duration"):
                self._silent_since, self._silent_seconds = None, self._silent_seconds + float(seconds)
