import os
import signal

import pytest

import isolated_decode as iso
from isolated_decode.supervisor import launch

from ..corpus import HUGE, PLAIN
from ..support.faults import with_fault
from ..support.processes import is_gone, wait_for, wait_until_decoding
from ..support.videos import numbers


@pytest.mark.parametrize(
    ("fault", "expected_signal", "exit_code"),
    [
        (["segfault"], signal.SIGSEGV, None),
        (["abort"], signal.SIGABRT, None),
        (["raise_signal", signal.SIGBUS], signal.SIGBUS, None),
        (["raise_signal", signal.SIGKILL], signal.SIGKILL, None),
        (["exit", 0], None, 0),
        (["exit", 3], None, 3),
    ],
)
@pytest.mark.one_in(2)
def test_a_death_is_a_typed_error_and_costs_one_worker(faulty, fault, expected_signal, exit_code):
    client = faulty(2)
    bystander = client.submit(with_fault("work_slowly", 0.5), [7])
    wait_until_decoding(client)
    with pytest.raises(iso.WorkerCrashedError) as caught:
        client.read(with_fault(*fault), 0)
    assert (caught.value.signal, caught.value.exit_code) == (expected_signal, exit_code)
    assert "about to fail" in caught.value.stderr
    assert numbers(bystander.result().data) == [7]
    assert numbers(client.read(PLAIN, [9]).data) == [9]
    stats = client.stats()
    assert (stats.crashes, stats.restarts, len(stats.worker_pids)) == (1, 1, 2)


def test_heap_corruption_is_contained(faulty):
    client = faulty()
    with pytest.raises(iso.WorkerCrashedError) as caught:
        client.read(with_fault("corrupt_heap"), 0)
    assert caught.value.signal == signal.SIGABRT
    assert any(word in caught.value.stderr for word in ("corrupt", "invalid"))
    assert numbers(client.read(PLAIN, [9]).data) == [9]


def test_the_shipped_worker_is_replaced_at_once_when_killed_mid_decode():
    with iso.Client(1) as client:
        future = client.submit(HUGE, size=16)
        pid = wait_until_decoding(client)
        os.kill(pid, signal.SIGSEGV)
        with pytest.raises(iso.WorkerCrashedError, match="SIGSEGV") as caught:
            future.result()
        assert caught.value.source == str(HUGE)
        (successor,) = client.stats().worker_pids
        assert successor != pid


def test_stderr_is_bounded_and_cannot_drive_a_terminal(faulty):
    with pytest.raises(iso.WorkerCrashedError) as caught:
        faulty().read(with_fault("shout"), 0)
    assert caught.value.stderr.endswith(r"\x1b[2Jthe end")
    assert len(caught.value.stderr) < 10_000


def test_a_worker_found_dead_is_replaced_and_no_file_is_blamed():
    with iso.Client(1) as client, client.open(PLAIN) as video:
        (pid,) = client.stats().worker_pids
        os.kill(pid, signal.SIGKILL)
        assert numbers(video[[50]]) == [50]
        assert (client.stats().crashes, client.stats().restarts) == (0, 1)


def test_retries_run_on_a_fresh_worker_and_then_give_up(faulty):
    client = faulty(retries=2)
    client.probe(PLAIN)
    (pid,) = client.stats().worker_pids
    assert numbers(client.read(with_fault("segfault_in_worker", pid), [3]).data) == [3]
    assert client.stats().crashes == 1
    with pytest.raises(iso.WorkerCrashedError):
        client.read(with_fault("segfault"), 0)
    assert client.stats().crashes == 4


def test_a_crash_is_noticed_when_sigchld_is_ignored(faulty):
    client = faulty()
    previous = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        with pytest.raises(iso.WorkerCrashedError) as caught:
            client.read(with_fault("segfault"), 0)
        assert caught.value.exit_code is None
        assert numbers(client.read(PLAIN, [9]).data) == [9]
        (pid,) = client.stats().worker_pids
        client.close()
        wait_for(lambda: is_gone(pid))
    finally:
        signal.signal(signal.SIGCHLD, previous)


def test_a_worker_that_cannot_start_is_the_machines_fault(monkeypatch):
    monkeypatch.setattr(launch, "SERVER_MODULE", "isolated_decode_worker.nothing")
    with iso.Client(1) as client:
        with pytest.raises(iso.WorkerStartError, match="ModuleNotFoundError"):
            client.probe(PLAIN)
        assert client.stats().worker_pids == ()
