import cProfile
import io
import json
import pickle
import random
import sys

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

import isolated_decode as iso
from isolated_decode.torch import ClipDataset, SkipErrors

from ..corpus import FILES, PLAIN
from ..support.videos import numbers


def test_a_sample_has_its_video_index_and_label(client, videos):
    dataset = ClipDataset(videos, [0, 5], labels=["a", "b", "c", "d", "e", "f"], client=client)
    sample = dataset[-2]
    assert (numbers(sample.pop("video")), sample) == ([400, 405], {"index": 4, "label": "e"})
    assert [sample["index"] for sample in dataset] == list(range(6))


def test_options_and_the_transform_apply(client):
    options = {"size": 32, "crop": (32, 32), "layout": "CTHW", "client": client}
    dataset = ClipDataset(
        [PLAIN, FILES / "odd_size.webm"], iso.Uniform(2), transform=torch.Tensor.float, **options
    )
    batch = default_collate(list(dataset))
    assert (list(batch), batch["video"].shape) == (["video", "index"], (2, 3, 2, 32, 32))
    assert batch["video"].dtype == torch.float32


def test_every_kind_of_source_and_of_sequence_is_taken(client, videos):
    content = videos[1].read_bytes()
    mixed = [str(videos[1]), content, iso.ByteRange(videos[1], 0, len(content)), io.BytesIO(content)]
    for sources in (mixed, iter(mixed), mixed[1:], np.array([str(videos[1])]), {videos[1]: 0}.keys()):
        dataset = pickle.loads(pickle.dumps(ClipDataset(sources, iter([3]), client=client)))
        assert {numbers(client.read(source, 3).data)[0] for source in dataset.sources} == {103}
    assert numbers(dataset[0]["video"]) == numbers(dataset[0]["video"]) == [103]


def test_a_long_list_survives_pickling():
    paths = [f"/videos/{number:060}\udce9.mp4" for number in range(20_000)]
    dataset = pickle.loads(pickle.dumps(ClipDataset(paths, 0, labels=torch.arange(20_000))))
    assert (list(dataset.sources), dataset.sources[-2:], dataset.labels[7]) == (paths, paths[-2:], 7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sources": "a.mp4"}, "sources must be a list"),
        ({"sources": {"a.mp4"}}, "with an order"),
        ({"labels": [1, 2]}, "1 sources, but 2 labels"),
        ({"frames": iso.Uniform}, "not the class"),
        ({"sizes": 3}, "there is no option 'sizes'"),
        ({"output": "numpy"}, "tensors"),
        ({"transform": 3}, "callable"),
        ({"client": 3}, "Client"),
    ],
)
def test_a_bad_argument_is_refused_at_once(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ClipDataset(**{"sources": ["a.mp4"], "frames": 0, **arguments})


def test_from_folder_numbers_classes_in_sorted_order(tmp_path, caplog):
    others = ("run/._a.mkv", "run/x.txt", ".cache/d.mp4", "idle/x.txt", "e.mp4")
    videos = ("jump/1/c.avi", "run/a.mkv", "run/b.MP4")
    for name in videos + others:
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).touch()
    (tmp_path / "run/loop").symlink_to(tmp_path)
    dataset = ClipDataset.from_folder(tmp_path, 0)
    assert list(dataset.sources) == [f"{tmp_path}/{name}" for name in videos]
    assert (list(dataset.labels), dataset.classes) == ([1, 2, 2], ["idle", "jump", "run"])
    assert "e.mp4" in caplog.text
    assert list(ClipDataset.from_folder(tmp_path, 0, classes=["run", "jump"]).labels) == [1, 0, 0]
    with pytest.raises(ValueError, match=r"'jump' .* not one of the classes"):
        ClipDataset.from_folder(tmp_path, 0, classes=["run"])
    with pytest.raises(ValueError, match="each class needs a sub-folder"):
        ClipDataset.from_folder(tmp_path / "jump/1", 0)


def listed(*labels, **arguments):
    text = "".join(f"{number}.mp4;{label}\n" for number, label in enumerate(labels))
    dataset = ClipDataset.from_list(io.BytesIO(text.encode()), 0, **arguments)
    return repr(dataset.labels and list(dataset.labels)), dataset.classes


