"""The user's settings reach the server, and the user's secrets reach nothing else."""

import gc
import logging
import os
import pickle
import traceback

import fsspec
import pytest
from torch.utils.data import DataLoader

import isolated_decode as iso
from isolated_decode.torch import ClipDataset

from ..corpus import PLAIN
from ..support.command import invoke
from ..support.processes import run_python
from ..support.servers import s3_server, web_server
from ..support.videos import numbers

SECRET = "hunter2"
SIGNED = f"/a%7Eb%2Bc.mp4?X-Amz-Credential=AK%2F2026%2Fs3&id=7&X-Amz-Signature={SECRET}%2b/%3D~"


def test_a_signed_url_is_sent_byte_for_byte_even_after_a_redirect(client, web):
    web.files["a~b+c.mp4"] = web.files["long.mp4"]
    web.faults["moved"] = (302, {"Location": web.url + SIGNED})
    for url in (web.url + SIGNED, f"{web.url}/moved"):
        assert numbers(client.read(url, [9001]).data) == [1]
    assert next(iso.scan(web.url + SIGNED, client=client, depth="header")).status == "ok"
    assert {request.target for request in web.requests} == {SIGNED, "/moved"}


@pytest.mark.parametrize("name", ["a b.mp4", "ü.mp4", "100%.mp4", "a::b.mp4", "x.tar::b.mp4"])
def test_names_as_people_write_them(client, web, name):
    web.files[name] = PLAIN.read_bytes()
    fsspec.filesystem("memory").pipe(f"memory://names/{name}", PLAIN.read_bytes())
    for folder in (web.url, f"{web.url}/sub/..", "memory://names"):
        assert numbers(client.read(f"{folder}/{name}", [3]).data) == [3]
    web.faults["moved"] = (302, {"Location": f"/{name}".encode().decode("latin-1")})
    assert numbers(client.read(f"{web.url}/moved", [3]).data) == [3]


@pytest.mark.parametrize("fault", [403, 404, 503, "cut", "hang up", "redirect", "silence", "not a video"])
def test_a_signature_stays_out_of_messages_and_logs(client, web, caplog, fault):
    web.files["a~b+c.mp4"] = b"not a video"
    web.faults["a~b+c.mp4"] = (302, {"Location": web.url + SIGNED}) if fault == "redirect" else fault
    with caplog.at_level(logging.DEBUG, "isolated_decode"), pytest.raises(iso.VideoError) as caught:
        client.read(web.url + SIGNED, timeout=0.2 if fault == "silence" else 20)
    assert "id=7" in caught.value.source
    assert SECRET not in "".join(
        [*traceback.format_exception(caught.value), caught.value.source, caplog.text]
    )


@pytest.mark.parametrize("name", ["UTF-8''a.mp4", '"a b.mp4"', "why?.mp4"])
def test_a_signature_is_masked_after_a_quote_or_a_space(client, web, name):
    with pytest.raises(iso.SourceNotFoundError) as caught:
        client.probe(f"{web.url}/absent.mp4?filename={name}&Signature={SECRET}&id=7")
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_fsspecs_configuration_and_storage_options_both_apply(web, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "http", {"client_kwargs": {"headers": {"X-Configured": "yes"}}})
    options = {"headers": {"Authorization": SECRET}, "s3": {"anon": True}, "https": {"params": {"v": "1"}}}
    with iso.Client(1, storage_options=options) as client, pickle.loads(pickle.dumps(client)) as copy:
        copy.read(f"{web.url}/long.mp4", [9001])
        assert SECRET not in repr(client)
    for target, headers, *_ in web.requests:
        assert (target, headers["X-Configured"], headers["Authorization"]) == ("/long.mp4?v=1", "yes", SECRET)
    with pytest.raises(TypeError, match="storage_options") as caught:
        iso.Client(storage_options=SECRET)
    assert SECRET not in str(caught.value)


