"""Every tool reaches the GPU path."""

import pytest

import isolated_decode as iso
from isolated_decode import default_client
from isolated_decode.compat import decord
from isolated_decode.compat.torchcodec.decoders import VideoDecoder
from isolated_decode.torch import ClipDataset

from ..corpus import FILES, PLAIN
from ..support.command import command
from .stand_in import driver
from .test_stand_in import needs_no_driver


def test_a_scan_says_which_decoder_vouches_and_software_checks_again(gpu_client, tmp_path):
    def decoders(device):
        videos = [PLAIN, FILES / "av1.mp4"]
        records = iso.scan(videos, client=gpu_client, device=device, output=tmp_path / "scan.jsonl")
        return {record.info.codec: (record.status, record.decoder) for record in records}

    assert decoders("cuda") == {"h264": ("ok", "nvdec"), "av1": ("ok", "software")}
    assert decoders("cpu") == {"h264": ("ok", "software"), "av1": ("ok", "software")}


def test_decords_gpu_context(gpu_client, monkeypatch):
    monkeypatch.setattr(default_client, "_client", gpu_client)
    assert decord.VideoReader(str(PLAIN), ctx=decord.gpu(0))[0].asnumpy().shape == (128, 192, 3)
    assert driver(gpu_client)["pictures"] > 0


@needs_no_driver
@pytest.mark.slow
def test_without_a_gpu_no_tool_falls_back(tmp_path):
    with pytest.raises(iso.DeviceUnavailableError):
        decord.VideoReader(str(PLAIN), ctx=decord.gpu(0))
    with pytest.raises(iso.DeviceUnavailableError):
        VideoDecoder(PLAIN, device="cuda")
    with pytest.raises(iso.DeviceUnavailableError):
        ClipDataset([PLAIN], [0], device="cuda")
    refused = command("scan", PLAIN, "-o", tmp_path / "scan.jsonl", "--device", "cuda", exit_code=1)
    assert "no NVIDIA driver" in refused.stderr
