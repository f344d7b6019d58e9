"""The quick hard surroundings. Those that need namespaces, cgroups or Jupyter are in `tests/slow`."""

import os
import shutil

import pytest

import isolated_decode as iso
from isolated_decode.reading.exchange import Exchange

from ..corpus import FILES, PLAIN
from ..support.processes import run_python
from ..support.videos import numbers
from .workload import layers_if_right


@pytest.mark.parametrize("call", ["landlock_create_ruleset", "memfd_create"])
@pytest.mark.one_in(2)
def test_a_kernel_that_lacks_a_call(plain_frames, call):
    program = f"""
        import warnings
        from tests.chaos import workload
        warnings.simplefilter("error")
        workload.without_system_calls({call!r})
        print(workload.run_alone())
    """
    layers = layers_if_right(run_python(program), plain_frames)
    assert layers >= {"seccomp", "memory", "lifeline"}
    assert "landlock" not in layers or call == "memfd_create"


@pytest.mark.slow
def test_each_low_descriptor_limit_works_or_is_named():
    program = """
        import resource
        import isolated_decode as iso
        from tests.corpus import PLAIN
        data, (_, hard) = PLAIN.read_bytes(), resource.getrlimit(resource.RLIMIT_NOFILE)
        for source in (PLAIN, data):
            with iso.Client(1) as client:
                for limit in range(3, 20):
                    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
                    try:
                        print(client.read(source, 7).indices)
                    except iso.SetupError as error:
                        print("named" if "Too many open files" in str(error) else error)
    """
    lines = run_python(program).splitlines()
    assert set(lines) == {"named", "[7]"}
    assert lines[-1] == "[7]"


def test_closed_standard_streams_are_left_alone(plain_frames, tmp_path):
    """A C library may still write to them, and a daemon points them at /dev/null."""
    program = """
        import contextlib, os, pathlib, sys
        import isolated_decode as iso
        from tests.chaos import workload
        os.closerange(0, 3)
        with iso.Client(1) as client:
            video = client.open(workload.PLAIN.read_bytes())
            for stream in range(3):
                with contextlib.suppress(OSError):
                    os.write(stream, b"a stray message")
            null = os.open(os.devnull, os.O_RDWR)
            for stream in range(3):
                os.dup2(null, stream)
            assert video.read(7).indices == [7] and client.stats().restarts == 0
            pathlib.Path(sys.argv[1]).write_text(workload.run(client))
    """
    run_python(program, tmp_path / "report")
    assert "seccomp" in layers_if_right((tmp_path / "report").read_text(), plain_frames)


def test_a_working_directory_that_is_gone(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    assert numbers(client.read(PLAIN, 7).data) == [7]
    with pytest.raises(iso.SetupError, match="working directory"):
        client.read("talk.mp4")


def test_a_limit_on_file_size_is_not_blamed_on_the_video():
    program = """
        import resource
        import isolated_decode as iso
        from tests.corpus import PLAIN
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        for source in (PLAIN, PLAIN.read_bytes()):
            try:
                iso.read(source, 7)
            except iso.SetupError as error:
                print(error)
    """
    assert run_python(program).count("File too large") == 2


def _shrink(path):
    os.truncate(path, path.stat().st_size // 2)


def _overwrite(path):
    with path.open("r+b") as file:
        file.seek(2000)
        file.write(bytes(30000))


def _replace(path):
    os.replace(shutil.copy(FILES / "av1.mp4", path.with_name("other")), path)


@pytest.fixture
def own_copy(tmp_path):
    return tmp_path / os.path.basename(shutil.copy2(PLAIN, tmp_path))


@pytest.mark.parametrize("change", [_shrink, _overwrite, _replace, os.unlink])
def test_a_file_that_changes_under_an_open_reader(client, own_copy, change):
    with client.open(own_copy) as video:
        assert numbers(video[:2]) == [0, 1]
        change(own_copy)
        with pytest.raises(iso.SourceError, match=r"has changed|no such file"):
            video[2]


@pytest.mark.parametrize("change", [_shrink, _overwrite, _replace, os.unlink])
def test_a_file_that_changes_during_a_request(client, own_copy, monkeypatch, change):
    """It must not be called damaged or invalid: a quarantine would keep that verdict."""
    read_frames, restarts = Exchange.read_frames, client.stats().restarts

    def change_then_read(*arguments, **options):
        change(own_copy)
        return read_frames(*arguments, **options)

    monkeypatch.setattr(Exchange, "read_frames", change_then_read)
    if change in (_replace, os.unlink):  # The descriptor still leads to the old bytes.
        assert numbers(client.read(own_copy).data) == list(range(100))
    else:
        with pytest.raises(iso.SourceError, match=r"has changed|shrank"):
            client.read(own_copy)
    assert client.stats().restarts == restarts
