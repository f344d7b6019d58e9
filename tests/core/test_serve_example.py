import contextlib
import os
import signal

import numpy as np
import psutil
import pytest

from examples import serve

from ..corpus import FILES, PLAIN
from ..support.example_server import example_server
from ..support.processes import wait_for

VIDEO = PLAIN.read_bytes()


@pytest.fixture(scope="module")
def server():
    with example_server() as server:
        yield server


@pytest.mark.slow
def test_an_upload_becomes_two_frames_a_second_in_whole_patches(server, client):
    status, answer = server.post(VIDEO)
    assert (status, answer["shape"]) == (200, [8, 280, 392, 3])
    assert answer["indices"] == [0, 14, 28, 42, 57, 71, 85, 99]
    expected = client.read(PLAIN, answer["indices"], size=(280, 392), interpolation="bicubic")
    assert np.array_equal(answer["frames"], expected.data)


@pytest.mark.parametrize("name", ["empty.mp4", "html_error.mp4", "audio_only.mp4", "zeroed_middle.mp4"])
@pytest.mark.one_in(2)
def test_a_bad_video_is_a_422(server, name):
    status, answer = server.post((FILES / name).read_bytes())
    assert status == 422
    assert answer["detail"]


def test_a_full_server_refuses_at_once_and_recovers_when_the_uploaders_leave(server):
    with contextlib.ExitStack() as stack:
        for _ in range(serve.PLACES):
            stalled = stack.enter_context(server.connection())
            stalled.request("POST", "/frames", VIDEO[:100], {"Content-Length": len(VIDEO)})
        wait_for(lambda: server.post(b"")[0] == 503)
    wait_for(lambda: server.post(VIDEO)[0] == 200)


def test_the_server_outlives_its_workers(server):
    assert server.post(VIDEO)[0] == 200
    for worker in psutil.Process(server.pid).children():
        os.kill(worker.pid, signal.SIGKILL)
    wait_for(lambda: server.post(VIDEO)[0] == 200)
