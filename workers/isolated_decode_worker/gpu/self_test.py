"""Proves that a GPU decodes, before any video can get the blame for one that does not."""

import binascii
from collections.abc import Callable

import av

from ..ffmpeg.checksum import checksum
from ..ffmpeg.decoder import IndexMismatch, packet_of
from ..wire.messages import DEVICE_FULL, Setup
from .cuda import advice
from .nvdec import DeviceFault, Gpu, HardwareDecoder, traits_of

# A disc that moves over a gradient, from x264 in High profile. Every NVDEC takes H.264 of this size.
_SIDE = 256
_PACKETS = (
    # I
    "AAABZ2QADazkBAIaEAAAAwAQAAADAyDxQpEgAAABaOvg5LIsAAABZYiEA//z0kngT+B3mbudQsdW58g3X4aITL3SjD8lEErYHGlE"
    "mv91u/LcZZTfzIkBGigAFysU4t6GLYIEigsHR54z6ZHDfBjTSoZRZ0YFdziE9+yKlqU9KP4Jm5GjLHz09LTcTxN7F0vx59dCImgE"
    "nck0mp1m5Mi4TqH3gGf9fpjYoLfx7cdRWyqG29uXhEdft9tpbTj2y4A7DsrgG8BWg2wiRMsyEv1Q+iI4fPXgwosPY0j/T8WHzDYs"
    "Z3gZIL52HWZZElmeMCalxazC5WWCSD2rHOIbHB0qqNzBGyznv4kwb6bwB5TXUcbQFLWPSIks96MoXhRQezHleKirHFp6TrOdhR9l"
    "Kf6GTRYwwfIEBDyGN/Ir2jsRjSj2udPaAEP+XdORTulkxWCi1yJzcUiC75RjaUn3Fh37z8TeNLGHEvUkMzjTVqCU7kLKb4N4qEQi"
    "mqeZHU7Bcp/PFCFyVVGH6MdCi8MhiP+3hVz9EjYVHdFFIVPLsAhynFwq4XLw7I4jvrjtT5oju4Y6EFd6dR7sqZ7Z1mjZ9+VFwV/M"
    "5XjDZrhc4++ds0qv7LicF9mSbi4K4jTVp0vf+7VRxEeKxbrsRKMAVDN4R1zKzhZ16VwOeKGmaFHlvDB+6ORiaPkGyBEqbO/aqr8P"
    "yD9cXcYxFg2OBHUgfJcrbSj8JCP4E71CNd7wKE2eorgctRCWhLlVnu5PXemHPAE9kiiD0Z1x67wHBLXF84b6Y9K3J63LDxoaNCSi"
    "wEhT",
    # P
    "AAABQZopp6NA/QEAKf8N3wcZy+j7wAUyvYTrCSu5GFTfsjDtlUC2q/zTmOArdmv+Iqwfa7YGEjbdKW6DkMrU3i6kZt0qyHAxou9C"
    "6k/8TvGOFTrQuebcdA+GZ0lKmYnMmjsMS+7AY12cCLRnOykYt5NPp4tqbEWSeSrgNWOOnsNKjXVN0kPzNWcRrefNfYjeeMeL7x59"
    "4tbWdJGOt+oZPUJH7AQ5Cufn4MMSAu9MxFU/WUX1R0ICKEMHZcxANNJzbTFg7ZQXEHnmXbdcYjUEi7O/x6L/Es81Qz51pJrIC4IL"
    "A5/eNZT0GxES0YeR2bw=",
    # B
    "AAABAZ5F5J81cJ3In710+p6m2Kd5A+285G6NdLeZkFb3snFWUPLFN/bwr1jxDKFSjm5sYuBUPXvidGxC5hF7KgOFJks4CJ4dBsmK"
    "2d2jXSjvoZUg/mdlCDEQ2hP3YW5Hr00qqGpKXI+xB/+DQLvh4zNzWHKPW6gMjtfgB9wCj8dU0slx4Tc=",
)
# The standard fixes every pixel. These are in the order shown.
_CHECKSUMS = [0xD60654FA, 0x335086A2, 0xBCC67560]
_NO_LIMITS = Setup(threads=1, memory=None, max_pixels=None, max_frames=None, sandbox=False)


def packets() -> list[bytes]:
    return [binascii.a2b_base64(text) for text in _PACKETS]


def check(gpu: Gpu, tick: Callable[[], None]) -> None:
    """Raise OSError, naming the cause, unless NVDEC gives exactly the known pixels."""
    try:
        if _decoded_checksums(gpu, tick) == _CHECKSUMS:
            return
        cause = "it gave wrong pixels"
    except (DeviceFault, IndexMismatch) as failure:
        if isinstance(failure, DeviceFault) and failure.code == DEVICE_FULL:
            raise OSError(f"CUDA device {gpu.ordinal} is out of memory") from None
        cause = str(failure)
    raise OSError(
        f"NVDEC on CUDA device {gpu.ordinal} failed to decode a test clip ({cause}); {advice(cause)}"
    )


def _decoded_checksums(gpu: Gpu, tick: Callable[[], None]) -> list[int]:
    """Take the way that a video's frames take."""
    header = av.CodecContext.create("h264", "r")
    traits = traits_of(av.VideoFrame(_SIDE, _SIDE, "yuv420p"), header)._replace(reorder_depth=1)
    decoder = HardwareDecoder(header, traits, _NO_LIMITS, tick, gpu.hwaccel)
    outputs = [decoder.decode(packet_of(data), number) for number, data in enumerate(packets())]
    outputs.append(decoder.drain())
    for output in outputs:
        if output.complaint:
            raise IndexMismatch(output.complaint)
    return [checksum(decoder.on_host(frame)) for output in outputs for _, frame in output.frames]
