"""What the machine did to a worker is reported, but never kept as a verdict on the video."""

import os
import signal
import subprocess
import sys

import pytest

import isolated_decode as iso
from isolated_decode.corpus.scan_file import known_bad

from ..support.faults import with_fault
from ..support.processes import wait_until_decoding
from ..support.slow import slow
from .support import lines_of, write_files


def scanned(client, path, output, **options):
    """Return the record, and whether the video was checked for it."""
    before = client.stats().requests
    (record,) = iso.scan(path, client=client, output=output, **options)
    return record, client.stats().requests > before


@pytest.mark.parametrize(
    ("fault", "status", "is_lasting"),
    [
        (["raise_signal", signal.SIGKILL], "crashed", False),
        slow(["raise_signal", signal.SIGTERM], "crashed", False),
        slow(["raise_signal", signal.SIGSTOP], "timeout", False),
        (["allocate_for_ever"], "out_of_memory", False),
        slow(["abort_for_lack_of_memory"], "out_of_memory", False),
        (["exit", 1], "crashed", False),
        (["segfault"], "crashed", True),
        (["hang"], "timeout", True),
        slow(["spin"], "timeout", True),
    ],
)
@pytest.mark.one_in(3)
def test_only_a_videos_own_fault_lasts(faulty, tmp_path, output, fault, status, is_lasting):
    path = write_files(tmp_path, {"a.mp4": with_fault("describe_by", *fault)}) / "a.mp4"
    client = faulty(stall=0.4) if status == "timeout" else faulty(memory="128MiB")
    assert scanned(client, path, output)[0].status == status
    assert known_bad(output, client)(path) == is_lasting
    assert scanned(client, path, output)[1] != is_lasting


@pytest.mark.slow
def test_a_worker_that_others_starve_of_cpu_was_held_up(faulty):
    client, cpu = faulty(stall=1), {min(os.sched_getaffinity(0))}

    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as hog:
        try:
            os.sched_setaffinity(hog.pid, cpu)
            future = client.submit(with_fault("spin"), 0)
            pid = wait_until_decoding(client)
            os.sched_setaffinity(pid, cpu)
            os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))
            if os.path.exists(group := f"/proc/{pid}/autogroup"):  # Each session has a share of its own.
                with open(group, "w") as niceness:
                    niceness.write("19")
            assert "the machine held it up" in str(future.exception())
        finally:
            hog.kill()


def test_it_does_not_replace_an_earlier_verdict(faulty, tmp_path, output):
    path = write_files(tmp_path, {"a.mp4": with_fault("describe_by", "die_when_indexing")}) / "a.mp4"
    assert scanned(client := faulty(), path, output, depth="header")[0].status == "ok"
    assert scanned(client, path, output)[0].status == "crashed"
    assert [line["status"] for line in lines_of(output)] == ["ok"]
