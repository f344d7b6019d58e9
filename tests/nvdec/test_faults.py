"""Whatever goes wrong in the device, no pixels are wrong and no file gets the blame."""

import numpy as np
import pytest

import isolated_decode as iso
from isolated_decode.torch import SkipErrors

from ..corpus import FILES, PLAIN
from ..support.faults import with_fault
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


class OnAFailingDriver:
    """The driver passes each worker's start-up test, and then fails on the first video."""

    def __init__(self, client, fault):
        self.client, self.fault = client, fault

    def __len__(self):
        return 2

    def __getitem__(self, index):
        if index == 0:
            driver(self.client, self.fault)
            self.client.read(PLAIN, [0], device="cuda")
        return index


@pytest.mark.parametrize("fault", [Fault.ABORT, slow(Fault.HANG), slow(Fault.FAIL)])
def test_a_fault_that_repeats_quarantines_no_file(gpu_client, faulty, tmp_path, fault):
    client, file = faulty(stall=1) if fault == Fault.HANG else gpu_client, tmp_path / "quarantine"
    assert SkipErrors(OnAFailingDriver(client, fault), quarantine=file)[0] == 1
    assert (client.stats().restarts, file.read_text()) == (2, "")


@pytest.mark.slow
def test_a_scan_on_a_gpu_tries_a_crashed_video_again(gpu_client, tmp_path):
    (path := tmp_path / "video.mp4").write_bytes(with_fault("describe_and_crash"))
    for _ in range(2):
        before = gpu_client.stats().crashes
        (record,) = iso.scan(path, client=gpu_client, device="cuda", output=tmp_path / "scan.jsonl")
        assert (record.status, gpu_client.stats().crashes) == ("crashed", before + 1)
