import pytest

from isolated_decode.reading.exchange import Exchange
from isolated_decode.supervisor import pool

from ..isolation.test_side_doors import landlock_version


@pytest.fixture(scope="session", autouse=True)
def any_kernel():
    """A GPU worker is refused without Landlock, as under gVisor. The rest can be tested there."""
    with pytest.MonkeyPatch.context() as patch:
        if landlock_version() < 1:
            patch.setattr(pool, "_NEEDED_ON_A_GPU", ())
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """These tests exist to be run on a GPU, so one that is skipped has failed."""
    report = yield
    if report.skipped:
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def fallbacks(monkeypatch):
    """Software gives the right pixels too. So a test fails on any fallback that it does not take out here."""
    reasons, read_frames = [], Exchange.read_frames

    def watched(*arguments, **options):
        reply = read_frames(*arguments, **options)
        if reply.fallback_reason and not options.get("check"):
            reasons.append(reply.fallback_reason)
        return reply

    monkeypatch.setattr(Exchange, "read_frames", watched)
    yield reasons
    assert reasons == []
