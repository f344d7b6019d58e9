import asyncio
import dataclasses
import itertools
import pickle
import threading

import numpy as np
import pytest

import isolated_decode as iso
from isolated_decode import default_client
from isolated_decode.reading.destination import Destination

from ..corpus import FILES, PLAIN
from ..support.processes import wait_for
from ..support.videos import numbers

FRAME_BYTES = 128 * 192 * 3


def test_probe_describes_the_video(client):
    info = client.probe(FILES / "h264_bframes.mp4")
    assert (info.num_frames, info.width, info.height, info.codec) == (100, 192, 128, "h264")
    assert (info.fps, info.duration, info.start_time) == pytest.approx((30000 / 1001, 3.336667, 0))
    assert (info.pixel_format, info.truncated, info.rotation, info.mirrored) == ("yuv420p", False, 0, False)
    assert (info.audio.codec, info.audio.sample_rate, info.audio.channels) == ("aac", 48000, 1)
    hdr = client.probe(FILES / "hdr_hlg_10bit.mov")
    assert (hdr.color_space, hdr.color_transfer, hdr.audio) == ("bt2020nc", "arib-std-b67", None)


def test_an_inexact_probe_gives_the_headers_claim_or_none(client):
    assert client.probe(FILES / "editlist_trim.mp4", exact=False).num_frames == 76
    browser = client.probe(FILES / "mediarecorder.webm", exact=False)
    assert (browser.num_frames, browser.duration, browser.width) == (None, None, 192)
    assert client.probe(FILES / "rotate_90.mp4", exact=False).rotation == 90


def test_results_are_frozen(client):
    with pytest.raises(dataclasses.FrozenInstanceError):
        client.read(PLAIN, 0).data = None


def test_a_reader_iterates_and_chunks(client, plain_frames):
    with client.open(PLAIN) as video:
        assert np.array_equal(list(video), plain_frames)
        chunks = list(video.chunks(32))
        assert [chunk.indices[0] for chunk in chunks] == [0, 32, 64, 96]
        assert np.array_equal(np.concatenate([chunk.data for chunk in chunks]), plain_frames)
        assert not video.timestamps.flags.writeable
    for use in (
        len,
        list,
        lambda closed: closed[0],
        lambda closed: closed.info,
        lambda closed: closed.chunks(1),
    ):
        with pytest.raises(ValueError, match="closed"):
            use(video)


def test_a_paused_or_dropped_iterator_holds_no_worker_and_kills_none():
    with iso.Client(1) as client, client.open(PLAIN) as video:
        iterators = [iter(video), video.chunks(3), client.map(itertools.repeat(PLAIN))]
        for iterator in iterators:
            next(iterator)
        assert numbers(client.read(PLAIN, [9]).data) == [9]
        del iterators, iterator
        assert numbers(client.submit(PLAIN, [9]).result().data) == [9]
        assert client.stats().restarts == 0


def test_map_keeps_order_and_yields_errors(client):
    sources = [PLAIN, "absent.mp4", FILES / "editlist_trim.mp4", b"junk", PLAIN, 5]
    results = client.map(sources, [1])
    seen = [numbers(r.data) if isinstance(r, iso.Clip) else type(r) for r in itertools.islice(results, 5)]
    assert seen == [[1], iso.SourceNotFoundError, [36], iso.InvalidVideoError, [1]]
    with pytest.raises(TypeError):
        next(results)


def test_map_is_lazy(client):
    taken = itertools.count()
    results = client.map((PLAIN for _ in taken), 0)
    next(results)
    assert next(taken) <= 5


def test_map_prefetches_no_more_than_max_output(monkeypatch):
    made, finish = [], Destination.finished
    monkeypatch.setattr(Destination, "finished", lambda each: made.append(len(finish(each))) or finish(each))
    with iso.Client(2, limits=iso.Limits(max_output=FRAME_BYTES * 3)) as client:
        results = client.map([PLAIN] * 8, [5, 6])
        next(results)
        wait_for(lambda: not client._core.runtime().admission.local.unfinished)
        assert made.count(2) <= 2
        assert [numbers(clip.data) for clip in results] == [[5, 6]] * 7


def test_aread_runs_a_selection_off_the_event_loop(client):
    def select(video):
        assert threading.current_thread() is not threading.main_thread()
        return [len(video) - 1]

    async def main():
        return await asyncio.gather(
            asyncio.create_task(client.aread(PLAIN, select)), client.aread(PLAIN, [2])
        )

    assert [numbers(clip.data) for clip in asyncio.run(main())] == [[99], [2]]


def test_workers_start_on_demand():
    with iso.Client(4) as client:
        assert client.stats().worker_pids == ()
        for _ in range(3):
            client.read(PLAIN, 0)
        assert (client.stats().requests, len(client.stats().worker_pids)) == (3, 1)


def test_a_client_pickles_as_its_settings():
    with iso.Client(3, retries=2, limits=iso.Limits(stall=7)) as client:
        client.probe(PLAIN)
        copy = pickle.loads(pickle.dumps(client))
    assert repr(copy) == repr(client)
    assert copy.stats().requests == 0


def test_the_module_functions_use_the_default_client(monkeypatch):
    monkeypatch.setattr(default_client, "_client", default_client._client)
    with iso.Client(1) as client:
        iso.set_default_client(client)
        assert len(iso.read(PLAIN).data) == len(iso.open(PLAIN)) == iso.probe(PLAIN).num_frames
        assert iso.read_audio(FILES / "audio_only.mp4").sample_rate == 48000
        assert client.stats().requests == 4
