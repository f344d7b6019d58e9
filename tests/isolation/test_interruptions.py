"""Finalisers, signal handlers and Ctrl-C, which can strike in the middle of any request."""

import functools
import gc
import io
import json
import signal
import subprocess
import sys
import threading

import psutil
import pytest

import isolated_decode as iso
from isolated_decode.supervisor.worker import Worker

from ..corpus import HUGE, PLAIN
from ..support import interrupted
from ..support.processes import run_python, wait_for
from ..support.slow import one_in
from ..support.videos import numbers


@pytest.fixture
def handle():
    """Sets the handler of SIGUSR1."""
    previous = signal.getsignal(signal.SIGUSR1)
    yield functools.partial(signal.signal, signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, previous)


@pytest.fixture
def mid_request(monkeypatch, handle):
    """Has a signal handler act once, while the next read's frames are arriving."""

    def arrange(action):
        view = Worker.view

        def interrupted_view(*arguments):
            monkeypatch.setattr(Worker, "view", view)
            signal.raise_signal(signal.SIGUSR1)
            return view(*arguments)

        handle(lambda *_: action())
        monkeypatch.setattr(Worker, "view", interrupted_view)

    return arrange


def test_a_reader_that_is_collected_or_closed_mid_request_harms_nothing(mid_request):
    def frames():
        with client.open(PLAIN) as video:
            yield from video

    with iso.Client(1) as client:
        cycle = [frames()]
        cycle.append(cycle)
        next(cycle[0])
        video = client.open(PLAIN)
        mid_request(lambda: (gc.collect(), video.close()))
        del cycle
        assert numbers([video[5]]) == [5]
        assert numbers(client.read(PLAIN, [6]).data) == [6]
        assert client.stats().restarts == 0


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.one_in(2)
def test_a_signal_handler_can_read(mid_request, workers):
    def read():
        clips = [video.read(1), client.submit(PLAIN, 2).result(), *client.map([PLAIN], 3)]
        inner.extend(numbers(clip.data)[0] for clip in clips)

    inner, children = [], len(psutil.Process().children())
    with iso.Client(workers) as client, client.open(PLAIN.read_bytes()) as video:
        mid_request(read)
        assert numbers(video[[7, 8]]) == [7, 8]
        assert (inner, client.stats().restarts) == ([1, 2, 3], 0)
        assert len(psutil.Process().children()) <= children + workers


def test_a_signal_handler_can_close_a_client(mid_request):
    with iso.Client(1) as client, iso.Client(1) as other:
        other.probe(PLAIN)
        mid_request(other.close)
        assert numbers(client.read(PLAIN, [7]).data) == [7]
        mid_request(client.close)
        with pytest.raises(ValueError, match="the client is closed"):
            client.read(PLAIN, 7)
        assert client.stats().worker_pids == other.stats().worker_pids == ()


def test_closing_a_reader_does_not_wait_for_its_worker_which_then_frees_the_decoder():
    with iso.Client(1, threads=2) as client:
        video = client.open(HUGE, size=16)
        video[1]
        worker = psutil.Process(client.stats().worker_pids[0])
        assert worker.num_threads() > 1
        worker.suspend()
        video.close()
        worker.resume()
        wait_for(lambda: worker.num_threads() == 1)
        assert (client.stats().timeouts, client.stats().restarts) == (0, 0)


@pytest.mark.slow
def test_a_reader_that_is_closed_at_exit_prints_nothing():
    program = """if True:
        import sys, isolated_decode as iso
        def frames():
            with iso.Client(1) as client, client.open(sys.argv[1]) as video:
                yield from video
        next(unfinished := frames())
    """
    ended = subprocess.run(
        [sys.executable, "-X", "dev", "-c", program, PLAIN], capture_output=True, check=True
    )
    assert ended.stderr == b""


def _raise(error, number, frame):
    raise error


def _deleting_its_arguments(error):
    def handler(number, frame):
        del number, frame
        raise error

    return handler


@pytest.mark.parametrize("handler", [lambda error: functools.partial(_raise, error), _deleting_its_arguments])
@pytest.mark.parametrize(
    "error", [TimeoutError(), ConnectionResetError(104, "mine"), RuntimeError(), ValueError()]
)
@pytest.mark.parametrize("place", ["os.stat", "os.write", "os.ftruncate", "msgpack.unpackb", "file"])
@pytest.mark.one_in(4)
def test_a_signal_handlers_exception_comes_back_as_itself(monkeypatch, handle, handler, error, place):
    def interrupt(*arguments, **options):
        monkeypatch.undo()
        signal.raise_signal(signal.SIGUSR1)

    class File(io.BytesIO):
        seek = interrupt

    handle(handler(error))
    source = {"os.stat": PLAIN, "file": File()}.get(place, PLAIN.read_bytes())
    with iso.Client(1) as client:
        if place != "file":
            monkeypatch.setattr(place, interrupt)
        with pytest.raises(type(error)) as caught:
            client.read(source, 0)
    assert caught.value is error


@pytest.mark.parametrize("call", one_in(3, interrupted.CALLS))
@pytest.mark.slow
def test_many_interruptions_come_back_as_themselves_and_leak_nothing(call):
    program = "import sys; from tests.support.interrupted import main; main(*sys.argv[1:])"
    found = json.loads(run_python(program, call, "KeyboardInterrupt", 100))
    assert found["seen"] == ["KeyboardInterrupt('mine')"]
    assert found["after"] == found["before"]


def test_an_interrupted_start_leaves_no_process(monkeypatch):
    def start_then_interrupt(*arguments):
        start(*arguments)
        raise KeyboardInterrupt

    start, children = Worker._start, psutil.Process().children()
    monkeypatch.setattr(Worker, "_start", start_then_interrupt)
    with iso.Client(1) as client, pytest.raises(KeyboardInterrupt):
        client.probe(PLAIN)
    assert set(psutil.Process().children()) <= set(children)


def test_a_thread_that_cannot_start_is_a_setup_error_and_leaves_no_future(client):
    calls = [
        lambda: client.submit(PLAIN, 0),
        lambda: next(client.map([PLAIN], 0)),
        lambda: next(iso.scan(PLAIN, client=client)),
    ]
    wait_for(lambda: all(thread.name != "isolated-decode" for thread in threading.enumerate()))
    previous = threading.stack_size(1 << 60)
    try:
        for call in calls:
            with pytest.raises(iso.SetupError, match="can't start new thread"):
                call()
    finally:
        threading.stack_size(previous)
    assert client._core.runtime().admission.local.unfinished == 0
    assert numbers(client.submit(PLAIN, 7).result().data) == [7]
