"""The faulty worker, with its faults moved to where a scan meets them: a scan reads no frames."""

import os
import signal

from isolated_decode_worker import server

from ..support.faulty_worker import FaultyServer


class FaultyScanServer(FaultyServer):
    def describe_by(self, fault, *arguments):
        return getattr(self, fault)(*arguments)

    def index_slowly(self, seconds):
        if self.request.exact:
            self.work_slowly(seconds)

    def die_when_indexing(self):
        if self.request.exact:
            self.raise_signal(signal.SIGKILL)

    def segfault_in_any_of(self, pids):
        if os.getpid() in pids:
            self.segfault()


def main():
    server.main(FaultyScanServer)
