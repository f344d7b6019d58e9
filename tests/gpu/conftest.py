import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """These tests exist to be run on a GPU, so one that is skipped has failed."""
    report = yield
    if report.skipped:
        report.outcome = "failed"
    return report
