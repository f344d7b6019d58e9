"""Only the bytes that a read needs are fetched, and the result is that of a local read."""

import io
import pickle
import random
import tarfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import isolated_decode as iso
from isolated_decode.sources.remote import download
from isolated_decode_worker.wire.ranges import Ranges

from ..corpus import FILES, MORE, PLAIN
from ..support.damage import KINDS, damaged_copy
from ..support.slow import one_in, slow
from ..support.videos import numbers

CORPUS = sorted(
    path
    for folder in (FILES, MORE, FILES.with_name("odd"))
    for path in folder.iterdir()
    if path.suffix != ".json"
)


def outcome(read, *arguments, **options):
    try:
        result = read(*arguments, **options)
    except iso.VideoError as error:
        return type(error)
    if isinstance(result, iso.Clip):
        return result.info, result.data.tobytes(), result.timestamps.tolist(), result.damaged.tolist()
    return (result.start, result.data.tobytes()) if isinstance(result, iso.Audio) else result


@pytest.mark.parametrize(
    ("place", "has_etag"), [("front", True), ("back", False), slow("front", False), slow("back", True)]
)
@pytest.mark.one_in(2)
def test_a_long_mp4_costs_a_small_share_of_its_bytes(client, web, long_videos, place, has_etag):
    path, web.etag = long_videos[place], web.etag if has_etag else None
    cases = [
        (0.02, 0, client.probe),
        (0.05, 28, lambda source: client.read(source, range(7000, 7064, 4))),
        (0.2, 52, lambda source: client.read(source, iso.Uniform(8))),
    ]
    for number, (share, earlier_keyframes, read) in enumerate(cases):
        web.files[f"{number}.mp4"] = content = path.read_bytes()
        web.requests.clear()
        assert outcome(read, f"{web.url}/{number}.mp4") == outcome(read, path) != iso.SourceError
        assert web.sent < share * len(content)
        assert len(web.requests) <= 16 + earlier_keyframes  # Any of them might bring parameter sets.


def test_a_small_file_is_one_request(client, web):
    for read in (client.probe, client.read):
        web.requests.clear()
        assert outcome(read, f"{web.url}/short.mp4") == outcome(read, PLAIN)
        assert len(web.requests) == 1


def test_a_plans_ranges_are_fetched_side_by_side(client, web):
    web.latency = 0.1
    client.read(f"{web.url}/long.mp4", range(5, 15000, 2000))
    assert web.most_at_once > 2


@pytest.mark.parametrize("paths", one_in(4, [CORPUS[start::8] for start in range(8)]))
@pytest.mark.one_in(2)
def test_every_kind_of_file_reads_as_it_does_locally(client, tiny_steps, paths):
    def few(video):
        return random.Random(0).choices(range(len(video)), k=3)

    for path in paths:
        for read, options in [
            (client.probe, {}),
            (client.read, {"frames": few, "size": 16, "on_damage": "mask"}),
            (client.read_audio, {"start": 1, "end": 1.2}),
        ]:
            by_ranges = outcome(read, iso.OnDemand(io.BytesIO(path.read_bytes())), **options)
            assert by_ranges == outcome(read, path.read_bytes(), **options), (path.name, read)


@pytest.mark.parametrize("seeds", one_in(4, [range(start, start + 12) for start in range(0, 48, 12)]))
def test_damage_is_flagged_as_it_is_locally(client, tiny_steps, plain_frames, seeds):
    for seed in seeds:
        content = damaged_copy(PLAIN.read_bytes(), seed, KINDS[seed % len(KINDS)])
        options = {"frames": range(seed % 30, 100, 30), "on_damage": "mask"}
        by_ranges = outcome(client.read, iso.OnDemand(io.BytesIO(content)), **options)
        assert by_ranges == outcome(client.read, content, **options), seed


@pytest.mark.slow
def test_a_loop_reads_ahead_and_an_open_reader_keeps_what_it_has(client, web):
    with client.open(f"{web.url}/long.mp4") as video:
        for start in range(3000, 4000, 50):
            assert numbers(video[start : start + 50]) == [n % 250 for n in range(start, start + 50)]
        assert len(web.requests) <= 7 + 12  # And one for each earlier keyframe.
        web.requests.clear()
        assert numbers(video[[3500]]) == [0]
    assert web.requests == []


def test_open_readers_share_a_bounded_memory(client, web, monkeypatch):
    monkeypatch.setattr(download, "_MOST_BYTES_KEPT", 2 << 20)
    readers = [client.open(f"{web.url}/long.mp4") for _ in range(6)]
    for start in (1001, 9002):
        assert [numbers(reader[[start]]) for reader in readers] == [[start % 250]] * 6
    copies = [reader._video.source.copy for reader in readers]
    assert 0 < sum(copy.present.total for copy in copies if copy) <= 2 << 20


def test_a_pickled_reader_holds_the_url_and_not_the_bytes(client, web):
    pickled = pickle.dumps(client.open(f"{web.url}/long.mp4"))
    assert len(pickled) < 20_000 < len(web.files["long.mp4"]) / 100
    assert numbers(pickle.loads(pickled)[[14_003]]) == [3]


def test_a_member_of_a_remote_tar(client, web, long_video):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        tar.add(PLAIN, "a.mp4")
        tar.add(long_video, "b.mp4")
    web.files["0.tar"] = file.getvalue()
    with tarfile.open(fileobj=io.BytesIO(file.getvalue())) as tar:
        first, second = (iso.ByteRange(f"{web.url}/0.tar", each.offset_data, each.size) for each in tar)
    assert numbers(client.read(first, [9]).data) == [9]
    assert (len(web.requests), web.sent) == (1, first.size)
    for source in (second, f"{web.url}/0.tar::b.mp4"):
        web.requests.clear()
        assert numbers(client.read(source, [5005]).data) == [5]
        assert web.sent < 0.05 * second.size
    with pytest.raises(iso.SourceError, match="past the end"):
        client.probe(iso.ByteRange(first.path, second.offset, 2 * second.size))
    web.faults["0.tar"] = "no ranges"
    assert numbers(client.read(second, [5005]).data) == [5]


def test_max_input_bounds_what_one_request_fetches(web):
    with iso.Client(1, limits=iso.Limits(max_input="2MB")) as client:
        assert numbers(client.read(f"{web.url}/long.mp4", [7010]).data) == [10]
        web.requests.clear()
        with pytest.raises(iso.LimitExceededError, match="max_input"):
            client.read(f"{web.url}/long.mp4", size=8)
        assert web.sent <= 2e6
        web.faults["long.mp4"] = "no ranges"
        with pytest.raises(iso.LimitExceededError, match="max_input"):
            client.probe(f"{web.url}/long.mp4")


spans = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=6)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(spans, spans)
def test_ranges_are_sets_of_bytes(some, others):
    def as_set(ranges):
        return {byte for start, stop in ranges for byte in range(start, stop)}

    rest = Ranges(some).without(Ranges.frombytes(Ranges(others).tobytes()))
    assert as_set(rest) == as_set(some) - as_set(others)
    assert rest.total == len(as_set(rest))
    assert np.all(np.diff(np.frombuffer(rest.tobytes(), np.int64)) > 0)
    for byte in range(41):
        assert byte + rest.length_from(byte) == min(set(range(byte, 42)) - as_set(rest))
