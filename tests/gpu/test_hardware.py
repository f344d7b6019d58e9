"""What only a real GPU can show. Run with `make test-gpu`."""

import ctypes
import io
import os
import random
import signal
import socket

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import isolated_decode as iso
from isolated_decode import internal
from isolated_decode.compat import decord
from isolated_decode.compat.torchcodec.decoders import VideoDecoder
from isolated_decode.torch import ClipDataset, ClipLoader

from ..corpus import HUGE, MORE, barcode
from ..nvdec.unstated_depth import without_reorder_depth
from ..support.faults import report
from ..support.processes import wait_until_decoding
from ..support.videos import encode, full_decode, numbers

FRAMES = 60
# NVDEC declines small frames, so the corpus will not do.
ENCODINGS = {
    "h264.mp4": {"codec": "libx264", "options": {"g": "24", "bf": "3"}},
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": "log-level=none:keyint=24"}},
    "hevc_10bit.mp4": {
        "codec": "libx265",
        "pix_fmt": "yuv420p10le",
        "options": {"x265-params": "log-level=none"},
    },
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "24", "cpu-used": "5"}},
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder, pictures = tmp_path_factory.mktemp("videos"), [barcode.draw(n, 384, 256) for n in range(FRAMES)]
    made = {name: encode(folder / name, pictures, **encoding) for name, encoding in ENCODINGS.items()}
    odd = [barcode.draw(number, 383, 257) for number in range(FRAMES)]
    return made | {"odd.webm": encode(folder / "odd.webm", odd, **ENCODINGS["vp9.webm"])}


def test_the_decode_library_loads():
    assert ctypes.CDLL("libnvcuvid.so.1").cuvidCreateDecoder


def test_a_worker_starts_inside_its_sandbox(client):
    on_gpu, in_software = (set(internal.worker_report(client, each).layers) for each in ("cuda", "cpu"))
    # Where the kernel ignores the limit on data, as gVisor does, only software workers have another.
    assert on_gpu >= in_software - {"memory"} >= {"seccomp"}


def test_the_driver_lists_the_codecs_that_these_tests_need(client):
    assert {"h264", "hevc", "hevc 10-bit", "vp9"} <= set(internal.worker_report(client, "cuda").device_codecs)


@pytest.mark.parametrize("name", ENCODINGS)
def test_pixels_equal_the_software_decoders(client, videos, name):
    clip = client.read(videos[name], device="cuda")
    assert (clip.decoder, clip.fallback_reason) == ("nvdec", None)
    assert np.array_equal(clip.data, full_decode(videos[name]))


def test_an_odd_size_differs_in_its_last_row_at_most(client, videos):
    clip = client.read(videos["odd.webm"], device="cuda")
    assert clip.decoder == "nvdec"
    assert np.array_equal(clip.data[:, :-4], full_decode(videos["odd.webm"])[:, :-4])


@pytest.mark.parametrize("name", ENCODINGS)
def test_the_last_frames_mixed_with_seeks(client, videos, name):
    draws = random.Random(0)
    with client.open(videos[name], device="cuda") as video:
        for _ in range(20):
            for frames in ([57, 58, 59], [draws.randrange(FRAMES)]):
                clip = video.read(frames)
                assert (clip.decoder, numbers(clip.data)) == ("nvdec", frames)


def test_a_tensor_and_this_context_outlive_a_killed_worker(videos):
    with iso.Client(1) as client:
        tensor = client.read(videos["h264.mp4"], [1, 2], device="cuda", output="torch").data
        future = client.submit(HUGE, size=16, device="cuda")
        os.kill(wait_until_decoding(client), signal.SIGKILL)
        assert isinstance(future.exception(), iso.WorkerCrashedError)
        assert tensor.is_cuda
        assert numbers((tensor + 0).cpu()) == [1, 2]
        assert client.read(videos["h264.mp4"], [3], device="cuda").decoder == "nvdec"


def test_the_sandbox_holds(faulty, tmp_path):
    (tmp_path / "own").touch()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = str(tmp_path / "own"), listener.getsockname()[1], os.getpid()
        outcomes = report(faulty(), "try_to_escape", *arguments, device="cuda")
    assert "allowed" not in [outcomes[attempt] for attempt in ("connect", "exec", "fork", "signal", "chmod")]


class LastFrames:
    """decord's report: the last frames, again and again, from a path and a BytesIO."""

    def __init__(self, path):
        self.path = path

    def __len__(self):
        return 8

    def __getitem__(self, index):
        source = io.BytesIO(self.path.read_bytes()) if index % 2 else self.path
        with iso.open(source, device="cuda") as video:
            clips = [video.read([-3, -2, -1]) for _ in range(5)]
        return {(clip.decoder, *numbers(clip.data)) for clip in clips}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_last_frames_inside_a_dataloader(videos, method):
    torch.zeros(1, device="cuda")  # A forked child can then use no CUDA of its own.
    loader = DataLoader(
        LastFrames(videos["h264.mp4"]), batch_size=None, num_workers=2, multiprocessing_context=method
    )
    assert list(loader) == [{("nvdec", 57, 58, 59)}] * 8


@pytest.mark.parametrize("name", ["prores.mov", "screen_rgb.mkv"])
def test_what_no_nvdec_takes_is_decoded_in_software(client, fallbacks, name):
    clip = client.read(MORE / name, device="cuda")
    assert (clip.decoder, clip.fallback_reason) == ("software", fallbacks.pop())
    assert np.array_equal(clip.data, full_decode(MORE / name))


def test_av1_is_decoded_by_nvdec_if_the_driver_lists_it(client, fallbacks, tmp_path):
    pictures = [barcode.draw(number, 384, 256) for number in range(FRAMES)]
    path = encode(tmp_path / "av1.mp4", pictures, codec="libsvtav1", options={"g": "24", "preset": "10"})
    clip = client.read(path, device="cuda")
    if "av1" in internal.worker_report(client, "cuda").device_codecs:
        assert (clip.decoder, clip.fallback_reason) == ("nvdec", None)
    else:
        assert (clip.decoder, clip.fallback_reason) == ("software", fallbacks.pop())
    assert np.array_equal(clip.data, full_decode(path))


@pytest.mark.parametrize("suffix", [".mkv", ".mp4"])
def test_h264_that_does_not_state_its_reorder_depth(client, tmp_path, suffix):
    clip = client.read(path := without_reorder_depth(tmp_path, suffix), device="cuda")
    assert (clip.decoder, clip.fallback_reason) == ("nvdec", None)
    assert np.array_equal(clip.data, client.read(path).data)


def test_the_tools_reach_the_gpu(client, videos):
    path = videos["h264.mp4"]
    (batch,) = ClipLoader(ClipDataset([path] * 2, [4], client=client, device="cuda"), 2)
    assert (batch["video"].is_cuda, numbers(batch["video"][:, 0].cpu())) == (True, [4, 4])
    (batch,) = ClipLoader(ClipDataset([path], [4], client=client), pin_memory=True)
    assert batch["video"].is_pinned()
    frame = VideoDecoder(path, device="cuda", dimension_order="NHWC")[5]
    assert (frame.is_cuda, numbers([frame.cpu()])) == (True, [5])
    assert numbers(decord.VideoReader(str(path), ctx=decord.gpu(0)).get_batch([6]).asnumpy()) == [6]
    assert [(r.status, r.decoder) for r in iso.scan(path, client=client, device="cuda")] == [("ok", "nvdec")]
