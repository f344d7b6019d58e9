"""PyAV's real CUDA path against a stand-in driver. It shows the plumbing, not pixels or speed."""

import ctypes.util
import os
import random
import shutil
import signal
import socket

import numpy as np
import pytest
import torch

import isolated_decode as iso

from ..corpus import FILES, MORE, PLAIN
from ..support import uncorrected
from ..support.command import command
from ..support.encodes import pictures
from ..support.faults import report
from ..support.videos import full_decode
from .stand_in import Fault, driver

needs_no_driver = pytest.mark.skipif(
    bool(ctypes.util.find_library("cuda")), reason="this machine has a driver"
)


@needs_no_driver
def test_without_a_driver_nothing_falls_back(client):
    with pytest.raises(iso.DeviceUnavailableError, match=r"no NVIDIA driver.*libcuda\.so\.1"):
        client.read(PLAIN, 0, device="cuda")
    with pytest.raises(iso.DeviceUnavailableError, match="torch cannot put a tensor on cuda:0"):
        client.read(PLAIN, 0, device=torch.device("cuda"), output="torch")
    with pytest.raises(ValueError, match="device"):
        client.read(PLAIN, 0, device="gpu")


@needs_no_driver
def test_a_missing_libnvcuvid_names_the_containers_capability(faulty, driver_folder, tmp_path, monkeypatch):
    shutil.copy(driver_folder / "libcuda.so.1", tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    with pytest.raises(iso.DeviceUnavailableError, match=r"libnvcuvid.*`video`"):
        faulty().read(PLAIN, 0, device="cuda")


def test_a_wrong_device_number_is_named(gpu_client):
    with pytest.raises(iso.DeviceUnavailableError, match="no CUDA device number 3: 1 can be seen"):
        gpu_client.read(PLAIN, 0, device="cuda:3")


def test_one_context_serves_every_video(gpu_client):
    for name in ("h264_bframes.mp4", "hevc_open_gop.mp4", "vp9_altref.webm", "h264.ts"):
        clip = gpu_client.read(FILES / name, [0], device="cuda")
        assert (clip.decoder, clip.fallback_reason) == ("nvdec", None)
    assert driver(gpu_client).items() >= {"contexts": 1, "pictures": 4}.items()
    assert gpu_client.read(PLAIN, 0).decoder == "software"


@pytest.mark.parametrize(
    "name", ["h264_bframes.mkv", "h264_open_gop.mp4", "hevc_open_gop.mp4", "vp8_altref.webm"]
)
@pytest.mark.one_in(2)
def test_the_last_frames_mixed_with_seeks(gpu_client, name):
    whole = gpu_client.read(FILES / name, device="cuda")
    assert whole.decoder == "nvdec"
    assert len({frame.tobytes() for frame in whole.data}) > 60
    draws = random.Random(0)
    with gpu_client.open(FILES / name, device="cuda") as video:
        for _ in range(10):
            for frames in ([97, 98, 99], [draws.randrange(100)], [-1]):
                clip = video.read(frames)
                assert clip.decoder == "nvdec"
                assert np.array_equal(clip.data, whole.data[frames])


@pytest.mark.parametrize(
    "path", [FILES / "odd_size.webm", MORE / "width_170.mp4"], ids=lambda path: path.name
)
def test_padded_pitch_and_odd_sizes(gpu_client, path):
    clip = gpu_client.read(path, [7], device="cuda")
    assert (clip.decoder, clip.data.shape) == ("nvdec", gpu_client.read(path, [7]).data.shape)
    luma = clip.data[0, :, :, 1] * (219 / 255)
    y, x = np.indices(luma.shape)
    assert min(np.abs(luma - (stamp + x + 2 * y) % 200).max() for stamp in range(199)) < 3


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        (FILES / "av1.mp4", "av1"),
        (FILES / "hdr_hlg_10bit.mov", "lacking required capabilities"),
        (MORE / "baseline.mp4", "not within range"),
        (MORE / "h264_422_10bit.mp4", "h264"),
        (MORE / "prores.mov", "prores: no hardware decoder"),
        (FILES / "raw.h264", "not as expected"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
@pytest.mark.one_in(2)
def test_what_nvdec_cannot_take_is_decoded_in_software_and_says_so(gpu_client, path, reason):
    clip = gpu_client.read(path, [1, -1], device="cuda")
    assert clip.decoder == "software"
    assert reason in clip.fallback_reason
    assert np.array_equal(clip.data, full_decode(path)[[1, -1]])
    assert gpu_client.stats().restarts == 0


def test_damage_is_judged_as_in_software(gpu_client):
    clips = [
        gpu_client.read(FILES / "zeroed_middle.mp4", on_damage="mask", device=d) for d in ("cpu", "cuda")
    ]
    assert np.array_equal(clips[0].damaged, clips[1].damaged)


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        (Fault.ABORT, iso.WorkerCrashedError, signal.SIGABRT.name),
        (Fault.FAIL, iso.WorkerCrashedError, "retired after a CUDA error"),
        (Fault.RUN_OUT_OF_MEMORY, iso.DeviceUnavailableError, "out of memory"),
    ],
)
def test_a_fault_in_the_driver_costs_one_worker(gpu_client, fault, error, words):
    before = gpu_client.read(PLAIN, [5], device="cuda")
    driver(gpu_client, fault)
    with pytest.raises(error, match=words):
        gpu_client.read(FILES / "vp9_altref.webm", [5], device="cuda")
    after = gpu_client.read(PLAIN, [5], device="cuda")
    assert (after.decoder, gpu_client.stats().restarts) == ("nvdec", 1)
    assert np.array_equal(after.data, before.data)


