import os
import shutil
import socket
import warnings

import pytest

import isolated_decode as iso
from isolated_decode.supervisor import launch

from ..corpus import FILES, PLAIN
from ..support.faults import report
from ..support.processes import run_python


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


@pytest.fixture
def own_file(tmp_path):
    """Executing it fails either way, but with ENOEXEC only where exec itself is allowed."""
    path = tmp_path / "own"
    path.write_bytes(b"\0")
    path.chmod(0o700)
    return path


def try_to_escape(client, own_file, listener):
    return report(client, "try_to_escape", str(own_file), listener.getsockname()[1], os.getpid())


def test_nothing_outside_can_be_reached(faulty, own_file, listener):
    client = faulty()
    outcomes = try_to_escape(client, own_file, listener)
    assert set(outcomes.values()) == {"EPERM"}, outcomes
    assert {"seccomp", "memory", "lifeline"} <= set(client.stats().sandbox)
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_the_same_attempts_work_without_the_sandbox(faulty, own_file, listener):
    outcomes = try_to_escape(faulty(sandbox="off"), own_file, listener)
    assert outcomes.pop("exec") in ("ENOEXEC", "EACCES")
    assert set(outcomes.values()) == {"allowed"}


def test_without_seccomp_there_is_one_warning_and_landlock_still_holds(
    faulty, monkeypatch, own_file, listener
):
    monkeypatch.setattr(launch, "SERVER_MODULE", "tests.support.worker_without_seccomp")
    client = faulty(2)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert all(isinstance(clip, iso.Clip) for clip in client.map([PLAIN] * 4, 0))
    assert ["seccomp" in str(warning.message) for warning in caught] == [True]
    if "landlock" not in client.stats().sandbox:
        pytest.skip("this kernel has no Landlock")
    outcomes = try_to_escape(client, own_file, listener)
    assert (outcomes["read"], outcomes["write"], outcomes["exec"]) == ("EACCES",) * 3


def test_a_required_sandbox_that_is_incomplete_is_refused(faulty, monkeypatch):
    assert faulty(sandbox="required").probe(PLAIN).num_frames == 100
    monkeypatch.setattr(launch, "SERVER_MODULE", "tests.support.worker_without_seccomp")
    client = faulty(sandbox="required")
    for _ in range(2):
        with pytest.raises(iso.SandboxUnavailableError, match="seccomp"):
            client.probe(PLAIN)
    assert client.stats().worker_pids == ()


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_a_playlist_reaches_neither_a_file_nor_a_listener(tmp_path, monkeypatch, listener, sandbox):
    monkeypatch.chdir(tmp_path)
    video = shutil.copy(FILES / "h264.ts", tmp_path / "own.ts")
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/own.ts"
    with iso.Client(1, sandbox=sandbox) as client:
        for target in (video, str(video).lstrip("/"), "own.ts", url):
            playlists = {
                "list.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{target}\n#EXT-X-ENDLIST\n",
                "list.ffconcat": f"ffconcat version 1.0\nfile '{target}'\n",
            }
            for name, text in playlists.items():
                (tmp_path / name).write_text(text)
                for source in (name, text.encode()):
                    with pytest.raises(iso.InvalidVideoError, match="playlist"):
                        client.read(source, 0)
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_a_worker_does_not_see_the_environment(faulty, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "secret")
    assert "SOME_TOKEN" not in report(faulty(), "environment")


@pytest.mark.slow
def test_the_parent_loads_no_ffmpeg_and_torch_only_when_asked():
    program = """
        import sys
        import isolated_decode as iso, isolated_decode.cli
        iso.read(sys.argv[1], iso.RandomClip(2), size=32), iso.probe(sys.argv[1]), list(iso.open(sys.argv[1]))
        print("av" in sys.modules, "libav" in open("/proc/self/maps").read(), "torch" in sys.modules)
        iso.read(sys.argv[1], 0, output="torch")
        print("av" in sys.modules, "torch" in sys.modules)
    """
    assert run_python(program, PLAIN).splitlines() == ["False False False", "False True"]
