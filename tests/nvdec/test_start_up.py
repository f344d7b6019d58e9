"""A GPU worker proves that NVDEC decodes before it is given a video."""

import os

import pytest

import isolated_decode as iso
from isolated_decode import internal
from isolated_decode.supervisor import deaths

from ..corpus import PLAIN
from ..support.command import command
from ..support.slow import slow
from .stand_in import Fault


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (
            Fault.LACK_NVDEC,
            "failed to decode a test clip.*cuvidGetDecoderCaps.*CUDA_ERROR_NO_DEVICE.*container",
        ),
        (Fault.DECODE_WRONGLY, "failed to decode a test clip.*wrong pixels"),
        slow(Fault.DECLINE, "failed to decode a test clip.*lacking required capabilities"),
        slow(Fault.FAIL, "failed to decode a test clip.*cuvidDecodePicture.*CUDA_ERROR_ILLEGAL_ADDRESS"),
        slow(Fault.FAIL_TO_DOWNLOAD, "failed to decode a test clip.*cuMemcpy2D"),
        slow(Fault.REFUSE_TO_DOWNLOAD, "failed to decode a test clip.*could not be downloaded"),
        slow(Fault.RUN_OUT_OF_MEMORY, "CUDA device 0 is out of memory"),
        slow(Fault.FAIL_TO_ALLOCATE, "CUDA device 0 is out of memory"),
        slow(Fault.ABORT, "while it tested CUDA device 0, a new worker was killed by SIGABRT"),
    ],
)
def test_a_device_that_fails_the_test_is_unavailable(gpu_client, monkeypatch, fault, cause):
    monkeypatch.setenv("CUDA_STAND_IN_FAULT", str(fault))
    with pytest.raises(iso.DeviceUnavailableError, match=cause):
        gpu_client.read(PLAIN, 0, device="cuda")
    assert (gpu_client.stats().worker_pids, gpu_client.stats().crashes) == ((), 0)


@pytest.mark.slow
def test_a_device_that_hangs_is_unavailable_until_it_recovers(gpu_client, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("CUDA_STAND_IN_FAULT", str(Fault.HANG))
        patch.setattr(deaths, "_SECONDS_TO_START", 3)
        with pytest.raises(iso.DeviceUnavailableError, match=r"tested CUDA device 0.*not ready within 3 s"):
            gpu_client.read(PLAIN, 0, device="cuda")
    assert gpu_client.read(PLAIN, 0, device="cuda").decoder == "nvdec"


@pytest.mark.slow
def test_the_users_limits_do_not_apply_to_the_test_clip(gpu_client, faulty):
    assert "h264" in internal.worker_report(faulty(max_pixels=100, max_frames=1), "cuda").device_codecs


@pytest.mark.slow
def test_the_codecs_are_the_drivers_answers(gpu_client, monkeypatch):
    monkeypatch.setenv("CUDA_STAND_IN_HAS_AV1", "1")
    codecs = internal.worker_report(gpu_client, "cuda").device_codecs
    assert ("av1" in codecs, "av1 10-bit" in codecs) == (True, False)


@pytest.mark.slow
def test_doctor_shows_why_the_test_failed(driver_folder):
    broken = {"LD_LIBRARY_PATH": str(driver_folder), "CUDA_STAND_IN_FAULT": str(Fault.DECODE_WRONGLY)}
    output = command("doctor", env=os.environ | broken).stdout
    assert "not usable: NVDEC on CUDA device 0 failed to decode a test clip (it gave wrong pixels)" in output
