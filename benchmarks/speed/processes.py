"""The timing process's side of `readers`."""

import contextlib
import json
import subprocess
import sys

from .readers import environment_for


class ReaderError(Exception):
    """A reader raised an error, or died."""


class ReaderProcess:
    def __init__(self, name, clock):
        self.name = name
        self._command = [sys.executable, "-m", "benchmarks.speed.readers", name, clock]
        self._process = None

    def time(self, method, *arguments, wants_result=False):
        """Return the seconds that a call took, and a summary of its result if that is wanted."""
        if self._process is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            self._process = subprocess.Popen(
                self._command, env=environment_for(self.name), text=True, **pipes
            )
        print(repr((method, arguments, wants_result)), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            self.close()
            raise ReaderError("its process died")
        answer = json.loads(line)
        if "error" in answer:
            raise ReaderError(answer["error"])
        return answer["seconds"], answer["result"]

    def ask(self, method, *arguments):
        return self.time(method, *arguments, wants_result=True)[1]

    def close(self):
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(BrokenPipeError):
                process.communicate()
