"""The three reports that this project began with, in their reporters' own calls."""

import io
import itertools
import random

import numpy as np
import pytest
import torch

import isolated_decode as iso
from isolated_decode.compat import decord, torchvision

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


def test_read_video_refuses_a_file_too_large_for_memory_without_decoding_it():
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
