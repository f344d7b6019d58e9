"""`draft=True` changes pixels a little, and nothing else."""

import numpy as np
import pytest

from ..corpus import FILES, MORE, PLAIN
from ..support.videos import full_decode, numbers
from .test_valid_files import PATHS


@pytest.mark.parametrize("path", [PLAIN, FILES / "hevc_open_gop.mp4"], ids=lambda path: path.name)
def test_a_draft_is_the_same_frame_with_slightly_other_pixels(client, path):
    frames, exact = [0, 5, 23, 47, 48, 99], full_decode(path)
    draft = client.read(path, frames, draft=True).data
    assert numbers(draft) == frames
    errors = np.abs(draft.astype(int) - exact[frames]).mean(axis=(1, 2, 3))
    assert 0 < errors.min() <= errors.max() < 5
    assert np.array_equal(client.read(path.read_bytes(), frames[1:], draft=True).data, draft[1:])
    assert np.array_equal(client.read(path, frames).data, exact[frames])


@pytest.mark.parametrize("path", [FILES / "raw.h264", MORE / "vp9.mp4"], ids=lambda path: path.name)
def test_a_measured_stream_and_other_codecs_stay_exact(client, path):
    assert np.array_equal(client.read(path, [30, 40], draft=True).data, full_decode(path)[[30, 40]])


@pytest.mark.slow
@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.name)
def test_a_draft_of_any_file_shows_the_same_numbers(client, path):
    expected = numbers(client.read(path).data)
    with client.open(path, draft=True) as video:
        assert numbers(video[::7]) == expected[::7]
        assert numbers(video[:]) == expected


def test_a_draft_flags_the_same_damage(client):
    draft, exact = (
        client.read(FILES / "zeroed_middle.mp4", on_damage="mask", draft=d) for d in (True, False)
    )
    assert np.array_equal(draft.damaged, exact.damaged)
