"""Batches of one shape and length, from videos of many."""

import collections
import itertools
import json
import pickle

import pytest
import torch
from torch.utils.data import DataLoader, random_split

import isolated_decode as iso
from isolated_decode.torch import Buckets, ClipDataset, ClipLoader, SkipErrors
from isolated_decode.torch._order import Shard

from ..corpus import FILES
from ..support.slow import slow
from ..support.videos import numbers

WIDE, TALL, SMALL = (128, 192), (48, 32), (64, 96)
SIZES = {3: 4, (5, *TALL): 1, 5: 2}


def buckets(**arguments):
    return Buckets([SMALL, WIDE, TALL], [5, 3], fps=10, **{"batch_size": SIZES, **arguments})


@pytest.fixture
def listed(client, videos, tmp_path):
    """Each row is a video or its number, the segment's seconds, and the height and width that it claims."""

    def make(rows, frames, **arguments):
        lines = (
            f"{videos[video] if isinstance(video, int) else video},0.1,{0.1 + seconds},{height},{width}\n"
            for video, seconds, height, width in rows
        )
        (file := tmp_path / "shots.csv").write_text("path,start,end,Height,Width\n" + "".join(lines))
        cut = {"start_column": "start", "end_column": "end", "label_column": False}
        return ClipDataset.from_list(file, frames, client=client, **cut, **arguments)

    return make


def shape(sample):
    return tuple(sample["video"].shape[-4:-1])


def test_a_sample_gets_the_nearest_shape_and_the_longest_length_that_fits(client, listed, caplog):
    rows = [(0, 0.5, 130, 200), (1, 0.49, 60, 90), (2, 0.3, 1920, 1080), (3, 0.29, *WIDE)]
    before = client.stats().requests
    clips = pickle.loads(pickle.dumps(listed(rows, frames := buckets(position=0))))
    assert client.stats().requests == before
    with clips._reading.client:
        assert [shape(clips[index]) for index in range(3)] == [(5, *WIDE), (3, *SMALL), (3, *TALL)]
        assert numbers(clips[0]["video"]) == [3, 5, 8, 10, 13]
    assert sorted(frames.sampler(clips)) == [[0], [1], [2]]
    assert "1 of 4 samples are in no bucket: 1 are shorter than 0.3 s" in caplog.text


def test_what_is_missing_or_nonsense_is_probed(client, listed, videos, caplog):
    clips = listed([(0, 0.5, "", ""), (1, 0.3, 0, -1), (2, 0.3, "n/a", "nan")], buckets())
    assert list(map(shape, clips)) == [(5, *WIDE), (3, *WIDE), (3, *WIDE)]
    sources = [videos[0], iso.Segment(videos[0], frames=slice(10)), FILES / "empty.mp4"]
    clips = ClipDataset(sources, frames := buckets(), client=client)
    assert ([shape(clips[0]), shape(clips[1])], len(frames.sampler(clips))) == ([(5, *WIDE), (3, *WIDE)], 2)
    assert "1 cannot be opened" in caplog.text


def test_a_list_of_frame_numbers_and_a_scan_need_no_probe(client, videos, tmp_path):
    (file := tmp_path / "shots.csv").write_text(
        f"path,start,end,start_frame,end_frame,width,height\n{videos[0]},0.2,0.6,5,15,192,128\n"
    )
    list(iso.scan(videos[:1], output=(scan := tmp_path / "scan.jsonl"), client=client))
    cut = {"start_frame_column": "start_frame", "end_frame_column": "end_frame", "label_column": False}
    before = client.stats().requests
    shots = ClipDataset.from_list(file, buckets(position=0), **cut, scan=scan, client=client)
    whole = ClipDataset.from_scan(scan, buckets(), keep=["source"], client=client)
    assert client.stats().requests == before
    assert (numbers(shots[0]["video"]), shape(whole[0])) == ([5, 7, 10], (5, *WIDE))


@pytest.mark.parametrize("make_loader", [DataLoader, ClipLoader])
def test_batches_keep_their_bucket_through_wrong_sizes_and_bad_videos(listed, make_loader):
    bad = FILES / "html_error.mp4"
    rows = [(0, 0.3, *WIDE), (bad, 0.3, *WIDE), (1, 0.3, *TALL), (2, 0.4, *TALL), (3, 0.3, *WIDE)]
    alone = [(bad, 0.3, *SMALL), (bad, 0.5, *TALL)]  # Nothing in their buckets can replace them.
    dataset = SkipErrors(listed(rows + alone, frames := buckets()))
    batches = {
        shape(batch): batch["index"].tolist()
        for batch in make_loader(dataset, batch_sampler=frames.sampler(dataset))
        if len(batch["index"]) > 1 or not batch["replaced"].all() or shape(batch)[1:] == SMALL
    }
    assert set(batches[3, *WIDE]) == {0, 4}
    assert (len(batches[3, *WIDE]), sorted(batches[3, *TALL]), len(batches[3, *SMALL])) == (3, [2, 3], 1)
    assert (shape(dataset[6]), dataset[6]["replaced"]) == ((3, *TALL), True)


