"""Hard surroundings that need a mount namespace, a cgroup or Jupyter, and are skipped without."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest

from ..chaos.workload import layers_if_right
from ..corpus import HUGE
from ..support.processes import ROOT, is_gone, run_python, wait_for

_WORKLOAD = "from tests.chaos import workload; print(workload.run_alone())"
_NOBODY = 65534


@pytest.fixture(scope="module")
def all_layers(plain_frames):
    return layers_if_right(run_python(_WORKLOAD), plain_frames)


def with_own_mounts(setup, program, *arguments, prefix=""):
    """Run shell commands and then a program in a mount namespace that nobody else sees."""
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
    if subprocess.run(f"{shlex.join(unshare)} true", shell=True, capture_output=True).returncode:
        pytest.skip("no mount namespace can be made")
    python = shlex.join([sys.executable, "-c", textwrap.dedent(program), *map(str, arguments)])
    result = subprocess.run(
        [*unshare, "sh", "-ec", f"{setup}\nexec {prefix} {python}"],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def unprivileged(program, tmp_path):
    if os.getuid():
        return run_python(program)
    # Python may live in root's home. An open folder with only what is needed takes the place of each such.
    needed = sorted({Path(folder).resolve() for folder in (sys.base_prefix, sys.prefix, ROOT)})
    closed = {above for folder in needed for above in folder.parents if not above.stat().st_mode & 1}
    steps = []
    for number, folder in enumerate(needed):
        steps.append(["mount", "--bind", "--mkdir", folder, tmp_path / str(number)])
    steps += [["mount", "-t", "tmpfs", "-o", "mode=755", "none", folder] for folder in sorted(closed)]
    for number, folder in enumerate(needed):
        steps.append(["mount", "--bind", "--mkdir", tmp_path / str(number), folder])
    setup = "\n".join(shlex.join(map(str, step)) for step in [*steps, ["cd", "/"]])
    become = f"setpriv --reuid {_NOBODY} --regid {_NOBODY} --clear-groups"
    return with_own_mounts(setup, program, prefix=become)


def test_an_unprivileged_user(plain_frames, all_layers, tmp_path):
    report = unprivileged(f"import os; assert os.geteuid(); {_WORKLOAD}", tmp_path)
    assert layers_if_right(report, plain_frames) == all_layers


def test_too_many_descriptors_in_transit_are_named(tmp_path):
    """The kernel holds only unprivileged users to this limit."""
    program = """
        import resource, socket
        import isolated_decode as iso
        from tests.corpus import PLAIN
        iso.read(PLAIN, 7)
        sender, receiver = socket.socketpair()
        socket.send_fds(sender, [b"x"], [1] * 200)
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
        try:
            iso.read(PLAIN, 7)
        except iso.SetupError as error:
            print(error)
        receiver.recv(1)
        print(iso.read(PLAIN, 7).indices)
    """
    refusal, indices = unprivileged(program, tmp_path).splitlines()
    assert "Too many references" in refusal
    assert indices == "[7]"


def _nowhere_to_write(folder):
    """Every folder that `tempfile` would try is read-only, the working directory included."""
    folders = shlex.join(map(str, [folder, "/tmp", "/var/tmp", "/dev/shm"]))
    remount = 'mount --rbind "$each" "$each"; mount -o remount,bind,ro "$each"'
    return f"for each in {folders}; do {remount}; done; unset TMPDIR TEMP TMP; cd {shlex.quote(str(folder))}"


def test_read_only_folders(plain_frames, all_layers, tmp_path):
    program = f"import os; assert not os.access('.', os.W_OK) and not os.access('/tmp', os.W_OK); {_WORKLOAD}"
    assert layers_if_right(with_own_mounts(_nowhere_to_write(tmp_path), program), plain_frames) == all_layers


def test_neither_memfd_nor_a_temporary_folder_is_named(tmp_path):
    program = """
        import isolated_decode as iso
        from tests.chaos import workload
        workload.without_system_calls("memfd_create")
        for source in (workload.PLAIN, workload.PLAIN.read_bytes()):
            try:
                iso.read(source, 0)
            except iso.SetupError as error:
                print(error)
    """
    assert with_own_mounts(_nowhere_to_write(tmp_path), program).count("No usable temporary directory") == 2


def test_a_small_dev_shm_is_not_used():
    program = """
        import shutil, sys
        import isolated_decode as iso
        with iso.Client(2) as client:
            upload = open(sys.argv[1], "rb").read()
            clips = list(client.map([upload, upload], slice(0, 4)))
            print([*shutil.disk_usage("/dev/shm")[:2], *(clip.data.nbytes for clip in clips)])
    """
    total, used, *sizes = json.loads(
        with_own_mounts("mount -t tmpfs -o size=64m none /dev/shm", program, HUGE)
    )
    assert (total, used) == (64 << 20, 0)
    assert min(sizes) > total


@pytest.fixture
def half_a_cpu():
    """A cgroup beneath this process's own, so that no limit above is escaped."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path("/sys/fs/cgroup", controllers, path.lstrip("/"), f"isolated-decode-test-{os.getpid()}")
        with contextlib.ExitStack() as stack:
            try:
                if not (group.parent / "cgroup.procs").exists():
                    continue
                group.mkdir()
                stack.callback(group.rmdir)
                with (group / ("cpu.cfs_quota_us" if controllers else "cpu.max")).open("r+") as quota:
                    quota.write("50000")
            except OSError:
                continue
            yield group
            return
    pytest.skip("no cgroup with a CPU quota can be made")