def test_from_list_reads_labels_as_numbers_or_as_names():
    assert listed("3", "12.0", "-1", "1e1") == ("[3, 12, -1, 10]", None)
    assert listed("9007199254740993", "2.0") == ("[9007199254740993, 2]", None)
    assert listed("0.5", "2") == ("[0.5, 2.0]", None)
    assert listed("run", "high jump", "run") == ("[1, 0, 1]", ["high jump", "run"])
    assert listed("run", "7", classes=["a", "7", "run"]) == ("[2, 1]", ["a", "7", "run"])
    assert listed("a", "A", classes=["A", "a"]) == ("[1, 0]", ["A", "a"])
    assert listed("1", "0", classes=["a", "b"]) == ("[1, 0]", ["a", "b"])
    assert listed("", "") == listed("1", label_column=False) == ("None", None)


def test_labels_that_are_passed_take_the_place_of_a_lists_own():
    file = io.BytesIO(b"a.mp4 1 2\nb.mp4 0\n")
    dataset = ClipDataset.from_list(file, 0, labels=[[1, 2], [0]], classes=["x", "y", "z"])
    assert (list(dataset.labels), dataset.classes) == ([[1, 2], [0]], ["x", "y", "z"])


@pytest.mark.parametrize(
    ("labels", "classes", "message"),
    [
        ((), None, "lists no videos"),
        (("1", ""), None, "line 2: it has no label"),
        (("1", "n/a"), None, "line 2: 'n/a' is not a number"),
        (("1 2", "3"), None, "line 1: '1 2' is not one label"),
        (("run", "RUN"), None, "line 2: 'RUN' may be 'run'"),
        (("high jump", "x", "\uff48igh_jump."), None, "line 3: .* may be 'high jump'"),
        (("a", "c"), ["a", "b"], "line 2: 'c' is not one of the classes"),
        (("0", "2"), ["a", "b"], "line 2: '2' is not one of the classes"),
    ],
)
def test_from_list_refuses_labels_that_it_would_have_to_guess(labels, classes, message):
    with pytest.raises(ValueError, match=message):
        listed(*labels, classes=classes)


def test_relative_paths_start_where_the_files_are(client, videos, tmp_path, monkeypatch):
    (file := tmp_path / "train.csv").write_text("2.mp4 7\n")
    assert list(ClipDataset.from_list(file, 0).sources) == [f"{tmp_path}/2.mp4"]
    sample = ClipDataset.from_list(file, 0, root=videos[2].parent, client=client)[0]
    assert (numbers(sample["video"]), sample["label"]) == ([200], 7)
    monkeypatch.chdir(videos[2].parent)
    assert numbers(ClipDataset.from_list(file, 0, client=client)[0]["video"]) == [200]


def test_from_list_takes_an_encoding(tmp_path):
    (file := tmp_path / "train.csv").write_text("영상,종류\n춤.mp4,춤\n", "cp949")
    dataset = ClipDataset.from_list(file, 0, encoding="cp949", path_column="영상")
    assert (list(dataset.sources), dataset.classes) == ([f"{tmp_path}/춤.mp4"], ["춤"])


def test_torchvision_is_not_let_loose_on_the_wrong_axes(client, monkeypatch):
    """tests/peers/test_transforms.py has the real one."""
    functional = {"__name__": "torchvision.transforms.functional"}
    exec("def hflip(image): return image.flip(-1)", functional)
    monkeypatch.setitem(sys.modules, "torchvision.transforms", functional)
    dataset = ClipDataset([PLAIN], 0, transform=lambda video: functional["hflip"](video), client=client)
    with pytest.raises(ValueError, match=r'THWC .* hflip.* layout="TCHW"'):
        dataset[0]
    dataset.transform = lambda video: functional["hflip"](video.movedim(3, 1))
    assert dataset[0]["video"].shape[:2] == (1, 3)
    dataset.transform = functional["hflip"]
    with cProfile.Profile(), pytest.raises(ValueError, match="hflip"):
        dataset[0]


def test_its_state_brings_back_the_draws_of_clips_and_transforms(client, videos):
    def noise(video):
        return video.sum() + random.random() + np.random.rand()

    dataset = ClipDataset(videos, iso.RandomClip(2), transform=noise, client=client)
    state = json.loads(json.dumps(dataset.state_dict()))
    first = [sample["video"].item() for sample in dataset]
    SkipErrors(torch.utils.data.Subset(dataset + dataset, [0])).load_state_dict(state)
    assert [sample["video"].item() for sample in dataset] == first
