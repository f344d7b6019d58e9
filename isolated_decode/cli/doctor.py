import importlib.metadata
import math
import platform

from .. import Client, SetupError, __version__, internal
from ..common import machine
from ..common.text import byte_count
from .terminal import print_fields

_PACKAGES = ("numpy", "msgpack", "torch", "fsspec")


def doctor() -> None:
    """Show versions, the sandbox, CPUs, memory and GPUs. It starts a worker to find out."""
    with Client() as client:
        worker, gpu = internal.worker_report(client), _gpu(client)
        workers, threads, *_ = internal.capacity_of(client)
    memory = machine.available_memory()
    print_fields(
        [
            ("isolated-decode", __version__),
            ("Python", f"{platform.python_version()} on {platform.platform()}"),
            ("av", f"{worker.av_version}, with FFmpeg {worker.ffmpeg_version}"),
            *((name, _version(name)) for name in _PACKAGES),
            ("sandbox", ", ".join(worker.layers) or "none"),
            *(("missing", reason) for reason in worker.missing),
            ("CPUs", f"{machine.available_cpus()} (by default workers={workers}, threads={threads})"),
            ("memory", "unknown" if math.isinf(memory) else f"{byte_count(memory)} available"),
            *gpu,
        ]
    )


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _gpu(client: Client) -> list[tuple[str, str]]:
    try:
        worker = internal.worker_report(client, "cuda")
    except SetupError as error:
        return [("GPU", f"not usable: {error}")]
    return [
        ("GPU", "a worker is ready to decode on cuda:0, where NVDEC decoded a test clip exactly"),
        ("GPU codecs", ", ".join(worker.device_codecs)),
        ("GPU sandbox", ", ".join(worker.layers) or "none"),
        *(("GPU missing", reason) for reason in worker.missing),
    ]
