"""The three reports that this project began with, in their reporters' own calls."""

import base64
import gc
import io
import itertools
import random

import numpy as np
import pytest
import torch

import isolated_decode as iso
from isolated_decode import limits
from isolated_decode.common import machine
from isolated_decode.compat import _streams, decord, torchvision
from isolated_decode.compat.torchcodec.decoders import VideoDecoder

from ..corpus import FILES, HUGE, PLAIN
from ..support.videos import full_decode, numbers
from .videos import raises_all


@pytest.mark.filterwarnings("ignore:The given buffer is not writable")
def test_a_video_reader_over_a_tensor_of_bytes():
    def first_frames(data):
        reader = torchvision.io.VideoReader(torch.frombuffer(data, dtype=torch.uint8), "video")
        return [item["data"].permute(1, 2, 0) for item in itertools.islice(reader, 10)]

    torchvision.set_video_backend("video_reader")
    valid, outcomes = PLAIN.read_bytes(), set()
    for seed in range(30):
        draws, data = random.Random(seed), bytearray(valid)
        for _ in range(draws.choice([1, 50])):
            data[draws.randrange(valid.rindex(b"moov"), len(data))] = draws.randrange(256)
        try:
            outcomes.add(len(first_frames(bytes(data))))
        except iso.VideoError:
            outcomes.add("error")
    assert {10, "error"} <= outcomes
    assert numbers(first_frames(valid)) == list(range(10))


def test_read_video_refuses_a_file_too_large_for_memory_without_decoding_it(monkeypatch):
    monkeypatch.setattr(machine, "available_memory", lambda: 32 << 30)
    with iso.Client(1, limits=iso.Limits(timeout=10)) as impatient:
        iso.set_default_client(impatient)
        with raises_all(iso.LimitExceededError, RuntimeError, match=r"41\.7 GiB"):
            torchvision.io.read_video(str(HUGE), pts_unit="sec")


class LastFrames(torch.utils.data.Dataset):
    def __init__(self, path):
        self.path = path

    def __getitem__(self, number):
        source = io.BytesIO(self.path.read_bytes()) if number % 2 else str(self.path)
        reader = decord.VideoReader(source, ctx=decord.cpu(0))
        return np.stack([reader.get_batch(range(len(reader) - 3, len(reader))).asnumpy() for _ in range(5)])


def loader(path, count):
    return torch.utils.data.DataLoader(
        LastFrames(path), None, sampler=range(count), num_workers=2, multiprocessing_context="fork"
    )


@pytest.mark.parametrize("name", ["h264_bframes.mkv", "hevc_open_gop.mp4"])
def test_get_batch_of_the_last_frames_in_a_dataloader(name):
    batches = torch.cat(list(loader(FILES / name, 4)))
    assert np.array_equal(batches, np.stack([full_decode(FILES / name)[-3:]] * 20))


def test_an_error_in_a_dataloader_keeps_both_its_types():
    batches = iter(loader(FILES / "truncated_faststart.mp4", 1))
    with raises_all(iso.DamagedVideoError, decord.DECORDError):
        next(batches)
    assert list(batches) == []  # This ends its workers. Left to the garbage collector, that takes 5 s.


@pytest.mark.slow
def test_a_drop_in_reads_what_fits_in_memory_unless_a_limit_is_set(monkeypatch):
    def frames_and_samples():
        frames, samples, _ = torchvision.io.read_video(str(FILES / "h264_bframes.mp4"), pts_unit="sec")
        return frames.shape, samples.shape, VideoDecoder(PLAIN, output_dtype=torch.float32)[:].shape

    expected = frames_and_samples()
    monkeypatch.setattr(limits, "_MOST_AUTOMATIC_BYTES", 100_000)
    with iso.Client(1) as automatic, iso.Client(1, limits=iso.Limits(max_output=100_000)) as limited:
        iso.set_default_client(automatic)
        assert frames_and_samples() == expected
        with pytest.raises(iso.LimitExceededError):
            automatic.read(PLAIN)
        iso.set_default_client(limited)
        with pytest.raises(iso.LimitExceededError):
            frames_and_samples()


def test_a_data_url_is_read_as_ffmpeg_reads_it():
    assert len(VideoDecoder("data:video/mp4;base64," + base64.b64encode(PLAIN.read_bytes()).decode())) == 100


def test_in_a_server_each_source_has_a_worker_that_ends_with_its_decoder(monkeypatch):
    taken = []
    monkeypatch.setattr(_streams, "_is_serving", True)
    with iso.FreshClients(spares=1) as clients:
        take = clients.take
        monkeypatch.setattr(clients, "take", lambda: taken.append(take()) or taken[-1])
        monkeypatch.setattr(_streams, "clients_like", lambda _: clients)
        first, second = VideoDecoder(PLAIN), VideoDecoder(PLAIN)
        assert torch.equal(first[3], second[3])
        (one,), (other,) = (client.stats().worker_pids for client in taken)
        assert one != other
        del first, second
        with pytest.raises(iso.InvalidVideoError):
            VideoDecoder(b"not a video")
        gc.collect()
        assert len(taken) == 3
        for client in taken:
            with pytest.raises(ValueError, match="closed"):
                client.probe(PLAIN)
