import pytest

from isolated_decode.supervisor import launch

from .support import MIXED, write_files


@pytest.fixture
def mixed(tmp_path):
    return write_files(tmp_path / "videos", MIXED)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "scan.jsonl"


@pytest.fixture
def faulty(faulty, monkeypatch):
    monkeypatch.setattr(launch, "SERVER_MODULE", "tests.scanning.faulty_worker")
    return faulty
