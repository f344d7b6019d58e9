"""Where a cursor gets its decoders: from FFmpeg's software, or from a GPU with software to fall back on."""

import copy
import threading
from collections.abc import Sequence
from typing import NamedTuple

import av

from ..ffmpeg.decoder import DEEPEST_H264_REORDERING, Decoder
from ..ffmpeg.input import Input
from ..gpu.nvdec import Gpu, HardwareDecoder, Traits, kind_of
from ..index.frame_index import FrameIndex
from ..packets import NEW_PARAMETERS
from ..wire.messages import Setup
from .plan import Run

_MOST_SPARES, _MOST_SPARE_BYTES = 8, 256 << 20
_MOST_GPU_LANES, _LEAST_PIXELS_PER_GPU_LANE = 4, 1 << 23


class Kind(NamedTuple):
    """The decoder that a cursor wants."""

    codec: av.VideoCodecContext  # An unused one.
    file: Input
    frames: FrameIndex
    traits: Traits | None
    threads: int
    is_strict: bool
    is_draft: bool


class Decoders:
    """Software decoders. A new one is cheap, and holds nothing of another video."""

    have_drafts = have_frame_threads = True
    are_cheap = True  # To make, so that a stream with new parameters may take one for each run.
    need_traits = False  # Whether they need what only a first picture in software tells.
    least_bytes = 0  # What one counts for at least, among the cursors that a worker keeps.

    def __init__(self, setup: Setup, fallback_reason: str | None = None) -> None:
        self.fallback_reason = fallback_reason  # Why they stand in for a GPU's.
        self._setup = setup

    def take(self, kind: Kind) -> Decoder:
        is_draft = kind.is_draft and not kind.is_strict
        return Decoder(
            kind.codec, self._setup, kind.file.tick, kind.threads, strict=kind.is_strict, draft=is_draft
        )

    def give_back(self, decoder: Decoder) -> None:
        """Take back a decoder that has met no error and no new parameters."""

    def strict(self) -> "Decoders":
        """Return those that can vouch for a stream."""
        return self

    def instead_of(self, decoder: Decoder | None, problem: str) -> "Decoders | None":
        """Return the ones to try after this decoder has failed, or None if the stream must be the cause."""
        return None

    def most_lanes(self, index: FrameIndex, runs: Sequence[Run], traits: Traits | None, threads: int) -> int:
        return threads


class GpuDecoders(Decoders):
    """A hardware decoder is said to take 100 ms to make, so idle ones are kept.

    NVDEC reports no errors, and leaves the damaged part of a picture as its surface was. So a kept decoder
    serves only the file that it was made for, unless the user lets videos share them.
    """

    have_drafts = have_frame_threads = are_cheap = False
    need_traits = True
    least_bytes = 32 << 20  # Its memory is the device's.

    def __init__(self, setup: Setup, gpu: Gpu) -> None:
        super().__init__(setup)
        self._gpu, self._may_reuse = gpu, True
        self._spares: list[HardwareDecoder] = []  # The oldest comes first.
        self._lock = threading.Lock()

    def take(self, kind: Kind) -> Decoder:
        assert kind.traits
        index, codec = kind.frames, kind.codec
        # H.264 need not state its depth, and FFmpeg drops frames until it has learnt it. The deepest, which
        # a strict decoder assumes, would hold more surfaces than NVDEC has.
        depth = min(index.reorder_depth, DEEPEST_H264_REORDERING) if codec.name == "h264" else 0
        traits = kind.traits._replace(reorder_depth=depth)
        owner = None if self._setup.reuse_gpu_decoders else kind.file
        may_reuse = self._may_reuse and not (index.is_measured or index.restarts)
        if may_reuse and (spare := self._spare(kind_of(codec, traits), owner)):
            spare.start_over(codec, traits)
            return spare
        decoder = HardwareDecoder(codec, traits, self._setup, kind.file.tick, self._gpu.hwaccel)
        decoder.owner = owner
        return decoder

    def _spare(self, kind: object, owner: Input | None) -> HardwareDecoder | None:
        with self._lock:
            fitting = [
                at for at, spare in enumerate(self._spares) if (spare.kind, spare.owner) == (kind, owner)
            ]
            return self._spares.pop(fitting[-1]) if fitting else None

    def give_back(self, decoder: Decoder) -> None:
        """The newest stays whatever its size."""
        if not (isinstance(decoder, HardwareDecoder) and decoder.is_still_of_its_kind):
            return
        decoder.flush()
        with self._lock:
            spares = self._spares
            spares.append(decoder)
            while len(spares) > _MOST_SPARES or (
                len(spares) > 1 and sum(spare.device_bytes for spare in spares) > _MOST_SPARE_BYTES
            ):
                del spares[0]

    def strict(self) -> Decoders:
        return Decoders(self._setup, "only the software decoder can vouch for a damaged or irregular stream")

    def instead_of(self, decoder: Decoder | None, problem: str) -> Decoders:
        if isinstance(decoder, HardwareDecoder) and decoder.is_reused:  # It may have too few surfaces.
            only_new = copy.copy(self)  # It gives back to the same spares.
            only_new._may_reuse = False
            return only_new
        return Decoders(self._setup, f"NVDEC, {problem}")

    def most_lanes(self, index: FrameIndex, runs: Sequence[Run], traits: Traits | None, threads: int) -> int:
        """A lane needs no core here, but a hardware decoder, which pays only if later videos can use it."""
        assert traits
        room = _MOST_SPARE_BYTES // traits.device_bytes if self._setup.reuse_gpu_decoders else 1
        pixels = sum(run.length for run in runs) * traits.width * traits.height
        most = min(pixels // _LEAST_PIXELS_PER_GPU_LANE, room, _MOST_GPU_LANES)
        return 1 if most > 1 and (index.restarts or index.packets.has(NEW_PARAMETERS)) else most
