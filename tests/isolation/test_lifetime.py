import asyncio
import concurrent.futures
import gc
import multiprocessing
import operator
import os
import pickle
import random
import signal
import subprocess
import sys
import threading

import psutil
import pytest

import isolated_decode as iso

from ..corpus import FILES, HUGE, PLAIN
from ..support.faults import with_fault
from ..support.processes import is_gone, run_python, start_python, wait_for, wait_until_decoding
from ..support.slow import slow
from ..support.videos import numbers


def test_after_ctrl_c_the_next_request_gets_its_own_answer():
    with iso.Client(1) as client:
        interrupter = threading.Thread(
            target=lambda: wait_until_decoding(client) and os.kill(os.getpid(), signal.SIGINT)
        )
        interrupter.start()
        with pytest.raises(KeyboardInterrupt):
            client.read(HUGE, size=16)
        interrupter.join()
        assert numbers(client.read(PLAIN, [9]).data) == [9]
        assert (client.stats().restarts, client.stats().crashes) == (1, 0)


@pytest.mark.parametrize("times", [6, slow(25)])
def test_ctrl_c_at_any_moment_leaves_the_client_sound(times):
    program = """
        import random, signal, sys, time
        import isolated_decode as iso
        from tests.support.videos import numbers
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        client, draws = iso.Client(1), random.Random(0)
        for frame in range(int(sys.argv[2])):
            assert numbers(client.read(sys.argv[1], frame).data) == [frame]
            try:
                signal.setitimer(signal.ITIMER_REAL, draws.uniform(0.0001, 0.005))
                # Not for ever: Python drops an interrupt that lands in a finaliser.
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    client.probe(sys.argv[1]) if frame % 2 else client.read(sys.argv[1], 99)
                time.sleep(0.01)  # For one that has fired and is not yet raised.
            except KeyboardInterrupt:
                pass
        print(len(client.stats().worker_pids))
    """
    assert run_python(program, PLAIN, times) == "1"


def test_cancelling_a_future_frees_the_worker(faulty):
    client = faulty()
    running, queued = client.submit(with_fault("hang"), 0), client.submit(with_fault("segfault"), 0)
    wait_until_decoding(client)
    assert queued.cancel()
    assert running.cancel()
    assert numbers(client.read(PLAIN, [9]).data) == [9]
    assert not concurrent.futures.wait([running, queued], timeout=20).not_done
    assert client.stats().crashes == 0


def test_cancelling_a_task_frees_the_worker(faulty):
    client = faulty()

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.aread(with_fault("hang"), 0), 0.7)
        return await client.aread(PLAIN, [9])

    assert numbers(asyncio.run(main()).data) == [9]
    assert client.stats().timeouts == 0


@pytest.mark.parametrize("fault", ["hang", "drop_lifeline"])
@pytest.mark.one_in(2)
def test_no_worker_is_left_after_sigkill_of_the_parent(fault):
    program = """
        import os, sys, time
        import isolated_decode as iso
        from isolated_decode.supervisor import launch
        from tests.support import faults, processes
        launch.SERVER_MODULE = faults.MODULE
        client = iso.Client(2)
        client.submit(faults.with_fault(sys.argv[1]), 0)
        processes.wait_until_decoding(client)
        client.probe(faults.PLAIN)
        if os.fork() == 0:  # A child that lives on must not keep the workers alive.
            sys.stdin.read()
            os._exit(0)
        print(*client.stats().worker_pids, flush=True)
        time.sleep(100)
    """
    with start_python(program, fault, stdin=-1) as parent:
        pids = [int(pid) for pid in parent.stdout.readline().split()]
        parent.kill()
        assert len(pids) == 2
        wait_for(lambda: all(map(is_gone, pids)))


def test_exit_does_not_wait_for_work_and_reaps_the_workers():
    program = """
        import sys
        import isolated_decode as iso
        from tests.support import processes
        client = iso.Client(1)
        futures = [client.submit(sys.argv[1], size=16) for _ in range(50)]
        print(processes.wait_until_decoding(client))
    """
    assert not psutil.pid_exists(int(run_python(program, HUGE)))


def test_a_worker_outlives_the_thread_that_started_it():
    with iso.Client(1) as client:
        thread = threading.Thread(target=client.probe, args=(PLAIN,))
        thread.start()
        thread.join()
        client.read(PLAIN, 0)
        assert client.stats().restarts == 0


def test_closing_ends_work_in_progress(faulty):
    client = faulty()
    futures = [client.submit(with_fault("hang"), 0) for _ in range(2)]
    pid = wait_until_decoding(client)
    client.close()
    assert is_gone(pid)
    assert all(future.cancelled() for future in futures)
    with pytest.raises(ValueError, match="closed"):
        client.read(PLAIN)


def test_workers_end_with_the_last_of_their_client_and_its_readers():
    client = iso.Client(1)
    video = client.open(PLAIN)
    (pid,) = client.stats().worker_pids
    del client
    assert numbers(video[[3]]) == [3]
    del video
    assert not psutil.pid_exists(pid)


