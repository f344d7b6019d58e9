"""A plug-in for pytest, with which workers import av from the folder that WORKERS_AV names."""

import os

import av
import pytest

import isolated_decode as iso
from isolated_decode import internal
from isolated_decode.supervisor import launch


def pytest_configure():
    usual = launch._import_root
    launch._import_root = lambda package: os.environ["WORKERS_AV"] if package == "av" else usual(package)
    with iso.Client(1) as client:
        if internal.worker_report(client).av_version == av.__version__:
            pytest.exit("the workers have the tests' own av")


def pytest_exception_interact(call, report):
    if stderr := getattr(call.excinfo.value, "stderr", None):
        report.sections.append(("The worker's last words", stderr))
