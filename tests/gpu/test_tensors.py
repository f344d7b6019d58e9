"""Results that are converted on the GPU."""

import concurrent.futures

import pytest
import torch

import isolated_decode as iso
from isolated_decode.torch import ClipDataset, ClipLoader

from ..nvdec import conversions
from ..nvdec.conversions import check_agreement, colour_bars, natural

ON_GPU = {"device": "cuda", "output": "torch"}
_CYCLES_PER_SECOND = 2 * 10**9


@pytest.mark.parametrize("bits", [8, 10])
@pytest.mark.parametrize("options", conversions.OPTIONS, ids=str)
def test_every_option(client, bits, options):
    assert check_agreement(client, natural(bits), **options).data.is_cuda


@pytest.mark.parametrize("bits", [8, 10])
@pytest.mark.parametrize("scope", [conversions.LIMITED, conversions.FULL])
def test_every_matrix_and_range(client, bits, scope):
    for matrix in conversions.MATRICES:
        assert check_agreement(client, colour_bars(bits, matrix, scope)).decoder == "nvdec"


@pytest.mark.parametrize("orientation", conversions.ORIENTATIONS)
def test_every_orientation(client, orientation):
    for options in conversions.GEOMETRIES:
        assert check_agreement(client, natural(8, orientation), [1], **options).decoder == "nvdec"


def test_the_callers_precision_changes_no_pixel(client, monkeypatch):
    wanted = client.read(natural(), size=96, **ON_GPU).data
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    with torch.autocast("cuda"):
        assert torch.equal(client.read(natural(), size=96, **ON_GPU).data, wanted)


def test_a_read_does_not_wait_for_the_models_kernels(client):
    client.read(natural(), size=96, **ON_GPU)  # Loading a kernel, and taking memory, may wait for the device.
    torch.cuda._sleep(5 * _CYCLES_PER_SECOND)
    client.read(natural(), size=96, **ON_GPU)
    assert not torch.cuda.current_stream().query()
    torch.cuda.synchronize()


@pytest.mark.parametrize("by_loader", [False, True])
def test_a_result_that_is_dropped_stays_whole_for_the_kernels_that_wait(client, by_loader):
    def read(flip):
        if by_loader:
            return next(
                iter(ClipLoader(ClipDataset([natural()], [0], client=client, device="cuda", flip=flip)))
            )["video"]
        return client.read(natural(), flip=flip, **ON_GPU).data

    wanted = read(0).cpu()
    with torch.cuda.stream(torch.cuda.Stream()):
        data = read(0)
        torch.cuda._sleep(2 * _CYCLES_PER_SECOND)
        late = data.clone()
        del data
        for _ in range(4):
            read(1)
        assert torch.equal(late.cpu(), wanted)


def test_many_threads_at_once(client):
    def read(size):
        return client.read(natural(), size=size, **ON_GPU).data.cpu()

    sizes = list(range(64, 128, 2))
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        assert all(map(torch.equal, threads.map(read, sizes), map(read, sizes)))


def test_a_loaders_batch_equals_its_clips(client):
    views = [iso.View([0, 2], size=96), iso.View([1, 2], size=96, flip=1)]
    clips = ClipDataset([natural(8), natural(10)] * 2, views, client=client, device="cuda")
    (batch,) = ClipLoader(clips, 4)
    assert torch.equal(batch["video"], torch.stack([clips[index]["video"] for index in range(4)]))
