"""`examples/serve.py` under a real uvicorn, on loopback."""

import contextlib
import http.client
import json
import socket
import subprocess
import sys

import numpy as np

from .processes import ROOT


class ExampleServer:
    def __init__(self, pid, port):
        self.pid, self.port = pid, port

    def connection(self):
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def post(self, content):
        """Return the status, and the answer's line of JSON. With frames, that has them under "frames"."""
        with self.connection() as connection:
            connection.request("POST", "/frames", content)
            response = connection.getresponse()
            answer = json.loads(response.readline())
            if response.status == 200:
                answer["frames"] = np.frombuffer(response.read(), np.uint8).reshape(answer["shape"])
            return response.status, answer


@contextlib.contextmanager
def example_server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--fd", str(listener.fileno()), "--log-level", "warning"]
        command = [sys.executable, "-m", "uvicorn", "examples.serve:app", *options]
        process = subprocess.Popen(command, cwd=ROOT, pass_fds=[listener.fileno()])
        server = ExampleServer(process.pid, listener.getsockname()[1])
    with process:
        try:
            yield server
        finally:
            process.terminate()
