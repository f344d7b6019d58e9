"""Finds out what stands between a worker and the GPU. FFmpeg would say "Operation not permitted" to all."""

import ctypes

_NO_DEVICE = 100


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
        name = ctypes.c_char_p()
        driver.cuGetErrorName(status, ctypes.byref(name))
        raise OSError(
            f"the NVIDIA driver did not start ({(name.value or b'error').decode()} {status}); check that "
            '`nvidia-smi` works, and try Client(sandbox="off") to rule out the sandbox'
        )
    if ordinal >= count.value:
        raise OSError(f"there is no CUDA device number {ordinal}: {count.value} can be seen from here")
