import pytest

from isolated_decode.reading.exchange import Exchange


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
        if reply.fallback_reason:
            reasons.append(reply.fallback_reason)
        return reply

    monkeypatch.setattr(Exchange, "read_frames", watched)
    yield reasons
    assert reasons == []