def read_in_child(client, video, results):
    frames = numbers(client.read(PLAIN, [5]).data) + numbers(video[[6]])
    results.put((frames, client.stats().worker_pids))


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", slow("spawn")])
def test_a_child_process_gets_workers_of_its_own(method):
    context = multiprocessing.get_context(method)
    with iso.Client(2) as client, client.open(PLAIN.read_bytes()) as video:
        busy = client.submit(HUGE, size=16)
        wait_until_decoding(client)
        ours, results = client.stats().worker_pids, context.SimpleQueue()
        child = context.Process(target=read_in_child, args=(client, video, results), daemon=True)
        child.start()
        frames, theirs = results.get()
        child.join()
        assert frames == [5, 6]
        assert not any(map(psutil.pid_exists, theirs))
        assert busy.cancel()
        assert numbers(video[[7]]) == [7]
        assert set(ours).isdisjoint(theirs)
        assert client.stats().crashes == 0


def test_threads_share_a_client_and_a_reader(client):
    def work(seed):
        frames = random.Random(seed).choices(range(100), k=3)
        return numbers(video[frames] if seed % 2 else client.read(PLAIN, frames).data) == frames

    with client.open(PLAIN) as video, concurrent.futures.ThreadPoolExecutor(8) as threads:
        assert all(threads.map(work, range(100)))


def test_500_readers_share_the_workers_and_hold_no_descriptor():
    with iso.Client(1) as client:
        client.probe(PLAIN)
        before = psutil.Process().num_fds()
        readers = [client.open(PLAIN) for _ in range(500)]
        copies = [pickle.loads(pickle.dumps(reader)) for reader in readers[:20]]
        assert [numbers(reader[[n]])[0] for n, reader in enumerate(copies)] == list(range(20))
        assert psutil.Process().num_fds() <= before


@pytest.mark.parametrize("requests", [120, slow(2000)])
@pytest.mark.slow
def test_requests_and_crashes_leak_nothing(faulty, requests):
    client, process = faulty(), psutil.Process()
    sources = [PLAIN, PLAIN.read_bytes(), FILES / "html_error.mp4", (FILES / "vp9_altref.webm").read_bytes()]

    def run(count):
        for number in range(count):
            try:
                client.read(with_fault("segfault") if number % 40 == 0 else sources[number % 4], 0)
            except (iso.WorkerCrashedError, iso.InvalidVideoError):
                continue
        gc.collect()
        return process.num_fds(), len(process.children()), process.num_threads(), process.memory_info().rss

    *before, memory_before = run(80)
    *after, memory_after = run(requests)
    assert client.stats().crashes == 2 + requests // 40
    while any(
        map(operator.lt, after, before)
    ):  # What another test left has ended meanwhile, and could hide a leak.
        before, after = after, list(run(requests)[:-1])
    assert after == before
    assert memory_after - memory_before < 8 << 20


@pytest.mark.parametrize("counts", [(100, 250)])
@pytest.mark.slow
def test_a_long_lived_worker_leaks_nothing(counts):
    with iso.Client(1) as client:
        videos = [(FILES / name).read_bytes() for name in ("vfr.mp4", "av1.mp4", "html_error.mp4")]

        def run(count):
            assert sum(isinstance(clip, iso.Clip) for clip in client.map(videos * count, 1)) == 2 * count
            worker = psutil.Process(client.stats().worker_pids[0])
            return worker.num_fds(), worker.memory_info().rss

        (descriptors, memory), (later_descriptors, later_memory) = map(run, counts)
        assert later_descriptors == descriptors
        assert later_memory - memory < 8 << 20


def test_errors_that_are_kept_hold_no_descriptor():
    with iso.Client(1) as client:
        client.probe(PLAIN)
        before, sources = psutil.Process().num_fds(), [b"junk"] * 20
        errors = [*client.map(sources), *(client.submit(source).exception() for source in sources)]
        for source in sources:
            with pytest.raises(iso.InvalidVideoError) as caught:
                client.read(source)
            errors.append(caught.value)
        wait_for(lambda: psutil.Process().num_fds() <= before)
    assert len(errors) == 60


def test_a_map_carried_over_a_fork_refuses_rather_than_hangs():
    program = """
        import os, sys
        import isolated_decode as iso
        results = iso.Client(1).map([sys.argv[1]] * 9)
        next(results)
        if os.fork():
            os.wait()
        else:
            try:
                list(results)
            except ValueError as error:
                print(error, flush=True)
            os._exit(0)
    """
    assert "before a fork" in run_python(program, PLAIN)


def test_a_client_that_is_never_closed_leaves_without_a_warning():
    program = "import sys, isolated_decode as iso; iso.read(sys.argv[1], 0)"
    ended = subprocess.run(
        [sys.executable, "-X", "dev", "-c", program, PLAIN], capture_output=True, check=True
    )
    assert ended.stderr == b""


def test_a_reader_that_is_open_at_exit_goes_quietly():
    program = """
        import os, sys
        import isolated_decode as iso
        os.dup2(1, 2)
        os.modules = list(sys.modules.values())  # As torch does. Python then empties their globals.
        os.video = iso.open(sys.argv[1])
        print(len(os.video))
    """
    assert run_python(program, PLAIN) == "100"
