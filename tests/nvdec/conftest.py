import contextlib
import re
import subprocess
from pathlib import Path

import av
import pytest
import torch

import isolated_decode as iso
from isolated_decode import devices
from isolated_decode.reading.gpu import destination
from isolated_decode.supervisor import launch
from isolated_decode.torch._reading import Reading
from isolated_decode_worker.gpu import self_test

from ..support import faults
from .stand_in import Fault, driver

SOURCE = Path(__file__).with_name("stand_in_driver.c")


def known_pictures(path):
    """Decode the start-up test's clip in software, and return the C that builds it into the stand-in."""
    codec, packets, frames = av.CodecContext.create("h264", "r"), self_test.packets(), []
    for number, packet in enumerate(map(av.Packet, packets)):
        packet.pts = number
        frames += codec.decode(packet)
    frames += codec.decode(None)
    path.write_bytes(b"".join(packets[f.pts][-16:] + f.to_ndarray(format="nv12").tobytes() for f in frames))
    return (
        rf'asm(".pushsection .rodata; known_pictures: .incbin \"{path}\"; known_pictures_end: .popsection");'
    )


@pytest.fixture(scope="session")
def driver_folder(tmp_path_factory):
    """Build the stand-in. Every other function that FFmpeg looks up succeeds and does nothing."""
    folder, source = tmp_path_factory.mktemp("driver"), SOURCE.read_text()
    libraries = (Path(av.__file__).parents[1] / "av.libs").glob("libav[cu]*")
    names = {
        name.decode()
        for path in libraries
        for name in re.findall(rb"\0(cu(?:vid)?[A-Z]\w+)(?=\0)", path.read_bytes())
    }
    rest = "".join(f"int {name}(void) {{ return 0; }}\n" for name in names if f" {name}(" not in source)
    rest += known_pictures(folder / "known_pictures")
    build = [
        "cc",
        "-O1",
        "-shared",
        "-fPIC",
        "-Wl,-soname,libcuda.so.1",
        "-x",
        "c",
        "-",
        "-o",
        folder / "libcuda.so.1",
    ]
    subprocess.run(build, input=source + rest, text=True, check=True)
    (folder / "libnvcuvid.so.1").symlink_to("libcuda.so.1")
    return folder


@pytest.fixture
def gpu_client(faulty, driver_folder, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver_folder))
    return faulty()


@pytest.fixture
def reusing_client(gpu_client):
    with iso.Client(1, threads=1, reuse_gpu_decoders=True) as client:
        yield client


class HostStream:
    """Stands in for `SideStream`, so that the GPU's operations run on CPU tensors."""

    device, current = torch.device("cpu"), contextlib.nullcontext

    def __init__(self):
        self.uploads = []  # The shape of each piece of pinned memory.

    def pinned(self, shape):
        self.uploads.append(shape)
        return torch.full(shape, 99, dtype=torch.uint8, device="cpu")

    def wait(self):
        pass

    def hand_over(self, results):
        pass


@pytest.fixture
def host_stream(monkeypatch):
    stream = HostStream()
    monkeypatch.setattr(devices, "check_can_hold_tensors", lambda device: None)
    monkeypatch.setattr(destination, "side_stream", lambda device: stream)
    monkeypatch.setattr(Reading, "gpu", stream.device)
    return stream


@pytest.fixture(scope="module")
def declining_client(driver_folder):
    """Its GPU worker decodes in software, and so sends real pixels as NV12."""
    with pytest.MonkeyPatch.context() as patch, iso.Client(1, threads=1) as client:
        patch.setattr(launch, "SERVER_MODULE", faults.MODULE)
        patch.setenv("LD_LIBRARY_PATH", str(driver_folder))
        driver(client, Fault.DECLINE)
        client.start()
        patch.undo()
        yield client
