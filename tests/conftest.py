import collections
import contextlib
import gc
import signal

import pytest

import isolated_decode as iso
from isolated_decode.sources.remote import calls
from isolated_decode.supervisor import launch

from .corpus import PLAIN
from .support import faults
from .support.videos import full_decode


def pytest_configure():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # And nohup ignores this.
    calls._FIRST_PAUSE_SECONDS = 0.005


@pytest.hookimpl(tryfirst=True)  # Before `-m` chooses.
def pytest_collection_modifyitems(items):
    seen = collections.Counter()
    for item in items:
        if (mark := item.get_closest_marker("one_in")) and not item.get_closest_marker("slow"):
            if seen[item.function] % mark.args[0]:
                item.add_marker(pytest.mark.slow)
            seen[item.function] += 1


def pytest_collection_finish():
    gc.freeze()  # Or every full collection walks through all of torch.


@pytest.fixture(scope="session")
def client():
    """For tests that do the worker no harm."""
    with iso.Client(2, threads=1) as shared:
        yield shared


@pytest.fixture(scope="session")
def plain_frames():
    return full_decode(PLAIN)


@pytest.fixture
def faulty(monkeypatch):
    """Makes clients whose workers commit the faults that `with_fault` asks for."""
    monkeypatch.setattr(launch, "SERVER_MODULE", faults.MODULE)
    with contextlib.ExitStack() as stack:

        def make(workers=1, *, sandbox="auto", retries=0, threads=1, **limits):
            made = iso.Client(
                workers, threads=threads, sandbox=sandbox, retries=retries, limits=iso.Limits(**limits)
            )
            return stack.enter_context(made)

        yield make


@pytest.fixture(scope="module")
def counting_client():
    """For `faults.counts`."""
    with pytest.MonkeyPatch.context() as patch, iso.Client(1, threads=1) as made:
        patch.setattr(launch, "SERVER_MODULE", faults.MODULE)
        yield made
