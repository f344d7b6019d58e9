import math
import os
import resource
import signal
import time

import pytest

import isolated_decode as iso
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
    resources.limit_memory(100 << 20, threads=2)
    assert limits == {resource.RLIMIT_DATA: (116 << 20, 116 << 20)}