def test_a_proxy_from_the_environment_is_used(client, web, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", web.url)
    assert client.probe(f"{web.url}/short.mp4").num_frames == 100
    assert [request.target for request in web.requests] == [
        f"{web.url}/short.mp4"
    ]  # As only a proxy is asked.


def test_the_command_takes_storage_options(web):
    option = f"--storage-option=headers.Authorization=Bearer {SECRET}="
    shown = invoke("info", f"{web.url}/short.mp4?token={SECRET}", option).stdout
    assert web.requests[0].headers["Authorization"] == f"Bearer {SECRET}="
    assert SECRET not in shown


@pytest.fixture(scope="module")
def s3(long_video):
    with s3_server() as server, iso.Client(1, storage_options=server.settings) as server.client:
        server.files = fsspec.filesystem("s3", **server.settings)
        server.files.mkdir("bucket")
        for key, content in {"long.mp4": long_video, "a::b.mp4": PLAIN}.items():
            server.files.pipe(f"bucket/{key}", content.read_bytes())
        yield server


@pytest.mark.slow
def test_s3_is_read_by_ranges(s3, long_video):
    s3.requests.clear()
    clip = s3.client.read("s3://bucket/long.mp4", iso.Uniform(8))
    assert (clip.data == s3.client.read(long_video, iso.Uniform(8)).data).all()
    spans = [map(int, span.removeprefix("bytes=").split("-")) for _, span in s3.requests]
    assert len(spans) <= 16 + 60  # And one for each earlier keyframe.
    assert sum(last - first for first, last in spans) < 0.2 * long_video.stat().st_size
    s3.requests.clear()
    assert numbers(s3.client.read("s3://bucket/a::b.mp4", [3]).data) == [3]
    assert len(s3.requests) == 1


def test_what_can_go_wrong_in_s3(s3):
    outage = [True, True]
    s3.is_down = lambda method, path: outage and outage.pop()
    assert s3.client.probe("s3://bucket/a::b.mp4").num_frames == 100
    with pytest.raises(iso.SourceNotFoundError):
        s3.client.probe("s3://bucket/absent.mp4")
    s3.files.copy("bucket/long.mp4", "bucket/changing.mp4")
    with s3.client.open("s3://bucket/changing.mp4") as video:
        s3.files.pipe("bucket/changing.mp4", b"")
        with pytest.raises(iso.SourceError, match="has changed"):
            video.read([9001])
    with pytest.raises(iso.InvalidVideoError, match="empty"):
        s3.client.probe("s3://bucket/changing.mp4")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.slow
def test_forked_dataloader_workers_read_what_their_parent_has_read(s3, web):
    with iso.Client(1, storage_options={"s3": s3.settings}) as client:
        clips = ClipDataset(["s3://bucket/long.mp4", f"{web.url}/long.mp4"], [751], client=client)
        in_children = DataLoader(clips, None, num_workers=1, multiprocessing_context="fork", timeout=60)
        for samples in ([clips[0], clips[1]], in_children):
            assert [numbers(sample["video"]) for sample in samples] == [[1], [1]]


@pytest.mark.parametrize("module", ["fsspec.spec", "aiohttp.client"])
def test_a_fork_during_the_first_reads_imports_can_read_too(web, module):
    program = """
        import os, signal, sys, threading, time, isolated_decode as iso
        url, module = sys.argv[1:]
        is_importing = threading.Event()

        def dawdle(event, arguments):
            if event == "import" and arguments[0] == module:
                is_importing.set()
                time.sleep(0.2)

        sys.addaudithook(dawdle)
        client = iso.Client(1)
        future = client.submit(url, 3)
        is_importing.wait()
        if not (child := os.fork()):
            signal.alarm(10)
            os._exit(client.read(url, 7).indices[0])
        print(future.result().indices[0], os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_python(program, f"{web.url}/short.mp4", module).split() == ["3", "7"]


def test_so_can_a_fork_while_fsspec_starts_its_loop(web):
    program = """
        import os, signal, sys, fsspec.asyn, isolated_decode as iso
        fsspec.asyn.get_lock().acquire()
        if not (child := os.fork()):
            signal.alarm(10)
            os._exit(iso.read(sys.argv[1], 7).indices[0])
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_python(program, f"{web.url}/short.mp4").strip() == "7"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_fork_that_drops_its_connections_leaves_the_parents_working(web):
    gc.freeze()  # So the child has little to look through.
    with iso.Client(1, storage_options={"headers": {"X-Session": "new"}}) as client:
        try:
            client.probe(f"{web.url}/short.mp4")
            if not (child := os.fork()):
                gc.collect()
                os._exit(0)
        finally:
            gc.unfreeze()
        os.waitpid(child, 0)
        assert client.probe(f"{web.url}/short.mp4", timeout=10).num_frames == 100


def test_any_other_file_system_is_read_by_ranges_too(client, long_video, monkeypatch):
    files, sizes = fsspec.filesystem("memory"), []
    files.pipe("/long.mp4", long_video.read_bytes())
    cat_file = type(files).cat_file
    monkeypatch.setattr(
        type(files), "cat_file", lambda *a, **k: sizes.append(len(data := cat_file(*a, **k))) or data
    )
    with client.open("memory://long.mp4") as video:
        assert numbers(video[[9001]]) == [1]
        assert 0 < sum(sizes) < 0.05 * long_video.stat().st_size
        files.pipe("/long.mp4", long_video.read_bytes()[::-1])
        with pytest.raises(iso.SourceError, match="has changed"):
            video.read([12_001])
    files.rm("/long.mp4")


def test_a_token_in_place_of_the_user_is_masked(client):
    with web_server({}) as server, pytest.raises(iso.SourceNotFoundError) as caught:
        client.read(server.url.replace("://", "://ghp_secret@") + "/a.mp4")
    assert "ghp_secret" not in str(caught.value)
