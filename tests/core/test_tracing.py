"""What tells a user where the time goes, and how to repeat a read."""

import logging
import re

import pytest

import isolated_decode as iso

from ..corpus import PLAIN
from ..support.faults import with_fault


def test_stats_add_up_each_stage(faulty):
    client = faulty()
    assert client.stats().seconds == {"wait": 0, "fetch": 0, "open": 0, "decode": 0}
    client.probe(PLAIN)
    assert [stage for stage, seconds in client.stats().seconds.items() if not seconds] == ["decode"]
    for future in [client.submit(with_fault("work_slowly", 0.2), 0), client.submit(PLAIN, 0)]:
        future.result()
    assert client.stats().seconds["decode"] >= 0.2


def test_each_request_logs_a_line_from_which_it_can_be_repeated(client, caplog, tmp_path):
    path = tmp_path / "a\x1b[31m.mp4"
    path.write_bytes(PLAIN.read_bytes())
    options = {"frames": iso.RandomClip(3, 2), "crop": iso.RandomCrop((8, 8))}
    with caplog.at_level(logging.DEBUG, "isolated_decode"):
        clip = client.read(path, **options)
        with pytest.raises(iso.InvalidVideoError):
            client.probe(b"no video")
    read, probe = caplog.messages
    stages = r"wait [\d.]+ ms, fetch [\d.]+ ms, open [\d.]+ ms, decode [\d.]+ ms"
    frames, seed = re.fullmatch(rf".*a\\x1b\[31m\.mp4: frames (.*); seed (\d+); {stages}; ok", read).groups()
    assert frames == ", ".join(map(str, clip.indices))
    again = client.read(path, seed=int(seed), **options)
    assert (again.indices.tolist(), again.box) == (clip.indices.tolist(), clip.box)
    assert re.fullmatch(rf"<8 bytes>: {stages}; InvalidVideoError", probe)


def test_a_worker_error_names_the_frames(faulty):
    with pytest.raises(iso.WorkerCrashedError, match=r"SIGSEGV.*asked for frames 3-5, 40, 99$") as caught:
        faulty().read_views(with_fault("segfault"), [iso.View([40, 3, 4, 5]), iso.View(-1)])
    assert caught.value.indices == [3, 4, 5, 40, 99]
