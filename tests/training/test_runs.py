"""Whole epochs, with real processes that fail."""

import contextlib
import gc
import multiprocessing
import os
import random
import signal
import threading
import time

import psutil
import pytest
from torch.utils.data import DataLoader
from torch.utils.data._utils import worker as dataloader_worker

import isolated_decode as iso
from isolated_decode.torch import ClipDataset, ClipLoader, SkipErrors

from ..corpus import PLAIN
from ..support.processes import is_gone, wait_for
from ..support.slow import slow
from .clips import CLIP, starts_of


def forked(dataset, batch_size, **arguments):
    return DataLoader(dataset, batch_size, num_workers=2, multiprocessing_context="fork", **arguments)


def decoders_under(pid, known=()):
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if process not in known and "isolated_decode_worker.server" in " ".join(process.cmdline()):
                found.append(process)
    return found


@contextlib.contextmanager
def killing_decoders(count):
    """Kill new decode workers under this process while they read, at random. Yields the list of the dead.

    It stops at `count`: on a busy machine, it would kill each new worker at its first read.
    """
    known, killed, stop = decoders_under(os.getpid()), [], threading.Event()

    def kill():
        while len(killed) < count and not stop.wait(random.uniform(0, 0.02)):
            for process in decoders_under(os.getpid(), known):
                with contextlib.suppress(psutil.Error):
                    if process not in killed and any(
                        file.path.endswith(".mp4") for file in process.open_files()
                    ):
                        process.send_signal(random.choice([signal.SIGKILL, signal.SIGSEGV]))
                        killed.append(process)
                        stop.wait(random.uniform(0.1, 0.3))

    killer = threading.Thread(target=kill)
    killer.start()
    try:
        yield killed
    finally:
        stop.set()
        killer.join()


@pytest.mark.parametrize("kills", [1, slow(2), slow(5)])
@pytest.mark.parametrize("make_loader", [forked, ClipLoader])
@pytest.mark.one_in(2)
def test_every_batch_is_full_and_right_while_workers_are_killed(corpus, make_loader, kills):
    sources, labels = corpus.make(40, bad=range(3, 40, 10))
    with iso.Client(threads=1) as client, killing_decoders(kills) as killed:
        dataset = SkipErrors(ClipDataset(sources, CLIP, labels=labels, client=client), max_failure_rate=0.5)
        loader = make_loader(dataset, 8, shuffle=True)
        while len(killed) < kills:
            assert [len(starts_of(batch, labels)) for batch in loader] == [8] * 5


def _train_until(ending, pipe):
    dataloader_worker.MP_STATUS_CHECK_INTERVAL = 0.1  # How often torch's workers look for their parent.
    with contextlib.suppress(ZeroDivisionError):
        for step, _ in enumerate(forked(ClipDataset([PLAIN] * 12, 0), 1)):
            if step == 1:
                pipe.send([process.pid for process in decoders_under(os.getpid())])
                if ending == "break":
                    break
                if ending == "exception":
                    raise ZeroDivisionError
                if ending == "SIGKILL":
                    os.kill(os.getpid(), signal.SIGKILL)
    pipe.send("the loop is over")
    time.sleep(100)


@pytest.mark.parametrize("ending", [slow("epoch"), "break", slow("exception"), "SIGKILL"])
@pytest.mark.one_in(2)
def test_no_decode_worker_outlives_its_dataloader_worker(ending):
    context = multiprocessing.get_context("fork")
    reading, writing = context.Pipe(duplex=False)
    trainer = context.Process(target=_train_until, args=(ending, writing))
    trainer.start()
    writing.close()
    try:
        first, second = reading.recv()
        if ending == "SIGKILL":
            wait_for(lambda: is_gone(first) and is_gone(second))
        else:
            reading.recv()
            assert not psutil.pid_exists(first)  # Not even as a zombie.
            assert not psutil.pid_exists(second)
    finally:
        trainer.kill()
        trainer.join()
        reading.close()


@pytest.mark.parametrize("epochs", [20])
@pytest.mark.parametrize("make_loader", [lambda *given: forked(*given, persistent_workers=True), ClipLoader])
@pytest.mark.slow
def test_memory_and_descriptors_stay_flat_over_many_epochs(corpus, make_loader, epochs, tmp_path):
    known = psutil.Process().children(recursive=True)

    def usage():
        gc.collect()
        processes = [psutil.Process(), *set(psutil.Process().children(recursive=True)) - set(known)]
        private = sum(process.memory_info().rss - process.memory_info().shared for process in processes)
        return len(processes), sum(process.num_fds() for process in processes), private

    sources, _ = corpus.make(12, bad=[2, 5, 7, 9])
    with iso.Client(threads=1) as client:
        dataset = SkipErrors(
            ClipDataset(sources, slice(8), client=client), quarantine=tmp_path / "quarantine"
        )
        loader = make_loader(dataset, 3)
        for epoch in range(epochs):
            assert sum(batch["video"].nbytes for batch in loader) == 12 * 8 * 128 * 192 * 3  # 7 MB
            if epoch == 4:
                processes, descriptors, memory = usage()
        # A DataLoader worker closes the last batch's descriptors a moment after sending it.
        wait_for(lambda: usage()[1] <= descriptors, 5)
        assert (usage()[0], usage()[2] - memory < 20e6) == (processes, True)
        del loader
