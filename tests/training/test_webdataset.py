import pytest
import webdataset as wds
from torch.utils.data import DataLoader

import isolated_decode as iso
from isolated_decode.supervisor import launch
from isolated_decode.torch import WebDatasetDecoder, skip_bad_videos

from ..support.videos import numbers


@pytest.fixture(scope="module")
def shard(videos, tmp_path_factory):
    path = tmp_path_factory.mktemp("shards") / "shard.tar"
    with open(path, "wb") as file, wds.TarWriter(file) as writer:
        for number, video in enumerate(videos[:3]):
            content = b"<html>" if number == 1 else video.read_bytes()
            writer.write({"__key__": f"clip{number}", "front.mp4": content, "cls": number})
    return path


def decoded(shard, client, **handling):
    """Not `wds.WebDataset`, which leaves each shard open."""
    with open(shard, "rb") as stream:
        files = wds.tariterators.tar_file_expander([{"url": str(shard), "stream": stream}])
        samples = list(wds.tariterators.group_by_keys(files))
    return wds.decode(WebDatasetDecoder([0, 7], client=client), **handling)(samples)


def shown(samples):
    return [(sample["cls"], numbers(sample["front.mp4"])) for sample in samples]


def test_a_webdataset_in_a_dataloader_skips_bad_videos(shard):
    dataset = wds.WebDataset(str(shard), shardshuffle=False)
    dataset = dataset.decode(WebDatasetDecoder([0, 7]), handler=skip_bad_videos)
    loader = DataLoader(dataset, None, num_workers=1, multiprocessing_context="fork")
    assert shown(loader) == [(0, [0, 7]), (2, [200, 207])]


def test_webdatasets_own_handlers_work(shard, client):
    assert shown(decoded(shard, client, handler=wds.ignore_and_continue)) == [(0, [0, 7]), (2, [200, 207])]
    assert shown(decoded(shard, client, handler=wds.ignore_and_stop)) == [(0, [0, 7])]
    with pytest.raises(wds.autodecode.DecodingError) as caught:
        list(decoded(shard, client))
    assert isinstance(caught.value.__cause__, iso.InvalidVideoError)


def test_skip_bad_videos_names_the_member_and_lets_a_setup_error_through(shard, client, caplog, monkeypatch):
    list(decoded(shard, client, handler=skip_bad_videos))
    assert f"skipped clip1.front.mp4 in {shard}: InvalidVideoError" in caplog.text
    monkeypatch.setattr(launch, "SERVER_MODULE", "absent")
    with iso.Client() as broken, pytest.raises(iso.WorkerStartError):
        list(decoded(shard, broken, handler=skip_bad_videos))
