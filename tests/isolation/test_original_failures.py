"""The three reports that this project began with."""

import io
import random
import warnings

import numpy as np
import pytest
import torch

import isolated_decode as iso

from ..corpus import FILES, HUGE, PLAIN
from ..support.processes import run_python
from ..support.slow import slow
from ..support.videos import full_decode


def as_read_only_tensor(data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns that it is not writable.
        return torch.frombuffer(data, dtype=torch.uint8)


@pytest.mark.parametrize("wrap", [bytes, as_read_only_tensor])
@pytest.mark.one_in(2)
def test_bytes_from_a_dataframe_give_frames_or_a_typed_error(client, plain_frames, wrap):
    valid = PLAIN.read_bytes()
    assert np.array_equal(client.read(wrap(valid)).data, plain_frames)
    outcomes = set()
    for seed in range(100):
        draws, data = random.Random(seed), bytearray(valid)
        start = 0 if seed % 2 else valid.rindex(b"moov")
        for _ in range(draws.choice([1, 4, 50])):
            data[draws.randrange(start, len(data))] = draws.randrange(256)
        try:
            assert len(client.read(wrap(bytes(data)), iso.Uniform(4), size=(32, 32)).data) == 4
            outcomes.add("frames")
        except iso.VideoError as error:
            assert "Traceback" not in (getattr(error, "stderr", None) or "")  # noqa: PT017
            outcomes.add("error")
    assert outcomes == {"frames", "error"}


def test_a_whole_long_video_is_refused_without_being_decoded(client):
    with pytest.raises(iso.LimitExceededError, match=r"41\.7 GiB.*smaller size.*chunks") as caught:
        client.read(HUGE, timeout=5)
    assert caught.value.limit == "max_output"


@pytest.mark.parametrize("frames", [64, slow(1800)])  # Even the first are more than the limits.
@pytest.mark.slow
def test_chunks_read_a_long_video_in_bounded_memory(frames):
    program = """
        import itertools, resource, sys
        import isolated_decode as iso
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        client = iso.Client(1, threads=2, limits=iso.Limits(memory="512MiB"))
        with client.open(sys.argv[1]) as video:
            frames = int(sys.argv[2])
            chunks = itertools.islice(video.chunks(4), frames // 4 if frames < len(video) else None)
            print(sum(chunk.data.nbytes for chunk in chunks))
    """
    assert (
        int(run_python(program, HUGE, frames, env={"OPENBLAS_NUM_THREADS": "1"})) == frames * 3840 * 2160 * 3
    )


@pytest.mark.parametrize("name", ["h264_bframes.mkv", "h264_bframes.mp4", "hevc_open_gop.mp4"])
@pytest.mark.one_in(2)
def test_the_last_frames_come_back_every_time(client, name):
    path = FILES / name
    last = full_decode(path)[-3:]
    for source in (path, path.read_bytes(), io.BytesIO(path.read_bytes())):
        with client.open(source) as video:
            for _ in range(10):
                assert np.array_equal(video[[97, 98, 99]], last)
                assert np.array_equal(video[-1], last[-1])
