"""A little of everything, for a program in hard surroundings to run."""

import json
import os
import signal
import zlib

import isolated_decode as iso

from ..corpus import PLAIN

FRAMES = [3, 50, 99]


def run(client):
    """Return, as JSON, checksums of a path's and a buffer's frames around a lost worker, and the layers."""
    clips = [client.read(PLAIN, FRAMES)]
    os.kill(client.stats().worker_pids[0], signal.SIGKILL)
    clips.append(client.submit(PLAIN.read_bytes(), FRAMES).result())
    return json.dumps([[zlib.crc32(clip.data) for clip in clips], client.stats().sandbox])


def run_alone():
    with iso.Client(1) as client:
        return run(client)


def layers_if_right(report, plain_frames):
    checksums, layers = json.loads(report)
    assert checksums == [zlib.crc32(plain_frames[FRAMES])] * 2
    return set(layers)


def without_system_calls(*names):
    """Make this process and its workers see a kernel that lacks them."""
    from isolated_decode_worker.sandbox import bpf

    numbers = {"memfd_create": (319, 279), "landlock_create_ruleset": (444, 444)}
    bpf.install({name: numbers[name] for name in names}, {}, listed=bpf.PRETEND_ABSENT, unlisted=bpf.ALLOW)