def test_a_cpu_quota(plain_frames, all_layers, half_a_cpu):
    program = """
        import os, pathlib, sys
        pathlib.Path(sys.argv[1], "cgroup.procs").write_text(str(os.getpid()))
        import isolated_decode as iso
        from tests.chaos import workload
        with iso.Client() as client:
            list(client.map([workload.PLAIN] * 8))
            print(len(client.stats().worker_pids), workload.run(client))
    """
    workers, report = run_python(program, half_a_cpu).split(maxsplit=1)
    assert workers == "1"
    assert layers_if_right(report, plain_frames) == all_layers


def test_a_jupyter_kernel_that_is_interrupted_and_then_killed(plain_frames, all_layers, tmp_path):
    pytest.importorskip("ipykernel")
    from jupyter_client import KernelManager

    def output_of(code):
        messages = []
        reply = kernel.execute_interactive(code, timeout=60, output_hook=messages.append)
        assert reply["content"]["status"] == "ok", reply["content"]
        return "".join(message["content"].get("text", "") for message in messages).strip()

    def is_decoding():
        return any(file.path == str(HUGE) for file in psutil.Process(pid).open_files())

    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"), connection_file=str(tmp_path / "k.json"))
    manager.start_kernel(cwd=ROOT)
    kernel = manager.client()
    try:
        kernel.start_channels()
        kernel.wait_for_ready(60)
        output_of("import isolated_decode as iso\nfrom tests.chaos import workload\nclient = iso.Client(1)")
        assert layers_if_right(output_of("print(workload.run(client))"), plain_frames) == all_layers
        assert output_of("print((await client.aread(workload.PLAIN, 7)).indices)") == "[7]"

        pid = int(output_of("print(*client.stats().worker_pids)"))
        kernel.execute(f"client.read({str(HUGE)!r}, size=8)", stop_on_error=False)
        wait_for(is_decoding)
        manager.interrupt_kernel()
        assert kernel.get_shell_msg(timeout=60)["content"]["ename"] == "KeyboardInterrupt"
        assert is_gone(pid)
        assert layers_if_right(output_of("print(workload.run(client))"), plain_frames) == all_layers
        pid = int(output_of("print(*client.stats().worker_pids)"))
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)
    wait_for(lambda: is_gone(pid))
