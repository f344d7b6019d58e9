import pytest

from ..support.videos import encode
from .clips import FRAMES_EACH, Corpus

_VIDEOS = 6


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    """Video `n` shows the numbers from `100 * n` on."""
    folder = tmp_path_factory.mktemp("videos")
    options = {"preset": "veryfast"}
    return [
        encode(folder / f"{n}.mp4", range(100 * n, 100 * n + FRAMES_EACH), options=options)
        for n in range(_VIDEOS)
    ]


@pytest.fixture
def corpus(videos, tmp_path):
    return Corpus(videos, tmp_path)
