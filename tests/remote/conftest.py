import pytest

from isolated_decode.reading import exchange
from isolated_decode.sources.remote import download

from ..corpus import PLAIN
from ..support.long_videos import ten_minutes
from ..support.servers import sampled_etag, web_server


@pytest.fixture(scope="session")
def long_videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    return {
        place: ten_minutes(folder / f"{place}.mp4", index_first=place == "front")
        for place in ("front", "back")
    }


@pytest.fixture(scope="session")
def long_video(long_videos):
    return long_videos["back"]


@pytest.fixture(scope="package")
def served(long_video):
    return {"short.mp4": PLAIN.read_bytes(), "long.mp4": long_video.read_bytes()}


@pytest.fixture
def web(served):
    with web_server(served) as server:
        server.etag = sampled_etag
        yield server


@pytest.fixture
def tiny_steps(monkeypatch):
    """Makes the smallest files of the corpus come by ranges, with hardly a byte to spare."""
    for name, size in {
        "_SMALL_FILE_BYTES": 0,
        "_BRIDGED_BYTES": 0,
        "_FIRST_EXTRA_BYTES": 16,
        "_CALL_BYTES": 2048,
    }.items():
        monkeypatch.setattr(download, name, size)
    monkeypatch.setattr(exchange, "Download", lambda *given: download.Download(*given[:4], first_bytes=2048))
