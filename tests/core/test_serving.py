"""Back-pressure, warm-up and the awaitable twins."""

import asyncio
import contextlib
import math
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import isolated_decode as iso

from ..corpus import MORE, PLAIN
from ..support.faults import with_fault
from ..support.processes import wait_for
from ..support.videos import numbers


@contextlib.contextmanager
def occupied(client):
    blocker = client.submit(with_fault("hang"), 0)
    wait_for(lambda: client.stats().busy == 1)
    yield
    blocker.cancel()


def test_the_queue_takes_just_so_many_and_a_cancelled_request_makes_room(faulty):
    client = faulty(max_queue=3)
    with ThreadPoolExecutor(1) as threads:
        with occupied(client):
            waiting = [
                client.submit(PLAIN, 0),
                threads.submit(client.read, PLAIN, 1),
                client.submit(PLAIN, 2),
            ]
            wait_for(lambda: client.stats().queued == 3)
            for refused in (
                lambda: client.submit(PLAIN, 0).result(),
                lambda: asyncio.run(client.aprobe(PLAIN)),
                lambda: client.read(PLAIN, 0),
                lambda: client.open(PLAIN),
            ):
                with pytest.raises(iso.OverloadedError, match="max_queue"):
                    refused()
            waiting.pop().cancel()
            waiting.append(client.submit(PLAIN, 3))
            assert (client.stats().queued, client.stats().busy) == (3, 1)
        assert [numbers(future.result().data) for future in waiting] == [[0], [1], [3]]
    assert (client.stats().queued, client.stats().busy) == (0, 0)


def test_without_a_queue_each_worker_still_takes_a_request_and_loops_are_never_refused():
    with iso.Client(2, limits=iso.Limits(max_queue=0, wait=0)) as client:
        for _ in range(20):
            futures = [client.submit(PLAIN, number) for number in range(2)]
            assert [numbers(future.result().data) for future in futures] == [[0], [1]]
        assert [numbers(clip.data) for clip in client.map([PLAIN] * 9, 5)] == [[5]] * 9
        assert {record.status for record in iso.scan(MORE.glob("click_*"), client=client)} == {"ok"}


def test_no_request_waits_longer_than_wait(faulty):
    client = faulty(wait=0.2)
    with occupied(client):
        futures = [client.submit(PLAIN, 0) for _ in range(50)]
        with pytest.raises(iso.OverloadedError, match="wait"):
            client.read(PLAIN, 0)
        assert {type(future.exception(10)) for future in futures} == {iso.OverloadedError}
        assert client.stats().queued == 0
    assert not issubclass(iso.OverloadedError, iso.VideoError)


def test_a_cancelled_request_lets_go_of_its_input_at_once(faulty):
    def selection(video):
        return [0]

    client, reference = faulty(), weakref.ref(selection)
    with occupied(client):
        client.submit(PLAIN, selection).cancel()
        del selection
        assert reference() is None


def test_waiting_threads_are_served_in_order_and_woken_by_closing(faulty):
    client, served = faulty(), []

    def read(number):
        with contextlib.suppress(ValueError):
            client.read(PLAIN, 0, size=lambda info: served.append(number))

    def queue_up(count):
        threads = [threading.Thread(target=read, args=(number,)) for number in range(count)]
        for number, thread in enumerate(threads):
            thread.start()
            wait_for(lambda number=number: client.stats().queued > number)
        return threads

    with occupied(client):
        threads = queue_up(20)
    for thread in threads:
        thread.join()
    assert served == list(range(20))
    with occupied(client):
        threads = queue_up(3)
        client.close()
    wait_for(lambda: not any(thread.is_alive() for thread in threads))


def test_start_makes_all_workers_ready():
    with iso.Client(2).start() as client:
        started = client.stats()
        assert (len(started.worker_pids), started.requests, started.busy) == (2, 0, 0)
        assert started.sandbox
        assert client.start().stats().worker_pids == started.worker_pids
    with pytest.raises(ValueError, match="closed"):
        client.start()


def test_the_awaitable_twins(client):
    path = MORE / "click_aac.mp4"
    assert asyncio.run(client.aprobe(path, timeout=20)) == client.probe(path)
    audio = asyncio.run(client.aread_audio(path.read_bytes(), end=0.5, channels=1))
    assert np.array_equal(audio.data, client.read_audio(path, end=0.5, channels=1).data)
    with pytest.raises(iso.NoAudioError):
        asyncio.run(client.aread_audio(PLAIN))


@pytest.mark.parametrize("name", ["max_queue", "wait"])
def test_the_bounds_are_checked_and_off_by_default(name):
    assert getattr(pickle.loads(pickle.dumps(iso.Limits())), name) == math.inf
    for wrong, kind in ((-1, ValueError), (math.nan, ValueError), ("1", TypeError)):
        with pytest.raises(kind, match=name):
            iso.Limits(**{name: wrong})


def test_the_uploads_that_wait_are_bounded_in_bytes(faulty):
    assert iso.Limits().max_queue_bytes == "1GiB"
    upload = PLAIN.read_bytes()
    client = faulty(max_queue_bytes=2.5 * len(upload))
    with occupied(client):
        waiting = [client.submit(upload, 0), client.submit(upload, 1), client.submit(PLAIN, 2)]
        with pytest.raises(iso.OverloadedError, match="max_queue_bytes"):
            asyncio.run(client.aread(upload, 0))
        waiting.pop(0).cancel()
        waiting.append(client.submit(upload, 3))
    assert [numbers(future.result().data) for future in waiting] == [[1], [2], [3]]
    assert numbers(client.submit(upload + bytes(3 * len(upload)), 4).result().data) == [4]


def test_each_upload_gets_a_worker_that_was_started_ahead_and_ends_with_it():
    pids = []
    with iso.FreshClients(iso.Client(limits=iso.Limits(max_frames=100)), spares=1) as clients:
        for number in range(3):
            with clients.take() as client:
                if number:
                    wait_for(lambda: client.stats().worker_pids)
                assert numbers(client.read(PLAIN.read_bytes(), number).data) == [number]
                assert "max_frames=100" in repr(client)
                pids += client.stats().worker_pids
            assert not psutil.pid_exists(pids[-1])
    assert len(set(pids)) == 3
    with pytest.raises(ValueError, match="closed"):
        clients.take()
