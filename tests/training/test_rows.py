"""A row of a list as a sample: segments, kept keys, views, audio and seeds."""

import io
import pickle
import re
import shutil
import tracemalloc

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, default_collate

import isolated_decode as iso
from isolated_decode.torch import ClipDataset, WebDatasetDecoder

from ..corpus import FILES, MORE, PLAIN
from ..scanning import scenes
from ..support.videos import numbers

TIMES = {"start_column": "start", "end_column": "end"}
AUGMENTED = {"crop": iso.RandomResizedCrop((16, 16)), "flip": 0.5}
DRAWS = ["indices", "box", "flipped"]
EPIC = """narration_id,video_id,start_timestamp,stop_timestamp,start_frame,stop_frame,narration,verb_class
P_0,1,00:00:00.14,00:00:00.28,4,7,open door,3
P_1,1,00:00:00.80,00:00:03.37,20,84,turn on light,6
"""


def listed(text, frames=None, **arguments):
    return ClipDataset.from_list(io.BytesIO(text.encode()), frames, **arguments)


def test_each_row_is_its_own_segment_with_its_own_text(client, videos, caplog):
    times = {"start_column": "start_timestamp", "end_column": "stop_timestamp"}
    keep = ["narration", "source", "indices", "timestamps"]
    dataset = listed(
        EPIC, root=videos[1].parent, label_column="verb_class", keep=keep, client=client, **times
    )
    assert [numbers(sample["video"]) for sample in dataset] == [[104, 105, 106], [120, 121, 122, 123]]
    sample = dataset[1]
    assert (sample["label"], sample["narration"], sample["source"]) == (6, "turn on light", str(videos[1]))
    assert sample["indices"].tolist() == [0, 1, 2, 3]
    assert sample["timestamps"].tolist() == pytest.approx([0, 0.04, 0.08, 0.12])
    assert (dataset.classes, caplog.messages) == (None, [])


def test_frame_numbers_decide_over_times(client, videos):
    text = f"path,start,end,start_frame,end_frame\n{videos[1]},0,1,4,7\n"
    frames = {"start_frame_column": "start_frame", "end_frame_column": "end_frame"}
    assert numbers(listed(text, client=client, **TIMES, **frames)[0]["video"]) == [104, 105, 106]


def test_a_printed_time_chooses_its_own_frame(client, tmp_path):
    video = scenes.write(tmp_path / "a.mp4", scenes.pan(1, 10), rate=30)
    spellings = ["{:.3f}".format, "{:.6f}".format, "00:00:{:06.3f}".format, lambda t: float(np.float32(t))]
    rows = [f"{video},{spell(n / 30)},{spell((n + 1) / 30)}\n" for spell in spellings for n in (1, 2, 4)]
    dataset = listed("path,start,end\n" + "".join(rows), client=client, **TIMES)
    expected = client.read(video, [1, 2, 4] * len(spellings)).data
    assert np.array_equal(np.concatenate([sample["video"] for sample in dataset]), expected)


@pytest.mark.parametrize(
    ("text", "arguments", "advice"),
    [
        ("path,start,end,label\na.mp4,0,1,x\n", {}, "start_column='start', end_column='end', or"),
        ("path start end label\na.mp4 0 1 x\n", {}, "start_column='start', end_column='end', or"),
        ("label,path,time_start,time_end\nx,a.mp4,0,1\n", {}, "'time_start', end_column='time_end'"),
        (EPIC, {"label_column": False}, "start_column='start_timestamp', end_column='stop_timestamp'"),
        ('{"path": "a.mp4", "label": 1}\n{"path": "a.mp4", "label": 1, "Start (s)": 3}', {}, "='Start (s)'"),
        ("path,start,end\na.mp4,0,1\n", {"start_column": "start"}, "pass end_column='end', or"),
        ("path,startFrame,label\na.mp4,0,1\n", {}, "pass start_frame_column='startFrame'"),
        ("path,start_ms,label\na.mp4,0,1\n", {}, "pass columns of seconds as start_column="),
        ("path,start,end,start_frame,end_frame,label\na.mp4,0,1,0,9,x\n", {}, "end_frame_column='end_frame'"),
        ("path,text\na.mp4,dog\n", {}, "keep=['text']"),
        ('{"video": "a.mp4", "Long caption": "A dog"}', {}, "keep=['Long caption']"),
        ("a.mp4 A dog runs by\nb.mp4 A cat sits on a mat\n", {}, "keep=[1]"),
    ],
)
def test_columns_that_may_be_misunderstood_are_refused(text, arguments, advice):
    with pytest.raises(ValueError, match=re.escape(advice)):
        listed(text, **arguments)


