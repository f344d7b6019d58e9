import re
import subprocess
from pathlib import Path

import av
import pytest

from isolated_decode_worker.decode import known_answer

SOURCE = Path(__file__).with_name("stand_in_driver.c")


def known_pictures(path):
    """Decode the start-up test's clip in software, and return the C that builds it into the stand-in."""
    codec, packets, frames = av.CodecContext.create("h264", "r"), known_answer.packets(), []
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
