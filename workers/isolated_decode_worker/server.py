"""The worker's life: lock down, say so, then answer one request at a time until the parent goes."""

import faulthandler
import gc
import os
import signal
import socket
import sys

import av

# PyAV imports these at the first open, when the sandbox no longer allows it.
import av.subtitles.codeccontext
import av.subtitles.stream

from .cache import IndexWanted
from .decode.decoders import GpuDecoders
from .ffmpeg.input import Missing
from .ffmpeg.versions import require_nvdec
from .gpu import cuda, self_test
from .gpu.nvdec import Gpu
from .handlers import Handlers
from .output.outbox import Outbox
from .refusal import Refusal
from .sandbox import Sandbox
from .sandbox.resources import return_free_memory
from .wire.arena import Arena
from .wire.channel import Channel
from .wire.messages import OUT_OF_MEMORY, CloseVideo, Described, Needs, Ready, Reply, Request, Setup

# Memory that is given back costs page faults to get again, so a short pause between requests keeps it.
_IDLE_SECONDS = 1.0


class Server:
    def __init__(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, [])  # The parent's mask is inherited.
        faulthandler.enable()
        self.channel = Channel(socket.socket(fileno=0))
        request_id, setup, (arena_fd, lifeline_fd) = self.channel.receive()
        assert isinstance(setup, Setup)
        self.arena = Arena(arena_fd)
        os.close(arena_fd)
        self.handlers = Handlers(setup, self.arena.tick)
        gc.freeze()
        gc.enable()
        sandbox, problem, device = Sandbox(setup, lifeline_fd), None, cuda.Device([], 0)
        try:
            if setup.device is None:
                sandbox.close_off_files()
                sandbox.close_off_system_calls()
            else:
                device = self._start_gpu(setup.device, setup, sandbox)
        except OSError as error:
            problem = str(error)
        versions = av.__version__, av.ffmpeg_version_info
        self.channel.send(request_id, Ready(sandbox.layers, sandbox.missing, *versions, problem, *device))
        if problem:
            sys.exit()

    def _start_gpu(self, ordinal: int, setup: Setup, sandbox: Sandbox) -> cuda.Device:
        """Close the sandbox around the driver, prove that it decodes in there, and describe the device."""
        require_nvdec()
        driver = cuda.load_driver()
        sandbox.close_off_files()
        self.arena.tick()  # From here on, the parent puts a crash or a hang down to the driver.
        cuda.find_device(driver, ordinal)
        gpu = Gpu(ordinal)
        self.handlers.cache.decoders = GpuDecoders(setup, gpu)
        sandbox.close_off_system_calls()
        self_test.check(gpu, self.arena.tick)
        return cuda.describe(driver, ordinal)

    def serve(self) -> None:
        for _ in self.arena.touch():  # This spares the first read its page faults, but must not delay it.
            if self.channel.has_message_within(0):
                break
        while True:
            if not self.channel.has_message_within(_IDLE_SECONDS):
                gc.collect()
                return_free_memory()
            self.serve_one()

    def serve_one(self) -> None:
        request_id, message, descriptors = self.channel.receive()
        if isinstance(message, Request):
            self.arena.accepted = request_id
            reply = self.answer(request_id, message, descriptors[0])
            if isinstance(reply, Described) and reply.reading is not None:
                read, is_eager = self.handlers.take_first_read()
                (self.channel.send if is_eager else self.channel.hold)(request_id, reply)
                request_id = self.arena.accepted = request_id + 1
                reply = self.answer(request_id, read, descriptors[0])
            os.close(descriptors[0])
            self.channel.send(request_id, reply)
        elif isinstance(message, CloseVideo):  # Anything else is a late `Released`, and is ignored.
            self.handlers.cache.close(message.number)

    def answer(self, request_id: int, request: Request, descriptor: int) -> Reply:
        outbox = Outbox(self.arena, self.channel, request_id)
        try:
            reply = self.handlers.answer(request, descriptor, outbox)
        except Refusal as refusal:
            return refusal.failure
        except Missing as missing:
            return Needs(missing.ranges.tobytes())
        except IndexWanted:
            return Needs(index=True)
        outbox.flush()
        return reply


def main(server: type[Server] = Server) -> None:
    try:
        server().serve()
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    except (EOFError, ConnectionError):
        os._exit(0)
    except SystemExit as leaving:  # At once: a broken driver may hang in its destructors.
        os._exit(int(leaving.code or 0))