@pytest.mark.parametrize("make_loader", [slow(DataLoader), ClipLoader])
def test_wrong_durations_stop_no_job(client, videos, tmp_path, make_loader):
    """Each video lasts less than the 9 s that the list claims, and the 3 s that its bucket needs."""
    (file := tmp_path / "list.csv").write_text("path,duration,height,width\n" + f"{videos[0]},9,8,8\n" * 101)
    frames = Buckets([(8, 8)], [3], fps=1, batch_size=51, position=0)
    clips = ClipDataset.from_list(file, frames, label_column=False, keep=["indices"], client=client)
    dataset = SkipErrors(clips, max_tries=1)
    batches = list(make_loader(dataset, batch_sampler=frames.sampler(dataset)))
    assert torch.cat([batch["replaced"] for batch in batches]).tolist() == [True] * 101
    assert batches[0]["indices"][0].tolist() == [0, 23, 23]


def test_ranks_agree_though_a_probe_fails_on_one(client, videos, tmp_path, monkeypatch):
    def sampler(rank):
        clips = ClipDataset([videos[0], videos[1], tmp_path / "late.mp4"], frames, client=client)
        return frames.sampler(SkipErrors(clips), rank=rank, world_size=2)

    frames, store = buckets(batch_size=1), torch.distributed.HashStore()
    unlucky = sampler(0)
    (tmp_path / "late.mp4").symlink_to(videos[2])
    lucky = sampler(1)
    assert (len(unlucky), len(lucky)) == (1, 2)
    monkeypatch.setattr(Shard, "of_this_process", lambda: Shard(2, 0))
    monkeypatch.setattr(torch.distributed.distributed_c10d, "_get_default_store", lambda: store)
    assert {index for batch in (*lucky, *unlucky) for index in batch} == {0, 1, 2}
    assert (len(unlucky), len(lucky)) == (2, 2)


def many(listed, frames):
    """None of these is read."""
    return listed([(0, 0.3 + n % 3 / 10, *(WIDE, TALL)[n % 5 == 0]) for n in range(101)], frames)


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("ranks", [1, 3, 64])
def test_ranks_get_as_many_batches_and_mostly_the_same_bucket(listed, ranks, drop_last):
    clips = many(listed, frames := buckets())
    bucket_of = [tuple(row[:3]) for row in clips._bucket_table.tolist()]
    samplers = [
        frames.sampler(clips, rank=rank, world_size=ranks, drop_last=drop_last) for rank in range(ranks)
    ]
    steps = list(zip(*samplers, strict=True))
    assert len(steps) == len(samplers[0])
    counts = collections.Counter(index for step in steps for batch in step for index in batch)
    assert set(counts.values()) <= {1} if drop_last else counts.keys() == set(range(101))
    for batch in itertools.chain(*steps):
        (bucket,) = {bucket_of[index] for index in batch}
        size = SIZES.get(bucket) or SIZES[bucket[0]]
        assert len(batch) == size or (len(batch) < size and not drop_last)
    assert sum(len({bucket_of[batch[0]] for batch in step}) > 1 for step in steps) <= 4


def test_each_loop_is_a_new_epoch_and_a_state_resumes_it(listed):
    clips = many(listed, frames := buckets())
    sampler, resumed = frames.sampler(clips), frames.sampler(clips)
    first, batches = list(sampler), iter(sampler)
    second = [next(batches)]
    resumed.load_state_dict(json.loads(json.dumps(sampler.state_dict())))
    resumed.set_epoch(1)
    assert list(resumed) == (rest := list(batches))
    assert first != second + rest != (third := list(sampler))
    assert list(resumed) == third
    sampler.sampler.set_epoch(0)
    assert list(sampler) == first != list(frames.sampler(clips, seed=1))


def test_a_clip_loader_resumes_and_divides_the_batches_once(listed):
    dataset = SkipErrors(listed([(n, 0.6, *(SMALL, TALL)[n % 2]) for n in range(6)], frames := buckets()))

    def loader(**ranks):
        return ClipLoader(
            dataset, batch_sampler=frames.sampler(dataset, **ranks), rank=1, world_size=2, seed=0
        )

    unbroken, resumed = loader(rank=1, world_size=2), loader(rank=1, world_size=2)
    assert len(unbroken) == len(loader()) == len(list(unbroken)) == 3
    next(batches := iter(unbroken))
    resumed.load_state_dict(unbroken.state_dict())
    torch.testing.assert_close(list(resumed), list(batches), rtol=0, atol=0)


def test_a_split_has_its_own_batches(listed):
    frames = buckets()
    part, _ = random_split(SkipErrors(many(listed, frames)) + many(listed, frames), [0.5, 0.5])
    table = part.dataset.datasets[1]._bucket_table
    for batch in frames.sampler(part):
        assert len({table[part.indices[index] % 101].tobytes() for index in batch}) == 1


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Buckets((64, 64), [5], fps=8), "list of \\(height, width\\)"),
        (lambda: Buckets([WIDE], [], fps=8), "neither may be empty"),
        (lambda: Buckets([WIDE], [5], fps=0), "fps"),
        (lambda: buckets(batch_size={3: 1}), "no key for the bucket"),
        (lambda: buckets(batch_size=lambda length, height, width: 0), "batch_size"),
        (lambda: buckets(position=2), "position"),
        (lambda: ClipDataset([], buckets(), size=64), "size and crop"),
        (lambda: buckets().sampler(ClipDataset([], 0)), "not these buckets"),
    ],
)
def test_a_bad_argument_is_refused(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
