"""A worker that says whatever it is given, behind the real checks, selections and destination."""

import contextlib
import functools
import io
import mmap
import types
from unittest import mock

import msgpack

import isolated_decode as iso
from isolated_decode import internal
from isolated_decode.supervisor import Pool
from isolated_decode.supervisor.worker import Gone, Worker
from isolated_decode_worker.wire.arena import ARENA_BYTES
from isolated_decode_worker.wire.encoding import ProtocolError

from ..corpus import FILES, MORE

_SEPARATOR = b"\xc1\xc1\xc1"  # msgpack never uses this byte as a tag.
_LIMITS = iso.Limits(max_output="8MiB", max_frames=100_000)
_SMALL, _DAMAGED = MORE / "click_aac.mp4", FILES / "zeroed_middle.mp4"
_EXTREMES = (0, -1, 1, 2, 2**31, 2**63 - 1, 2**64 - 1, -(2**63), 0.0, -1.0, 5e-324, 1e308, None, b"", "", [])


def _reading(frames):
    return lambda client, path, **options: client.read(path, frames, **options)


def _reading_twice(client, path):
    """The second read takes the short path."""
    with client.open(path, size=8) as video:
        return video.read(0), video.read([1, 2])


def _with_padding(path):
    """Make the file too large for one fetch, so that the worker asks for ranges."""
    return path.read_bytes() + (2 << 20).to_bytes(4) + b"free" + bytes((2 << 20) - 8)


# Each read of frames is a `FirstRead`, which the worker answers with two messages.
# The input's first byte chooses one: (a file that gives honest replies, options, the task).
_TASKS = [
    (_SMALL, {}, _reading(slice(0, 2))),
    (_SMALL, {"size": 32, "crop": (16, 16), "layout": "CTHW"}, _reading(iso.Uniform(2))),
    (_SMALL, {"size": iso.Fit(max_side=40), "pixel_format": "rgb48"}, _reading(iso.AtRate(1))),
    (_SMALL, {"size": (8, 8), "pixel_format": "gray"}, _reading(iso.AtTimes([0.1, 0.3]))),
    (_SMALL, {"size": 8}, _reading(iso.Keyframes())),
    (_SMALL, {"size": 8}, _reading(iso.Uniform(2, start=0.1, snap=True))),
    (_SMALL, {"size": 8}, _reading(iso.AtRate(2, start=0.1, max_frames=4))),
    (_SMALL, {"size": 8}, _reading(iso.Between(0.1, 0.2))),
    (_SMALL, {"size": 8}, _reading(iso.RandomClip(2, seed=0))),
    (_DAMAGED, {"size": 8, "on_damage": "nearest"}, _reading(slice(10, None, 20))),
    (_DAMAGED, {"size": 8, "on_damage": "mask"}, _reading(slice(10, None, 20))),
    (_SMALL, {"start": 0.0, "end": 0.1}, iso.Client.read_audio),
    (_SMALL, {"exact": False}, iso.Client.probe),
    (_SMALL, {}, lambda client, path: internal.MediaFile(client, path).list_streams()),
    (_DAMAGED, {"depth": "packets"}, internal.check),
    (FILES / "html_error.mp4", {}, _reading(None)),
    (
        _SMALL,
        {"correct": "aspect", "crop": iso.RandomResizedCrop((8, 8)), "seed": 0},
        _reading(iso.ClipAt(1, 2, fps=3)),
    ),
    (_SMALL, {"size": 8, "audio": iso.WithAudio()}, _reading(iso.AtTimes(0.1, nearest=True))),
    (
        _SMALL,
        {"size": 8},
        lambda client, path, **options: client.read(iso.Segment(path, 0.1, 0.2), **options),
    ),
    (_SMALL, {}, lambda client, path: client.read_audio(iso.Segment(path, 0.1, 0.2))),
    (_SMALL, {"size": 8, "views": [iso.View(0), iso.View([1, 0])]}, iso.Client.read_views),
    (_SMALL, {}, lambda client, path: client.probe(iso.OnDemand(io.BytesIO(_with_padding(path))))),
    (_SMALL, {}, _reading_twice),
]


class _Parrot(Worker):
    arena = types.SimpleNamespace(
        memory=mmap.mmap(-1, ARENA_BYTES), progress=0, accepted=1, noted_frames=lambda _: [0]
    )

    def __init__(self, payloads):
        super().__init__()
        self._payloads = iter(payloads)

    def receive(self, at_most, check):
        if (payload := next(self._payloads, None)) is None:
            raise Gone
        if len(payload) > at_most:
            raise ProtocolError("too much")
        return bytearray(payload)

    def last_words(self):
        return ""

    def _nothing(self, *_):
        pass

    send = forget_stderr = exit_status = _nothing


@functools.cache
def _client():
    return iso.Client(1, threads=1, limits=_LIMITS)


def run(data):
    path, options, task = _TASKS[int.from_bytes(data[:1]) % len(_TASKS)]
    parrot = _Parrot(data[1:].split(_SEPARATOR))
    with mock.patch.object(Pool, "ready_worker", return_value=parrot), contextlib.suppress(iso.VideoError):
        task(_client(), path, **options)


def seeds():
    """Yield a real worker's replies to each task, then those with each value in turn made extreme."""
    for number, (path, options, task) in enumerate(_TASKS):
        messages = _honest_replies(path, options, task)
        for variant in [messages, *_with_one_extreme(messages)]:
            yield bytes([number]) + _SEPARATOR.join(map(msgpack.packb, variant))


def _honest_replies(path, options, task):
    heard, receive = [], Worker.receive

    def overhear(*arguments):
        heard.append(msgpack.unpackb(payload := receive(*arguments)))
        return payload

    with (
        iso.Client(1, threads=1, limits=_LIMITS) as client,
        mock.patch.object(Worker, "receive", overhear),
        contextlib.suppress(iso.VideoError),
    ):
        task(client, path, **options)
    return heard[1:]  # The first is its greeting.


def _with_one_extreme(values):
    for place, value in enumerate(values):
        alike = [extreme for extreme in _EXTREMES if extreme is None or type(extreme) is type(value)]
        for other in _with_one_extreme(value) if isinstance(value, list) else alike:
            yield [*values[:place], other, *values[place + 1 :]]
