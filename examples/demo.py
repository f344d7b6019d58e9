"""Read frames, crash the worker in the middle of a decode, and read on.

Usage: python examples/demo.py [VIDEO]
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import isolated_decode as iso


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, iso.Client(workers=1) as client:
        video = sys.argv[1] if len(sys.argv) > 1 else make_clip(Path(folder, "demo.mp4"))
        info = client.probe(video)
        print(f"{video!r}: {info.num_frames} frames of {info.width}x{info.height} {info.codec}")
        print(f"Sandbox: {', '.join(client.stats().sandbox)}\n")

        print("1. Read 8 frames through the worker.")
        before = sample(client, video)

        print("2. Send that worker SIGSEGV in the middle of a decode.")
        error = crash_worker(client, video)
        print(f"   {type(error).__name__}: {error}")
        print("   Its last words:", *error.stderr.splitlines()[:4], sep="\n   | ")

        print("3. Read on.")
        after = sample(client, video)
        print(f"   The same pixels as before: {(before.data == after.data).all()}")
        print(f"   FFmpeg was loaded in this process: {'av' in sys.modules}")


def make_clip(path: Path) -> str:
    # In a process of its own, so that this one never loads FFmpeg.
    subprocess.run([sys.executable, Path(__file__).with_name("make_clip.py"), path], check=True)
    return str(path)


def sample(client: iso.Client, video: str) -> iso.Clip:
    started = time.perf_counter()
    clip = client.read(video, iso.Uniform(8), size=256)
    milliseconds = 1000 * (time.perf_counter() - started)
    print(f"   {clip} in {milliseconds:.0f} ms, from worker {client.stats().worker_pids[0]}")
    return clip


def crash_worker(client: iso.Client, video: str) -> iso.WorkerCrashedError:
    delay = 0.1
    for _ in range(200):
        future = client.submit(video, slice(0, 1000), size=128, on_damage="mask")
        time.sleep(delay)
        if not future.done():
            for pid in client.stats().worker_pids:
                os.kill(pid, signal.SIGSEGV)
        try:
            future.result()
        except iso.WorkerCrashedError as error:
            return error
        delay = max(delay / 2, 0.0002)  # The decode was over too soon.
        client.probe(video)
    sys.exit("This video decodes too quickly to be interrupted. Try a longer one.")


if __name__ == "__main__":
    try:
        main()
    except iso.DecodeError as error:
        sys.exit(f"{type(error).__name__}: {error}")
