"""A worker's GPU: its context, and the hardware decoders that wait for the next video."""

import threading
from collections.abc import Callable

import av
from av.codec.hwaccel import HWAccel

from ..ffmpeg import log
from ..wire.messages import Setup
from .nvdec import HardwareDecoder, Traits, joined, kind_of

# docs/gpu.md adds these up to a worker's share of the device's memory.
_MOST_SPARES, _MOST_SPARE_BYTES = 8, 256 << 20


class Gpu:
    """Keeps the context and the decoders alive, since each takes about 100 ms to make."""

    def __init__(self, setup: Setup, tick: Callable[[], None]) -> None:
        self.ordinal = setup.device
        self._setup, self._tick = setup, tick
        self._spares: list[HardwareDecoder] = []  # The oldest comes first.
        self._lock = threading.Lock()
        # With fallback off, a stream that NVDEC declines would look just like a corrupt one.
        self.hwaccel = HWAccel("cuda", str(self.ordinal), allow_software_fallback=True, is_hw_owned=True)
        try:
            self._keep_alive = self.hwaccel.create(av.Codec("h264", "r"))
        except av.FFmpegError as error:
            detail = joined(log.take_complaints()) or error.strerror
            raise OSError(f"no CUDA context could be made on device {self.ordinal} ({detail})") from None

    def decoder_for(
        self, header: av.VideoCodecContext, traits: Traits, *, may_reuse: bool
    ) -> HardwareDecoder:
        if may_reuse and (spare := self._take_spare(kind_of(header, traits))):
            spare.start_over(header, traits)
            return spare
        return HardwareDecoder(header, traits, self._setup, self._tick, self.hwaccel)

    def room_for(self, traits: Traits) -> int:
        """Return how many decoders for such a stream can be kept."""
        return _MOST_SPARE_BYTES // traits.device_bytes if self._setup.reuse_gpu_decoders else 0

    def keep(self, decoder: HardwareDecoder) -> None:
        """Take a decoder that has met no error. The newest stays whatever its size."""
        if not (self._setup.reuse_gpu_decoders and decoder.is_still_of_its_kind):
            return
        decoder.flush()
        with self._lock:
            spares = self._spares
            spares.append(decoder)
            while len(spares) > _MOST_SPARES or (
                len(spares) > 1 and sum(spare.device_bytes for spare in spares) > _MOST_SPARE_BYTES
            ):
                del spares[0]

    def _take_spare(self, kind: object) -> HardwareDecoder | None:
        with self._lock:
            fitting = [place for place, spare in enumerate(self._spares) if spare.kind == kind]
            return self._spares.pop(fitting[-1]) if fitting else None
