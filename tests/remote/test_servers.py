"""Every server that HTTP allows gives the video, and no server's fault is held against it."""

import contextlib
import email.utils
import gzip
import http.server
import io
import itertools
import json
import re
import tarfile

import fsspec
import pytest

import isolated_decode as iso
from isolated_decode.corpus.records import fields_of, is_stale
from isolated_decode.errors import Blame, blame_of
from isolated_decode.internal import capacity_of

from ..corpus import PLAIN
from ..support.processes import wait_for
from ..support.servers import serving, web_server
from ..support.videos import numbers

VIDEO = PLAIN.read_bytes()
PAGE = b"<!DOCTYPE html><html><body>Please sign in</body></html>"
SECONDS = itertools.count(1_700_000_000)


def plain(body, asked, *, first=None, last=None):
    if not asked:
        return 200, {}, body
    if asked[0] >= len(body):
        return 416, {"Content-Range": f"bytes */{len(body)}"}, b""
    first, last = asked[0] if first is None else first, min(asked[1] if last is None else last, len(body) - 1)
    return 206, {"Content-Range": f"bytes {first}-{last}/{len(body)}"}, body[first : last + 1]


def adding(**headers):
    def answer(body, asked):
        status, own, part = plain(body, asked)
        return status, own | {name.replace("_", "-"): value for name, value in headers.items()}, part

    return answer


def respelled(old, new):
    def answer(body, asked):
        status, own, part = plain(body, asked)
        return status, {name: re.sub(old, new, value) for name, value in own.items()}, part

    return answer


def modified_now(body, asked):
    now = email.utils.formatdate(next(SECONDS), usegmt=True)
    return adding(Date=now, Last_Modified=now)(body, asked)


def whole(body, asked):
    return 200, {}, body


def refusing(status):
    return lambda body, asked: (status, {}, b"")


