"""Shows each frame to FFmpeg's detectors of black frames, freezes, cuts and borders."""

from array import array

import av
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from ..ffmpeg.filters import Chain, refusing
from ..wire.messages import Watched

# The detectors get a small grey copy. That costs little, and averages out the encoder's noise.
_SIDE = 96
_BORDERS = "bbox=min_val=10:enable=not(mod(n,8))"  # It logs each frame that it sees, which costs the most.
_FREEZE_SECONDS = 0.4  # Not FFmpeg's 2 s: a frozen picture changes a little at each keyframe.
_UNSPECIFIED_MATRIX = 2
_EDGES = [f"lavfi.bbox.{edge}" for edge in ("x1", "y1", "x2", "y2")]


class Watcher:
    def __init__(self, num_frames: int, fps: float) -> None:
        self._shortest_freeze = max(min(round(_FREEZE_SECONDS * fps), num_frames - 1), 2)  # In frames.
        self._reformatter = VideoReformatter()
        self._chain: Chain | None = None
        self._latest = -1
        self._frames = self._black = self._frozen = 0
        self._is_black = self._is_frozen = False
        self._boxes: set[tuple[str, ...]] = set()
        self._cuts = array("q")

    def add(self, number: int, frame: av.VideoFrame) -> None:
        """Frames must come in order. Damaged ones are left out."""
        with refusing("look into", frame):
            notes = self._notes_on(frame)
        self._frames += 1
        self._is_black = "lavfi.black_start" in notes or (self._is_black and "lavfi.black_end" not in notes)
        self._black += self._is_black
        if "lavfi.freezedetect.freeze_start" in notes:  # It is noted only when it has lasted long enough.
            self._is_frozen, self._frozen = True, self._frozen + self._shortest_freeze
        self._is_frozen &= "lavfi.freezedetect.freeze_end" not in notes
        self._frozen += self._is_frozen
        if "lavfi.scd.time" in notes and number == self._latest + 1:
            self._cuts.append(number)
        if _EDGES[0] in notes:
            self._boxes.add(tuple(notes[edge] for edge in _EDGES))
        self._latest = max(self._latest, number)

    def result(self) -> Watched | None:
        if not self._frames:
            return None
        area = 0
        if self._boxes:
            lefts, tops, rights, bottoms = (list(map(int, edges)) for edges in zip(*self._boxes, strict=True))
            area = (max(rights) + 1 - min(lefts)) * (max(bottoms) + 1 - min(tops))
        shares = self._black / self._frames, self._frozen / self._frames, 1 - area / _SIDE**2
        return Watched(*shares, self._cuts.tobytes())

    def _notes_on(self, frame: av.VideoFrame) -> dict[str, str]:
        small = self._reformatter.reformat(
            frame, _SIDE, _SIDE, "gray", interpolation=Interpolation.AREA, dst_color_range=ColorRange.JPEG,
            threads=1,
        )  # fmt: skip
        small.colorspace = _UNSPECIFIED_MATRIX  # A chain takes only frames of one kind.
        if self._chain is None:
            freezes = f"freezedetect=duration={self._shortest_freeze}"  # Here a frame lasts 1 s.
            self._chain = Chain(small, ["blackdetect", freezes, "scdet", _BORDERS])
        self._chain.push(small)
        return self._chain.pull().metadata