def test_a_gpu_worker_is_sandboxed_too(gpu_client, tmp_path):
    (tmp_path / "own").touch()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = str(tmp_path / "own"), listener.getsockname()[1], os.getpid()
        outcomes = report(gpu_client, "try_to_escape", *arguments, device="cuda")
    allowed = {name for name, outcome in outcomes.items() if outcome == "allowed"}
    without_landlock = set() if "landlock" in gpu_client.stats().sandbox else {"read", "write"}
    assert allowed == {"stat", "shared memory", "executable memory"} | without_landlock


def test_host_output_works_in_a_forked_dataloader_worker(gpu_client):
    def collate(paths):
        return gpu_client.read(paths[0], [3], device="cuda").decoder

    loader = torch.utils.data.DataLoader(
        [PLAIN], num_workers=1, collate_fn=collate, multiprocessing_context="fork"
    )
    assert list(loader) == ["nvdec"]


def test_doctor_starts_a_gpu_worker(driver_folder):
    output = command("doctor", env={**os.environ, "LD_LIBRARY_PATH": str(driver_folder)}).stdout
    assert "ready to decode on cuda:0, where NVDEC decoded a test clip exactly" in output
    assert "h264, hevc, vp9, vp8, mpeg1video, mpeg2video, mpeg4, vc1, mjpeg\n" in output


@pytest.mark.parametrize(("codec", "size"), [("libx264", (128, 112)), ("mpeg2video", (127, 111))])
def test_frames_are_deinterlaced_however_they_are_read(gpu_client, codec, size):
    frames = uncorrected.woven(pictures("natural", *size, 24), "bff")
    video = uncorrected.written(frames, codec, {"flags": "+ildct+ilme", "g": "4"})
    whole = gpu_client.read(video, device="cuda", correct="all", pixel_format="gray")
    assert whole.decoder == "nvdec"
    plain = gpu_client.read(video, device="cuda", pixel_format="gray").data
    assert np.array_equal(whole.data[:, 1::2], plain[:, 1::2])  # The first field is kept.
    assert not np.array_equal(whole.data[:, ::2], plain[:, ::2])
    some = gpu_client.read(video, [4, 9], device="cuda", correct="all", pixel_format="gray")
    assert np.array_equal(some.data, whole.data[[4, 9]])


@pytest.mark.parametrize("size", [(128, 112), (127, 111)])
def test_hdr_that_only_the_container_states_is_tone_mapped(gpu_client, size):
    frames = uncorrected.yuv_frames(pictures("flat", *size, 2))
    video = uncorrected.written(frames, "libvpx-vp9", container="webm", color_trc=uncorrected.PQ)
    clip = gpu_client.read(video, device="cuda", correct="hdr")
    assert (clip.decoder, clip.info.hdr) == ("nvdec", True)
    plain = gpu_client.read(video, device="cuda").data
    assert abs(np.median(clip.data[(plain >= 146) & (plain <= 150)]) - 228) <= 3  # Both are PQ's white.
