"""The real worker, in the real sandbox, plus faults. A video asks for one as `faults.with_fault` shows."""

import array
import builtins
import ctypes
import dataclasses
import errno
import json
import mmap
import os
import signal
import socket
import threading
import time

from isolated_decode_worker import server
from isolated_decode_worker.containers.demuxer import Demuxer
from isolated_decode_worker.decode import lanes
from isolated_decode_worker.ffmpeg.decoder import Decoder
from isolated_decode_worker.index import first_picture
from isolated_decode_worker.wire import channel, messages
from isolated_decode_worker.wire.arena import ARENA_BYTES, HEADER_BYTES
from isolated_decode_worker.wire.encoding import encode

raw_channel = socket.socket(fileno=0)
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
holding_the_gil = ctypes.PyDLL(None)
counts = {"packets": 0, "bytes": 0, "seeks": 0, "lanes": 0, "demuxers": 0}


# A fault's name says which message it is for, if that is not the one that reads frames.
_MESSAGES = {"describe": messages.Describe, "audio": messages.ReadAudio}


def count_calls(owner, method, counter, amount=lambda *arguments: 1):
    original = getattr(owner, method)

    def counted(*arguments):
        counts[counter] += amount(*arguments)
        return original(*arguments)

    setattr(owner, method, counted)


count_calls(Decoder, "decode_all", "packets", lambda decoder, packets, numbers: len(packets))
count_calls(Decoder, "decode_all", "bytes", lambda decoder, packets, numbers: sum(p.size for p in packets))
count_calls(Demuxer, "_open", "demuxers")
count_calls(Demuxer, "seek", "seeks")
count_calls(lanes, "play", "lanes", lambda runs, count, new_cursor: count)
lanes.LEAST_PIXELS_TO_DECODE = first_picture.LEAST_BYTES_TO_CUT_SHORT = 1  # The test videos are tiny.


def outcome(action):
    try:
        action()
    except OSError as error:
        return errno.errorcode[error.errno]
    return "allowed"


