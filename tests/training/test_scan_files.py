import shutil

from torch.utils.data import Subset

import isolated_decode as iso
from isolated_decode.torch import ClipDataset, ClipLoader, SkipErrors

from ..corpus import FILES, PLAIN


def test_a_scans_bad_videos_are_left_out_until_they_change(client, tmp_path):
    originals = [FILES / "html_error.mp4", PLAIN, FILES / "zeroed_middle.mp4", FILES / "vfr.mp4"]
    paths = [shutil.copy(original, tmp_path / f"{n}.mp4") for n, original in enumerate(originals)]
    scan = tmp_path / "scan.jsonl"
    assert len(list(iso.scan(paths, client=client, output=scan))) == 4

    def dataset(**arguments):
        return ClipDataset(paths, [0], labels=[10, 11, 12, 13], client=client, **arguments)

    assert [(sample["index"], sample["label"]) for sample in dataset(scan=scan)] == [(0, 11), (1, 13)]
    loader = ClipLoader(dataset(), 2, scan=scan)
    assert len(loader) == 1
    assert [(batch["index"].tolist(), batch["label"].tolist()) for batch in loader] == [([1, 3], [11, 13])]
    nested = ClipLoader(Subset(dataset() + dataset(), [7, 6, 1, 0]), 2, scan=scan)
    assert [batch["label"].tolist() for batch in nested] == [[13, 11]]
    shutil.copy(PLAIN, paths[0])
    assert list(dataset(scan=scan).labels) == [10, 11, 13]


def test_no_replacement_is_one_of_a_scans_bad_videos(client, tmp_path):
    cut = [shutil.copy(FILES / "truncated.mkv", tmp_path / f"{n}.mkv") for n in range(20)]
    list(iso.scan(cut, client=client, output=tmp_path / "scan.jsonl", depth="packets"))
    dataset = SkipErrors(ClipDataset([*cut, tmp_path / "absent.mp4", PLAIN], 0, client=client))
    (batch,) = ClipLoader(dataset, 2, scan=tmp_path / "scan.jsonl")
    assert batch["index"].tolist() == [21, 21]
