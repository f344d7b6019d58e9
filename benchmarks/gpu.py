"""NVDEC beside the software path and any GPU peer that is installed. Part of `make test-gpu`."""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

import isolated_decode as iso

WORK = {"16 frames, stride 4": list(range(100, 164, 4)), "8 uniform": list(range(0, 300, 42))}
ROUNDS = 7


def readers(client):
    def ours(device):
        def read(path, frames):
            clip = client.read(path, frames, device=device, output="torch")
            assert not clip.fallback_reason, clip.fallback_reason
            return clip.data.cuda()

        return read

    found = {"software, uploaded": ours("cpu"), "NVDEC": ours("cuda")}
    with contextlib.suppress(ImportError, RuntimeError, OSError):
        from torchcodec.decoders import VideoDecoder

        found["torchcodec (cuda)"] = lambda path, frames: VideoDecoder(path, device="cuda").get_frames_at(
            frames
        )
    with contextlib.suppress(ImportError, RuntimeError, OSError):
        import PyNvVideoCodec

        found["PyNvVideoCodec"] = lambda path, frames: PyNvVideoCodec.SimpleDecoder(
            path
        ).get_batch_frames_by_index(frames)
    return found


def seconds(read, path, frames):
    started = time.perf_counter()
    read(path, frames)
    torch.cuda.synchronize()
    return time.perf_counter() - started


def main():
    with tempfile.TemporaryDirectory() as folder, iso.Client(1, threads=1) as client:
        path, candidates = str(Path(folder, "pattern.mp4")), readers(client)
        # A test pattern, because the natural footage needs a network.
        subprocess.run(
            [sys.executable, Path(__file__).parents[1] / "examples/make_clip.py", path], check=True
        )
        torch.zeros(1, device="cuda")
        free = torch.cuda.mem_get_info()[0]
        cold = seconds(candidates["NVDEC"], path, [0])
        used = (free - torch.cuda.mem_get_info()[0]) / 1e6
        print(f"{torch.cuda.get_device_name()}: cold start {cold:.2f} s, {used:.0f} MB of GPU memory")
        for work, frames in WORK.items():
            times = {name: [] for name in candidates}
            for _ in range(ROUNDS):
                for name, read in candidates.items():
                    times[name].append(seconds(read, path, frames))
            medians = {name: statistics.median(values) for name, values in times.items()}
            for name, median in medians.items():
                print(
                    f"{work:22}{name:22}{1000 * median:7.1f} ms{medians['software, uploaded'] / median:7.2f}x"
                )


if __name__ == "__main__":
    main()
