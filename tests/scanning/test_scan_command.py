import contextlib
import os
import pty
import re
import resource
import signal
import subprocess

import psutil
import pytest

import isolated_decode as iso

from ..support.command import command, invoke
from ..support.processes import is_gone, wait_for
from ..support.slow import slow
from .support import MIXED_STATUSES, lines_of, many_links, start_scan, statuses, write_files


def test_the_summary_and_the_exit_codes(mixed, output):
    write_files(mixed, {"notes.txt": b""})
    result = command("scan", mixed, "-o", output)
    assert re.search(r"damaged +1 +33.3%\n +1  data is missing or corrupt\n", result.stdout)
    assert "1 .txt" in result.stdout
    assert re.fullmatch(r"Scanning 3 videos\n(.*\n)*3/3, 2 bad, [\d.]+/s, 0 s left\n", result.stderr)
    assert statuses(iso.load_scan(output)) == MIXED_STATUSES
    assert "(3 reused)" in invoke("scan", mixed, "-o", output, "--strict", exit_code=1).stdout
    command("scan", "-", "-o", output, "--strict", "--shard", "0/1", input="a.mp4\n", cwd=mixed)


@pytest.mark.slow
def test_a_terminal_gets_a_bar(mixed, output):
    ours, theirs = pty.openpty()
    shown = b""
    with start_scan(mixed, "-o", output, stdout=theirs, stderr=theirs, env={**os.environ, "TERM": "xterm"}):
        os.close(theirs)
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while data := terminal.read(4096):
                shown += data
    assert re.search(r"━+.* 3/3, 2 bad, [\d.]+/s, 0 s left", shown.decode())


def assert_carries_on(client, folder, output):
    before, requests = iso.load_scan(output), client.stats().requests
    total = len(os.listdir(folder))
    assert 0 < len(before) < total
    after = list(iso.scan(folder, client=client, output=output, depth="header"))
    assert set(before) < set(after)
    assert client.stats().requests - requests == total - len(before)
    assert [line["source"] for line in lines_of(output)] == sorted(map(str, folder.iterdir()))


@pytest.mark.parametrize(("how", "exit_code"), [(signal.SIGINT, 130), slow(signal.SIGKILL, -9)])
def test_an_interrupted_scan_carries_on(client, tmp_path, output, how, exit_code):
    folder = many_links(tmp_path / "videos", 300)
    with start_scan(folder, "-o", output, "--workers", 1, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: output.exists() and output.stat().st_size > 2000)
        workers = psutil.Process(process.pid).children()
        process.send_signal(how)
        _, errors = process.communicate()
    assert process.returncode == exit_code
    assert "Traceback" not in errors
    wait_for(lambda: all(is_gone(worker.pid) for worker in workers))
    assert_carries_on(client, folder, output)


@pytest.mark.slow
def test_a_scan_that_ran_out_of_room_carries_on(client, tmp_path, output):
    folder = many_links(tmp_path / "videos", 300)
    with start_scan(folder, "-o", output, "--workers", 1, stderr=subprocess.PIPE, text=True) as process:
        # Only once it runs: the limit would also keep a worker's shared memory from being made.
        wait_for(lambda: output.exists() and output.stat().st_size)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (5000, 5000))
        _, errors = process.communicate()
    assert process.returncode == 1
    assert "scan.jsonl cannot be written (File too large)" in errors
    assert_carries_on(client, folder, output)


@pytest.mark.slow
def test_compaction_without_room_leaves_the_file_whole(client, mixed, output):
    list(iso.scan(mixed, client=client, output=output))
    content = output.read_bytes()

    def leave_no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(content) - 1,) * 2)

    assert (
        "cannot be written"
        in command("scan", mixed, "-o", output, exit_code=1, preexec_fn=leave_no_room).stderr
    )
    assert output.read_bytes() == content
    assert sorted(os.listdir(output.parent)) == ["scan.jsonl", "videos"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["vidoes\x1b[2J"], r"vidoes\x1b[2J: nothing matches"),
        (["."], "no videos were found. Passed over, as not named like videos: 1 .bin"),
        ([".", "--shard", "3"], "such as 3/16"),
    ],
)
def test_bad_input_is_one_line_that_names_the_cause(tmp_path, output, monkeypatch, arguments, cause):
    monkeypatch.chdir(write_files(tmp_path / "work", {"a.bin": b""}))
    (line,) = invoke("scan", *arguments, "-o", output, exit_code=2).stderr.splitlines()
    assert cause in line
