import math
import os
import resource
import signal
import time

import psutil
import pytest

import isolated_decode as iso
from isolated_decode.supervisor.deadline import Deadline, Expired
from isolated_decode_worker.sandbox import resources

from ..corpus import HUGE, PLAIN
from ..support.faults import with_fault
from ..support.processes import is_gone, start_python, wait_for
from ..support.videos import numbers


def test_a_hang_in_native_code_is_a_timeout(faulty):
    client = faulty(stall=0.5)
    client.probe(PLAIN)
    (pid,) = client.stats().worker_pids
    with pytest.raises(iso.WorkerTimeoutError, match="no progress"):
        client.read(with_fault("hang"), 0)
    assert is_gone(pid)
    assert client.stats().timeouts == 1
    assert numbers(client.read(PLAIN, [9]).data) == [9]


@pytest.mark.parametrize("frames", [[0], list(range(100)) * 3])
@pytest.mark.one_in(2)
def test_a_stopped_worker_is_a_timeout(frames):
    with iso.Client(1, limits=iso.Limits(stall=0.5)) as client:
        client.probe(PLAIN)
        (pid,) = client.stats().worker_pids
        os.kill(pid, signal.SIGSTOP)
        with pytest.raises(iso.WorkerTimeoutError):
            client.read(PLAIN, frames)
        assert is_gone(pid)
        assert numbers(client.read(PLAIN, [9]).data) == [9]


def test_a_loop_that_keeps_ticking_meets_the_total_deadline(faulty):
    with pytest.raises(iso.WorkerTimeoutError, match=r"did not finish within 0\.5 s"):
        faulty(stall=0.3).read(with_fault("work_slowly", 1000), 0, timeout=0.5)


def test_slow_honest_work_is_left_alone(faulty):
    client = faulty(stall=0.5, timeout=math.inf)
    assert numbers(client.read(with_fault("work_slowly", 1.5), [4]).data) == [4]


@pytest.mark.slow
def test_time_in_the_queue_does_not_count(faulty):
    client = faulty()
    first = client.submit(with_fault("work_slowly", 1.5), 0)
    wait_for(lambda: client.stats().sandbox)
    assert numbers(client.read(PLAIN, [4], timeout=1).data) == [4]
    first.result()


@pytest.mark.slow
def test_time_in_which_the_job_was_suspended_does_not_count():
    program = """
        import isolated_decode as iso
        from isolated_decode.supervisor import launch
        from tests.support import faults
        launch.SERVER_MODULE = faults.MODULE
        client = iso.Client(1, limits=iso.Limits(stall=1.5, timeout=2))
        client.probe(faults.PLAIN)
        print(client.stats().worker_pids[0], flush=True)
        print(client.read(faults.with_fault("work_slowly", 0.5), 5).indices)
    """
    with start_python(program) as parent:
        job = [parent.pid, int(parent.stdout.readline())]
        time.sleep(0.1)
        for pid in job:
            os.kill(pid, signal.SIGSTOP)
        time.sleep(2.2)
        for pid in job:
            os.kill(pid, signal.SIGCONT)
        assert parent.stdout.read() == "[5]\n"


def test_runaway_allocation_is_a_memory_error(faulty):
    client = faulty(memory="256MiB")
    with pytest.raises(iso.WorkerMemoryError, match=r"256\.0 MiB"):
        client.read(with_fault("allocate_for_ever"), 0)
    assert numbers(client.read(PLAIN, [9]).data) == [9]


@pytest.mark.parametrize(("megabytes", "threads"), [(24, 1), (32, 1), (48, 1), (32, 4), (56, 4)])
@pytest.mark.one_in(5)
def test_a_decode_that_runs_out_of_memory_is_not_called_damaged(megabytes, threads):
    with iso.Client(1, threads=threads, limits=iso.Limits(memory=megabytes << 20)) as client:
        with pytest.raises(iso.WorkerMemoryError):
            client.read(HUGE, slice(0, 12))
        assert client.stats().restarts == 1


def test_an_unlimited_stack_leaves_the_memory_limit_in_force(monkeypatch):
    """From Python 3.15 on, RLIM_INFINITY is a large positive number."""
    limits = {}
    monkeypatch.setattr(resource, "RLIM_INFINITY", 2**64 - 1)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (resource.RLIM_INFINITY,) * 2)
    monkeypatch.setattr(resource, "setrlimit", limits.__setitem__)
    monkeypatch.setattr(resources, "_fix_stack_size", lambda: None)
    resources.limit_memory(100 << 20, threads=2)
    assert limits == {resource.RLIMIT_DATA: (104 << 20, 104 << 20)}


def test_the_threads_of_open_videos_fit_in_the_limit_whatever_ulimit_says():
    before = resource.getrlimit(resource.RLIMIT_STACK)
    resource.setrlimit(resource.RLIMIT_STACK, (64 << 20, before[1]))
    try:
        with iso.Client(1, threads=4, limits=iso.Limits(memory="1GiB")) as client:
            videos = [client.open(PLAIN) for _ in range(20)]
            assert [numbers(video[:8]) for video in videos] == [list(range(8))] * 20
            assert psutil.Process(*client.stats().worker_pids).num_threads() > 32
    finally:
        resource.setrlimit(resource.RLIMIT_STACK, before)


def test_a_small_frame_at_random_holds_no_threads_and_a_loop_gets_them():
    with iso.Client(1, threads=4) as client, client.open(PLAIN) as video:
        worker = psutil.Process(*client.stats().worker_pids)
        threads = []
        for frames in ([48], list(range(24, 40)), [72]):
            assert numbers(video[frames]) == frames
            threads.append(worker.num_threads())
        assert threads == [1, 5, 1]


def test_only_time_spent_waiting_for_the_worker_can_be_a_stall():
    deadline = Deadline(math.inf, 0.3, lambda: 0, lambda: None)
    time.sleep(0.35)  # As while the parent chooses frames, or copies them out.
    deadline.start_waiting()
    deadline.check()
    time.sleep(0.35)
    with pytest.raises(Expired, match="no progress"):
        deadline.check()