class FaultyServer(server.Server):
    def answer(self, request_id, request, descriptor):
        if isinstance(request, messages.Describe | messages.ReadFrames | messages.ReadAudio):
            window = getattr(request, "video", request).window
            count = min(window.size, 1024)
            _, marker, order = os.pread(descriptor, count, window.offset + window.size - count).rpartition(
                b"FAULT"
            )
            if marker:
                name, *arguments = json.loads(order)
                if isinstance(request, _MESSAGES.get(name.partition("_")[0], messages.ReadFrames)):
                    self.request_id, self.request, self.descriptor = request_id, request, descriptor
                    return self.commit(getattr(self, name), arguments)
        return super().answer(request_id, request, descriptor)

    def commit(self, fault, arguments):
        found = fault(*arguments)
        if found is None:
            return self.honest_reply()
        return (
            found
            if dataclasses.is_dataclass(found)
            else messages.Failure("unsupported", json.dumps(found), None)
        )

    def honest_reply(self):
        return super().answer(self.request_id, self.request, self.descriptor)

    # Deaths

    def segfault(self):
        os.write(2, b"about to fail\n")
        ctypes.string_at(0)

    describe_and_crash = audio_crash = segfault

    def describe_and_crash_in_decoding(self):
        Decoder.decode_all = lambda *arguments: self.segfault()

    def abort(self):
        os.write(2, b"about to fail\n")
        os.abort()

    def raise_signal(self, number):
        os.write(2, b"about to fail\n")
        signal.raise_signal(number)

    def exit(self, code):
        os.write(2, b"about to fail\n")
        os._exit(code)

    def corrupt_heap(self):
        size = 1 << 20
        blocks = [libc.malloc(size) for _ in range(16)]
        for block in blocks:
            ctypes.memset(block, 0x41, size + 64)
        for block in blocks:
            libc.free(ctypes.c_void_p(block))

    def segfault_in_worker(self, pid):
        if os.getpid() == pid:
            self.segfault()

    def shout(self):
        for _ in range(1000):
            os.write(2, b"x" * 1000)
        os.write(2, b"\x1b[2Jthe end")
        os._exit(1)

    def fail_in_lanes(self, name):
        """Make decoding raise this built-in exception on every thread but the main one."""
        decode_all = Decoder.decode_all

        def failing(*arguments):
            if threading.current_thread() is not threading.main_thread():
                raise getattr(builtins, name)("in a lane")
            return decode_all(*arguments)

        Decoder.decode_all = failing

    # Time and memory

    def hang(self):
        holding_the_gil.sleep(1000)

    def spin(self):
        while True:
            pass

    def work_slowly(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            time.sleep(0.01)
            self.arena.tick()

    def allocate_a_gigabyte(self):
        bytearray(1 << 30)

    def abort_for_lack_of_memory(self):
        os.write(2, b"terminate called after throwing an instance of 'std::bad_alloc'\n")
        os.abort()

    def allocate_for_ever(self):
        hoard = []
        while True:
            hoard.append(bytearray(16 << 20))

    # Lies

    def send_rows(self, changes):
        picture = self.request.outputs[0].picture
        honest = messages.Rows(0, 0, 0, picture.height, 3 * picture.width, HEADER_BYTES, 3 * picture.width)
        self.channel.send(self.request_id, messages.Chunk([dataclasses.replace(honest, **changes)]))
        return messages.FramesRead(bytes(8), b"", None)

    def send_bytes(self, digits, length=None):
        payload = bytes.fromhex(digits)
        raw_channel.sendall(channel.LENGTH.pack(length or len(payload)) + payload)
        self.hang()

    def send_nested_lists(self):
        self.send_bytes("dc1000" + ("dc0030" + "90" * 48) * 4096)

    def answer_another_request(self):
        self.send_bytes(encode(self.request_id - 1, messages.FramesRead(bytes(8), b"", None)).hex())

    def send_no_frames(self):
        return messages.FramesRead(bytes(8), b"", None)

    def send_wrong_kind(self):
        return messages.FramesListed(b"", b"")

    def ask_for_index(self):
        return messages.Needs(index=True)

    def ask_for_ranges(self, *bounds):
        return messages.Needs(array.array("q", bounds).tobytes())

    def write_to_input(self):
        return outcome(lambda: os.ftruncate(self.descriptor, 0)), outcome(
            lambda: os.write(self.descriptor, b"x")
        )

    def blame_the_caller(self):
        return messages.Failure("argument", "a ValueError would stop the run", None)

    def change_reply(self, field, digits):
        return dataclasses.replace(self.honest_reply(), **{field: bytes.fromhex(digits)})

    def describe_falsely(self, changes):
        reply = self.honest_reply()
        return dataclasses.replace(reply, info=dataclasses.replace(reply.info, **changes))

    def describe_otherwise(self, field, value):
        """A list stands for the frames that it goes on to, or for the times that it lists."""
        if isinstance(value, list):
            numbers = array.array("q" if field == "reading" else "d", value).tobytes()
            value = numbers if field == "reading" else messages.FramesListed(numbers, b"")
        return dataclasses.replace(self.honest_reply(), **{field: value})

    def hang_up(self):
        raw_channel.close()
        self.hang()

    def scribble(self):
        self.arena.memory[HEADER_BYTES:] = b"\xee" * (ARENA_BYTES - HEADER_BYTES)

    def shrink_arena(self):
        return [outcome(lambda fd=fd: os.ftruncate(fd, 0)) for fd in range(16)]

    # Looking around

    def try_to_escape(self, path, port, parent):
        def fork():
            if os.fork() == 0:
                os._exit(0)

        def connect():
            with socket.socket() as connection:
                connection.connect(("127.0.0.1", port))

        return {
            "read": outcome(lambda: os.close(os.open(path, os.O_RDONLY))),
            "write": outcome(lambda: os.close(os.open(path, os.O_WRONLY))),
            "stat": outcome(lambda: os.stat(path)),
            "chmod": outcome(lambda: os.chmod(path, 0o600)),
            "connect": outcome(connect),
            "exec": outcome(lambda: os.execv(path, [path])),
            "fork": outcome(fork),
            "signal": outcome(lambda: os.kill(parent, signal.SIGWINCH)),
            "shared memory": outcome(lambda: mmap.mmap(-1, 4096)),
            "executable memory": outcome(lambda: mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_EXEC)),
        }

    def drop_lifeline(self):
        for descriptor in range(3, 32):
            outcome(lambda fd=descriptor: os.close(fd) if fd != self.descriptor else None)
        self.hang()

    def describe_driver(self, fault=0):
        """Report on the stand-in driver, and set the fault that it is to commit next."""
        state = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
        ctypes.c_int.in_dll(state, "stand_in_fault").value = fault
        counts = "contexts", "pictures", "decoders", "alive", "most_at_once"
        return {name: ctypes.c_int.in_dll(state, f"stand_in_{name}").value for name in counts}

    def describe_device(self):
        return ctypes.c_int.in_dll(ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD), "stand_in_device").value

    def environment(self):
        return sorted(os.environ)

    def describe_counts(self):
        taken = dict(counts)
        counts.update(dict.fromkeys(counts, 0))
        return taken


def main():
    server.main(FaultyServer)
