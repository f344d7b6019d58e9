"""Shows each frame to FFmpeg's detectors of black frames, freezes and borders, and finds the shots."""

import functools
import itertools
import operator
from array import array
from collections.abc import Callable

import av
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from ..ffmpeg.filters import Chain, refusing
from ..wire.messages import Watched
from .transitions import HEIGHT, WIDTH, Run, Span, merged

# The detectors get a small grey copy. That costs little, and averages out the encoder's noise.
_SIDE = 96
_BORDERS = "bbox=min_val=10:enable=not(mod(n,8))"  # It logs each frame that it sees, which costs the most.
_SHRINK = f"scale={WIDTH}:{HEIGHT}:flags=area"
_FREEZE_SECONDS = 0.4  # Not FFmpeg's 2 s: a frozen picture changes a little at each keyframe.
_BATCH = 64  # Decoding a frame drives the filters out of the processor's caches.
_UNSPECIFIED_MATRIX = 2
_EDGES = [f"lavfi.bbox.{edge}" for edge in ("x1", "y1", "x2", "y2")]
_BLACK, _FROZEN = 1, 2
# Transitions are sought in overlapping windows, so that memory does not grow with the video.
_WINDOW_SECONDS, _MARGIN_SECONDS = 120, 4
_LOWEST_FPS, _HIGHEST_FPS = 1, 120


class Watcher:
    def __init__(self, timestamps: bytes, fps: float) -> None:
        count, self._timestamps = len(timestamps) // 8, timestamps
        self._shortest_freeze = max(min(round(_FREEZE_SECONDS * fps), count - 1), 2)  # In frames.
        self._reformatter = VideoReformatter()
        self._chain: Chain | None = None
        self._waiting: list[tuple[int, av.VideoFrame]] = []
        self._frames = 0
        self._is_black = self._is_frozen = False
        self._marks = bytearray(count)
        self._boxes: set[tuple[str, ...]] = set()
        self._shots = _Shots(count, min(max(fps, _LOWEST_FPS), _HIGHEST_FPS))

    def add(self, number: int, frame: av.VideoFrame) -> None:
        """Frames must come in order. Damaged ones are left out."""
        with refusing("look into", frame):
            small = self._reformatter.reformat(
                frame, _SIDE, _SIDE, "gray", interpolation=Interpolation.AREA,
                dst_color_range=ColorRange.JPEG, threads=1,
            )  # fmt: skip
        small.colorspace = _UNSPECIFIED_MATRIX  # A chain takes only frames of one kind.
        self._waiting.append((number, small))
        if len(self._waiting) == _BATCH:
            self._filter_waiting()

    def _filter_waiting(self) -> None:
        with refusing("look into", first := self._waiting[0][1]):
            freezes = f"freezedetect=duration={self._shortest_freeze}"  # Here a frame lasts 1 s.
            self._chain = self._chain or Chain(first, ["blackdetect", freezes, _BORDERS, _SHRINK])
            for number, small in self._waiting:
                if number >= self._shots.stop:
                    self._chain.push(small)
                    self._note(number, self._chain.pull())
        self._waiting.clear()

    def _note(self, number: int, tiny: av.VideoFrame) -> None:
        notes = tiny.metadata
        self._frames += 1
        self._is_black = "lavfi.black_start" in notes or (self._is_black and "lavfi.black_end" not in notes)
        if "lavfi.freezedetect.freeze_start" in notes:  # It is noted only when it has lasted long enough.
            self._is_frozen = True
            for earlier in range(max(number - self._shortest_freeze, 0), number):
                self._marks[earlier] |= _FROZEN
        self._is_frozen &= "lavfi.freezedetect.freeze_end" not in notes
        self._marks[number] = _BLACK * self._is_black | _FROZEN * self._is_frozen
        if _EDGES[0] in notes:
            self._boxes.add(tuple(notes[edge] for edge in _EDGES))
        plane = tiny.planes[0]
        self._shots.add(number, b"".join(_rows_at(plane.line_size)(bytes(plane))))

    def result(self) -> Watched | None:
        if self._waiting:
            self._filter_waiting()
        if not self._frames:
            return None
        area = 0
        if self._boxes:
            lefts, tops, rights, bottoms = (list(map(int, edges)) for edges in zip(*self._boxes, strict=True))
            area = (max(rights) + 1 - min(lefts)) * (max(bottoms) + 1 - min(tops))
        black, frozen = (
            min((self._marks.count(mark) + self._marks.count(_BLACK | _FROZEN)) / self._frames, 1.0)
            for mark in (_BLACK, _FROZEN)
        )
        shots, marks, steps = self._shots.bounds().tobytes(), bytes(self._marks), bytes(self._shots.steps)
        return Watched(black, frozen, 1 - area / _SIDE**2, shots, self._timestamps, marks, steps)


@functools.cache
def _rows_at(stride: int) -> Callable[[bytes], tuple[bytes, ...]]:
    return operator.itemgetter(*(slice(start, start + WIDTH) for start in range(0, HEIGHT * stride, stride)))


class _Shots:
    """A shot is what lies between two transitions. Frames that never come count as one."""

    def __init__(self, count: int, fps: float) -> None:
        self._fps, self._window, self._margin = fps, int(_WINDOW_SECONDS * fps), int(_MARGIN_SECONDS * fps)
        self._pictures: list[bytes] = []
        self._transitions: list[Span] = []
        self._done = 0  # The transitions before this frame are known.
        self.stop = 0  # The frame after the last picture.
        self.steps = bytearray(count)

    def add(self, number: int, picture: bytes) -> None:
        if number != self.stop:
            self._search(self.stop)
            self._transitions.append((self.stop, number))
        elif len(self._pictures) == self._window:
            self._search(self.stop - self._margin)
        self._pictures.append(picture)
        self.stop = number + 1

    def bounds(self) -> "array[int]":
        self._search(self.stop)
        between = merged([(0, 0), *self._transitions, (self.stop, self.stop)])
        return array("q", list(itertools.chain(*between))[1:-1])

    def _search(self, until: int) -> None:
        if not self._pictures:
            return
        run, first = Run(self._pictures, self._fps), self.stop - len(self._pictures)
        spans = ((first + start, first + stop) for start, stop in run.transitions())
        self._transitions += (span for span in spans if span[1] >= self._done and span[0] <= until)
        self.steps[first + 1 : self.stop] = (min(round(4 * step), 255) for step in run.steps[1:])
        self._pictures = self._pictures[-2 * self._margin :] if until < self.stop else []
        self._done = until
