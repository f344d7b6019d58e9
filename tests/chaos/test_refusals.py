"""Far over each limit, with little memory and CPU time for the program and its workers."""

import io
import json
import os
import resource

import pytest
from PIL import Image

import isolated_decode as iso

from ..corpus import HUGE, MORE, PLAIN
from ..support.processes import run_python

_MEMORY_BYTES, _CPU_SECONDS = 512 << 20, 15


class _Endless:
    def read(self, count):
        return bytes(count)


def _giant_png():
    """A valid picture of 768 MB as RGB."""
    saved = io.BytesIO()
    Image.new("1", (16000, 16000)).save(saved, "png", compress_level=1)
    return saved


def _sparse_terabyte(folder):
    with open(folder / "sparse.mp4", "w+b") as file:
        file.truncate(1 << 40)
        return iso.read(file)


def _with(**limits):
    return iso.Client(1, threads=1, limits=iso.Limits(**limits))


# name: (what the message must say, the attempt)
_ATTEMPTS = {
    "45 GB of frames": ("max_output", lambda _: iso.read(HUGE)),
    "a repeated frame": ("max_output", lambda _: iso.read(PLAIN, iso.Uniform(1_000_000))),
    "a long selection": ("at most 10,000,000", lambda _: iso.read(PLAIN, iso.Uniform(10**12))),
    "a high rate": ("at most 10,000,000", lambda _: iso.read(PLAIN, iso.AtRate(1e12))),
    "a long clip": ("at most 10,000,000", lambda _: iso.read(PLAIN, iso.RandomClip(10**12))),
    "much audio": (
        "max_output",
        lambda _: _with(max_output="8MB").read_audio(MORE / "click_aac.mp4", sample_rate=1 << 20, channels=8),
    ),
    "a large size": ("max_pixels", lambda _: iso.read(PLAIN, 0, size=60_000)),
    "a large header": (
        "max_pixels",
        lambda _: iso.read(b"YUV4MPEG2 W16000 H16000 F25:1 C420\nFRAME\n" + bytes(1000)),
    ),
    "a large picture": ("max_pixels", lambda _: iso.read(_giant_png())),
    "many frames": ("max_frames", lambda _: _with(max_frames=1000).read(HUGE, -1)),
    "a terabyte file object": ("max_input", _sparse_terabyte),
    "an endless stream": ("max_input", lambda _: _with(max_input="64MiB").read(_Endless())),
    "a long decode": ("`timeout`", lambda _: _with(timeout=0.2).read(HUGE, size=8)),
    "a large decode": ("Limits(memory=", lambda _: _with(memory="32MiB").read(HUGE, slice(12), size=8)),
}


def attempt_all(folder):
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
    messages = {}
    for name, (_, attempt) in _ATTEMPTS.items():
        try:
            messages[name] = f"it gave a {type(attempt(folder)).__name__}"
        except iso.VideoError as error:
            messages[name] = str(error)
    return json.dumps(messages)


@pytest.mark.slow
def test_each_refusal_names_its_limit(tmp_path):
    program = f"import pathlib, sys, {__name__} as this; print(this.attempt_all(pathlib.Path(sys.argv[1])))"
    # numpy's threads, one for each core, would count against the cap.
    messages = json.loads(run_python(program, tmp_path, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"}))
    assert not {name: messages[name] for name, (words, _) in _ATTEMPTS.items() if words not in messages[name]}
