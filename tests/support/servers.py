"""A web server and an S3 server, on loopback, that can be told to fail."""

import collections
import contextlib
import email.utils
import http.server
import multiprocessing
import os
import re
import select
import threading
import time
import urllib.parse
import warnings
import zlib
from typing import NamedTuple

import pytest

_CAPPED_BYTES = 20_000


class Request(NamedTuple):
    target: str  # Just as it was sent.
    headers: dict
    sent: int
    time: float


class _Handler(http.server.BaseHTTPRequestHandler):
    """A file's fault is a word or a status. It may also be a list of them, one for each request to come."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        server = self.server
        name = urllib.parse.unquote(urllib.parse.urlsplit(self.path).path).lstrip("/")
        if isinstance(fault := server.faults.get(name), list):
            fault = fault.pop(0) if fault else None
        self.close_connection = fault is not None
        with server.counting():
            time.sleep(server.latency)
            fault = fault() if callable(fault) else fault
        if fault in ("hang up", "silence"):
            self._note(0)
            if fault == "silence":
                self._wait_for_the_end()
        elif isinstance(fault, int | tuple) or name not in server.files:
            self._note(0)
            self._begin(*fault if isinstance(fault, tuple) else (fault or 404, {}), length=0)
        else:
            self._send_file(name, fault)

    do_HEAD = do_GET

    def _send_file(self, name, fault):
        server, status, headers = self.server, 200, {"Accept-Ranges": "bytes"}
        body = whole = memoryview(server.files[name])
        if (
            asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        ) and fault != "no ranges":
            start = int(asked[1]) + (fault == "wrong range")
            body = whole[start : int(asked[2]) + 1][: _CAPPED_BYTES if fault == "short ranges" else None]
            status, span = (206, f"{start}-{start + len(body) - 1}") if body else (416, "*")
            headers["Content-Range"] = f"bytes {span}/{len(whole)}"
        if server.modified:
            headers["Last-Modified"] = email.utils.formatdate(server.modified, usegmt=True)
        if server.etag:
            headers["ETag"] = server.etag(whole)
        has_length = fault != "cut, with no length" or self.command == "HEAD"
        if self.command == "GET":
            server.downloads.append(name)
            self._note(len(body))
        self._begin(status, headers, len(body) if has_length else None)
        if self.command == "HEAD":
            return
        while fault == "drip" and body and not server.is_closing.wait(0.05):
            body = body[self.wfile.write(body[:1]) :]
        self.wfile.write(body[: len(body) // 2] if fault in ("cut", "cut, with no length", "stall") else body)
        if fault == "stall":
            self._wait_for_the_end()

    def _wait_for_the_end(self):
        self.server.waiting.add(self)
        while not (self.server.is_closing.is_set() or select.select([self.connection], [], [], 0.05)[0]):
            pass
        self.server.waiting.discard(self)

    def _begin(self, status, headers, length):
        self.send_response(status)
        for name, value in (headers | ({} if length is None else {"Content-Length": length})).items():
            self.send_header(name, value)
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()

    def _note(self, sent):
        self.server.requests.append(Request(self.path, dict(self.headers), sent, time.monotonic()))

    def log_message(self, *arguments):
        pass


class _WebServer(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.faults, self.downloads, self.requests = dict(files), {}, [], []
        self.modified, self.etag, self.latency = 1_700_000_000, None, 0
        self.is_closing, self.waiting = threading.Event(), set()
        self.most_at_once, self._at_once = 0, []

    @property
    def sent(self):
        return sum(request.sent for request in self.requests)

    @contextlib.contextmanager
    def counting(self):
        self._at_once.append(None)
        self.most_at_once = max(self.most_at_once, len(self._at_once))
        yield
        self._at_once.pop()


def sampled_etag(content):
    return f'"{len(content)}-{zlib.crc32(bytes(content[:: len(content) // 5000 + 1]))}"'


@contextlib.contextmanager
def serving(server):
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        server.url = f"http://127.0.0.1:{server.server_port}"
        yield server
    finally:
        server.shutdown()
        server.server_close()
        thread.join()


@contextlib.contextmanager
def web_server(files):
    with serving(_WebServer(files)) as server:
        try:
            yield server
        finally:
            server.is_closing.set()


@contextlib.contextmanager
def web_server_process(files, **settings):
    """Give the URL of a server that takes nothing from this process, not even turns at the GIL."""
    with _WebServer(files) as server, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        vars(server).update(
            settings, downloads=collections.deque(maxlen=0), requests=collections.deque(maxlen=0)
        )
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        process.kill()
        process.join()
        process.close()


@contextlib.contextmanager
def s3_server():
    """Moto. It answers 503 where `is_down(method, path)` says so."""
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    moto = DomainDispatcherApplication(create_backend_app)

    def application(environ, start_response):
        server.requests.append((environ["REQUEST_METHOD"], environ.get("HTTP_RANGE")))
        if not server.is_down(environ["REQUEST_METHOD"], environ["PATH_INFO"]):
            return moto(environ, start_response)
        start_response("503 Service Unavailable", [("Content-Length", "0")])
        return []

    server = make_server("127.0.0.1", 0, application, threaded=True)
    server.is_down, server.requests = lambda method, path: False, []
    once = {"retries": {"total_max_attempts": 1}}
    with serving(server), pytest.MonkeyPatch.context() as patch:
        server.settings = {"endpoint_url": server.url, "key": "test", "secret": "test", "config_kwargs": once}
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.delenv("AWS_PROFILE", raising=False)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            patch.setenv(name, os.devnull)
        patch.setattr("s3fs.S3FileSystem.retries", 1)
        yield server
