"""Asks the driver what FFmpeg does not tell: why a GPU is out of reach, and what it can decode."""

import contextlib
import ctypes
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

_NO_DEVICE = 100
_GVISOR = "gvisor|Sun Jan 10 15:06:54 PST 2016"  # The release or the date that its kernel states.
# NVIDIA's number for each codec, and the bit depths worth asking about.
_CODECS = {
    "h264": (4, 8, 10), "hevc": (8, 8, 10, 12), "av1": (11, 8, 10), "vp9": (10, 8, 10, 12), "vp8": (9, 8),
    "mpeg1video": (0, 8), "mpeg2video": (1, 8), "mpeg4": (2, 8), "vc1": (3, 8), "mjpeg": (5, 8),
}  # fmt: skip
_CHROMA_420 = 1


class Device(NamedTuple):
    codecs: list[str]  # What it takes in 4:2:0, such as "hevc" and "hevc 10-bit".
    memory: int


class _Capabilities(ctypes.Structure):
    """CUVIDDECODECAPS, which has 88 bytes."""

    _fields_ = (
        ("codec", ctypes.c_int),
        ("chroma", ctypes.c_int),
        ("extra_bits", ctypes.c_uint),
        ("reserved", ctypes.c_uint * 3),
        ("is_supported", ctypes.c_uint8),
        ("other_answers", ctypes.c_uint8 * 63),
    )


def load_driver() -> ctypes.CDLL:
    """Load the libraries, which starts no thread yet. Raises OSError, naming what is missing."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise OSError(f"there is no NVIDIA driver here ({error})") from None
    try:
        ctypes.CDLL("libnvcuvid.so.1")
    except OSError as error:
        raise OSError(
            f"the NVIDIA driver's libnvcuvid is missing ({error}); in a container, add `video` to "
            "NVIDIA_DRIVER_CAPABILITIES, and on a host, install the driver's decode package"
        ) from None
    return driver


def find_device(driver: ctypes.CDLL, ordinal: int) -> None:
    count = ctypes.c_int(0)
    status = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if status not in (0, _NO_DEVICE):
        name = _named(driver, status)
        raise OSError(f"the NVIDIA driver did not start ({name}); {advice(name)}")
    if ordinal >= count.value:
        raise OSError(f"there is no CUDA device number {ordinal}: {count.value} can be seen from here")


def advice(cause: str) -> str:
    """Say what to try when the driver does not start, or does not decode."""
    if "_MPS_" in cause:
        return 'a sandboxed worker cannot use MPS, so it takes Client(sandbox="off") and a working MPS server'
    if re.search(_GVISOR, " ".join(os.uname()[2:4])):
        return "under gVisor, run with --nvproxy, and add `video` to --nvproxy-allowed-driver-capabilities"
    if "NO_DEVICE" in cause:  # CUDA itself has found the device.
        return (
            "the GPU's decoders are out of reach; with drivers 570 and 580, a container that is given only "
            "some of a machine's GPUs has none, so give it all and choose with CUDA_VISIBLE_DEVICES"
        )
    return (
        'check that `nvidia-smi` and `ffmpeg -hwaccel cuda` work, and try Client(sandbox="off") to rule out '
        "the sandbox"
    )


def describe(driver: ctypes.CDLL, ordinal: int) -> Device:
    """The device's context must be alive. The codecs only inform: FFmpeg asks again about each stream."""
    ask = ctypes.CDLL("libnvcuvid.so.1").cuvidGetDecoderCaps

    def takes(codec: int, depth: int) -> bool:
        asked = _Capabilities(codec, _CHROMA_420, depth - 8)
        return not ask(ctypes.byref(asked)) and bool(asked.is_supported)

    with _in_context(driver, ordinal):
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
        codecs = [
            name if depth == 8 else f"{name} {depth}-bit"
            for name, (number, *depths) in _CODECS.items()
            for depth in depths
            if takes(number, depth)
        ]
    return Device(codecs, total.value)


@contextlib.contextmanager
def _in_context(driver: ctypes.CDLL, ordinal: int) -> Iterator[None]:
    def require(status: int) -> None:
        if status:
            raise OSError(f"the context of CUDA device {ordinal} is unusable ({_named(driver, status)})")

    device, context = ctypes.c_int(), ctypes.c_void_p()
    require(driver.cuDeviceGet(ctypes.byref(device), ordinal))
    require(driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device))
    require(driver.cuCtxPushCurrent_v2(context))
    try:
        yield
    finally:
        driver.cuCtxPopCurrent_v2(ctypes.byref(context))
        driver.cuDevicePrimaryCtxRelease(device)


def _named(driver: ctypes.CDLL, status: int) -> str:
    name = ctypes.c_char_p()
    driver.cuGetErrorName(status, ctypes.byref(name))
    return f"{(name.value or b'error').decode()} {status}"
