"""The recipes in examples/, on videos whose frames show their numbers."""

import json
import re

import av
import numpy as np
import pytest
import torch

import isolated_decode as iso
from examples import action_recognition, audio_and_video, robot_frames, video_generation

from ..corpus import barcode
from ..support.processes import ROOT
from ..support.videos import encode, numbers
from .test_programs import run

FAST = {"preset": "ultrafast", "g": "30"}
RATE = 16_000


def shown(video):
    """Of a CTHW clip."""
    return numbers(video.permute(1, 2, 3, 0))


def statements(code):
    return {line.strip().removeprefix("return ").removeprefix("dataset = ") for line in code.splitlines()}


def test_the_manual_quotes_the_recipes():
    recipes = re.findall(
        r"(?ms)\]\(\.\./(examples/\w+\.py)\)[^\n]*\n\n```py\n(.*?)^```",
        (ROOT / "docs/training.md").read_text(),
    )
    assert len(recipes) == 1
    for file, code in recipes:
        assert statements(code) - statements((ROOT / file).read_text()) == set(), file


@pytest.mark.slow
def test_action_recognition(tmp_path):
    for n, name in enumerate(("run", "jump")):
        encode(tmp_path / f"{name}.mp4", range(1000 * n, 1000 * n + 101), options=FAST)
    (tmp_path / "cut.mp4").touch()
    (train := tmp_path / "train.csv").write_text("run.mp4,run\njump.mp4,jump\ncut.mp4,jump\nrun.mp4,run\n")
    (test := tmp_path / "test.csv").write_text("run.mp4,run\n")
    lines = run("examples/action_recognition.py", train, test).stdout.splitlines()
    assert [line.partition(" [")[0] for line in lines] == [
        "train (8, 3, 16, 224, 224)",
        "test (15, 3, 16, 224, 224) 1",
    ]

    torch.manual_seed(0)
    repeated, views = (dataset[0]["video"] for dataset in action_recognition.datasets(train, test))
    assert not torch.equal(*repeated)
    for time in range(5):
        left, _, right = views[3 * time : 3 * time + 3]
        # The outer crops overlap by half, and together show the whole barcode.
        assert shown(torch.cat([left, right[..., 112:]], -1)) == list(range(10 * time, 10 * time + 61, 4))


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_video_generation(tmp_path):
    for name, (width, height) in {"wide": (208, 120), "tall": (120, 208)}.items():
        encode(
            tmp_path / f"{name}.mp4",
            [barcode.draw(n, width, height) for n in range(400)],
            rate=32,
            options=FAST,
        )
    (file := tmp_path / "clips.csv").write_text(
        "path,start,end,caption,height,width\n"
        'wide.mp4,0,5.07,"First, wide",120,208\n'
        "tall.mp4,00:00:01,00:00:06.07,Tall,208,120\n"
        "wide.mp4,6,11.07,Second,120,208\n"
        "tall.mp4,11,16.1,Past the end,208,120\n"
        "tall.mp4,8,8.5,Too short,208,120\n"
    )
    result = run("examples/video_generation.py", file)
    wide, tall = sorted(result.stdout.splitlines())
    assert re.fullmatch(r"\(2, 3, 81, 480, 832\) (?=.*'First, wide')(?=.*'Second').*", wide)
    assert tall == "(2, 3, 81, 832, 480) ['Tall', 'Tall']"
    assert "tall.mp4[11s:16.1s]" in result.stderr
    assert "1 of 5 samples are in no bucket" in result.stderr

    loader = video_generation.loader(file)
    assert sorted(map(sorted, loader.batch_sampler)) == [[0, 2], [1, 3]]
    sample = loader.dataset[2]
    frames = shown(sample["video"])
    assert (sample["caption"], frames[0] in (192, 193, 194)) == ("Second", True)
    assert frames == list(range(frames[0], frames[0] + 161, 2))


@pytest.mark.slow
def test_robot_frames(tmp_path):
    """The camera dropped frame 20. The log has each step's time to a tenth of a millisecond."""
    with av.open(str(tmp_path / "episode.mp4"), "w") as container:
        stream = container.add_stream("libx264", 30, {"g": "2"}, width=96, height=96)
        for n in (*range(20), *range(21, 40)):
            frame = av.VideoFrame.from_ndarray(np.full((96, 96, 3), 6 * n, np.uint8))
            frame.pts = n
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    steps = [{"video": "episode.mp4", "timestamp": round(n / 30, 4), "action": [n, 0.5]} for n in range(40)]
    dataset = robot_frames.dataset(tmp_path, steps)
    assert len(dataset) == 34
    for index, n in enumerate(range(6, 40)):
        if 20 in (n - 6, n - 3, n):
            with pytest.raises(iso.FrameOutOfRangeError):
                dataset[index]
        else:
            sample = dataset[index]
            assert (sample["video"].float().mean((1, 2, 3)) / 6).round().tolist() == [n - 6, n - 3, n]
            assert sample["label"].tolist() == [n, 0.5]

    (file := tmp_path / "steps.jsonl").write_text("\n".join(map(json.dumps, steps[:20])))
    assert run("examples/robot_frames.py", file).stdout == "(14, 3, 3, 84, 84) (14, 2)\n"


@pytest.mark.slow
def test_audio_and_video(tmp_path):
    """Picture and sound both tell the time: frame n has the grey 2n, and the level is the time / 10."""
    with av.open(str(tmp_path / "clock.mov"), "w") as container:
        video = container.add_stream("libx264", 16, width=64, height=64)
        audio = container.add_stream("pcm_s16le", RATE, layout="mono")
        for n in range(96):
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.full((64, 64, 3), 2 * n, np.uint8))))
        sound = av.AudioFrame.from_ndarray(
            np.arange(6 * RATE, dtype=np.float32)[None] / RATE / 10, "flt", "mono"
        )
        sound.sample_rate, sound.pts = RATE, 0
        container.mux([*video.encode(), *audio.encode(sound), *audio.encode()])
    encode(tmp_path / "mute.mp4")
    (file := tmp_path / "list.txt").write_text("clock.mov 0\nmute.mp4 1\n")
    assert run("examples/audio_and_video.py", file).stdout.startswith("(2, 32, 224, 224, 3) (2, 1, 32000)")

    torch.manual_seed(0)
    dataset = audio_and_video.dataset(file)
    for sample in (dataset[0] for _ in range(3)):
        times = sample["timestamps"].numpy()
        assert sample["video"].float().mean((1, 2, 3)).numpy() == pytest.approx(32 * times, abs=2)
        assert sample["audio"][0].numpy() * 10 == pytest.approx(
            times[0] + np.arange(2 * RATE) / RATE, abs=1e-3
        )
    assert not dataset[1]["audio"].any()
