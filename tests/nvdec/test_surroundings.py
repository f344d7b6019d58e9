"""The machines and processes that a GPU worker may find itself in."""

import os
import warnings

import pytest
import torch

import isolated_decode as iso
from isolated_decode import devices
from isolated_decode.supervisor import launch
from isolated_decode_worker.gpu import cuda
from isolated_decode_worker.sandbox import landlock

from ..corpus import PLAIN
from ..isolation.test_side_doors import landlock_version
from ..support.faults import report
from ..support.slow import slow

needs_landlock = pytest.mark.skipif(landlock_version() < 1, reason="this kernel has no Landlock")


def in_a_dataloader_worker(function):
    (result,) = torch.utils.data.DataLoader(
        [0], num_workers=1, collate_fn=lambda _: function(), multiprocessing_context="fork"
    )
    return result


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_STAND_IN_MORE_DEVICES", "1")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)


@pytest.mark.parametrize(("rank", "device"), [("1", 1), slow("2", 0), slow("-1", 0), slow("", 0)])
def test_a_dataloader_worker_decodes_on_its_ranks_gpu(gpu_client, two_gpus, monkeypatch, rank, device):
    monkeypatch.setenv("LOCAL_RANK", rank)
    assert in_a_dataloader_worker(lambda: report(gpu_client, "describe_device", device="cuda")) == device
    assert devices.checked("cuda") == "cuda:0"  # The training process goes by torch's current device.


@pytest.mark.slow
@pytest.mark.parametrize(("current", "device"), [(0, "cuda:1"), (2, "cuda:2")])
def test_the_rank_holds_once_a_dataloader_worker_has_started_cuda(two_gpus, monkeypatch, current, device):
    def choose():
        torch.cuda.is_initialized, torch.cuda.current_device = lambda: True, lambda: current
        return [devices.checked("cuda"), devices.checked("cuda:0")]

    monkeypatch.setenv("LOCAL_RANK", "1")
    assert in_a_dataloader_worker(choose) == [device, "cuda:0"]


@pytest.fixture
def without_landlock(gpu_client, faulty, monkeypatch):
    monkeypatch.setattr(launch, "SERVER_MODULE", "tests.support.worker_without_landlock")
    return faulty


@pytest.mark.parametrize("sandbox", ["auto", slow("required")])
def test_a_gpu_worker_without_landlock_is_refused(without_landlock, sandbox):
    client = without_landlock(sandbox=sandbox)
    with pytest.raises(iso.SandboxUnavailableError, match=r"your files.*landlock"):
        client.read(PLAIN, 0, device="cuda")
    assert client.read(PLAIN, 0).decoder == "software"  # There, seccomp alone keeps every file closed.


@pytest.mark.slow
def test_without_a_sandbox_landlock_is_not_missed(without_landlock):
    with warnings.catch_warnings(action="error"):
        assert without_landlock(sandbox="off").read(PLAIN, 0, device="cuda").decoder == "nvdec"


@pytest.mark.parametrize(
    "kernel", [("4.4.0", "#1 SMP Sun Jan 10 15:06:54 PST 2016"), ("4.19.0-gvisor", "#1")]
)
def test_the_advice_under_gvisor_is_not_about_our_sandbox(monkeypatch, kernel):
    monkeypatch.setattr(os, "uname", lambda: ("Linux", "host", *kernel, "x86_64"))
    assert "--nvproxy-allowed-driver-capabilities" in cuda.advice("CUDA_ERROR_NO_DEVICE")


@pytest.fixture
def wsl(tmp_path, monkeypatch):
    """The stand-in, like WSL2's libcuda, opens the real driver in another folder when it starts."""
    (library := tmp_path / "drivers/nv/libcuda.so.1.1").parent.mkdir(parents=True)
    library.touch()
    monkeypatch.setenv("CUDA_STAND_IN_READS", str(library))
    return tmp_path


def test_the_driver_can_read_wsls_folder(gpu_client, wsl, monkeypatch):
    assert "/usr/lib/wsl" in landlock.driver_grants()
    monkeypatch.setenv("CUDA_STAND_IN_WSL", str(wsl))
    monkeypatch.setattr(launch, "SERVER_MODULE", "tests.support.worker_with_moved_wsl")
    assert gpu_client.read(PLAIN, 0, device="cuda").decoder == "nvdec"


@pytest.mark.slow
@needs_landlock
def test_the_driver_can_read_no_other_folder(gpu_client, wsl):
    with pytest.raises(iso.DeviceUnavailableError, match=r'CUDA_ERROR_OPERATING_SYSTEM 304.*sandbox="off"'):
        gpu_client.read(PLAIN, 0, device="cuda")


@pytest.mark.slow
@needs_landlock
def test_mps_is_named_as_what_the_sandbox_blocks(gpu_client, faulty, tmp_path, monkeypatch):
    (shared := tmp_path / "shared memory").touch()
    monkeypatch.setenv("CUDA_STAND_IN_MPS", str(shared))
    with pytest.raises(iso.DeviceUnavailableError, match="a sandboxed worker cannot use MPS"):
        gpu_client.read(PLAIN, 0, device="cuda")
    assert faulty(sandbox="off").read(PLAIN, 0, device="cuda").decoder == "nvdec"