def test_a_column_that_a_built_in_key_hides_is_warned_of(caplog):
    listed("path,box\na.mp4,1\n", keep=["box"])
    assert "to get the column, add 1 to keep" in caplog.text


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("path,start,end,label\na.mp4,0,1,x\n", {"start_column": False}),
        ("path,start,end,label\na.mp4,0,1,x\n", {"start_column": "start", "end_column": False}),
        ("path,start_date,trend,label\na.mp4,0,1,x\n", {}),
        ("source,box\na.mp4,1\n", {"keep": ["source", "box", 1]}),
        ("path,text\na.mp4,dog\n", {"label_column": "text"}),
        ("path,text\na.mp4,dog\n", {"classes": ["dog"]}),
        ("path,text\na.mp4,dog\n", {"keep": ["text"]}),
        ("path,label\na.mp4,Pushing something from left to right\n", {}),
        ("a.mp4 Pushing something from left to right\n" * 3, {}),
    ],
)
def test_a_list_that_is_clear_gets_no_warning(caplog, text, arguments):
    listed(text, **arguments)
    assert caplog.messages == []


def test_an_answer_settles_the_doubt():
    assert list(listed("path,start,end,label\na.mp4,0,1,x\n", start_column=False).sources) == ["a.mp4"]
    dataset = listed("path,text\na.mp4,dog\nb.mp4,cat\n", label_column="text")
    assert (list(dataset.labels), dataset.classes) == ([1, 0], ["cat", "dog"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"keep": ["captions"]}, r"there is no column 'captions' in \['video', 'class', 'label'\]"),
        ({"keep": "label"}, "keep must be a list"),
        ({"keep": [True]}, "keep"),
        ({"keep": ["video"]}, "samples have their own 'video'"),
        ({"keep": ["label"]}, "samples have their own 'label'"),
        ({"start_column": True}, "start_column"),
        ({"frames": iso.View(0)}, "not one View"),
        ({"frames": [iso.View(0), 1]}, "list of View"),
        ({"frames": [iso.View(0, seed=1)]}, "would give every video the same draws"),
        ({"frames": [iso.View(0), iso.View(0, audio=iso.WithAudio())]}, "all views must have audio"),
    ],
)
def test_a_bad_argument_is_refused_at_once(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        listed("video,class,label\na.mp4,1,2\n", **arguments)


def test_kept_columns_can_be_read_without_a_video():
    dataset = listed("path,height,width\na.mp4,1,2\n# b.mp4,3,4\nc.mp4,5,6\n", keep=["Width", 1, "box"])
    columns = pickle.loads(pickle.dumps(dataset)).columns
    assert {name: list(cells) for name, cells in columns.items()} == {"Width": ["2", "6"], 1: ["1", "5"]}


def test_a_dataset_keeps_its_options_as_they_were_checked(client):
    path, crop = MORE / "old_phone.3gp", [20, 30]
    dataset = ClipDataset([path], 0, crop=crop, correct=iter(["aspect"]), client=client)
    crop.clear()
    assert np.array_equal(dataset[0]["video"], client.read(path, 0, crop=(20, 30), correct="aspect").data)


def test_only_a_list_has_columns_to_keep():
    assert ClipDataset([PLAIN], 0, keep=["box"]).columns == {}
    with pytest.raises(ValueError, match="cannot keep 'text'; the choices are indices"):
        ClipDataset([PLAIN], 0, keep=["text"])


def test_any_source_has_a_name_that_can_be_batched(client):
    content = PLAIN.read_bytes()
    sources = [PLAIN, iso.ByteRange(PLAIN, 0, len(content)), content, io.BytesIO(content)]
    dataset = ClipDataset([iso.Segment(source, 0.1) for source in sources], 0, keep=["source"], client=client)
    names = [str(PLAIN), f"{PLAIN}[0:{len(content)}]", "<bytes>", "<BytesIO>"]
    assert default_collate(list(dataset))["source"] == names


def test_a_scan_leaves_out_the_segments_of_a_bad_video_with_their_text(client, videos, tmp_path):
    paths = [shutil.copy(FILES / "html_error.mp4", tmp_path / "bad.mp4"), videos[2]]
    list(iso.scan(paths, client=client, output=tmp_path / "scan.jsonl"))
    text = "path,start,end,text\n" + "".join(f"{paths[n % 2]},{n / 25},,row {n}\n" for n in range(4))
    dataset = listed(text, 0, keep=["text"], scan=tmp_path / "scan.jsonl", client=client, **TIMES)
    assert [(numbers(sample["video"]), sample["text"]) for sample in dataset] == [
        ([201], "row 1"),
        ([203], "row 3"),
    ]
    assert {name: list(cells) for name, cells in dataset.columns.items()} == {"text": ["row 1", "row 3"]}
    assert len(ClipDataset(map(iso.Segment, paths), 0, keep=["box"], scan=tmp_path / "scan.jsonl")) == 1


def test_kept_columns_take_no_memory_of_the_process_itself(client):
    text = "path,text\n" + "".join(f"{PLAIN},{n} {'word ' * 1000}\n" for n in range(1000))
    tracemalloc.start()
    dataset = listed(text, 0, keep=["text"], client=client)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < len(text) / 10
    assert pickle.loads(pickle.dumps(dataset))[-1]["text"].startswith("999 word")


def test_each_view_is_its_own_read(client, videos):
    frames = [iso.ClipAt(position, 2, 3) for position in (0, 1)]
    views = [iso.View(frames[0]), iso.View(frames[1], flip=1)]
    dataset = ClipDataset(videos[:2], views, keep=DRAWS, layout="TCHW", client=client)
    batch = default_collate(list(dataset))
    assert batch["video"].shape == (2, 2, 2, 3, 128, 192)
    assert np.array_equal(batch["video"][1, 1], client.read(videos[1], frames[1], flip=1, layout="TCHW").data)
    assert numbers(batch["video"][1, 0].permute(0, 2, 3, 1)) == [100, 103]
    assert [batch[key][1].tolist() for key in DRAWS] == [
        [[0, 3], [20, 23]],
        [[0, 0, 128, 192]] * 2,
        [False, True],
    ]
    assert ClipDataset(videos, views[:1], client=client)[0]["video"].shape == (1, 2, 128, 192, 3)


def test_the_transform_gets_one_view_at_a_time(client, videos):
    views = [iso.View(0, size=32), iso.View(5)]
    with pytest.raises(ValueError, match=r"views 0 and 1 cannot be stacked: their video is \(1, 32, 48, 3\)"):
        ClipDataset(videos, views, client=client)[0]
    dataset = ClipDataset(videos, views, client=client, transform=lambda video: {"shown": numbers(video)[0]})
    assert dataset[1]["video"]["shown"].tolist() == [100, 105]


def test_views_that_lie_one_after_another_are_not_copied(client):
    dataset = ClipDataset([PLAIN], [iso.View(0), iso.View(1)], client=client)
    memory, clip = np.arange(48, dtype=np.uint8).reshape(4, 1, 2, 2, 3), client.read(PLAIN, 0)
    for places in ([1, 2], [2, 1], [0, 2]):
        clips = [iso.Clip(**vars(clip) | {"data": torch.from_numpy(memory[place])}) for place in places]
        video = dataset._sample(0, {None: clips})["video"]
        assert np.array_equal(video, memory[places])
        assert np.shares_memory(video.numpy(), memory) == (places == [1, 2])


def test_audio_comes_with_each_view(client):
    path, sound = MORE / "click_aac.mp4", iso.WithAudio(8000, 1, 4000, missing="silence")
    frames = [iso.ClipAt(position, 20) for position in (0, 0.5, 1)]
    expected = np.stack([client.read(path, some, audio=sound).audio.data for some in frames])
    dataset = ClipDataset([path, PLAIN], list(map(iso.View, frames)), audio=sound, client=client)
    assert expected.any()
    assert np.array_equal(dataset[0]["audio"], expected)
    assert np.array_equal(dataset[1]["audio"], np.zeros((3, 1, 4000)))
    assert np.array_equal(ClipDataset([path], frames[1], audio=sound, client=client)[0]["audio"], expected[1])


def draws_of(samples):
    return [repr([sample[key].tolist() for key in DRAWS]) for sample in samples]


def test_a_seed_gives_each_sample_draws_of_its_own_that_never_change(client):
    def dataset(**seed):
        return ClipDataset([PLAIN] * 4, iso.RandomClip(2), keep=DRAWS, client=client, **AUGMENTED, **seed)

    fixed = draws_of(dataset(seed=0))
    assert len({*fixed, *draws_of(dataset(seed=1)), *draws_of(dataset()), *draws_of(dataset())}) == 16
    assert draws_of(DataLoader(dataset(seed=0), None, sampler=[3, 2, 1, 0], num_workers=1)) == fixed[::-1]


def test_a_webdataset_decoder_takes_views_and_draws_by_content(client, videos):
    decoder = WebDatasetDecoder([iso.View(iso.RandomClip(1))] * 3, seed=0, client=client)
    drawn = [[n % 100 for n in numbers(decoder("mp4", videos[v].read_bytes())[:, 0])] for v in (1, 2, 1)]
    assert drawn[0] == drawn[2] != drawn[1]
    with pytest.raises(ValueError, match="audio cannot be read"):
        WebDatasetDecoder(0, audio=iso.WithAudio())
