"""Whatever goes wrong in the device, no pixels are wrong and no file gets the blame."""

import numpy as np
import pytest

import isolated_decode as iso

from ..corpus import FILES, PLAIN
from ..support.slow import slow
from ..support.videos import full_decode
from .stand_in import Fault, driver


@pytest.mark.parametrize("fault", [Fault.FAIL_TO_DOWNLOAD, slow(Fault.FAIL_TO_SYNCHRONISE)])
def test_an_error_that_ffmpeg_only_logs_retires_the_worker(gpu_client, fault):
    driver(gpu_client, fault)
    with pytest.raises(iso.WorkerCrashedError, match="retired after a CUDA error"):
        gpu_client.read(PLAIN, [0], device="cuda")


@pytest.mark.slow
def test_a_refused_download_is_made_up_for_in_software(gpu_client):
    driver(gpu_client, Fault.REFUSE_TO_DOWNLOAD)
    clip = gpu_client.read(PLAIN, [0], device="cuda")
    assert (clip.decoder, "could not be downloaded" in clip.fallback_reason) == ("software", True)
    assert np.array_equal(clip.data, full_decode(PLAIN)[:1])


def test_a_full_gpu_is_not_taken_for_the_workers_memory_limit(gpu_client):
    driver(gpu_client, Fault.FAIL_TO_ALLOCATE)
    with pytest.raises(iso.DeviceUnavailableError, match="CUDA device 0 is out of memory"):
        gpu_client.read(PLAIN, [0], device="cuda")


@pytest.mark.slow
def test_a_limit_holds_on_a_gpu_as_in_software(driver_folder, faulty, monkeypatch):
    """NVDEC rounds an odd size up, which must not take a frame over the limit."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver_folder))
    _, height, width, _ = full_decode(path := FILES / "odd_size.webm").shape
    assert faulty(max_pixels=width * height).read(path, [0], device="cuda").data.shape[1:3] == (height, width)
    with pytest.raises(iso.LimitExceededError):
        faulty(max_pixels=width * height - 1).read(path, [0], device="cuda")
