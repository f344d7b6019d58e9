import re
import subprocess
from pathlib import Path

import av
import pytest

SOURCE = Path(__file__).with_name("stand_in_driver.c")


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