# How GET is answered, and how HEAD is.
ALLOWED = {
    "no-ranges": (whole, whole),
    "no-head": (plain, refusing(405)),
    "signed-for-get": (whole, refusing(403)),
    "head-without-length": (whole, refusing(200)),
    "chunked": (adding(Transfer_Encoding="chunked"),) * 2,
    "chunked-whole": (lambda body, _: (200, {"Transfer-Encoding": "chunked"}, body),) * 2,
    "ends-by-closing": (lambda body, _: (200, {"Content-Length": None}, body),) * 2,
    "gzip": (lambda body, asked: adding(Content_Encoding="gzip")(gzip.compress(body, 1, mtime=0), asked),)
    * 2,
    "odd-coding": (adding(Content_Encoding="aws-chunked"),) * 2,
    "called-html": (adding(Content_Type="text/html"),) * 2,
    "modified-now": (modified_now,) * 2,
    "weak-etag": (adding(ETag='W/"1"'),) * 2,
    "unknown-length": (respelled(r"/\d+", "/*"), plain),
    "capital-unit": (respelled("bytes", "Bytes"), plain),
    "whole-blocks": (lambda b, a: plain(b, a and (a[0] // 999 * 999, a[1] // 999 * 999 + 998)), plain),
    "to-the-end": (lambda body, asked: plain(body, asked, last=len(body)), plain),
    "second-half": (lambda b, a: plain(b, a, first=a and max(a[0], min(a[1], len(b)) - 9000)), plain),
    "exact-ends": (lambda b, a: plain(b, (len(b), 0) if a and a[1] >= len(b) else a), plain),
}
AT_FAULT = {
    "page": lambda body, _: (200, {"Content-Type": "text/html"}, PAGE),
    "page-by-ranges": lambda _, asked: adding(Content_Type="text/html")(PAGE, asked),
    "untyped-page": lambda body, _: (200, {}, PAGE),
    "json": lambda body, _: (200, {"Content-Type": "application/json"}, b'{"error": "quota"}'),
    "xml": lambda body, _: (200, {"Content-Type": "application/xml"}, b"<?xml version='1.0'?><Error/>"),
    "words": lambda body, _: (200, {"Content-Type": "text/plain"}, b"no healthy upstream"),
    "empty": refusing(200),
    "refused-range": refusing(416),
    "impossible-range": respelled(r"/\d+", "/7"),
    "half": lambda body, _: (200, {"Content-Type": "video/mp4"}, body[: len(body) // 2]),
}


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        _, kind, name = self.path.split("/", 2)
        asked = tuple(map(int, re.findall(r"\d+", self.headers["Range"] or "")))
        self.server.seen.append((self.path, self.headers["Authorization"]))
        if kind == "api":  # The Hub's.
            status, headers, body = 200, {}, json.dumps({"id": "me/videos"}).encode()
        elif kind == "datasets":
            status, headers, body = plain(self.server.files[name.rpartition("/")[2]], asked)
        elif name not in self.server.files:
            status, headers, body = 200, {}, PAGE
        else:
            answer = self.server.kinds[kind][self.command == "HEAD"]
            status, headers, body = answer(self.server.files[name], asked)
        if self.server.refusals:
            status, headers, body = self.server.refusals.pop(), {}, b""
        is_chunked = "Transfer-Encoding" in headers
        self.send_response_only(status)
        for name, value in ({"Content-Length": None if is_chunked else len(body)} | headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.close_connection = "Content-Length" in headers
        if self.command == "GET":
            self.wfile.write(b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body) if is_chunked else body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        tar.add(PLAIN, "a.mp4")
    with serving(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as server:
        server.files, server.kinds = {"a.mp4": VIDEO, "a.tar": file.getvalue()}, dict(ALLOWED)
        server.seen, server.refusals, server.handle_error = [], [], lambda *_: None
        yield server


@pytest.mark.parametrize("kind", ALLOWED)
@pytest.mark.one_in(5)
def test_a_server_that_http_allows(client, server, tiny_steps, kind):
    for name in ("a.mp4", "a.tar::a.mp4"):
        assert numbers(client.read(f"{server.url}/{kind}/{name}", [3, 97]).data) == [3, 97]
    assert next(iso.scan(f"{server.url}/{kind}/a.mp4", client=client, depth="packets")).status == "ok"


@pytest.mark.parametrize("kind", AT_FAULT)
def test_what_comes_in_place_of_a_video_is_the_servers_fault(client, server, kind):
    for head in (plain, AT_FAULT[kind], refusing(405))[: 1 if kind == "half" else None]:
        server.kinds[kind] = AT_FAULT[kind], head
        with pytest.raises(iso.SourceError) as caught:
            client.read(f"{server.url}/{kind}/a.mp4", [0])
        assert blame_of(caught.value) is Blame.STORAGE


def test_a_scan_files_no_verdict_under_the_size_of_another_version(client, server):
    server.kinds["stale"] = lambda body, asked: plain(body[:9000], asked), adding(Content_Type="video/mp4")
    assert next(iso.scan(f"{server.url}/stale/a.mp4", client=client)).status == "unreadable"


def test_a_time_that_is_always_now_shows_no_change(client, server):
    (record,) = iso.scan(f"{server.url}/modified-now/a.tar", client=client, depth="header")
    assert (record.status, is_stale(fields_of(record), capacity_of(client).storage)) == ("ok", False)


def test_a_page_that_was_stored_as_a_video_is_a_bad_file(client, server):
    server.files["saved.mp4"] = PAGE
    server.kinds["typed"] = (lambda body, _: (200, {"Content-Type": "video/mp4"}, body),) * 2
    with pytest.raises(iso.InvalidVideoError):
        client.probe(f"{server.url}/typed/saved.mp4")


def test_the_hub_is_read_by_ranges_with_its_token_and_remembers_no_size(server, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    url, options = "hf://datasets/me/videos/b.mp4", {"endpoint": server.url, "token": "hf_test"}
    server.files["b.mp4"], server.refusals[:], server.seen[:] = VIDEO[:1000], [429], []
    with iso.Client(1, storage_options=options) as client:
        with pytest.raises(iso.InvalidVideoError):
            client.probe(url)
        server.files["b.mp4"], server.refusals[:] = VIDEO, [429]
        assert numbers(client.read(url, [99]).data) == [99]
    assert ("/datasets/me/videos/resolve/main/b.mp4", "Bearer hf_test") in server.seen


@pytest.mark.slow
def test_a_file_system_that_reads_ahead_and_remembers_sizes(client, long_video):
    files, fetched = {"a.mp4": VIDEO[:1000]}, []

    class File(fsspec.spec.AbstractBufferedFile):
        def _fetch_range(self, start, end):
            fetched.append(end - start)
            return files[self.path][start:end]

    class Forgetful(fsspec.AbstractFileSystem):
        protocol, sizes = "ahead", {}

        def info(self, path):
            return {"name": path, "type": "file", "size": self.sizes.setdefault(path, len(files[path]))}

        def invalidate_cache(self, path=None):
            self.sizes.clear()

        def _open(self, path, **_):
            return File(self, path)

    fsspec.register_implementation("ahead", Forgetful, clobber=True)
    with pytest.raises(iso.InvalidVideoError):
        client.probe("ahead://a.mp4")
    files["a.mp4"] = long_video.read_bytes()
    assert numbers(client.read("ahead://a.mp4", [9001]).data) == [1]
    assert sum(fetched) < 0.05 * len(files["a.mp4"])


@pytest.mark.parametrize("name", ["0.mp4", "0.tar::a.mp4"])
def test_a_silent_server_starves_no_other_and_cancelling_hangs_up(server, web, name):
    web.faults.update(dict.fromkeys([name, "0.tar"], "silence"))
    with iso.Client(1) as client:
        stalled = [client.submit(f"{web.url}/{name}", [0]) for _ in range(40)]
        wait_for(lambda: web.waiting)
        assert numbers(client.submit(f"{server.url}/no-head/a.mp4", [4]).result(20).data) == [4]
        assert all(future.cancel() for future in stalled)
        wait_for(lambda: not web.waiting)


def test_many_silent_servers_starve_no_other(server, monkeypatch):
    monkeypatch.setattr("isolated_decode.scheduling.admission._FETCHING_THREADS", 2)
    with contextlib.ExitStack() as stack, iso.Client(1) as own:
        for web in [stack.enter_context(web_server({})) for _ in range(10)]:
            web.faults["a.mp4"] = "silence"
            for _ in range(4):
                own.submit(f"{web.url}/a.mp4", [0])
        assert numbers(own.submit(f"{server.url}/no-head/a.mp4", [4]).result(20).data) == [4]
