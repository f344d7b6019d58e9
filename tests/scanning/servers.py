"""A web server and an S3 server, on loopback, that can be told to fail."""

import contextlib
import email.utils
import http.server
import re
import threading


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.partition("?")[0].lstrip("/")
        fault = server.faults.get(name)
        if fault == "hang up":
            return
        if isinstance(fault, int) or name not in server.files:
            self.send_error(fault or 404)
            return
        body = whole = server.files[name]
        if (
            asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        ) and fault != "no ranges":
            body = whole[int(asked[1]) : int(asked[2]) + 1]
            self.send_response(206)
            self.send_header(
                "Content-Range", f"bytes {asked[1]}-{int(asked[1]) + len(body) - 1}/{len(whole)}"
            )
        else:
            self.send_response(200)
        if fault != "cut, with no length" or self.command == "HEAD":
            self.send_header("Content-Length", str(len(body)))
        if server.modified:
            self.send_header("Last-Modified", email.utils.formatdate(server.modified, usegmt=True))
        self.end_headers()
        if self.command == "GET":
            server.downloads.append(name)
            self.wfile.write(
                body[: len(body) // 2] if fault in ("cut", "cut, with no length", "stall") else body
            )
            if fault == "stall":
                server.is_closing.wait()

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def _serving(server):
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
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.files, server.faults, server.downloads, server.modified = dict(files), {}, [], 1_700_000_000
    server.is_closing = threading.Event()
    with _serving(server):
        try:
            yield server
        finally:
            server.is_closing.set()


@contextlib.contextmanager
def s3_server():
    """Moto. It answers 503 where `is_down(method, path)` says so."""
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    moto = DomainDispatcherApplication(create_backend_app)

    def application(environ, start_response):
        if not server.is_down(environ["REQUEST_METHOD"], environ["PATH_INFO"]):
            return moto(environ, start_response)
        start_response("503 Service Unavailable", [("Content-Length", "0")])
        return []

    server = make_server("127.0.0.1", 0, application, threaded=True)
    server.is_down = lambda method, path: False
    with _serving(server):
        yield server
