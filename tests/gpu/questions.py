"""What `make test-gpu` runs: the open questions about a real GPU, the most important first.

Each has a process and a share of eight minutes, so that a driver that hangs costs only one answer. Every line
goes to the results file as soon as it is known.
"""

import argparse
import collections
import contextlib
import io
import os
import random
import signal
import subprocess
import sys
import threading
import time

import av
import numpy as np

import isolated_decode as iso
from isolated_decode import internal

from ..corpus import FILES, MORE, ODD, barcode
from ..support.uncorrected import written, yuv_frames
from . import sandbox_search

SECONDS = 460
X265 = {"x265-params": "log-level=none"}
# The standards of the first three fix every pixel. Those of the others let a decoder round as it likes.
CODECS = {
    "libx264": {},
    "libx265": X265,
    "libvpx-vp9": {"cpu-used": "5"},
    "mpeg4": {},
    "mpeg2video": {},
    "mjpeg": {},
}
ROUNDED, MOST_ROUNDING = ("mpeg1video", "mpeg2video", "mpeg4", "mjpeg"), 1.0


def sandbox(_):
    """1. Does NVDEC work inside the sandbox?"""
    if (problem := sandbox_search.problem()) is None:
        with iso.Client(1) as client:
            ready = internal.worker_report(client, "cuda")
        print(f"Yes, with {', '.join(ready.layers)}. Missing: {'; '.join(ready.missing) or 'nothing'}.")
        print(f"The driver lists {', '.join(ready.device_codecs)}.")
        return True
    if isinstance(problem, iso.SandboxUnavailableError):
        print(f"In as much of it as this system has: {problem}")
        return True
    print(f"No: {problem}")
    if outside := sandbox_search.problem("off"):
        print(f"Nor does it work outside: {outside}")
        return False
    for parts in sandbox_search.causes():
        print(f"It works if the sandbox gives up: {', '.join(parts)}")
    return False


def usable_sandbox():
    return "off" if sandbox_search.problem() else "auto"


def encoded(pictures, codec):
    frames = yuv_frames(pictures)
    if codec == "mjpeg":
        frames = [frame.reformat(format="yuvj420p") for frame in frames]
    return written(frames, codec, {"g": "6", **CODECS[codec]}, container="matroska")


def outcome(client, source, device):
    try:
        return client.read(source, on_damage="mask", device=device)
    except iso.VideoError as error:
        return error


def compared(software, hardware):
    """Return what became of a video on the GPU. Only a verdict that starts with WRONG is a failure."""
    if isinstance(software, Exception) or isinstance(hardware, Exception):
        return "the same error" if type(software) is type(hardware) else f"WRONG: {hardware!r:.200}"
    if software.data.shape != hardware.data.shape or not np.array_equal(software.damaged, hardware.damaged):
        return "WRONG: other frames, or other flags"
    rows = slice(-4 if hardware.info.height % 2 or hardware.info.width % 2 else None)  # See the limits.
    error = np.abs(software.data[:, rows].astype(np.int16) - hardware.data[:, rows]).mean()
    if hardware.fallback_reason and not error:
        return f"software: {hardware.fallback_reason}"
    if not error:
        return "equal"
    is_rounding = hardware.info.codec in ROUNDED and error < MOST_ROUNDING
    return "rounded otherwise" if is_rounding else f"WRONG: the pixels differ by {error:.2f} on average"


def frames(options):
    """2. Does every video give the software path's frames, or a stated fallback?"""
    # NVDEC declines much of the corpus for its size, so each codec also has a larger video.
    sources = {
        codec: encoded([barcode.draw(n, 384, 256) for n in range(12)], codec) for codec in options.codecs
    }
    paths = sorted(path for folder in (FILES, MORE, ODD) for path in folder.glob(options.files))
    sources |= {path.name: path for path in paths if path.suffix != ".json"}
    counts = collections.Counter()
    with iso.Client(1, sandbox=usable_sandbox()) as client:
        for name, source in sources.items():
            verdict = compared(*(outcome(client, source, device) for device in ("cpu", "cuda")))
            counts[verdict.partition(":")[0]] += 1
            print(f"{name}: {verdict}")
    print("In all:", dict(counts))
    return not counts["WRONG"]


