"""What a worker's start must not take for granted."""

import os
import shutil
import sys
from pathlib import Path

import msgpack
import psutil
import pytest

import isolated_decode as iso
from isolated_decode import internal
from isolated_decode.supervisor import deaths, launch

from ..corpus import PLAIN
from ..support.faults import with_fault
from ..support.processes import ROOT, run_python


@pytest.fixture
def executable(tmp_path, monkeypatch):
    """Makes a shell script sys.executable, and returns a function that counts its runs."""

    def make(script, name="application"):
        path, log = tmp_path / name, tmp_path / "runs"
        log.touch()
        path.write_text(f"#!/bin/sh\necho >> {log}\n{script}\n")
        path.chmod(0o700)
        monkeypatch.setattr(sys, "executable", str(path))
        return lambda: len(log.read_bytes())

    return make


def refusal():
    with iso.Client(1) as client, pytest.raises(iso.WorkerStartError) as caught:
        client.probe(PLAIN)
    return str(caught.value)


@pytest.mark.parametrize(
    "script", ["exit 0", "echo unknown option; exit 2", "kill -TERM $$", "exec sleep 100"]
)
def test_a_program_that_is_no_python_is_run_once(executable, monkeypatch, script):
    monkeypatch.setattr(deaths, "_SECONDS_TO_PROVE_PYTHON", 1)
    runs = executable(script)
    assert "does not run as Python" in refusal()
    assert runs() == 1


@pytest.mark.parametrize(("name", "is_frozen"), [("uwsgi", False), ("application", True)])
def test_a_known_application_is_not_run_at_all(executable, monkeypatch, name, is_frozen):
    monkeypatch.setattr(sys, "frozen", is_frozen, raising=False)
    runs = executable("", name)
    assert "does not run as Python" in refusal()
    assert runs() == 0


def test_an_application_that_reads_video_does_not_start_itself_for_ever(executable):
    program = f"import sys, isolated_decode as iso; sys.executable = sys.argv[1]; iso.probe('{PLAIN}')"
    runs = executable(f'PYTHONPATH={ROOT}:{ROOT}/workers exec {sys.executable} -c "{program}" "$0"')
    assert "does not run as Python" in refusal()
    assert runs() == 1


def test_a_wrapper_around_python_works(executable):
    executable(f'exec {sys.executable} "$@"')
    with iso.Client(1) as client:
        assert client.probe(PLAIN).num_frames == 100


def test_a_worker_has_its_own_session_and_none_of_the_parents_descriptors(tmp_path):
    with open(tmp_path / "private", "w") as file, iso.Client(1) as client:
        os.set_inheritable(file.fileno(), True)
        client.probe(PLAIN)
        worker = psutil.Process(client.stats().worker_pids[0])
        assert file.name not in [opened.path for opened in worker.open_files()]
        assert (os.getsid(worker.pid), worker.cwd()) == (worker.pid, "/")


def test_the_worker_imports_the_parents_copy_of_a_package(tmp_path):
    """The other copy lies beside av, in a folder that the worker needs too."""
    copy = shutil.copytree(Path(msgpack.__file__).parent, tmp_path / "msgpack")
    with (copy / "__init__.py").open("a") as file:
        file.write("\nimport sys\nif 'av' in sys.modules: import av; av.ffmpeg_version_info = 'the copy'\n")
    program = """
        import sys
        sys.path.insert(0, sys.argv[1])
        import isolated_decode as iso, isolated_decode.internal
        del sys.path[0]
        print(iso.internal.worker_report(iso.Client(1)).ffmpeg_version)
    """
    assert run_python(program, tmp_path) == "the copy"


@pytest.mark.parametrize("version", ["15.0.0", "20.0.0rc1"])
def test_an_unsupported_av_is_refused(tmp_path, monkeypatch, version):
    (tmp_path / "av").mkdir()
    (tmp_path / "av/__init__.py").write_text(f"__version__ = {version!r}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "av")
    assert "av>=15.1,<20 is required" in refusal()


def test_layers_that_the_kernel_only_pretends_to_apply_are_missing(faulty, monkeypatch):
    monkeypatch.setattr(launch, "SERVER_MODULE", "tests.support.worker_on_a_lax_kernel")
    client = faulty(memory="256MiB", threads=4)
    with pytest.warns(RuntimeWarning, match="seccomp: this kernel accepts the rules but does not apply"):
        report = internal.worker_report(client)
    assert report.layers == ["memory"]
    assert [reason.partition(":")[0] for reason in report.missing] == ["lifeline", "landlock", "seccomp"]
    assert len(client.read(PLAIN).data) == 100
    with pytest.raises(iso.WorkerMemoryError):
        client.read(with_fault("allocate_a_gigabyte"), 0)
