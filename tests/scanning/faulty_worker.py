"""The faulty worker, with its faults moved to where a scan meets them: a scan reads no frames."""

import dataclasses
import os
import signal

from isolated_decode_worker import server
from isolated_decode_worker.output.scaler import Scaler
from isolated_decode_worker.output.watcher import Watcher

from ..support.faulty_worker import FaultyServer


class FaultyScanServer(FaultyServer):
    def describe_by(self, fault, *arguments):
        return getattr(self, fault)(*arguments)

    audio_by = describe_by

    def index_slowly(self, seconds):
        if self.request.exact:
            self.work_slowly(seconds)

    def segfault_when_watching(self):
        Watcher.add = lambda *_: self.segfault()

    def lie_about_watching(self, changes):
        result = Watcher.result
        changes = {name: lie.encode() if isinstance(lie, str) else lie for name, lie in changes.items()}
        Watcher.result = lambda watcher: dataclasses.replace(result(watcher), **changes)

    def send_no_pictures(self):
        Scaler.send = lambda *_: None

    def die_when_indexing(self):
        if self.request.exact:
            self.raise_signal(signal.SIGKILL)

    def segfault_in_any_of(self, pids):
        if os.getpid() in pids:
            self.segfault()


def main():
    server.main(FaultyScanServer)