def noisy(channel):
    """Noise gives packets that have room for damage."""
    pictures = np.zeros((12, 256, 384, 3), np.uint8)
    pictures[..., channel] = (
        np.random.default_rng(channel).integers(160, 256, (12, 64, 96)).repeat(4, 1).repeat(4, 2)
    )
    return list(pictures)


def damaged_copies(data, count):
    """Alter bytes within packets, half of them keyframes, in a way that no check on packets notices."""
    with av.open(io.BytesIO(data)) as container:
        packets = [bytes(packet) for packet in container.demux() if packet.size > 64]
    draws = random.Random(0)
    for number in range(count):
        packet = draws.choice(packets) if number % 2 else packets[0]
        at = data.index(packet) + draws.randrange(len(packet) // 4, len(packet) - 16)
        yield data[:at] + bytes(draws.randrange(4, 255) for _ in range(16)) + data[at + 16 :]


def leaks(options):
    """3. After a red video, does a damaged green show red, or a change that only software flags?"""
    mode, is_safe = usable_sandbox(), True
    for reuses in False, True:
        with iso.Client(1, sandbox=mode, reuse_gpu_decoders=reuses) as client:
            for codec in options.codecs:
                red, green = (encoded(noisy(channel), codec) for channel in (0, 1))
                intact, shows_red, unflagged = client.read(green, device="cuda").data, 0, 0
                for copy in damaged_copies(green, options.copies):
                    client.read(red, device="cuda")
                    hardware, software = outcome(client, copy, "cuda"), outcome(client, copy, "cpu")
                    if isinstance(hardware, Exception) or hardware.data.shape != intact.shape:
                        continue
                    is_red = (hardware.data[..., 0] > 150) & (hardware.data[..., 1:].max(-1) < 20)
                    shows_red += bool((is_red.sum((1, 2)) >= 256).any())  # As much as one macroblock.
                    is_flagged = True if isinstance(software, Exception) else software.damaged
                    is_altered = (hardware.data != intact).any((1, 2, 3))
                    unflagged += bool((is_altered & is_flagged & ~hardware.damaged).any())
                print(
                    f"{codec}, reuse_gpu_decoders={reuses}: of {options.copies} copies, "
                    f"{shows_red} show red, "
                    f"and {unflagged} have an altered frame that only software flags"
                )
                is_safe &= reuses or not shows_red
    return is_safe


def speed(_):
    """4. How many clips a second, alone and beside a model that fills the GPU?"""
    return not subprocess.call([sys.executable, "-m", "benchmarks.gpu", "--sandbox", usable_sandbox()])


def tests(_):
    """5. Do the other tests of a real GPU pass?"""
    return not subprocess.call(
        [sys.executable, "-m", "pytest", "-v", "--tb=short", os.path.dirname(__file__)]
    )


# The seconds that each may take. What one leaves goes to those after it.
QUESTIONS = {sandbox: 100, frames: 50, leaks: 60, speed: 180, tests: 70}


def ask(question, seconds, say):
    command = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--answer", question.__name__]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
        process_group=0,
    ) as process:

        def stop():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        (timer := threading.Timer(seconds, stop)).start()
        try:
            for line in process.stdout:
                say(line.rstrip())
            status = process.wait()
        finally:
            timer.cancel()
            stop()
    say(
        {0: "Good.", -signal.SIGKILL: f"FAILED: it was stopped after {seconds:.0f} s."}.get(status, "FAILED.")
    )
    return not status


def main():
    by_name = {question.__name__: question for question in QUESTIONS}
    parser = argparse.ArgumentParser(prog="python -m tests.gpu.questions", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    parser.add_argument("--results", default="gpu-results.txt")
    parser.add_argument("--files", default="*", help="a pattern for the names of the corpus's files")
    parser.add_argument("--codecs", nargs="+", choices=CODECS, default=list(CODECS))
    parser.add_argument("--copies", type=int, default=8, help="damaged ones, for each codec")
    parser.add_argument("--answer", choices=by_name, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.answer:
        return by_name[options.answer](options)
    end, answers = time.monotonic() + SECONDS - sum(QUESTIONS.values()), []
    with open(options.results, "w", buffering=1) as results:

        def say(line):
            print(line, flush=True)
            print(line, file=results)

        for name, question in by_name.items():
            end += QUESTIONS[question]
            if name in options.only:
                say(f"\n{question.__doc__}")
                answers.append(ask(question, end - time.monotonic(), say))
    return all(answers)


if __name__ == "__main__":
    sys.exit(not main())
