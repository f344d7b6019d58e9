"""Where one request's time goes: into the client's `Stats`, and into a line of the log."""

import logging
import time
from typing import Literal

import numpy as np

from ..common.text import frame_ranges, printable
from ..timeline import Indices

Stage = Literal["wait", "fetch", "open", "decode"]

_log = logging.getLogger("isolated_decode")
_MOST_RANGES_NAMED = 128


class Trace:
    def __init__(self, totals: dict[str, float]) -> None:
        self.views: list[tuple[Indices, int | None]] = []  # The frames and the seed of each.
        self._totals = totals
        self._laps: list[tuple[Stage, float]] = []
        self._last = time.perf_counter()

    def lap(self, stage: Stage) -> None:
        """Count the time since the last lap towards this stage."""
        now = time.perf_counter()
        self._totals[stage] += now - self._last
        self._laps.append((stage, now - self._last))
        self._last = now

    def frames(self) -> list[int]:
        return np.unique(np.concatenate([frames for frames, _ in self.views])).tolist() if self.views else []

    def log(self, label: str, error: BaseException | None) -> None:
        if not _log.isEnabledFor(logging.DEBUG):
            return
        stages = dict.fromkeys(self._totals, 0.0)
        for stage, seconds in self._laps:
            stages[stage] += seconds
        parts = [named(frames)] if (frames := self.frames()) else []
        if seeds := [str(seed) for _, seed in self.views if seed is not None]:
            parts.append(f"seed {', '.join(seeds)}")
        parts.append(", ".join(f"{stage} {1000 * seconds:.1f} ms" for stage, seconds in stages.items()))
        _log.debug("%s: %s; %s", printable(label), "; ".join(parts), type(error).__name__ if error else "ok")


def named(frames: list[int]) -> str:
    return f"frame{'s' * (len(frames) > 1)} {frame_ranges(frames, _MOST_RANGES_NAMED)}"
